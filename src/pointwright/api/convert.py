"""Changing a scan's format."""

from dataclasses import dataclass
from pathlib import Path

from pointwright.io import check_writable, read, refuse_overwrite, write
from pointwright.io.formats import StrPath


@dataclass(frozen=True)
class Conversion:
    input: Path
    output: Path
    points: int


def convert(source: StrPath, target: StrPath, label_field: str | None = None) -> Conversion:
    """Write `source` in the format of `target`'s suffix. What that cannot hold is logged."""
    check_writable(target)
    refuse_overwrite([target], [source])
    cloud = read(source, label_field)
    write(cloud, target)
    return Conversion(Path(source), Path(target), len(cloud))

"""Changing a scan's format."""

from dataclasses import dataclass
from pathlib import Path

from pointwright.api.outputs import refuse_recording
from pointwright.io import check_writable, refuse_overwrite, write
from pointwright.io.atomic import remove_leftovers
from pointwright.io.formats import Columns, StrPath, nearest_folder, open_scan


@dataclass(frozen=True)
class Conversion:
    input: Path
    output: Path
    points: int


def convert(
    source: StrPath,
    target: StrPath,
    label_field: str | None = None,
    *,
    columns: Columns = None,
    scratch: StrPath | None = None,
) -> Conversion:
    """Write `source` in the format of `target`'s suffix. What that cannot hold is logged.

    A large scan is streamed, with its working data in the folder `scratch` or beside `target`.
    """
    check_writable(target)
    refuse_recording(source)
    refuse_overwrite([target], [source])
    with open_scan(source, label_field, columns, scratch or nearest_folder(Path(target))) as scan:
        write(scan, target)
        remove_leftovers([Path(target)])
        return Conversion(Path(source), Path(target), len(scan))

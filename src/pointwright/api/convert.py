"""Changing a scan's format."""

import logging
from dataclasses import dataclass
from pathlib import Path

from pointwright.api.outputs import refuse_recording
from pointwright.errors import UsageError
from pointwright.io import check_writable, refuse_overwrite, write
from pointwright.io.atomic import refuse_existing, remove_leftovers
from pointwright.io.formats import Columns, StrPath, nearest_folder, open_scan
from pointwright.io.paths import files_of
from pointwright.io.units import NO_CRS

log = logging.getLogger("pointwright")

_SUFFIXES_WITH_LABELS = (".las", ".laz", ".bin", ".pts")
"""The formats that treat the labels otherwise than any other field."""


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
    crs: str | None = None,
    overwrite: bool = False,
) -> Conversion:
    """Write `source` in the format of `target`'s suffix. What that cannot hold is logged.

    Args:
        scratch: the folder for a large scan's working data; by default that of `target`.
        crs: the CRS that the result states, or "none". No point is moved.
        overwrite: whether to replace a `target` that exists. An input is never replaced.
    """
    target = Path(target)
    check_writable(target)
    refuse_recording(source)
    refuse_overwrite([target], [source])
    written = files_of(target)[:2]
    refuse_existing(written, overwrite)
    wkt = None if crs in (None, NO_CRS) else _to_wkt(str(crs))
    with open_scan(source, label_field, columns, scratch or nearest_folder(target)) as scan:
        if crs is not None:
            scan.outline.crs = wkt
        if label_field is not None and target.suffix.lower() not in _SUFFIXES_WITH_LABELS:
            log.warning("--label-field changes nothing in %s: fields keep their names.", target)
        write(scan, target)
        remove_leftovers(written)
        return Conversion(Path(source), target, len(scan))


def _to_wkt(text: str) -> str:
    from pointwright.io.crs import as_wkt, parse_crs  # pyproj is slow to load.

    crs = parse_crs(text)
    if crs is None:
        raise UsageError(
            f"--crs must name a CRS, such as EPSG:32633, or be '{NO_CRS}', not '{text}'"
        )
    return text if "[" in text else as_wkt(crs)

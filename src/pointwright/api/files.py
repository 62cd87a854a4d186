"""The public functions that convert and describe files."""

import logging
from dataclasses import dataclass
from pathlib import Path

import pointwright
from pointwright.io.atomic import remove_leftovers
from pointwright.io.formats import (
    FORMATS,
    Columns,
    StrPath,
    check_writable,
    find_existing_parent,
    select_writable_rows,
    write,
)
from pointwright.io.info import ScanInfo, describe_scan
from pointwright.io.options import ReadOptions, refuse_unused
from pointwright.io.outputs import check_outputs
from pointwright.io.paths import list_scan_files
from pointwright.io.units import parse_crs_option
from pointwright.learn.model_file import ModelInfo, is_model_path
from pointwright.sensor.paths import is_recording, refuse_recording

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class ConvertResult:
    """What `convert` did.

    Attributes:
        input: the scan that was read.
        output: the file that was written.
        points: the number of rows that were written.
    """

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
) -> ConvertResult:
    """Write a scan of any size in another format, and log what that format cannot hold.

    Args:
        source: the scan to read.
        target: the file to write. Its suffix chooses the format.
        label_field: the field that holds the labels, if it has an unusual name.
        columns: names for the columns of text or of a matrix, such as "id,y,x,z". `_` skips one.
        scratch: the folder for a large scan's working data; by default that of `target`.
        crs: the CRS that the result states, or "none". No point is moved.
        overwrite: whether to replace a `target` that exists. An input is never replaced.
    """
    target = Path(target)
    check_writable(target)
    refuse_recording(source)
    check_outputs([target], [source], overwrite=overwrite)
    # `crs` is no reading option here: no length is measured, so it may be in degrees.
    wkt = None if crs is None else parse_crs_option(crs)
    options = ReadOptions(label_field=label_field, columns=columns)
    with options.open(source, scratch or find_existing_parent(target)) as scan:
        if crs is not None:
            scan.summary.crs = wkt
        if label_field is not None and not FORMATS[target.suffix.lower()].stores_labels:
            log.warning("`label_field=` changes nothing in %s: fields keep their names.", target)
        written = select_writable_rows(scan, target)
        write(written, target)
        remove_leftovers(list_scan_files(target)[:2])
        return ConvertResult(Path(source), target, len(written))


def info(
    path: StrPath, label_field: str | None = None, *, columns: Columns = None
) -> "ScanInfo | ModelInfo | pointwright.RecordingInfo":
    """Return the description of a scan, a model or a recording.

    Args:
        path: a file or folder, or the name of a shipped model.
        label_field: for a scan, the field that holds the labels, if it has an unusual name.
        columns: for a scan, names for the columns of text or of a matrix.
    """
    if not is_recording(path) and not is_model_path(path):
        return describe_scan(Path(path), ReadOptions(label_field=label_field, columns=columns))
    reason = f"is for scans, and {path} is a model or a recording"
    refuse_unused(reason, label_field=label_field, columns=columns)
    # These modules are slow to load, and scans need neither.
    if is_recording(path):
        from pointwright.sensor.info import describe_recording

        return describe_recording(path)
    from pointwright.tasks import describe_model

    return describe_model(path)

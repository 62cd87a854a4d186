"""Measuring the roof supports of a longwall face."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from pointwright.api.models import segment_model
from pointwright.api.recordings import is_recording, read_map
from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.geometry.located import located_rows
from pointwright.io import read, refuse_overwrite, write
from pointwright.io.formats import StrPath
from pointwright.io.units import metres_per_unit
from pointwright.report.face_page import write_face_page
from pointwright.segment.classes import Classes
from pointwright.segment.inputs import true_labels
from pointwright.segment.model import SegmentModel
from pointwright.supports.agreement import check_size
from pointwright.supports.face import fit_face
from pointwright.supports.movement import compared
from pointwright.supports.parts import PART_IDS, parts_of
from pointwright.supports.sheet import Limits, Sheet, read_settings
from pointwright.supports.solids import write_mesh
from pointwright.supports.survey import Numbering, Placement, Survey, judge
from pointwright.supports.table import TABLE_NAME, read_table, write_table

log = logging.getLogger("pointwright")

FILES = {
    "table": TABLE_NAME,
    "labelled": "labelled.laz",
    "fitted": "fitted.ply",
    "report": "report.html",
}
MOST_EXPECTED = 2000


def measure(
    scan: StrPath | PointCloud,
    support: StrPath | Sheet,
    out: StrPath | None = None,
    *,
    limits: StrPath | Limits | None = None,
    expect: int | None = None,
    first_number: int = 1,
    reverse: bool = False,
    since: StrPath | None = None,
    use_labels: bool = False,
    label_field: str | None = None,
    model: StrPath | SegmentModel | None = None,
    units: str | None = None,
    columns: str | None = None,
    topic: str | None = None,
    poses: StrPath | None = None,
    frame: str | None = None,
    device: str = "auto",
) -> Survey:
    """Measure each roof support in a scan with z up, and check it against the limits.

    Args:
        scan: a file, a cloud, or a recording, whose sweeps are joined into one cloud.
        support: the maker's sheet.
        out: the folder for the table, the labelled scan, the fitted mesh and the report.
        limits: the mine's own, in place of the defaults.
        expect: how many supports the scan should show. Missing ones are listed as unknown.
        first_number: of the scan's first support, which is the rightmost, looking at the coal.
        reverse: number from left to right instead.
        since: the folder of an earlier survey, to report what has moved.
        use_labels: take the scan's own labels, in the ids of `model` or else leg 0, canopy 1
            and shield 2.
        label_field: the field of those labels, if its name is unusual.
        model: one with the classes leg, canopy and shield, in place of `supports`.
        units: of a scan without a CRS: m (the default), cm, mm, ft or us-ft.
        columns: of a text scan without a header, as for `read`.
        topic, poses, frame: of a recording, as for `prepare`.
        device: as for `load_model`.
    """
    if expect is not None and not 1 <= expect <= MOST_EXPECTED:
        raise UsageError(f"--expect must be from 1 to {MOST_EXPECTED:,}, not {expect}")
    if not 0 <= first_number < 10**6:
        raise UsageError(f"--first-number must be from 0 to 999,999, not {first_number}")
    last_table = None if since is None else _table_in(Path(since))
    files = _outputs(out, [scan, support, limits, last_table])
    sheet = support if isinstance(support, Sheet) else read_settings(Path(support), Sheet)
    if not isinstance(limits, Limits):
        limits = Limits() if limits is None else read_settings(Path(limits), Limits)
    earlier = None if last_table is None else read_table(last_table)

    if isinstance(scan, PointCloud):
        cloud = copy(scan)
    elif is_recording(scan):
        cloud = read_map(scan, topic=topic, poses=poses, frame=frame)
    else:
        cloud = read(scan, label_field, columns)
    cloud.label_field = label_field or cloud.label_field
    rows, scale = located_rows(cloud.xyz), metres_per_unit(cloud, units)
    with _about(cloud):
        check_size(cloud.xyz[rows], scale, sheet)
    cloud, classes = _labelled(cloud, model, use_labels, units, device)
    placement = Placement(np.median(cloud.xyz[rows][::16], axis=0), scale)
    xyz = (cloud.xyz[rows] - placement.origin) * scale
    parts = parts_of(true_labels(cloud)[rows], classes)
    with _about(cloud):
        face = fit_face(xyz, parts, sheet)
        numbering = Numbering(first_number, reverse, expect)
        judged = judge(face, Path(cloud.name).name, sheet, limits, numbering, placement)
        if earlier is not None:
            judged = judged._replace(survey=compared(judged, earlier, sheet, placement))

    if files:
        write(_as_las(cloud), files["labelled"])
        write_mesh(judged, sheet, placement, files["fitted"])
        write_table(judged.survey.supports, files["table"])
        write_face_page(judged, sheet, earlier, xyz, parts, files["report"])
    return replace(judged.survey, files=files)


def _table_in(since: Path) -> Path:
    return since if since.is_file() else since / TABLE_NAME


def _outputs(out: StrPath | None, inputs: list[object]) -> dict[str, Path]:
    if out is None:
        return {}
    if Path(out).is_file():
        raise UsageError(f"--out must name a folder, not the file {out}")
    files = {kind: Path(out) / name for kind, name in FILES.items()}
    refuse_overwrite(files.values(), [path for path in inputs if isinstance(path, str | PathLike)])
    return files


@contextmanager
def _about(cloud: PointCloud) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"cannot measure {cloud.name}: {error}") from None


def _labelled(
    cloud: PointCloud,
    model: StrPath | SegmentModel | None,
    use_labels: bool,
    units: str | None,
    device: str,
) -> tuple[PointCloud, Classes]:
    if use_labels and model is None:
        return cloud, PART_IDS
    loaded = segment_model(model or "supports", device)
    if absent := [name for name in PART_IDS.names[:3] if name not in loaded.classes.names]:
        raise UsageError(f"--model must have a class named {absent[0]}, as `supports` does")
    if not use_labels:  # A class that other software gave must not hide a part.
        cloud = loaded.segment(cloud, units=units, relabel_all=True)
    return cloud, loaded.classes


def _as_las(cloud: PointCloud) -> PointCloud:
    finite = np.isfinite(cloud.xyz).all(axis=1)
    if finite.all():
        return cloud
    log.warning("labelled.laz leaves out %d rows that are not finite.", np.count_nonzero(~finite))
    kept = copy(cloud)
    kept.xyz = cloud.xyz[finite]
    kept.fields = {name: values[finite] for name, values in cloud.fields.items()}
    return kept

"""Measuring the roof supports of a longwall face."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from pointwright.api.models import segment_model
from pointwright.cloud import PointCloud, labelled_by
from pointwright.errors import DataError, UsageError
from pointwright.geometry.located import is_finite, located_rows
from pointwright.io import read, refuse_overwrite, write
from pointwright.io.formats import StrPath, check_place
from pointwright.io.units import metres_per_unit
from pointwright.report.face_page import write_face_page
from pointwright.segment.classes import Classes
from pointwright.segment.inputs import true_labels
from pointwright.segment.model import SegmentModel
from pointwright.sensor.sources.kinds import is_recording
from pointwright.supports.agreement import check_size
from pointwright.supports.face import fit_face
from pointwright.supports.movement import compared
from pointwright.supports.parts import PART_IDS, parts_of
from pointwright.supports.sheet import Limits, Sheet, read_settings
from pointwright.supports.solids import write_mesh
from pointwright.supports.survey import Numbering, Placement, Survey, judge
from pointwright.supports.table import TABLE_NAME, read_table, table_in, write_table

log = logging.getLogger("pointwright")

FILES = {
    "table": TABLE_NAME,
    "labelled": "labelled.laz",
    "fitted": "fitted.ply",
    "report": "report.html",
}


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
    numbering = Numbering.checked(first_number=first_number, reverse=reverse, expect=expect)
    files = _outputs(out, inputs=[scan, support, limits, since and table_in(since)])
    sheet, limits = read_settings(support, Sheet), read_settings(limits or Limits(), Limits)
    earlier = read_table(table_in(since)) if since else None

    cloud = _cloud_of(scan, label_field, columns, topic, poses, frame)
    rows, metres = located_rows(cloud.xyz), metres_per_unit(cloud, units)
    with _naming(cloud):
        check_size(cloud.xyz[rows], metres, sheet)
    cloud, classes = _labelled(cloud, model, use_labels, units, device)
    placement = Placement.around(cloud.xyz[rows], metres)
    xyz, parts = placement.in_metres(cloud.xyz[rows]), parts_of(true_labels(cloud)[rows], classes)

    with _naming(cloud):
        face = fit_face(xyz, parts, sheet)
        judged = judge(face, Path(cloud.name).name, sheet, limits, numbering, placement)
        if earlier is not None:
            judged = compared(judged, earlier, sheet, placement)

    if files:
        write(_finite(cloud), files["labelled"])
        write_mesh(judged, sheet, placement, files["fitted"])
        write_table(judged.survey.supports, files["table"])
        write_face_page(judged, sheet, earlier, xyz, parts, files["report"])
    return replace(judged.survey, files=files)


def _outputs(out: StrPath | None, inputs: list[object]) -> dict[str, Path]:
    if out is None:
        return {}
    if Path(out).is_file():
        raise UsageError(f"--out must name a folder, not the file {out}")
    files = {kind: Path(out) / name for kind, name in FILES.items()}
    for file in files.values():
        check_place(file)
    refuse_overwrite(files.values(), [path for path in inputs if isinstance(path, str | PathLike)])
    return files


def _cloud_of(
    scan: StrPath | PointCloud,
    label_field: str | None,
    columns: str | None,
    topic: str | None,
    poses: StrPath | None,
    frame: str | None,
) -> PointCloud:
    if isinstance(scan, PointCloud):
        cloud = scan
    elif is_recording(scan):
        from pointwright.api.sweeps import read_map  # Only recordings need its libraries.

        cloud = read_map(scan, topic=topic, poses=poses, frame=frame)
    else:
        cloud = read(scan, label_field, columns)
    return labelled_by(cloud, label_field)


@contextmanager
def _naming(cloud: PointCloud) -> Iterator[None]:
    """The fits know only points, so their refusals get the scan's name here."""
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
    """The cloud with labels, and the classes that they follow."""
    if use_labels and model is None:
        return cloud, PART_IDS
    loaded = segment_model(model or "supports", device)
    if absent := [name for name in PART_IDS.names[:3] if name not in loaded.classes.names]:
        raise UsageError(f"--model must have a class named {absent[0]}, as `supports` does")
    if not use_labels:  # A class that other software gave must not hide a part.
        cloud = loaded.segment(cloud, units=units, relabel_all=True)
    return cloud, loaded.classes


def _finite(cloud: PointCloud) -> PointCloud:
    """LAS can hold no other rows."""
    finite = is_finite(cloud.xyz)
    if finite.all():
        return cloud
    log.warning("labelled.laz leaves out %d rows that are not finite.", np.count_nonzero(~finite))
    return cloud.take(finite)

"""Measuring the roof supports of a longwall face."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud, with_label_field
from pointwright.errors import DataError, UsageError
from pointwright.fields import CONFIDENCE, LAS_LABEL
from pointwright.io import read, refuse_overwrite, write
from pointwright.io.atomic import atomic_write_all, refuse_existing
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.formats import StrPath, check_output_path
from pointwright.io.options import refuse_recording_options, refuse_unused
from pointwright.io.units import Coordinates
from pointwright.options import validate_options
from pointwright.report.face_mesh import write_mesh
from pointwright.report.face_page import write_face_page
from pointwright.runtime.guards import guard_kernels, guard_pools
from pointwright.segment.inference import TILE_VOXELS
from pointwright.segment.inputs import require_labels
from pointwright.segment.model import SegmentModel
from pointwright.segment.scan_check import log_notice
from pointwright.sensor.paths import is_recording
from pointwright.supports.face import fit_face
from pointwright.supports.measurement import Measurement
from pointwright.supports.movement import compare_surveys
from pointwright.supports.points import PART_IDS, ScanTransform, labels_to_parts
from pointwright.supports.sheet import Limits, Sheet, read_settings
from pointwright.supports.sheet_checks import check_scan_size
from pointwright.supports.survey import Numbering, Support, Survey, check_face
from pointwright.supports.table import TABLE_NAME, read_table, table_in, write_table
from pointwright.tasks import segment_model
from pointwright.valid import find_usable_rows, is_finite, is_withheld_or_noise

log = logging.getLogger("pointwright")

FILES = {
    "table": TABLE_NAME,
    "labelled": "labelled.laz",
    "fitted": "fitted.ply",
    "report": "report.html",
}


@guard_pools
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
    up: str | None = None,
    crs: str | None = None,
    columns: str | None = None,
    topic: str | None = None,
    poses: StrPath | None = None,
    frame: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
) -> Survey:
    """Measure each roof support in a scan, and check it against the limits.

    Withheld points and LAS noise are not used.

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
        up: the axis that points up: z (the default), y, x, -z, -y or -x.
        crs: the scan's true CRS if its own is wrong, or "none" to use no CRS.
        columns: of a text scan without a header, as for `read`.
        topic, poses, frame: of a recording, as for `prepare`.
        overwrite: replace the files of a survey that is already in `out`.
        device: as for `load_model`.
    """
    numbering = validate_options(
        Numbering, first_number=first_number, reverse=reverse, expect=expect
    )
    coordinates = Coordinates(units, up, crs)
    files = _outputs(out, inputs=[scan, support, limits, since and table_in(since)])
    refuse_existing(files.values(), overwrite)
    sheet, limits = read_settings(support, Sheet), read_settings(limits or Limits(), Limits)
    earlier = read_table(table_in(since)) if since else None

    notices: list[str] = []
    cloud = _cloud_of(scan, label_field, columns, topic, poses, frame, notices)
    if use_labels and device != "auto":
        log.warning("--device has no effect with --use-labels, since no model is run.")
    loaded = None if use_labels and model is None else _parts_model(model, device)
    classes = loaded.classes if loaded else PART_IDS
    rows, metres = find_usable_rows(cloud, classes.known_ids), coordinates.metres_per_unit(cloud)
    flagged = is_withheld_or_noise(cloud, classes.known_ids)
    coordinates.refuse_degrees(cloud, cloud.xyz[rows])
    xyz = coordinates.to_z_up(cloud.xyz[rows])
    with _naming(cloud):
        check_scan_size(xyz, metres, sheet)
    if loaded and not use_labels:
        cloud = _label_parts(cloud, loaded, coordinates, flagged, notices)
    transform = ScanTransform.centre_on(xyz, metres)
    xyz, parts = transform.to_metres(xyz), labels_to_parts(require_labels(cloud)[rows], classes)

    with _naming(cloud):
        face = fit_face(xyz, parts, sheet)
        checked = check_face(face, Path(cloud.name).name, sheet, limits, numbering, transform)
        if earlier is not None:
            earlier = {n: _rotate_place(one, coordinates.rotation) for n, one in earlier.items()}
            checked = compare_surveys(checked, earlier, sheet, transform)
    if unused := len(cloud) - len(xyz):
        notices.append(f"Points not used (no position, withheld or noise): {unused:,}.")
    checked = checked._replace(survey=replace(checked.survey, notes=checked.survey.notes + notices))
    supports = [_rotate_place(one, coordinates.rotation.T) for one in checked.survey.supports]

    if files:
        with atomic_write_all(files.values()) as temporaries:
            paths = dict(zip(files, temporaries, strict=True))
            write(_finite(cloud), paths["labelled"])
            write_mesh(
                checked, sheet, _RotatedScanTransform.of(transform, coordinates), paths["fitted"]
            )
            write_table(supports, paths["table"])
            write_face_page(checked, sheet, earlier, xyz, parts, paths["report"])
    return replace(checked.survey, supports=supports, files=files)


class _RotatedScanTransform(ScanTransform):
    """A transform that leads back to the axes of a scan whose z may not be up."""

    coordinates: Coordinates

    @classmethod
    def of(cls, transform: ScanTransform, coordinates: Coordinates) -> "_RotatedScanTransform":
        rotated = cls(*transform)
        rotated.coordinates = coordinates
        return rotated

    def to_scan(self, xyz: np.ndarray) -> np.ndarray:
        return self.coordinates.from_z_up(super().to_scan(xyz))


def _rotate_place(support: Support, rotation: np.ndarray) -> Support:
    """Return the support with its x, y and z turned by a (3, 3) matrix that only swaps axes."""
    place: dict[str, Measurement] = {}
    for name, row in zip("xyz", rotation, strict=True):
        axis = int(np.abs(row).argmax())
        place[name] = support.figures["xyz"[axis]].scale(row[axis])
    return replace(support, figures=support.figures | place)


def _outputs(out: StrPath | None, inputs: list[object]) -> dict[str, Path]:
    if out is None:
        return {}
    if Path(out).is_file():
        raise UsageError(f"--out must name a folder, not the file {out}")
    files = {kind: Path(out) / name for kind, name in FILES.items()}
    for file in files.values():
        check_output_path(file)
    refuse_overwrite(files.values(), [path for path in inputs if isinstance(path, str | PathLike)])
    return files


def _cloud_of(
    scan: StrPath | PointCloud,
    label_field: str | None,
    columns: str | None,
    topic: str | None,
    poses: StrPath | None,
    frame: str | None,
    notices: list[str],
) -> PointCloud:
    if isinstance(scan, PointCloud) or is_recording(scan):
        refuse_unused("is for a file with a table of points", columns=columns)
    if isinstance(scan, PointCloud) or not is_recording(scan):
        refuse_recording_options(topic, poses, frame)
    if isinstance(scan, PointCloud):
        cloud = scan
    elif is_recording(scan):
        from pointwright.sensor.outputs import read_map  # Only recordings need its libraries.

        cloud = read_map(scan, topic=topic, poses=poses, frame=frame, notices=notices)
    else:
        cloud = read(scan, label_field, columns)
    return with_label_field(cloud, label_field)


@contextmanager
def _naming(cloud: PointCloud) -> Iterator[None]:
    """The fits know only points, so their refusals get the scan's name here."""
    try:
        yield
    except DataError as error:
        raise DataError(f"cannot measure {cloud.name}: {error}") from None


def _parts_model(model: StrPath | SegmentModel | None, device: str) -> SegmentModel:
    """Load the model, and refuse one that does not know the parts of a support."""
    loaded = segment_model(model or "supports", device)
    if absent := [name for name in PART_IDS.names[:3] if name not in loaded.classes.names]:
        raise UsageError(f"--model must have a class named {absent[0]}, as `supports` does")
    return loaded


@guard_kernels
def _label_parts(
    cloud: PointCloud,
    model: SegmentModel,
    coordinates: Coordinates,
    flagged: np.ndarray,
    notices: list[str],
) -> PointCloud:
    """Return the cloud with the model's labels, and add the model's notice to `notices`.

    In LAS, the `flagged` rows keep their class.
    """
    # A class that other software gave must not hide a part.
    done = model.segment_scan(
        ChunkedCloud(cloud), coordinates, relabel_all=True, tile_voxels=TILE_VOXELS
    )
    log_notice(done.check)
    if done.check.notice:
        notices.append(done.check.notice)
    result = done.scan.outline
    if cloud.is_las and LAS_LABEL in cloud.fields:  # Noise must stay noise for --use-labels.
        result.fields[LAS_LABEL][flagged] = cloud.fields[LAS_LABEL][flagged]
        result.fields[CONFIDENCE][flagged] = 0
    return result


def _finite(cloud: PointCloud) -> PointCloud:
    """LAS can hold no other rows."""
    finite = is_finite(cloud.xyz)
    if finite.all():
        return cloud
    log.warning("labelled.laz leaves out %d rows that are not finite.", np.count_nonzero(~finite))
    return cloud.take(finite)

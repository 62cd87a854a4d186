"""From a scan to a survey: labelling its parts, judging the scan, and measuring the supports."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.fields import CONFIDENCE, LAS_LABEL
from pointwright.io import write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.formats import StrPath
from pointwright.io.units import Coordinates
from pointwright.learn.task import Model
from pointwright.runtime.guards import guard_kernels
from pointwright.segment.inference import Labeller
from pointwright.segment.inputs import require_labels
from pointwright.segment.label_options import LabelOptions
from pointwright.segment.labelling import label_scan
from pointwright.segment.model import SegmentModel
from pointwright.segment.scan_check import log_notice
from pointwright.supports.comparison import SurveyDate
from pointwright.supports.face import fit_face
from pointwright.supports.history import StoredSurvey
from pointwright.supports.judging.notes import (
    explain_refusal,
    name_defects,
    note_faded_ends,
    note_unseen_canopies,
)
from pointwright.supports.judging.scan import judge_scan
from pointwright.supports.movement import compare_surveys
from pointwright.supports.piece_checks import check_facing
from pointwright.supports.pieces import PieceSize
from pointwright.supports.points import PART_IDS, ScanTransform, labels_to_parts
from pointwright.supports.sheet import Limits, Sheet
from pointwright.supports.sheet_checks import check_scan_size
from pointwright.supports.survey import CheckedFace, Numbering, check_face
from pointwright.tasks import open_model
from pointwright.valid import find_usable_rows, is_finite, is_withheld_or_noise

log = logging.getLogger("pointwright")


class FaceScan(NamedTuple):
    """A labelled scan of a face, and those of its points that the fits use."""

    cloud: PointCloud
    xyz: np.ndarray
    """(N, 3) usable points, in the coordinates of the fits."""
    parts: np.ndarray
    """(N,) as from `labels_to_parts`."""
    transform: ScanTransform


def label_face(
    cloud: PointCloud,
    sheet: Sheet,
    coordinates: Coordinates,
    notices: list[str],
    *,
    model: StrPath | Model | None,
    device: str,
    use_labels: bool,
    pieces: Sequence[PieceSize] = (),
) -> FaceScan:
    """Find each point's part, by a model or from the scan's own labels, and add to `notices`.

    The `pieces` are those from which the cloud was joined, in their order.
    """
    if use_labels and device != "auto":
        log.warning("`device=` has no effect with `use_labels=True`, since no model is run.")
    loaded = None if use_labels and model is None else open_parts_model(model, device)
    classes = loaded.classes if loaded else PART_IDS
    rows, metres = find_usable_rows(cloud, classes.known_ids), coordinates.metres_per_unit(cloud)
    flagged = is_withheld_or_noise(cloud, classes.known_ids)
    coordinates.refuse_degrees(cloud, cloud.xyz[rows])
    upright = coordinates.to_z_up(cloud.xyz[rows])
    with _name_scan_in_errors(cloud):
        check_scan_size(upright, metres, sheet)
    if loaded and not use_labels:
        cloud = _run_model(cloud, loaded, coordinates, flagged, notices)
    if unused := len(cloud) - len(upright):
        notices.append(f"Points not used (no position, withheld or noise): {unused:,}.")
    transform = ScanTransform.centre_on(upright, metres, coordinates)
    parts = labels_to_parts(require_labels(cloud)[rows], classes)
    xyz = transform.to_metres(upright)
    if len(pieces) > 1:
        names, sizes = zip(*pieces, strict=True)
        check_facing(xyz, parts, np.repeat(range(len(names)), sizes)[rows], names)
    return FaceScan(cloud, xyz, parts, transform)


def survey_face(
    scan: FaceScan,
    sheet: Sheet,
    limits: Limits,
    numbering: Numbering,
    history: Sequence[StoredSurvey],
    date: SurveyDate | None,
    notices: list[str],
) -> tuple[CheckedFace, list[StoredSurvey]]:
    """Judge the scan, fit and check the supports, and compare with the latest of the `history`.

    Also returns the earlier surveys for the trends. The `notices` follow the survey's own notes.
    """
    quality = judge_scan(scan.xyz, scan.parts, sheet)
    with _name_scan_in_errors(scan.cloud):
        try:
            face = fit_face(scan.xyz, scan.parts, sheet, quality, numbering)
        except DataError as error:
            raise DataError(explain_refusal(quality) or str(error)) from None
        name = Path(scan.cloud.name).name
        checked = check_face(face, name, sheet, limits, numbering, scan.transform, quality)
        checked = note_faded_ends(note_unseen_canopies(checked), scan.xyz, scan.parts, sheet)
        checked = name_defects(checked, quality, sheet)
        checked = checked._replace(survey=replace(checked.survey, date=date))
        checked, earlier = compare_surveys(checked, history, sheet, scan.transform, notices)
    survey = replace(checked.survey, notes=checked.survey.notes + notices)
    return checked._replace(survey=survey), earlier


def write_labelled_scan(cloud: PointCloud, path: Path) -> None:
    """Write the scan without its non-finite points, which LAS cannot store."""
    finite = is_finite(cloud.xyz)
    if dropped := np.count_nonzero(~finite):
        log.warning("labelled.laz leaves out %d rows that are not finite.", dropped)
        cloud = cloud.take(finite)
    write(cloud, path)


@contextmanager
def _name_scan_in_errors(cloud: PointCloud) -> Iterator[None]:
    """Add the scan's name to each `DataError`, because the fits see only arrays."""
    try:
        yield
    except DataError as error:
        raise DataError(f"cannot measure {cloud.name}: {error}") from None


def open_parts_model(model: StrPath | Model | None, device: str) -> SegmentModel:
    """Load the model, and refuse one that does not know the parts of a support."""
    loaded = open_model(model or "supports", device, "segment")
    if absent := [name for name in PART_IDS.names[:3] if name not in loaded.classes.names]:
        raise UsageError(f"`model=` must have a class named {absent[0]}, as `supports` does")
    return loaded


@guard_kernels
def _run_model(
    cloud: PointCloud,
    model: SegmentModel,
    coordinates: Coordinates,
    flagged: np.ndarray,
    notices: list[str],
) -> PointCloud:
    """Return the cloud with the model's labels, and add the model's notice to `notices`.

    In LAS, the `flagged` rows keep their class.
    """
    labeller = Labeller(model.spec, model.predictor)
    # A class that other software gave must not hide a part.
    done = label_scan(ChunkedCloud(cloud), labeller, coordinates, LabelOptions(relabel_all=True))
    log_notice(done.check)
    if done.check.notice:
        notices.append(done.check.notice)
    result = done.scan.summary
    if cloud.is_las and LAS_LABEL in cloud.fields:  # Noise must stay noise for `use_labels`.
        result.fields[LAS_LABEL][flagged] = cloud.fields[LAS_LABEL][flagged]
        result.fields[CONFIDENCE][flagged] = 0
    return result

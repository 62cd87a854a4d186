"""Scoring a model on labelled scans."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pointwright.api.each import share_scans
from pointwright.api.models import segment_model
from pointwright.api.outputs import refuse_recording
from pointwright.api.workers import workers
from pointwright.errors import DataError, UnlabelledError
from pointwright.fields import ORIGINAL_LABEL
from pointwright.io import find_scans
from pointwright.io.formats import Columns, StrPath, open_scan
from pointwright.io.paths import named
from pointwright.io.units import Coordinates
from pointwright.runtime.guards import guard_kernels
from pointwright.segment.classes import Classes, read_classes
from pointwright.segment.inference import Map
from pointwright.segment.metrics import Scores
from pointwright.segment.model import SegmentModel, log_notice
from pointwright.segment.prediction import has_original_labels, labels_are_predicted
from pointwright.segment.scan_check import ScanCheck

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class Evaluation:
    scores: Scores  # Of all the points together.
    files: dict[Path, Scores]
    unlabelled: list[Path]
    failed: dict[Path, str]  # The reason for each.
    left_out: dict[Path, str] = field(default_factory=dict)  # Files that are not scans, and why.
    metres_assumed: list[Path] = field(default_factory=list)
    predicted: list[Path] = field(default_factory=list)  # Scans whose labels a model wrote.
    notices: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        """Plain values, with the pooled scores at the top."""
        files = [{"file": path, **scores.as_dict()} for path, scores in self.files.items()]
        return {
            **self.scores.as_dict(),
            "files": files,
            "unlabelled": self.unlabelled,
            "failed": self.failed,
            "left_out": self.left_out,
            "metres_assumed": self.metres_assumed,
            "predicted": self.predicted,
            "notices": self.notices,
        }


@guard_kernels
def evaluate_segment(
    data: StrPath,
    model: StrPath | SegmentModel,
    *,
    classes: StrPath | None = None,
    label_field: str | None = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    only: str | None = None,
    columns: Columns = None,
    jobs: int = 1,
    scheduler: str | None = None,
    scratch: StrPath | None = None,
    device: str = "auto",
) -> Evaluation:
    """Score a model on a labelled scan or a folder of them.

    `classes` is a classes file with the model's class names, for data that uses other ids.
    `only` keeps the scans that have this in their name or a folder's, such as "Area_5".
    Of several scans, those without labels and those that fail are logged and listed.
    The other options are those of `segment_files`.
    """
    refuse_recording(data)
    coordinates = Coordinates(units, up, crs)
    left_out: dict[Path, str] = {}
    scans = find_scans(data, columns, left_out, companions=[Path(classes)] if classes else [])
    if only is not None:
        scans = named(scans, only, Path(data))
    home = Path.cwd() if scheduler else Path()
    with workers(jobs, scheduler) as run:
        loaded = segment_model(model, device)
        own = classes_in_order(classes, loaded.classes)
        scoring = Scoring(loaded, own, label_field, columns, coordinates, scratch, home)
        return replace(scoring.evaluate(scans, data, run), left_out=left_out)


class _Scored(NamedTuple):
    scores: Scores
    check: ScanCheck
    is_prediction: bool


@dataclass(frozen=True)
class Scoring:
    """All that a worker needs to score any scan."""

    model: SegmentModel
    classes: Classes | None
    label_field: str | None
    columns: Columns
    coordinates: Coordinates
    scratch: StrPath | None = None
    home: Path = Path()  # Where relative paths start.

    def evaluate(self, scans: Sequence[Path], place: StrPath, run: Map = map) -> Evaluation:
        """`run` gets the scans, or the tiles of a lone one."""
        done, unlabelled, failed = share_scans("Scoring", scans, self._score, run)
        if not done:
            raise DataError(f"no scan in {place} could be scored")
        files = {path: one.scores for path, one in done.items()}
        return Evaluation(
            Scores.pooled(list(files.values())),
            files,
            unlabelled,
            failed,
            metres_assumed=[path for path, one in done.items() if one.check.metres_assumed],
            predicted=[path for path, one in done.items() if one.is_prediction],
            notices=[one.check.notice for one in done.values() if one.check.notice],
        )

    def _score(self, path: Path, run: Map = map) -> _Scored:
        with open_scan(self.home / path, self.label_field, self.columns, self.scratch) as scan:
            is_prediction = labels_are_predicted(scan)
            scores, check = self.model.score_scan(scan, self.coordinates, self.classes, run)
        is_uncorrected = is_prediction and scores.confusion.trace() == scores.points
        if is_uncorrected and has_original_labels(scan.outline):
            log.warning(
                "Some scans hold this model's own labels, with none corrected. They are scored "
                "against their earlier labels, as with --label-field %s.",
                ORIGINAL_LABEL,
            )
            return replace(self, label_field=ORIGINAL_LABEL)._score(path, run)
        log_notice(check)
        if is_prediction and has_original_labels(scan.outline):
            log.warning(
                "Some scans hold a model's labels. Unless you have corrected those, score "
                "against the earlier ones with --label-field %s.",
                ORIGINAL_LABEL,
            )
        elif is_uncorrected:
            raise UnlabelledError(
                f"{path} has no true labels: it holds this model's own, with none corrected"
            )
        elif is_prediction:
            log.warning(
                "Some scans hold only a model's labels. Unless you have corrected those, the "
                "score shows how far two models agree, and not how accurate this one is."
            )
        return _Scored(scores, check, is_prediction)


def classes_in_order(file: StrPath | None, models: Classes) -> Classes:
    """The model's classes, with the ids of the user's classes file if there is one."""
    if file is None:
        return models
    own = read_classes(Path(file))
    if set(own.names) != set(models.names):
        raise DataError(
            f"the classes file must name the model's classes: {', '.join(models.names)}"
        )
    ids = dict(zip(own.names, own.ids, strict=True))
    return Classes(names=models.names, ids=tuple(ids[name] for name in models.names))

"""Scoring a model on labelled files."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pointwright.batch.executor import Executor
from pointwright.errors import DataError, UnlabelledError
from pointwright.fields import ORIGINAL_LABEL
from pointwright.io.formats import StrPath
from pointwright.io.options import ReadOptions
from pointwright.segment.classes import LabelMap
from pointwright.segment.inference import Labeller
from pointwright.segment.joining import JoinedScan, JoiningSettings, map_joined_scans
from pointwright.segment.label_options import LabelOptions
from pointwright.segment.labelling import score_scan
from pointwright.segment.metrics import Scores
from pointwright.segment.model import SegmentModel
from pointwright.segment.prediction import has_original_labels, labels_are_predicted
from pointwright.segment.scan_check import ScanCheck, log_notice

log = logging.getLogger("pointwright")


@dataclass(frozen=True, repr=False)
class SegmentEvaluation:
    """The result of `evaluate_segment`.

    Attributes:
        scores: the scores of all points together.
        files: the scores of each scan.
        unlabelled: the scans that were left out because they have no labels.
        failed: the reason for each scan that could not be scored.
        left_out: the files of a folder that are not scans, each with the reason.
        metres_assumed: the scans whose unit was given neither by a CRS nor by `units`.
        predicted: the scans whose labels were written by a model.
        notices: why some scans may not suit the model.
    """

    scores: Scores
    files: dict[Path, Scores]
    unlabelled: list[Path]
    failed: dict[Path, str]
    left_out: dict[Path, str] = field(default_factory=dict)
    metres_assumed: list[Path] = field(default_factory=list)
    predicted: list[Path] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return (
            f"SegmentEvaluation({self.scores!r}, files={len(self.files)}, "
            f"unlabelled={len(self.unlabelled)}, failed={len(self.failed)})"
        )

    def as_dict(self) -> dict[str, Any]:
        """Return plain values, with the pooled scores at the top level."""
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


def score_files(
    model: SegmentModel,
    scans: Sequence[Path],
    place: StrPath,
    reading: ReadOptions,
    *,
    classes: Mapping[Path, LabelMap] | None = None,
    scratch: StrPath | None = None,
    home: Path = Path(),
    executor: Executor = map,
) -> SegmentEvaluation:
    """Return the model's scores on the scans. Tiles that abut are joined, as for labelling.

    Args:
        place: where the scans were found, for the error if none can be scored.
        classes: what the ids of each scan mean, if they are not the model's own.
        scratch: the folder for a large scan's working data.
        home: the folder that relative paths start from.
        executor: runs the scans, or the tiles of a single scan.
    """
    job = _ScoringJob(model=model, reading=reading, classes=classes, scratch=scratch, home=home)
    folder = Path(scratch or tempfile.gettempdir())
    settings = JoiningSettings(
        labeller=Labeller(model.spec, model.predictor),
        reading=reading,
        options=LabelOptions(),
        home=home,
        scratch=folder,
        margins=folder,
    )
    done, unlabelled, failed = map_joined_scans("Scoring", scans, job.score, settings, executor)
    if not done:
        raise DataError(f"no scan in {place} could be scored")
    files = {path: result.scores for path, result in done.items()}
    return SegmentEvaluation(
        scores=Scores.pool(list(files.values())),
        files=files,
        unlabelled=unlabelled,
        failed=failed,
        metres_assumed=[path for path, result in done.items() if result.check.metres_assumed],
        predicted=[path for path, result in done.items() if result.is_prediction],
        notices=[result.check.notice for result in done.values() if result.check.notice],
    )


class _FileScores(NamedTuple):
    scores: Scores
    check: ScanCheck
    is_prediction: bool


@dataclass(frozen=True, kw_only=True)
class _ScoringJob:
    """Everything that a worker needs to score any of the scans."""

    model: SegmentModel
    reading: ReadOptions
    classes: Mapping[Path, LabelMap] | None
    scratch: StrPath | None
    home: Path

    def score(self, path: Path, executor: Executor, joined: JoinedScan | None) -> _FileScores:
        """Score one scan. A model is never scored against its own uncorrected labels."""
        labeller = Labeller(self.model.spec, self.model.predictor, executor=executor)
        classes = None if self.classes is None else self.classes[path]
        open_file = partial(self.reading.open, self.home / path, self.scratch)
        predict = joined.predict if joined else None
        with joined.open() if joined else open_file() as scan:
            is_prediction = labels_are_predicted(scan)
            scores, check = score_scan(scan, labeller, self.reading.coordinates, classes, predict)
        has_original = is_prediction and has_original_labels(scan.summary)
        is_uncorrected = is_prediction and scores.confusion.trace() == scores.points
        if is_uncorrected and has_original:
            log.warning(
                "Some scans hold this model's own labels, with none corrected. They are scored "
                f'against their earlier labels, as with `label_field="{ORIGINAL_LABEL}"`.'
            )
            reading = replace(self.reading, label_field=ORIGINAL_LABEL)
            reopen = partial(reading.open, self.home / path, self.scratch)
            joined = joined._replace(open=reopen) if joined else None
            return replace(self, reading=reading).score(path, executor, joined)
        log_notice(check)
        if has_original:
            log.warning(
                "Some scans hold a model's labels. Unless you have corrected those, score "
                f'against the earlier ones with `label_field="{ORIGINAL_LABEL}"`.'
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
        return _FileScores(scores, check, is_prediction)

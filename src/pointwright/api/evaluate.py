"""Scoring a model on labelled scans."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pointwright.api.each import share_scans
from pointwright.api.models import segment_model
from pointwright.api.outputs import refuse_recording
from pointwright.api.workers import workers
from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.fields import ORIGINAL_LABEL
from pointwright.io import find_scans
from pointwright.io.formats import Columns, StrPath, open_scan
from pointwright.io.paths import named
from pointwright.segment.classes import Classes, read_classes
from pointwright.segment.inference import Map
from pointwright.segment.metrics import Scores
from pointwright.segment.model import SegmentModel

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class Evaluation:
    scores: Scores  # Of all the points together.
    files: dict[Path, Scores]
    unlabelled: list[Path]
    failed: dict[Path, str]  # The reason for each.

    def as_dict(self) -> dict[str, Any]:
        """Plain values, with the pooled scores at the top."""
        files = [{"file": path, **scores.as_dict()} for path, scores in self.files.items()]
        left_out = {"unlabelled": self.unlabelled, "failed": self.failed}
        return {**self.scores.as_dict(), "files": files, **left_out}


def evaluate_segment(
    data: StrPath,
    model: StrPath | SegmentModel,
    *,
    classes: StrPath | None = None,
    label_field: str | None = None,
    units: str | None = None,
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
    scans = find_scans(data) if only is None else named(find_scans(data), only, Path(data))
    home = Path.cwd() if scheduler else Path()
    with workers(jobs, scheduler) as run:
        loaded = segment_model(model, device)
        own = classes_in_order(classes, loaded.classes)
        scoring = Scoring(loaded, own, label_field, columns, units, scratch, home)
        return scoring.evaluate(scans, data, run)


@dataclass(frozen=True)
class Scoring:
    """All that a worker needs to score any scan."""

    model: SegmentModel
    classes: Classes | None
    label_field: str | None
    columns: Columns
    units: str | None
    scratch: StrPath | None = None
    home: Path = Path()  # Where relative paths start.

    def evaluate(self, scans: Sequence[Path], place: StrPath, run: Map = map) -> Evaluation:
        """`run` gets the scans, or the tiles of a lone one."""
        done, unlabelled, failed = share_scans("Scoring", scans, self._score, run)
        if not done:
            raise DataError(f"no scan in {place} could be scored")
        return Evaluation(Scores.pooled(list(done.values())), done, unlabelled, failed)

    def _score(self, path: Path, run: Map = map) -> Scores:
        with open_scan(self.home / path, self.label_field, self.columns, self.scratch) as scan:
            if self.label_field is None and _is_result(scan.outline):
                log.warning(
                    "Some scans hold a model's labels. Unless you have corrected those, score "
                    "against the earlier ones with --label-field %s.", ORIGINAL_LABEL,
                )  # fmt: skip
            return self.model.score_scan(scan, self.units, self.classes, run)


def _is_result(cloud: PointCloud) -> bool:
    return cloud.confidence is not None and cloud.field(ORIGINAL_LABEL) is not None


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

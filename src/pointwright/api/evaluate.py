"""Scoring a model on labelled scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pointwright.api.each import each_scan
from pointwright.api.models import segment_model
from pointwright.api.outputs import refuse_recording
from pointwright.api.workers import workers
from pointwright.errors import DataError
from pointwright.io import find_scans
from pointwright.io.formats import Columns, StrPath, open_scan
from pointwright.io.paths import named
from pointwright.segment.classes import Classes, read_classes
from pointwright.segment.inference import Map
from pointwright.segment.metrics import Scores
from pointwright.segment.model import SegmentModel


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
        own = None if classes is None else _in_order(read_classes(Path(classes)), loaded.classes)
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
        if len(scans) > 1:
            done, unlabelled, failed = each_scan("Scoring", scans, self._score, run)
        else:
            done, unlabelled, failed = each_scan("Scoring", scans, partial(self._score, run=run))
        if not done:
            raise DataError(f"no scan in {place} could be scored")
        return Evaluation(Scores.pooled(list(done.values())), done, unlabelled, failed)

    def _score(self, path: Path, run: Map = map) -> Scores:
        with open_scan(self.home / path, self.label_field, self.columns, self.scratch) as scan:
            return self.model.score_scan(scan, self.units, self.classes, run)


def _in_order(own: Classes, models: Classes) -> Classes:
    if set(own.names) != set(models.names):
        raise DataError(
            f"the classes file must name the model's classes: {', '.join(models.names)}"
        )
    ids = dict(zip(own.names, own.ids, strict=True))
    return Classes(names=models.names, ids=tuple(ids[name] for name in models.names))

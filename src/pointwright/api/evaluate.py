"""Scoring a model on labelled scans."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pointwright.api.each import each_scan
from pointwright.api.models import load_model
from pointwright.errors import DataError
from pointwright.io import find_scans, read
from pointwright.io.formats import StrPath
from pointwright.segment.classes import Classes, read_classes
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
) -> Evaluation:
    """Score a model on a labelled scan or a folder of them.

    `classes` is a classes file with the model's class names, for data that uses other ids.
    Of several scans, those without labels and those that fail are logged and listed.
    """
    scans = find_scans(data)
    loaded = model if isinstance(model, SegmentModel) else load_model(model)
    own = None if classes is None else _in_order(read_classes(Path(classes)), loaded.classes)
    done, unlabelled, failed = each_scan(
        "Scoring",
        scans,
        lambda scan: loaded.score(read(scan, label_field), units=units, classes=own),
    )
    if not done:
        raise DataError(f"no scan in {data} could be scored")
    return Evaluation(Scores.pooled(list(done.values())), done, unlabelled, failed)


def _in_order(own: Classes, models: Classes) -> Classes:
    if set(own.names) != set(models.names):
        raise DataError(
            f"the classes file must name the model's classes: {', '.join(models.names)}"
        )
    ids = dict(zip(own.names, own.ids, strict=True))
    return Classes(names=models.names, ids=tuple(ids[name] for name in models.names))

"""Scores of a labelling, all from one confusion matrix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Scores:
    """Percentages. One that is undefined, as for a class in neither truth nor result, is NaN."""

    names: tuple[str, ...]
    confusion: np.ndarray
    """(C, C) points by true class (rows) and predicted class (columns)."""
    not_scored: dict[str, int] = field(default_factory=dict)
    """The number of rows that were left out, for each reason."""

    @classmethod
    def of(cls, names: Sequence[str], truth: np.ndarray, predicted: np.ndarray) -> "Scores":
        """Score class indices. Rows where either is negative are left out."""
        scored = (truth >= 0) & (predicted >= 0)
        pairs = truth[scored].astype(np.int64) * len(names) + predicted[scored]
        counts = np.bincount(pairs, minlength=len(names) ** 2)
        return cls(tuple(names), counts.reshape(len(names), len(names)))

    @classmethod
    def pooled(cls, parts: Sequence["Scores"]) -> "Scores":
        """The scores of all the parts' points together."""
        not_scored: Counter[str] = Counter()
        for part in parts:
            not_scored.update(part.not_scored)
        confusion = np.sum([part.confusion for part in parts], axis=0)
        return cls(parts[0].names, confusion, dict(not_scored))

    @property
    def points(self) -> int:
        """How many points were scored."""
        return int(self.confusion.sum())

    @property
    def iou(self) -> np.ndarray:
        """(C,) intersection over union."""
        hits = self.confusion.diagonal()
        return _percent(hits, self.confusion.sum(0) + self.confusion.sum(1) - hits)

    @property
    def accuracy(self) -> np.ndarray:
        """(C,) share of each true class that was found: its recall."""
        return _percent(self.confusion.diagonal(), self.confusion.sum(1))

    @property
    def f1(self) -> np.ndarray:
        """(C,) harmonic mean of precision and recall."""
        both = self.confusion.sum(0) + self.confusion.sum(1)
        return _percent(2 * self.confusion.diagonal(), both)

    @property
    def miou(self) -> float:
        """Mean IoU of the classes in the truth or the result."""
        return _mean(self.iou)

    @property
    def macc(self) -> float:
        """Mean accuracy of the classes in the truth."""
        return _mean(self.accuracy)

    @property
    def mean_f1(self) -> float:
        """Mean F1 of the classes in the truth or the result."""
        return _mean(self.f1)

    @property
    def oa(self) -> float:
        """Overall accuracy: the share of points that are right."""
        return float(_percent(self.confusion.trace(), self.confusion.sum()))

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for NaN."""
        columns = zip(self.iou, self.accuracy, self.f1, self.confusion.sum(1), strict=True)
        return {
            "points": self.points,
            "not_scored": self.not_scored,
            "miou": _plain(self.miou),
            "oa": _plain(self.oa),
            "macc": _plain(self.macc),
            "f1": _plain(self.mean_f1),
            "classes": {
                name: {
                    "iou": _plain(iou),
                    "accuracy": _plain(accuracy),
                    "f1": _plain(f1),
                    "points": int(points),
                    "absent": bool(np.isnan(iou)),
                }
                for name, (iou, accuracy, f1, points) in zip(self.names, columns, strict=True)
            },
            "confusion": self.confusion.tolist(),
        }


def _percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return 100 * part / np.where(whole > 0, whole, np.nan)


def _mean(values: np.ndarray) -> float:
    return float("nan") if np.isnan(values).all() else float(np.nanmean(values))


def _plain(value: float) -> float | None:
    return None if np.isnan(value) else float(value)

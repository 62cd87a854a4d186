"""The scores of predicted labels, all computed from one confusion matrix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pointwright.segment.classes import ClassSets, tabulate_members
from pointwright.segment.terrain_scores import TerrainScores


@dataclass(frozen=True, repr=False)
class Scores:
    """Scores in percent. An undefined score, such as that of an absent class, is NaN.

    Attributes:
        names: the names of the C classes.
        confusion: (C, C) the number of points by true class (rows) and predicted class (columns).
        not_scored: the number of rows that were left out, for each reason.
        shared_points: the number of points whose true id stands for one of several classes.
            They are not in `confusion`, and count only in the IoU and F1 of a wrong class.
        shared_errors: (C,) how many of those were given each class that they cannot be.
        terrain: the ground error and the terrain off, or None without a ground class.
    """

    names: tuple[str, ...]
    confusion: np.ndarray
    not_scored: dict[str, int] = field(default_factory=dict)
    shared_points: int = 0
    shared_errors: np.ndarray | int = 0
    terrain: TerrainScores | None = None

    @classmethod
    def from_indices(
        cls, names: Sequence[str], truth: np.ndarray, predicted: np.ndarray, sets: ClassSets = ()
    ) -> "Scores":
        """Return the scores of (N,) class indices. Rows where either is negative are left out.

        A true index past the classes names one of the `sets`.
        """
        members = tabulate_members(len(names), sets)
        scored = (truth >= 0) & (predicted >= 0)
        pairs = truth[scored].astype(np.int64) * len(names) + predicted[scored]
        counts = np.bincount(pairs, minlength=members.size).reshape(members.shape)
        confusion, shared = np.split(counts, [len(names)])
        errors = np.where(members[len(names) :], 0, shared).sum(axis=0)
        return cls(tuple(names), confusion, shared_points=int(shared.sum()), shared_errors=errors)

    @classmethod
    def pool(cls, parts: Sequence["Scores"]) -> "Scores":
        """Return the scores of all the parts' points together."""
        not_scored: Counter[str] = Counter()
        for part in parts:
            not_scored.update(part.not_scored)
        confusion = np.sum([part.confusion for part in parts], axis=0)
        shared_points = sum(part.shared_points for part in parts)
        shared_errors = sum(part.shared_errors for part in parts)
        terrains = [part.terrain for part in parts if part.terrain]
        terrain = TerrainScores.pool(terrains) if terrains else None
        names = parts[0].names
        return cls(names, confusion, dict(not_scored), shared_points, shared_errors, terrain)

    def __repr__(self) -> str:
        return (
            f"Scores(miou={self.miou:.1f}, oa={self.oa:.1f}, macc={self.macc:.1f}, "
            f"mean_f1={self.mean_f1:.1f}, classes={len(self.names)}, points={self.points})"
        )

    @property
    def points(self) -> int:
        """The number of points that were scored against one true class."""
        return int(self.confusion.sum())

    @property
    def _predicted(self) -> np.ndarray:
        """(C,) the number of points that were given each class, and are known to be it or not."""
        return self.confusion.sum(0) + self.shared_errors

    @property
    def iou(self) -> np.ndarray:
        """(C,) the intersection over union of each class."""
        hits = self.confusion.diagonal()
        return _to_percent(hits, self._predicted + self.confusion.sum(1) - hits)

    @property
    def accuracy(self) -> np.ndarray:
        """(C,) the recall of each class: the share of its true points that were found."""
        return _to_percent(self.confusion.diagonal(), self.confusion.sum(1))

    @property
    def f1(self) -> np.ndarray:
        """(C,) the harmonic mean of each class's precision and recall."""
        both = self._predicted + self.confusion.sum(1)
        return _to_percent(2 * self.confusion.diagonal(), both)

    @property
    def miou(self) -> float:
        """The mean IoU of the classes that occur in the truth."""
        return _nanmean(self.iou[self.confusion.any(axis=1)])

    @property
    def macc(self) -> float:
        """The mean accuracy of the classes that occur in the truth."""
        return _nanmean(self.accuracy)

    @property
    def mean_f1(self) -> float:
        """The mean F1 of the classes that occur in the truth."""
        return _nanmean(self.f1[self.confusion.any(axis=1)])

    @property
    def oa(self) -> float:
        """The overall accuracy: the share of points whose label is right."""
        return float(_to_percent(self.confusion.trace(), self.confusion.sum()))

    def as_dict(self) -> dict[str, Any]:
        """Return plain values for JSON, with None for NaN. Its top-level `f1` is `mean_f1`."""
        columns = zip(self.iou, self.accuracy, self.f1, self.confusion.sum(1), strict=True)
        return {
            "points": self.points,
            "shared_points": self.shared_points,
            "not_scored": self.not_scored,
            "miou": _to_json_number(self.miou),
            "oa": _to_json_number(self.oa),
            "macc": _to_json_number(self.macc),
            "f1": _to_json_number(self.mean_f1),
            "classes": {
                name: {
                    "iou": _to_json_number(iou),
                    "accuracy": _to_json_number(accuracy),
                    "f1": _to_json_number(f1),
                    "points": int(points),
                    "absent": bool(np.isnan(iou)),
                }
                for name, (iou, accuracy, f1, points) in zip(self.names, columns, strict=True)
            },
            "terrain": self.terrain and self.terrain.as_dict(),
            "confusion": self.confusion.tolist(),
        }


def _to_percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return 100 * part / np.where(whole > 0, whole, np.nan)


def _nanmean(values: np.ndarray) -> float:
    return float("nan") if np.isnan(values).all() else float(np.nanmean(values))


def _to_json_number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)

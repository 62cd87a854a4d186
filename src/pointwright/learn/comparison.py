"""A model before and after it was made smaller or portable.

TODO merged: The user's data for an export: one part to calibrate on, and another to score on.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from pointwright.errors import DataError

SCORE_NAMES = {"segment": "mIoU", "complete": "CD-L1"}
_FEWEST_ROUNDS = 5


@dataclass(frozen=True)
class ModelStats:
    file_bytes: int
    parameters: int
    network_ms: float  # For one input, without its preparation.
    score: float | None  # None without truth to score against.


@dataclass(frozen=True)
class Comparison:
    score_name: str  # One of SCORE_NAMES.
    before: ModelStats
    after: ModelStats


def time_interleaved(
    predictors: Sequence[Callable[..., Any]], inputs: Sequence[Sequence[Any]], seconds: float = 1.0
) -> list[float]:
    """Each predictor's milliseconds a call at best; `inputs` holds the arguments of each call.

    They take turns, so that a busy spell of the machine slows all alike.
    """

    def one_round(predictor: Callable[..., Any]) -> float:
        started = time.perf_counter()
        for arguments in inputs:
            predictor(*arguments)
        return 1000 * (time.perf_counter() - started) / len(inputs)

    for predictor in predictors:  # The first call compiles and allocates.
        predictor(*inputs[0])
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < _FEWEST_ROUNDS or time.perf_counter() < deadline:
        rounds.append([one_round(predictor) for predictor in predictors])
    return [min(times) for times in zip(*rounds, strict=True)]


Item = TypeVar("Item")


class PairedScores(NamedTuple):
    """Two models on the same data."""

    scores: Sequence[float | None]
    labels_alike: float | None = None
    shapes_apart: float | None = None


class ExportSample(ABC, Generic[Item]):
    """Groups of items go to the two parts by turns. Without calibration, all are scored."""

    def __init__(
        self,
        data: Path,
        groups: Sequence[Sequence[Item]],
        calibrating: bool,
        failed: dict[Path, str],
    ) -> None:
        self.failed = failed
        if not groups:
            raise DataError(f"nothing in {data} could be read")
        self.calibration = list(chain(*groups[::2])) if calibrating else []
        self.trial = list(chain(*(groups[1::2] if calibrating else groups)))

    @abstractmethod
    def describe(self, items: Sequence[Item]) -> str:
        """How much data this is."""

    @abstractmethod
    def predict(self, model: Any, item: Item) -> np.ndarray:
        """What the model makes of it, by the steps that it takes in earnest."""

    @abstractmethod
    def score(self, models: Sequence[Any]) -> PairedScores:
        """Try a model before and after."""

    def network_input(self, model: Any) -> Sequence[Any]:
        """The arguments of the model's first call of its network."""
        calls, watched = [], copy(model)

        def watch(*arguments: Any) -> Any:
            calls.append(arguments)
            del calls[1:]
            return model.predictor(*arguments)

        watched.predictor = watch
        self.predict(watched, self.trial[0])
        return calls[0]


def spread(files: Sequence[Path], most: int) -> list[Path]:
    """Up to `most`, evenly from first to last."""
    return [
        files[n] for n in np.linspace(0, len(files) - 1, min(len(files), most)).round().astype(int)
    ]

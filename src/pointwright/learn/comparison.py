"""Comparing a model before and after it was pruned or exported: its size, speed and score."""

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
from pointwright.learn.task import ModelT

Item = TypeVar("Item")

_FEWEST_ROUNDS = 5


@dataclass(frozen=True)
class ModelStats:
    """The size, speed and score of one model.

    Attributes:
        file_bytes: the size of its file.
        parameters: the number of its weights.
        network_ms: the network's time for one input, without the preparation of that input.
        score: its score, or None if the data have no truth to score against.
    """

    file_bytes: int
    parameters: int
    network_ms: float
    score: float | None


@dataclass(frozen=True)
class Comparison:
    """A model before and after a change.

    Attributes:
        score_name: "mIoU" for a model that labels, or "CD-L1" for one that completes.
        before, after: the figures of the two models.
    """

    score_name: str
    before: ModelStats
    after: ModelStats


def time_interleaved(
    predictors: Sequence[Callable[..., Any]], inputs: Sequence[Sequence[Any]], seconds: float = 1.0
) -> list[float]:
    """Return each predictor's best time for a call, in milliseconds.

    `inputs` holds the arguments of each call. The predictors take turns, so that other work on the
    machine slows all of them alike.
    """

    def time_round(predictor: Callable[..., Any]) -> float:
        started = time.perf_counter()
        for arguments in inputs:
            predictor(*arguments)
        return 1000 * (time.perf_counter() - started) / len(inputs)

    for predictor in predictors:  # The first call compiles and allocates.
        predictor(*inputs[0])
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < _FEWEST_ROUNDS or time.perf_counter() < deadline:
        rounds.append([time_round(predictor) for predictor in predictors])
    return [min(times) for times in zip(*rounds, strict=True)]


class PairedScores(NamedTuple):
    """The scores of two models on the same data, and how far their results agree."""

    scores: Sequence[float | None] = (None, None)
    labels_alike: float | None = None
    """The percentage of points that get the same label."""
    shapes_apart: float | None = None
    """The CD-L1 between the two completions."""


class ExportSample(ABC, Generic[ModelT, Item]):
    """The user's data for an export, in one part to calibrate on and another to score on.

    The groups of items go to the two parts in turn. Without calibration, all are scored.
    """

    def __init__(
        self,
        data: Path,
        groups: Sequence[Sequence[Item]],
        calibrating: bool,
        failed: dict[Path, str],
    ) -> None:
        if not groups:
            raise DataError(f"nothing in {data} could be read")
        self.failed = failed
        self.for_calibration = list(chain(*groups[::2])) if calibrating else []
        self.for_scoring = list(chain(*(groups[1::2] if calibrating else groups)))

    @abstractmethod
    def describe(self, items: Sequence[Item]) -> str:
        """Return the amount of data in words, such as "12 views"."""

    @abstractmethod
    def predict(self, model: ModelT, item: Item) -> np.ndarray:
        """Run the normal inference pipeline on one item, and return the result."""

    @abstractmethod
    def score(self, models: Sequence[ModelT]) -> PairedScores:
        """Run two models on the part for scoring, and compare them."""

    def capture_network_input(self, model: ModelT) -> Sequence[Any]:
        """Return the arguments of the first call of the model's predictor on these data."""
        calls: list[Sequence[Any]] = []

        def record_call(*arguments: Any) -> Any:
            if not calls:
                calls.append(arguments)
            return model.predictor(*arguments)

        recorder: Any = copy(model)
        recorder.predictor = record_call
        self.predict(recorder, self.for_scoring[0])
        return calls[0]

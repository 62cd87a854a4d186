"""A model before and after it was made smaller or portable."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

SCORE_NAMES = {"segment": "mIoU", "complete": "CD-L1"}
_FEWEST_ROUNDS = 5


@dataclass(frozen=True)
class Figures:
    file_bytes: int
    parameters: int
    network_ms: float  # For one input, without its preparation.
    score: float | None  # None without truth to score against.


@dataclass(frozen=True)
class Comparison:
    score_name: str  # One of SCORE_NAMES.
    before: Figures
    after: Figures


def interleaved_ms(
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

"""Warm timings. The peer's environment imports this too, so it needs only the standard library."""

import statistics
import time
from collections.abc import Callable


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def median_seconds(work: Callable[..., object], *arguments: object, runs: int, warm: int) -> float:
    """The median of `runs` calls that follow `warm` others."""
    return statistics.median([seconds(work, *arguments) for _ in range(warm + runs)][warm:])

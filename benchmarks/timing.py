"""Warm timings. The peer's environment imports this too, so it needs only the standard library."""

import statistics
import time
from collections.abc import Callable


def time_call(work: Callable[..., object], *arguments: object) -> float:
    """Return the seconds that one call takes."""
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def time_median(work: Callable[..., object], *arguments: object, runs: int, warm: int) -> float:
    """Return the median seconds of `runs` calls, which follow `warm` calls that are not counted."""
    return statistics.median([time_call(work, *arguments) for _ in range(warm + runs)][warm:])

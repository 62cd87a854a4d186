"""Finding the headers whose stamps do not fit those of the sweeps around them."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import isnan, nan

import numpy as np

from pointwright.sensor.sweep import Sweep

LARGEST_STEP_BACK = 1.0
"""Seconds by which sweeps may be out of order."""
_LONGEST_PAUSE = 3600.0
_CALENDAR_FROM = 1e6
"""Among stamps above this, one of 0 was never set."""
_LOOK_AHEAD = 3
_HOLE_STEPS = 1.75
"""A wrong stamp leaves a hole this wide between its neighbours; a swapped message does not."""


def find_step(stamps: np.ndarray) -> float:
    """Return the seconds from one stamp to the next, or 0 if they do not rise.

    It is the second longest step, since a single bad stamp causes the longest.
    """
    steps = np.diff(stamps)
    steps = np.sort(steps[(steps > 0) & (steps < _LONGEST_PAUSE)])
    return float(steps[-2 if len(steps) >= 3 else -1]) if len(steps) else 0.0


def check_stamps(sweeps: Iterator[Sweep], step: float) -> Iterator[tuple[Sweep, float]]:
    """Yield each sweep, and the stamp that its neighbours suggest for it (NaN if they do not).

    A sweep whose own stamp cannot be right gets the suggested one, and is marked `bad_stamp`.
    """
    waiting = deque(islice(sweeps, _LOOK_AHEAD))
    before: deque[float] = deque(maxlen=2)
    while waiting:
        sweep = waiting.popleft()
        waiting.extend(islice(sweeps, 1))
        after = [later.stamp for later in waiting]
        dated = any(stamp > _CALENDAR_FROM for stamp in (sweep.stamp, *before, *after))
        own, *after = (nan if dated and not stamp else stamp for stamp in (sweep.stamp, *after))
        expected = _expected_stamp(before, after, step)
        if isnan(own) or (sweep.stamped and _is_outlier(own, before, after, step)):
            sweep = replace(sweep, stamp=0.0 if isnan(expected) else expected, bad_stamp=True)
        if not (sweep.bad_stamp and isnan(expected)):
            before.append(sweep.stamp)
        yield sweep, expected


def _expected_stamp(before: Sequence[float], after: Sequence[float], step: float) -> float:
    if before and after and 0 < after[0] - before[-1] < 3 * step:
        return (before[-1] + after[0]) / 2
    if before:
        return before[-1] + step
    return next((stamp - n * step for n, stamp in enumerate(after, 1) if not isnan(stamp)), nan)


def _is_outlier(stamp: float, before: Sequence[float], after: Sequence[float], step: float) -> bool:
    """Return whether two neighbours agree with each other, and not with this stamp."""
    far = max(LARGEST_STEP_BACK, 3 * step)
    hole = _HOLE_STEPS * step
    if before and after:
        low, high = before[-1], after[0]
        if not low < high or low < stamp < high:
            return False
        return high - low > hole > 0 or not low - far <= stamp <= high + far
    if len(after) >= 2:
        pace, distance = after[1] - after[0], after[0] - stamp
    elif len(before) == 2:
        pace, distance = before[1] - before[0], stamp - before[1]
    else:
        return False
    # The first or the last sweep may lie beyond a pause, but not among the others.
    least = -step / 2 if pace < hole else -far
    return 0 < pace <= far and not least <= distance <= _LONGEST_PAUSE

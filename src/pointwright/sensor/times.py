"""Point times, in whatever way a driver writes them, as seconds on the header's clock.

TODO merged: Finding the headers whose stamps do not fit those of the sweeps around them.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import isnan, nan
from statistics import median_high, median_low

import numpy as np

from pointwright.fields import find_names, is_numeric_column
from pointwright.sensor.sweep import Sweep
from pointwright.valid import find_valid_rows

TIME = "time"
TIME_NAMES = (TIME, "t", "timestamp", "offset_time", "time_offset", "timestamps", "stamp")
_UNITS = {1.0: "seconds", 1e-3: "milliseconds", 1e-6: "microseconds", 1e-9: "nanoseconds"}
_LONGEST_SWEEP, _SLOWEST_SWEEP = 1.25, 20.0
"""Seconds: where the stamps say nothing of the rate, and where they do."""
_USUAL_REVOLUTION, _SLOWEST_REVOLUTION = 0.1, 0.2
"""Seconds for one turn of a spinning sensor."""
_LONGEST_DELAY = 1.25
"""Seconds by which a driver that stamps a sweep on its arrival may be late."""
_PERIOD_MARGIN = 1.25
_OUTLIER_SHARE = 0.05
"""The share of a sweep's times, at either end, that may be outliers."""
SWEEPS_TO_STUDY = 6
_MOST_EMPTY_SWEEPS = 100


@dataclass(frozen=True)
class PointClock:
    """How to read a topic's point times. All durations are in seconds."""

    field: str | None = None
    unit: float = 1.0
    absolute: bool = False
    longest: float = _LONGEST_SWEEP
    problem: str = ""
    """Why there is no field."""
    step: float = 0.0
    """From one header's stamp to the next, or 0 if that is not known."""
    duration: float = 0.0
    """Of a usual sweep."""
    foreign: bool = False
    """Whether the point times usually lie too far from the headers to be on the same clock."""
    lead: float = 0.0
    """From a header's stamp to the first point of a usual sweep."""

    def __str__(self) -> str:
        origin = "absolute" if self.absolute else "from the header's stamp"
        if self.foreign:
            origin = "on another clock than the headers"
        return self.problem or f"'{self.field}', in {_UNITS[self.unit]}, {origin}"

    @classmethod
    def of(cls, sweeps: Sequence[Sweep]) -> "PointClock":
        """Return the clock of a few consecutive sweeps, whose rows are all returns.

        Medians decide, so that one bad header or a few wild times change nothing.
        """
        sweeps = [sweep for sweep in sweeps if len(sweep.cloud)]
        fields = {name: values for sweep in sweeps for name, values in sweep.cloud.fields.items()}
        names = [name for name in find_names(fields, TIME_NAMES) if is_numeric_column(fields[name])]
        if TIME in names and not sweeps[0].stamped:
            names = [TIME]  # Offsets from a header mean nothing in a file that has none.
        clocks = [cls._of_field(sweeps, name) for name in names]
        found = ", ".join(["x", "y", "z", *fields])
        clocks.append(cls(problem=f"the points have no times; their fields are: {found}"))
        return next((clock for clock in clocks if clock.field), clocks[0])

    @classmethod
    def _of_field(cls, sweeps: Sequence[Sweep], name: str) -> "PointClock":
        sweeps = [sweep for sweep in sweeps if name in sweep.cloud.fields]
        stamps = np.array([sweep.stamp for sweep in sweeps])
        columns = [sweep.cloud.fields[name] for sweep in sweeps]
        lows, highs = np.array([_find_trimmed_range(column) for column in columns]).T
        spans = [float(s) for s in highs - lows if 0 < s < np.inf]
        if not spans:
            return cls(problem=f"the field '{name}' does not tell the points' times apart")
        span, start = median_high(spans), median_high(np.nan_to_num(lows))
        step = find_step(stamps) if sweeps[0].stamped else 0.0
        duration = span / (1 - 2 * _OUTLIER_SHARE)
        longest = min(3 * step, _SLOWEST_SWEEP) if step else _LONGEST_SWEEP
        in_seconds = (name == TIME and not sweeps[0].stamped) or (
            1e9 < start < 4e9 and span < 1e5 and columns[0].dtype.kind == "f"
        )
        # The units lie a thousand apart, so the first in which the sweep is short enough is right.
        unit = next((unit for unit in _UNITS if duration * unit <= longest), None)
        # Times from 0 to 1 are shares of a sweep, of a length that is not known.
        if unit is None or (unit < 1 and (in_seconds or span <= 1)):
            return cls(problem=f"the field '{name}' does not fit the sweeps' rate in any unit")
        if step:
            # Absolute times advance with the stamps, and offsets stay where they are.
            steps, advances = np.diff(stamps), np.diff(lows) * unit
            votes = (np.abs(advances - steps) < np.abs(advances))[(steps > 0) & (steps < 3 * step)]
            absolute = 2 * votes.sum() > len(votes)
        else:
            absolute = abs(start) * unit > longest
        clock = cls(name, unit, bool(absolute), longest, step=step, duration=duration * unit)
        return clock._compared_with_headers(sweeps)

    def _compared_with_headers(self, sweeps: Sequence[Sweep]) -> "PointClock":
        """Return the clock with its `foreign` and `lead`."""
        timed = [s for s in map(self._with_own_times, sweeps) if s.times is not None and s.stamped]
        if not timed:
            return self
        if median_low(sweep.header_gap for sweep in timed) > self._largest_gap:
            return replace(self, foreign=True)
        leads = [s.span[0] - s.stamp for s in timed if s.header_gap <= self._largest_gap]
        return replace(self, lead=median_low(leads))

    @property
    def _largest_gap(self) -> float:
        """How far a header's stamp may lie outside its sweep: about one turn of the sensor."""
        turn = max(self.duration, min(self.step or _USUAL_REVOLUTION, _SLOWEST_REVOLUTION))
        # The lower limit keeps a foreign clock that is near the limit from changing sides.
        return turn / 2 if self.foreign else 1.1 * turn

    def timed(self, sweep: Sweep, expected: float = np.nan, previous: float = np.nan) -> Sweep:
        """Return the sweep with its `times`, if they can be read. Its rows must all be returns.

        Where the point times and the header disagree, the header is believed, unless the points
        fit the `expected` stamp, or follow a sweep whose own times began at `previous`.
        """
        sweep = self._with_own_times(sweep)
        if sweep.times is None or not (sweep.stamped or self.absolute):
            return sweep
        first, gap = sweep.span[0], sweep.header_gap
        if not sweep.stamped:
            return replace(sweep, stamp=first, stamped=True)
        if gap <= self._largest_gap and not sweep.bad_stamp:
            return sweep
        reach = (self.step or _USUAL_REVOLUTION) / 2
        follows = gap <= _LONGEST_DELAY and abs(first - previous - self.step) < reach
        fits = follows or abs(first - self.lead - expected) < reach
        if fits and self.absolute and not self.foreign:
            return replace(sweep, stamp=first - self.lead, bad_stamp=False, restamped=True)
        shift = sweep.stamp + self.lead - first
        return replace(sweep, times=sweep.times + shift, time_shift=shift)

    def _with_own_times(self, sweep: Sweep) -> Sweep:
        """Return the sweep with the times that its points state, and its outliers marked."""
        if self.field not in sweep.cloud.fields or not len(sweep.cloud):
            return sweep
        times = np.multiply(sweep.cloud.fields[str(self.field)], self.unit, dtype=np.float64)
        period = _PERIOD_MARGIN * max(self.duration, self.step or self.longest)
        period, wild = min(period, self.longest), None
        if not float(times.max()) - float(times.min()) <= period:
            low, high = _find_trimmed_range(times)
            if not high - low <= self.longest:
                return sweep
            reach = max(period, _PERIOD_MARGIN * (high - low))
            wild = ~((times >= high - reach) & (times <= low + reach))
            times[wild] = times[~wild].min()
        if not self.absolute:
            times += sweep.stamp
        return replace(sweep, times=times, wild=wild)


def _find_trimmed_range(values: np.ndarray) -> tuple[float, float]:
    """Return the lowest and the highest finite value, once a few at either end are set aside."""
    values = values if (finite := np.isfinite(values)).all() else values[finite]
    if not len(values):
        return np.nan, np.nan
    low = int(len(values) * _OUTLIER_SHARE)
    high = len(values) - 1 - low
    ordered = np.partition(values, [low, high])
    return float(ordered[low]), float(ordered[high])


def add_point_times(
    sweeps: Iterable[Sweep], offset: float = 0.0
) -> tuple[PointClock, Iterator[Sweep]]:
    """Return the clock, and the sweeps with their times, `offset` later, without no-returns."""
    clean, first = map(_remove_no_returns, sweeps), []
    for sweep in clean:
        first.append(sweep)
        filled = sum(len(earlier.cloud) > 0 for earlier in first)
        if filled == SWEEPS_TO_STUDY or len(first) - filled == _MOST_EMPTY_SWEEPS:
            break
    clock, step = PointClock.of(first), find_step(np.array([sweep.stamp for sweep in first]))

    def replay(waiting: deque[Sweep]) -> Iterator[Sweep]:
        while waiting:
            yield waiting.popleft()  # So that its memory is freed once it has been used.
        yield from clean

    def timed(checked: Iterator[tuple[Sweep, float]]) -> Iterator[Sweep]:
        previous = np.nan
        for sweep, expected in checked:
            done = clock.timed(sweep, expected, previous)
            previous = np.nan if done.time_shift else done.span[0]
            yield shift_times(done, offset)

    return clock, timed(check_stamps(replay(deque(first)), step))


def _remove_no_returns(sweep: Sweep) -> Sweep:
    rows = find_valid_rows(sweep.cloud.xyz)
    cloud = sweep.cloud if isinstance(rows, slice) else sweep.cloud.take(rows)
    return replace(sweep, cloud=cloud, no_returns=len(sweep.cloud) - len(cloud))


def shift_times(sweep: Sweep, offset: float) -> Sweep:
    """Return the sweep with its stamp and its times that many seconds later."""
    if not offset:
        return sweep
    times = None if sweep.times is None else sweep.times + offset
    return replace(sweep, stamp=sweep.stamp + offset, times=times)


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
        expected = _predict_stamp(before, after, step)
        if isnan(own) or (sweep.stamped and _is_outlier(own, before, after, step)):
            sweep = replace(sweep, stamp=0.0 if isnan(expected) else expected, bad_stamp=True)
        if not (sweep.bad_stamp and isnan(expected)):
            before.append(sweep.stamp)
        yield sweep, expected


def _predict_stamp(before: Sequence[float], after: Sequence[float], step: float) -> float:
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

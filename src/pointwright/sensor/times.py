"""Giving each point a time in seconds, on the clock of the messages' headers.

Drivers write point times under many names and in any unit, as absolute times or as offsets from
the header's stamp. `PointClock` works out which from the first few sweeps. `check_stamps` finds
the headers whose stamps are wrong. `add_point_times` applies both to a stream of sweeps.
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
SWEEPS_TO_STUDY = 6
LARGEST_STEP_BACK = 1.0
"""The seconds by which sweeps may be out of order."""

_TIME_NAMES = (TIME, "t", "timestamp", "offset_time", "time_offset", "timestamps", "stamp")
_UNITS = {1.0: "seconds", 1e-3: "milliseconds", 1e-6: "microseconds", 1e-9: "nanoseconds"}
_LONGEST_SWEEP, _SLOWEST_SWEEP = 1.25, 20.0
"""The most seconds that a sweep may last: if the rate is unknown, and if the stamps give it."""
_USUAL_REVOLUTION, _SLOWEST_REVOLUTION = 0.1, 0.2
"""The seconds for one revolution of a spinning sensor."""
_LONGEST_DELAY = 1.25
"""The seconds by which a driver that stamps a sweep on its arrival may be late."""
_PERIOD_MARGIN = 1.25
_OUTLIER_SHARE = 0.05
"""The share of a sweep's times, at either end, that may be outliers."""
_MOST_EMPTY_SWEEPS = 100
_LONGEST_PAUSE = 3600.0
_CALENDAR_FROM = 1e6
"""Stamps above this are dates. Among them, a stamp of 0 was never set."""
_LOOK_AHEAD = 3
_HOLE_STEPS = 1.75
"""A wrong stamp leaves this many steps between its neighbours; a swapped message leaves fewer."""


def add_point_times(
    sweeps: Iterable[Sweep], offset: float = 0.0
) -> tuple["PointClock", Iterator[Sweep]]:
    """Return the clock of the sweeps, and an iterator of the sweeps with their `times`.

    Rows without a return are removed, wrong stamps are replaced, and `offset` seconds are added
    to all times. The first few sweeps are read at once, to find the clock.
    """
    clean, first = map(_remove_no_returns, sweeps), []
    for sweep in clean:
        first.append(sweep)
        filled = sum(len(earlier.cloud) > 0 for earlier in first)
        if filled == SWEEPS_TO_STUDY or len(first) - filled == _MOST_EMPTY_SWEEPS:
            break
    clock = PointClock.from_sweeps(first)
    step = _find_step(np.array([sweep.stamp for sweep in first]))

    def replay(waiting: deque[Sweep]) -> Iterator[Sweep]:
        while waiting:
            yield waiting.popleft()  # So that its memory is freed once it has been used.
        yield from clean

    def add_times(checked: Iterator[tuple[Sweep, float]]) -> Iterator[Sweep]:
        previous_start = nan
        for sweep, expected_stamp in checked:
            timed = clock.add_times(sweep, expected_stamp, previous_start)
            previous_start = nan if timed.time_shift else timed.span[0]
            yield shift_times(timed, offset)

    return clock, add_times(check_stamps(replay(deque(first)), step))


def shift_times(sweep: Sweep, offset: float) -> Sweep:
    """Return the sweep with `offset` seconds added to its stamp and its times."""
    if not offset:
        return sweep
    times = None if sweep.times is None else sweep.times + offset
    return replace(sweep, stamp=sweep.stamp + offset, times=times)


def _remove_no_returns(sweep: Sweep) -> Sweep:
    rows = find_valid_rows(sweep.cloud.xyz)
    cloud = sweep.cloud if isinstance(rows, slice) else sweep.cloud.take(rows)
    return replace(sweep, cloud=cloud, no_returns=len(sweep.cloud) - len(cloud))


@dataclass(frozen=True)
class PointClock:
    """How to read the point times of one topic. All durations are in seconds.

    Attributes:
        field: the field that holds the times, or None if none can be read.
        unit: the seconds in one unit of that field.
        absolute: whether its values are times on a clock, and not offsets from the stamp.
        longest: the longest duration that a sweep can have.
        problem: why there is no `field`.
        step: the time from one stamp to the next, or 0 if that is not known.
        duration: the duration of a usual sweep.
        foreign: whether the times usually lie too far from the stamps to be on the same clock.
        lead: the time from the stamp to the first point, in a usual sweep.
    """

    field: str | None = None
    unit: float = 1.0
    absolute: bool = False
    longest: float = _LONGEST_SWEEP
    problem: str = ""
    step: float = 0.0
    duration: float = 0.0
    foreign: bool = False
    lead: float = 0.0

    def __str__(self) -> str:
        origin = "absolute" if self.absolute else "from the header's stamp"
        if self.foreign:
            origin = "on another clock than the headers"
        return self.problem or f"'{self.field}', in {_UNITS[self.unit]}, {origin}"

    @classmethod
    def from_sweeps(cls, sweeps: Sequence[Sweep]) -> "PointClock":
        """Return the clock of a few consecutive sweeps, whose rows must all be returns.

        Medians decide, so that one bad header or a few wrong times change nothing.
        """
        sweeps = [sweep for sweep in sweeps if len(sweep.cloud)]
        fields = {name: values for sweep in sweeps for name, values in sweep.cloud.fields.items()}
        names = [n for n in find_names(fields, _TIME_NAMES) if is_numeric_column(fields[n])]
        if TIME in names and not sweeps[0].has_stamp:
            names = [TIME]  # Offsets from a header mean nothing in a file that has none.
        clocks = [cls._from_field(sweeps, name) for name in names]
        found = ", ".join(["x", "y", "z", *fields])
        clocks.append(cls(problem=f"the points have no times; their fields are: {found}"))
        return next((clock for clock in clocks if clock.field), clocks[0])

    @classmethod
    def _from_field(cls, sweeps: Sequence[Sweep], name: str) -> "PointClock":
        """Return the clock that reads this field, or one whose `problem` says why none can."""
        sweeps = [sweep for sweep in sweeps if name in sweep.cloud.fields]
        stamps = np.array([sweep.stamp for sweep in sweeps])
        columns = [sweep.cloud.fields[name] for sweep in sweeps]
        lows, highs = np.array([_find_trimmed_range(column) for column in columns]).T
        spans = [float(s) for s in highs - lows if 0 < s < np.inf]
        if not spans:
            return cls(problem=f"the field '{name}' does not tell the points' times apart")
        span, start = median_high(spans), median_high(np.nan_to_num(lows))
        step = _find_step(stamps) if sweeps[0].has_stamp else 0.0
        duration = span / (1 - 2 * _OUTLIER_SHARE)
        longest = min(3 * step, _SLOWEST_SWEEP) if step else _LONGEST_SWEEP
        is_unix_time = 1e9 < start < 4e9 and span < 1e5 and columns[0].dtype.kind == "f"
        in_seconds = is_unix_time or (name == TIME and not sweeps[0].has_stamp)
        # The units lie a thousand apart, so the first in which the sweep is short enough is right.
        unit = next((unit for unit in _UNITS if duration * unit <= longest), None)
        # Times from 0 to 1 are shares of a sweep, whose length is not known.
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
        return clock._compare_with_stamps(sweeps)

    def _compare_with_stamps(self, sweeps: Sequence[Sweep]) -> "PointClock":
        """Return the clock with its `foreign` and `lead` set."""
        timed = [s for s in map(self._read_times, sweeps) if s.times is not None and s.has_stamp]
        if not timed:
            return self
        if median_low(sweep.header_gap for sweep in timed) > self._largest_gap:
            return replace(self, foreign=True)
        leads = [s.span[0] - s.stamp for s in timed if s.header_gap <= self._largest_gap]
        return replace(self, lead=median_low(leads))

    @property
    def _largest_gap(self) -> float:
        """How far a stamp may lie outside its sweep: about one revolution of the sensor."""
        revolution = max(self.duration, min(self.step or _USUAL_REVOLUTION, _SLOWEST_REVOLUTION))
        # The lower limit keeps a foreign clock that is near the limit from changing sides.
        return revolution / 2 if self.foreign else 1.1 * revolution

    def add_times(
        self, sweep: Sweep, expected_stamp: float = nan, previous_start: float = nan
    ) -> Sweep:
        """Return the sweep with its `times`, if they can be read. Its rows must all be returns.

        Where the point times and the stamp disagree, the times are moved to the stamp. But the
        stamp is moved to the times if those fit `expected_stamp`, or if they come one step after
        `previous_start`, the first point time of the sweep before.
        """
        sweep = self._read_times(sweep)
        if sweep.times is None or not (sweep.has_stamp or self.absolute):
            return sweep
        start, gap = sweep.span[0], sweep.header_gap
        if not sweep.has_stamp:
            return replace(sweep, stamp=start, has_stamp=True)
        if gap <= self._largest_gap and not sweep.bad_stamp:
            return sweep
        tolerance = (self.step or _USUAL_REVOLUTION) / 2
        follows = gap <= _LONGEST_DELAY and abs(start - previous_start - self.step) < tolerance
        fits = follows or abs(start - self.lead - expected_stamp) < tolerance
        if fits and self.absolute and not self.foreign:
            return replace(sweep, stamp=start - self.lead, bad_stamp=False, restamped=True)
        shift = sweep.stamp + self.lead - start
        return replace(sweep, times=sweep.times + shift, time_shift=shift)

    def _read_times(self, sweep: Sweep) -> Sweep:
        """Return the sweep with the times that its points state, and their outliers marked."""
        if self.field not in sweep.cloud.fields or not len(sweep.cloud):
            return sweep
        times = np.multiply(sweep.cloud.fields[str(self.field)], self.unit, dtype=np.float64)
        period = _PERIOD_MARGIN * max(self.duration, self.step or self.longest)
        period, outliers = min(period, self.longest), None
        if not float(times.max()) - float(times.min()) <= period:
            low, high = _find_trimmed_range(times)
            if not high - low <= self.longest:
                return sweep
            reach = max(period, _PERIOD_MARGIN * (high - low))
            outliers = ~((times >= high - reach) & (times <= low + reach))
            times[outliers] = times[~outliers].min()
        if not self.absolute:
            times += sweep.stamp
        return replace(sweep, times=times, time_outliers=outliers)


def _find_trimmed_range(values: np.ndarray) -> tuple[float, float]:
    """Return the lowest and the highest finite value, without `_OUTLIER_SHARE` at either end."""
    values = values if (finite := np.isfinite(values)).all() else values[finite]
    if not len(values):
        return nan, nan
    low = int(len(values) * _OUTLIER_SHARE)
    high = len(values) - 1 - low
    ordered = np.partition(values, [low, high])
    return float(ordered[low]), float(ordered[high])


def check_stamps(sweeps: Iterator[Sweep], step: float) -> Iterator[tuple[Sweep, float]]:
    """Yield each sweep, and the stamp that its neighbours suggest for it (NaN if they do not).

    `step` is the usual number of seconds between stamps. A sweep whose own stamp cannot be right
    gets the suggested one, and is marked `bad_stamp`.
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
        if isnan(own) or (sweep.has_stamp and _is_outlier(own, before, after, step)):
            sweep = replace(sweep, stamp=0.0 if isnan(expected) else expected, bad_stamp=True)
        if not (sweep.bad_stamp and isnan(expected)):
            before.append(sweep.stamp)
        yield sweep, expected


def _find_step(stamps: np.ndarray) -> float:
    """Return the seconds from one stamp to the next, or 0 if they do not rise.

    It is the second longest step, since a single bad stamp causes the longest.
    """
    steps = np.diff(stamps)
    steps = np.sort(steps[(steps > 0) & (steps < _LONGEST_PAUSE)])
    return float(steps[-2 if len(steps) >= 3 else -1]) if len(steps) else 0.0


def _predict_stamp(before: Sequence[float], after: Sequence[float], step: float) -> float:
    """Return the stamp that fits between these earlier and later ones, or NaN if there are none."""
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

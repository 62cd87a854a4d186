"""Point times, in whatever way a driver writes them, as seconds on the header's clock."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from pointwright.fields import is_numeric_column, matching
from pointwright.geometry.located import located_rows
from pointwright.sensor.sweep import Sweep

TIME = "time"
TIME_NAMES = (TIME, "t", "timestamp", "offset_time", "time_offset", "timestamps", "stamp")
_UNITS = {1.0: "seconds", 1e-3: "milliseconds", 1e-6: "microseconds", 1e-9: "nanoseconds"}
_LONGEST_SWEEP, _SLOWEST_SWEEP = 1.25, 20.0
"""Seconds: where the stamps say nothing of the rate, and where they do."""
_SWEEPS_TO_STUDY = 4


@dataclass(frozen=True)
class Clock:
    """How to read a topic's point times."""

    field: str | None = None
    unit: float = 1.0
    absolute: bool = False
    longest: float = _LONGEST_SWEEP
    problem: str = ""
    """Why there is no field."""

    def __str__(self) -> str:
        origin = "absolute" if self.absolute else "from the header's stamp"
        return self.problem or f"'{self.field}', in {_UNITS[self.unit]}, {origin}"

    @classmethod
    def of(cls, sweeps: Sequence[Sweep]) -> "Clock":
        """Work it out from one or a few consecutive sweeps, whose rows are all returns."""
        sweeps = [sweep for sweep in sweeps if len(sweep.cloud)]
        fields = sweeps[0].cloud.fields if sweeps else {}
        names = [name for name in matching(fields, TIME_NAMES) if is_numeric_column(fields[name])]
        if TIME in names and not sweeps[0].stamped:
            names = [TIME]  # Offsets from a header mean nothing in a file that has none.
        clocks = [cls._of_field(sweeps, name) for name in names]
        fallback = clocks[0] if clocks else cls(problem="the points have no times")
        return next((clock for clock in clocks if clock.field), fallback)

    @classmethod
    def _of_field(cls, sweeps: Sequence[Sweep], name: str) -> "Clock":
        sweeps = [sweep for sweep in sweeps if name in sweep.cloud.fields]
        stamps = np.array([sweep.stamp for sweep in sweeps])
        columns = [sweep.cloud.fields[name] for sweep in sweeps]
        firsts, lasts = np.array([(column.min(), column.max()) for column in columns], float).T
        span, step = (lasts - firsts).max(), np.diff(stamps).max(initial=0)
        if not 0 < span < np.inf:
            return cls(problem=f"the field '{name}' does not tell the points' times apart")
        paced = step > 0 and sweeps[0].stamped
        longest = min(3 * step, _SLOWEST_SWEEP) if paced else _LONGEST_SWEEP
        in_seconds = (name == TIME and not sweeps[0].stamped) or (
            1e9 < firsts[0] < 4e9 and span < 1e5 and columns[0].dtype.kind == "f"
        )
        # The units lie a thousand apart, so the first in which the sweep is short enough is right.
        unit = next((unit for unit in _UNITS if span * unit <= longest), None)
        # Times from 0 to 1 are shares of a sweep, of a length that is not known.
        if unit is None or (unit < 1 and (in_seconds or span <= 1)):
            return cls(problem=f"the field '{name}' does not fit the sweeps' rate in any unit")
        if paced:
            absolute = np.ptp(firsts * unit - stamps) < np.ptp(firsts * unit)
        else:
            absolute = np.abs(firsts).max() * unit > longest
        return cls(name, unit, bool(absolute), longest)

    def timed(self, sweep: Sweep) -> Sweep:
        """The sweep with its `times`, if they can be read. Its rows must all be returns."""
        if self.field not in sweep.cloud.fields or not len(sweep.cloud):
            return sweep
        times = np.multiply(sweep.cloud.fields[str(self.field)], self.unit, dtype=np.float64)
        first = times.min()
        if not times.max() - first <= self.longest:
            return sweep
        if not self.absolute:
            times += sweep.stamp
        elif not sweep.stamped:
            return replace(sweep, times=times, stamp=float(first), stamped=True)
        elif abs(first - sweep.stamp) > max(self.longest, _LONGEST_SWEEP):
            times += sweep.stamp - first
            return replace(sweep, times=times, foreign_clock=True)
        return replace(sweep, times=times)


def timed_sweeps(sweeps: Iterable[Sweep], offset: float = 0.0) -> tuple[Clock, Iterator[Sweep]]:
    """The clock, and the sweeps with their times, `offset` later, and without their no-returns."""
    clean = (replace(s, cloud=s.cloud.take(located_rows(s.cloud.xyz))) for s in sweeps)
    first = list(islice(clean, _SWEEPS_TO_STUDY))
    clock = Clock.of(first)
    return clock, (_delayed(clock.timed(sweep), offset) for sweep in chain(first, clean))


def _delayed(sweep: Sweep, offset: float) -> Sweep:
    if not offset:
        return sweep
    times = None if sweep.times is None else sweep.times + offset
    return replace(sweep, stamp=sweep.stamp + offset, times=times)

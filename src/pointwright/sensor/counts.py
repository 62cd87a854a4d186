"""Counting what happened to the sweeps of a recording, and describing it to the user."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median

from pointwright.sensor.sweep import Sweep

TURNED_OFF = "it was turned off"
"""The reason under which sweeps are counted if the user asked for no deskewing."""


@dataclass
class SweepCounts:
    """What happened to the sweeps in one pass over a recording.

    Attributes:
        sweeps: the number of sweeps that were prepared.
        deskewed: the number of those that were deskewed.
        not_deskewed: the number of the others, for each reason.
        left_out: the reason for each sweep that was left out, by its number.
        bad_stamps: the numbers of the sweeps whose stamps were replaced.
        no_returns: the number of rows without a position that were removed.
        time_outliers: the number of points whose times lie far outside their sweeps.
        time_shifts: the seconds added to the point times of each sweep that was on another clock.
        header_gaps: the seconds from each stamp to its sweep, if that is over half a sweep.
    """

    sweeps: int = 0
    deskewed: int = 0
    not_deskewed: Counter[str] = field(default_factory=Counter)
    left_out: dict[int, str] = field(default_factory=dict)
    bad_stamps: list[int] = field(default_factory=list)
    no_returns: int = 0
    time_outliers: int = 0
    time_shifts: list[float] = field(default_factory=list)
    header_gaps: list[float] = field(default_factory=list)

    def add_sweep(self, number: int, sweep: Sweep, why_skewed: str) -> None:
        """Count a sweep that was prepared. `why_skewed` is "" if it was deskewed."""
        self.sweeps += 1
        self.no_returns += sweep.no_returns
        if not why_skewed:
            self.deskewed += 1
        elif len(sweep.cloud):
            self.not_deskewed[why_skewed] += 1
        if sweep.time_outliers is not None:
            self.time_outliers += int(sweep.time_outliers.sum())
        if sweep.bad_stamp or sweep.restamped:
            self.bad_stamps.append(number)
        elif sweep.time_shift:
            self.time_shifts.append(sweep.time_shift)
        elif not why_skewed and sweep.header_gap > (sweep.span[1] - sweep.span[0]) / 2:
            self.header_gaps.append(sweep.header_gap)

    def iter_notices(self) -> Iterator[str]:
        """Yield a sentence for each kind of thing that was left out or assumed."""
        kinds: dict[str, list[str]] = {}
        for reason in self.left_out.values():
            kinds.setdefault(reason.partition(":")[0], []).append(reason)
        total = self.sweeps + len(self.left_out)
        for reasons in kinds.values():
            yield f"Left out {len(reasons)} of {total} sweeps, since {reasons[0]}."
        for reason, count in self.not_deskewed.items():
            if reason != TURNED_OFF:
                share = f" for {count} of {self.sweeps} sweeps" if count < self.sweeps else ""
                yield f"Deskewing is off{share}: {reason}."
        if self.bad_stamps:
            yield (
                f"Replaced the stamps of {len(self.bad_stamps)} of {total} sweeps, which do not "
                f"fit those around them; the first is sweep {self.bad_stamps[0]}."
            )
        if self.time_outliers:
            yield (
                f"{self.time_outliers:,} points have times far outside their sweeps. They are left "
                "out of a sweep that is deskewed, and otherwise take its first time."
            )
        if self.time_shifts:
            yield (
                f"In {len(self.time_shifts)} of {total} sweeps the point times are on another "
                f"clock than the headers, {-median(self.time_shifts):+.3f} s away, so the headers' "
                "stamps say when these sweeps start."
            )
        if self.header_gaps:
            yield (
                f"In {len(self.header_gaps)} of {total} sweeps the header's stamp lies about "
                f"{median(self.header_gaps):.3f} s outside the point times, which are used as they "
                "are; `time_offset=` shifts them."
            )

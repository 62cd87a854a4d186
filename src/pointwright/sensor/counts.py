"""The count of what became of a recording's sweeps, and the notices that follow from it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median

from pointwright.sensor.sweep import Sweep


@dataclass
class SweepCounts:
    sweeps: int = 0
    """The number that were placed."""
    deskewed: int = 0
    not_deskewed: Counter[str] = field(default_factory=Counter)
    left_out: dict[int, str] = field(default_factory=dict)
    """The reason for each sweep, by its number."""
    bad_stamps: list[int] = field(default_factory=list)
    """The sweeps whose headers' stamps were replaced."""
    no_returns: int = 0
    wild_times: int = 0
    """The number of points whose times were outliers."""
    time_shifts: list[float] = field(default_factory=list)
    """The seconds added to the point times of each sweep that was on another clock."""
    header_gaps: list[float] = field(default_factory=list)
    """How far from its sweep each header lies, where that is over half the sweep's length."""

    def count(self, number: int, sweep: Sweep, obstacle: str) -> None:
        """Count a sweep that was placed. `obstacle` says why it was not deskewed."""
        self.sweeps += 1
        self.deskewed += not obstacle
        self.no_returns += sweep.no_returns
        if obstacle and len(sweep.cloud):
            self.not_deskewed[obstacle] += 1
        if sweep.wild is not None:
            self.wild_times += int(sweep.wild.sum())
        if sweep.bad_stamp or sweep.restamped:
            self.bad_stamps.append(number)
        elif sweep.time_shift:
            self.time_shifts.append(sweep.time_shift)
        elif not obstacle and sweep.header_gap > (sweep.span[1] - sweep.span[0]) / 2:
            self.header_gaps.append(sweep.header_gap)

    def notices(self) -> Iterator[str]:
        """Yield a sentence for each kind of thing that was passed over or assumed."""
        kinds: dict[str, list[str]] = {}
        for reason in self.left_out.values():
            kinds.setdefault(reason.partition(":")[0], []).append(reason)
        total = self.sweeps + len(self.left_out)
        for reasons in kinds.values():
            yield f"Left out {len(reasons)} of {total} sweeps, since {reasons[0]}."
        for reason, count in self.not_deskewed.items():
            share = f" for {count} of {self.sweeps} sweeps" if count < self.sweeps else ""
            yield f"Deskewing is off{share}: {reason}."
        if self.bad_stamps:
            yield (
                f"Replaced the stamps of {len(self.bad_stamps)} of {total} sweeps, which do not "
                f"fit those around them; the first is sweep {self.bad_stamps[0]}."
            )
        if self.wild_times:
            yield (
                f"{self.wild_times:,} points have times far outside their sweeps. They are left "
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
                "are; --time-offset shifts them."
            )

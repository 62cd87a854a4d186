"""What a user may fix about a simulated face."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypeVar

from pointwright.errors import UsageError

FAULTS = ("straightness", "spacing", "pitch", "lean")
MOUNTS = ("upright", "tilted", "sideways")
FEWEST_STEPPED = 6

_RANGES = {
    "supports": (1, 2000),
    "dip": (-35, 35),
    "cross_dip": (-20, 20),
    "dust": (0, 1),
    "noise": (0, 0.1),
    "points": (100, 500_000),
    "detail": (0, 1),
}
_MOST_POINTS = 50_000_000

Value = TypeVar("Value")


def given(fixed: Value | None, drawn: Value) -> Value:
    """The draw is made in any case, so that fixing one thing leaves the later draws as they are."""
    return drawn if fixed is None else fixed


def room_for_faults(supports: int, stepped: bool) -> int:
    """Faults stand apart, and clear of the ends and the step, so that each has one reading."""
    return max((supports - 1) // 2 - 2 * stepped, 0)


@dataclass(frozen=True, kw_only=True)
class FaceOptions:
    """Whatever is left as None is drawn from the seed."""

    supports: int | None = None
    legs: int | None = None
    """2 or 4."""
    size: str | None = None
    """The least and the greatest height in decimetres, such as "20/40"."""
    faults: Sequence[str] | None = None
    """One of `FAULTS` for each fault to plant; empty for a sound face."""
    stepped: bool | None = None
    """Whether some of the supports have advanced by a step."""
    dip: float | None = None
    """Degrees by which the seam rises along the face, to the left."""
    cross_dip: float | None = None
    """Degrees by which it rises towards the coal."""
    detail: float | None = None
    """From 0, for bare plates and cylinders, to 1, for every rib, hose and fitting."""
    mount: str | None = None
    """One of `MOUNTS`."""
    beams: str | os.PathLike[str] | None = None
    """The name of a layout, or an Ouster metadata file."""
    dust: float | None = None
    """From 0, for clear air, to 1."""
    noise: float | None = None
    """The standard deviation of a range, in metres."""
    points: int | None = None
    """Points for each support in the accumulated scan."""

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value, flag = getattr(self, name), name.replace("_", "-")
            if value is not None and not low <= value <= high:
                raise UsageError(f"--{flag} must be between {low:,} and {high:,}, not {value}")
            if name in ("supports", "points") and not isinstance(value, Integral | None):
                raise UsageError(f"--{flag} must be a whole number, not {value}")
        if self.legs not in (None, 2, 4):
            raise UsageError(f"--legs must be 2 or 4, not {self.legs}")
        if self.mount not in (None, *MOUNTS):
            raise UsageError(f"--mount must be one of {', '.join(MOUNTS)}, not {self.mount!r}")
        if isinstance(self.faults, str):
            names = re.findall(r"[^\s,;]+", self.faults.lower())
            object.__setattr__(self, "faults", [] if names == ["none"] else names)
        for fault in self.faults or ():
            if fault not in FAULTS:
                raise UsageError(f"--faults takes {', '.join(FAULTS)} or none, not {fault!r}")
        if given(self.supports, self.fewest_supports) < self.fewest_supports:
            raise UsageError(
                f"these faults and steps need {self.fewest_supports} supports or more, "
                f"not {self.supports}"
            )
        if given(self.supports, self.fewest_supports) * given(self.points, 0) > _MOST_POINTS:
            raise UsageError(f"a scan may have {_MOST_POINTS:,} points: lower --points")
        _ = self.height_range

    @property
    def fewest_supports(self) -> int:
        faults, stepped = len(self.faults or ()), bool(self.stepped)
        return max(2 * faults + 1 + 4 * stepped, FEWEST_STEPPED * stepped)

    @property
    def height_range(self) -> tuple[float, float] | None:
        """`size` in metres. A whole name, such as ZY9000/20/40, will do."""
        if self.size is None:
            return None
        found = re.search(r"(?:^|/)(\d+(?:\.\d+)?)/(\d+(?:\.\d+)?)[A-Za-z]*$", self.size.strip())
        low, high = (float(found[1]) / 10, float(found[2]) / 10) if found else (0, 0)
        if not (1.8 <= high <= 8 and 0.3 * high <= low <= 0.7 * high):
            raise UsageError(
                f"--size takes two heights in decimetres, such as 20/40, not {self.size!r}: "
                "the greatest from 18 to 80, and the least 30% to 70% of it"
            )
        return low, high

"""The options with which a user fixes parts of a simulated face. The rest is drawn at random."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypeVar

import numpy as np

from pointwright.errors import UsageError
from pointwright.options import check_choice, check_range

FAULTS = ("straightness", "spacing", "pitch", "lean")
ROW_SITUATIONS = (
    "runs",
    "advancing",
    "lagging",
    "ahead",
    "lowered",
    "skewed",
    "missing",
    "gate-ends",
)
SCAN_SITUATIONS = ("doubled", "drift", "thin", "no-floor", "fixed")
SITUATIONS = (*ROW_SITUATIONS, "bow", "pitched", "flat-roof", *SCAN_SITUATIONS)
MOTIONS = ("steady", "rail", "shearer", "walker")
MOUNTS = ("upright", "tilted", "sideways")
MIN_STEPPED_SUPPORTS = 6
DEFAULT_SPEED = 0.5  # Of the sensor along the face, in metres a second.

_RANGES = {
    "supports": (1, 2000),
    "dip": (-35, 35),
    "cross_dip": (-20, 20),
    "dust": (0, 1),
    "noise": (0, 0.1),
    "points": (100, 500_000),
    "detail": (0, 1),
}
_MAX_POINTS = 50_000_000

Value = TypeVar("Value")


def override(fixed: Value | None, drawn: Value) -> Value:
    """Return the value that the user fixed, or else the drawn one.

    The caller draws in any case, so that fixing one value does not change the later draws.
    """
    return drawn if fixed is None else fixed


def keep_with_chance(value: float, chance: float, rng: np.random.Generator) -> float:
    """Return `value` with the probability `chance`, and otherwise 0."""
    return value if rng.random() < chance else 0.0


@dataclass(frozen=True)
class TravelOptions:
    """How the sensor travels along the face, and whether its bag has the true poses."""

    speed: float = DEFAULT_SPEED
    motion: str = MOTIONS[0]
    poses: bool = True

    def __post_init__(self) -> None:
        check_range("speed", self.speed, 0.01, 20)
        check_choice("motion", self.motion, MOTIONS)


def check_seed(seed: int) -> None:
    """Raise a `UsageError` unless a face can be drawn from this seed."""
    if seed < 0:
        raise UsageError(f"`seed=` must be 0 or more, not {seed}")


def max_faults(supports: int, stepped: bool) -> int:
    """Return how many faults fit into a face.

    Faults stand apart from each other, from the ends and from the step, so that each is clear.
    """
    return max((supports - 1) // 2 - (2 if stepped else 0), 0)


def _read_names(
    keyword: str, given: str | Sequence[str] | None, known: Sequence[str]
) -> Sequence[str] | None:
    """Return the names in a list or a typed text, where "none" is no name. Refuse unknown ones."""
    if isinstance(given, str):
        names = re.findall(r"[^\s,;]+", given.lower().replace("_", "-"))
        given = [] if names == ["none"] else names
    for name in given or ():
        if name not in known:
            raise UsageError(f"`{keyword}=` takes {', '.join(known)} or none, not {name!r}")
    return given


@dataclass(frozen=True, kw_only=True)
class FaceOptions:
    """The fixed properties of a simulated face, which `simulate_face` describes."""

    supports: int | None = None
    legs: int | None = None
    size: str | None = None
    faults: str | Sequence[str] | None = None
    """Once the options are built: one of `FAULTS` for each fault to plant, or None."""
    situations: str | Sequence[str] | None = None
    """Once the options are built: some of `SITUATIONS` and "mixed", or None."""
    stepped: bool | None = None
    dip: float | None = None
    cross_dip: float | None = None
    detail: float | None = None
    mount: str | None = None
    beams: str | os.PathLike[str] | None = None
    dust: float | None = None
    noise: float | None = None
    points: int | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None:
                check_range(name, value, low, high)
            if name in ("supports", "points") and not isinstance(value, Integral | None):
                raise UsageError(f"`{name}=` must be a whole number, not {value}")
        check_choice("legs", self.legs, (None, 2, 4))
        check_choice("mount", self.mount, (None, *MOUNTS))
        object.__setattr__(self, "faults", _read_names("faults", self.faults, FAULTS))
        situations = _read_names("situations", self.situations, (*SITUATIONS, "mixed"))
        object.__setattr__(self, "situations", situations)
        asked = set(situations or ())
        if self.stepped is False and asked & {"runs", "advancing"}:
            raise UsageError("a face with several runs has steps, so leave out `stepped=False`")
        if "fixed" in asked and asked & {"doubled", "drift", "thin"}:
            raise UsageError("in `situations=`, fixed cannot go with doubled, drift or thin")
        if override(self.supports, self.min_supports) < self.min_supports:
            raise UsageError(
                f"these faults and steps need {self.min_supports} supports or more, "
                f"not {self.supports}"
            )
        if override(self.supports, self.min_supports) * override(self.points, 0) > _MAX_POINTS:
            raise UsageError(f"a scan may have {_MAX_POINTS:,} points: lower `points=`")
        _ = self.height_range  # Raises if `size` is not valid.

    @property
    def min_supports(self) -> int:
        """The least number of supports that has room for the faults and the step."""
        for_faults = 2 * len(self.faults or ()) + 1
        return max(for_faults + 4, MIN_STEPPED_SUPPORTS) if self.stepped else for_faults

    @property
    def height_range(self) -> tuple[float, float] | None:
        """The two heights of `size` in metres. It may be a whole name, such as ZY9000/20/40."""
        if self.size is None:
            return None
        found = re.search(r"(?:^|/)(\d+(?:\.\d+)?)/(\d+(?:\.\d+)?)[A-Za-z]*$", self.size.strip())
        low, high = (float(found[1]) / 10, float(found[2]) / 10) if found else (0, 0)
        if not (1.8 <= high <= 8 and 0.3 * high <= low <= 0.7 * high):
            raise UsageError(
                f"`size=` takes two heights in decimetres, such as 20/40, not {self.size!r}: "
                "the greatest from 18 to 80, and the least 30% to 70% of it"
            )
        return low, high

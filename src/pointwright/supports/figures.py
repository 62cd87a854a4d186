"""Measured values with their uncertainty, and the rule that compares one with a limit."""

import math
from dataclasses import dataclass
from typing import Literal

Status = Literal["pass", "fail", "unknown"]

COVERAGE = 2
"""A value must clear a limit by this many standard deviations to count on that side of it."""


@dataclass(frozen=True)
class Figure:
    """A value and its standard deviation. Both are NaN where the scan does not show it."""

    value: float = math.nan
    sd: float = math.nan

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", float(self.value))
        object.__setattr__(self, "sd", float(self.sd))

    def __bool__(self) -> bool:
        return math.isfinite(self.value)

    def unless_over(self, greatest_sd: float) -> "Figure":
        """A value this uncertain would be a guess."""
        return self if self.sd <= greatest_sd else Figure()

    def scaled(self, factor: float) -> "Figure":
        return Figure(self.value * factor, self.sd * abs(factor))

    def __sub__(self, other: "Figure") -> "Figure":
        return Figure(self.value - other.value, math.hypot(self.sd, other.sd))

    def against(self, low: float, high: float) -> Status:
        margin = min(self.value - low, high - self.value)
        if margin >= COVERAGE * self.sd:
            return "pass"
        return "fail" if margin < -COVERAGE * self.sd else "unknown"

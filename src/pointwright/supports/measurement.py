"""A measured value with its uncertainty, and the rule that compares it with a limit."""

import math
from dataclasses import dataclass
from typing import Literal

Status = Literal["pass", "fail", "unknown"]

# A value must clear a limit by this many standard deviations to count as on one side of it.
COVERAGE_FACTOR = 2


@dataclass(frozen=True)
class Measurement:
    """A measured value and its uncertainty.

    If the scan does not show the quantity, both numbers are NaN and the measurement is false.

    Attributes:
        value: the best estimate, in the unit that ends the name of its column.
        sd: one standard deviation of its error, in the same unit.
    """

    value: float = math.nan
    sd: float = math.nan

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", float(self.value))
        object.__setattr__(self, "sd", float(self.sd))

    def __repr__(self) -> str:
        return f"Measurement(value={round(self.value, 4)}, sd={self.sd:.3g})"

    def __bool__(self) -> bool:
        return math.isfinite(self.value)

    def __sub__(self, other: "Measurement") -> "Measurement":
        """Return the difference of two measurements whose errors are independent."""
        return Measurement(self.value - other.value, math.hypot(self.sd, other.sd))

    def scale(self, factor: float) -> "Measurement":
        """Return the measurement multiplied by an exact factor."""
        return Measurement(self.value * factor, self.sd * abs(factor))

    def add_uncertainty(self, sd: float) -> "Measurement":
        """Return the same value with one more independent source of error."""
        return Measurement(self.value, math.hypot(self.sd, sd))

    def drop_if_uncertain(self, max_sd: float) -> "Measurement":
        """Return an empty measurement if the deviation is over `max_sd`, or else this one."""
        return self if self.sd <= max_sd else Measurement()

    def check_range(self, low: float, high: float) -> Status:
        """Return "pass" if the value is clearly in the range, and "fail" if it is clearly outside.

        The result is "unknown" if the value is missing, or within twice its deviation of a limit.
        """
        margin = min(self.value - low, high - self.value)
        if margin >= COVERAGE_FACTOR * self.sd:
            return "pass"
        return "fail" if margin < -COVERAGE_FACTOR * self.sd else "unknown"

"""The spelling of a survey's values, limits and support numbers."""

from collections.abc import Sequence

from pointwright.supports.checks import CHECKS
from pointwright.supports.measurement import COVERAGE_FACTOR, Measurement
from pointwright.supports.numbering import format_ranges

# The symbol and the number of decimals for each ending of a column's name.
_UNITS = {"mm": (" mm", 0), "deg": ("°", 1), "m": (" m", 2)}


def format_value(column: str, value: float, sign: str = "") -> str:
    """Return a value with the unit that ends its column's name. `sign` is a format flag."""
    unit, decimals = _UNITS[column.rpartition("_")[2]]
    return f"{value:{sign}z.{decimals}f}{unit}"


def format_measurement(column: str, measurement: Measurement, sign: str = "") -> str:
    """Return a measurement as "value ± twice its deviation", or "" if it is empty."""
    if not measurement:
        return ""
    value = format_value(column, measurement.value, sign).rstrip(" m")
    return f"{value} ± {format_value(column, COVERAGE_FACTOR * measurement.sd)}"


def format_cell(column: str, measurement: Measurement | None, sign: str = "") -> list[str]:
    """Return a value and twice its deviation without their unit, or nothing if it is empty."""
    text = format_measurement(column, measurement or Measurement(), sign)
    return text.replace(_UNITS[column.rpartition("_")[2]][0], "").split(" ± ") if text else []


def name_unit(column: str) -> str:
    """Return the unit that ends a column's name, as a heading spells it."""
    return _UNITS[column.rpartition("_")[2]][0].strip().replace("°", "degrees")


def format_limit(name: str, allowed: tuple[float, float]) -> str:
    """Return the limit of the check with this name, as one value or as a range."""
    column = CHECKS[name].column
    low, high = allowed
    return (
        format_value(column, high) if low == -high else f"{low:.2f} to {format_value(column, high)}"
    )


def name_supports(numbers: Sequence[int]) -> str:
    """Return rising numbers in the form "support 7" or "supports 1 to 3, 7"."""
    return f"support{'s' * (len(numbers) > 1)} {format_ranges(numbers)}"

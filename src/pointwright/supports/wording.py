"""A survey in words, for the terminal and the report."""

from collections.abc import Iterable
from typing import NamedTuple

from pointwright.supports.checks import CHECKS
from pointwright.supports.figures import COVERAGE, Figure
from pointwright.supports.movement import CHANGES, clear_changes
from pointwright.supports.survey import Support, Survey

_UNITS = {"mm": (" mm", 0), "deg": ("°", 1), "m": (" m", 2)}


class Finding(NamedTuple):
    number: int
    check: str
    measured: str
    meaning: str
    limit: str


def amount(column: str, value: float, sign: str = "") -> str:
    """A value in the unit that ends its column's name."""
    unit, decimals = _UNITS[column.rpartition("_")[2]]
    return f"{value:{sign}z.{decimals}f}{unit}"


def with_margin(column: str, figure: Figure, sign: str = "") -> str:
    if not figure:
        return ""
    value = amount(column, figure.value, sign).rstrip(" m")
    return f"{value} ± {amount(column, COVERAGE * figure.sd)}"


def limit_of(survey: Survey, name: str) -> str:
    column, (low, high) = CHECKS[name].column, survey.limits[name]
    return amount(column, high) if low == -high else f"{low:.2f} to {amount(column, high)}"


def finding(survey: Survey, support: Support, name: str) -> Finding:
    check, (low, high) = CHECKS[name], survey.limits[name]
    figure = support.figures[check.column]
    meaning = check.above if figure.value > (low + high) / 2 else check.below
    measured = with_margin(check.column, Figure(abs(figure.value), figure.sd))
    meaning = meaning.format(f"support {support.number - 1}")
    return Finding(support.number, name, measured, meaning, limit_of(survey, name))


def faults(survey: Survey) -> list[Finding]:
    return [
        finding(survey, support, name) for support in survey.supports for name in support.faults
    ]


def close_calls(survey: Survey) -> list[Finding]:
    """The checks whose value is within its uncertainty of a limit."""
    return [
        finding(survey, support, name)
        for support in survey.supports
        for name in support.unknown
        if name in CHECKS and support.figures[CHECKS[name].column]
    ]


def gaps(survey: Survey) -> dict[str, str]:
    """From what the scan does not show to the supports that it is true of."""
    numbers: dict[str, list[int]] = {}
    for support in survey.supports:
        unseen = [
            name.replace("_", " ")
            for name in support.unknown
            if name not in CHECKS or not support.figures[CHECKS[name].column]
        ]
        if unseen:
            what = ", ".join(unseen) if any(support.figures.values()) else "everything"
            numbers.setdefault(what, []).append(support.number)
    return {what: as_ranges(listed) for what, listed in numbers.items()}


def headline(survey: Survey) -> str:
    failed, unknown = len(survey.numbers("fail")), len(survey.numbers("unknown"))
    total = len(survey.supports)
    if failed:
        return f"{failed} of {total} supports {'needs' if failed == 1 else 'need'} attention"
    if unknown:
        return f"{unknown} of {total} supports could not be fully checked"
    if survey.verdict != "pass":
        return "The count of supports is not as expected"
    return f"All {total} supports are within their limits"


def summary(survey: Survey) -> list[str]:
    lines = [f"{headline(survey)}.", *survey.notes]
    for title, found in (("Fault", faults(survey)), ("Too close to call", close_calls(survey))):
        lines += [
            f"{title}: support {one.number}, {one.check}: {one.measured} {one.meaning} "
            f"(limit {one.limit})"
            for one in found
        ]
    lines += [f"Not shown by the scan: {what} of {which}" for what, which in gaps(survey).items()]
    if CHANGES.keys() <= survey.supports[0].figures.keys():
        moved = as_ranges(support.number for support in survey.supports if clear_changes(support))
        lines.append(f"Moved since the earlier survey: {moved or 'none'}")
    return lines


def as_ranges(numbers: Iterable[int]) -> str:
    """Rising numbers as "1 to 3, 7"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    words = (f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
    return ", ".join(words)

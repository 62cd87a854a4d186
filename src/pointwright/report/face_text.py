"""The text that describes a survey, in the terminal and in the report."""

from typing import NamedTuple

from pointwright.report.change_text import summarise_changes
from pointwright.report.face_formats import format_limit, format_measurement, format_ranges
from pointwright.supports.checks import CHECKS
from pointwright.supports.measurement import Measurement
from pointwright.supports.survey import Support, Survey


class Finding(NamedTuple):
    """One failed or unsettled check of one support, as the text of a row in the report."""

    number: int
    check: str
    measured: str
    meaning: str
    limit: str


def _describe_check(survey: Survey, support: Support, name: str) -> Finding:
    """Return the finding for one of a support's checks."""
    check = CHECKS[name]
    low, high = survey.limits[name]
    measurement = support.figures[check.column]
    meaning = check.above if measurement.value > (low + high) / 2 else check.below
    measured = format_measurement(check.column, Measurement(abs(measurement.value), measurement.sd))
    meaning = meaning.format(f"support {support.number - 1}")
    return Finding(support.number, name, measured, meaning, format_limit(survey, name))


def list_faults(survey: Survey) -> list[Finding]:
    """Return a finding for each check that failed."""
    return [
        _describe_check(survey, support, name)
        for support in survey.supports
        for name in support.faults
    ]


def list_close_calls(survey: Survey) -> list[Finding]:
    """Return a finding for each value that is within its uncertainty of a limit."""
    return [
        _describe_check(survey, support, name)
        for support in survey.supports
        for name in support.unknown
        if name in CHECKS and support.figures[CHECKS[name].column]
    ]


def list_unseen(survey: Survey) -> dict[str, str]:
    """Return what the scan does not show, each with the numbers of the supports that lack it."""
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
    return {what: format_ranges(listed) for what, listed in numbers.items()}


def format_headline(survey: Survey) -> str:
    """Return the survey's verdict as one sentence."""
    failed = len(survey.numbers("fail"))
    unknown = len(survey.numbers("unknown"))
    total = len(survey.supports)
    if failed:
        return f"{failed} of {total} supports {'needs' if failed == 1 else 'need'} attention"
    if unknown:
        return f"{unknown} of {total} supports could not be fully checked"
    if survey.verdict != "pass":
        return "The count of supports is not as expected"
    return f"All {total} supports are within their limits"


def summarise_survey(survey: Survey) -> list[str]:
    """Return the lines that `measure` prints."""
    lines = [
        f"{format_headline(survey)}.",
        *(f"{one.title}: {one.text}" for one in summarise_changes(survey)),
        *survey.notes,
    ]
    for title, found in (
        ("Fault", list_faults(survey)),
        ("Too close to call", list_close_calls(survey)),
    ):
        lines += [
            f"{title}: support {one.number}, {one.check}: {one.measured} {one.meaning} "
            f"(limit {one.limit})"
            for one in found
        ]
    lines += [
        f"Not shown by the scan: {what} of {which}" for what, which in list_unseen(survey).items()
    ]
    return lines

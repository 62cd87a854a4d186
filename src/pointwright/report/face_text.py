"""The text that describes a survey, in the terminal and in the report."""

from string import ascii_uppercase
from typing import NamedTuple

from pointwright.report.change_text import summarise_changes
from pointwright.report.face_formats import (
    format_limit,
    format_measurement,
    format_value,
    name_supports,
)
from pointwright.supports.checks import CHECKS
from pointwright.supports.measurement import Measurement
from pointwright.supports.numbering import format_ranges
from pointwright.supports.survey import Support, Survey

_STATES = {
    "hidden": "not shown by the scan",
    "other type": "of a type that the sheet does not describe",
}
_DEFECTS = {
    "doubled": "the scan is doubled there",
    "drift": "the scan has drifted there",
    "thin": "the scan is thin there",
}


class Finding(NamedTuple):
    """One failed or unsettled check of one support, as the text of a row in the report."""

    number: int
    check: str
    measured: str
    meaning: str
    limit: str

    def describe(self) -> str:
        """Return it as "pitch: 9.4° ± 0.6° tip up (limit 7.0°)"."""
        words = self.measured, self.meaning, self.limit and f"(limit {self.limit})"
        return f"{self.check}: {' '.join(filter(None, words))}"


class MarkedStretch(NamedTuple):
    """A finding about the face or the scan, with the letter that marks it in the plan."""

    letter: str
    first: int
    last: int
    kind: str
    note: str
    is_of_scan: bool


def _describe_check(survey: Survey, support: Support, name: str) -> Finding:
    """Return the finding for one of a support's checks, or for its being missing."""
    reason = support.reasons.get(name, "")
    if name not in CHECKS or not (figure := support.figures.get(CHECKS[name].column)):
        return Finding(support.number, name, "", reason, "")
    check, (low, high) = CHECKS[name], (survey.limits | support.limits)[name]
    meaning = check.above if figure.value > (low + high) / 2 else check.below
    if name not in support.faults and meaning.startswith("too "):
        meaning = f"perhaps {meaning}"
    meaning = meaning.format(f"support {support.number - 1}") + (f": {reason}" if reason else "")
    measured = format_measurement(check.column, Measurement(abs(figure.value), figure.sd))
    return Finding(support.number, name, measured, meaning, format_limit(name, (low, high)))


def list_faults(survey: Survey) -> list[Finding]:
    """Return a finding for each check that failed."""
    return [
        _describe_check(survey, support, name)
        for support in survey.supports
        for name in support.faults
    ]


def _find_reason(survey: Survey, support: Support, name: str) -> str | None:
    """Return why a check is unknown, or None if its value is only too close to a limit."""
    if support.state == "other type":
        return _STATES[support.state]
    if name in support.reasons:
        return support.reasons[name]
    # The support after a defect is compared with the last one in it.
    reach = name in ("spacing", "step")
    for defect in survey.scan_defects:
        if defect.first <= support.number <= defect.last + reach:
            return _DEFECTS[defect.kind]
    has_value = name in CHECKS and support.figures.get(CHECKS[name].column)
    return None if has_value else _STATES["hidden"]


def list_close_calls(survey: Survey) -> list[Finding]:
    """Return a finding for each value that is within its uncertainty of a limit."""
    return [
        _describe_check(survey, support, name)
        for support in survey.supports
        for name in support.unknown
        if _find_reason(survey, support, name) is None
    ]


def _explain_unknown(survey: Survey, support: Support) -> dict[str | None, str]:
    """Return a support's unknown checks by the reason for them, which is None for close calls."""
    checks: dict[str | None, list[str]] = {}
    for name in support.unknown:
        checks.setdefault(_find_reason(survey, support, name), []).append(name)
    applied = len(CHECKS) - len(support.not_checked)
    return {
        reason: "every check" if len(names) >= applied else ", ".join(names)
        for reason, names in checks.items()
    }


def list_unknown(survey: Survey) -> list[tuple[str, str, str]]:
    """Return what is unknown and no close call, as the supports' numbers, the checks and why."""
    numbers: dict[tuple[str, str], list[int]] = {}
    for support in survey.supports:
        for reason, checks in _explain_unknown(survey, support).items():
            if reason:
                numbers.setdefault((checks, reason), []).append(support.number)
    return [(format_ranges(listed), *key) for key, listed in numbers.items()]


def explain_status(survey: Survey, support: Support) -> str:
    """Return why a support fails or is unknown, and what was not checked for a reason."""
    words = [_describe_check(survey, support, name).describe() for name in support.faults]
    for reason, checks in _explain_unknown(survey, support).items():
        label = f"{checks} unknown" if support.faults else checks
        words.append(f"{label}: {reason or 'too close to call'}")
    unchecked: dict[str, list[str]] = {}
    for name in support.not_checked:
        if name in support.reasons:
            unchecked.setdefault(support.reasons[name], []).append(name)
    words += [f"{', '.join(names)} not checked: {why}" for why, names in unchecked.items()]
    return "; ".join(words)


def list_stretches(survey: Survey) -> list[MarkedStretch]:
    """Return the findings about the scan and about the face, each with its own letter."""
    found = [
        *((one.first, one.last, one.kind, one.note, True) for one in survey.scan_defects),
        *((one.first, one.last, one.kind, one.note, False) for one in survey.findings),
    ]
    return [
        MarkedStretch(ascii_uppercase[index % len(ascii_uppercase)], *one)
        for index, one in enumerate(found)
    ]


def describe_runs(survey: Survey) -> str:
    """Return a sentence on the runs of a face that is being advanced, or else ""."""
    parts = []
    if len(survey.runs) > 1:
        web = f", a web of {format_value('web_m', survey.web_m)} apart" if survey.web_m else ""
        runs = "; ".join(format_ranges(range(first, last + 1)) for first, last in survey.runs)
        parts.append(f"The supports stand in {len(survey.runs)} runs{web}: {runs}.")
    if advancing := [one.number for one in survey.supports if one.state == "advancing"]:
        parts.append(f"In mid-advance: {name_supports(advancing)}.")
    return " ".join(parts)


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
        return "No support has a fault, but the survey is in doubt"
    return f"All {total} supports are within their limits"


def summarise_survey(survey: Survey) -> list[str]:
    """Return the lines that `measure` prints."""
    lines = [f"{format_headline(survey)}."]
    lines += [f"{one.title}: {one.text}" for one in summarise_changes(survey)]
    lines += filter(None, [describe_runs(survey), *survey.notes])
    for title, found in (
        ("Fault", list_faults(survey)),
        ("Too close to call", list_close_calls(survey)),
    ):
        lines += [f"{title}: support {one.number}, {one.describe()}" for one in found]
    lines += [
        f"Unknown: {checks} of {which} ({why})" for which, checks, why in list_unknown(survey)
    ]
    return lines

"""The result of measuring a face: numbered supports, each checked against the mine's limits."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from pointwright.errors import UsageError
from pointwright.geometry.transforms import rotation_about_z
from pointwright.supports.checks import (
    MM_PER_M,
    allowed_ranges,
    find_square_headings,
    measure_spacing_and_step,
)
from pointwright.supports.comparison import SurveyComparison, SurveyDate
from pointwright.supports.face import FittedFace, FittedSupport
from pointwright.supports.findings import (
    FaceFinding,
    describe_lines,
    describe_other_types,
    describe_thickness,
)
from pointwright.supports.lines import FaceLines, LineFit, fit_lines
from pointwright.supports.measurement import COVERAGE_FACTOR, Measurement, Status
from pointwright.supports.numbering import Numbering, format_ranges
from pointwright.supports.points import ScanTransform
from pointwright.supports.quality import ScanDefect, ScanQuality
from pointwright.supports.runs import FAR_M
from pointwright.supports.sheet import Limits, OtherType, Sheet
from pointwright.supports.verdicts import Neighbourhood, judge_support

State = Literal["set", "advancing", "hidden", "missing", "other type"]

POSTURE_COLUMNS = (
    "x",
    "y",
    "z",
    "height_m",
    "canopy_pitch_deg",
    "canopy_roll_deg",
    "leg_angle_deg",
    "shield_angle_deg",
)


@dataclass(frozen=True)
class Support:
    """One roof support in a `Survey`, which is one row of `supports.csv`.

    Attributes:
        number: the mine's number for it.
        status: "fail" if it has a fault, else "unknown" if anything is unknown, else "pass".
        faults: the names of the checks that failed, or "missing" for a gap in plain view.
        unknown: the checks that could not be settled.
        advanced: whether its run stands ahead of the rearmost run; None if it is in no run.
        figures: its measurements by the names of the table's columns, such as "height_m".
        not_checked: the checks that do not apply to it, and so block no pass.
        reasons: why a check has its result, by its name, where the value does not show that.
        state: "set", "advancing" between two runs, "hidden", "missing", or of an "other type"
            that the sheet does not describe.
        support_type: the name on its own sheet, or "" for another type.
        limits: those of its own type that differ from the survey's `limits`.
    """

    number: int
    status: Status
    faults: list[str]
    unknown: list[str]
    advanced: bool | None
    figures: dict[str, Measurement]
    not_checked: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    state: State = "set"
    support_type: str = ""
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return (
            f"Support(number={self.number}, status={self.status!r}, faults={self.faults}, "
            f"unknown={self.unknown})"
        )


@dataclass(frozen=True)
class Survey:
    """The measured and checked supports of one scan, as `measure` returns them.

    Attributes:
        scan: the name of the scan's file.
        support_type: the name on the maker's sheet.
        verdict: the worst status of any support. It is at best "unknown" if the scan shows
            another number of supports than was expected, or another thickness than the sheet's.
        notes: sentences about the survey as a whole.
        limits: the least and the greatest value that each check allows, by the check's name.
        supports: in the order of their numbers, the hidden ones included.
        files: the files that were written, under "table", "labelled", "fitted" and "report".
        date: when the scan was made, and how that is known.
        comparison: what has changed since an earlier survey, with `since=`.
        runs: the first and the last number of each run of supports that stand in one line.
        web_m: the distance between neighbouring runs, if the scan shows a step.
        findings: what is true of the face and not of one support, such as a bow.
        scan_defects: the stretches over which the scan itself is at fault.
        skipped: the numbers of the supports that were left out, and have no row.
    """

    scan: str
    support_type: str
    verdict: Status
    notes: list[str]
    limits: dict[str, tuple[float, float]]
    supports: list[Support]
    files: dict[str, Path] = field(default_factory=dict)
    date: SurveyDate | None = None
    comparison: SurveyComparison | None = None
    runs: list[tuple[int, int]] = field(default_factory=list)
    web_m: float | None = None
    findings: list[FaceFinding] = field(default_factory=list)
    scan_defects: list[ScanDefect] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)

    def __repr__(self) -> str:
        counts = ", ".join(f"{len(self.numbers(status))} {status}" for status in get_args(Status))
        return f"Survey(scan={self.scan!r}, verdict={self.verdict!r}, supports: {counts})"

    def numbers(self, status: Status) -> list[int]:
        """Return the numbers of the supports with this status: "pass", "fail" or "unknown"."""
        return [support.number for support in self.supports if support.status == status]


class CheckedFace(NamedTuple):
    """A survey together with the geometry behind it, which the report draws."""

    survey: Survey
    fitted: list[FittedSupport]
    """One for each of the survey's supports, in the same order."""
    frame: np.ndarray
    """(3, 3), as in `FittedFace`, but turned so that the face's ends are equally far ahead."""
    lines: FaceLines | None
    direction: int
    """1 if the numbers rise to the left, looking at the coal, and -1 if to the right."""


def check_face(
    face: FittedFace,
    scan: str,
    sheet: Sheet,
    limits: Limits,
    numbering: Numbering,
    transform: ScanTransform,
    quality: ScanQuality = ScanQuality(),  # noqa: B008
) -> CheckedFace:
    """Number the supports, compare them with each other, and check each against the limits."""
    found = face.supports[:: -1 if numbering.reverse else 1]
    unseen = [FittedSupport()] * ((numbering.expect or 0) - len(found))
    numbers = [numbering.first_number + index for index in range(len(found) + len(unseen))]
    left_out = {*sheet.skip, *limits.skip, *numbering.skip}
    kept = [index for index, number in enumerate(numbers) if number not in left_out]
    if not kept:
        raise UsageError(f"`skip=`, or skip in a file, leaves out all of {format_ranges(numbers)}")
    fitted = [
        FittedSupport() if number in left_out else _add_scan_error(one, quality)
        for number, one in zip(numbers, [*found, *unseen], strict=True)
    ]
    right_end, left_end = face.closed_ends
    ends = (left_end, right_end) if numbering.reverse else (right_end, left_end)
    fit = _fit_face_lines(fitted, face.frame, limits, ends)
    headings = [one.posture.measure_heading(face.frame) for one in fitted]
    squares = find_square_headings(fit, headings) if fit else [Measurement()] * len(fitted)
    ranges = allowed_ranges(limits.for_sheet(sheet))

    supports = []
    for index in kept:
        one, square = fitted[index], squares[index]
        figures = _tabulate_support(one, transform) | {
            "straightness_mm": fit.offsets[index].scale(MM_PER_M) if fit else Measurement(),
            "skew_deg": headings[index] - square,
        }
        previous = fitted[index - 1] if index and numbers[index - 1] not in left_out else None
        if previous:
            forward = rotation_about_z(np.radians(square.value if square else 0))[:, 0] @ face.frame
            figures |= measure_spacing_and_step(one, previous, forward, sheet)
        around = Neighbourhood(
            previous=previous,
            is_advancing=bool(fit and fit.advancing[index]),
            line_doubt=fit.doubts.get(index, "") if fit else "",
            has_line=_find_set_back(one) is not None,
        )
        support = _check_support(numbers[index], one, figures, around, sheet, limits)
        own_ranges = {name: span for name, span in support.limits.items() if span != ranges[name]}
        supports.append(replace(support, limits=own_ranges, advanced=_has_advanced(fit, index)))

    findings = describe_other_types(fitted, numbers)
    findings += describe_lines(fit, numbers, limits) if fit else []
    statuses = [support.status for support in supports]
    if face.thickness is not None:
        statuses.append("unknown")
        findings.append(describe_thickness(face.thickness, sheet, numbers))
    notes = []
    if numbering.expect is not None and numbering.expect != len(found):
        if numbering.expect < len(found) or kept[-1] >= len(found):
            statuses.append("unknown")
        notes.append(_describe_miscount(len(found), numbering.expect, numbering.first_number))
    if not any(one.pair for one in found):
        notes.append("The scan shows a few legs, but no support whole. Join more sweeps.")
    skipped = [number for number in numbers if number in left_out]
    notes += [finding.note for finding in findings] + _describe_unchecked(supports, skipped)

    survey = Survey(scan, sheet.name, _worst_status(statuses), notes, ranges, supports)
    survey = replace(survey, findings=findings, skipped=skipped)
    direction = -1 if numbering.reverse else 1
    checked = CheckedFace(survey, [fitted[index] for index in kept], face.frame, None, direction)
    return _add_lines(checked, fit, kept) if fit else checked


def _add_scan_error(one: FittedSupport, quality: ScanQuality) -> FittedSupport:
    """Return the support with the uncertainty that defects of the scan add where it stands."""
    if one.pair is None or not quality.kinds_at(one.pair.top):
        return one
    if one.unlike:  # The defect may be what is unlike, so nothing can be said.
        return FittedSupport(one.pair, sheet=one.sheet)
    return one.add_uncertainty(quality.error_at(one.pair.top))


def _find_set_back(one: FittedSupport) -> float | None:
    """Return the metres by which a support stands behind the line by design, if that is known."""
    if one.unlike:
        return None
    return one.sheet.set_back_m if isinstance(one.sheet, OtherType) else 0.0


def _fit_face_lines(
    fitted: list[FittedSupport], frame: np.ndarray, limits: Limits, closed_ends: tuple[bool, bool]
) -> LineFit | None:
    """Fit the lines to the supports whose position and set-back are known."""
    places = np.full((len(fitted), 3), np.nan)
    for place, one in zip(places, fitted, strict=True):
        if (set_back := _find_set_back(one)) is not None:
            ahead, along = (one.posture.project_position(axis) for axis in frame[:2])
            place[:] = along.value, ahead.value + set_back, ahead.sd
    along_face, ahead_of_face, sd = places.T
    limit = limits.straightness_mm / MM_PER_M
    return fit_lines(along_face, ahead_of_face, sd, limits.advance_m, limit, closed_ends)


def _has_advanced(fit: LineFit | None, index: int) -> bool | None:
    if fit is None or fit.lines.run[index] < 0 or index in fit.doubts:
        return None
    return bool(fit.levels[fit.lines.run[index]] > FAR_M)


def _add_lines(checked: CheckedFace, fit: LineFit, kept: list[int]) -> CheckedFace:
    """Return the face with its runs, and with the lines of the `kept` rows in a frame along it."""
    along, line, run = (values[kept] for values in fit.lines)
    numbers = np.array([support.number for support in checked.survey.supports])
    # Where hidden supports part two runs that are level, they are one.
    joined = np.cumsum([0, *(np.abs(np.diff(fit.levels)) > FAR_M)])
    run = np.where(run < 0, -1, joined[run])
    members = [numbers[run == index] for index in np.unique(run[run >= 0])]
    runs = [(int(one[0]), int(one[-1])) for one in members]
    web = round(float(np.median(fit.webs)), 3) if fit.webs else None
    turn = rotation_about_z(np.arctan(fit.chord_slope))
    line, turned_along = turn[:2, :2] @ [line, along]
    return checked._replace(
        survey=replace(checked.survey, runs=runs, web_m=web),
        frame=turn @ checked.frame,
        lines=FaceLines(turned_along, line, run),
    )


def _tabulate_support(one: FittedSupport, transform: ScanTransform) -> dict[str, Measurement]:
    """Return a support's own figures by their columns, with the position in the scan's axes."""
    posture, gap = one.posture, one.roof.gap
    if gap.value < 0:  # Steel cannot enter the roof, so only the upper bound says anything.
        gap = Measurement(0, max(gap.sd + gap.value / COVERAGE_FACTOR, gap.sd / 2))
    position = [posture.project_position(axis, absolute=True) for axis in np.eye(3)]
    return dict(zip("xyz", transform.position_to_scan(position), strict=True)) | {
        "height_m": Measurement() if one.unlike else posture.height,
        "canopy_pitch_deg": posture.canopy_pitch,
        "canopy_roll_deg": posture.canopy_roll,
        "leg_angle_deg": posture.leg_angle,
        "shield_angle_deg": posture.shield_angle,
        "pitch_deg": posture.pitch,
        "lean_deg": posture.lean,
        "contact_mm": Measurement() if one.unlike else gap.scale(MM_PER_M),
    }


def _check_support(
    number: int,
    one: FittedSupport,
    figures: dict[str, Measurement],
    around: Neighbourhood,
    sheet: Sheet,
    limits: Limits,
) -> Support:
    """Return a support with the result of each check, and with all the limits of its type."""
    sheet = one.sheet or sheet
    ranges = allowed_ranges(limits.for_sheet(sheet))
    verdicts = judge_support(one, figures, ranges, around)
    faults, unknown, not_checked = (
        [name for name, verdict in verdicts.items() if verdict.result == result]
        for result in ("fail", "unknown", "not checked")
    )
    states: dict[State, object] = {
        "missing": one.is_missing,
        "other type": one.unlike,
        "hidden": one.pair is None,
        "advancing": around.is_advancing and not around.line_doubt,
    }
    return Support(
        number=number,
        status="fail" if faults else "unknown" if unknown else "pass",
        faults=faults,
        unknown=unknown,
        advanced=None,
        figures=figures,
        not_checked=not_checked,
        reasons={name: verdict.reason for name, verdict in verdicts.items() if verdict.reason},
        state=next((state for state, holds in states.items() if holds), "set"),
        support_type="" if one.unlike else sheet.name,
        limits=ranges,
    )


def _describe_unchecked(supports: list[Support], skipped: list[int]) -> list[str]:
    """Return a sentence on the supports that were left out, and one on the checks not made."""
    numbers: dict[tuple[str, str], list[int]] = {}
    for support in supports:
        for name in support.not_checked:
            if name in support.reasons:
                numbers.setdefault((name, support.reasons[name]), []).append(support.number)
    unchecked = [f"{name} of {format_ranges(one)} ({why})" for (name, why), one in numbers.items()]
    notes = [f"Left out as asked: {format_ranges(skipped)}."] if skipped else []
    return notes + ([f"Not checked: {'; '.join(unchecked)}."] if unchecked else [])


def _worst_status(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=("pass", "unknown", "fail").index)


def _describe_miscount(found: int, expect: int, first: int) -> str:
    if expect < found:
        return f"The scan shows {found} supports, {found - expect} more than the {expect} expected."
    return (
        f"Missing from the scan, and listed last: {expect - found} of the {expect} expected "
        f"supports. If the first that it shows is not number {first}, give its number with "
        "`first_number=`."
    )

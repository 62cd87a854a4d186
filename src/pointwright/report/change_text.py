"""The text that says what has changed since an earlier survey, in the terminal and the report."""

import math
from collections.abc import Mapping
from datetime import datetime
from itertools import groupby
from statistics import median
from typing import NamedTuple

from pointwright.report.face_formats import format_value, name_supports
from pointwright.supports.changes import CHANGES, MOVE_COLUMNS
from pointwright.supports.checks import MM_PER_M
from pointwright.supports.common_motion import SIGNIFICANT_SDS
from pointwright.supports.comparison import CommonMotion, SurveyComparison, SurveyDate
from pointwright.supports.measurement import Measurement
from pointwright.supports.movement import MIN_ADVANCE_M
from pointwright.supports.numbering import format_ranges
from pointwright.supports.survey import Survey

_DATE_SOURCES = {
    "given": "as given",
    "points": "by the points' times",
    "name": "by its name",
    "header": "by the LAS header",
    "file": "when the scan's file was saved",
    "table": "when its table was saved",
}
# What a rise and a fall of each of the `CHANGES` mean. {} stands for the size.
_MEANINGS = {
    "moved_forward_mm": ("{} towards the coal", "{} back"),
    "moved_left_mm": ("{} to the left", "{} to the right"),
    "moved_up_mm": ("canopy {} up", "canopy {} down"),
    "height_change_mm": ("{} higher", "{} lower"),
    "canopy_pitch_change_deg": ("tip {} up", "tip {} down"),
    "canopy_roll_change_deg": ("rolled {} right", "rolled {} left"),
    "leg_angle_change_deg": ("legs {} flatter", "legs {} steeper"),
    "shield_angle_change_deg": ("shield {} steeper", "shield {} flatter"),
}
_IF_SHARED = "if both scans share their coordinates"
_MIN_CREEP_M, _MIN_CREEP_SHARE = 0.05, 0.01  # Less may be the error of the face's direction.
_SAME_ADVANCE_M = 0.15
_SAME_CHANGE_SHARE = 0.15
_MAX_EXCEPTIONS = 8  # In the summary. The report's table has them all.
_MIN_TILT_DEG, _MIN_STRETCH_PERCENT = 0.02, 0.02

_OwnChanges = tuple[int, dict[str, float]]  # A support's number, and its changes by column.


class ChangeLine(NamedTuple):
    """A line of the summary of changes. `status` gives its colour, if it has one."""

    title: str
    text: str
    status: str = ""


def format_date(date: SurveyDate, pattern: str = "%b %Y") -> str:
    """Return a date such as "14 Mar 2026, 22:30", without the hour if only the day is known."""
    time = datetime.fromisoformat(date.time)
    hour = f", {time:%H:%M}" if time.hour or time.minute or time.second else ""
    return f"{time.day} {time:{pattern}}{hour}"


def describe_date(date: SurveyDate | None) -> str:
    """Return a date and how it is known."""
    return f"{format_date(date)} ({_DATE_SOURCES[date.source]})" if date else "no date"


def summarise_changes(survey: Survey) -> list[ChangeLine]:
    """Return what is new, cleared and moved, also when nothing is, and what was not compared."""
    if (since := survey.comparison) is None:
        return []
    folder = survey.files["table"].resolve().parent.name if survey.files else ""
    name = f"{folder} ({survey.scan})" if folder else survey.scan
    may_be_new = since.maybe_new or any(one.unknown for one in survey.supports)
    new = _list_faults(since.new) or ("none known" if may_be_new else "none")
    cleared = _list_faults(since.cleared) or ("none known" if since.maybe_cleared else "none")
    lines = [
        ChangeLine("This survey", f"{name}, {describe_date(survey.date)}"),
        ChangeLine("Compared with", f"{since.earlier}, {describe_date(since.date)}"),
        ChangeLine("New faults", new, "fail" if since.new else ""),
        ChangeLine("Faults now, not checked then", _list_faults(since.maybe_new), "fail"),
        ChangeLine("Cleared", cleared, "pass" if since.cleared else ""),
        ChangeLine("Faults then, not checked now", _list_faults(since.maybe_cleared), "unknown"),
        ChangeLine("Whole face", _describe_common(since)),
        ChangeLine("Moved", _describe_exceptions(survey, since)),
        ChangeLine("Not compared", _list_not_compared(survey, since), "unknown"),
        ChangeLine("Faults that remain", _list_faults(since.persisting), "fail"),
    ]
    return [line for line in lines if line.text]


def name_age(survey: Survey, number: int, check: str) -> str:
    """Return whether a fault is new since the earlier survey, in a few words, or else ""."""
    if (since := survey.comparison) is None:
        return ""
    ages = {"new": since.new, "as before": since.persisting, "not checked before": since.maybe_new}
    return next((age for age, faults in ages.items() if number in faults.get(check, ())), "")


def describe_threshold(since: SurveyComparison) -> str:
    """Return a sentence on the changes that are too small to be listed."""
    if not since.least_listed:
        return "Changes within the noise are not listed."
    least = (f"{CHANGES[n].lower()} {format_value(n, v)}" for n, v in since.least_listed.items())
    return (
        f"Supports that were set anew all change a little, and are listed from: {', '.join(least)}."
    )


def _list_faults(faults: Mapping[str, list[int]]) -> str:
    return "; ".join(f"{check} of {name_supports(numbers)}" for check, numbers in faults.items())


def _describe_change(column: str, value: float) -> str:
    if not value:
        return f"{CHANGES[column].lower()} unchanged"
    return _MEANINGS[column][value < 0].format(format_value(column, abs(value)))


def _describe_common(since: SurveyComparison) -> str:
    """Return the common motion, with what the scans cannot tell, and any other common change."""
    text = _describe_motion(since.motion)
    if since.motion and since.motion.kind == "still":
        if MOVE_COLUMNS[0] in since.moved:
            text = text.replace("advanced", "advanced as a whole", 1)
        elif since.least_listed:  # They were set anew, so the origin may have come along.
            text = text.replace("advanced", f"advanced, {_IF_SHARED}", 1)
    if since.common_changes:
        changes = ", ".join(_describe_change(*one) for one in since.common_changes.items())
        text += f". Most supports have changed alike: {changes}"
        if any(name.endswith("_deg") for name in since.common_changes):
            text += " (a scan that is not level would also tilt them)"
    return text


def _describe_motion(motion: CommonMotion | None) -> str:
    if motion is None:
        return (
            "positions are not compared, as too few supports agree, "
            "or the surveys differ in their units or their upward axis"
        )
    shift = motion.forward_m, motion.left_m, motion.up_m
    turn = f", turned by {abs(motion.turn_deg):.2f}°" if abs(motion.turn_deg) >= 0.005 else ""

    def describe_axes(first: int, least: float) -> list[str]:
        axes = list(zip(MOVE_COLUMNS, shift, strict=True))[first:]
        return [_describe_change(name, MM_PER_M * m) for name, m in axes if abs(m) >= least]

    if motion.kind == "still":
        text = "has not advanced"
    elif motion.kind == "advance":
        creep = describe_axes(1, _MIN_CREEP_M + _MIN_CREEP_SHARE * motion.forward_m)
        text = f"{', '.join([f'advanced {motion.forward_m:.1f} m', *creep])}{turn}, {_IF_SHARED}"
    elif motion.kind == "shift":
        text = f"{', '.join(describe_axes(0, 0.01)) or 'in its place'}{turn}"
        text += "; a change of coordinates would look the same"
    else:
        text = (
            f"lies {math.hypot(*shift):,.1f} m from where it was{turn}. That is taken as a change "
            "of coordinates, which hides any advance of the whole face"
        )
    tilt, stretch = abs(motion.tilt_deg), abs(motion.stretch_percent)
    length = "longer" if motion.stretch_percent > 0 else "shorter"
    warps = {
        f"bent by {motion.bend_mm:.0f} mm": motion.bend_mm > 0,
        f"tilted by {tilt:.2f}°": tilt >= _MIN_TILT_DEG,
        f"{stretch:.2f}% {length}": stretch >= _MIN_STRETCH_PERCENT,
    }
    if found := [warp for warp, is_found in warps.items() if is_found]:
        text += f". The row is {' and '.join(found)}, which may be drift in a scan"
    return text


def _describe_exceptions(survey: Survey, since: SurveyComparison) -> str:
    """Return the supports whose change stands out. Those that changed alike are one entry."""
    advances, others = [], []
    # After an advance, "100 mm back" would be read as a retreat.
    has_advanced = since.motion and since.motion.kind == "advance"
    least_advance = 0 if has_advanced else MM_PER_M * MIN_ADVANCE_M
    for support in survey.supports:
        changes = {
            column: _round_to_unchanged(support.figures[column], column in since.common_changes)
            for column, numbers in since.moved.items()
            if support.number in numbers
        }
        if abs(changes.get(MOVE_COLUMNS[0], 0)) > least_advance:
            advances.append((changes.pop(MOVE_COLUMNS[0]) / MM_PER_M, support.number))
        if changes:
            others.append((support.number, changes))

    entries, advances = [], sorted(advances)
    while advances:
        least = advances[0][0]
        alike = [one for one in advances if one[0] < least + _SAME_ADVANCE_M and one[0] * least > 0]
        advances = advances[len(alike) :]
        which = name_supports(sorted(number for _, number in alike))
        entries.append(f"{which} {_describe_advance(since.motion, median(m for m, _ in alike))}")
    groups = _group_alike(others)
    for group in groups[:_MAX_EXCEPTIONS]:
        sizes = {name: median(own[name] for _, own in group) for name in group[0][1]}
        which = name_supports([number for number, _ in group])
        entries.append(f"{which}: {', '.join(_describe_change(*one) for one in sizes.items())}")
    if rest := sorted(number for group in groups[_MAX_EXCEPTIONS:] for number, _ in group):
        entries.append(f"also {format_ranges(rest)}")
    if entries:
        return "; ".join(entries)

    if all(len(since.not_compared.get(name, ())) == len(survey.supports) for name in CHANGES):
        return "not known"
    if since.motion is None:
        return "not known; no height or angle that was compared stands out"
    is_plain = since.motion.kind == "still" and not (since.common_changes or since.least_listed)
    text = "none" if is_plain else "none beyond that"
    return f"{text}, of those compared" if since.not_compared or since.only_earlier else text


def _round_to_unchanged(change: Measurement, is_common: bool) -> float:
    """Return a listed change, or 0 if it is listed only for lacking one that the others share."""
    return 0 if is_common and abs(change.value) < SIGNIFICANT_SDS * change.sd else change.value


def _group_alike(changes: list[_OwnChanges]) -> list[list[_OwnChanges]]:
    """Return the supports in groups that have changed in the same ways by about as much."""
    groups: list[list[_OwnChanges]] = []
    for number, own in changes:
        for group in groups:
            first = group[0][1]
            if own.keys() == first.keys() and all(
                math.isclose(own[name], first[name], rel_tol=_SAME_CHANGE_SHARE) for name in own
            ):
                group.append((number, own))
                break
        else:
            groups.append([(number, own)])
    return groups


def _describe_advance(motion: CommonMotion | None, ahead: float) -> str:
    """Return how far supports have advanced that lie `ahead` metres of the common motion."""
    if motion is None or motion.kind not in ("still", "advance"):
        return f"advanced {abs(ahead):.2f} m {'more' if ahead > 0 else 'less'} than the rest"
    total = motion.forward_m + ahead
    if abs(total) < _SAME_ADVANCE_M:
        return "did not advance"
    return f"{'advanced' if total > 0 else 'moved back'} {abs(total):.2f} m"


def _list_not_compared(survey: Survey, since: SurveyComparison) -> str:
    """Return what could not be compared, with the supports that lack it."""
    names = {MOVE_COLUMNS[0]: "position"} | {n: CHANGES[n].lower() for n in list(CHANGES)[3:]}
    lacking = []
    for support in survey.supports:
        own = [name for n, name in names.items() if support.number in since.not_compared.get(n, ())]
        if own:
            lacking.append(
                ("everything" if len(own) == len(names) else ", ".join(own), support.number)
            )
    entries = [
        f"{what} of {name_supports([number for _, number in group])}"
        for what, group in groupby(sorted(lacking), key=lambda one: one[0])
    ]
    if since.only_earlier:
        entries.append(f"{name_supports(since.only_earlier)}, only in the earlier survey")
    return "; ".join(entries)

"""What a survey finds about the face as a whole, and the sentences that say so."""

from dataclasses import dataclass
from typing import Literal

from pointwright.supports.checks import MM_PER_M
from pointwright.supports.face import FittedSupport
from pointwright.supports.lines import LineFit
from pointwright.supports.numbering import format_ranges, group_consecutive
from pointwright.supports.sheet import Limits, Sheet

_MIN_BOW_SUPPORTS = 6  # Fewer show no shape.
_MIN_BOW_LIMITS = 1.5  # Of the limit on straightness. The scatter of sound supports bends less.


@dataclass(frozen=True)
class FaceFinding:
    """Something in a `Survey` that is true of a stretch of the face, and no fault of a support.

    Attributes:
        kind: a smooth "bow", a "step" that is no web, supports of an "other type" that the sheet
            does not describe, or a canopy "thickness" that differs from the sheet's.
        first: the least number of a support in it.
        last: the greatest.
        size_mm: the depth of the bow, positive towards the coal; the size of the step; or the
            thickness that the scan shows. None for another type.
        note: the sentence about it in the survey's notes.
    """

    kind: Literal["bow", "step", "other type", "thickness"]
    first: int
    last: int
    size_mm: float | None
    note: str


def describe_lines(fit: LineFit, numbers: list[int], limits: Limits) -> list[FaceFinding]:
    """Return the findings on a bow, and on each step that is no web."""
    findings = []
    on_line = [number for number, run in zip(numbers, fit.lines.run, strict=True) if run >= 0]
    bow = round(MM_PER_M * fit.bow)
    if len(on_line) >= _MIN_BOW_SUPPORTS and abs(bow) > _MIN_BOW_LIMITS * limits.straightness_mm:
        note = (
            f"The face bows {abs(bow)} mm {'towards' if bow > 0 else 'away from'} the coal between "
            f"supports {on_line[0]} and {on_line[-1]}, or the scan has drifted: a scan alone "
            "cannot tell which. Each support is checked against its neighbours' curve."
        )
        findings.append(FaceFinding("bow", on_line[0], on_line[-1], bow, note))
    for before, after, metres in fit.odd_steps:
        first, last, size = numbers[before], numbers[after], round(MM_PER_M * metres)
        note = (
            f"The line steps by {size} mm between supports {first} and {last}, which is not a web "
            f"of {limits.advance_m[0]:g} to {limits.advance_m[1]:g} m."
        )
        findings.append(FaceFinding("step", first, last, size, note))
    return findings


def describe_other_types(fitted: list[FittedSupport], numbers: list[int]) -> list[FaceFinding]:
    """Return a finding for each group of supports that are unlike their sheet."""
    unlike = {number: one.unlike for number, one in zip(numbers, fitted, strict=True) if one.unlike}
    findings = []
    for group in group_consecutive(unlike):
        subject = "Supports {} are" if len(group) > 1 else "Support {} is"
        note = (
            f"{subject.format(format_ranges(group))} not of the sheet's type ({unlike[group[0]]}), "
            "and so not checked. Describe that type under other_types in the sheet, or use `skip=`."
        )
        findings.append(FaceFinding("other type", group[0], group[-1], None, note))
    return findings


def describe_thickness(metres: float, sheet: Sheet, numbers: list[int]) -> FaceFinding:
    """Return the finding that the canopies are about `metres` thick, against the sheet."""
    note = (
        f"canopy_thickness_m is {sheet.canopy_thickness_m:g} in the sheet, but the scan shows "
        f"about {metres:.2f}. Heights and contact are less sure until the sheet is corrected."
    )
    return FaceFinding("thickness", numbers[0], numbers[-1], round(MM_PER_M * metres), note)

"""A face's figures and verdicts under the mine's own numbers."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field

from pointwright.learn.options import Checked
from pointwright.supports.checks import CHECKS, against_neighbour, allowed_ranges, straightness
from pointwright.supports.face import Face, Fitted
from pointwright.supports.figures import Figure, Status
from pointwright.supports.lines import Lines
from pointwright.supports.sheet import Limits, Sheet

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
    number: int
    status: Status
    faults: list[str]
    """The checks that failed."""
    unknown: list[str]
    """The checks that could not be settled, and the other figures that the scan does not show."""
    advanced: bool | None
    """Whether it stands on the front one of two lines."""
    figures: dict[str, Figure]
    """Under the names of the table's columns."""


@dataclass(frozen=True)
class Survey:
    scan: str
    support_type: str
    verdict: Status
    notes: list[str]
    limits: dict[str, tuple[float, float]]
    """The least and greatest value that each check allows."""
    supports: list[Support]
    files: dict[str, Path] = field(default_factory=dict)

    def numbers(self, status: Status) -> list[int]:
        return [support.number for support in self.supports if support.status == status]


class Placement(NamedTuple):
    """Between the scan's own coordinates and the metres near the origin that fits work in."""

    origin: np.ndarray
    metres_per_unit: np.ndarray

    @classmethod
    def around(cls, xyz: np.ndarray, metres_per_unit: np.ndarray) -> "Placement":
        return cls(np.median(xyz[::16], axis=0), metres_per_unit)

    def in_metres(self, xyz: np.ndarray) -> np.ndarray:
        return (xyz - self.origin) * self.metres_per_unit

    def in_scan(self, xyz: np.ndarray) -> np.ndarray:
        return self.origin + xyz / self.metres_per_unit


class Numbering(Checked, frozen=True):
    first_number: int = Field(ge=0, lt=10**6)
    reverse: bool
    expect: int | None = Field(ge=1, le=2000)


class Judged(NamedTuple):
    survey: Survey
    fitted: list[Fitted]
    """What was fitted of each of the survey's supports."""
    frame: np.ndarray
    lines: Lines | None
    sense: int
    """1 if the numbers rise to the left, looking at the coal, and -1 if to the right."""


def judge(
    face: Face, scan: str, sheet: Sheet, limits: Limits, numbering: Numbering, placement: Placement
) -> Judged:
    """Number the supports and check each against the limits."""
    found = face.supports[::-1] if numbering.reverse else face.supports
    fitted = [*found, *[Fitted()] * ((numbering.expect or 0) - len(found))]
    ranges = allowed_ranges(limits.for_sheet(sheet))
    offsets, lines = straightness([one.posture for one in fitted], face.frame, limits)
    line_of = iter(lines.line if lines else ())
    supports = []
    for index, (one, offset) in enumerate(zip(fitted, offsets, strict=True)):
        figures = _own_figures(one, placement) | {"straightness_mm": offset}
        if index:
            before = fitted[index - 1].posture
            figures |= against_neighbour(one.posture, before, one.seam, face.frame, sheet)
        advanced = bool(next(line_of)) if offset else None
        supports.append(_checked(numbering.first_number + index, figures, advanced, ranges))
    verdicts = [support.status for support in supports]
    if numbering.expect not in (None, len(found)):
        verdicts.append("unknown")
    notes = _count_notes(len(found), numbering)
    if not any(one.stand for one in found):
        notes.append("The scan shows a few legs, but no support whole. Join more sweeps.")
    survey = Survey(scan, sheet.name, _worst(verdicts), notes, ranges, supports)
    return Judged(survey, fitted, face.frame, lines, -1 if numbering.reverse else 1)


def _own_figures(one: Fitted, placement: Placement) -> dict[str, Figure]:
    posture = one.posture
    place = [
        posture.along(axis, absolute=True).scaled(1 / metres) - Figure(-float(origin), 0)
        for axis, origin, metres in zip(np.eye(3), *placement, strict=True)
    ]
    angles = posture.canopy_pitch, posture.canopy_roll, posture.leg_angle, posture.shield_angle
    figures = dict(zip(POSTURE_COLUMNS, [*place, posture.height, *angles], strict=True))
    return figures | {"pitch_deg": posture.pitch, "lean_deg": posture.lean}


def _checked(
    number: int,
    figures: dict[str, Figure],
    advanced: bool | None,
    ranges: dict[str, tuple[float, float]],
) -> Support:
    results = {
        name: figures[check.column].against(*ranges[name])
        for name, check in CHECKS.items()
        if check.column in figures
    }
    for name in ("leg_angle", "shield_angle"):
        results[name] = "pass" if figures[f"{name}_deg"] else "unknown"
    faults, unknown = ([n for n in results if results[n] == kind] for kind in ("fail", "unknown"))
    return Support(number, _worst(results.values()), faults, unknown, advanced, figures)


def _worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=("pass", "unknown", "fail").index)


def _count_notes(found: int, numbering: Numbering) -> list[str]:
    first, expect = numbering.first_number, numbering.expect
    if expect is None or expect == found:
        return []
    if expect < found:
        return [
            f"The scan shows {found} supports, {found - expect} more than the {expect} expected."
        ]
    return [
        f"Missing from the scan, and listed last: {expect - found} of the {expect} expected "
        f"supports. If the first that it shows is not number {first}, give its number with "
        "--first-number."
    ]

"""The result of measuring a face: numbered supports, each checked against the mine's limits."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from pydantic import BaseModel, Field

from pointwright.supports.checks import (
    CHECKS,
    FaceLines,
    allowed_ranges,
    measure_spacing_and_step,
    measure_straightness,
)
from pointwright.supports.comparison import Comparison, SurveyDate
from pointwright.supports.face import FittedFace, FittedSupport
from pointwright.supports.measurement import Measurement, Status
from pointwright.supports.points import ScanTransform
from pointwright.supports.posture import Posture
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
    """One roof support in a `Survey`, which is one row of `supports.csv`.

    Attributes:
        number: the mine's number for it.
        status: "fail" if it has a fault, else "unknown" if anything is unknown, else "pass".
        faults: the names of the checks that failed.
        unknown: the checks that could not be settled, and the angles that the scan does not show.
        advanced: whether it stands on the front one of two lines; None if that is not known.
        figures: its measurements by the names of the table's columns, such as "height_m".
    """

    number: int
    status: Status
    faults: list[str]
    unknown: list[str]
    advanced: bool | None
    figures: dict[str, Measurement]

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
            another number of supports than was expected.
        notes: sentences about the survey as a whole.
        limits: the least and the greatest value that each check allows, by the check's name.
        supports: in the order of their numbers, the hidden ones included.
        files: the files that were written, under "table", "labelled", "fitted" and "report".
        date: when the scan was made, and how that is known.
        comparison: what has changed since an earlier survey, with `since=`.
    """

    scan: str
    support_type: str
    verdict: Status
    notes: list[str]
    limits: dict[str, tuple[float, float]]
    supports: list[Support]
    files: dict[str, Path] = field(default_factory=dict)
    date: SurveyDate | None = None
    comparison: Comparison | None = None

    def __repr__(self) -> str:
        counts = ", ".join(f"{len(self.numbers(status))} {status}" for status in get_args(Status))
        return f"Survey(scan={self.scan!r}, verdict={self.verdict!r}, supports: {counts})"

    def numbers(self, status: Status) -> list[int]:
        """Return the numbers of the supports with this status: "pass", "fail" or "unknown"."""
        return [support.number for support in self.supports if support.status == status]


class Numbering(BaseModel, frozen=True, allow_inf_nan=False):
    """How the mine numbers its supports. The fields are the keywords of `measure`."""

    first_number: int = Field(ge=0, lt=10**6)
    reverse: bool
    expect: int | None = Field(ge=1, le=2000)


class CheckedFace(NamedTuple):
    """A survey together with the geometry behind it, which the report draws."""

    survey: Survey
    fitted: list[FittedSupport]
    """One for each of the survey's supports, in the same order."""
    frame: np.ndarray
    """(3, 3), as in `FittedFace`."""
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
) -> CheckedFace:
    """Number the supports, compare them with each other, and check each against the limits."""
    found = face.supports[::-1] if numbering.reverse else face.supports
    missing = [FittedSupport()] * ((numbering.expect or 0) - len(found))
    fitted = [*found, *missing]
    postures = [one.posture for one in fitted]
    ranges = allowed_ranges(limits.for_sheet(sheet))
    offsets, lines = measure_straightness(postures, face.frame, limits)
    line_indices = iter(lines.line if lines else ())  # Only supports with an offset have one.

    supports = []
    for index, (one, offset) in enumerate(zip(fitted, offsets, strict=True)):
        figures = _tabulate_posture(one.posture, transform) | {"straightness_mm": offset}
        if index > 0:
            previous = postures[index - 1]
            figures |= measure_spacing_and_step(one.posture, previous, one.seam, face.frame, sheet)
        advanced = bool(next(line_indices)) if offset else None
        supports.append(_check_support(numbering.first_number + index, figures, advanced, ranges))

    statuses = [support.status for support in supports]
    notes = []
    if numbering.expect is not None and numbering.expect != len(found):
        statuses.append("unknown")
        notes.append(_describe_miscount(len(found), numbering.expect, numbering.first_number))
    if not any(one.pair for one in found):
        notes.append("The scan shows a few legs, but no support whole. Join more sweeps.")
    survey = Survey(scan, sheet.name, _worst_status(statuses), notes, ranges, supports)
    return CheckedFace(survey, fitted, face.frame, lines, -1 if numbering.reverse else 1)


def _tabulate_posture(posture: Posture, transform: ScanTransform) -> dict[str, Measurement]:
    """Return a posture by the names of its columns, with the position in the scan's coordinates."""
    position = [posture.project_position(axis, absolute=True) for axis in np.eye(3)]
    return dict(zip("xyz", transform.position_to_scan(position), strict=True)) | {
        "height_m": posture.height,
        "canopy_pitch_deg": posture.canopy_pitch,
        "canopy_roll_deg": posture.canopy_roll,
        "leg_angle_deg": posture.leg_angle,
        "shield_angle_deg": posture.shield_angle,
        "pitch_deg": posture.pitch,
        "lean_deg": posture.lean,
    }


def _check_support(
    number: int,
    figures: dict[str, Measurement],
    advanced: bool | None,
    ranges: dict[str, tuple[float, float]],
) -> Support:
    """Return a support with the result of each check that applies to it."""
    results = {
        name: figures[check.column].check_range(*ranges[name])
        for name, check in CHECKS.items()
        if check.column in figures
    }
    for name in ("leg_angle", "shield_angle"):  # These have no limit, but must be seen.
        results[name] = "pass" if figures[f"{name}_deg"] else "unknown"
    return Support(
        number=number,
        status=_worst_status(results.values()),
        faults=[name for name, status in results.items() if status == "fail"],
        unknown=[name for name, status in results.items() if status == "unknown"],
        advanced=advanced,
        figures=figures,
    )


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

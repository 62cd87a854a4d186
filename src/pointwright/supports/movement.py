"""Comparing a survey with an earlier survey of the same face, support by support."""

from dataclasses import replace

import numpy as np

from pointwright.errors import DataError
from pointwright.supports.checks import MM_PER_M
from pointwright.supports.measurement import Measurement
from pointwright.supports.points import ScanTransform
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import POSTURE_COLUMNS, CheckedFace, Support

# The columns that a comparison adds, with their titles in the report.
CHANGES = {
    "moved_forward_mm": "Towards the coal",
    "moved_left_mm": "To the left",
    "moved_up_mm": "Canopy up",
    "height_change_mm": "Height",
    "canopy_pitch_change_deg": "Canopy pitch",
    "canopy_roll_change_deg": "Canopy roll",
    "leg_angle_change_deg": "Leg angle",
    "shield_angle_change_deg": "Shield angle",
}

_SIGNIFICANT_SDS = 4  # High, because a face has about a thousand values that could seem changed.
_HEADING_SD_RAD = 0.003  # The error of the face's direction.

# Larger moves towards the coal mean that the two surveys are in different coordinates.
_MAX_ADVANCE_M = 500.0
_MAX_ADVANCE_SPREAD_M = 2  # Between the supports of a short face.
_MAX_ADVANCE_SPREAD_PER_SUPPORT_M = 0.05  # A long face may also turn.

# Moves along the face, in centre distances, show whether the numbers still match.
_REVERSED_SLOPE = 2  # If the numbering was reversed, the move grows by this with each number.
_REVERSED_SLOPE_TOLERANCE = 0.1
_MAX_CREEP_CENTRES = 0.5  # After a smaller move, each support is still nearest its old position.
_MAX_CREEP_SCATTER_CENTRES = 0.25
_WHOLE_SLIP_TOLERANCE_CENTRES = 0.2  # A move this near a whole number is a slip of the numbers.


def significant_changes(support: Support) -> dict[str, Measurement]:
    """Return the changes of a support that are too large to be the noise of two surveys."""
    changes = {name: support.figures.get(name, Measurement()) for name in CHANGES}
    return {
        name: change
        for name, change in changes.items()
        if abs(change.value) > _SIGNIFICANT_SDS * change.sd
    }


def compare_surveys(
    face: CheckedFace, earlier: dict[int, Support], sheet: Sheet, transform: ScanTransform
) -> CheckedFace:
    """Return the face with the `CHANGES` of each support since the earlier one of its number.

    Raises:
        DataError: if the two surveys do not number the supports in the same way.
    """
    survey = face.survey
    if not any(support.number in earlier for support in survey.supports):
        raise DataError("the earlier survey has none of its support numbers; see `first_number=`")
    absent = Support(number=0, status="unknown", faults=[], unknown=[], advanced=None, figures={})
    matches = [(support, earlier.get(support.number, absent)) for support in survey.supports]
    shifts = [_measure_shift(now, before, face.frame, transform) for now, before in matches]
    notes = list(survey.notes)
    if not _positions_are_comparable(face, shifts, sheet):
        shifts = [[Measurement()] * 3] * len(matches)
        notes.append("The two surveys are not in the same coordinates, so places are not compared.")
    supports = [
        _add_changes(now, before, shift)
        for (now, before), shift in zip(matches, shifts, strict=True)
    ]
    return face._replace(survey=replace(survey, supports=supports, notes=notes))


def _subtract_column(now: Support, before: Support, column: str) -> Measurement:
    return now.figures[column] - before.figures.get(column, Measurement())


def _add_changes(now: Support, before: Support, shift: list[Measurement]) -> Support:
    """Return the support with its shift and its changes of height and angles as new columns."""
    height, *angles = (_subtract_column(now, before, name) for name in POSTURE_COLUMNS[3:])
    lengths = [length.scale(MM_PER_M) for length in (*shift, height)]
    changes = dict(zip(CHANGES, [*lengths, *angles], strict=True))
    return replace(now, figures=now.figures | changes)


def _measure_shift(
    now: Support, before: Support, frame: np.ndarray, transform: ScanTransform
) -> list[Measurement]:
    """Return the metres that a support has moved towards the coal, to the left and up."""
    ends, starts = (
        transform.position_to_upright([one.figures.get(axis, Measurement()) for axis in "xyz"])
        for one in (now, before)
    )
    moves = [end - start for end, start in zip(ends, starts, strict=True)]
    values, sd = np.array([(move.value, move.sd) for move in moves]).T * transform.metres_per_unit
    # Over a long advance, the error of the face's direction looks like a shift across it.
    heading_error = _HEADING_SD_RAD * (values @ frame[0])
    return [
        Measurement(values @ axis, np.hypot.reduce([*(sd * axis), heading_error])) for axis in frame
    ]


def _positions_are_comparable(
    face: CheckedFace, shifts: list[list[Measurement]], sheet: Sheet
) -> bool:
    """Return whether the shifts are those of one face in one coordinate system.

    Raises:
        DataError: if they show that the numbering was reversed or has slipped.
    """
    numbers = np.array([support.number for support in face.survey.supports])
    moves = np.array([(forward.value, left.value) for forward, left, _ in shifts])
    known = np.isfinite(moves[:, 0])
    if not known.any():
        return True
    numbers = numbers[known]
    forward, left = moves[known].T
    max_spread = _MAX_ADVANCE_SPREAD_M + _MAX_ADVANCE_SPREAD_PER_SUPPORT_M * np.ptp(numbers)
    if np.abs(forward).max() > _MAX_ADVANCE_M or np.ptp(forward) > max_spread:
        return False

    slips = face.direction * left / sheet.centre_distance_m
    slope = np.polyfit(numbers, slips, 1)[0] if np.ptp(numbers) else 0
    if abs(slope - _REVERSED_SLOPE) < _REVERSED_SLOPE_TOLERANCE:
        raise DataError(
            "the earlier survey is numbered from the other end; add or drop `reverse=True`"
        )
    slip = np.median(slips)
    if abs(slip) < _MAX_CREEP_CENTRES:
        return np.median(np.abs(slips - slip)) < _MAX_CREEP_SCATTER_CENTRES
    if abs(slip - round(slip)) < _WHOLE_SLIP_TOLERANCE_CENTRES and abs(slip) < len(face.fitted):
        first = face.survey.supports[0].number
        raise DataError(
            f"its support {first} stands where the earlier survey would have number "
            f"{first + round(slip)}; if they are the same, give that as `first_number=`"
        )
    return False

"""What has moved since an earlier survey of the same face."""

from dataclasses import replace

import numpy as np

from pointwright.errors import DataError
from pointwright.supports.figures import Figure
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import POSTURE_COLUMNS, Judged, Placement, Support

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
_CLEAR = 4
"""Standard deviations from which a change counts. A face has a thousand chances to seem moved."""
_FARTHEST_ADVANCE = 500.0
_HEADING_SD = 0.003


def clear_changes(support: Support) -> dict[str, Figure]:
    """The changes that are too large to be the noise of two surveys."""
    changes = {name: support.figures.get(name, Figure()) for name in CHANGES}
    return {name: one for name, one in changes.items() if abs(one.value) > _CLEAR * one.sd}


def compared(
    judged: Judged, earlier: dict[int, Support], sheet: Sheet, placement: Placement
) -> Judged:
    """With each support's changes since the earlier one of its number."""
    survey = judged.survey
    if not any(support.number in earlier for support in survey.supports):
        raise DataError("the earlier survey has none of its support numbers; see --first-number")
    blank = Support(0, "unknown", [], [], None, {})
    pairs = [(support, earlier.get(support.number, blank)) for support in survey.supports]
    shifts = [_shift(now, then, judged.frame, placement) for now, then in pairs]
    notes = list(survey.notes)
    if not _same_ground(judged, shifts, sheet):
        shifts = [[Figure()] * 3] * len(pairs)
        notes.append("The two surveys are not in the same coordinates, so places are not compared.")
    supports = [_with_changes(*pair, shift) for pair, shift in zip(pairs, shifts, strict=True)]
    return judged._replace(survey=replace(survey, supports=supports, notes=notes))


def _with_changes(now: Support, then: Support, shift: list[Figure]) -> Support:
    height, *angles = (
        now.figures[name] - then.figures.get(name, Figure()) for name in POSTURE_COLUMNS[3:]
    )
    changes = [*(length.scaled(1000) for length in (*shift, height)), *angles]
    return replace(now, figures=now.figures | dict(zip(CHANGES, changes, strict=True)))


def _shift(now: Support, then: Support, frame: np.ndarray, placement: Placement) -> list[Figure]:
    """Metres towards the coal, to the left and away from the floor."""
    moves = [now.figures[axis] - then.figures.get(axis, Figure()) for axis in "xyz"]
    values, sd = np.array([(move.value, move.sd) for move in moves]).T * placement.metres_per_unit
    # Over a long advance, the error of the face's direction shows as a shift across it.
    slack = _HEADING_SD * (values @ frame[0])
    return [Figure(values @ way, np.hypot.reduce([*(sd * way), slack])) for way in frame]


def _same_ground(judged: Judged, shifts: list[list[Figure]], sheet: Sheet) -> bool:
    """Whether places can be compared. Stops if they show that the numbering has changed."""
    numbers = np.array([support.number for support in judged.survey.supports])
    moves = np.array([(forward.value, left.value) for forward, left, _ in shifts])
    known = np.isfinite(moves[:, 0])
    if not known.any():
        return True
    numbers, (forward, left) = numbers[known], moves[known].T
    places = judged.sense * left / sheet.centre_distance_m
    if np.abs(forward).max() > _FARTHEST_ADVANCE or np.ptp(forward) > 2 + 0.05 * np.ptp(numbers):
        return False
    if np.ptp(numbers) and abs(np.polyfit(numbers, places, 1)[0] - 2) < 0.1:
        raise DataError("the earlier survey is numbered from the other end; add or drop --reverse")
    slip = np.median(places)
    if abs(slip) < 0.5:
        return np.median(np.abs(places - slip)) < 0.25
    if abs(slip - round(slip)) < 0.2 and abs(slip) < len(judged.fitted):
        first = judged.survey.supports[0].number
        raise DataError(
            f"its support {first} stands where the earlier survey would have number "
            f"{first + round(slip)}; if they are the same, give that as --first-number"
        )
    return False

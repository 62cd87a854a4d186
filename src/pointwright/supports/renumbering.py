"""Checking that two surveys give the same numbers to the same supports.

Supports look alike, so numbers that have slipped by one look like a shift of the coordinates along
the face, and reversed numbers like a half turn. But supports that have not been set anew keep their
angles, which differ a little from each to the next and do not depend on the coordinates.
"""

from collections.abc import Mapping

import numpy as np

from pointwright.errors import DataError
from pointwright.supports.common_motion import MIN_SUPPORTS, SIGNIFICANT_SDS, FaceMotion
from pointwright.supports.measurement import Measurement
from pointwright.supports.survey import POSTURE_COLUMNS, CheckedFace, Support

_ANGLES = POSTURE_COLUMNS[4:]
# Mean squares of the angles' differences, in deviations.
_MAX_MATCH_COST = 2
_MIN_MISMATCH_COST = 4
_CHANCE_SDS = 3.6  # The logarithm of a ratio of two such costs has a deviation of 2 / √count.
_MAX_NUMBER_SPAN = 4000
_MIN_MIRRORED_SLOPE = 0.1  # Twice a dip of 3°, which no error of levelling gives.

# Within these bounds, positions are taken to share their coordinates.
_ADVANCE_RANGE_M = (-1.2, 3.0)
_MAX_RISE_M = 0.3
_MAX_TURN_RAD = np.radians(3)
_WHOLE_SLIP_TOLERANCE_CENTRES = 0.2

_REVERSED = "the earlier survey is numbered from the other end; add or drop `reverse=True`"


def check_numbering(
    face: CheckedFace, earlier: Mapping[int, Support], motion: FaceMotion | None, centres_m: float
) -> None:
    """Raise `DataError` with the remedy if angles or positions show another numbering."""
    now = {support.number: support for support in face.survey.supports}
    first = min(now)
    costs = _compare_angles(now, earlier)
    (best_sign, best_slip), best = min(costs.items(), key=lambda one: one[1], default=((1, 0), 99))
    if best < _MAX_MATCH_COST:
        own = costs.get((1, 0))
        # With no numbers in common, a rival stands in for them, to show that the angles tell.
        rival = min(
            (cost for key, cost in costs.items() if key != (best_sign, best_slip)), default=0
        )
        count = len(_ANGLES) * min(len(now), len(earlier))
        bar = max(_MIN_MISMATCH_COST, best * np.exp(2 * _CHANCE_SDS / np.sqrt(count)))
        if (best_sign, best_slip) == (1, 0):
            if rival > max(_MAX_MATCH_COST, 2 * best):
                return
        elif (rival if own is None else own) > bar:
            raise DataError(_REVERSED if best_sign < 0 else _describe_slip(first, best_slip))
    if not now.keys() & earlier.keys():
        raise DataError("the earlier survey has none of its support numbers; see `first_number=`")

    if motion is None:
        return
    # On a seam that dips along the face, the wrong end would have to be the higher one.
    mirrored = np.sin(2 * np.arcsin(face.frame[1, 2]))
    if abs(mirrored) > _MIN_MIRRORED_SLOPE and abs(motion.up.slope / mirrored - 1) < 0.25:
        raise DataError(_REVERSED)
    if abs(motion.up.level) > _MAX_RISE_M:
        return
    slip = face.direction * motion.left.level / centres_m
    is_whole = abs(slip - round(slip)) < _WHOLE_SLIP_TOLERANCE_CENTRES
    is_near = _ADVANCE_RANGE_M[0] < motion.forward.level < _ADVANCE_RANGE_M[1]
    if is_whole and is_near and abs(slip) < max(len(now), len(earlier)):
        if abs(motion.turn) > np.pi - _MAX_TURN_RAD:
            raise DataError(_REVERSED)
        if abs(motion.turn) < _MAX_TURN_RAD and round(slip):
            raise DataError(_describe_slip(first, round(slip)))


def _describe_slip(first: int, slip: int) -> str:
    return (
        f"its support {first} stands where the earlier survey would have number "
        f"{first + slip}; if they are the same, give that as `first_number=`"
    )


def _compare_angles(
    now: Mapping[int, Support], earlier: Mapping[int, Support]
) -> dict[tuple[int, int], float]:
    """Return how badly the angles agree for each (sign, slip) that pairs enough supports.

    Support n is paired with the earlier n + slip, after reversing the numbers if the sign is -1.
    """
    if max(earlier) - min(earlier) > _MAX_NUMBER_SPAN:
        return {}
    ours, theirs = _tabulate_angles(now), _tabulate_angles(earlier)
    seen = min(np.isfinite(table[..., 0]).sum() for table in (ours, theirs))
    least = max(3 * MIN_SUPPORTS, seen / 2)
    costs = {}
    for sign in (1, -1):
        for start in range(1 - len(ours), len(theirs)):
            own, other = ours[::sign][max(-start, 0) :], theirs[max(start, 0) :]
            own, other = own[: len(other)], other[: len(own)]
            squares = (own[..., 0] - other[..., 0]) ** 2 / (own[..., 1] ** 2 + other[..., 1] ** 2)
            squares = squares[np.isfinite(squares)].clip(max=SIGNIFICANT_SDS**2)
            if len(squares) >= least:
                costs[sign, min(earlier) + start - min(now)] = float(squares.mean())
    return costs


def _tabulate_angles(supports: Mapping[int, Support]) -> np.ndarray:
    """Return the (N, 4, 2) values and deviations of the angles, for each number in the range."""
    table = np.full((max(supports) - min(supports) + 1, len(_ANGLES), 2), np.nan)
    for number, row in zip(supports, np.array(list(supports)) - min(supports), strict=True):
        angles = [supports[number].figures.get(name, Measurement()) for name in _ANGLES]
        table[row] = [(angle.value, angle.sd) for angle in angles]
    return table

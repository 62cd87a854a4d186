"""Which legs belong to one support.

The gap between two supports' legs is often the same as that between one support's, so distance
cannot tell. Legs that belong together are parallel, level with each other, and under one plate.
"""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.fits import unit
from pointwright.supports.legs import RANGE_NOISE
from pointwright.supports.parts import CANOPY, FacePoints
from pointwright.supports.plates import CORE, Pose, flattest, rough_canopy
from pointwright.supports.sheet import Sheet

_MOST_AGAINST = 4.0
_CLEAR_LEAD = 2.0


class Stand(NamedTuple):
    """The legs of one support: its front pair from right to left, or one of them."""

    legs: tuple[Cylinder, ...]
    foot: np.ndarray
    """The lowest place seen midway between the legs."""
    top: np.ndarray
    axis: np.ndarray
    left: np.ndarray
    rear: tuple[Cylinder, ...] = ()
    canopy: Pose | None = None


def end_of(leg: Cylinder, end: int) -> np.ndarray:
    return leg.centre + leg.ends[end] * leg.axis


def likely_pairs(legs: list[Cylinder], frame: np.ndarray, sheet: Sheet) -> list[Stand]:
    """Every two legs that could be one support's, from right to left."""
    along = np.array([end_of(leg, 0) @ frame[1] for leg in legs])
    order = np.argsort(along)
    reach = along[order, None] + np.array([0.5, 1.5]) * sheet.leg_spacing_m
    pairs = [
        _pair(legs[right], legs[left], frame[0], sheet)
        for right, (first, last) in zip(order, np.searchsorted(along[order], reach), strict=True)
        for left in order[first:last]
    ]
    return sorted(filter(None, pairs), key=lambda pair: pair.foot @ frame[1])


def _differences(right: Cylinder, left: Cylinder) -> tuple[np.ndarray, float, float, float]:
    """The offset between the axes and its deviation, and the angle between them and its."""
    axis, middle = unit(right.axis + left.axis), (right.centre + left.centre) / 2
    reaches = [(leg, (middle - leg.centre) @ axis) for leg in (right, left)]
    start, end = (leg.centre + reach * leg.axis for leg, reach in reaches)
    shift = sum(np.trace(leg.covariance_at(reach)) for leg, reach in reaches)
    tilt = sum(np.trace(leg.covariance[2:, 2:]) for leg in (right, left))
    twist = float(np.linalg.norm(right.axis - left.axis))
    return end - start, float(np.sqrt(shift)), twist, float(np.sqrt(tilt))


def _pair(right: Cylinder, left: Cylinder, forward: np.ndarray, sheet: Sheet) -> Stand | None:
    offset, shift, twist, tilt = _differences(right, left)
    if (
        abs(np.linalg.norm(offset) - sheet.leg_spacing_m) > 0.05 + 3 * shift
        or abs(offset @ forward) > 0.2 * sheet.leg_spacing_m + 2 * shift
        or twist > 0.06 + 3 * tilt
    ):
        return None
    axis, middle = unit(right.axis + left.axis), (right.centre + left.centre) / 2
    ends = [(end_of(leg, end) - middle) @ axis for leg in (right, left) for end in (0, -1)]
    foot, top = middle + min(ends) * axis, middle + max(ends) * axis
    return Stand((right, left), foot, top, axis, unit(offset))


def front_pairs(pairs: list[Stand], frame: np.ndarray) -> list[Stand]:
    """The pairs with none ahead of them, each with the one behind it, if there is one."""
    tops = np.array([pair.top for pair in pairs]).reshape(-1, 3) @ frame.T
    fronts = []
    for pair, top in zip(pairs, tops, strict=True):
        ahead, aside = tops[:, 0] - top[0], np.abs(tops[:, 1] - top[1])
        in_line = (aside < 0.25) & (np.abs(ahead) > 0.3) & (np.abs(ahead) < 3)
        behind = np.flatnonzero(in_line & (ahead < 0))
        if not (in_line & (ahead > 0)).any():
            fronts.append(pair._replace(rear=pairs[behind[0]].legs if len(behind) else ()))
    return fronts


def choose_pairs(
    pairs: list[Stand], face: FacePoints, left: np.ndarray, sheet: Sheet
) -> list[Stand]:
    """The pairs that are supports; none, if the scan does not settle which those are."""
    pairs = [
        pair._replace(canopy=rough_canopy(face, pair.top, pair.axis, pair.left, sheet))
        for pair in pairs
    ]
    places = np.array([pair.foot @ left for pair in pairs]) / sheet.centre_distance_m
    evidence = np.array([_of_legs(p, left, sheet) + _of_canopy(p, face, sheet) for p in pairs])
    surest = _best_row(places, evidence)
    if not len(surest):
        return []
    nearest = places[surest][np.abs(places[:, None] - places[surest]).argmin(axis=1)]
    in_step = _off_beat(places - nearest) < 0.3
    rival = _best_row(places, np.where(in_step, -np.inf, evidence))
    if evidence[surest].sum() < evidence[rival].sum() + _CLEAR_LEAD:
        return []
    chosen = _best_row(places, np.where(in_step, evidence + 10 * _MOST_AGAINST, -np.inf))
    return [pairs[index] for index in chosen] if evidence[chosen].sum() > 0 else []


def _off_beat(gaps: np.ndarray) -> np.ndarray:
    return np.abs(gaps - np.round(gaps))


def _best_row(places: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """The rows of most worth in all, among those that stand about whole numbers apart."""
    totals, before = worth.astype(float), np.full(len(places), -1)
    for index in range(1, len(places)):
        gaps = places[index] - places[:index]
        cost = np.where(gaps < 0.65, np.inf, 5 * _MOST_AGAINST * (_off_beat(gaps) > 0.33))
        # Over a long gap, small differences from the nominal distance add up.
        earlier = totals[:index] - np.where(gaps > 8, 0, cost)
        if earlier.max() > 0:
            before[index] = earlier.argmax()
            totals[index] += earlier.max()
    row = [int(totals.argmax())] if totals.max(initial=0) > 0 else []
    while row and before[row[-1]] >= 0:
        row.append(before[row[-1]])
    return np.array(row[::-1], int)


def _odds(difference: float, within: float, between: float, usual: float = 0.0) -> float:
    """Log odds that a difference is one support's.

    It spreads by `within` about 0 in one support, and by `between` more about `usual` in two.
    """
    wider = np.hypot(within, between)
    odds = (
        np.log(wider / within)
        + ((difference - usual) ** 2 / wider**2 - difference**2 / within**2) / 2
    )
    return float(np.clip(odds, -_MOST_AGAINST, _MOST_AGAINST))


def _of_legs(pair: Stand, left: np.ndarray, sheet: Sheet) -> float:
    offset, shift, twist, tilt = _differences(*pair.legs)
    spacing_error = float(np.linalg.norm(offset)) - sheet.leg_spacing_m
    stagger = offset @ unit(np.cross(left, pair.axis))
    return (
        _odds(
            spacing_error,
            np.hypot(shift, 0.008),
            0.04,
            sheet.centre_distance_m - 2 * sheet.leg_spacing_m,
        )
        + _odds(stagger, np.hypot(shift, 0.02), 0.04)
        + _odds(twist, np.hypot(tilt, 0.005), 0.025)
    )


def _of_canopy(pair: Stand, face: FacePoints, sheet: Sheet) -> float:
    """One canopy is level across its middle and ends in gaps; two have the gap in the middle."""
    if pair.canopy is None:
        return 0.0
    half = sheet.centre_distance_m / 2
    points = face.around(*pair.canopy, 2 * half).within(half + 0.1, *CORE).of(CANOPY)
    points = points[np.abs(points[:, 2]) < 0.4]
    sideways = points[:, 1]
    sides = (points[np.abs(sideways - side * half / 2) < half / 2 - 0.12] for side in (-1, 1))
    halves = [flattest(side, (0.3, 0.3), face.noise) for side in sides]
    if halves[0] is None or halves[1] is None:
        return 0.0
    differences = halves[0].coefficients - halves[1].coefficients
    doubts = np.sqrt(np.diag(halves[0].covariance + halves[1].covariance))
    # Either half's fit may have taken a rib, so neither test counts much against a pair.
    odds = sum(
        max(_odds(differences[at], np.hypot(doubts[at], within), between), -2)
        for at, within, between in ((0, 0.008, 0.05), (1, 0.005, 0.03))
    )
    level = np.abs(np.where(sideways < 0, halves[0].above(points), halves[1].above(points)))
    aside = np.abs(sideways[level < RANGE_NOISE])
    middle, edges = (aside < 0.05).sum(), (np.abs(aside - half) < 0.05).sum() / 2
    return odds + 2 * float(np.clip(np.log((middle + 5) / (edges + 5)), -1.5, 1.5))

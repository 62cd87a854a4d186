"""Deciding which two legs belong to one support.

The gap between two supports' legs is often the same as that between one support's legs, so
distance cannot decide. Legs that belong together are parallel, level with each other and under
one plate. Each candidate pair gets log odds from these signs, and dynamic programming finds the
best chain of pairs. A "centre" as a unit is the sheet's centre distance.
"""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.transforms import normalise
from pointwright.supports.legs import axis_variance, leg_foot, leg_top
from pointwright.supports.plates import estimate_canopy_frame, fit_plate_between_ribs
from pointwright.supports.points import CANOPY, MAX_RANGE_NOISE_M, FacePoints, LocalFrame
from pointwright.supports.quality import ScanQuality
from pointwright.supports.sheet import Sheet
from pointwright.supports.underside import CORE_M

# Which two legs are a candidate pair. The bounds are loose, and each grows with the fits' errors.
_SEARCH_RANGE_SPACINGS = (0.5, 1.5)  # Along the face, in units of the sheet's leg spacing.
_MAX_SPACING_ERROR_M = 0.05
_MAX_SPACING_ERROR_SDS = 3
_MAX_STAGGER_SPACINGS = 0.3  # One leg ahead of the other: a support turned by about 17 degrees.
_MAX_STAGGER_SDS = 2
_MAX_TWIST_RAD = 0.06  # Between the two axes.
_MAX_TWIST_SDS = 3

# Where the rear pair of a four-leg support stands from the front pair.
_REAR_PAIR_ASIDE_M = 0.25
_REAR_PAIR_BEHIND_M = (0.3, 3)

# The chain of pairs.
_MAX_LOG_ODDS = 4.0  # Of one sign, so that one bad fit cannot decide.
_MIN_LEAD_LOG_ODDS = 2.0  # Over the other way to pair the legs. With less, nothing is paired.
_MAX_PHASE_ERROR_CENTRES = 0.3  # A pair that is farther off the best chain is of the other way.
_MIN_GAP_CENTRES = 0.65  # Two supports cannot stand closer.
_MAX_GAP_ERROR_CENTRES = 0.33  # A gap that is farther from a whole number is penalised.
_GAP_PENALTY = 5 * _MAX_LOG_ODDS  # More than the evidence of one pair can make up for.
_LONG_GAP_CENTRES = 8  # Over a longer gap small errors add up, so it is not penalised.
_DRIFT_WEIGHT = 0.25  # Drift may bring the legs of two supports to the spacing of one's.
_IN_PHASE_BONUS = 10 * _MAX_LOG_ODDS  # Keeps a pair of weak evidence once the phase is known.


class _Spread(NamedTuple):
    """The standard deviations of a difference between two legs, or two halves of a canopy."""

    one_support: float
    two_supports: float
    """What is added if the two belong to different supports."""


_SPACING_SPREAD_M = _Spread(0.008, 0.04)
_STAGGER_SPREAD_M = _Spread(0.02, 0.04)
_TWIST_SPREAD_RAD = _Spread(0.005, 0.025)
_CANOPY_LEVEL_SPREAD_M = _Spread(0.008, 0.05)
_CANOPY_SLOPE_SPREAD = _Spread(0.005, 0.03)

# The evidence of the canopy above a pair.
_CANOPY_MARGIN_M = 0.1  # Beyond half a centre distance, to take in the gap at each side.
_CANOPY_BAND_M = 0.4  # Above and below the rough underside.
_HALF_MARGIN_M = 0.12  # Keeps the side plates and the gaps out of the fit of each half.
_MAX_HALF_SLOPES = (0.3, 0.3)  # Loose, because the halves may belong to different supports.
_MIN_HALF_LOG_ODDS = -2  # The fit of a half may have taken a rib, so it counts little against.
_GAP_HALF_WIDTH_M = 0.05  # Of the strips in which a gap between two canopies is looked for.
_GAP_PRIOR_POINTS = 5  # Added to both counts, so that a few points say little.
_MAX_GAP_LOG_RATIO = 1.5
_GAP_WEIGHT = 2  # Log odds for each unit of the counts' log ratio.


class LegPair(NamedTuple):
    """The front legs of one support, and the line midway between them."""

    legs: tuple[Cylinder, ...]
    """The right leg and the left leg, or only one if the other is hidden."""
    foot: np.ndarray
    """The lowest point of the midway line that the scan shows."""
    top: np.ndarray
    """The highest such point."""
    axis: np.ndarray
    left: np.ndarray
    """The unit direction from the right leg to the left leg."""
    rear: tuple[Cylinder, ...] = ()
    """The rear legs of a four-leg support."""
    canopy: LocalFrame | None = None
    """A first estimate of the canopy's underside, with its origin on the midway line."""


class _AxisDifference(NamedTuple):
    """How the axes of two legs differ, at the height midway between their centres."""

    offset: np.ndarray
    offset_sd: float
    twist: float
    """The angle between the axes, in radians."""
    twist_sd: float


def find_candidate_pairs(legs: list[Cylinder], frame: np.ndarray, sheet: Sheet) -> list[LegPair]:
    """Return every two legs that could belong to one support, from right to left."""
    along = np.array([leg_foot(leg) @ frame[1] for leg in legs])
    order = np.argsort(along)
    bounds = along[order, None] + np.array(_SEARCH_RANGE_SPACINGS) * sheet.leg_spacing_m
    partners = np.searchsorted(along[order], bounds)
    pairs = [
        make_pair(legs[right], legs[left], frame[0], sheet.leg_spacing_m)
        for right, (first, last) in zip(order, partners, strict=True)
        for left in order[first:last]
    ]
    return sorted(filter(None, pairs), key=lambda pair: pair.foot @ frame[1])


def keep_front_pairs(pairs: list[LegPair], frame: np.ndarray) -> list[LegPair]:
    """Return the pairs that have no pair ahead of them. A pair behind one becomes its `rear`."""
    tops = np.array([pair.top for pair in pairs]).reshape(-1, 3) @ frame.T
    nearest, farthest = _REAR_PAIR_BEHIND_M
    fronts = []
    for pair, top in zip(pairs, tops, strict=True):
        ahead = tops[:, 0] - top[0]
        in_line = np.abs(tops[:, 1] - top[1]) < _REAR_PAIR_ASIDE_M
        in_line &= (np.abs(ahead) > nearest) & (np.abs(ahead) < farthest)
        for other in np.flatnonzero(in_line):  # No leg is both a front leg and a rear one.
            in_line[other] = {*map(id, pair.legs)}.isdisjoint(map(id, pairs[other].legs))
        behind = np.flatnonzero(in_line & (ahead < 0))
        if not (in_line & (ahead > 0)).any():
            fronts.append(pair._replace(rear=pairs[behind[0]].legs if len(behind) else ()))
    return fronts


def choose_pairs(
    candidates: list[LegPair],
    points: FacePoints,
    left: np.ndarray,
    sheet: Sheet,
    quality: ScanQuality,
) -> list[LegPair]:
    """Return the candidates that are supports, each with a first estimate of its canopy.

    The best chain sets the phase of the row. The result is empty unless that chain clearly beats
    the best chain of the pairs that are out of phase with it.
    """
    pairs = [
        pair._replace(canopy=estimate_canopy_frame(points, pair.top, pair.axis, pair.left, sheet))
        for pair in candidates
    ]
    along = np.array([quality.undo_drift(pair.foot) @ left for pair in pairs])
    positions = along / sheet.centre_distance_m
    scores = np.array(
        [_score_legs(pair, left, sheet) + _score_canopy(pair, points, sheet) for pair in pairs]
    )
    scores[["drift" in quality.kinds_at(pair.top) for pair in pairs]] *= _DRIFT_WEIGHT
    best = _find_best_chain(positions, scores)
    if not len(best):
        return []
    nearest = positions[best][np.abs(positions[:, None] - positions[best]).argmin(axis=1)]
    in_phase = _distance_to_integer(positions - nearest) < _MAX_PHASE_ERROR_CENTRES
    rival = _find_best_chain(positions, np.where(in_phase, -np.inf, scores))
    if scores[best].sum() < scores[rival].sum() + _MIN_LEAD_LOG_ODDS:
        return []
    chosen = _find_best_chain(positions, np.where(in_phase, scores + _IN_PHASE_BONUS, -np.inf))
    return [pairs[index] for index in chosen] if scores[chosen].sum() > 0 else []


def _compare_axes(right: Cylinder, left: Cylinder) -> _AxisDifference:
    axis = normalise(right.axis + left.axis)
    middle = (right.centre + left.centre) / 2
    reaches = [(leg, (middle - leg.centre) @ axis) for leg in (right, left)]
    start, end = (leg.centre + reach * leg.axis for leg, reach in reaches)
    offset_variance = sum(np.trace(leg.covariance_at(reach)) for leg, reach in reaches)
    return _AxisDifference(
        offset=end - start,
        offset_sd=float(np.sqrt(offset_variance)),
        twist=float(np.linalg.norm(right.axis - left.axis)),
        twist_sd=float(np.sqrt(axis_variance(right) + axis_variance(left))),
    )


def measure_leg_spacing(right: Cylinder, left: Cylinder) -> tuple[float, float]:
    """Return the distance between the axes of two legs, and its deviation."""
    difference = _compare_axes(right, left)
    return float(np.linalg.norm(difference.offset)), difference.offset_sd


def make_pair(
    right: Cylinder, left: Cylinder, forward: np.ndarray, spacing: float | None
) -> LegPair | None:
    """Return two legs as a pair, or None if they cannot be a support's with this or any spacing."""
    offset, offset_sd, twist, twist_sd = _compare_axes(right, left)
    distance = float(np.linalg.norm(offset))
    spacing = spacing or distance
    if (
        abs(distance - spacing) > _MAX_SPACING_ERROR_M + _MAX_SPACING_ERROR_SDS * offset_sd
        or abs(offset @ forward) > _MAX_STAGGER_SPACINGS * spacing + _MAX_STAGGER_SDS * offset_sd
        or twist > _MAX_TWIST_RAD + _MAX_TWIST_SDS * twist_sd
    ):
        return None
    axis = normalise(right.axis + left.axis)
    middle = (right.centre + left.centre) / 2
    ends = [leg_foot(right), leg_top(right), leg_foot(left), leg_top(left)]
    heights = [(end - middle) @ axis for end in ends]
    foot = middle + min(heights) * axis
    top = middle + max(heights) * axis
    return LegPair((right, left), foot, top, axis, normalise(offset))


def _distance_to_integer(values: np.ndarray) -> np.ndarray:
    return np.abs(values - np.round(values))


def _find_best_chain(positions: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the indices of the chain with the highest total score, by dynamic programming.

    The rising `positions` are in centre distances. Those of a chain are about whole numbers apart.
    """
    totals = scores.astype(float)
    previous = np.full(len(positions), -1)
    for index in range(1, len(positions)):
        gaps = positions[index] - positions[:index]
        penalties = np.where(_distance_to_integer(gaps) > _MAX_GAP_ERROR_CENTRES, _GAP_PENALTY, 0.0)
        penalties[gaps < _MIN_GAP_CENTRES] = np.inf
        penalties[gaps > _LONG_GAP_CENTRES] = 0
        earlier = totals[:index] - penalties
        if earlier.max() > 0:
            previous[index] = earlier.argmax()
            totals[index] += earlier.max()
    chain = [int(totals.argmax())] if totals.max(initial=0) > 0 else []
    while chain and previous[chain[-1]] >= 0:
        chain.append(previous[chain[-1]])
    return np.array(chain[::-1], int)


def _log_odds(difference: float, sd: float, spread: _Spread, mean_of_two: float = 0.0) -> float:
    """Return the log odds that a difference, measured to `sd`, is within one support.

    This is the likelihood ratio of two normal distributions: a narrow one about 0 for one support,
    and a wider one about `mean_of_two` for two supports.
    """
    narrow = np.hypot(sd, spread.one_support)
    wide = np.hypot(narrow, spread.two_supports)
    squares = (difference - mean_of_two) ** 2 / wide**2 - difference**2 / narrow**2
    return float(np.clip(np.log(wide / narrow) + squares / 2, -_MAX_LOG_ODDS, _MAX_LOG_ODDS))


def _score_legs(pair: LegPair, left: np.ndarray, sheet: Sheet) -> float:
    """Return the log odds of a pair, from the spacing, stagger and twist of its legs."""
    offset, offset_sd, twist, twist_sd = _compare_axes(*pair.legs)
    spacing_error = float(np.linalg.norm(offset)) - sheet.leg_spacing_m
    error_between_supports = sheet.centre_distance_m - 2 * sheet.leg_spacing_m
    stagger = offset @ normalise(np.cross(left, pair.axis))
    return (
        _log_odds(spacing_error, offset_sd, _SPACING_SPREAD_M, error_between_supports)
        + _log_odds(stagger, offset_sd, _STAGGER_SPREAD_M)
        + _log_odds(twist, twist_sd, _TWIST_SPREAD_RAD)
    )


def _score_canopy(pair: LegPair, points: FacePoints, sheet: Sheet) -> float:
    """Return the log odds of a pair, from the canopy above it.

    One canopy has two halves in one plane, and a gap at each side. Two canopies have the gap in
    the middle.
    """
    if pair.canopy is None:
        return 0.0
    half = sheet.centre_distance_m / 2
    near = points.slice_around(pair.canopy, sheet.centre_distance_m)
    xyz = near.crop(*CORE_M, half_width=half + _CANOPY_MARGIN_M).xyz_of(CANOPY)
    xyz = xyz[np.abs(xyz[:, 2]) < _CANOPY_BAND_M]
    y = xyz[:, 1]
    halves = (xyz[np.abs(y - side * half / 2) < half / 2 - _HALF_MARGIN_M] for side in (-1, 1))
    right, left = (fit_plate_between_ribs(one, _MAX_HALF_SLOPES, points.noise) for one in halves)
    if right is None or left is None:
        return 0.0

    level, slope, _ = right.coefficients - left.coefficients
    level_sd, slope_sd, _ = np.sqrt(np.diag(right.covariance + left.covariance))
    level_odds = max(_log_odds(level, level_sd, _CANOPY_LEVEL_SPREAD_M), _MIN_HALF_LOG_ODDS)
    slope_odds = max(_log_odds(slope, slope_sd, _CANOPY_SLOPE_SPREAD), _MIN_HALF_LOG_ODDS)

    residuals = np.abs(np.where(y < 0, right.above(xyz), left.above(xyz)))
    aside = np.abs(y[residuals < MAX_RANGE_NOISE_M])
    in_middle = (aside < _GAP_HALF_WIDTH_M).sum()
    at_each_edge = (np.abs(aside - half) < _GAP_HALF_WIDTH_M).sum() / 2
    log_ratio = np.log((in_middle + _GAP_PRIOR_POINTS) / (at_each_edge + _GAP_PRIOR_POINTS))
    gap_odds = _GAP_WEIGHT * float(np.clip(log_ratio, -_MAX_GAP_LOG_RATIO, _MAX_GAP_LOG_RATIO))
    return level_odds + slope_odds + gap_odds

"""Finding where a scan's poses have slipped along the face, from the places of its legs.

However the legs pair up, the span from each to the next but one is a centre distance. The supports
are tied to the conveyor's pans, so the spans cannot run off one way over a stretch, and the steel
between a support's two legs cannot stretch. A scan that shows either has drifted. Drift across the
face shows neither, and cannot be told from a bow.
"""

from collections.abc import Iterator

import numpy as np

from pointwright.geometry.cylinders import Cylinder
from pointwright.supports.judging.windows import find_true_runs
from pointwright.supports.legs import leg_top
from pointwright.supports.quality import Slip, Stretch
from pointwright.supports.sheet import Sheet

_SAME_PLACE_CENTRES = 0.25  # A fit that stands nearer along the face is a rear leg, or a copy.
_STRAY_INLIERS_SHARE = 0.25  # Of those of both its neighbours.
_MAX_ERROR_CENTRES = 0.2  # A span that is more wrong has lost a leg, or gained one.
_MIN_ERROR_M = 0.02  # A span that is less wrong ends a stretch.
_MAX_HOLE_CENTRES = 4  # So does a longer hole between spans.
_MAX_SHARE_OF_SPANS = 0.8  # If nearly all spans are alike, that is the face's own spacing.
_MIN_SLIP_M = 0.1
_MIN_STRETCH_M = 0.012  # Of the distance between a support's legs.
_MIN_WITNESSES = 2  # Each support is in two spans.
_MIN_SPANS = 4
_FAULTY_SPANS = 4  # As many as two faults of spacing widen.
_MIN_UNWITNESSED_M = 0.04
_MIN_DEVIATION_M = 0.08
_FADE_CENTRES = 1.2  # It takes in the next support, whose gap may hold part of the drift.


def find_drifting_stretches(
    legs: list[Cylinder], axis: np.ndarray, sheet: Sheet
) -> Iterator[Stretch]:
    """Yield the stretches along `axis` over which the legs' spacing runs off."""
    centre = sheet.centre_distance_m
    places = _locate_front_legs(legs, axis, centre)
    gaps = np.column_stack([np.diff(places)[:-1], np.diff(places)[1:]])
    errors = _measure_span_errors(gaps.sum(axis=1), sheet)
    is_whole = abs(errors) < _MAX_ERROR_CENTRES * centre
    along, gaps, errors = places[1:-1][is_whole], gaps[is_whole], errors[is_whole]
    is_witness = _shows_stretched_steel(gaps, errors / centre, sheet)
    holes = np.flatnonzero(np.diff(along) > _MAX_HOLE_CENTRES * centre) + 1
    for piece in np.split(np.arange(len(along)), holes):
        for sign in (1, -1):
            for run in find_true_runs(sign * errors[piece] > _MIN_ERROR_M, _MIN_SPANS):
                rows = piece[run]
                sizes = sign * errors[rows]
                # Each span stands for half a centre distance.
                start, end = along[rows[[0, -1]]] + (-centre / 4, centre / 4)
                slip = float(sizes.mean() / (centre + sign * sizes.mean()) * (end - start))
                is_clear = is_witness[rows].sum() >= _MIN_WITNESSES or _exceeds_two_faults(sizes)
                is_local = len(rows) <= _MAX_SHARE_OF_SPANS * len(along)
                if is_clear and is_local and slip > _MIN_SLIP_M:
                    fade, error = _FADE_CENTRES * centre, max(sizes.max(), _MIN_DEVIATION_M)
                    slips = (Slip(start, end, sign * slip),)
                    yield Stretch("drift", start - fade, end + fade, error, slip, slips)


def _locate_front_legs(legs: list[Cylinder], axis: np.ndarray, centre: float) -> np.ndarray:
    """Return the rising places of the legs' tops, with only the best fit at each place."""
    tops = np.array([leg_top(leg) @ axis for leg in legs])
    order = np.argsort(tops)
    places, inliers = tops[order], np.array([legs[index].inliers.sum() for index in order])
    firsts, lasts = (
        np.searchsorted(places, places + side * _SAME_PLACE_CENTRES * centre) for side in (-1, 1)
    )
    best = [first + inliers[first:last].argmax() for first, last in zip(firsts, lasts, strict=True)]
    is_best = best == np.arange(len(places))
    places, inliers = places[is_best], inliers[is_best]
    beside = np.pad(inliers, 1)
    return places[inliers > _STRAY_INLIERS_SHARE * np.minimum(beside[:-2], beside[2:])]


def _measure_span_errors(spans: np.ndarray, sheet: Sheet) -> np.ndarray:
    """Return by how much each span is too long. Near the ends, it may be of another type."""
    errors = spans - sheet.centre_distance_m
    from_end = np.minimum(np.arange(len(spans)), np.arange(len(spans))[::-1])
    for other in sheet.other_types:
        # Where two types meet, a span may have any length between theirs.
        shorter, longer = sorted((sheet.centre_distance_m, other.centre_distance_m))
        own = spans - spans.clip(shorter, longer)
        may_be_other = (abs(own) < abs(errors)) & (from_end <= 2 * len(other.numbers))
        errors = np.where(may_be_other, own, errors)
    return errors


def _exceeds_two_faults(errors: np.ndarray) -> bool:
    """Return whether these errors of neighbouring spans are more than two faults could explain."""
    unexplained = np.sort(errors)[:-_FAULTY_SPANS]
    return bool(len(unexplained) > 1 and np.median(unexplained) > _MIN_UNWITNESSED_M)


def _shows_stretched_steel(gaps: np.ndarray, shares: np.ndarray, sheet: Sheet) -> np.ndarray:
    """Return whether one of each span's (N, 2) gaps fits a support only once it is stretched."""
    as_built = abs(gaps - sheet.leg_spacing_m).min(axis=1)
    stretched = abs(gaps - sheet.leg_spacing_m * (1 + shares[:, None])).min(axis=1)
    return np.asarray((as_built > _MIN_STRETCH_M) & (stretched < as_built))

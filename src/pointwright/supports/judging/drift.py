"""Finding where a scan's poses have slipped along the face.

The supports are tied to the conveyor's pans, so their spacing cannot run off one way over a
stretch, and the steel between a support's two legs cannot stretch. A scan that shows either has
drifted. Drift across the face shows neither, and cannot be told from a bow.
"""

import numpy as np

from pointwright.supports.face import FittedFace, FittedSupport
from pointwright.supports.judging.windows import find_true_runs
from pointwright.supports.quality import ScanQuality, Stretch
from pointwright.supports.sheet import Sheet

_MIN_GAP_ERROR_M = 0.025  # A gap that is less wrong ends a stretch.
_MIN_GAPS = 3
_MIN_RUN_OFF_M = 0.1  # Of the gaps without the two worst, plus the median gap.
_MAX_FAULT_M = 0.3  # A gap with hidden supports in it may hold a fault of this size.
_MAX_SHARE_OF_GAPS = 0.8  # If nearly all gaps are alike, that is the face's own spacing.
_MIN_STRETCH_SHARE = 0.02  # Of the distance between a support's legs.
_MIN_STRETCH_SDS = 3
_MIN_WITNESSED_M = 0.1
_MAX_NEIGHBOUR_SLOTS = 12  # A longer gap says too little of any place in it.
_MIN_ERROR_M = 0.08
_FADE_CENTRES = 1.2  # It takes in the next support, whose gap may hold part of the drift.


def add_drift(quality: ScanQuality, face: FittedFace, sheet: Sheet) -> ScanQuality:
    """Return `quality` with the stretches over which the fitted supports' spacing runs off.

    Drift also smears surfaces, so it is joined with a doubled stretch that overlaps it.
    """
    slots = np.flatnonzero([one.pair is not None for one in face.supports])
    if len(slots) <= _MIN_GAPS or not quality.axis.any():
        return quality
    placed = [face.supports[slot] for slot in slots]
    positions = np.array([_locate_head(one) for one in placed])
    spans = np.diff(slots)
    centres = np.array([(one.sheet or sheet).centre_distance_m for one in placed])
    errors = np.diff(positions @ face.frame[1]) - spans * (centres[1:] + centres[:-1]) / 2
    stretches = _measure_stretch_between_legs(placed, sheet)
    along = positions @ quality.axis
    fade = _FADE_CENTRES * sheet.centre_distance_m
    found = []
    for sign in (1, -1):
        is_off = (sign * errors / spans > _MIN_GAP_ERROR_M) & (spans <= _MAX_NEIGHBOUR_SLOTS)
        for run in find_true_runs(is_off, 1):
            gaps = np.repeat(sign * errors[run] / spans[run], spans[run])
            ends = slice(run.start, run.stop + 1)
            witnesses = np.count_nonzero(sign * stretches[ends] > 0)
            is_local = len(gaps) <= _MAX_SHARE_OF_GAPS * spans.sum()
            is_witnessed = witnesses >= 2 and gaps.sum() > _MIN_WITNESSED_M
            if is_local and (is_witnessed or _runs_off(gaps, spans[run])):
                start, end = along[ends].min() - fade, along[ends].max() + fade
                error = max(gaps.max(), _MIN_ERROR_M)
                found.append(Stretch("drift", start, end, float(error), float(gaps.sum())))
    return quality.with_defects(found)


def _locate_head(support: FittedSupport) -> np.ndarray:
    """Return the support's position or, if its canopy is hidden, the top of its legs."""
    assert support.pair
    return support.pair.top if support.posture.position is None else support.posture.position


def _runs_off(gaps: np.ndarray, spans: np.ndarray) -> bool:
    """Return whether these errors, of one sign, are more than a fault or two could explain.

    The errors of sound supports cancel from gap to gap. `spans` has the number of gaps between
    each two measured supports: over a hidden one, a single fault would look like two halves.
    """
    if len(spans) == 1:
        return len(gaps) >= _MIN_GAPS and gaps.sum() > _MAX_FAULT_M
    return len(gaps) >= _MIN_GAPS and np.sort(gaps)[:-2].sum() + np.median(gaps) > _MIN_RUN_OFF_M


def _measure_stretch_between_legs(supports: list[FittedSupport], sheet: Sheet) -> np.ndarray:
    """Return by what share each support's legs are too far apart, or 0 if that is not clear."""
    shares, sds = np.zeros((2, len(supports)))
    for index, one in enumerate(supports):
        if one.pair and len(one.pair.legs) == 2:
            right, left = one.pair.legs
            nominal = (one.sheet or sheet).leg_spacing_m
            shares[index] = abs((left.centre - right.centre) @ one.pair.left) / nominal - 1
            variance = np.trace(left.covariance[:2, :2] + right.covariance[:2, :2])
            sds[index] = np.sqrt(variance) / nominal
    return np.where(abs(shares) > np.maximum(_MIN_STRETCH_SHARE, _MIN_STRETCH_SDS * sds), shares, 0)

"""Finding where a scan shows each surface twice, or smears it.

Steel is solid, so a sound scan shows it as one skin as thick as the range noise. A second pass that
lands aside roughens the legs, and one that lands higher or lower puts one canopy over another.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.sampling import voxel_keys
from pointwright.supports.judging.windows import Windows, find_true_runs
from pointwright.supports.legs import drop_near_legs, leg_top
from pointwright.supports.points import MAX_RANGE_NOISE_M
from pointwright.supports.quality import Stretch
from pointwright.supports.sheet import Sheet

_SOUND_QUANTILE = 0.15  # Of the windows. The best of them show what the sensor can do.
_MIN_WINDOWS = 3  # One leg with a person beside it lies in two.
_MIN_ERROR_M = 0.1  # A fit may take either copy, and small offsets are underestimated.
_FADE_CENTRES = 1.0  # The second pass also saw what lies beyond its ends.

# The legs.
_MAX_OFFSET_M = 0.4
_ROUGHNESS_QUANTILE = 0.75  # Valves and hoses that are labelled as leg stay above it.
_ROUGH_OF_SOUND = 1.45
_DEPTH_QUANTILE = 0.1
_DEEP_OF_SOUND = 1.35
_FAR_OF_SOUND = 3
_MOST_WINDOWS = 0.6
_OFFSET_OF_SPREAD = 0.8  # The rest of the spread is noise.
_MIN_ROUGHNESS_M = 0.95 * MAX_RANGE_NOISE_M  # Noise alone gives less, even if it varies.
_MIN_LEG_POINTS = 80
_TWIN_GAP_SHARE = 0.8  # Of the least gap between two legs. A fit that stands nearer is a copy.
_TWIN_DIAMETERS = 1.3  # The same between a front and a rear leg.
_MAX_TWIN_M = 0.55
_SPREAD_PERCENTILES = (4, 96)

# The canopy over the legs, where it has no side plates and no face guard.
_OVER_LEG_M = np.array([1.3, 0.2])  # Ahead and aside.
_CELL_M = np.array([0.07, 0.07, np.inf])
_MAX_LAYER_GAP_M = 0.6
_MIN_LAYER_GAP_M = 0.05
_MIN_LAYER_GAP_SDS = 3
_CANOPY_WINDOW_SUPPORTS = 1.5
_MIN_CELLS = 30
# With two layers, half of the pairs of points in a cell lie on different ones. Ribs give up to 0.3.
_MIN_STACKED_SHARE = 0.32
_SURE_STACKED_SHARE = 0.45
_STACKED_OVER_SOUND = 0.15
_SHARE_SDS = 1.5


def find_doubled_stretches(
    leg_xyz: np.ndarray,
    canopy_xyz: np.ndarray,
    legs: list[Cylinder],
    frame: np.ndarray,
    windows: Windows,
    sheet: Sheet,
) -> Iterator[Stretch]:
    """Yield the stretches along `frame[1]` in which the points of legs or canopies are doubled."""
    leg_along, residuals = _measure_leg_residuals(leg_xyz, _drop_twins(legs, sheet), frame[1])
    aside = _estimate_offsets_aside(windows.split(leg_along, residuals, 1))
    noise = np.quantile([leg.noise for leg in legs], _SOUND_QUANTILE)
    tops = np.array([leg_top(leg) for leg in legs]) @ frame.T
    cells = _measure_gaps_in_cells(canopy_xyz @ frame.T, tops)
    upward = _estimate_offsets_up(windows.split(*cells, _CANOPY_WINDOW_SUPPORTS), noise)
    offsets = np.hypot(aside, upward)
    fade = _FADE_CENTRES * windows.centre_distance
    for run in find_true_runs(offsets > 0, _MIN_WINDOWS):
        start, end = windows.centres[run][[0, -1]]
        size = float(np.quantile(offsets[run], _ROUGHNESS_QUANTILE))
        yield Stretch("doubled", start - fade, end + fade, max(size, _MIN_ERROR_M), size)


def _drop_twins(legs: list[Cylinder], sheet: Sheet) -> list[Cylinder]:
    """Of fits that stand nearer than two legs can, keep the one with the most inliers."""
    least_gap = min(sheet.leg_spacing_m, sheet.centre_distance_m - sheet.leg_spacing_m)
    limit = min(_TWIN_GAP_SHARE * least_gap, _MAX_TWIN_M)
    if sheet.legs == 4:
        limit = min(limit, _TWIN_DIAMETERS * sheet.leg_diameter_m)
    return drop_near_legs(legs, limit)


def _measure_leg_residuals(
    xyz: np.ndarray, legs: list[Cylinder], axis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the place along `axis` of the points near a leg, and how far outside it they lie.

    Points beyond the fitted ends of their nearest leg are left out: its radius there is not known.
    """
    xyz = xyz[np.argsort(xyz @ axis)]
    along = xyz @ axis
    residuals = np.full(len(xyz), np.inf)
    is_beside = np.zeros(len(xyz), bool)
    for leg in legs:
        ends = (leg.centre + leg.ends[[0, -1], None] * leg.axis) @ axis
        reach = leg.radii.max() + _MAX_OFFSET_M
        rows = slice(*np.searchsorted(along, (ends.min() - reach, ends.max() + reach)))
        x, y, z = ((xyz[rows] - leg.centre) @ leg.frame.T).T
        outside = np.hypot(x, y) - leg.radii[np.searchsorted(leg.ends[1:-1], z)]
        is_nearer = abs(outside) < abs(residuals[rows])
        residuals[rows][is_nearer] = outside[is_nearer]
        is_beside[rows][is_nearer] = ((leg.ends[0] < z) & (z < leg.ends[-1]))[is_nearer]
    is_near = is_beside & (residuals < _MAX_OFFSET_M)
    return along[is_near], residuals[is_near]


def _estimate_offsets_aside(windows: list[np.ndarray]) -> np.ndarray:
    """Return how far apart the legs' copies lie in each window of residuals, or 0 if it is sound.

    Hoses, people and dust that are labelled as leg lie outside it. So a rough leg counts only if
    points also lie inside it, if far more lie outside than such things give, or if most legs are.
    """
    seen = np.flatnonzero([len(one) >= _MIN_LEG_POINTS for one in windows])
    offsets = np.zeros(len(windows))
    if not len(seen):
        return offsets
    sizes = np.array([np.quantile(abs(windows[i]), _ROUGHNESS_QUANTILE) for i in seen])
    depths = np.array([-np.quantile(windows[i], _DEPTH_QUANTILE) for i in seen])
    sound_size, sound_depth = np.minimum(
        np.quantile([sizes, depths], _SOUND_QUANTILE, axis=1), MAX_RANGE_NOISE_M
    )
    is_rough = sizes > max(_ROUGH_OF_SOUND * sound_size, _MIN_ROUGHNESS_M)
    is_no_clutter = (depths > _DEEP_OF_SOUND * sound_depth) | (sizes > _FAR_OF_SOUND * sound_size)
    is_no_clutter |= is_rough.mean() > _MOST_WINDOWS
    for index in seen[is_rough & is_no_clutter]:
        offsets[index] = _OFFSET_OF_SPREAD * np.ptp(
            np.percentile(windows[index], _SPREAD_PERCENTILES)
        )
    return offsets


def _measure_gaps_in_cells(canopy: np.ndarray, tops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the y of each cell over the legs, and the height between two of its points.

    A cell counts once, so upright surfaces, which have many points over little area, count little.
    """
    tree = KDTree(tops[:, :2] / _OVER_LEG_M)
    near = canopy[tree.query(canopy[:, :2] / _OVER_LEG_M, p=np.inf, distance_upper_bound=1)[0] < 1]
    near = near[np.random.default_rng(0).permutation(len(near))]  # Neighbours share a sweep.
    keys = voxel_keys(near, _CELL_M)
    order = np.argsort(keys, kind="stable")
    _, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    one, other = (near[order[firsts[counts > 1] + step]] for step in (0, 1))
    gaps = np.abs(one[:, 2] - other[:, 2])
    return one[gaps < _MAX_LAYER_GAP_M, 1], gaps[gaps < _MAX_LAYER_GAP_M]


def _estimate_offsets_up(windows: list[np.ndarray], noise: float) -> np.ndarray:
    """Return how far apart the canopy's layers lie in each window of gaps, or 0 if it is sound."""
    least_gap = max(_MIN_LAYER_GAP_M, _MIN_LAYER_GAP_SDS * noise)
    stacked = [gaps[gaps > least_gap] for gaps in windows]
    cells = np.array(list(map(len, windows)))
    shares = np.array(list(map(len, stacked))) / np.maximum(cells, 1)
    margins = _SHARE_SDS * 0.5 / np.sqrt(np.maximum(cells, 1))
    is_seen = cells >= _MIN_CELLS
    # The windows overlap, so the whole scan has a third as many cells as they have together.
    whole = cells.sum() / (2 * _CANOPY_WINDOW_SUPPORTS)
    if whole >= _MIN_CELLS and (
        np.average(shares, weights=cells) - _SHARE_SDS * 0.5 / np.sqrt(whole) > _SURE_STACKED_SHARE
    ):
        return np.where(shares + margins > _MIN_STACKED_SHARE, np.median(np.hstack(stacked)), 0)
    offsets = np.zeros(len(windows))
    if is_seen.any():
        over_sound = np.quantile(shares[is_seen], _SOUND_QUANTILE) + _STACKED_OVER_SOUND
        limit = np.clip(over_sound, _MIN_STACKED_SHARE, _SURE_STACKED_SHARE)
        for index in np.flatnonzero(is_seen & (shares - margins > limit)):
            offsets[index] = np.median(stacked[index])
    return offsets

"""Objects that stand apart on uneven ground: removing the ground, and clustering the rest."""

import numpy as np

from pointwright.geometry.clusters import cluster_ids
from pointwright.geometry.ground import ground_height
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.planes import GROUND_UNEVENNESS, find_ground_by_noise, height_above
from pointwright.geometry.sampling import random_subsample

_SAMPLE_POINTS = 4000
_FLOOR_POINTS = 16
# Lengths relative to the scene's extent: the RANSAC band, the grid's cell and the least gap.
_GROUND_BAND = 0.004
_GROUND_CELLS_ACROSS = 60
_GAPS_ACROSS = 120


def find_ground(xyz: np.ndarray) -> np.ndarray:
    """Return an (N,) mask of the points on the floor, table or road. A scene may have none.

    A plane is fitted by RANSAC, and a grid of lowest points then follows the ground's unevenness.
    Every length comes from the scene's extent and noise, so any unit works.
    """
    sample = random_subsample(xyz, _SAMPLE_POINTS)
    middle, extent = np.median(sample, axis=0), measure_extent(sample)
    found = find_ground_by_noise(sample - middle, _GROUND_BAND * extent) if extent else None
    if found is None:
        return np.zeros(len(xyz), bool)
    local, (plane, noise) = xyz - middle, found
    local[:, 2] = height_above(local, plane)
    local[:, :2] = local[:, :2].clip(-2 * extent, 2 * extent)
    lowest = ground_height(local, np.full(2, -2 * extent), extent / _GROUND_CELLS_ACROSS, 4)
    level = np.minimum(lowest, GROUND_UNEVENNESS * np.hypot(local[:, 0], local[:, 1]))
    clearance = local[:, 2] - np.maximum(level + 5 * noise, 3.5 * noise)
    # A point just above the ground is noise, unless it is at the foot of something taller.
    ground = clearance < 3 * noise
    unsure = np.flatnonzero(ground & (clearance >= 0))
    if len(unsure) and not ground.all():
        ground[unsure] = k_nearest(local[~ground, :2], local[unsure, :2], 1)[0][:, 0] > 4 * noise
    return ground


def find_floor_heights(ground: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the median height of the (N, 3) ground points nearest in plan to (K, 3) places."""
    nearest = k_nearest(ground[:, :2], places[:, :2], _FLOOR_POINTS)[1]
    return np.asarray(np.median(ground[nearest, 2], axis=1))


def cluster_objects(xyz: np.ndarray, gap: float | None, extent: float) -> np.ndarray:
    """Return (N,) cluster ids. Points less than `gap` apart belong together.

    The default gap comes from the points' spacing and from the `extent` of the whole scene.
    """
    if gap is None:
        spacing = k_nearest(xyz, random_subsample(xyz, _SAMPLE_POINTS), 9)[0][:, -1]
        gap = max(float(np.quantile(spacing, 0.8)), extent / _GAPS_ACROSS) or 1.0
    # Height counts half: scan lines lie farther apart than their points, and objects seldom float.
    return cluster_ids(xyz * [1, 1, 0.5], gap)


def measure_extent(xyz: np.ndarray) -> float:
    """Return the diagonal of a scene in x and y, between the 2nd and 98th percentiles."""
    corners = np.quantile(random_subsample(xyz, _SAMPLE_POINTS)[:, :2], [0.02, 0.98], axis=0)
    return float(np.linalg.norm(corners[1] - corners[0]))

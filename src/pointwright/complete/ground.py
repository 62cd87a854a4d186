"""Objects that stand apart on uneven ground: removing the ground, and clustering the rest."""

import numpy as np

from pointwright.geometry.clusters import cluster_ids
from pointwright.geometry.ground import ground_height
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.planes import GROUND_UNEVENNESS, find_ground_by_noise, height_above
from pointwright.geometry.sampling import random_subsample, voxel_keys

_SAMPLE_POINTS = 4000
_FLOOR_POINTS = 16
# Lengths relative to the scene's extent: the RANSAC band, the grid's cell and the least gap.
_GROUND_BAND = 0.004
_GROUND_CELLS_ACROSS = 60
_GAPS_ACROSS = 120
_MAX_SWEEP_RANGE = 0.25

# For a LiDAR's sweep. These lengths hold within the near range, and grow beyond it.
_NEAR_RANGE_M = 10.0
_SWEEP_GAP_M = 0.2
_JOIN_REACH_M = 0.9
_JOIN_NEIGHBOURS = 24
_MIN_FLOATING = 0.3  # How far above a cluster's foot a piece starts, as a share of its height.
_SCRAP_POINTS = 30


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
    highest = 2 * noise + GROUND_UNEVENNESS * np.hypot(local[:, 0], local[:, 1])
    heights = local[:, 2] - np.minimum(lowest, highest)
    # The usual height above the lowest points holds the noise, and the slope within a cell.
    usual = np.median(heights[::4][np.abs(local[::4, 2]) < 2.5 * noise])
    usual = max(float(usual), _GROUND_BAND * extent / 8)
    # A point just above the ground is noise, unless it is at the foot of something taller.
    ground = heights < 5 * usual
    unsure = np.flatnonzero(ground & (heights > 2.5 * usual))
    if len(unsure) and not ground.all():
        ground[unsure] = k_nearest(local[~ground, :2], local[unsure, :2], 1)[0][:, 0] > 2 * usual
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


def is_sweep(xyz: np.ndarray, sensor: np.ndarray) -> bool:
    """Return whether (N, 3) points crowd around their sensor, as those of a LiDAR's sweep do."""
    ranges = np.linalg.norm(random_subsample(xyz, _SAMPLE_POINTS) - sensor, axis=1)
    return bool(np.median(ranges) < _MAX_SWEEP_RANGE * measure_extent(xyz))


def cluster_sweep(xyz: np.ndarray, sensor: np.ndarray) -> np.ndarray:
    """Return (N,) cluster ids for the points of a LiDAR's sweep, in metres.

    Far points lie farther apart, most of all along the rays, so ranges are first shrunk to their
    logarithm. Then scraps, and pieces that float, such as a car's roof, join a larger neighbour.
    """
    rays = xyz - sensor
    ranges = np.maximum(np.hypot(rays[:, 0], rays[:, 1]) / _NEAR_RANGE_M, 1)
    shrunk = rays * ((1 + np.log(ranges)) / ranges)[:, None] * [1, 1, 0.5]
    ids = cluster_ids(shrunk, _SWEEP_GAP_M)
    sizes = np.bincount(ids)
    low, high = np.full(len(sizes), np.inf), np.full(len(sizes), -np.inf)
    np.minimum.at(low, ids, xyz[:, 2])
    np.maximum.at(high, ids, xyz[:, 2])
    # A point stands for each small cell, so that its neighbours reach other clusters.
    rows = np.unique(voxel_keys(shrunk, 2 * _SWEEP_GAP_M) * 31 + ids, return_index=True)[1]
    distances, nearest = k_nearest(shrunk[rows], shrunk[rows], _JOIN_NEIGHBOURS)
    piece, host = np.broadcast_arrays(ids[rows, None], ids[rows][nearest])
    floats = low[piece] > low[host] + _MIN_FLOATING * (high - low)[host]
    reach = _JOIN_REACH_M * np.where(floats, 1, 0.6 * (sizes[piece] < _SCRAP_POINTS))
    joins = (host < piece) & (distances < reach)
    order = np.argsort(distances[joins], kind="stable")
    pieces, firsts = np.unique(piece[joins][order], return_index=True)
    roots = np.arange(len(sizes))
    roots[pieces] = host[joins][order][firsts]
    while (roots[roots] != roots).any():
        roots = roots[roots]
    return np.asarray(roots[ids])


def measure_extent(xyz: np.ndarray) -> float:
    """Return the diagonal of a scene in x and y, between the 2nd and 98th percentiles."""
    corners = np.quantile(random_subsample(xyz, _SAMPLE_POINTS)[:, :2], [0.02, 0.98], axis=0)
    return float(np.linalg.norm(corners[1] - corners[0]))

"""Checks of the ground that a network found in an airborne scan.

One roof point in the ground class is a mound in the terrain model, so doubtful ground is removed
if it may be a roof, or stands out from the ground around it. And a voxel may hold both ground and
grass, so there the lower points are likelier to be ground. The numbers come from validation sites.
"""

import numpy as np

from pointwright.geometry.boxes import bounds
from pointwright.runtime.jit import kernel

ROOF_NAMES = ("building", "bridge")
"""The classes whose surfaces look like ground from nearby."""

# The cell of the raster of sure ground, in voxels, for each scale of a scan.
_CELL_VOXELS = {1: 4, 2: 6, 4: 8, 8: 12}
_AXES = ((1, 0), (1, 1), (0, 1), (-1, 1))
_REACH_CELLS = 16
_SURE, _DOUBTFUL, _BEYOND_DOUBT = 0.7, 0.3, 0.999
# The odds of ground fall by e to this power for each metre that a spike exceeds the tolerance.
_LOG_ODDS_PER_SPIKE_M = 2.0
_TOLERANCE_M, _MAX_SPIKE_M = 0.3, 3.0
# A ditch is likelier to be true ground than a mound of the same height.
_PIT_WEIGHT = 1 / 3
# The same for each metre that a point lies above the mean of its voxel.
_LOG_ODDS_PER_RISE_M, _MAX_RISE_M = 18.0, 0.15
_SURE_FOR_ALL_POINTS = 0.97
# Ground must be this many times as likely as a roof to be chosen over it.
_ROOF_ODDS = 2.0


def suppress_roofs(probabilities: np.ndarray, terrain: list[int], roofs: list[int]) -> None:
    """Lower in place the (V, C) probabilities of `terrain` classes that `roofs` rival."""
    shares = _sum_columns(probabilities, terrain)
    rows = np.flatnonzero((shares > _DOUBTFUL) & (shares < _SURE_FOR_ALL_POINTS))
    roof_share_of_rest = _sum_columns(probabilities[rows], roofs) / (1 - shares[rows])
    _weigh_classes(probabilities, rows, terrain, 1 / (1 + (_ROOF_ODDS - 1) * roof_share_of_rest))


def suppress_spikes(
    probabilities: np.ndarray, xyz: np.ndarray, terrain: list[int], voxel: float, scale: int
) -> None:
    """Lower in place a tile's (V, C) probabilities of the `terrain` classes at spikes.

    A spike lies above, or below, every chord between the nearest sure ground on opposite sides.
    Slopes, ridges and the edges of steps lie on a chord. Positions are (V, 3), in voxels.
    """
    shares, size = _sum_columns(probabilities, terrain), _CELL_VOXELS[scale]
    first, last = (bounds(xyz)[:, :2] // size).astype(np.int64)
    lowest = np.full(last - first + 1, -1, np.int32)
    _find_lowest_voxels(xyz, shares, first, size, lowest)
    rows = np.flatnonzero((shares > _DOUBTFUL) & (shares < _BEYOND_DOUBT))
    spikes = _measure_spikes(xyz, rows, first, size, lowest) * voxel
    excess = (np.maximum(spikes, -_PIT_WEIGHT * spikes) - _TOLERANCE_M).clip(max=_MAX_SPIKE_M)
    rows, excess = rows[excess > 0], excess[excess > 0]
    _weigh_classes(probabilities, rows, terrain, np.exp(-_LOG_ODDS_PER_SPIKE_M * excess))


def weigh_ground_by_height(
    probabilities: np.ndarray, ground: int, voxel_of_point: np.ndarray, z: np.ndarray, unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of voxels that may hold ground and more, and their own probabilities.

    `z` is the (N,) height of each point, in units of `unit` metres. No row is normalised.
    """
    shares = probabilities[:, ground] / probabilities.sum(axis=1)
    is_mixed = (shares > _DOUBTFUL) & (shares < _SURE_FOR_ALL_POINTS)
    rows = np.flatnonzero(is_mixed.take(voxel_of_point))
    voxels, heights = voxel_of_point[rows], z[rows] * unit
    means = np.bincount(voxels, heights)[voxels] / np.bincount(voxels)[voxels]
    own = probabilities[voxels]
    own[:, ground] *= np.exp(
        _LOG_ODDS_PER_RISE_M * (means - heights).clip(-_MAX_RISE_M, _MAX_RISE_M)
    )
    return rows, own


def _sum_columns(probabilities: np.ndarray, columns: list[int]) -> np.ndarray:
    total = np.zeros(len(probabilities), np.float32)
    for column in columns:
        total += probabilities[:, column]
    return total


def _weigh_classes(
    probabilities: np.ndarray, rows: np.ndarray, classes: list[int], factors: np.ndarray
) -> None:
    """Multiply the odds of some classes in some rows by each row's factor."""
    changed = probabilities[rows]
    changed[:, classes] *= factors[:, None]
    probabilities[rows] = changed / changed.sum(axis=1, keepdims=True)


@kernel
def _find_lowest_voxels(
    xyz: np.ndarray, shares: np.ndarray, first: np.ndarray, size: int, lowest: np.ndarray
) -> None:
    """Write into each cell of the raster `lowest` the row of its lowest voxel of sure ground."""
    for row in range(len(xyz)):
        if shares[row] > _SURE:
            i, j = _locate_cell(xyz, row, first, size, lowest)
            if lowest[i, j] < 0 or xyz[row, 2] < xyz[lowest[i, j], 2]:
                lowest[i, j] = row


@kernel
def _locate_cell(
    xyz: np.ndarray, row: int, first: np.ndarray, size: int, raster: np.ndarray
) -> tuple[int, int]:
    i, j = int(xyz[row, 0]) // size - first[0], int(xyz[row, 1]) // size - first[1]
    return min(max(i, 0), raster.shape[0] - 1), min(max(j, 0), raster.shape[1] - 1)


@kernel
def _measure_spikes(
    xyz: np.ndarray, rows: np.ndarray, first: np.ndarray, size: int, lowest: np.ndarray
) -> np.ndarray:
    """Return each row's height above its highest chord, or below its lowest, or else 0."""
    spikes = np.zeros(len(rows))
    for number, row in enumerate(rows):
        i, j = _locate_cell(xyz, row, first, size, lowest)
        least, most, chords = 1e30, -1e30, 0
        for across, along in _AXES:
            ahead = _find_next_ground(lowest, i, j, across, along)
            behind = _find_next_ground(lowest, i, j, -across, -along)
            if ahead >= 0 and behind >= 0:
                near, far = _measure_gap(xyz, row, ahead), _measure_gap(xyz, row, behind)
                height = xyz[row, 2] - (xyz[ahead, 2] * far + xyz[behind, 2] * near) / (near + far)
                least, most, chords = min(least, height), max(most, height), chords + 1
        if chords > 1:
            spikes[number] = least if least > 0 else min(most, 0)
    return spikes


@kernel
def _find_next_ground(lowest: np.ndarray, i: int, j: int, across: int, along: int) -> int:
    """Return the row of the first sure ground from a cell in one direction, or -1."""
    for _ in range(_REACH_CELLS):
        i, j = i + across, j + along
        if not (0 <= i < lowest.shape[0] and 0 <= j < lowest.shape[1]):
            break
        if lowest[i, j] >= 0:
            return lowest[i, j]
    return -1


@kernel
def _measure_gap(xyz: np.ndarray, row: int, other: int) -> float:
    return np.sqrt((xyz[row, 0] - xyz[other, 0]) ** 2 + (xyz[row, 1] - xyz[other, 1]) ** 2) + 1e-6

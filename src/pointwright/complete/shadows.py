"""Joining the pieces of an object that the shadow of a pole or a trunk cuts in a LiDAR's sweep."""

import numpy as np

from pointwright.complete.piles import group_rows
from pointwright.geometry.neighbours import k_nearest

_MAX_SHADOW_M = 1.5  # A wider one may hide the ends of two things.
_MIN_PIECE_POINTS = 10
_NEIGHBOURS = 6
_MIN_COMMON_HEIGHT = 0.5  # Of the taller piece.
_IN_FRONT_M = 0.5
_MIN_SHADED_SHARE = 0.7  # Of the rays that pass between two pieces.
_MIN_SHADED_RAYS = 3


def join_shaded_pieces(rays: np.ndarray, ids: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """Return the (N,) cluster ids with one id for pieces that only a shadow keeps apart.

    `rays` are the clusters' (N, 3) points and `returns` the whole sweep, in metres from the sensor.
    """
    pieces = group_rows(np.arange(len(ids)), ids, _MIN_PIECE_POINTS)
    if len(pieces) < 2:
        return ids
    rights, lefts = np.array([_find_edges(rays[piece]) for piece in pieces]).swapaxes(0, 1)
    lows, highs = np.array([(rays[one, 2].min(), rays[one, 2].max()) for one in pieces]).T
    sweep = _SortedSweep(returns)
    distances, nearest = k_nearest(rights, lefts, min(_NEIGHBOURS, len(pieces)))
    ids = ids.copy()
    for first, rank in np.argwhere(distances < _MAX_SHADOW_M):
        second = nearest[first, rank]
        both = [first, second]
        low, high = lows[both].max(), highs[both].min()
        is_alike = first != second and high - low > _MIN_COMMON_HEIGHT * (highs - lows)[both].max()
        if is_alike and sweep.is_shaded(lefts[first, :2], rights[second, :2], low, high):
            ids[ids == ids[pieces[second][0]]] = ids[pieces[first][0]]
    return np.unique(ids, return_inverse=True)[1]


def _find_edges(rays: np.ndarray) -> np.ndarray:
    """Return the (2, 3) points that the sensor sees farthest right and left, with a z of 0."""
    flat = rays[:, 0] + 1j * rays[:, 1]
    bearings = np.angle(flat * flat.mean().conjugate())
    return rays[[bearings.argmin(), bearings.argmax()]] * (1, 1, 0)


class _SortedSweep:
    """A sweep's returns in the order of their bearings."""

    def __init__(self, returns: np.ndarray) -> None:
        bearings = np.arctan2(returns[:, 1], returns[:, 0])
        order = np.argsort(bearings)
        self._bearings, self._returns = bearings[order], returns[order]

    def is_shaded(self, right: np.ndarray, left: np.ndarray, low: float, high: float) -> bool:
        """Return whether something nearer stops the rays between two (2,) places and two levels."""
        start, end = np.arctan2([right[1], left[1]], [right[0], left[0]])
        if (end - start) % (2 * np.pi) > np.pi:  # The pieces overlap, as the sensor sees them.
            return False
        first, last = np.searchsorted(self._bearings, (start, end))
        count = len(self._bearings)
        between = self._returns[(first + np.arange((last - first) % count)) % count]
        ranges, reach = np.hypot(*between[:, :2].T), min(np.hypot(*right), np.hypot(*left))
        is_level = (between[:, 2] * reach > low * ranges) & (between[:, 2] * reach < high * ranges)
        shaded = np.count_nonzero(is_level & (ranges < reach - _IN_FRONT_M))
        return bool(shaded >= max(_MIN_SHADED_RAYS, _MIN_SHADED_SHARE * is_level.sum()))

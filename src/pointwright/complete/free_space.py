"""The space that a sensor saw to be empty, as a limit on a completed shape and as a check of it.

Each ray was empty up to its return, and nothing lies under the floor. Where no ray returned,
nothing is known: the surface may be dark, or out of view.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointwright.complete.partial import PartialCloud, Surroundings, view_axes
from pointwright.geometry.boxes import bounds
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.sampling import random_subsample
from pointwright.runtime.jit import kernel

__all__ = ["FreeSpace", "FreeSpaceEvidence", "Surroundings", "measure_evidence", "move_out"]

# These lengths are shares of the measured points' diagonal.
_WINDOW = 1.1  # Rays are kept this far to each side of the object's middle.
_THICKEST_RAY = 0.012  # A chair's leg may stand between the rays of a sparse scan.
_DEPTH_TOLERANCE = 0.015  # A point that is less in front of a return lies on that surface.
_CLEAR_MOVE = 0.02  # A point that must move farther was clearly in the wrong place.
_HIDDEN_BEHIND = 0.03
_INWARD_STEPS = (0.004, 0.01, 0.02, 0.035)

_RAY_REACH = 0.8  # In spacings between rays. A square grid is covered from 0.71.
_MAX_LONE_RAYS = 50_000  # More only slow the search.
_MAX_WINDOW_SLOPE = 3.0
_MAX_CELLS_ACROSS = 1024
_COVERAGE_CELLS_ACROSS = 24
_BISECTIONS = 3
_TARGET_STRIDE = 4
_EVIDENCE_STRIDE = 8
_MIN_FACING_COSINE = 0.25


class FreeSpaceEvidence(NamedTuple):
    """How well a predicted shape agrees with the rays. Each share is from 0 to 1."""

    free_share: float = 0.0
    """Of the predicted points, those clearly in free space or under the floor."""
    hidden_share: float = 0.0
    """Of the surface that faces the sensor, the part that something else hides."""
    unseen_share: float = 0.0
    """Of the surface that faces the sensor, the part from which no ray returned."""


class FreeSpace:
    """The rays that pass near an object, sorted into the cells of an image.

    Attributes:
        sensor: (3,) where the rays start.
        axes: (3, 3) rows of the image: ahead to the object's middle, left and up.
        size: the diagonal of the object's measured points.
        rays: (R, 3) each ray's slopes to the left and upward, and the depth of its return.
        spacing: the usual difference in slope between neighbouring rays.
    """

    def __init__(self, sensor: np.ndarray, returns: np.ndarray, xyz: np.ndarray) -> None:
        """Keep those of a scene's (M, 3) `returns` that are near an object's (N, 3) points."""
        self.sensor = np.asarray(sensor, float)
        offsets = xyz - self.sensor
        # The box is aligned with the view, so that turning the scene changes nothing.
        facing = _face_towards(np.ones(len(xyz)) @ offsets)
        low, high = bounds(offsets @ facing.T)
        to_middle = (low + high) / 2 @ facing
        self.axes, self.size = _face_towards(to_middle), float(np.linalg.norm(high - low))
        self._distance = float(np.linalg.norm(to_middle)) or 1.0
        self._window = min(_WINDOW * self.size / self._distance, _MAX_WINDOW_SLOPE) or 1.0
        returns = np.ascontiguousarray(returns, float)
        self.rays, area = _project_rays(returns, self.sensor, self.axes, self._window)
        self.spacing = (area / len(self.rays)) ** 0.5 if len(self.rays) else self._window
        across = int(np.clip(2 * self._window / self.spacing, 1, _MAX_CELLS_ACROSS))
        self._first, self._next = _link_cells(self.rays, self._window, across)

    def depth_in_front(self, xyz: np.ndarray, radius: float | None = None) -> np.ndarray:
        """Return how far each of (K, 3) points lies in front of the return of its nearest ray.

        It is positive in free space, negative behind a surface, and NaN if no ray passes within
        `radius`, which is a length at the object. By default, dense rays leave no gaps.
        """
        if radius is None:
            radius = min(_RAY_REACH * self.ray_gap, _THICKEST_RAY * self.size)
        local = (xyz - self.sensor) @ self.axes.T
        rows = _find_nearest_rays(
            local, self.rays, self._first, self._next, self._window, radius / self._distance
        )
        return np.append(self.rays[:, 2], np.nan)[rows] - local[:, 0]

    @property
    def ray_gap(self) -> float:
        """The usual distance between neighbouring rays where they reach the object."""
        return self.spacing * self._distance

    def is_free(self, xyz: np.ndarray) -> np.ndarray:
        """Return which of (K, 3) points a ray has passed through."""
        return self.depth_in_front(xyz) > _DEPTH_TOLERANCE * self.size


def _face_towards(direction: np.ndarray) -> np.ndarray:
    return view_axes(direction) if direction.any() else np.eye(3)


def find_free_space(partial: PartialCloud) -> FreeSpace:
    """Return the rays around an object: those of its scene, or for a lone object its own."""
    if partial.surroundings is not None:
        return FreeSpace(partial.sensor, partial.surroundings.returns, partial.xyz)
    own = partial.xyz[partial.age == 0] if partial.age.any() else partial.xyz
    rays, xyz = (random_subsample(one, _MAX_LONE_RAYS) for one in (own, partial.xyz))
    return FreeSpace(partial.sensor, rays, xyz)


def constrain_shape(
    xyz: np.ndarray,
    normals: np.ndarray | None,
    measured_count: int,
    space: FreeSpace,
    floor: float | None,
) -> tuple[np.ndarray, FreeSpaceEvidence]:
    """Return a shape's points with the inferred ones out of free space and above the floor.

    The evidence describes the points as they were given.
    """
    lifted = xyz.copy()
    if floor is not None:
        np.maximum(lifted[measured_count:, 2], floor, out=lifted[measured_count:, 2])
    moved = move_out(lifted, measured_count, space.is_free, normals)
    moves = (moved - xyz)[measured_count:]
    is_clear = np.einsum("ij,ij->i", moves, moves) > (_CLEAR_MOVE * space.size) ** 2
    hidden, unseen = _measure_visibility(xyz, normals, measured_count, space)
    return moved, FreeSpaceEvidence(float(is_clear.sum()) / max(len(moves), 1), hidden, unseen)


def measure_evidence(
    xyz: np.ndarray, normals: np.ndarray | None, partial: PartialCloud, measured_count: int = 0
) -> FreeSpaceEvidence:
    """Return how well a whole shape of (K, 3) points agrees with the rays around `partial`."""
    floor = partial.surroundings.floor if partial.surroundings else None
    return constrain_shape(xyz, normals, measured_count, find_free_space(partial), floor)[1]


def move_out(
    xyz: np.ndarray,
    measured_count: int,
    is_forbidden: Callable[[np.ndarray], np.ndarray],
    normals: np.ndarray | None = None,
) -> np.ndarray:
    """Return a shape's (N, 3) points, with the inferred ones moved out of a forbidden space.

    A point first steps inward along its normal, so that a face that is a little too far out stays
    whole. If that fails, it goes towards the nearest allowed point until it is allowed too.
    """
    rows = measured_count + np.flatnonzero(is_forbidden(xyz[measured_count:]))
    if not len(rows):
        return xyz
    moved, size = xyz.copy(), np.linalg.norm(np.diff(bounds(xyz), axis=0))
    if normals is not None:
        for step in _INWARD_STEPS:
            inward = xyz[rows] - step * size * normals[rows]
            stays = is_forbidden(inward)
            moved[rows[~stays]], rows = inward[~stays], rows[stays]
    if not 0 < len(rows) < len(xyz):
        return moved
    targets = np.delete(moved, rows, axis=0)[::_TARGET_STRIDE]
    outside = xyz[rows]
    inside = targets[k_nearest(targets, outside, 1)[1][:, 0]]
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        stays = is_forbidden(middle)[:, None]
        inside, outside = np.where(stays, inside, middle), np.where(stays, middle, outside)
    moved[rows] = inside
    return moved


def _measure_visibility(
    xyz: np.ndarray, normals: np.ndarray | None, measured_count: int, space: FreeSpace
) -> tuple[float, float]:
    """Return the hidden and the unseen share of the surface that the sensor could have seen."""
    inferred, sensor = xyz[measured_count:], space.sensor
    sample = inferred[::_EVIDENCE_STRIDE]
    if normals is not None:
        rays = sensor - sample
        facing = np.einsum("ij,ij->i", normals[measured_count::_EVIDENCE_STRIDE], rays)
        sample = sample[facing > _MIN_FACING_COSINE * np.linalg.norm(rays, axis=1)]
    if not len(sample):
        return 0.0, 0.0
    # The shape's own nearer parts hide some of it, which is no occlusion.
    itself = FreeSpace(sensor, xyz[::2], xyz)
    behind = _HIDDEN_BEHIND * space.size
    depths = itself.depth_in_front(sample)
    for shift in behind / 3 * np.vstack([itself.axes[1:], -itself.axes[1:]]):
        depths = np.fmin(depths, itself.depth_in_front(sample + shift))
    sample = sample[~(depths < -behind)]
    in_front = space.depth_in_front(sample, max(2 * space.ray_gap, _CLEAR_MOVE * space.size))
    count = max(len(sample), 1)
    return float((in_front < -2 * behind).sum() / count), float(np.isnan(in_front).sum() / count)


@kernel
def _project_rays(
    returns: np.ndarray, sensor: np.ndarray, axes: np.ndarray, window: float
) -> tuple[np.ndarray, float]:
    """Return the (R, 3) slopes and depths of the rays in a window, and the area that they fill."""
    rays, count = np.empty((len(returns), 3)), 0
    filled = np.zeros((_COVERAGE_CELLS_ACROSS, _COVERAGE_CELLS_ACROSS), np.bool_)
    cell, cells = 2 * window / _COVERAGE_CELLS_ACROSS, 0
    for i in range(len(returns)):
        x, y, z = returns[i, 0] - sensor[0], returns[i, 1] - sensor[1], returns[i, 2] - sensor[2]
        depth = x * axes[0, 0] + y * axes[0, 1] + z * axes[0, 2]
        left = x * axes[1, 0] + y * axes[1, 1] + z * axes[1, 2]
        up = x * axes[2, 0] + y * axes[2, 1] + z * axes[2, 2]
        if max(abs(left), abs(up)) < 0.9999 * window * depth:
            left, up = left / depth, up / depth
            rays[count, 0], rays[count, 1], rays[count, 2] = left, up, depth
            count += 1
            column, row = int((left + window) / cell), int((up + window) / cell)
            cells += not filled[column, row]
            filled[column, row] = True
    return rays[:count], cells * cell * cell


@kernel
def _link_cells(rays: np.ndarray, window: float, across: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the first ray of each cell of the image, and each ray's next one; -1 ends a list."""
    first, following = np.empty((across, across), np.int32), np.empty(len(rays), np.int32)
    first[:] = -1
    scale = across / (2 * window)
    for i in range(len(rays)):
        column, row = int((rays[i, 0] + window) * scale), int((rays[i, 1] + window) * scale)
        following[i], first[row, column] = first[row, column], i
    return first, following


@kernel
def _find_nearest_rays(
    local: np.ndarray,
    rays: np.ndarray,
    first: np.ndarray,
    following: np.ndarray,
    window: float,
    reach: float,
) -> np.ndarray:
    """Return the nearest ray within `reach` of each (K, 3) depth, left and up, or else -1."""
    rows, last, scale = np.empty(len(local), np.int32), len(first) - 1, len(first) / (2 * window)
    for i in range(len(local)):
        rows[i], depth = -1, local[i, 0]
        if not max(abs(local[i, 1]), abs(local[i, 2])) < window * depth:
            continue
        left, up, least = local[i, 1] / depth, local[i, 2] / depth, reach * reach
        x, y, span = (left + window) * scale, (up + window) * scale, reach * scale
        for row in range(max(int(y - span), 0), min(int(y + span), last) + 1):
            for column in range(max(int(x - span), 0), min(int(x + span), last) + 1):
                ray = first[row, column]
                while ray >= 0:
                    gap = (rays[ray, 0] - left) ** 2 + (rays[ray, 1] - up) ** 2
                    if gap < least:
                        rows[i], least = ray, gap
                    ray = following[ray]
    return rows

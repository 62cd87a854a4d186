"""Thinning a scene's shapes and other points into what the grasp planner searches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointwright.complete.result import CompletedShape
from pointwright.geometry.boxes import bounds
from pointwright.geometry.neighbours import k_nearest, neighbourhood_normals
from pointwright.geometry.sampling import is_inside_box, voxel_keys
from pointwright.geometry.voxels import MAX_CELLS, voxelise

CHUNK = 16
"""Points that a kernel tests together, after one test of the sphere around them."""

_CELL_M = 0.005
# How far the true surface may lie from a point: a camera's noise, and for an inferred point a
# share of its distance from the nearest measured one.
_NOISE_M = 0.0015
_DOUBT_SHARE = 0.2
_MAX_DOUBT_M = 0.012
_NORMAL_NEIGHBOURS = 12
_TABLE_BAND_M = 0.007  # Measured points this near the floor are the floor.
_TOUCHING_M = 0.006  # A measured point this near a completed shape lies on it.

_PLAN_CELL_M = 0.01
_RESTING_GAP_M, _MIN_RESTING_CELLS = 0.012, 4
_MIN_COVERED_SHARE = 0.6


class VoxelShape(NamedTuple):
    """The centroids of the N voxels that a surface passes through, in Morton order."""

    xyz: np.ndarray
    doubts: np.ndarray
    """(N,) metres by which each may be off."""
    normals: np.ndarray
    """(N, 3) unit, of either sign."""
    outward: np.ndarray
    """(N, 3) mean outward normals. They cancel in a thin wall, and are 0 if none is known."""
    centre: np.ndarray
    """(3,) their mean, which stands for the centre of mass."""


class Chunks(NamedTuple):
    """Points in groups of `CHUNK` neighbours, as float32."""

    points: np.ndarray
    """(K, C, CHUNK): x, y, z, the doubt, and any further columns."""
    spheres: np.ndarray
    """(4, K): the centre and the radius of each group."""


def thin_shape(shape: CompletedShape) -> VoxelShape:
    """Return one point for each voxel of a completed shape."""
    values = np.zeros((len(shape.xyz), 4), np.float32)
    values[: shape.measured_count, 3] = 1
    if shape.normals is not None:
        values[:, :3] = shape.normals
    xyz, means, cell_of_point = _average_cells(shape.xyz, values)
    if shape.normals is None:
        normals = neighbourhood_normals(xyz, k_nearest(xyz, xyz, _NORMAL_NEIGHBOURS)[1])
    else:
        last_rows = np.empty(len(xyz), np.intp)
        last_rows[cell_of_point] = np.arange(len(shape.xyz))
        normals = shape.normals[last_rows]
    seen, doubts = means[:, 3] > 0, np.full(len(xyz), _NOISE_M)
    if not seen.all():
        distances = k_nearest(xyz[seen], xyz[~seen], 1)[0][:, 0] if seen.any() else np.inf
        doubts[~seen] = np.minimum(_NOISE_M + _DOUBT_SHARE * distances, _MAX_DOUBT_M)
    return VoxelShape(xyz, doubts, normals, means[:, :3], xyz.mean(axis=0))


def thin_other_points(
    xyz: np.ndarray, shapes: Sequence[VoxelShape], box: np.ndarray, floor: float
) -> np.ndarray:
    """Return (M, 4) voxels with their doubt, of the points in a (2, 3) box that are on no shape."""
    xyz = xyz.compress(xyz[:, 2] > floor + _TABLE_BAND_M, axis=0)
    xyz = xyz.compress(is_inside_box(xyz, box), axis=0)
    if len(xyz):
        xyz = _average_cells(xyz, np.zeros((len(xyz), 0), np.float32))[0]
        on_shapes = np.concatenate([shape.xyz for shape in shapes])
        xyz = xyz[k_nearest(on_shapes, xyz, 1)[0][:, 0] > _TOUCHING_M]
    return np.column_stack([xyz, np.full(len(xyz), _NOISE_M)])


def find_joint_centre(shape: VoxelShape, neighbours: Sequence[VoxelShape]) -> np.ndarray:
    """Return the centre of a shape together with those neighbours that it was seen to touch."""
    parts, seen = [shape], shape.xyz[shape.doubts == _NOISE_M]
    for other in neighbours if len(seen) else ():
        theirs = other.xyz[other.doubts == _NOISE_M]
        if (k_nearest(seen, theirs, 1)[0] < 2 * _TOUCHING_M).any():
            parts.append(other)
    return np.average([one.centre for one in parts], 0, [len(one.xyz) for one in parts])


def _average_cells(
    xyz: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the voxels' centroids and mean values, and each point's voxel."""
    xyz = np.ascontiguousarray(xyz, float)
    low, high = bounds(xyz)
    size = np.full(3, max(_CELL_M, (high - low).max() / (MAX_CELLS - 1)))
    voxels, cell_of_point = voxelise(xyz, values, size, low)
    return (voxels.xyz - 1 / np.pi) * size + low, voxels.values, cell_of_point


def split_into_chunks(table: np.ndarray) -> Chunks:
    """Return (N, C) rows in chunks, of which the last is filled up with its last row."""
    rows = np.minimum(np.arange(-(-len(table) // CHUNK) * CHUNK), len(table) - 1)
    grouped = table.astype(np.float32)[rows].reshape(-1, CHUNK, table.shape[1])
    # With the chunks along the last axis, NumPy reduces over many of them at once.
    xyz = np.ascontiguousarray(grouped[..., :3].transpose(1, 2, 0))
    centres = (xyz.min(axis=0) + xyz.max(axis=0)) / 2
    radii = np.sqrt(np.square(xyz - centres).sum(axis=1).max(axis=0))
    return Chunks(np.ascontiguousarray(grouped.mT), np.vstack([centres, radii]))


class HeightMap(NamedTuple):
    """A shape from above: the squares that it covers, and its lowest and highest point in each."""

    keys: np.ndarray
    bottoms: np.ndarray
    tops: np.ndarray

    @classmethod
    def from_points(cls, xyz: np.ndarray) -> "HeightMap":
        """Return the map of (N, 3) points near the origin."""
        keys = voxel_keys(xyz, np.array([_PLAN_CELL_M, _PLAN_CELL_M, np.inf]))
        keys, squares = np.unique(keys, return_inverse=True)
        bottoms, tops = np.full(len(keys), np.inf), np.full(len(keys), -np.inf)
        np.minimum.at(bottoms, squares, xyz[:, 2])
        np.maximum.at(tops, squares, xyz[:, 2])
        return cls(keys, bottoms, tops)

    def is_under(self, other: "HeightMap") -> bool:
        """Return whether the other lies on or over this one, and would be lifted with it."""
        _, own, theirs = np.intersect1d(self.keys, other.keys, True, return_indices=True)
        # An inferred underside may reach a little into what it lies on.
        middles = (other.bottoms[theirs] + other.tops[theirs]) / 2
        is_above = middles > self.tops[own]
        is_above &= other.bottoms[theirs] > self.bottoms[own] + 2 * _NOISE_M
        rests = is_above & (np.abs(other.bottoms[theirs] - self.tops[own]) < _RESTING_GAP_M)
        is_covered = is_above.sum() > _MIN_COVERED_SHARE * min(len(self.keys), len(other.keys))
        return bool(is_covered or rests.sum() >= _MIN_RESTING_CELLS)

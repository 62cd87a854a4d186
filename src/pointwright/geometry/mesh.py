"""The triangle mesh, and the simple solids from which scenes are built."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pointwright.geometry.transforms import cross, transform_points

Interval = tuple[float, float]

NO_MATERIAL = -1
_ELLIPSOID_LATITUDE_RAD = 1.3  # An ellipsoid ends in flat caps here, short of its poles.


class Mesh(NamedTuple):
    """Triangles, which may be open, may overlap and may face either way."""

    vertices: np.ndarray
    """(V, 3) positions."""
    faces: np.ndarray
    """(F, 3) integer indices of the vertices."""
    materials: np.ndarray
    """(F,) int8: a number of the caller's choice for each triangle, or `NO_MATERIAL`."""

    @classmethod
    def from_triangles(cls, vertices: np.ndarray, faces: np.ndarray) -> "Mesh":
        """Return a mesh without materials, from (..., 3) vertices and (F, 3) faces."""
        return cls(vertices.reshape(-1, 3), faces, np.full(len(faces), NO_MATERIAL, np.int8))

    def transform(self, matrix: np.ndarray) -> "Mesh":
        """Return a copy that is moved by a (4, 4) transform."""
        return self._replace(vertices=transform_points(self.vertices, matrix))


_EMPTY = Mesh.from_triangles(np.zeros((0, 3)), np.zeros((0, 3), np.int32))


def join_meshes(meshes: Iterable[Mesh], material: int = NO_MATERIAL) -> Mesh:
    """Return the meshes as one. Triangles that have no material yet get `material`."""
    vertices, faces, materials = zip(_EMPTY, *meshes, strict=True)
    first_vertices = np.cumsum([0, *map(len, vertices[:-1])], dtype=np.int32)
    offsets = np.repeat(first_vertices, list(map(len, faces)))
    all_materials = np.concatenate(materials)
    all_materials[all_materials == NO_MATERIAL] = material
    return Mesh(np.concatenate(vertices), np.concatenate(faces) + offsets[:, None], all_materials)


def sample_surface(
    mesh: Mesh, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return (count, 3) random points, uniform by area, and the unit normals of their triangles."""
    first, *others = mesh.vertices[mesh.faces.T]
    one, other = (corner - first for corner in others)
    normals = np.cross(one, other)
    areas = np.linalg.norm(normals, axis=1)
    rows = rng.choice(len(areas), count, p=areas / areas.sum())
    shares = rng.random((2, count, 1))
    u, v = np.where(shares.sum(axis=0) > 1, 1 - shares, shares)
    return first[rows] + u * one[rows] + v * other[rows], normals[rows] / areas[rows, None]


def grid_surface(grid: np.ndarray) -> Mesh:
    """Return the open surface through an (M, K, 3) grid of points."""
    indices = np.arange(grid.size // 3).reshape(grid.shape[:2])
    return Mesh.from_triangles(grid, _triangulate_grid(indices))


def loft(rings: np.ndarray) -> Mesh:
    """Return the closed solid through (M, K, 3) convex rings of K corners each."""
    return Mesh.from_triangles(rings, _triangulate_loft(*rings.shape[:2]))


def extrude_profile(x: ArrayLike, low: ArrayLike, high: ArrayLike, y: Interval) -> Mesh:
    """Return a side view, which reaches from z `low` to `high` at each `x`, extruded along y."""
    x = np.asarray(x)
    rings = np.empty((len(x), 4, 3))
    rings[:, :, 0] = x[:, None]
    rings[:, :, 1] = y[0], y[1], y[1], y[0]
    rings[:, 0, 2] = rings[:, 1, 2] = low
    rings[:, 2, 2] = rings[:, 3, 2] = high
    return loft(rings)


def box(x: Interval, y: Interval, z: Interval) -> Mesh:
    """Return the axis-aligned box with these bounds."""
    return extrude_profile(x, z[0], z[1], y)


def centred_box(centre: ArrayLike, size: ArrayLike) -> Mesh:
    """Return the axis-aligned box with this centre and these three side lengths."""
    half = np.divide(size, 2)
    return box(*zip(np.subtract(centre, half), np.add(centre, half), strict=True))


def tube(path: ArrayLike, radius: ArrayLike, sides: int = 8) -> Mesh:
    """Return a round bar along an (M, 3) path, with one radius or one for each point."""
    points = np.asarray(path, float)
    chord = points[-1] - points[0]
    along = np.gradient(points, axis=0) if len(points) > 2 else chord[None]
    # All rings start from one fixed direction, so that they do not twist against each other.
    reference = np.eye(3)[np.abs(along).max(axis=0).argmin()]
    across = cross(along, reference)
    axes = np.stack([across, cross(along, across)], axis=1)
    axes /= np.linalg.norm(axes, axis=2, keepdims=True) + 1e-12
    return loft(points[:, None] + np.reshape(radius, (-1, 1, 1)) * (unit_circle(sides) @ axes))


def ellipsoid(centre: ArrayLike, radii: ArrayLike, sides: int = 8) -> Mesh:
    """Return an axis-aligned ellipsoid whose rings have `sides` corners."""
    latitudes = np.linspace(-_ELLIPSOID_LATITUDE_RAD, _ELLIPSOID_LATITUDE_RAD, sides // 2 + 1)
    x, y = np.cos(latitudes[:, None]) * unit_circle(sides).T[:, None]
    z = np.broadcast_to(np.sin(latitudes[:, None]), x.shape)
    return loft(np.stack([x, y, z], axis=2) * radii + centre)


@cache
def unit_circle(sides: int) -> np.ndarray:
    """Return (sides, 2) evenly spaced points on the unit circle. The array is shared."""
    angles = np.arange(sides) * 2 * np.pi / sides
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _triangulate_grid(indices: np.ndarray) -> np.ndarray:
    """Return two triangles for each cell of an (M, K) grid of vertex indices."""
    a, b, c, d = indices[:-1, :-1], indices[:-1, 1:], indices[1:, 1:], indices[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3).astype(np.int32)


@cache
def _triangulate_loft(rings: int, corners: int) -> np.ndarray:
    """Return the triangles of a loft's wall and of its two caps."""
    indices = np.arange(rings * corners).reshape(rings, corners)
    fan = np.array([(0, corner, corner + 1) for corner in range(1, corners - 1)])
    wall = _triangulate_grid(np.hstack([indices, indices[:, :1]]))
    return np.concatenate([wall, indices[0][fan[:, ::-1]], indices[-1][fan]], dtype=np.int32)

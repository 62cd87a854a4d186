"""Simple solids as triangles, from which scenes are put together."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from pointwright.geometry.registration import transformed

Span = tuple[float, float]

_UNPAINTED = -1


class Mesh(NamedTuple):
    """Triangles, each with the number of the kind of surface that it is."""

    vertices: np.ndarray
    """(V, 3) positions."""
    faces: np.ndarray
    """(F, 3) int32 rows of the vertices."""
    surfaces: np.ndarray
    """(F,) int8."""

    def moved(self, transform: np.ndarray) -> "Mesh":
        """The mesh under a (4, 4) transform."""
        return self._replace(vertices=transformed(self.vertices, transform))


def placement(
    origin: ArrayLike = (0, 0, 0), *, yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0
) -> np.ndarray:
    """(4, 4) from degrees. Pitch raises +x, roll raises +y, and yaw turns +x towards +y."""
    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_euler("ZYX", [yaw, -pitch, roll], degrees=True).as_matrix()
    transform[:3, 3] = origin
    return transform


def join(meshes: Iterable[Mesh], surface: int = _UNPAINTED) -> Mesh:
    """One mesh of them all. Triangles that have no surface yet get this one."""
    vertices, faces, surfaces = zip(_NOTHING, *meshes, strict=True)
    firsts = np.cumsum([0, *map(len, vertices[:-1])], dtype=np.int32)
    rows = np.concatenate(faces) + np.repeat(firsts, list(map(len, faces)))[:, None]
    kinds = np.concatenate(surfaces)
    kinds[kinds == _UNPAINTED] = surface
    return Mesh(np.concatenate(vertices), rows, kinds)


def sheet(grid: np.ndarray) -> Mesh:
    """The surface through an (M, K, 3) grid of points."""
    return _unpainted(grid, _quads(np.arange(grid.size // 3).reshape(grid.shape[:2])))


def loft(rings: np.ndarray) -> Mesh:
    """The closed solid through (M, K, 3) convex rings."""
    return _unpainted(rings, _loft_faces(*rings.shape[:2]))


def slab(x: ArrayLike, low: ArrayLike, high: ArrayLike, y: Span) -> Mesh:
    """A side view, from z `low` to `high` at each `x`, drawn out along y."""
    x = np.asarray(x)
    rings = np.empty((len(x), 4, 3))
    rings[:, :, 0] = x[:, None]
    rings[:, :, 1] = y[0], y[1], y[1], y[0]
    rings[:, 0, 2] = rings[:, 1, 2] = low
    rings[:, 2, 2] = rings[:, 3, 2] = high
    return loft(rings)


def box(x: Span, y: Span, z: Span) -> Mesh:
    return slab(x, z[0], z[1], y)


def block(centre: ArrayLike, size: ArrayLike) -> Mesh:
    """A box by its centre and its three sides."""
    half = np.divide(size, 2)
    return box(*zip(np.subtract(centre, half), np.add(centre, half), strict=True))


def tube(path: ArrayLike, radius: ArrayLike, sides: int = 8) -> Mesh:
    """A round bar along an (M, 3) path, with one radius or one for each of its points."""
    points = np.asarray(path, float)
    chord = points[-1] - points[0]
    along = np.gradient(points, axis=0) if len(points) > 2 else chord[None]
    # One fixed direction to measure from, so that the rings do not twist against each other.
    across = _cross(along, np.eye(3)[np.abs(along).max(axis=0).argmin()])
    axes = np.stack([across, _cross(along, across)], axis=1)
    axes /= np.linalg.norm(axes, axis=2, keepdims=True) + 1e-12
    return loft(points[:, None] + np.reshape(radius, (-1, 1, 1)) * (circle(sides) @ axes))


def ball(centre: ArrayLike, radii: ArrayLike, sides: int = 8) -> Mesh:
    """An ellipsoid."""
    latitudes = np.linspace(-1.3, 1.3, sides // 2 + 1)[:, None]
    x, y = np.cos(latitudes) * circle(sides).T[:, None]
    rings = np.stack([x, y, np.broadcast_to(np.sin(latitudes), x.shape)], axis=2)
    return loft(rings * radii + centre)


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Several times quicker than `np.cross` on a few rows, and a scene has thousands of tubes."""
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def _unpainted(vertices: np.ndarray, faces: np.ndarray) -> Mesh:
    return Mesh(vertices.reshape(-1, 3), faces, np.full(len(faces), _UNPAINTED, np.int8))


def _quads(rows: np.ndarray) -> np.ndarray:
    a, b, c, d = rows[:-1, :-1], rows[:-1, 1:], rows[1:, 1:], rows[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3).astype(np.int32)


@cache
def _loft_faces(rings: int, corners: int) -> np.ndarray:
    rows = np.arange(rings * corners).reshape(rings, corners)
    fan = np.array([(0, corner, corner + 1) for corner in range(1, corners - 1)])
    walls = _quads(np.hstack([rows, rows[:, :1]]))
    return np.concatenate([walls, rows[0][fan[:, ::-1]], rows[-1][fan]], dtype=np.int32)


@cache
def circle(sides: int) -> np.ndarray:
    """(sides, 2) corners on the unit circle."""
    angles = np.arange(sides) * 2 * np.pi / sides
    return np.column_stack([np.cos(angles), np.sin(angles)])


_NOTHING = _unpainted(np.zeros((0, 3)), np.zeros((0, 3), np.int32))

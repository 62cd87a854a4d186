"""Keeping the inferred points of each completed object out of its neighbours."""

from dataclasses import replace

import numpy as np
from pykdtree.kdtree import KDTree

from pointwright.complete.free_space import move_out
from pointwright.complete.result import CompletedShape
from pointwright.geometry.boxes import bounds
from pointwright.geometry.transforms import normalise

_STRIDE = 12
_MEASURED_POINTS = 200
_TOLERANCE = 0.008  # As a share of the diagonal. A point that is less deep only touches.
_MIN_DEPTH_COSINE = 0.5  # A point beside the edge of a thin wall is not behind it.


class _Interior:
    """The inside of a shape, as told by the normal of the nearest point on its surface."""

    def __init__(self, shape: CompletedShape) -> None:
        self.box = shape.box
        self._xyz = np.ascontiguousarray(shape.xyz[::_STRIDE])
        self._normals = (
            normalise(self._xyz - shape.box.centre + 1e-12)
            if shape.normals is None
            else shape.normals[::_STRIDE]
        )
        self._surface = KDTree(self._xyz)
        self._measured = KDTree(
            shape.measured[:: shape.measured_count // _MEASURED_POINTS + 1].copy()
        )
        self._tolerance = _TOLERANCE * float(np.linalg.norm(shape.box.size))

    def find_inside(self, xyz: np.ndarray) -> np.ndarray:
        """Return the rows of (K, 3) points that lie inside."""
        local = np.abs(self.box.axes @ (xyz - self.box.centre).T)
        rows = np.flatnonzero((local < self.box.size[:, None] / 2 - self._tolerance).all(axis=0))
        if not len(rows):
            return rows
        distances, nearest = self._surface.query(xyz[rows])
        depths = np.einsum("ij,ij->i", self._xyz[nearest] - xyz[rows], self._normals[nearest])
        return np.asarray(rows[depths > np.maximum(self._tolerance, _MIN_DEPTH_COSINE * distances)])

    def measure_from_seen(self, xyz: np.ndarray) -> np.ndarray:
        """Return the distance of (K, 3) points from its measured ones."""
        return np.asarray(self._measured.query(xyz)[0])


def separate_shapes(shapes: list[CompletedShape], order: list[int]) -> list[CompletedShape]:
    """Return the shapes with no inferred point inside another. `order` has the surest first.

    A surer shape gives up only what lies nearer to the other's measured points than to its own.
    The less sure one then gives up all that they still share.
    """
    if len(shapes) < 2:
        return shapes
    shapes, ranks = list(shapes), np.argsort(order)
    low, high = np.stack([bounds(shape.xyz) for shape in shapes], axis=1)
    solids: dict[int, _Interior] = {}

    def get_solid(index: int) -> _Interior:
        if index not in solids:
            solids[index] = _Interior(shapes[index])
        return solids[index]

    for own in order:
        meets = (low < high[own]).all(axis=1) & (high > low[own]).all(axis=1)
        if not (near := [int(other) for other in np.flatnonzero(meets) if other != own]):
            continue

        def is_taken(xyz: np.ndarray, own: int = own, near: list[int] = near) -> np.ndarray:
            taken = np.zeros(len(xyz), bool)
            for other in near:
                rows = get_solid(other).find_inside(xyz)
                if len(rows) and (ranks[other] > ranks[own] or shapes[other].normals is None):
                    theirs, ours = (get_solid(i).measure_from_seen(xyz[rows]) for i in (other, own))
                    rows = rows[theirs < ours]
                taken[rows] = True
            return taken

        shape = shapes[own]
        xyz = move_out(shape.xyz, shape.measured_count, is_taken, shape.normals)
        if xyz is not shape.xyz:
            box = shape.box
            corners = bounds((xyz - box.centre) @ box.axes.T).clip(-box.size / 2, box.size / 2)
            centre, size = box.centre + corners.mean(axis=0) @ box.axes, corners[1] - corners[0]
            shapes[own] = shape._replace(xyz=xyz, box=replace(box, centre=centre, size=size))
            solids.pop(own, None)
    return shapes

"""Casting rays against a triangle mesh with Embree."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pointwright.extras import require_extra


class Hits(NamedTuple):
    """The first hit of each of N rays."""

    ranges: np.ndarray
    """(N,) float32 distances along the rays; infinite for a miss."""
    triangles: np.ndarray
    """(N,) int32 indices of the mesh's faces; -1 for a miss."""
    cosines: np.ndarray
    """(N,) float32 cosines of the angle of incidence; 0 for a miss."""


@cache
def _get_device() -> Any:
    """Return the device that all scenes share. Embree crashes with about a thousand open."""
    from embreex.rtcore import EmbreeDevice

    return EmbreeDevice()


class RayCaster:
    """Finds where rays hit a mesh. It works in float32, so keep the mesh near the origin."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        """Index the triangles of (V, 3) vertices and (F, 3) faces."""
        require_extra("meshes")
        from embreex.mesh_construction import TriangleMesh
        from embreex.rtcore_scene import EmbreeScene

        self._scene = EmbreeScene(_get_device())
        TriangleMesh(self._scene, np.asarray(vertices, np.float32), np.asarray(faces, np.int32))

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """Return the hits of (N, 3) unit directions, from (N, 3) origins or from one origin."""
        directions = np.ascontiguousarray(directions, np.float32)
        origins = np.array(np.broadcast_to(origins, directions.shape), np.float32, order="C")
        found = self._scene.run(origins, directions, output=1)
        hit = found["geomID"] >= 0
        normals = found["Ng"]
        lengths = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        facing = np.abs(np.einsum("ij,ij->i", normals, directions))
        cosines = np.divide(facing, lengths, out=np.zeros_like(facing), where=hit)
        ranges = np.where(hit, found["tfar"], np.float32(np.inf))
        return Hits(ranges, np.where(hit, found["primID"], np.int32(-1)), cosines)

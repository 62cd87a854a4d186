"""Rays against triangles, by Embree."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pointwright.extras import require


class Hits(NamedTuple):
    """What each of N rays met first."""

    ranges: np.ndarray
    """(N,) float32 distances along the rays; infinite for a miss."""
    triangles: np.ndarray
    """(N,) int32 rows of the mesh's faces; -1 for a miss."""
    cosines: np.ndarray
    """(N,) float32, 1 where a ray meets its surface square on; 0 for a miss."""


@cache
def _device() -> Any:
    """One for all scenes: Embree crashes once about a thousand devices are open."""
    from embreex.rtcore import EmbreeDevice

    return EmbreeDevice()


class RayCaster:
    """A mesh, ready for rays. It works in float32, so keep it near the origin."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        """(V, 3) positions, and (F, 3) rows of them."""
        require("meshes")
        from embreex.mesh_construction import TriangleMesh
        from embreex.rtcore_scene import EmbreeScene

        self._scene = EmbreeScene(_device())
        TriangleMesh(self._scene, np.asarray(vertices, np.float32), np.asarray(faces, np.int32))

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """Follow (N, 3) unit directions from (N, 3) origins, or from one of shape (3,)."""
        directions = np.ascontiguousarray(directions, np.float32)
        origins = np.array(np.broadcast_to(origins, directions.shape), np.float32, order="C")
        found = self._scene.run(origins, directions, output=1)
        hit, normals = found["geomID"] >= 0, found["Ng"]
        lengths = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        facing = np.abs(np.einsum("ij,ij->i", normals, directions))
        cosines = np.divide(facing, lengths, out=np.zeros_like(facing), where=hit)
        ranges = np.where(hit, found["tfar"], np.float32(np.inf))
        return Hits(ranges, np.where(hit, found["primID"], np.int32(-1)), cosines)

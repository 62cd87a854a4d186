"""A closed mesh for each object of a completed cloud."""

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.extras import require_extra
from pointwright.geometry.mesh import Mesh
from pointwright.io.units import get_unit_lengths
from pointwright.progress import track_progress
from pointwright.runtime.sharing import map_in_lanes


def build_meshes(completion: PointCloud) -> dict[int, Mesh]:
    """Return a watertight mesh, wound outward, for each `object_id`, in the cloud's coordinates."""
    require_extra("surfaces")
    from pointwright.geometry.reconstruction import reconstruct_surface

    fields, metres = completion.fields, get_metres_per_axis(completion)
    ids, normals = fields["object_id"], None
    if "nx" in fields:
        normals = np.column_stack([fields[name] for name in ("nx", "ny", "nz")])

    def build_mesh(number: int) -> Mesh:
        rows = ids == number
        own = None if normals is None else normals[rows]
        mesh = reconstruct_surface(completion.xyz[rows] * metres, own)
        return mesh._replace(vertices=mesh.vertices / metres)

    numbers = np.unique(ids).tolist()
    meshes = map_in_lanes(build_mesh, track_progress("Meshing", numbers))
    return dict(zip(numbers, meshes, strict=True))


def get_metres_per_axis(completion: PointCloud) -> np.ndarray:
    """Return the (3,) metres in a unit of x, y and z. A completion is never in degrees."""
    lengths = get_unit_lengths(completion)
    return np.ones(3) if lengths is None else lengths

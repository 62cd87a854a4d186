"""Finding and reading mesh files, and sampling the outer surface of a mesh."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError, FileError
from pointwright.extras import require_extra
from pointwright.geometry.mesh import Mesh, sample_surface
from pointwright.geometry.transforms import normalise
from pointwright.simulate.rays import RayCaster

MESH_SUFFIXES = (".ply", ".obj", ".stl", ".off", ".glb", ".gltf")
_VISIBILITY_RAYS = 12  # A point is taken to be inside the mesh if none of these rays escapes.


class SurfacePoints(NamedTuple):
    """Points spread over a shape."""

    xyz: np.ndarray
    """(N, 3)."""
    normals: np.ndarray
    """(N, 3) unit and outward."""


def find_meshes(path: Path) -> list[Path]:
    """Return the file itself, or the sorted meshes in and below a folder, without hidden ones."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise FileError(f"cannot read {path}: there is no such file or folder")
    meshes = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in MESH_SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not meshes:
        raise FileError(f"{path} holds no meshes ({', '.join(MESH_SUFFIXES)})")
    return meshes


def read_mesh(path: Path) -> Mesh:
    """Return all parts of a file as one mesh, in the file's units, with z up.

    Triangles without an area, and vertices that no triangle uses, are left out.
    """
    require_extra("meshes")
    import trimesh

    try:
        loaded = trimesh.load_mesh(path, process=False, skip_materials=True)
        vertices, faces = np.array(loaded.vertices, float), np.array(loaded.faces, np.int64)
        corners = vertices[faces.reshape(-1, 3)]
    except Exception as error:  # For a damaged file, the parsers raise errors of every type.
        raise FileError(f"{path} is missing, cut off, damaged or not a mesh") from error
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    usable = np.isfinite(areas).all(axis=1) & areas.any(axis=1)
    if not usable.any():
        raise DataError(f"{path} has no triangles, so it is not a mesh")
    used, faces = np.unique(faces[usable], return_inverse=True)
    vertices = vertices[used]
    if path.suffix.lower() in (".glb", ".gltf"):  # glTF has y up.
        vertices = vertices[:, [0, 2, 1]] * [1, -1, 1]
    return Mesh.from_triangles(vertices, faces.reshape(-1, 3))


def sample_outer_surface(
    mesh: Mesh, caster: RayCaster, count: int, rng: np.random.Generator
) -> SurfacePoints:
    """Return `count` points spread evenly over the surface that is visible from outside.

    Rays from each point find the side that faces out, so the triangles may be wound either way.
    Points where parts overlap are left out. `caster` must hold the same mesh.
    """
    lift = 1e-4 * np.linalg.norm(np.ptp(mesh.vertices, axis=0))
    # trimesh's sampler draws other points from a seed, which would change trained weights and
    # published scores. It is also an optional extra, which generated shapes do not need.
    xyz, normals = sample_surface(mesh, count * 3 // 2, rng)
    hidden = np.arange(len(xyz))
    for attempt in range(_VISIBILITY_RAYS):
        # The first ray to each side follows the normal, and the later ones scatter around it.
        spread = 0.0 if attempt < 2 else 0.99
        scatter = normalise(rng.normal(size=(len(hidden), 3))) * spread
        starts = xyz[hidden] + lift * normals[hidden]
        hits = caster.cast(starts, normalise(normals[hidden] + scatter))
        hidden = hidden[np.isfinite(hits.ranges)]
        if not len(hidden):
            break
        normals[hidden] *= -1
    rows = np.resize(np.delete(np.arange(len(xyz)), hidden), count)
    return SurfacePoints(xyz[rows], normals[rows])

"""Meshes from files, and points on their surfaces."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError, FileError
from pointwright.extras import require_extra
from pointwright.geometry.transforms import normalise
from pointwright.simulate.rays import RayCaster

MESH_SUFFIXES = (".ply", ".obj", ".stl", ".off", ".glb", ".gltf")
_TRIES = 6


class SurfacePoints(NamedTuple):
    """Points spread over a shape."""

    xyz: np.ndarray
    normals: np.ndarray
    """(N, 3) unit, outward."""


class Mesh(NamedTuple):
    """Triangles, which may be open, overlap or face either way."""

    vertices: np.ndarray
    faces: np.ndarray

    def sample(self, count: int, rng: np.random.Generator) -> SurfacePoints:
        """Points drawn evenly over all triangles, with normals as the triangles are wound."""
        first, *others = self.vertices[self.faces.T]
        one, other = (corner - first for corner in others)
        normals = np.cross(one, other)
        areas = np.linalg.norm(normals, axis=1)
        rows = rng.choice(len(areas), count, p=areas / areas.sum())
        shares = rng.random((2, count, 1))
        u, v = np.where(shares.sum(axis=0) > 1, 1 - shares, shares)
        xyz = first[rows] + u * one[rows] + v * other[rows]
        return SurfacePoints(xyz, normals[rows] / areas[rows, None])

    def outside(self, caster: RayCaster, count: int, rng: np.random.Generator) -> SurfacePoints:
        """Points drawn evenly over what can be seen from outside, so not where parts overlap."""
        lift = 1e-4 * np.linalg.norm(np.ptp(self.vertices, axis=0))
        xyz, normals = self.sample(count * 3 // 2, rng)
        hidden = np.arange(len(xyz))
        for attempt in range(2 * _TRIES):
            scatter = normalise(rng.normal(size=(len(hidden), 3))) * 0.99 * (attempt > 1)
            starts = xyz[hidden] + lift * normals[hidden]
            hidden = hidden[
                np.isfinite(caster.cast(starts, normalise(normals[hidden] + scatter)).ranges)
            ]
            if not len(hidden):
                break
            normals[hidden] *= -1
        rows = np.resize(np.delete(np.arange(len(xyz)), hidden), count)
        return SurfacePoints(xyz[rows], normals[rows])


def find_meshes(path: Path) -> list[Path]:
    """The file itself, or the meshes in a folder and below it, sorted, without hidden ones."""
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
    """All of a file's parts as one mesh, in the file's units, with z up."""
    require_extra("meshes")
    import trimesh

    try:
        loaded = trimesh.load_mesh(path, process=False, skip_materials=True)
        vertices, faces = np.array(loaded.vertices, float), np.array(loaded.faces, np.int64)
        corners = vertices[faces.reshape(-1, 3)]
    except Exception as error:  # Parsers meet damaged files with errors of every type.
        raise FileError(f"{path} is missing, cut off, damaged or not a mesh") from error
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    usable = np.isfinite(areas).all(axis=1) & areas.any(axis=1)
    if not usable.any():
        raise DataError(f"{path} has no triangles, so it is not a mesh")
    used, faces = np.unique(faces[usable], return_inverse=True)
    vertices = vertices[used]
    if path.suffix.lower() in (".glb", ".gltf"):  # glTF has y up.
        vertices = vertices[:, [0, 2, 1]] * [1, -1, 1]
    return Mesh(vertices, faces.reshape(-1, 3))

"""Writing the closed meshes of a completed cloud as STL, OBJ or glTF."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.batch.outputs import is_one_scan, list_given_paths
from pointwright.cloud import PointCloud
from pointwright.complete.surfaces import build_meshes, get_metres_per_axis
from pointwright.errors import DataError, UsageError
from pointwright.extras import require_extra
from pointwright.geometry.mesh import Mesh, join_meshes
from pointwright.io.atomic import atomic_write
from pointwright.io.formats import StrPath, check_output_path
from pointwright.io.units import Coordinates
from pointwright.sensor.paths import is_recording

log = logging.getLogger("pointwright")

_SUFFIXES = (".stl", ".obj", ".glb", ".gltf")
_PRECISION = 1e-5  # Of the smallest object's size. Coarser steps could join vertices.
_Y_UP_FROM_Z_UP = Coordinates(up="y").rotation.T
_Z_UP = Coordinates()


def is_mesh_path(path: Path) -> bool:
    """Return whether the path's suffix names a format of meshes that can be written."""
    return path.suffix.lower() in _SUFFIXES


def check_mesh_output(scans: StrPath | Sequence[StrPath], out: Path) -> Path:
    """Return the one scan whose meshes are to go into `out`, or raise why they cannot."""
    given = list_given_paths(scans)
    if not is_one_scan(given) or is_recording(given[0]):
        raise UsageError(
            f"{out} can hold the meshes of only one scan; complete scans one at a time, "
            "and `prepare` a recording first"
        )
    check_output_path(out)
    require_extra("surfaces")
    return given[0]


def write_meshes(completion: PointCloud, path: StrPath, coordinates: Coordinates = _Z_UP) -> None:
    """Write a closed mesh of each object, in the format that the path's suffix names.

    STL and OBJ are in the cloud's own coordinates. A glTF file is in metres with y up, so
    `coordinates` says which of the cloud's axes becomes that.
    """
    path = Path(path)
    if not is_mesh_path(path):
        raise UsageError(f"cannot write meshes to {path}: give one of {', '.join(_SUFFIXES)}")
    if not len(completion):
        raise DataError(f"no object was found in {completion.name}, so there is no mesh to write")
    fields = completion.fields
    unreliable = set(np.unique(fields["object_id"][fields["reliable"] == 0]).tolist())
    meshes = {
        f"object_{number}{'_unreliable' if number in unreliable else ''}": mesh
        for number, mesh in build_meshes(completion).items()
    }
    step = _PRECISION * min(np.ptp(mesh.vertices, axis=0).max() for mesh in meshes.values())
    if (suffix := path.suffix.lower()) == ".stl":
        data = _encode_stl(meshes, step, path)
    elif suffix == ".obj":
        data = _encode_obj(meshes, step)
    else:
        linear = _Y_UP_FROM_Z_UP @ coordinates.rotation * get_metres_per_axis(completion)
        data = _encode_gltf(meshes, linear, is_binary=suffix == ".glb")
    with atomic_write(path) as temporary:
        temporary.write_bytes(data)


def _to_trimesh(mesh: Mesh) -> Any:
    import trimesh

    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)


def _encode_stl(meshes: dict[str, Mesh], step: float, path: Path) -> bytes:
    """Return binary STL, or text if single precision cannot resolve this step."""
    whole = join_meshes(meshes.values())
    if np.spacing(np.float32(np.abs(whole.vertices).max())) <= 10 * step:
        return bytes(_to_trimesh(whole).export(file_type="stl"))
    log.warning(
        "%s is written as text, as binary STL cannot hold places so far from the origin. "
        "A program that reads it in single precision will distort it; glTF avoids that.",
        path,
    )
    return str(_to_trimesh(whole).export(file_type="stl_ascii")).encode()


def _encode_obj(meshes: dict[str, Mesh], step: float) -> bytes:
    """Return OBJ text with a named object for each mesh, and decimals that resolve this step."""
    import trimesh

    scene = trimesh.Scene({name: _to_trimesh(mesh) for name, mesh in meshes.items()})
    digits = max(int(np.ceil(-np.log10(step))) + 1, 1)
    return str(scene.export(file_type="obj", digits=digits, header=None)).encode()


def _encode_gltf(meshes: dict[str, Mesh], linear: np.ndarray, is_binary: bool) -> bytes:
    """Return one glTF file with a named node for each mesh, moved by a (3, 3) matrix.

    Vertices are stored in single precision, so each node holds its mesh's place.
    """
    import trimesh

    scene = trimesh.Scene()
    for name, mesh in meshes.items():
        vertices, placement = mesh.vertices @ linear.T, np.eye(4)
        placement[:3, 3] = centre = vertices.mean(axis=0)
        centred = _to_trimesh(mesh._replace(vertices=vertices - centre))
        scene.add_geometry(centred, node_name=name, geom_name=name, transform=placement)
    if is_binary:
        return bytes(scene.export(file_type="glb"))
    (data,) = trimesh.exchange.gltf.export_gltf(scene, embed_buffers=True).values()
    return bytes(data)

"""Views with their true shapes, from stored pairs or from meshes."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.complete.meshes import Mesh, read_mesh
from pointwright.complete.partial import PartialCloud
from pointwright.complete.spec import POINTS
from pointwright.complete.training.sources import ScannedMesh
from pointwright.errors import DataError, FileError
from pointwright.geometry.transforms import transform_points
from pointwright.io.units import Coordinates

VIEWS_OF_A_MESH = 3
MESH_LIST = "meshes.json"


class EvaluationCase(NamedTuple):
    """In metres."""

    name: str
    seen: PartialCloud
    truth: np.ndarray
    """(N, 3)."""
    mesh: Mesh | None = None


def simulate_cases(
    path: Path, name: str, metres: float, up: str | None = None
) -> list[EvaluationCase]:
    """Simulated views of a mesh, which are the same each time."""
    vertices, faces = read_mesh(path)
    scanned = ScannedMesh(Mesh(Coordinates(up=up).to_z_up(vertices), faces))
    size, cases = scanned.size * metres, []
    rng = np.random.default_rng(list(name.encode(errors="replace")))
    mesh = Mesh(scanned.mesh.vertices * size, scanned.mesh.faces)
    for view in range(VIEWS_OF_A_MESH):
        seen, truth = scanned.plain(rng, POINTS)
        seen = PartialCloud.of(seen.xyz * size, seen.sensor * size)
        cases.append(EvaluationCase(f"{name}-{view}", seen, truth.xyz * size, mesh))
    return cases


class MeshList:
    """A folder of pairs' list of each one's `mesh` and its 4 x 4 `sensor_from_mesh`."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / MESH_LIST
        try:
            listed = json.loads(self.path.read_bytes())
            self._entries = {
                name: (
                    folder / entry["mesh"],
                    np.array(entry["sensor_from_mesh"], float).reshape(4, 4),
                )
                for name, entry in listed.items()
            }
        except OSError as error:
            raise FileError(
                f"grasps are tried on true meshes, which {self.path} must name"
            ) from error
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise FileError(
                f"{self.path} must give each pair's `mesh` and its 4 x 4 `sensor_from_mesh`"
            ) from error

    def mesh(self, name: str, truth: np.ndarray, metres: float, up: str | None = None) -> Mesh:
        """The pair's mesh, where its (N, 3) true points are."""
        if name not in self._entries:
            raise DataError(f"{self.path} names no mesh for {name}")
        path, sensor_from_mesh = self._entries[name]
        vertices, faces = read_mesh(path)
        vertices = Coordinates(up=up).to_z_up(transform_points(vertices, sensor_from_mesh)) * metres
        apart = np.abs([vertices.min(0) - truth.min(0), vertices.max(0) - truth.max(0)]).max()
        if not apart < 0.2 * np.linalg.norm(np.ptp(truth, axis=0)):
            raise DataError(f"{self.path} does not put {path} on the complete shape of {name}")
        return Mesh(vertices, faces)

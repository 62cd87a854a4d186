"""The views that a model is scored on, with their true shapes, from stored pairs or from meshes."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.complete.meshes import read_mesh
from pointwright.complete.pairs import find_examples, find_split, holds_pairs, read_pair
from pointwright.complete.partial import PartialCloud, refuse_huge_object
from pointwright.complete.spec import POINTS
from pointwright.complete.training.sources import ScannedMesh
from pointwright.errors import DataError, FileError
from pointwright.extras import require_extra
from pointwright.geometry.mesh import Mesh
from pointwright.geometry.transforms import transform_points
from pointwright.io import read
from pointwright.io.options import refuse_unused
from pointwright.io.units import Coordinates, get_metres_per_unit

_VIEWS_PER_MESH = 3
_MAX_MESH_OFFSET = 0.2  # Between the boxes of a mesh and its cloud, as a share of the diagonal.


class EvaluationCase(NamedTuple):
    """One view of an object and its true shape, in metres with z up."""

    name: str
    partial: PartialCloud
    truth: np.ndarray
    """(N, 3) points on the true surface."""
    mesh: Mesh | None = None
    """The true mesh, on which grasps are tried."""


class EvaluationSet:
    """A folder of pairs, the PCN benchmark's test set, or meshes.

    Attributes:
        files: the partial clouds or the meshes.
        lone: the files whose other half is missing, each with its error message.
        left_out: the files that are no scans, each with the reason.
        metres_assumed: the files read so far whose unit neither a CRS nor `units` gave.
    """

    def __init__(self, data: Path, coordinates: Coordinates, *, with_meshes: bool) -> None:
        """Find the files. With `with_meshes`, each case gets its mesh for grasp trials."""
        self._folder, self._coordinates = find_split(data, "test"), coordinates
        self._with_meshes, self._are_pairs = with_meshes, holds_pairs(self._folder)
        self.left_out: dict[Path, str] = {}
        self.metres_assumed: set[Path] = set()
        self._complete_of, self.lone = find_examples(self._folder, self.left_out)
        self.files = list(self._complete_of)
        if not self._are_pairs:
            refuse_unused("is for pairs of scans; meshes take `units=`", crs=coordinates.crs)
        if with_meshes:
            require_extra("grasp")
        self._meshes = _MeshList(self._folder) if with_meshes and self._are_pairs else None

    def read_cases(self, path: Path) -> list[EvaluationCase]:
        """Return the one view of a partial cloud, or three simulated views of a mesh."""
        if self._are_pairs:
            cases = [self._read_pair(path)]
            assumes_metres = self._coordinates.assumes_metres(read(path))
        else:
            cases, assumes_metres = self._scan_mesh(path), self._coordinates.units is None
        if assumes_metres:
            refuse_huge_object(str(self._complete_of[path]), cases[0].truth)
            self.metres_assumed.add(path)
        return cases

    def _read_pair(self, path: Path) -> EvaluationCase:
        name = path.relative_to(self._folder / "partial").with_suffix("").as_posix()
        partial, truth = read_pair(path, self._complete_of[path], self._coordinates)
        mesh = self._meshes.read_mesh(name, truth, self._coordinates) if self._meshes else None
        return EvaluationCase(name, partial, truth, mesh)

    def _scan_mesh(self, path: Path) -> list[EvaluationCase]:
        name = path.relative_to(self._folder).as_posix() if self._folder.is_dir() else path.name
        metres = get_metres_per_unit(self._coordinates.units)
        cases = simulate_cases(path, name, metres, self._coordinates.up)
        return cases if self._with_meshes else [case._replace(mesh=None) for case in cases]


def simulate_cases(
    path: Path, name: str, metres: float, up: str | None = None
) -> list[EvaluationCase]:
    """Return simulated views of a mesh whose unit is `metres` long. `name` seeds them."""
    mesh = read_mesh(path)
    scanned = ScannedMesh(mesh._replace(vertices=Coordinates(up=up).to_z_up(mesh.vertices)))
    size, rng = scanned.size * metres, make_rng(name)
    mesh = scanned.mesh._replace(vertices=scanned.mesh.vertices * size)
    cases = []
    for view in range(_VIEWS_PER_MESH):
        partial, truth = scanned.draw_plain(rng, POINTS)
        partial = PartialCloud.from_points(partial.xyz * size, partial.sensor * size)
        cases.append(EvaluationCase(f"{name}-{view}", partial, truth.xyz * size, mesh))
    return cases


def make_rng(name: str) -> np.random.Generator:
    """Return a generator seeded by a name, so that a score does not depend on the other files."""
    return np.random.default_rng(list(name.encode(errors="replace")))


class _MeshList:
    """A folder's `meshes.json`, which gives each pair's `mesh` and its 4 x 4 `sensor_from_mesh`."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "meshes.json"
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

    def read_mesh(self, name: str, truth: np.ndarray, coordinates: Coordinates) -> Mesh:
        """Return a pair's mesh in metres. Raise `DataError` unless it lies on the (N, 3) truth."""
        if name not in self._entries:
            raise DataError(f"{self.path} names no mesh for {name}")
        path, sensor_from_mesh = self._entries[name]
        mesh = read_mesh(path)
        vertices = coordinates.to_z_up(transform_points(mesh.vertices, sensor_from_mesh))
        vertices = vertices * get_metres_per_unit(coordinates.units)
        offset = np.abs([vertices.min(0) - truth.min(0), vertices.max(0) - truth.max(0)]).max()
        if not offset < _MAX_MESH_OFFSET * np.linalg.norm(np.ptp(truth, axis=0)):
            raise DataError(f"{self.path} does not put {path} on the complete shape of {name}")
        return mesh._replace(vertices=vertices)

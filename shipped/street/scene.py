"""A scene of labelled surfaces, some of them porous, and the tracing of rays through it."""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pointwright.geometry.mesh import Mesh, box, join_meshes
from pointwright.geometry.transforms import rotation_about_z
from pointwright.simulate.rays import RayCaster

NO_SURFACE = -1
_MAX_LAYERS = 10  # A ray that passes through more porous surfaces than this is lost.
_RESTART_GAP_M = 0.002
_UNIT_BOX = box((0, 1), (0, 1), (0, 1))


class Label(IntEnum):
    """The fine classes of simulated scenes. Where SemanticKITTI has the class, this is its id."""

    CAR = 10
    BICYCLE = 11
    TRUCK = 18
    PERSON = 30
    ROAD = 40
    KERB = 47
    SIDEWALK = 48
    BUILDING = 50
    FENCE = 51
    MARKING = 60
    BUSH = 70
    TRUNK = 71
    TERRAIN = 72
    CROWN = 73
    POLE = 80
    SIGN = 81
    WIRE = 98
    CLUTTER = 99
    FLOOR = 110
    CEILING = 111
    WALL = 112
    DOOR = 113
    BEAM = 114
    COLUMN = 115
    PIPE = 116
    TABLE = 117
    SEAT = 118
    CABINET = 119
    CARTON = 120
    VESSEL = 121
    OBJECT = 122
    SCANNED_OBJECT = 123
    """A carton, a vessel or another object; its mesh does not say which."""


class Surface(NamedTuple):
    """What a part of a scene is, and how it answers a laser."""

    label: int
    reflectivity: float
    opacity: float = 1.0
    """The share of rays that it stops. The others pass through, as with glass or leaves."""
    depth: float = 0.0
    """The mean distance in metres that a ray enters it. On the ground, the height of the grass."""
    loss: float = 0.0
    """The share of the stopped rays that give no echo, as on dark paint."""


Parts = list[tuple[Mesh, Surface]]
"""An object, in its own frame: z is up, and it stands on z = 0."""


class Echoes(NamedTuple):
    """Where each of N rays ends."""

    ranges: np.ndarray
    """(N,) metres; infinite for a ray that meets nothing."""
    surfaces: np.ndarray
    """(N,) indices into the scene's surfaces, or `NO_SURFACE`."""
    cosines: np.ndarray
    """(N,) of the angle of incidence."""


class Scene:
    """Collects objects, and then traces rays through them. Add nothing after the first trace."""

    def __init__(self) -> None:
        self.surfaces: list[Surface] = []
        self._meshes: list[Mesh] = []
        self._surface_of_mesh: list[int] = []

    def register(self, surface: Surface) -> int:
        """Add a surface to the scene's list, and return its index."""
        self.surfaces.append(surface)
        return len(self.surfaces) - 1

    def add(self, parts: Parts) -> None:
        """Add parts that are already in the scene's frame."""
        for mesh, surface in parts:
            self._meshes.append(mesh)
            self._surface_of_mesh.append(self.register(surface))

    @cached_property
    def properties(self) -> dict[str, np.ndarray]:
        """Each field of `Surface`, as an array over all the surfaces."""
        return dict(zip(Surface._fields, np.array(self.surfaces).T, strict=True))

    @cached_property
    def _caster(self) -> RayCaster:
        vertices, faces, _ = join_meshes(self._meshes)
        return RayCaster(vertices, faces)

    @cached_property
    def _surface_of_face(self) -> np.ndarray:
        return np.repeat(self._surface_of_mesh, [len(mesh.faces) for mesh in self._meshes])

    def trace_background(
        self, origin: np.ndarray, directions: np.ndarray, rng: np.random.Generator
    ) -> Echoes:
        """Return where the rays end if they meet no object. A plain scene has no background."""
        count = len(directions)
        return Echoes(np.full(count, np.inf), np.full(count, NO_SURFACE), np.zeros(count))

    def trace(self, origin: np.ndarray, directions: np.ndarray, rng: np.random.Generator) -> Echoes:
        """Return where rays from one origin, with (N, 3) unit directions, are stopped."""
        ranges, surfaces, cosines = self.trace_background(origin, directions, rng)
        rays, starts = np.arange(len(directions)), origin
        travelled = np.zeros(len(rays))
        for _ in range(_MAX_LAYERS):
            hits = self._caster.cast(starts, directions[rays])
            met = self._surface_of_face[hits.triangles]
            travelled += hits.ranges
            is_hit = travelled < ranges[rays]
            is_stopped = is_hit & (rng.random(len(rays)) < self.properties["opacity"][met])
            stopped, met = rays[is_stopped], met[is_stopped]
            inside = self.properties["depth"][met] * rng.standard_exponential(len(met))
            ranges[stopped] = np.minimum(travelled[is_stopped] + inside, ranges[stopped])
            surfaces[stopped], cosines[stopped] = met, hits.cosines[is_stopped]
            passes = is_hit & ~is_stopped
            if not passes.any():
                return Echoes(ranges, surfaces, cosines)
            rays, travelled = rays[passes], travelled[passes] + _RESTART_GAP_M
            starts = origin + directions[rays] * travelled[:, None]
        ranges[rays] = np.inf
        return Echoes(ranges, surfaces, cosines)


def move_parts(parts: Parts, to: ArrayLike, yaw: float = 0.0, scale: ArrayLike = 1.0) -> Parts:
    """Return the parts scaled, turned by `yaw` radians and then moved."""
    matrix = (rotation_about_z(yaw) * scale).T
    return [(mesh._replace(vertices=mesh.vertices @ matrix + to), kind) for mesh, kind in parts]


def repeat_mesh(mesh: Mesh, centres: np.ndarray, sizes: ArrayLike = 1.0) -> Mesh:
    """Return a copy of the mesh at each of (K, 3) places, scaled by (K, 3) or common sizes."""
    vertices = mesh.vertices * np.broadcast_to(sizes, centres.shape)[:, None] + centres[:, None]
    first = np.arange(len(centres), dtype=np.int32) * len(mesh.vertices)
    return Mesh.from_triangles(vertices, (mesh.faces + first[:, None, None]).reshape(-1, 3))


def make_boxes(x: ArrayLike, y: ArrayLike, z: ArrayLike, size: ArrayLike) -> Mesh:
    """Return boxes of one size, or of (K, 3) sizes, whose lowest corners form the grid x, y, z."""
    corners = np.stack(np.meshgrid(x, y, z), axis=-1).reshape(-1, 3)
    return repeat_mesh(_UNIT_BOX, corners, size)

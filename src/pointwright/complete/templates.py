"""Known shapes, fitted rigidly where the network is not to be trusted."""

from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.complete.meshes import Mesh, SurfacePoints, find_meshes, read_mesh
from pointwright.complete.result import CompletedShape, UprightBox, merge_measured_points
from pointwright.complete.spec import POINTS
from pointwright.geometry.boxes import bounds, footprint_heading
from pointwright.geometry.icp import IcpResult, icp_point_to_point
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.spatial_sampling import farthest_point_sample
from pointwright.geometry.transforms import (
    rotation_about_z,
    transform_points,
    transforms_from_rotations,
)
from pointwright.io.formats import StrPath
from pointwright.runtime.guards import guard_pools
from pointwright.simulate.rays import RayCaster

FEWEST_TO_FIT = 20
# The mean distance of the seen points from a template that fits, as a share of its diagonal.
_WORST_FIT = 0.015
_FINALISTS = 4
# A template may lie on any of its six sides, at any eighth of a turn.
_AXES = np.vstack([np.eye(3), -np.eye(3)])
_QUARTER_TURNS = np.array([(x, y, np.cross(x, y)) for x, y in permutations(_AXES, 2) if not x @ y])
_TURNS = np.concatenate([_QUARTER_TURNS, _QUARTER_TURNS @ rotation_about_z(np.pi / 4)])


class TemplateFit(NamedTuple):
    shape: CompletedShape
    name: str
    distance: float
    """Metres from the seen points to the template, on average."""
    cost: float


class Template:
    """A mesh's outer surface, centred and squared to the axes, in metres or millimetres."""

    def __init__(self, name: str, mesh: Mesh) -> None:
        mesh = Mesh(mesh.vertices - mesh.vertices.mean(axis=0), mesh.faces)
        xyz, normals = mesh.outside(RayCaster(*mesh), POINTS, np.random.default_rng(0))
        axes = rotation_about_z(footprint_heading(xyz[:1024].astype(np.float32)))
        low, high = bounds(xyz @ axes)
        self.name, self.diagonal = name, float(np.linalg.norm(high - low))
        self.surface = SurfacePoints(xyz @ axes - (low + high) / 2, normals @ axes)

    def fit(self, guess: CompletedShape, sensor: np.ndarray | None) -> TemplateFit | None:
        """The pose that best explains the seen points of the network's `guess`, if any does."""
        seen = guess.measured - guess.box.centre
        span = float(np.linalg.norm(guess.box.size))
        # Meshes carry no unit, but an object is never thirty times the size that it seems.
        metres = 0.001 if self.diagonal > 30 * span else 1.0
        xyz, size = self.surface.xyz * metres, self.diagonal * metres
        if size < 0.5 * span:
            return None
        whole = guess.xyz[:: POINTS // 256] - guess.box.centre

        def costs(points: np.ndarray, found: IcpResult) -> np.ndarray:
            # A corner fits every carton, so the network's guess at the rest breaks ties.
            rest = transform_points(xyz[:64], np.linalg.inv(found.target_from_source))
            apart = k_nearest(whole, rest.reshape(-1, 3), 1)[0].reshape(len(rest), -1)
            cost = found.distances.mean(axis=1) + 0.05 * apart.mean(axis=1)
            if sensor is None:
                return cost
            rays = (points + guess.box.centre - sensor) @ found.target_from_source[:, :3, :3].mT
            behind = (rays * self.surface.normals[found.rows]).sum(axis=2) > 0
            return cost + 0.01 * span * behind.mean(axis=1)

        spread = seen[farthest_point_sample(seen.astype(np.float32), 400)[0]]
        turns = _TURNS @ rotation_about_z(-np.radians(guess.box.heading_deg))
        rough = icp_point_to_point(
            spread[:48], xyz[:2048], transforms_from_rotations(turns, np.zeros(3), np.zeros(3)), 10
        )
        finalists = rough.target_from_source[costs(spread[:48], rough).argsort()[:_FINALISTS]]
        fine = icp_point_to_point(spread, xyz, finalists, 30)
        final = costs(spread, fine)
        best = final.argmin()
        distance = float(fine.distances[best].mean())
        if distance > _WORST_FIT * size:
            return None
        pose = np.linalg.inv(fine.target_from_source[best])
        placed, normals = transform_points(xyz, pose), self.surface.normals @ pose[:3, :3].T
        heading = footprint_heading(placed[:1024].astype(np.float32))
        placed += guess.box.centre
        box = UprightBox.around(placed, heading)
        shape = merge_measured_points(placed, normals.astype(np.float32), box, guess.measured)
        return TemplateFit(shape, self.name, distance, float(final[best]))


class Templates:
    """The meshes of a folder, or one mesh. Make it once for many clouds."""

    @guard_pools
    def __init__(self, path: StrPath) -> None:
        self.files = find_meshes(Path(path))
        self._templates = [Template(file.name, read_mesh(file)) for file in self.files]

    def best(self, guess: CompletedShape, sensor: np.ndarray | None) -> TemplateFit | None:
        """The template that fits best, if any fits."""
        if guess.seen < FEWEST_TO_FIT:
            return None
        fits = (template.fit(guess, sensor) for template in self._templates)
        return min(filter(None, fits), key=lambda fit: fit.cost, default=None)

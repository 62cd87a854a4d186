"""Known meshes, which are fitted rigidly by ICP where the network's result is unreliable."""

from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.complete.free_space import FreeSpaceEvidence, constrain_shape, find_free_space
from pointwright.complete.meshes import find_meshes, read_mesh, sample_outer_surface
from pointwright.complete.partial import PartialCloud
from pointwright.complete.result import CompletedShape, UprightBox, merge_measured_points
from pointwright.complete.spec import POINTS
from pointwright.geometry.boxes import bounds, footprint_heading
from pointwright.geometry.icp import IcpResult, icp_point_to_point
from pointwright.geometry.mesh import Mesh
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

_MIN_POINTS = 20
_MAX_MEAN_DISTANCE = 0.015  # From the measured points to a template, as a share of its diagonal.
_MAX_FREE_SHARE = 0.1  # A template with more of its points in free space is another object's.
# Meshes carry no unit. One that is this many times as large as the object is in millimetres.
_MILLIMETRE_RATIO = 30
_MIN_SIZE_RATIO = 0.5  # A template smaller than this share of the predicted shape is not tried.

# ICP starts with the template on each of its six sides, at each multiple of 45 degrees.
_AXES = np.vstack([np.eye(3), -np.eye(3)])
_RIGHT_ANGLES = np.array([(x, y, np.cross(x, y)) for x, y in permutations(_AXES, 2) if not x @ y])
_START_ROTATIONS = np.concatenate([_RIGHT_ANGLES, _RIGHT_ANGLES @ rotation_about_z(np.pi / 4)])
# A rough ICP from every start uses few points. A fine one then refines the best few poses.
_ROUGH_POINTS, _ROUGH_TEMPLATE_POINTS, _ROUGH_ITERATIONS = 48, 2048, 10
_FINE_POINTS, _FINE_POSES, _FINE_ITERATIONS = 400, 4, 30

# The weights, in the cost of a pose, of the distance from the network's prediction and of the
# share of the points that would face away from the sensor.
_PREDICTION_WEIGHT = 0.05
_BACK_FACING_WEIGHT = 0.01


class TemplateFit(NamedTuple):
    """One template in its best pose."""

    shape: CompletedShape
    name: str
    distance: float
    """The mean distance from the measured points to the template, in metres."""
    cost: float
    """What poses and templates are ranked by. Lower is better."""
    evidence: FreeSpaceEvidence = FreeSpaceEvidence()


class Templates:
    """Meshes of known objects, to use in place of unreliable completions.

    Reading them takes time, so make one `Templates` and use it for many clouds.

    Args:
        path: a mesh, or a folder of them. Each may be in metres or millimetres.

    Attributes:
        files: the paths of the meshes.
    """

    @guard_pools
    def __init__(self, path: StrPath) -> None:
        self._path = Path(path)
        self.files = find_meshes(self._path)
        self._templates = [_Template(file.name, read_mesh(file)) for file in self.files]

    def __repr__(self) -> str:
        return f"Templates({str(self._path)!r}, meshes={len(self.files)})"

    def fit(
        self, predicted: CompletedShape, partial: PartialCloud, use_sensor: bool
    ) -> TemplateFit | None:
        """Return the template that best fits the measured points and keeps out of free space."""
        if predicted.measured_count < _MIN_POINTS:
            return None
        sensor, scene = partial.sensor if use_sensor else None, partial.surroundings
        fits = (template.fit(predicted, sensor) for template in self._templates)
        for fit in sorted(filter(None, fits), key=lambda fit: fit.cost):
            if not (use_sensor or scene):
                return fit
            shape, floor = fit.shape, scene.floor if scene else None
            xyz, evidence = constrain_shape(
                shape.xyz, shape.normals, shape.measured_count, find_free_space(partial), floor
            )
            if evidence.free_share < _MAX_FREE_SHARE:
                shape = shape._replace(xyz=xyz) if scene else shape
                return fit._replace(shape=shape, evidence=evidence)
        return None


def open_templates(templates: StrPath | Templates | None) -> Templates | None:
    """Return the templates at a path. `Templates` and None are returned as they are."""
    if templates is None or isinstance(templates, Templates):
        return templates
    return Templates(templates)


class _Template:
    """Points on a mesh's outer surface, centred and aligned with the axes, in the mesh's unit."""

    def __init__(self, name: str, mesh: Mesh) -> None:
        mesh = mesh._replace(vertices=mesh.vertices - mesh.vertices.mean(axis=0))
        caster = RayCaster(mesh.vertices, mesh.faces)
        xyz, normals = sample_outer_surface(mesh, caster, POINTS, np.random.default_rng(0))
        axes = rotation_about_z(_find_heading(xyz))
        low, high = bounds(xyz @ axes)
        self.name, self.diagonal = name, float(np.linalg.norm(high - low))
        self.xyz, self.normals = xyz @ axes - (low + high) / 2, normals @ axes

    def fit(self, predicted: CompletedShape, sensor: np.ndarray | None) -> TemplateFit | None:
        """Return the pose that best explains the measured points, or None if none is near them."""
        centre, span = predicted.box.centre, float(np.linalg.norm(predicted.box.size))
        metres = 0.001 if self.diagonal > _MILLIMETRE_RATIO * span else 1.0
        xyz, size = self.xyz * metres, self.diagonal * metres
        if size < _MIN_SIZE_RATIO * span:
            return None
        measured = predicted.measured - centre
        prediction = predicted.xyz[:: POINTS // 256] - centre

        def compute_costs(points: np.ndarray, poses: IcpResult) -> np.ndarray:
            # One corner fits every box, so the network's prediction of the rest breaks ties.
            posed = transform_points(xyz[:64], np.linalg.inv(poses.target_from_source))
            offsets = k_nearest(prediction, posed.reshape(-1, 3), 1)[0].reshape(len(posed), -1)
            costs = poses.distances.mean(axis=1) + _PREDICTION_WEIGHT * offsets.mean(axis=1)
            if sensor is None:
                return costs
            rays = (points + centre - sensor) @ poses.target_from_source[:, :3, :3].mT
            back_facing = (rays * self.normals[poses.rows]).sum(axis=2) > 0
            return costs + _BACK_FACING_WEIGHT * span * back_facing.mean(axis=1)

        points = measured[farthest_point_sample(measured.astype(np.float32), _FINE_POINTS)[0]]
        few = points[:_ROUGH_POINTS]
        rotations = _START_ROTATIONS @ rotation_about_z(-np.radians(predicted.box.heading_deg))
        starts = transforms_from_rotations(rotations, np.zeros(3), np.zeros(3))
        rough = icp_point_to_point(few, xyz[:_ROUGH_TEMPLATE_POINTS], starts, _ROUGH_ITERATIONS)
        starts = rough.target_from_source[compute_costs(few, rough).argsort()[:_FINE_POSES]]
        fine = icp_point_to_point(points, xyz, starts, _FINE_ITERATIONS)
        costs = compute_costs(points, fine)
        best = costs.argmin()
        distance = float(fine.distances[best].mean())
        if distance > _MAX_MEAN_DISTANCE * size:
            return None

        pose = np.linalg.inv(fine.target_from_source[best])
        posed, normals = transform_points(xyz, pose), self.normals @ pose[:3, :3].T
        heading = _find_heading(posed)
        posed += centre
        box = UprightBox.around(posed, heading)
        shape = merge_measured_points(posed, normals.astype(np.float32), box, predicted.measured)
        return TemplateFit(shape, self.name, distance, float(costs[best]))


def _find_heading(xyz: np.ndarray) -> float:
    """Return the heading of the footprint of points that are near the origin, in random order."""
    return footprint_heading(xyz[:1024].astype(np.float32))

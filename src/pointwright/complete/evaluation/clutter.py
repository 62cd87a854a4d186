"""Simulated views of cluttered tables, with the true object of each point and the true meshes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.geometry.mesh import Mesh, box, join_meshes
from pointwright.geometry.transforms import (
    axes_from_z,
    rotation_about_z,
    transform_from_euler,
    transform_points,
)
from pointwright.simulate.depth_camera import DepthCamera
from pointwright.simulate.piles import Body, arrange_meshes
from pointwright.simulate.rays import RayCaster

MIN_PURE, MIN_COVERED = 0.9, 0.7
"""An object is found alone if it has this share of a group's points, and the group of its own."""
MIN_SHOWN = 0.8
"""An object with less of its outline in view is hidden."""

_KINECT = DepthCamera()
_TABLE_HEIGHT_M = 0.75
_WALL_SHARE = 0.4
_OUTLINE_POINTS = 1500


class ClutterScene(NamedTuple):
    """One view of objects on a table. The world has z up, with the table's top at z = 0."""

    cloud: PointCloud
    """A row for each pixel, in the camera's optical frame, with NaN where nothing returned."""
    instances: np.ndarray
    """(N,) k where a row lies on `meshes[k - 1]`, and else 0."""
    meshes: list[Mesh]
    """In the world's frame."""
    sources: list[int]
    """The index of each among the meshes that were given."""
    rests_on: list[int]
    """For each, 0 if it stands on the table, or else the instance that it lies or leans on."""
    shown: list[float]
    """For each, the share of its outline that is in the image and is hidden by nothing."""
    world_from_camera: np.ndarray


def simulate_clutter(
    meshes: Sequence[Mesh | Body],
    rng: np.random.Generator,
    count: int = 8,
    touching: float = 0.5,
    stacked: float = 0.2,
    camera: DepthCamera = _KINECT,
    elevations_deg: tuple[float, float] = (25, 65),
    distances_m: tuple[float, float] = (0.65, 1.15),
) -> ClutterScene:
    """Return a random view of up to `count` of the meshes, which are in metres with z up.

    Args:
        meshes: for many scenes, make a `Body` of each once.
        touching: the share of the objects that are pushed against another.
        stacked: the share that are put on another, or leant on it.
        elevations_deg, distances_m: the camera's place is drawn from these ranges.
    """
    drawn = rng.choice(len(meshes), count, replace=count > len(meshes))
    bodies = [one if isinstance(one, Body) else Body(one) for one in (meshes[i] for i in drawn)]
    # Large things tend to be set down first.
    order = np.argsort([-body.size * rng.lognormal(0, 0.4) for body in bodies])
    drawn, bodies = drawn[order], [bodies[i] for i in order]
    placed = arrange_meshes(bodies, rng, touching, stacked)
    posed = [bodies[one.source].mesh.transform(one.world_from_mesh) for one in placed]
    vertices = np.concatenate([mesh.vertices for mesh in posed])
    world_from_camera = _draw_viewpoint(vertices, camera, elevations_deg, distances_m, rng)
    parts = [_draw_room(vertices, world_from_camera[:3, 3], rng), *posed]
    owners = np.repeat(np.arange(len(parts)), [len(part.faces) for part in parts])
    whole = join_meshes(parts)
    caster = RayCaster(whole.vertices, whole.faces)
    depths, triangles = camera.capture(caster, world_from_camera, rng)
    shown = []
    for number, one in enumerate(placed, 1):
        body = bodies[one.source]
        points = transform_points(body.points[:_OUTLINE_POINTS] + body.centre, one.world_from_mesh)
        shown.append(_measure_shown(points, caster, owners == number, camera, world_from_camera))
    return ClutterScene(
        cloud=PointCloud((camera.rays * depths[..., None]).reshape(-1, 3).astype(np.float32)),
        instances=np.where(triangles < 0, 0, owners[triangles]).ravel(),
        meshes=posed,
        sources=[int(drawn[one.source]) for one in placed],
        rests_on=[one.rests_on for one in placed],
        shown=shown,
        world_from_camera=world_from_camera,
    )


class ObjectMatch(NamedTuple):
    """A group of points against the true object that most of them lie on."""

    instance: int
    """0 if most of them lie on no object."""
    purity: float
    """The share of the group that lies on it."""
    coverage: float
    """The share of its points that are in the group."""

    @property
    def is_merged_or_false(self) -> bool:
        return not self.instance or self.purity < MIN_PURE

    @property
    def is_found_alone(self) -> bool:
        return not self.is_merged_or_false and self.coverage >= MIN_COVERED


def match_objects(object_ids: np.ndarray, instances: np.ndarray) -> list[ObjectMatch]:
    """Return a match for each of (N,) `object_ids` from 1, given the (N,) true `instances`."""
    totals, matches = np.bincount(instances), []
    for number in range(1, int(object_ids.max()) + 1):
        counts = np.bincount(instances[object_ids == number])
        best = int(counts.argmax())
        matches.append(ObjectMatch(best, counts[best] / counts.sum(), counts[best] / totals[best]))
    return matches


def _draw_viewpoint(
    xyz: np.ndarray,
    camera: DepthCamera,
    elevations_deg: tuple[float, float],
    distances_m: tuple[float, float],
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the pose of a camera that looks down at the points, and has most of them in view."""
    low, high = xyz.min(axis=0), xyz.max(axis=0)
    size, elevation = np.linalg.norm(high - low), np.radians(rng.uniform(*elevations_deg))
    fitting = 0.38 * size / np.tan(np.radians(camera.view_deg / 2))
    ahead = rotation_about_z(rng.uniform(0, 2 * np.pi)) @ (np.cos(elevation), 0, -np.sin(elevation))
    target = (low + high) / 2 * (1, 1, 0.5) + rng.normal(0, 0.03 * size, 3)
    pose = np.eye(4)
    pose[:3, :3] = axes_from_z(ahead, np.cross(ahead, (0, 0, 1))).T
    pose[:3, :3] = pose[:3, :3] @ rotation_about_z(rng.normal(0, 0.05))
    pose[:3, 3] = target - ahead * max(rng.uniform(*distances_m), fitting * rng.uniform(1, 1.3))
    return pose


def _draw_room(xyz: np.ndarray, viewer: np.ndarray, rng: np.random.Generator) -> Mesh:
    """Return a table under the points, the floor and sometimes a wall behind the table."""
    yaw = np.degrees(np.arctan2(*(xyz.mean(axis=0) - viewer)[1::-1])) + rng.uniform(-40, 40)
    world_from_room = transform_from_euler(yaw=yaw)
    local = xyz @ world_from_room[:3, :3]
    x0, y0 = local[:, :2].min(axis=0) - rng.uniform(0.04, 0.5, 2)
    x1, y1 = local[:, :2].max(axis=0) + rng.uniform(0.04, 0.5, 2)
    floor = -_TABLE_HEIGHT_M
    parts = [box((x0, x1), (y0, y1), (-0.03, 0)), box((-4, 4), (-4, 4), (floor - 0.1, floor))]
    if rng.random() < _WALL_SHARE:
        wall = x1 + rng.choice([0, rng.uniform(0, 1.5)])
        parts.append(box((wall, wall + 0.1), (-4, 4), (floor, 2)))
    return join_meshes(parts).transform(world_from_room)


def _measure_shown(
    points: np.ndarray,
    caster: RayCaster,
    is_own: np.ndarray,
    camera: DepthCamera,
    world_from_camera: np.ndarray,
) -> float:
    """Return the share of the rays to an object's points that are in view and hit it first."""
    rays = points - world_from_camera[:3, 3]
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    local = rays @ world_from_camera[:3, :3]
    half_image = np.array([camera.width, camera.height]) / 2 / camera.focal_length
    in_view = (np.abs(local[:, :2]) < half_image * local[:, 2:]).all(axis=1)
    return float(np.mean(in_view & is_own[caster.cast(world_from_camera[:3, 3], rays).triangles]))

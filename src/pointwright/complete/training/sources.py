"""The sources of training examples: meshes that are scanned anew each time, and stored pairs.

The order of the random draws is part of the result: a seed gives the same trained weights only
while it stays the same.
"""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from pointwright.complete.augment import add_ghosts, add_random_faults
from pointwright.complete.meshes import SurfacePoints, sample_outer_surface
from pointwright.complete.pairs import read_pair, read_partial, read_truth
from pointwright.complete.partial import PartialCloud, view_axes
from pointwright.complete.spec import EARLIER_FRAMES
from pointwright.complete.training.generated import draw_log_uniform
from pointwright.complete.training.scenery import RayGrid, place_in_scene
from pointwright.complete.training.viewpoints import MeshKind, Viewpoint, draw_viewpoint, draw_warp
from pointwright.geometry.boxes import bounds, footprint_heading
from pointwright.geometry.mesh import Mesh, sample_surface
from pointwright.geometry.neighbours import normals_towards
from pointwright.geometry.transforms import rotation_about_z
from pointwright.simulate.rays import RayCaster

_TRUE_POINTS = 2048  # The points on the true surface in a training example.
_POOL_POINTS = 2 * _TRUE_POINTS
_MAX_RAYS = 6000
_MIN_RETURNS = 16
_SCENE_SHARES = {"object": 0.45, "furniture": 0.3, "vehicles": 0.75}


class CompletionExample(NamedTuple):
    """A partial cloud and its true shape, in the same frame."""

    partial: PartialCloud
    truth: SurfacePoints


class ExampleSource(Protocol):
    """Gives examples of one shape."""

    def draw_augmented(self, rng: np.random.Generator) -> CompletionExample:
        """Return an example for training, with random faults and 2,048 true points."""

    def draw_plain(self, rng: np.random.Generator, count: int) -> CompletionExample:
        """Return an example for scoring, without faults and with `count` true points."""


class ScannedMesh:
    """A mesh in any unit, which is scanned by ray casting for each example.

    Attributes:
        kind: how it stands and is seen.
        size: the diagonal of the original mesh, in its own unit.
        mesh: the mesh centred, aligned with the axes, and scaled to a diagonal of 1.
    """

    def __init__(self, mesh: Mesh, kind: MeshKind = "object") -> None:
        self.kind, rng = kind, np.random.default_rng(0)
        low, high = bounds(mesh.vertices)
        self.size = float(np.linalg.norm(high - low))
        mesh = mesh._replace(vertices=(mesh.vertices - (low + high) / 2) / self.size)
        heading = footprint_heading(sample_surface(mesh, 512, rng)[0].astype(np.float32))
        self.mesh = mesh._replace(vertices=mesh.vertices @ rotation_about_z(heading))
        self._caster = RayCaster(self.mesh.vertices, self.mesh.faces)
        pool = sample_outer_surface(self.mesh, self._caster, _POOL_POINTS, rng)
        self._pool = SurfacePoints(*np.array(pool, np.float32))

    def draw_plain(self, rng: np.random.Generator, count: int) -> CompletionExample:
        bearing, elevation, distance = rng.uniform([0, 10, 3], [2 * np.pi, 45, 8])
        aspect = 1.0 if rng.random() < 0.7 else rng.uniform(1, 6)
        view = Viewpoint(bearing, elevation, distance, 2048, rng.uniform(0.002, 0.01), aspect)
        partial, _ = self._scan(np.eye(3), view, rng)
        return CompletionExample(partial, sample_outer_surface(self.mesh, self._caster, count, rng))

    def draw_augmented(self, rng: np.random.Generator) -> CompletionExample:
        warp = draw_warp(self.kind, rng)
        truth = self._sample_warped_surface(warp, rng)
        view = draw_viewpoint(self.kind, truth.xyz[:, 2].min(), rng)
        partial, grid = self._scan(warp, view, rng)
        in_scene = rng.random() < _SCENE_SHARES[self.kind]
        if in_scene and grid:
            tallest = 0.2 if self.kind == "vehicles" else 0.55
            partial = place_in_scene(partial, grid, truth.xyz[:512], tallest, rng)
        if rng.random() < (0.1 if in_scene else 0.45):
            partial = add_random_faults(partial, rng)
        if rng.random() < 0.05:
            drift = rng.normal(0, 0.2)  # The sensor's turn around the object, in radians a frame.
            earlier = [
                view._replace(bearing=view.bearing + age * drift, returns=view.returns // 2)
                for age in range(1, rng.integers(1, EARLIER_FRAMES + 1) + 1)
            ]
            partial = partial.add_earlier_frames([self._scan(warp, one, rng)[0] for one in earlier])
        if rng.random() < 0.7:
            partial = partial._replace(intensity=np.zeros(len(partial.xyz)))
        if rng.random() < 0.02:
            partial = add_ghosts(partial, rng.uniform(0.02, 0.3), rng)
        if rng.random() < 0.05:  # A cloud that was centred, so that its viewpoint is lost.
            partial = partial._replace(sensor=np.zeros(3))
        elif not in_scene and rng.random() < 0.04:  # A robot's frame, whose origin is no sensor.
            wrong = view._replace(bearing=rng.uniform(0, 7), elevation_deg=rng.uniform(-30, 20))
            partial = partial._replace(sensor=wrong.position)
        return CompletionExample(partial, truth)

    def _scan(
        self, warp: np.ndarray, view: Viewpoint, rng: np.random.Generator
    ) -> tuple[PartialCloud, RayGrid | None]:
        """Return the noisy points of the mesh under the (3, 3) linear map `warp`, and their rays.

        The rays are warped in reverse, so that one ray caster serves every warp.
        """
        sensor, aspect = view.position, view.line_aspect
        axes, unwarp = view_axes(-sensor), np.linalg.inv(warp)
        outline = (self._pool.xyz[:512] @ warp.T - sensor) @ axes.T
        outline /= outline[:, :1]
        low, high = bounds(outline)[:, 1:] + np.array([[-0.03], [0.03]]) / view.distance
        count = 100.0
        for _ in range(2):  # The first, coarse pass finds how much of the window the mesh fills.
            step = np.sqrt(np.prod(high - low) / count / aspect) * np.array([1, aspect])
            left, up = map(np.arange, low - rng.random(2) * step, high, step)
            rays = axes[0] + left[:, None, None] * axes[1] + up[:, None] * axes[2]
            unwarped = (rays := rays.reshape(-1, 3)) @ unwarp.T
            lengths = np.sqrt(np.einsum("ij,ij->i", unwarped, unwarped))
            hits = self._caster.cast(unwarp @ sensor, unwarped / lengths[:, None])
            # A beam that grazes a surface seldom comes back.
            rows = np.flatnonzero(hits.cosines > rng.uniform(0, 0.15))
            count = min(view.returns * len(rays) / (len(rows) + 1), _MAX_RAYS)
        depths = hits.ranges / lengths
        xyz = sensor + rays[rows] * depths[rows, None]
        returned = np.where(np.isinf(depths), np.inf, np.nan)
        if self.kind == "vehicles":
            on_glass, is_lost = _draw_vehicle_losses(xyz, self._pool.xyz[:512] @ warp[2], rng)
            returned[rows[on_glass]] = rng.choice([np.inf, np.nan])
            rows, xyz = rows[~is_lost], xyz[~is_lost]
        if len(rows) < _MIN_RETURNS:  # A thin plate or a wire, seen from its edge.
            return PartialCloud.from_points(self._pool.xyz[: view.returns] @ warp.T, sensor), None
        returned[rows] = depths[rows]
        errors = rng.normal(0, view.noise, len(rows))
        if rng.random() < 0.2:  # A depth camera's errors are alike over small patches.
            ripples = np.sin(xyz @ rng.normal(0, 30, (3, 3)) + rng.uniform(0, 7, 3)).sum(axis=1)
            errors = 0.6 * errors + 0.45 * min(view.noise, 0.008) * ripples
        xyz += rays[rows] * errors[:, None]
        xyz += rng.normal(0, view.noise * rng.choice([0.1, 0.3, 0.7]), xyz.shape)
        shade = rng.uniform(0.1, 0.6) * (0.3 + 0.7 * hits.cosines[rows])
        speckle = rng.normal(0, draw_log_uniform(0.01, 0.2, rng), len(rows))
        partial = PartialCloud.from_points(xyz, sensor, (shade + speckle).clip(0.02, 0.65))
        return partial, RayGrid(axes, left, up, returned.reshape(len(left), len(up)))

    def _sample_warped_surface(self, warp: np.ndarray, rng: np.random.Generator) -> SurfacePoints:
        """Return 2,048 points that are spread evenly over the warped mesh."""
        normals = self._pool.normals @ np.linalg.inv(warp)
        # A normal's length grows as the area around it does, so it weights the draw.
        areas = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        rows = np.argpartition(rng.random(_POOL_POINTS) / areas, _TRUE_POINTS)[:_TRUE_POINTS]
        rng.shuffle(rows)
        return SurfacePoints(self._pool.xyz[rows] @ warp.T, normals[rows] / areas[rows, None])


def _draw_vehicle_losses(
    xyz: np.ndarray, heights: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return which of (N, 3) hits are lost on windows, and which on windows or dark paint."""
    level = (xyz[:, 2] - heights.min()) / np.ptp(heights)
    on_glass = (np.abs(level - 0.8) < 0.13) & (rng.random(len(xyz)) < rng.uniform(0, 1.1))
    return on_glass, on_glass | (rng.random(len(xyz)) < rng.uniform(-0.6, 0.5))


class StoredPair:
    """The files of a partial cloud, seen from the origin, and of its complete shape.

    They are read for each example, so a data set need not fit in memory.
    """

    def __init__(self, partial: Path, complete: Path) -> None:
        self.partial, self.complete = partial, complete
        read_pair(partial, complete)  # This reports a bad pair before training starts.

    def draw_plain(self, rng: np.random.Generator, count: int) -> CompletionExample:
        return CompletionExample(read_partial(self.partial), self._sample_truth(count))

    def draw_augmented(self, rng: np.random.Generator) -> CompletionExample:
        partial = add_random_faults(read_partial(self.partial), rng)
        return CompletionExample(partial, self._sample_truth(_TRUE_POINTS))

    def _sample_truth(self, count: int) -> SurfacePoints:
        return _read_surface(self.complete, self.complete.stat().st_mtime_ns, count)


@lru_cache(maxsize=4096)
def _read_surface(path: Path, _modified: int, count: int) -> SurfacePoints:
    """Return `count` of a file's points with estimated normals. `_modified` keys the cache."""
    xyz = read_truth(path)
    chosen = xyz[np.resize(np.random.default_rng(0).permutation(len(xyz)), count)]
    # A cloud has no inside, so normals that point away from its centroid count as outward.
    return SurfacePoints(chosen, normals_towards(xyz, chosen, chosen - xyz.mean(axis=0)))

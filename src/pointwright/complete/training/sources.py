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
from pointwright.geometry.boxes import bounds, footprint_heading
from pointwright.geometry.mesh import Mesh, sample_surface
from pointwright.geometry.neighbours import normals_towards
from pointwright.geometry.transforms import normalise, rotation_about_z
from pointwright.simulate.rays import RayCaster

_TRUE_POINTS = 2048  # The points on the true surface in a training example.
_POOL_POINTS = 2 * _TRUE_POINTS
_MAX_RAYS = 6000
_MIN_RETURNS = 16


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
        size: the diagonal of the original mesh, in its own unit.
        mesh: the mesh centred, aligned with the axes, and scaled to a diagonal of 1.
    """

    def __init__(self, mesh: Mesh) -> None:
        rng = np.random.default_rng(0)
        low, high = bounds(mesh.vertices)
        self.size = float(np.linalg.norm(high - low))
        mesh = mesh._replace(vertices=(mesh.vertices - (low + high) / 2) / self.size)
        heading = footprint_heading(sample_surface(mesh, 512, rng)[0].astype(np.float32))
        self.mesh = mesh._replace(vertices=mesh.vertices @ rotation_about_z(heading))
        self._caster = RayCaster(self.mesh.vertices, self.mesh.faces)
        pool = sample_outer_surface(self.mesh, self._caster, _POOL_POINTS, rng)
        self._pool = SurfacePoints(*np.array(pool, np.float32))

    def draw_plain(self, rng: np.random.Generator, count: int) -> CompletionExample:
        sensor = _place_sensor(rng.uniform(0, 2 * np.pi), rng.uniform(10, 45), rng.uniform(3, 8))
        partial = self._scan(np.eye(3), sensor, 2048, rng.uniform(0.002, 0.01), rng)
        return CompletionExample(partial, sample_outer_surface(self.mesh, self._caster, count, rng))

    def draw_augmented(self, rng: np.random.Generator) -> CompletionExample:
        warp = _draw_warp(rng)
        bearing, distance = rng.uniform(0, 2 * np.pi), draw_log_uniform(2, 15, rng)
        elevation = rng.uniform(8, 50) if rng.random() < 0.8 else rng.uniform(-5, 88)
        fewest, most = (900, 2500) if rng.random() < 0.72 else (100, 900)
        returns = int(draw_log_uniform(fewest, most, rng))
        noise = draw_log_uniform(0.001, 0.018, rng)
        drift = rng.normal(0, 0.2)  # The sensor's turn around the object, in radians a frame.
        has_earlier, earlier_count = rng.random() < 0.1, rng.integers(1, EARLIER_FRAMES + 1)
        frames = []
        for age in range(1 + earlier_count if has_earlier else 1):
            sensor = _place_sensor(bearing + age * drift, elevation, distance)
            frames.append(self._scan(warp, sensor, returns // 2 if age else returns, noise, rng))
        partial = add_random_faults(frames[0], rng).add_earlier_frames(frames[1:])
        if rng.random() < 0.6:
            partial = partial._replace(intensity=np.zeros(len(partial.xyz)))
        if rng.random() < 0.04:
            partial = add_ghosts(partial, rng.uniform(0.02, 0.3), rng)
        if rng.random() < 0.05:  # A cloud that was centred, so that its viewpoint is lost.
            partial = partial._replace(sensor=np.zeros(3))
        elif rng.random() < 0.03:  # A cloud in a robot's frame, whose origin is not the sensor.
            wrong = _place_sensor(rng.uniform(0, 2 * np.pi), rng.uniform(-30, 20), distance)
            partial = partial._replace(sensor=wrong)
        return CompletionExample(partial, self._sample_warped_surface(warp, rng))

    def _scan(
        self,
        warp: np.ndarray,
        sensor: np.ndarray,
        returns: int,
        noise: float,
        rng: np.random.Generator,
    ) -> PartialCloud:
        """Return about `returns` noisy points of the mesh under the (3, 3) linear map `warp`.

        The rays are warped in reverse, so that one ray caster serves every warp.
        """
        axes, unwarp = view_axes(-sensor), np.linalg.inv(warp)
        outline = (self._pool.xyz[:256] @ warp.T - sensor) @ axes.T
        outline /= outline[:, :1]
        low, high = bounds(outline)[:, 1:] + np.array([[-0.03], [0.03]]) / np.linalg.norm(sensor)
        # Most sensors have their lines farther apart than the points along them.
        aspect = 1.0 if rng.random() < 0.7 else rng.uniform(1, 6)
        rays = 100.0
        for _ in range(2):  # The first, coarse pass finds how much of the window the mesh fills.
            step = np.sqrt(np.prod(high - low) / rays / aspect) * np.array([1, aspect])
            left, up = map(np.arange, low - rng.random(2) * step, high, step)
            grid = axes[0] + left[:, None, None] * axes[1] + up[:, None] * axes[2]
            directions = normalise(grid.reshape(-1, 3) @ unwarp.T)
            hits = self._caster.cast(unwarp @ sensor, directions)
            # A beam that grazes a surface seldom comes back.
            rows = np.flatnonzero(hits.cosines > rng.uniform(0, 0.15))
            rays = min(returns * len(directions) / (len(rows) + 1), _MAX_RAYS)
        if len(rows) < _MIN_RETURNS:  # A thin plate or a wire, seen from its edge.
            return PartialCloud.from_points(self._pool.xyz[:returns] @ warp.T, sensor)
        beams = (directions[rows] * hits.ranges[rows, None]) @ warp.T
        xyz = sensor + beams + normalise(beams) * rng.normal(0, noise, (len(rows), 1))
        xyz += rng.normal(0, noise * rng.choice([0.1, 0.3, 0.7]), xyz.shape)
        shade = rng.uniform(0.1, 0.6) * (0.3 + 0.7 * hits.cosines[rows])
        speckle = rng.normal(0, draw_log_uniform(0.01, 0.2, rng), len(rows))
        return PartialCloud.from_points(xyz, sensor, (shade + speckle).clip(0.02, 0.65))

    def _sample_warped_surface(self, warp: np.ndarray, rng: np.random.Generator) -> SurfacePoints:
        """Return 2,048 points that are spread evenly over the warped mesh."""
        normals = self._pool.normals @ np.linalg.inv(warp)
        # A normal's length grows as the area around it does, so it weights the draw.
        areas = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        rows = np.argpartition(rng.random(_POOL_POINTS) / areas, _TRUE_POINTS)[:_TRUE_POINTS]
        rng.shuffle(rows)
        return SurfacePoints(self._pool.xyz[rows] @ warp.T, normals[rows] / areas[rows, None])


def _draw_warp(rng: np.random.Generator) -> np.ndarray:
    """Return a random (3, 3) stretch, which sometimes also tilts the mesh or lays it on a side."""
    stretch = np.exp(rng.uniform(-0.3, 0.3, 3))
    if rng.random() < 0.65:  # This keeps round things round.
        stretch[1] = stretch[0]
    warp, chance = np.diag(stretch / np.cbrt(stretch.prod())), rng.random()
    if chance < 0.15:
        return warp[rng.permutation(3)] * rng.choice([-1, 1], (3, 1))
    if chance < 0.18:
        return np.linalg.qr(rng.normal(size=(3, 3))).Q @ warp
    return warp


def _place_sensor(bearing: float, elevation_deg: float, distance: float) -> np.ndarray:
    """Return the (3,) position with these spherical coordinates. `bearing` is in radians."""
    level, height = np.cos(np.radians(elevation_deg)), np.sin(np.radians(elevation_deg))
    return distance * np.array([level * np.cos(bearing), level * np.sin(bearing), height])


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

"""Where training examples come from: meshes that are scanned anew each time, or stored pairs.

TODO merged: Training examples from stored pairs. They are read when drawn, so a set need not fit memory.
"""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from pointwright.complete.augment import add_ghosts, add_random_faults
from pointwright.complete.meshes import Mesh, SurfacePoints
from pointwright.complete.pairs import read_pair, read_partial, read_truth
from pointwright.complete.partial import PartialCloud, view_axes
from pointwright.complete.spec import EARLIER_FRAMES
from pointwright.geometry.boxes import bounds, footprint_heading
from pointwright.geometry.neighbours import normals_towards
from pointwright.geometry.transforms import normalise, rotation_about_z
from pointwright.simulate.rays import RayCaster

TRUE_POINTS = 2048
"""Of the true surface, in a training example."""
_POOL = 2 * TRUE_POINTS
_MOST_RAYS = 6000
_FEWEST_RETURNS = 16


class CompletionExample(NamedTuple):
    """What was seen of a shape, and the whole of it in the same frame."""

    seen: PartialCloud
    truth: SurfacePoints


class ExampleSource(Protocol):
    """One shape."""

    def draw(self, rng: np.random.Generator) -> CompletionExample:
        """A varied example with `TRUE_POINTS`, and with any of a sensor's faults."""

    def plain(self, rng: np.random.Generator, count: int) -> CompletionExample:
        """An example as it usually comes, with up to `count` true points."""


class ScannedMesh:
    """A mesh in any unit, centred, squared to the axes and scaled to a diagonal of 1."""

    def __init__(self, mesh: Mesh) -> None:
        rng = np.random.default_rng(0)
        low, high = bounds(mesh.vertices)
        self.size = float(np.linalg.norm(high - low))
        """In the file's units."""
        mesh = Mesh((mesh.vertices - (low + high) / 2) / self.size, mesh.faces)
        heading = footprint_heading(mesh.sample(512, rng).xyz.astype(np.float32))
        self.mesh = Mesh(mesh.vertices @ rotation_about_z(heading), mesh.faces)
        self.caster = RayCaster(*self.mesh)
        self.pool = SurfacePoints(*np.array(self.mesh.outside(self.caster, _POOL, rng), np.float32))

    def plain(self, rng: np.random.Generator, count: int) -> CompletionExample:
        sensor = _position(rng.uniform(0, 2 * np.pi), rng.uniform(10, 45), rng.uniform(3, 8))
        seen = self.scan(np.eye(3), sensor, 2048, rng.uniform(0.002, 0.01), rng)
        return CompletionExample(seen, self.mesh.outside(self.caster, count, rng))

    def draw(self, rng: np.random.Generator) -> CompletionExample:
        warp = _warp(rng)
        bearing, distance = rng.uniform(0, 2 * np.pi), _log_uniform(2, 15, rng)
        elevation = rng.uniform(8, 50) if rng.random() < 0.8 else rng.uniform(-5, 88)
        returns = int(_log_uniform(*((900, 2500) if rng.random() < 0.72 else (100, 900)), rng))
        noise = _log_uniform(0.001, 0.018, rng)
        frames = []
        drift = rng.normal(0, 0.2)
        for age in range(1 + (rng.random() < 0.1) * rng.integers(1, EARLIER_FRAMES + 1)):
            sensor = _position(bearing + age * drift, elevation, distance)
            frames.append(self.scan(warp, sensor, returns // (1 + (age > 0)), noise, rng))
        seen = add_random_faults(frames[0], rng).after(frames[1:])
        if rng.random() < 0.6:
            seen = seen._replace(intensity=np.zeros(len(seen.xyz)))
        if rng.random() < 0.04:
            seen = add_ghosts(seen, rng.uniform(0.02, 0.3), rng)
        if rng.random() < 0.05:  # A cloud that was centred, so that its viewpoint is lost.
            seen = seen._replace(sensor=np.zeros(3))
        elif rng.random() < 0.03:  # One in a robot's frame, whose origin is not the sensor.
            wrong = _position(rng.uniform(0, 2 * np.pi), rng.uniform(-30, 20), distance)
            seen = seen._replace(sensor=wrong)
        return CompletionExample(seen, self._warped_surface(warp, rng))

    def scan(
        self, warp: np.ndarray, sensor: np.ndarray, returns: int, noise: float,
        rng: np.random.Generator,
    ) -> PartialCloud:  # fmt: skip
        """About `returns` noisy points of the mesh under the (3, 3) linear map `warp`."""
        axes, unwarp = view_axes(-sensor), np.linalg.inv(warp)
        outline = (self.pool.xyz[:256] @ warp.T - sensor) @ axes.T
        outline /= outline[:, :1]
        low, high = bounds(outline)[:, 1:] + np.array([[-0.03], [0.03]]) / np.linalg.norm(sensor)
        # Most sensors have their lines farther apart than the points along them.
        aspect = 1.0 if rng.random() < 0.7 else rng.uniform(1, 6)
        rays = 100.0
        for _ in range(2):  # The first, coarse pass finds how much of the window is filled.
            step = np.sqrt(np.prod(high - low) / rays / aspect) * np.array([1, aspect])
            left, up = map(np.arange, low - rng.random(2) * step, high, step)
            grid = axes[0] + left[:, None, None] * axes[1] + up[:, None] * axes[2]
            directions = normalise(grid.reshape(-1, 3) @ unwarp.T)
            hits = self.caster.cast(unwarp @ sensor, directions)
            # A beam that grazes a surface seldom comes back.
            back = np.flatnonzero(hits.cosines > rng.uniform(0, 0.15))
            rays = min(returns * len(directions) / (len(back) + 1), _MOST_RAYS)
        if len(back) < _FEWEST_RETURNS:  # A sheet or a wire, seen edge on.
            return PartialCloud.of(self.pool.xyz[:returns] @ warp.T, sensor)
        beams = (directions[back] * hits.ranges[back, None]) @ warp.T
        xyz = sensor + beams + normalise(beams) * rng.normal(0, noise, (len(back), 1))
        xyz += rng.normal(0, noise * rng.choice([0.1, 0.3, 0.7]), xyz.shape)
        shade = rng.uniform(0.1, 0.6) * (0.3 + 0.7 * hits.cosines[back])
        speckle = rng.normal(0, _log_uniform(0.01, 0.2, rng), len(back))
        return PartialCloud.of(xyz, sensor, (shade + speckle).clip(0.02, 0.65))

    def _warped_surface(self, warp: np.ndarray, rng: np.random.Generator) -> SurfacePoints:
        normals = self.pool.normals @ np.linalg.inv(warp)
        # A normal grows as the area around it does, so this keeps the points even.
        areas = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        rows = np.argpartition(rng.random(_POOL) / areas, TRUE_POINTS)[:TRUE_POINTS]
        rng.shuffle(rows)
        return SurfacePoints(self.pool.xyz[rows] @ warp.T, normals[rows] / areas[rows, None])


def _warp(rng: np.random.Generator) -> np.ndarray:
    """A stretch that mostly keeps round things round; sometimes onto a side, or a tilt."""
    stretch = np.exp(rng.uniform(-0.3, 0.3, 3))
    if rng.random() < 0.65:
        stretch[1] = stretch[0]
    warp, chance = np.diag(stretch / np.cbrt(stretch.prod())), rng.random()
    if chance < 0.15:
        return warp[rng.permutation(3)] * rng.choice([-1, 1], (3, 1))
    if chance < 0.18:
        return np.linalg.qr(rng.normal(size=(3, 3))).Q @ warp
    return warp


def _position(bearing: float, elevation_degrees: float, distance: float) -> np.ndarray:
    level, height = np.cos(np.radians(elevation_degrees)), np.sin(np.radians(elevation_degrees))
    return distance * np.array([level * np.cos(bearing), level * np.sin(bearing), height])


def _log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(low * (high / low) ** rng.random())


class StoredPair:
    """A partial cloud, seen from the origin, and its complete shape in the same frame."""

    def __init__(self, partial: Path, complete: Path) -> None:
        self.partial, self.complete = partial, complete
        read_pair(partial, complete)  # A bad pair is named before training starts.

    def plain(self, rng: np.random.Generator, count: int) -> CompletionExample:
        return CompletionExample(read_partial(self.partial), _surface(self.complete, count))

    def draw(self, rng: np.random.Generator) -> CompletionExample:
        seen = add_random_faults(read_partial(self.partial), rng)
        return CompletionExample(seen, _surface(self.complete, TRUE_POINTS))


def _surface(path: Path, count: int) -> SurfacePoints:
    return _cached_surface(path, path.stat().st_mtime_ns, count)


@lru_cache(maxsize=4096)
def _cached_surface(path: Path, _modified: int, count: int) -> SurfacePoints:
    xyz = read_truth(path)
    chosen = xyz[np.resize(np.random.default_rng(0).permutation(len(xyz)), count)]
    # A cloud has no inside, so away from its middle stands for outward.
    return SurfacePoints(chosen, normals_towards(xyz, chosen, chosen - xyz.mean(axis=0)))

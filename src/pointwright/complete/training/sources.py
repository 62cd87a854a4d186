"""Where training examples come from: meshes that are scanned anew each time, or stored pairs."""

from typing import NamedTuple, Protocol

import numpy as np

from pointwright.complete.faults import occluded, thinned, view_axes, with_ghosts, with_strays
from pointwright.complete.meshes import Mesh, Surface
from pointwright.complete.sighting import Sighting
from pointwright.complete.spec import EARLIER_FRAMES
from pointwright.geometry.fits import unit
from pointwright.geometry.footprint import footprint_heading, turn_about_z
from pointwright.geometry.voxels import bounds
from pointwright.simulate.rays import RayCaster

TRUE_POINTS = 2048
"""Of the true surface, in a training example."""
_POOL = 2 * TRUE_POINTS
_MOST_RAYS = 6000
_FEWEST_RETURNS = 16


class Example(NamedTuple):
    """What was seen of a shape, and the whole of it in the same frame."""

    seen: Sighting
    truth: Surface


class Source(Protocol):
    """One shape."""

    def draw(self, rng: np.random.Generator) -> Example:
        """A varied example with `TRUE_POINTS`, and with any of a sensor's faults."""

    def plain(self, rng: np.random.Generator, count: int) -> Example:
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
        self.mesh = Mesh(mesh.vertices @ turn_about_z(heading), mesh.faces)
        self.caster = RayCaster(*self.mesh)
        self.pool = Surface(*np.array(self.mesh.outside(self.caster, _POOL, rng), np.float32))

    def plain(self, rng: np.random.Generator, count: int) -> Example:
        sensor = _position(rng.uniform(0, 2 * np.pi), rng.uniform(10, 45), rng.uniform(3, 8))
        seen = self.scan(np.eye(3), sensor, 2048, rng.uniform(0.002, 0.01), rng)
        return Example(seen, self.mesh.outside(self.caster, count, rng))

    def draw(self, rng: np.random.Generator) -> Example:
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
        seen = with_faults(frames[0], rng).after(frames[1:])
        if rng.random() < 0.6:
            seen = seen._replace(intensity=np.zeros(len(seen.xyz)))
        if rng.random() < 0.04:
            seen = with_ghosts(seen, rng.uniform(0.02, 0.3), rng)
        if rng.random() < 0.05:  # A cloud that was centred, so that its viewpoint is lost.
            seen = seen._replace(sensor=np.zeros(3))
        elif rng.random() < 0.03:  # One in a robot's frame, whose origin is not the sensor.
            wrong = _position(rng.uniform(0, 2 * np.pi), rng.uniform(-30, 20), distance)
            seen = seen._replace(sensor=wrong)
        return Example(seen, self._warped_surface(warp, rng))

    def scan(
        self, warp: np.ndarray, sensor: np.ndarray, returns: int, noise: float,
        rng: np.random.Generator,
    ) -> Sighting:  # fmt: skip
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
            directions = unit(grid.reshape(-1, 3) @ unwarp.T)
            hits = self.caster.cast(unwarp @ sensor, directions)
            # A beam that grazes a surface seldom comes back.
            back = np.flatnonzero(hits.cosines > rng.uniform(0, 0.15))
            rays = min(returns * len(directions) / (len(back) + 1), _MOST_RAYS)
        if len(back) < _FEWEST_RETURNS:  # A sheet or a wire, seen edge on.
            return Sighting.of(self.pool.xyz[:returns] @ warp.T, sensor)
        beams = (directions[back] * hits.ranges[back, None]) @ warp.T
        xyz = sensor + beams + unit(beams) * rng.normal(0, noise, (len(back), 1))
        xyz += rng.normal(0, noise * rng.choice([0.1, 0.3, 0.7]), xyz.shape)
        shade = rng.uniform(0.1, 0.6) * (0.3 + 0.7 * hits.cosines[back])
        speckle = rng.normal(0, _log_uniform(0.01, 0.2, rng), len(back))
        return Sighting.of(xyz, sensor, (shade + speckle).clip(0.02, 0.65))

    def _warped_surface(self, warp: np.ndarray, rng: np.random.Generator) -> Surface:
        normals = self.pool.normals @ np.linalg.inv(warp)
        # A normal grows as the area around it does, so this keeps the points even.
        areas = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        rows = np.argpartition(rng.random(_POOL) / areas, TRUE_POINTS)[:TRUE_POINTS]
        rng.shuffle(rows)
        return Surface(self.pool.xyz[rows] @ warp.T, normals[rows] / areas[rows, None])


def with_faults(seen: Sighting, rng: np.random.Generator) -> Sighting:
    """Now and then an occluder, a patch that returns nothing, dropouts or strays."""
    if rng.random() < 0.27:
        start = float(np.clip(rng.uniform(-0.1, 1.1), 0, 1))
        seen = occluded(seen, rng.uniform(0.1, 0.4), start, rng.uniform(0, np.pi))
    if rng.random() < 0.07:
        order = np.square(seen.xyz - rng.choice(seen.xyz)).sum(axis=1).argsort()
        seen = seen.take(order[int(rng.uniform(0.05, 0.35) * len(order)) :])
    if rng.random() < 0.08:  # Taking the ground away takes the object's foot with it.
        heights = seen.xyz[:, 2]
        seen = seen.take(heights >= np.quantile(heights, rng.uniform(0, 0.1)))
    if rng.random() < 0.6:
        seen = thinned(seen, int(rng.uniform(0.5, 1) * len(seen.xyz)) + 1, rng)
    if rng.random() < 0.08:
        seen = with_strays(seen, rng.uniform(0, 0.02), rng)
    return seen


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

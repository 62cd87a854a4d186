"""Random LiDARs, with the faults of real ones, and the sweeps that they take of a scene."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pointwright.geometry.transforms import normalise, transform_from_euler
from pointwright.simulate.lidar import BEAM_LAYOUTS, Beams
from shipped.aerial.grid import draw_option
from shipped.street.scene import Scene

# The elevations in degrees of common spinning sensors, beside those that `simulate` knows.
_ELEVATIONS = {
    "roof-64": np.r_[np.linspace(2, -8.3, 32), np.linspace(-8.8, -24.5, 32)],
    "wide-32": np.linspace(10.7, -30.7, 32),
    "even-32": np.linspace(15, -16, 32),
    "horizon-64": np.r_[15, 11, 8, 5, 3, np.linspace(2, -6, 49), -7:-15:-1, -19, -25],
    "horizon-128": np.r_[
        np.linspace(15, 3, 14), np.linspace(2, -7, 80), np.linspace(-7.3, -25, 34)
    ],
}
SPINNING = {
    "roof-64": 9,
    "wide-32": 1.3,
    "even-32": 1,
    "horizon-64": 0.7,
    "horizon-128": 0.7,
    "vlp-16": 1.5,
    "os0-32": 0.4,
    "os0-64": 0.5,
    "os1-32": 0.6,
    "os1-32-gradient": 0.4,
    "os1-64": 1.2,
    "os1-128": 1.2,
}
"""The chances of each spinning sensor."""
SOLID_STATE = {"raster": 0.8, "rosette": 0.5, "dome": 0.6}

_FULL_INTENSITY = 100


class Sweep(NamedTuple):
    """N points of a simulated scan."""

    xyz: np.ndarray
    intensity: np.ndarray
    surfaces: np.ndarray
    """(N,) indices into the scene's surfaces."""

    def take(self, rows: np.ndarray) -> "Sweep":
        """Return the points at these rows."""
        return Sweep(*(column[rows] for column in self))


@dataclass(frozen=True)
class Sensor:
    """The R rays of a sensor, and its errors."""

    directions: np.ndarray
    """(R, 3) unit vectors."""
    range_biases: np.ndarray
    """(R,) metres, from the poor calibration of each beam."""
    height_biases: np.ndarray
    """(R,) metres, from the same cause."""
    gains: np.ndarray
    """(R,) factors on the intensity, from the same cause."""
    noise: float
    """The standard deviation of a range, in metres."""
    speckle: float
    """The standard deviation of the intensity, as a share of it."""
    incidence_power: float
    range_power: float
    """Intensity varies with these powers of the cosine of incidence, and of the inverse range."""
    reach: float
    """The range in metres at which half of the echoes from a grey surface (10%) are lost."""
    dropouts: float

    def scan(self, scene: Scene, map_from_lidar: np.ndarray, share: float, rng: Generator) -> Sweep:
        """Return the echoes of a random `share` of the rays, in the scene's frame."""
        rays = np.flatnonzero(rng.random(len(self.directions)) < share * (1 - self.dropouts))
        origin = map_from_lidar[:3, 3].copy()
        directions = self.directions[rays] @ map_from_lidar[:3, :3].T
        ranges, surfaces, cosines = scene.trace(origin, directions, rng)
        reflectivity = scene.properties["reflectivity"][surfaces]
        reach = self.reach * (10 * reflectivity * (cosines + 0.05)) ** 0.25
        is_seen = (ranges < reach * rng.uniform(0.7, 1.3, len(rays))) & (ranges > 0.5)
        kept = np.flatnonzero(
            is_seen & (rng.random(len(rays)) > scene.properties["loss"][surfaces])
        )
        rays, ranges, surfaces = rays[kept], ranges[kept], surfaces[kept]
        ranges += self.range_biases[rays] + rng.normal(0, self.noise, len(rays))
        xyz = origin + directions[kept] * ranges[:, None]
        xyz[:, 2] += self.height_biases[rays] * np.minimum(ranges / 10, 2)
        shading = (cosines[kept] + 0.02) ** self.incidence_power * (10 / ranges) ** self.range_power
        # Leaves fill only a part of the beam, so their echoes vary more.
        is_porous = scene.properties["depth"][surfaces] > 0.025
        speckle = rng.normal(1, self.speckle + np.where(is_porous, 0.15, 0))
        stains = 1 + 0.12 * np.sin(xyz @ rng.normal(0, 1.5, (3, 2))).prod(axis=1)
        intensity = reflectivity[kept] * shading * speckle * stains * self.gains[rays]
        return Sweep(xyz, (_FULL_INTENSITY * intensity).clip(0, 255).round(), surfaces)


def _draw_directions(kind: str, rng: Generator) -> tuple[np.ndarray, int]:
    """Return a sensor's (R, 3) rays, and the number of beams that fire them in turn."""
    if kind in _ELEVATIONS:
        count = len(_ELEVATIONS[kind])
        elevations = _ELEVATIONS[kind] + rng.normal(0, 0.05, count) + rng.normal(0, 0.4)
        columns = int(rng.uniform(1700, 2200) if count < 128 else 1200)
        return Beams(elevations, rng.uniform(-4, 4, count), columns).directions, count
    if kind in BEAM_LAYOUTS:
        beams = BEAM_LAYOUTS[kind]
        return beams.directions, len(beams)
    if kind == "raster":
        half = rng.uniform(0.5, 1.05)
        grid = np.meshgrid(np.linspace(-0.25, 0.2, 120), np.linspace(-half, half, 560))
        elevation, azimuth = (angles.ravel() for angles in grid)
    elif kind == "rosette":
        time = np.arange(rng.integers(25_000, 80_000))
        radius = 0.62 * np.sin(0.01317 * time)
        elevation, azimuth = radius * np.sin(0.00271 * time), radius * np.cos(0.00271 * time)
    else:
        elevation, azimuth = rng.uniform((-0.2, -np.pi), (0.9, np.pi), (70_000, 2)).T
    return normalise(np.column_stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)])), 1


def _draw_shadow(directions: np.ndarray, rng: Generator) -> np.ndarray:
    """Return which of the (R, 3) rays are hidden by the vehicle and by what is mounted on it."""
    is_hidden = np.zeros(len(directions), bool)
    for _ in range(rng.integers(7)):
        heading, half_width = rng.uniform(0, 2 * np.pi), rng.uniform(0.02, 0.6) * rng.random()
        ahead = directions[:, :2] @ (np.cos(heading), np.sin(heading))
        is_within = ahead > np.cos(half_width) * np.hypot(directions[:, 0], directions[:, 1])
        is_hidden |= is_within & (directions[:, 2] < -rng.uniform(0.22, 0.42))
    return is_hidden


def draw_sensor(kind: str, rng: Generator) -> Sensor:
    """Return a sensor of a kind in `SPINNING` or `SOLID_STATE`, with random errors."""
    directions, beams = _draw_directions(kind, rng)
    rays = np.flatnonzero(~_draw_shadow(directions, rng))
    beam_of_ray = rays % beams
    return Sensor(
        directions=directions[rays],
        range_biases=rng.normal(0, rng.uniform(0, 0.035), beams)[beam_of_ray],
        height_biases=rng.normal(0, rng.uniform(0, 0.01), beams)[beam_of_ray],
        gains=np.exp(rng.normal(0, rng.uniform(0, 0.25), beams))[beam_of_ray],
        noise=rng.uniform(0.004, 0.024),
        speckle=rng.uniform(0.05, 0.3),
        incidence_power=draw_option(rng, {rng.uniform(0, 0.2): 2, rng.uniform(0.2, 0.7): 1}),
        range_power=draw_option(rng, {rng.normal(0, 0.15): 4, rng.uniform(0.3, 1.8): 1}),
        reach=rng.uniform(50, 130),
        dropouts=rng.uniform(0, 0.3) ** 2,
    )


def draw_pose(origin: np.ndarray, tilt_degrees: float, rng: Generator) -> np.ndarray:
    """Return a (4, 4) pose at `origin` with any heading, and about this much pitch and roll."""
    pitch, roll = rng.normal(0, tilt_degrees, 2)
    return transform_from_euler(origin, yaw=rng.uniform(0, 360), pitch=pitch, roll=roll)


def join_sweeps(sweeps: list[Sweep]) -> Sweep:
    """Return the points of all the sweeps as one."""
    return Sweep(*map(np.concatenate, zip(*sweeps, strict=True)))

"""How things of each kind stand, and from where and with what a sensor sees them in training."""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from pointwright.complete.training.generated import draw_log_uniform

MeshKind = Literal["object", "furniture", "vehicles"]
"""An object may lie on any side. The other two stand upright, and a vehicle is seen from afar."""

_CAR_DIAGONAL_M = 5.0


class Viewpoint(NamedTuple):
    """A sensor that looks at a shape of diagonal 1, which is centred on the origin."""

    bearing: float
    """In radians."""
    elevation_deg: float
    distance: float
    returns: int
    """About how many rays hit the shape."""
    noise: float
    line_aspect: float
    """How many times farther apart the sensor's lines are than the points along them."""

    @property
    def position(self) -> np.ndarray:
        elevation = np.radians(self.elevation_deg)
        level = np.cos(elevation) * np.array([np.cos(self.bearing), np.sin(self.bearing)])
        return self.distance * np.array([*level, np.sin(elevation)])


def get_mesh_kind(path: Path) -> MeshKind:
    """Return the kind that the name of a mesh's folder gives."""
    kinds: dict[str, MeshKind] = {"furniture": "furniture", "vehicles": "vehicles"}
    return kinds.get(path.parent.name.lower(), "object")


def draw_viewpoint(kind: MeshKind, bottom: float, rng: Generator) -> Viewpoint:
    """Return a random sensor for a shape whose lowest point is at the height `bottom`."""
    bearing = rng.uniform(0, 2 * np.pi)
    if kind == "vehicles" and rng.random() < 0.9:
        if rng.random() < 0.5:  # Along a street, most are seen from nearly ahead or behind.
            bearing = rng.integers(2) * np.pi + rng.normal(0, 0.3)
        return _draw_street_lidar(bearing, bottom, _CAR_DIAGONAL_M, rng)
    if kind == "furniture" and rng.random() < 0.08:
        return _draw_street_lidar(bearing, bottom, 1.5, rng)
    nearest, farthest = (1.5, 12) if kind == "object" else (1, 4)
    fewest, most = (900, 4200) if rng.random() < 0.76 else (120, 900)
    return Viewpoint(
        bearing=bearing,
        elevation_deg=rng.uniform(8, 55) if rng.random() < 0.85 else rng.uniform(-5, 88),
        distance=draw_log_uniform(nearest, farthest, rng),
        returns=int(draw_log_uniform(fewest, most, rng)),
        noise=draw_log_uniform(0.001, 0.016 if kind == "object" else 0.008, rng),
        line_aspect=1.0 if rng.random() < 0.8 else rng.uniform(1, 6),
    )


def _draw_street_lidar(bearing: float, bottom: float, metres: float, rng: Generator) -> Viewpoint:
    """Return a LiDAR on a car or a robot, 5 to 40 m from a shape that is `metres` across."""
    away, height = draw_log_uniform(5, 40, rng), rng.uniform(1.3, 2.3)
    return Viewpoint(
        bearing=bearing,
        elevation_deg=np.degrees(np.arctan2(height / metres + bottom, away / metres)),
        distance=away / metres,
        returns=int(np.clip(draw_log_uniform(2e3, 1.5e4, rng) * (metres / away) ** 2, 70, 2500)),
        noise=draw_log_uniform(0.008, 0.035, rng) / metres,
        line_aspect=rng.uniform(1.5, 5),
    )


def draw_warp(kind: MeshKind, rng: Generator) -> np.ndarray:
    """Return a random (3, 3) stretch, which sometimes also lays an object on a side or leans it."""
    most = {"object": 0.3, "furniture": 0.15, "vehicles": 0.05}[kind]
    stretch = np.exp(rng.uniform(-most, most, 3))
    if rng.random() < 0.65:  # This keeps round things round.
        stretch[1] = stretch[0]
    warp = np.diag(stretch / np.cbrt(stretch.prod()) * [*rng.choice([-1, 1], 2), 1])
    chance = rng.random() if kind == "object" else 1
    if chance < 0.14:
        return warp[rng.permutation(3)] * rng.choice([-1, 1], (3, 1))
    return draw_rotation(rng) @ warp if chance < 0.17 else warp


def draw_rotation(rng: Generator) -> np.ndarray:
    """Return a random (3, 3) orthogonal matrix. Half are turns of under about 30 degrees."""
    start = 4 * np.eye(3) if rng.random() < 0.5 else 0
    q, r = np.linalg.qr(start + rng.normal(size=(3, 3)))
    return q * np.sign(r.diagonal())

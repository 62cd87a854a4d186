"""What a LiDAR makes of its rays: range noise, dropouts, dust and intensity."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pointwright.simulate.dust import Dust
from pointwright.simulate.rays import RayCaster

DUST = -1
"""Stands for the triangle of a return from dust."""

_DUST_REFLECTIVITY = 0.025


class Returns(NamedTuple):
    """The R rays that came back."""

    rays: np.ndarray
    """(R,) rising rows of the rays that were sent."""
    ranges: np.ndarray
    """(R,) metres, with noise."""
    triangles: np.ndarray
    """(R,) rows of the mesh's faces, or `DUST`."""
    intensity: np.ndarray
    """(R,) float32 from 0 to 255."""


@dataclass(frozen=True)
class Lidar:
    """A sensor in a scene."""

    scene: RayCaster
    reflectivity: np.ndarray
    """(F,) of each triangle, from 0 to 1."""
    dust: Dust
    noise: float = 0.0
    """The standard deviation of a range, in metres."""
    dropouts: float = 0.0
    """The share of rays that is lost whatever they meet."""
    faintest: float = 0.0
    """Echoes fade out at about this strength, where white at 1 m has strength 1."""
    nearest: float = 0.0
    farthest: float = 100.0

    def fire(
        self, origins: np.ndarray, directions: np.ndarray, rng: np.random.Generator
    ) -> Returns:
        """Send (N, 3) unit directions from one (3,) origin, or from (N, 3) close together."""
        hits = self.scene.cast(origins, directions)
        to_dust = self.dust.ranges(origins.reshape(-1, 3)[0], directions, rng)
        dusty = (to_dust < hits.ranges) & (to_dust > self.nearest)
        ranges = np.where(dusty, to_dust, hits.ranges)
        bright = np.where(dusty, _DUST_REFLECTIVITY, self.reflectivity[hits.triangles])
        bright *= np.where(dusty, 1, np.sqrt(hits.cosines))
        rays = np.flatnonzero(
            (ranges > self.nearest)
            & (ranges < self.farthest)
            & (rng.random(len(ranges)) >= self.dropouts)
            & (bright / (ranges**2 + 1e-6) * rng.standard_exponential(len(ranges)) >= self.faintest)
        )
        speckle = rng.normal(1, 0.15, len(rays))
        return Returns(
            rays,
            ranges[rays] + rng.normal(0, self.noise, len(rays)),
            np.where(dusty, DUST, hits.triangles)[rays],
            np.clip(255 * bright[rays] * speckle, 1, 255).round().astype(np.float32),
        )

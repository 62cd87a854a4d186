"""What a sensor saw of one object, and which of it to believe."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.clusters import cluster_ids
from pointwright.geometry.voxels import bounds

GHOST_INTENSITY = 180 / 255
# Ghosts stand out from the object. On a bright object, brighter points are only its highlights.
_BRIGHT_OBJECT = 150 / 255
_PART_SHARE = 0.05
_FEWEST_IN_FRAGMENT = 3


class Sighting(NamedTuple):
    """N finite points of one object, with z up and the same unit on each axis."""

    xyz: np.ndarray
    """(N, 3) float64."""
    sensor: np.ndarray
    """(3,) where the latest frame was taken from."""
    intensity: np.ndarray
    """(N,) from 0 to 1; 0 where it is not known."""
    age: np.ndarray
    """(N,) 0 in the latest frame, 1 in the one before, and so on."""

    @classmethod
    def of(
        cls, xyz: np.ndarray, sensor: np.ndarray, intensity: np.ndarray | None = None
    ) -> "Sighting":
        """A single frame."""
        known = np.zeros(len(xyz)) if intensity is None else intensity
        return cls(xyz, sensor, known, np.zeros(len(xyz), np.uint8))

    def take(self, rows: np.ndarray) -> "Sighting":
        """Some of the points, by row or by mask."""
        return Sighting(self.xyz[rows], self.sensor, self.intensity[rows], self.age[rows])

    def after(self, earlier: list["Sighting"]) -> "Sighting":
        """These points and those of earlier frames, the latest of which comes first."""
        frames = [self, *earlier]
        return Sighting(
            np.concatenate([frame.xyz for frame in frames]),
            self.sensor,
            np.concatenate([frame.intensity for frame in frames]),
            np.repeat(np.arange(len(frames), dtype=np.uint8), [len(f.xyz) for f in frames]),
        )


def ghosts(intensity: np.ndarray) -> np.ndarray:
    """Which of (N,) returns are so much brighter than the rest as to be mirror images."""
    bright = intensity > GHOST_INTENSITY
    if 0 < bright.mean() < 0.5 and np.quantile(intensity[~bright], 0.75) < _BRIGHT_OBJECT:
        return bright
    return np.zeros_like(bright)


def strays(xyz: np.ndarray) -> np.ndarray:
    """Which of (N, 3) points lie apart from the object. An occluder may have cut it in parts."""
    low, high = np.sort(xyz, axis=0)[[len(xyz) // 20, -1 - len(xyz) // 20]]
    size = float(np.linalg.norm(high - low))
    if size == 0:
        return np.zeros(len(xyz), bool)
    ids = cluster_ids(xyz, size * max(0.08, 1.5 / np.sqrt(len(xyz))))
    counts = np.bincount(ids)[ids]
    if not ids.any():
        return ids > 0
    body = (ids == 0) | ((counts >= _PART_SHARE * len(xyz)) & _near(xyz, ids == 0, 2.5))
    return ~(body | ((counts >= _FEWEST_IN_FRAGMENT) & _near(xyz, body, 0.3)))


def _near(xyz: np.ndarray, part: np.ndarray, diagonals: float) -> np.ndarray:
    low, high = bounds(xyz[part])
    outside = xyz - xyz.clip(low, high)
    return np.einsum("ij,ij->i", outside, outside) <= diagonals**2 * np.square(high - low).sum()

"""One whole shape, in metres, however it was found."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pointwright.geometry.footprint import turn_about_z
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.voxels import bounds

_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Box:
    """An upright box around an object."""

    centre: np.ndarray
    size: np.ndarray
    """Length along the heading, width and height."""
    heading_deg: float
    """From x towards y, from -90 to 90."""

    @classmethod
    def around(cls, xyz: np.ndarray, heading: float) -> "Box":
        """The least box around (N, 3) points, at a heading in radians."""
        heading = (heading + np.pi / 2) % np.pi - np.pi / 2
        axes = turn_about_z(heading)
        low, high = bounds(xyz @ axes)
        return cls(axes @ (low + high) / 2, high - low, float(np.degrees(heading)))


class Shape(NamedTuple):
    """16,384 points, of which the first `seen` were measured."""

    xyz: np.ndarray
    normals: np.ndarray | None
    """(16384, 3) unit and outward, if the network gives them."""
    seen: int
    box: Box

    @property
    def measured(self) -> np.ndarray:
        return self.xyz[: self.seen]


def on_seen_points(
    xyz: np.ndarray, normals: np.ndarray | None, box: Box, seen: np.ndarray
) -> Shape:
    """The shape with as many points as before, the (N, 3) `seen` among them."""
    # Rows that are a golden angle apart thin any order of points evenly.
    stay = np.delete(np.arange(len(xyz)), _golden_order(len(xyz))[: len(seen)])
    if normals is not None:
        nearest = 8 * k_nearest(xyz[::8], seen, 1)[1][:, 0]
        normals = normals.take(np.concatenate([nearest, stay]), axis=0)
    return Shape(np.concatenate([seen, xyz.take(stay, axis=0)]), normals, len(seen), box)


def _golden_order(count: int) -> np.ndarray:
    """A permutation, for a count that is a power of two."""
    return np.arange(count) * (int(count * _GOLDEN) | 1) % count

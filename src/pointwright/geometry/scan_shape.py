"""Measures of a whole scan's size and attitude, taken from a small random sample of it."""

from functools import cached_property

import numpy as np

from pointwright.geometry.neighbours import k_nearest, neighbourhood_normals

_QUERIES = 256
_NEIGHBOURS = 10
_DENSITY_NEIGHBOUR = 4
_INNER_SHARE = 0.98
# A surface faces an axis if its normal is within 25 degrees of it.
_FACING_COSINE = 0.9
_LOWEST_SHARE = 0.15
# One point stands above another if it is this many times higher than it is aside.
_STEEP = 3
_TINY = 1e-12


class ScanShape:
    """Robust measures of a scan, in the unit of its coordinates. Each is computed on first use."""

    def __init__(self, sample: np.ndarray, count: int) -> None:
        """`sample` is (N, 3) finite points, at least a few hundred, out of `count` in the scan."""
        xyz = sample - np.median(sample, axis=0)
        reach = np.abs(xyz).max(axis=1)
        self.xyz = xyz[reach <= np.quantile(reach, _INNER_SHARE)]
        self._sampled_share = len(sample) / count
        self._queries = slice(None, None, max(len(self.xyz) // _QUERIES, 1))
        self._projections: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def extents(self) -> np.ndarray:
        """The (3,) length, breadth and thickness along the principal axes."""
        return np.sort(_spans(self.xyz @ self._principal_axes))[::-1]

    @property
    def incline(self) -> float:
        """The angle in degrees of a long scan's axis above the horizontal; 0 if it is not long."""
        length, breadth, _ = self.extents
        rise = min(abs(self._principal_axes[2, -1]), 1)
        return float(np.degrees(np.arcsin(rise))) if length > 2 * breadth else 0.0

    @property
    def thinnest_direction(self) -> np.ndarray:
        """The (3,) unit vector along which the points vary least. Its sign is arbitrary."""
        return np.asarray(self._principal_axes[:, 0])

    @property
    def spacing(self) -> float:
        """The usual distance between neighbouring points of the whole scan, on a surface."""
        area = np.pi * np.median(self._nearest[0][:, _DENSITY_NEIGHBOUR]) ** 2 / _DENSITY_NEIGHBOUR
        return float(np.sqrt(area * self._sampled_share))

    @property
    def unevenness(self) -> float:
        """The spacing in sparse parts over that in dense ones. It is high for a single sweep."""
        dense, sparse = np.quantile(self._nearest[0][:, -1], (0.1, 0.9))
        return float(sparse / max(dense, _TINY))

    @property
    def object_height(self) -> float:
        """How high points commonly stand straight above others, as in trees and walls."""
        distances, rows = self._projection(2)
        rise = np.abs(self.xyz[rows, 2] - self.xyz[self._queries, 2:])
        return float(np.quantile(np.where(rise > _STEEP * distances, rise, 0).max(axis=1), 0.9))

    def span(self, axis: int) -> float:
        """Return the extent of most of the points along a coordinate axis."""
        return float(_spans(self.xyz[:, axis]))

    def area_seen_along(self, axis: int) -> float:
        """Return a number proportional to the area that the points cover, seen along an axis."""
        return max(float(np.median(self._projection(axis)[0][:, _DENSITY_NEIGHBOUR])), _TINY) ** 2

    def share_facing(self, axis: int) -> float:
        """Return the share of the points whose normal is about parallel to an axis."""
        return float(self._is_facing[:, axis].mean())

    @property
    def floor_share(self) -> float:
        """The share of the lowest points that lie on a level surface."""
        heights = self.xyz[self._queries, 2]
        return float(self._is_facing[heights <= np.quantile(heights, _LOWEST_SHARE), 2].mean())

    @property
    def envelope_roughness(self) -> tuple[float, float]:
        """The usual step in height between nearby places of the lower and of the upper envelope."""
        heights = self.xyz[self._projection(2)[1], 2]
        places = self.xyz[self._queries] * (1, 1, 0)
        nearby = k_nearest(places, places, _DENSITY_NEIGHBOUR)[1][:, -1]
        lower, upper = (
            float(np.median(np.abs(envelope[nearby] - envelope)))
            for envelope in (heights.min(axis=1), heights.max(axis=1))
        )
        return lower, upper

    @cached_property
    def _principal_axes(self) -> np.ndarray:
        return np.linalg.eigh(np.cov(self.xyz.T)).eigenvectors

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, np.ndarray]:
        return k_nearest(self.xyz, self.xyz[self._queries], _NEIGHBOURS)

    @cached_property
    def _is_facing(self) -> np.ndarray:
        return np.abs(neighbourhood_normals(self.xyz, self._nearest[1])) > _FACING_COSINE

    def _projection(self, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and rows of each query's neighbours when an axis is left out."""
        if axis not in self._projections:
            flat = self.xyz * (np.arange(3) != axis)
            self._projections[axis] = k_nearest(flat, flat[self._queries], _NEIGHBOURS)
        return self._projections[axis]


def _spans(values: np.ndarray) -> np.ndarray:
    """Return the distance from the 1st to the 99th percentile of each column."""
    low, high = np.quantile(values, (0.01, 0.99), axis=0)
    return np.asarray(high - low)

"""Filters that remove points from a sweep. None runs unless it is asked for."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.geometry.neighbours import neighbourhoods
from pointwright.geometry.planes import find_ground_by_band
from pointwright.geometry.sampling import is_inside_box

log = logging.getLogger("pointwright")

_MOST_NEIGHBOURS = 200
_DUST_RAYS = 8
"""A point is compared with this many rays around its own."""
_RANGE_NOISE, _RANGE_NOISE_PER_METRE = 0.06, 0.01
"""Ranges that differ by fewer metres than these give are on one surface."""
_FEWEST_RAYS_BEHIND_DUST = 4
_FEWEST_RAYS_ON_SURFACE = 3


@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    """The filters to run on each sweep. `pointwright.prepare` describes them."""

    min_range: float | None = None
    max_range: float | None = None
    min_intensity: float | None = None
    max_intensity: float | None = None
    exclude_box: Sequence[float] | None = None
    dust: bool = False
    remove_ground: bool = False
    statistical_outliers: tuple[int, float] | None = None
    radius_outliers: tuple[float, int] | None = None
    box: Sequence[float] | None = None

    def __post_init__(self) -> None:
        for name, lowest, low, high in (
            ("range", 0, self.min_range, self.max_range),
            ("intensity", -np.inf, self.min_intensity, self.max_intensity),
        ):
            if not (lowest if low is None else low) <= (np.inf if high is None else high):
                raise UsageError(f"`min_{name}=` and `max_{name}=` leave nothing between them")
        for name, box in (("box", self.box), ("exclude_box", self.exclude_box)):
            if box is not None and not (len(box) == 6 and np.less(box[:3], box[3:]).all()):
                raise UsageError(f"`{name}=` takes the lowest x, y and z, and then the highest")
        for name, pair in (
            ("statistical_outliers", self.statistical_outliers),
            ("radius_outliers", self.radius_outliers and self.radius_outliers[::-1]),
        ):
            if pair and not (1 <= pair[0] <= _MOST_NEIGHBOURS and 0 < pair[1] < np.inf):
                raise UsageError(
                    f"`{name}=` takes 1 to {_MOST_NEIGHBOURS} neighbours, and a limit above 0"
                )

    def filter_in_sensor_frame(self, cloud: PointCloud) -> np.ndarray:
        """Return (N,) True for the points that pass the filters of the sensor's frame."""
        kept = np.ones(len(cloud), bool)
        if self.min_range is not None or self.max_range is not None:
            kept &= _is_between(_compute_ranges(cloud.xyz), self.min_range, self.max_range)
        if self.min_intensity is not None or self.max_intensity is not None:
            kept &= _is_between(_get_intensity(cloud), self.min_intensity, self.max_intensity)
        if self.exclude_box is not None:
            kept &= ~is_inside_box(cloud.xyz, np.reshape(self.exclude_box, (2, 3)))
        if self.dust:
            kept &= ~find_dust(cloud.xyz, _get_intensity(cloud))
        return kept

    def filter_in_result_frame(self, xyz: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """Return (N,) True for those `kept` points that pass the filters of the result's frame."""
        kept = kept.copy()
        if self.remove_ground:
            kept[kept] = ~find_ground(xyz[kept])
        if self.statistical_outliers is not None:
            kept[kept] = ~find_statistical_outliers(xyz[kept], *self.statistical_outliers)
        if self.radius_outliers is not None:
            kept[kept] = ~find_radius_outliers(xyz[kept], *self.radius_outliers)
        if self.box is not None:
            kept &= is_inside_box(xyz, np.reshape(self.box, (2, 3)))
        return kept


def find_dust(xyz: np.ndarray, intensity: np.ndarray) -> np.ndarray:
    """Return (N,) True for weak returns that lie in front of the rays around them, on no surface.

    The sensor is at the origin. Coal is as weak as dust, but the rays around a point of coal end
    on the same surface.
    """
    if len(xyz) <= _DUST_RAYS:
        return np.zeros(len(xyz), bool)
    ranges = _compute_ranges(xyz).astype(np.float32)
    directions = (xyz / ranges[:, None]).astype(np.float32)
    around = ranges[_find_neighbours(directions, _DUST_RAYS)[1]]
    noise = _RANGE_NOISE + _RANGE_NOISE_PER_METRE * ranges
    gaps = around - ranges[:, None]
    in_front = np.count_nonzero(gaps > 2 * noise[:, None], axis=1) >= _FEWEST_RAYS_BEHIND_DUST
    on_surface = np.count_nonzero(np.abs(gaps) < noise[:, None], axis=1) >= _FEWEST_RAYS_ON_SURFACE
    # On a plane seen at a grazing angle the ranges differ, but their inverses change linearly.
    on_slope = np.abs(2 / (1 / around[:, 0] + 1 / around[:, 1]) - ranges) < noise / 2
    weak = intensity <= np.median(intensity)
    return weak & in_front & ~on_surface & ~on_slope


def find_ground(xyz: np.ndarray) -> np.ndarray:
    """Return (N,) True for the points on the ground plane. Log a warning if there is none."""
    ground = find_ground_by_band(xyz)
    if ground is None:
        log.warning("Some sweeps have no ground within 25 degrees of level; is z up in the frame?")
        return np.zeros(len(xyz), bool)
    return ground


def find_statistical_outliers(xyz: np.ndarray, neighbours: int, deviations: float) -> np.ndarray:
    """Return (N,) True for the points that are unusually far from their nearest neighbours.

    Their mean distance to them is over that many standard deviations above the cloud's mean.
    """
    if len(xyz) <= neighbours:
        return np.zeros(len(xyz), bool)
    spacing = _find_neighbours(xyz, neighbours)[0].mean(axis=1)
    return spacing > spacing.mean() + deviations * spacing.std()


def find_radius_outliers(xyz: np.ndarray, radius: float, neighbours: int) -> np.ndarray:
    """Return (N,) True where fewer than `neighbours` other points lie within the radius."""
    if len(xyz) <= neighbours:
        return np.ones(len(xyz), bool)
    return _find_neighbours(xyz, neighbours)[0][:, -1] > radius


def _find_neighbours(xyz: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, count) distances and rows of each point's nearest other points."""
    distances, rows = neighbourhoods(xyz, count + 1)
    return distances[:, 1:], rows[:, 1:]


def _compute_ranges(xyz: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", xyz, xyz))


def _is_between(values: np.ndarray, low: float | None, high: float | None) -> np.ndarray:
    low, high = -np.inf if low is None else low, np.inf if high is None else high
    return (values >= low) & (values <= high)


def _get_intensity(cloud: PointCloud) -> np.ndarray:
    if (intensity := cloud.intensity) is None:
        fields = ", ".join(cloud.fields) or "none"
        raise DataError(f"{cloud.name} has no intensity to filter by; its fields are: {fields}")
    return intensity

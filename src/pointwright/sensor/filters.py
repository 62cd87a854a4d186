"""Filters that take points out of a sweep. None runs unless it is asked for."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.geometry.neighbours import neighbourhoods
from pointwright.geometry.planes import find_plane, height_above
from pointwright.geometry.sampling import subsample_indices

log = logging.getLogger("pointwright")

_MOST_NEIGHBOURS = 200
_GROUND_BAND = 0.15
_STEEPEST_GROUND = np.tan(np.radians(25))
_GROUND_PROBES = 2048


@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    min_range: float | None = None
    max_range: float | None = None
    min_intensity: float | None = None
    max_intensity: float | None = None
    exclude_box: Sequence[float] | None = None
    dust: bool = False
    box: Sequence[float] | None = None
    remove_ground: bool = False
    statistical_outliers: tuple[int, float] | None = None
    radius_outliers: tuple[float, int] | None = None

    def __post_init__(self) -> None:
        for name, low, high in (
            ("range", self.min_range, self.max_range),
            ("intensity", self.min_intensity, self.max_intensity),
        ):
            least = 0 if name == "range" else -np.inf
            if not (least if low is None else low) <= (np.inf if high is None else high):
                raise UsageError(f"--min-{name} and --max-{name} leave nothing between them")
        for name, box in (("box", self.box), ("exclude-box", self.exclude_box)):
            if box is not None and not (len(box) == 6 and np.less(box[:3], box[3:]).all()):
                raise UsageError(f"--{name} takes the lowest x, y and z, and then the highest")
        for name, pair in (
            ("statistical", self.statistical_outliers),
            ("radius", self.radius_outliers and self.radius_outliers[::-1]),
        ):
            if pair and not (1 <= pair[0] <= _MOST_NEIGHBOURS and 0 < pair[1] < np.inf):
                raise UsageError(
                    f"--{name}-outliers takes 1 to {_MOST_NEIGHBOURS} neighbours, "
                    "and a limit above 0"
                )

    def as_sensed(self, cloud: PointCloud) -> np.ndarray:
        """(N,) True for the points to keep, by the filters that work in the sensor's frame."""
        kept = np.ones(len(cloud), bool)
        if self.min_range is not None or self.max_range is not None:
            kept &= _is_between(_compute_ranges(cloud.xyz), self.min_range, self.max_range)
        if self.min_intensity is not None or self.max_intensity is not None:
            kept &= _is_between(_get_intensity(cloud), self.min_intensity, self.max_intensity)
        if self.exclude_box is not None:
            kept &= ~_is_inside(cloud.xyz, self.exclude_box)
        if self.dust:
            kept &= ~find_dust(cloud.xyz, _get_intensity(cloud))
        return kept

    def as_placed(self, xyz: np.ndarray, kept: np.ndarray) -> None:
        """Clear more of `kept`, by the filters that work in the frame of the result."""
        if self.remove_ground:
            kept[kept] = ~find_ground(xyz[kept])
        if self.statistical_outliers is not None:
            kept[kept] = ~find_statistical_outliers(xyz[kept], *self.statistical_outliers)
        if self.radius_outliers is not None:
            kept[kept] = ~find_radius_outliers(xyz[kept], *self.radius_outliers)
        if self.box is not None:
            kept &= _is_inside(xyz, self.box)


def find_statistical_outliers(xyz: np.ndarray, neighbours: int, deviations: float) -> np.ndarray:
    """(N,) True where the mean distance to the neighbours is that far above the cloud's mean."""
    if len(xyz) <= neighbours:
        return np.zeros(len(xyz), bool)
    spacing = _find_neighbours(xyz, neighbours)[0].mean(axis=1)
    return spacing > spacing.mean() + deviations * spacing.std()


def find_radius_outliers(xyz: np.ndarray, radius: float, neighbours: int) -> np.ndarray:
    """(N,) True where fewer than that many other points lie within the radius."""
    if len(xyz) <= neighbours:
        return np.ones(len(xyz), bool)
    return _find_neighbours(xyz, neighbours)[0][:, -1] > radius


def find_dust(xyz: np.ndarray, intensity: np.ndarray) -> np.ndarray:
    """(N,) True for weak returns that hang in front of their neighbouring rays, on no surface.

    Coal is as weak as dust, but the rays around a point of coal end on the same surface.
    """
    if len(xyz) <= 8:
        return np.zeros(len(xyz), bool)
    ranges = _compute_ranges(xyz).astype(np.float32)
    around = ranges[_find_neighbours((xyz / ranges[:, None]).astype(np.float32), 8)[1]]
    slack = 0.06 + 0.01 * ranges
    gaps = around - ranges[:, None]
    in_front = np.count_nonzero(gaps > 2 * slack[:, None], axis=1) >= 4
    agreeing = np.count_nonzero(np.abs(gaps) < slack[:, None], axis=1)
    # Seen at a grazing angle, a surface has no range in common, but its inverse ranges run evenly.
    sloping = np.abs(2 / (1 / around[:, 0] + 1 / around[:, 1]) - ranges) < slack / 2
    weak = intensity <= np.median(intensity)
    return weak & in_front & (agreeing < 3) & ~sloping


def find_ground(xyz: np.ndarray) -> np.ndarray:
    """(N,) True near the fullest plane that is about level and has little beneath it."""
    if len(xyz) < 3:
        return np.zeros(len(xyz), bool)
    xyz = xyz - xyz[0]
    probes = xyz[subsample_indices(len(xyz), _GROUND_PROBES)]
    low = probes[probes[:, 2] <= np.median(probes[:, 2])]
    # The wider band takes in a road's camber and its verges.
    rough = find_plane(low, _STEEPEST_GROUND, 1.5 * _GROUND_BAND, solid_below=1)
    if rough is None:
        log.warning("Some sweeps have no ground within 25 degrees of level; is z up in the frame?")
        return np.zeros(len(xyz), bool)
    near = probes[np.abs(height_above(probes, rough)) < _GROUND_BAND]
    normal = np.linalg.eigh(np.cov(near.T)).eigenvectors[:, 0]
    return np.abs((xyz - near.mean(axis=0)) @ normal) < _GROUND_BAND


def _find_neighbours(xyz: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    distances, rows = neighbourhoods(xyz, count + 1)
    return distances[:, 1:], rows[:, 1:]


def _compute_ranges(xyz: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", xyz, xyz))


def _is_between(values: np.ndarray, low: float | None, high: float | None) -> np.ndarray:
    low, high = -np.inf if low is None else low, np.inf if high is None else high
    return (values >= low) & (values <= high)


def _is_inside(xyz: np.ndarray, box: Sequence[float]) -> np.ndarray:
    x, y, z = (_is_between(xyz[:, axis], box[axis], box[axis + 3]) for axis in range(3))
    return x & y & z


def _get_intensity(cloud: PointCloud) -> np.ndarray:
    if (intensity := cloud.intensity) is None:
        fields = ", ".join(cloud.fields) or "none"
        raise DataError(f"{cloud.name} has no intensity to filter by; its fields are: {fields}")
    return intensity

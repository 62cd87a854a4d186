"""The centre, bounds and units of a scan to be drawn, found so that outliers do not matter."""

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.geometry.sampling import is_inside_box, sample_for_quantiles
from pointwright.io.units import METRES_IN, Coordinates

_MARGIN_SHARE = 0.25  # A point farther than this share of the size from the bulk is an outlier.
_MAX_REACH_QUARTILES = 20  # Times the upper quartile of the distances from the median.
_METRES_PER_DEGREE = 111_000


def median_point(xyz: np.ndarray) -> np.ndarray:
    """Return the (3,) median of (N, 3) points along each axis, estimated from a sample."""
    return np.asarray(np.quantile(sample_for_quantiles(xyz), 0.5, axis=0, method="lower"))


def box_without_strays(xyz: np.ndarray) -> np.ndarray:
    """Return the (2, 3) corners around (N, 3) points, leaving out far outliers."""
    low, high = bulk_box(xyz)
    margin = _MARGIN_SHARE * (high - low).max()
    near = is_inside_box(xyz, np.array([low - margin, high + margin]))
    columns = [column if near.all() else column[near] for column in xyz.T]
    return np.array([(column.min(), column.max()) for column in columns]).T


def bulk_box(xyz: np.ndarray) -> np.ndarray:
    """Return (2, 3) corners around nearly all points, even if a fifth lie at a "no data" value."""
    sample = sample_for_quantiles(xyz)
    reach = np.abs(sample - median_point(sample)).max(axis=1)
    if reach.any():
        quartile = np.quantile(reach[reach > 0], 0.75, method="lower")
        sample = sample[reach / _MAX_REACH_QUARTILES <= quartile]
    return np.asarray(np.quantile(sample, [0.01, 0.99], axis=0, method="nearest"))


def estimate_metres_per_unit(cloud: PointCloud, coordinates: Coordinates) -> tuple[np.ndarray, str]:
    """Return the (3,) metres in the scan's units once z is up, and a note for the reader or "".

    A rough scale is enough for a picture, so this accepts scans in degrees, which a model refuses.
    """
    xyz = coordinates.to_z_up(sample_for_quantiles(cloud.xyz))
    degrees = _METRES_PER_DEGREE * np.array([np.cos(np.radians(median_point(xyz)[1])), 1])
    if coordinates.assumes_metres(cloud) and _looks_like_degrees(bulk_box(xyz)):
        return np.append(degrees, 1), "x and y look like degrees, and are drawn as such."
    try:
        return coordinates.metres_per_unit(cloud), ""
    except DataError:
        from pointwright.io.crs import parse_crs  # pyproj is slow to load.

        crs = parse_crs(coordinates.crs_of(cloud))
        if crs is None or not crs.is_geographic:
            return np.ones(3), "The CRS does not say which way is up; z is drawn so."
        heights = [axis.unit_conversion_factor for axis in crs.axis_info[2:]]
        return np.append(degrees, heights or 1), ""


def name_unit(metres: float) -> str:
    """Return the name of the unit that is this many metres long."""
    named = (name for name, length in METRES_IN.items() if abs(metres / length - 1) < 1e-7)
    return next(named, f"{metres:g} m")


def _looks_like_degrees(box: np.ndarray) -> bool:
    """Return whether a box fits longitude and latitude, and is far too thin for its height."""
    size = box[1] - box[0]
    on_the_globe = (np.abs(box[:, :2]) <= (360, 90)).all()
    return bool(on_the_globe and 0 < size[:2].max() < min(1, size[2] / 300))

"""Where a scan is and how large, whatever its units and its strays."""

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.geometry.sampling import is_inside_box, sample_for_quantiles
from pointwright.io.units import METRES_IN, Coordinates

METRES_PER_DEGREE = 111_000


def median_point(xyz: np.ndarray) -> np.ndarray:
    """(3,) the median along each axis."""
    return np.asarray(np.quantile(sample_for_quantiles(xyz), 0.5, axis=0, method="lower"))


def box_without_strays(xyz: np.ndarray) -> np.ndarray:
    """(2, 3) corners around (N, 3) points, so that a few far ones do not shrink them to a dot."""
    low, high = bulk_box(xyz)
    margin = 0.25 * (high - low).max()
    near = is_inside_box(xyz, np.array([low - margin, high + margin]))
    columns = [column if near.all() else column[near] for column in xyz.T]
    return np.array([(column.min(), column.max()) for column in columns]).T


def bulk_box(xyz: np.ndarray) -> np.ndarray:
    """(2, 3) corners around nearly all points, even if a fifth lie at a "no data" value."""
    some = sample_for_quantiles(xyz)
    reach = np.abs(some - median_point(some)).max(axis=1)
    if reach.any():
        some = some[reach / 20 <= np.quantile(reach[reach > 0], 0.75, method="lower")]
    return np.asarray(np.quantile(some, [0.01, 0.99], axis=0, method="nearest"))


def estimate_metres_per_unit(cloud: PointCloud, coordinates: Coordinates) -> tuple[np.ndarray, str]:
    """(3,) metres in the scan's units once z is up, and what the reader should know of that.

    A picture can do with the scans whose units a network must refuse.
    """
    xyz = coordinates.to_z_up(sample_for_quantiles(cloud.xyz))
    degrees = METRES_PER_DEGREE * np.array([np.cos(np.radians(median_point(xyz)[1])), 1])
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
    """Of the unit of length that is this long."""
    named = (name for name, length in METRES_IN.items() if abs(metres / length - 1) < 1e-7)
    return next(named, f"{metres:g} m")


def _looks_like_degrees(box: np.ndarray) -> bool:
    """Within the globe's range, and as a needle if x and y were in the unit of z."""
    size = box[1] - box[0]
    on_the_globe = (np.abs(box[:, :2]) <= (360, 90)).all()
    return bool(on_the_globe and 0 < size[:2].max() < min(1, size[2] / 300))

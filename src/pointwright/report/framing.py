"""Where a scan is and how large, whatever its units and its strays."""

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.io.units import METRES_IN, Coordinates

METRES_A_DEGREE = 111_000
_ENOUGH = 20_000


def few(values: np.ndarray) -> np.ndarray:
    """Enough of the rows to tell their quantiles."""
    if len(values) <= _ENOUGH:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=_ENOUGH)]


def middle(xyz: np.ndarray) -> np.ndarray:
    """(3,) the median along each axis."""
    return np.asarray(np.quantile(few(xyz), 0.5, axis=0, method="lower"))


def inside(xyz: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Which of (N, 3) points lie between (2, 3) corners."""
    within = (xyz >= box[0]) & (xyz <= box[1])
    return np.asarray(within[:, 0] & within[:, 1] & within[:, 2])


def box_without_strays(xyz: np.ndarray) -> np.ndarray:
    """(2, 3) corners around (N, 3) points, so that a few far ones do not shrink them to a dot."""
    low, high = bulk(xyz)
    margin = 0.25 * (high - low).max()
    near = inside(xyz, np.array([low - margin, high + margin]))
    columns = [column if near.all() else column[near] for column in xyz.T]
    return np.array([(column.min(), column.max()) for column in columns]).T


def bulk(xyz: np.ndarray) -> np.ndarray:
    """(2, 3) corners around nearly all points, even if a fifth lie at a "no data" value."""
    some = few(xyz)
    reach = np.abs(some - middle(some)).max(axis=1)
    if reach.any():
        some = some[reach / 20 <= np.quantile(reach[reach > 0], 0.75, method="lower")]
    return np.asarray(np.quantile(some, [0.01, 0.99], axis=0, method="nearest"))


def rough_metres(cloud: PointCloud, coordinates: Coordinates) -> tuple[np.ndarray, str]:
    """(3,) metres in the scan's units once z is up, and what the reader should know of that.

    A picture can do with the scans whose units a network must refuse.
    """
    xyz = coordinates.to_z_up(few(cloud.xyz))
    degrees = METRES_A_DEGREE * np.array([np.cos(np.radians(middle(xyz)[1])), 1])
    if coordinates.assumes_metres(cloud) and _looks_like_degrees(bulk(xyz)):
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


def unit_name(metres: float) -> str:
    """Of the unit of length that is this long."""
    named = (name for name, length in METRES_IN.items() if abs(metres / length - 1) < 1e-7)
    return next(named, f"{metres:g} m")


def _looks_like_degrees(box: np.ndarray) -> bool:
    """Within the globe's range, and as a needle if x and y were in the unit of z."""
    size = box[1] - box[0]
    on_the_globe = (np.abs(box[:, :2]) <= (360, 90)).all()
    return bool(on_the_globe and 0 < size[:2].max() < min(1, size[2] / 300))

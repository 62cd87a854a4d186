"""The length of a cloud's unit along each axis."""

import logging
from functools import lru_cache

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError

log = logging.getLogger("pointwright")

METRES_IN = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us-ft": 1200 / 3937}
DEGREES_CRS = "+proj=longlat +ellps=WGS84"


def local_crs(unit: str, metres: float) -> str:
    """WKT that states a unit and nothing else."""
    return f'LOCAL_CS["unknown",LOCAL_DATUM["unknown",0],UNIT["{unit}",{metres}]]'


def metres_in(units: str | None) -> float:
    """The length of the unit that `--units` names, which by default is the metre."""
    if units is not None and units not in METRES_IN:
        raise UsageError(f"--units must be one of {', '.join(METRES_IN)}, not '{units}'")
    return METRES_IN[units or "m"]


def metres_per_unit(cloud: PointCloud, units: str | None = None) -> np.ndarray:
    """(3,) metres in a unit of x, y and z: from the CRS, else from `units`, else 1."""
    given = metres_in(units)
    if not cloud.crs:
        return np.full(3, given)
    try:
        factors = _factors(cloud.crs)
    except DataError as error:
        raise DataError(f"{cloud.name}: {error}") from None
    if factors is None:
        if units is None:
            raise DataError(f"{cloud.name}: its CRS does not tell its units; give --units")
        return np.full(3, given)
    if units is not None and not np.allclose(factors, given):
        log.warning("--units %s is ignored for scans that have a CRS.", units)
    return np.array(factors)


@lru_cache(maxsize=64)
def _factors(text: str) -> tuple[float, float, float] | None:
    from pointwright.io.crs import parse_crs  # pyproj is slow to load.

    crs = parse_crs(text)
    if crs is None or (crs.is_vertical and not crs.is_compound) or len(crs.axis_info) < 2:
        return None
    if crs.is_geographic or crs.is_geocentric:
        problem = "in degrees" if crs.is_geographic else "centred on the Earth, so z is not up"
        raise DataError(
            f"its coordinates are {problem} ({crs.name}); reproject it to a projected CRS, such "
            "as its UTM zone, for example with PDAL's filters.reprojection"
        )
    x, y, *vertical = (axis.unit_conversion_factor for axis in crs.axis_info)
    return x, y, vertical[0] if vertical else x

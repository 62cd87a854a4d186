"""The length of a cloud's unit, for formats whose coordinates must be metres or must be precise."""

from typing import Any

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.io.units import Coordinates, metres_in

STATED_LENGTHS = "metres_per_unit"
"""The key in `PointCloud.metadata` of the unit lengths that the user gave for x, y and z."""


def state_units(cloud: PointCloud, coordinates: Coordinates) -> None:
    """Record for the writers the units that `--units` or `--crs` gave to the cloud, if any."""
    if coordinates.crs_tells_units(cloud):
        if coordinates.crs is not None:
            cloud.metadata[STATED_LENGTHS] = _lengths_in(coordinates.crs)
    elif coordinates.units is not None or coordinates.crs is not None:
        cloud.metadata[STATED_LENGTHS] = np.full(3, metres_in(coordinates.units))


def unit_lengths(cloud: PointCloud) -> np.ndarray | None:
    """Return the (3,) metres in a unit of x, y and z, or None if x and y are angles.

    They are the user's, else those of the CRS, else 1. A projection's scale is left out.
    """
    stated: np.ndarray | None = cloud.metadata.get(STATED_LENGTHS)
    return _lengths_in(cloud.crs) if stated is None else stated


def _lengths_in(text: str | None) -> np.ndarray | None:
    if not text:
        return np.ones(3)
    from pointwright.io.crs import parse_crs  # pyproj is slow to load.

    crs = parse_crs(text)
    if crs is None or len(crs.axis_info) < 2:
        return np.ones(3)
    if crs.is_geographic:
        return None
    x, y, *vertical = (axis.unit_conversion_factor for axis in crs.axis_info)
    return np.array([x, y, vertical[0] if vertical else x])


def crs_in_metres(cloud: PointCloud) -> str | None:
    """Return the CRS of the cloud's coordinates after they are multiplied by `unit_lengths`."""
    if not cloud.crs:
        return None
    from pyproj import CRS

    from pointwright.io.crs import as_wkt, parse_crs

    own, used, crs = _lengths_in(cloud.crs), unit_lengths(cloud), parse_crs(cloud.crs)
    if own is None or used is None or not np.array_equal(own, used):
        return None  # The user has said that the CRS is wrong.
    if crs is None or (own == 1).all():
        return cloud.crs
    return as_wkt(CRS.from_json_dict(_with_metre_axes(crs.to_json_dict())))


def _with_metre_axes(crs: dict[str, Any]) -> dict[str, Any]:
    """Return a PROJJSON CRS with its axes in metres. Parameters have their own units, and stay."""
    if "source_crs" in crs:
        return crs | {"source_crs": _with_metre_axes(crs["source_crs"])}
    result = {key: value for key, value in crs.items() if key not in ("id", "ids")}
    if "components" in crs:
        result["components"] = [_with_metre_axes(part) for part in crs["components"]]
    elif all(axis["unit"] == "metre" for axis in crs["coordinate_system"]["axis"]):
        return crs
    else:
        axes = [axis | {"unit": "metre"} for axis in crs["coordinate_system"]["axis"]]
        result["coordinate_system"] = {"subtype": crs["coordinate_system"]["subtype"], "axis": axes}
    return result | {"name": f"{crs['name']}, in metres"}

"""Coordinate reference systems through pyproj: WKT, GeoTIFF keys and a projection's scale.

pyproj is slow to load, so import this module only where a CRS is present.
"""

import math
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from pyproj import CRS, Proj
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError, ProjError

from pointwright.io.units import DEGREES_CRS, make_local_crs

# GeoTIFF's key numbers.
MODEL_TYPE = 1024
GEOGRAPHIC_CRS = 2048
PROJECTED_CRS = 3072
LINEAR_UNIT = 3076
VERTICAL_CRS = 4096
VERTICAL_UNIT = 4099
PROJECTED_MODEL, GEOGRAPHIC_MODEL = 1, 2

Unit = tuple[str, float]  # Its name, and its length in metres.

_UNKNOWN_PLANE = make_local_crs("metre", 1)
_UNKNOWN_HEIGHT = 'VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1],AXIS["Up",UP]]'
# National grids and UTM zones stay this near to a scale of 1. So small an error changes no result.
_ORDINARY_SCALE = 0.005
# Coordinates this near to zero are a site's own, whatever projection the header names.
_LOCAL_METRES = 20_000
_AREA_MARGIN_DEGREES = 1
# These projections serve narrow zones, so a scale far from 1 means a place outside the zone.
_ZONE_METHODS = ("Transverse", "Conic Conformal", "Oblique", "Cassini", "Krovak")


@lru_cache(maxsize=64)
def parse_crs(text: str) -> CRS | None:
    """Return the CRS that the text describes, or None if pyproj does not understand it."""
    try:
        return CRS(text)
    except CRSError:
        return None


def to_wkt(crs: CRS) -> str:
    """Return the CRS as WKT 1, which LAS asks for, or as WKT 2 if only that can express it."""
    try:
        return crs.to_wkt("WKT1_GDAL")
    except CRSError:
        return crs.to_wkt()


def get_axis_units(crs: CRS) -> tuple[float, float, float]:
    """Return the metres in a unit of x, y and z. Without a vertical axis, z follows x."""
    x, y, *vertical = (axis.unit_conversion_factor for axis in crs.axis_info)
    return x, y, vertical[0] if vertical else x


def convert_axes_to_metres(crs: CRS) -> CRS:
    """Return the same CRS with all of its axes in metres."""
    return CRS.from_json_dict(_set_metre_axes(crs.to_json_dict()))


def _set_metre_axes(crs: dict[str, Any]) -> dict[str, Any]:
    """Return a PROJJSON CRS with its axes in metres. Parameters have their own units, and stay."""
    if "source_crs" in crs:
        return crs | {"source_crs": _set_metre_axes(crs["source_crs"])}
    result = {key: value for key, value in crs.items() if key not in ("id", "ids")}
    if "components" in crs:
        result["components"] = [_set_metre_axes(part) for part in crs["components"]]
    elif all(axis["unit"] == "metre" for axis in crs["coordinate_system"]["axis"]):
        return crs
    else:
        axes = [axis | {"unit": "metre"} for axis in crs["coordinate_system"]["axis"]]
        result["coordinate_system"] = {"subtype": crs["coordinate_system"]["subtype"], "axis": axes}
    return result | {"name": f"{crs['name']}, in metres"}


@lru_cache(maxsize=64)
def is_projected(text: str) -> bool:
    """Return whether the text names a map projection."""
    crs = parse_crs(text)
    return crs is not None and bool(crs.is_projected)


def compute_projection_scale(text: str, x: float, y: float) -> tuple[float, float]:
    """Return the ratio of map length to ground length along x and along y at a place.

    The ground length is that of a geodesic on the ellipsoid. The ratio is exactly 1 where it is
    within half a percent of 1, and where the place lies outside the area that the CRS is for.
    """
    crs, projection = parse_crs(text), _make_projection(text)
    if crs is None or projection is None or (ellipsoid := crs.get_geod()) is None:
        return 1.0, 1.0
    unit = crs.axis_info[0].unit_conversion_factor
    if math.hypot(x, y) * unit < _LOCAL_METRES:
        return 1.0, 1.0
    lon, lat = projection([x, x + 1, x], [y, y, y + 1], inverse=True)
    *_, steps = ellipsoid.inv(lon[:1] * 2, lat[:1] * 2, lon[1:], lat[1:])
    if not all(0 < step < math.inf for step in steps):
        return 1.0, 1.0
    # Rounded, so that any point of a scan gives the same scale.
    along_x, along_y = (round(unit / step, 3) for step in steps)
    is_ordinary = max(abs(along_x - 1), abs(along_y - 1)) <= _ORDINARY_SCALE
    if is_ordinary or not min(along_x, along_y) or not _covers_place(crs, lon[0], lat[0]):
        return 1.0, 1.0
    return along_x, along_y


@lru_cache(maxsize=64)
def _make_projection(text: str) -> Proj | None:
    try:
        return Proj(parse_crs(text))
    except ProjError:  # PROJ cannot compute every projection that WKT can describe.
        return None


def _covers_place(crs: CRS, lon: float, lat: float) -> bool:
    """Return whether a place lies in the area that a projected CRS is for."""
    while crs.is_compound or crs.is_bound:
        crs = crs.sub_crs_list[0] if crs.is_compound else crs.source_crs or CRS(DEGREES_CRS)
    area = _find_area_of_use(crs)
    if area is None:
        method = crs.coordinate_operation.method_name if crs.coordinate_operation else ""
        return not any(word in method for word in _ZONE_METHODS)
    west, south, east, north = area
    margin, width = _AREA_MARGIN_DEGREES, (east - west) % 360 or 360
    is_in_latitude = south - margin <= lat <= north + margin
    return bool(is_in_latitude and (lon - west + margin) % 360 <= width + 2 * margin)


@lru_cache(maxsize=64)
def _find_area_of_use(crs: CRS) -> tuple[float, float, float, float] | None:
    """Return the west, south, east and north ends of the area that a CRS is for, in degrees."""
    area = crs.area_of_use
    if area is None and (code := crs.to_authority()) is not None:
        area = CRS.from_authority(*code).area_of_use  # WKT 1 does not hold the area.
    return None if area is None else area.bounds


def combine_wkt(wkt: str | None, keys: Mapping[int, int]) -> str | None:
    """Return the CRS of a file that has this WKT and these GeoTIFF keys. The WKT takes priority.

    A projection that the keys define by its parameters, and not by a code, becomes a local CRS
    with the same unit.
    """
    horizontal = parse_crs(wkt) if wkt else None
    stated = horizontal is not None
    horizontal = horizontal or _build_horizontal_crs(keys)
    vertical = _build_vertical_crs(keys)
    if horizontal is None and vertical is not None:
        horizontal = _replace_unit(CRS(_UNKNOWN_PLANE), _find_unit_by_key(keys, VERTICAL_UNIT))
    if horizontal is None:
        return wkt
    flat = len(horizontal.axis_info) == 2
    if vertical is not None and flat and not (stated and _have_same_unit(horizontal, vertical)):
        name = f"{horizontal.name} + {vertical.name}"
        return f'COMPD_CS["{name}",{to_wkt(horizontal)},{to_wkt(vertical)}]'
    return wkt if stated else to_wkt(horizontal)


def _build_horizontal_crs(keys: Mapping[int, int]) -> CRS | None:
    """Return the CRS of x and y that the GeoTIFF keys state, if they do."""
    unit, model = _find_unit_by_key(keys, LINEAR_UNIT), keys.get(MODEL_TYPE)
    projected = _find_crs_by_key(keys, PROJECTED_CRS)
    if projected is not None:
        return _replace_unit(projected, unit) if projected.is_projected else projected
    if model == GEOGRAPHIC_MODEL:
        return _find_crs_by_key(keys, GEOGRAPHIC_CRS) or CRS(DEGREES_CRS)
    if unit is not None:
        return _replace_unit(CRS(_UNKNOWN_PLANE), unit)
    # A projection names the geographic CRS that it is based on, but its coordinates are lengths.
    is_projection = model == PROJECTED_MODEL or PROJECTED_CRS in keys
    return None if is_projection else _find_crs_by_key(keys, GEOGRAPHIC_CRS)


def _build_vertical_crs(keys: Mapping[int, int]) -> CRS | None:
    """Return the CRS of z that the GeoTIFF keys state, if they do."""
    crs, unit = _find_crs_by_key(keys, VERTICAL_CRS), _find_unit_by_key(keys, VERTICAL_UNIT)
    if crs is not None and crs.is_vertical and not crs.is_compound:
        return _replace_unit(crs, unit)
    return None if unit is None else _replace_unit(CRS(_UNKNOWN_HEIGHT), unit)


def _find_crs_by_key(keys: Mapping[int, int], key: int) -> CRS | None:
    return parse_crs(f"EPSG:{keys[key]}") if key in keys else None


def _find_unit_by_key(keys: Mapping[int, int], key: int) -> Unit | None:
    return _list_linear_units().get(keys[key]) if key in keys else None


@cache
def _list_linear_units() -> dict[int, Unit]:
    """Return each unit of length under its EPSG code."""
    units = get_units_map(auth_name="EPSG", category="linear").values()
    return {int(unit.code): (unit.name, unit.conv_factor) for unit in units}


def _have_same_unit(first: CRS, second: CRS) -> bool:
    return math.isclose(*(crs.axis_info[0].unit_conversion_factor for crs in (first, second)))


def _replace_unit(crs: CRS, unit: Unit | None) -> CRS:
    """Return the CRS with its axes in `unit`, if one is given.

    Files often pair the code of a CRS in metres with a key that says feet, and mean feet.
    """
    if unit is None or math.isclose(crs.axis_info[0].unit_conversion_factor, unit[1]):
        return crs
    description = crs.to_json_dict()
    description.pop("id", None)
    for axis in description["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit[0], "conversion_factor": unit[1]}
    return CRS.from_json_dict(description)

"""Coordinate reference systems as WKT, from WKT or from GeoTIFF keys."""

import math
from collections.abc import Mapping
from functools import cache, lru_cache

from pyproj import CRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

from pointwright.io.units import DEGREES_CRS, local_crs

# GeoTIFF's key numbers.
MODEL_TYPE = 1024
GEOGRAPHIC_CRS = 2048
PROJECTED_CRS = 3072
LINEAR_UNIT = 3076
VERTICAL_CRS = 4096
VERTICAL_UNIT = 4099
PROJECTED_MODEL, GEOGRAPHIC_MODEL = 1, 2

Unit = tuple[str, float]  # Its name, and its length in metres.

_UNKNOWN_PLANE = local_crs("metre", 1)
_UNKNOWN_HEIGHT = 'VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1],AXIS["Up",UP]]'


@lru_cache(maxsize=64)
def parse_crs(text: str) -> CRS | None:
    try:
        return CRS(text)
    except CRSError:
        return None


def as_wkt(crs: CRS) -> str:
    """WKT 1, which LAS asks for, unless only WKT 2 can express the CRS."""
    try:
        return crs.to_wkt("WKT1_GDAL")
    except CRSError:
        return crs.to_wkt()


def combined_wkt(wkt: str | None, keys: Mapping[int, int]) -> str | None:
    """The CRS of a file with this WKT and these GeoTIFF keys. The WKT has the last word.

    A projection that the keys spell out, rather than name by code, becomes a local CRS in its unit.
    """
    horizontal = parse_crs(wkt) if wkt else None
    stated = horizontal is not None
    horizontal = horizontal or _horizontal(keys)
    vertical = _vertical(keys)
    if horizontal is None and vertical is not None:
        horizontal = _in_unit(CRS(_UNKNOWN_PLANE), _unit(keys, VERTICAL_UNIT))
    if horizontal is None:
        return wkt
    flat = len(horizontal.axis_info) == 2
    if vertical is not None and flat and not (stated and _same_unit(horizontal, vertical)):
        name = f"{horizontal.name} + {vertical.name}"
        return f'COMPD_CS["{name}",{as_wkt(horizontal)},{as_wkt(vertical)}]'
    return wkt if stated else as_wkt(horizontal)


def _horizontal(keys: Mapping[int, int]) -> CRS | None:
    unit, model = _unit(keys, LINEAR_UNIT), keys.get(MODEL_TYPE)
    projected = _by_code(keys, PROJECTED_CRS)
    if projected is not None:
        return _in_unit(projected, unit) if projected.is_projected else projected
    if model == GEOGRAPHIC_MODEL:
        return _by_code(keys, GEOGRAPHIC_CRS) or CRS(DEGREES_CRS)
    if unit is not None:
        return _in_unit(CRS(_UNKNOWN_PLANE), unit)
    # A projection's own datum is no sign that the coordinates are degrees.
    is_projection = model == PROJECTED_MODEL or PROJECTED_CRS in keys
    return None if is_projection else _by_code(keys, GEOGRAPHIC_CRS)


def _vertical(keys: Mapping[int, int]) -> CRS | None:
    crs, unit = _by_code(keys, VERTICAL_CRS), _unit(keys, VERTICAL_UNIT)
    if crs is not None and crs.is_vertical and not crs.is_compound:
        return _in_unit(crs, unit)
    return None if unit is None else _in_unit(CRS(_UNKNOWN_HEIGHT), unit)


def _by_code(keys: Mapping[int, int], key: int) -> CRS | None:
    return parse_crs(f"EPSG:{keys[key]}") if key in keys else None


def _unit(keys: Mapping[int, int], key: int) -> Unit | None:
    return _linear_units().get(keys[key]) if key in keys else None


@cache
def _linear_units() -> dict[int, Unit]:
    units = get_units_map(auth_name="EPSG", category="linear").values()
    return {int(unit.code): (unit.name, unit.conv_factor) for unit in units}


def _same_unit(first: CRS, second: CRS) -> bool:
    return math.isclose(*(crs.axis_info[0].unit_conversion_factor for crs in (first, second)))


def _in_unit(crs: CRS, unit: Unit | None) -> CRS:
    """Files often pair the code of a CRS in metres with a key that says feet, and mean feet."""
    if unit is None or math.isclose(crs.axis_info[0].unit_conversion_factor, unit[1]):
        return crs
    description = crs.to_json_dict()
    description.pop("id", None)
    for axis in description["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit[0], "conversion_factor": unit[1]}
    return CRS.from_json_dict(description)

"""The CRS of a LAS file, which its records state as WKT or as GeoTIFF keys.

The keys either name the CRS by EPSG codes, or spell out a projection's method and parameters. Both
forms are converted to WKT.
"""

import logging
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress

from laspy import LasHeader
from laspy.vlrs.known import GeoDoubleParamsVlr, GeoKeyDirectoryVlr, WktCoordinateSystemVlr
from pyproj import CRS
from pyproj.crs import CoordinateOperation, Datum, Ellipsoid, GeographicCRS, PrimeMeridian
from pyproj.exceptions import CRSError

from pointwright.io.crs import combine_wkt, parse_crs, to_wkt

log = logging.getLogger("pointwright")

PROJECTION_USERS = ("LASF_Projection", "liblas")
WKT_RECORD_ID = 2112


Keys = Mapping[int, float]

_IN_DIRECTORY, _IN_DOUBLES = 0, 34736
_USER_DEFINED = 32767
_DEGREE_CODES = (9102, 9122)

# The numbers of the keys.
_GEOGRAPHIC_CRS, _DATUM, _PRIME_MERIDIAN, _ANGULAR_UNIT, _ELLIPSOID = 2048, 2050, 2051, 2054, 2056
_SEMI_MAJOR_AXIS, _SEMI_MINOR_AXIS, _INVERSE_FLATTENING = 2057, 2058, 2059
_PRIME_MERIDIAN_LONGITUDE = 2061
_PROJECTED_CRS, _PROJECTION, _METHOD, _LINEAR_UNIT_SIZE = 3072, 3074, 3075, 3077
_FIRST_PARALLEL = 3078

# Writers differ in whether they call the origin natural, false or the centre.
_LATITUDE, _LONGITUDE, _SCALE = (3081, 3085, 3089), (3080, 3084, 3088, 3095), (3092, 3093)
_OFFSETS = {"false_easting": (3082, 3086, 3090), "false_northing": (3083, 3087, 3091)}
_ORIGIN = {"latitude_of_origin": _LATITUDE, "central_meridian": _LONGITUDE}
_CENTRE = {"latitude_of_center": _LATITUDE, "longitude_of_center": _LONGITUDE}
_PARALLELS = {"standard_parallel_1": (_FIRST_PARALLEL,), "standard_parallel_2": (3079,)}
_SCALED = _ORIGIN | {"scale_factor": _SCALE}
_OBLIQUE = _CENTRE | {"azimuth": (3094,), "rectified_grid_angle": (3096, 3094)}

# For each of GeoTIFF's methods: its name in WKT 1, and the keys that may hold each parameter.
_METHODS: dict[float, tuple[str, Mapping[str, tuple[int, ...]]]] = {
    1: ("Transverse_Mercator", _SCALED),
    3: ("Hotine_Oblique_Mercator", _OBLIQUE | {"scale_factor": _SCALE}),
    7: ("Mercator_1SP", _SCALED),
    8: ("Lambert_Conformal_Conic_2SP", _ORIGIN | _PARALLELS),
    9: ("Lambert_Conformal_Conic_1SP", _SCALED),
    10: ("Lambert_Azimuthal_Equal_Area", _CENTRE),
    11: ("Albers_Conic_Equal_Area", _CENTRE | _PARALLELS),
    12: ("Azimuthal_Equidistant", _CENTRE),
    13: ("Equidistant_Conic", _CENTRE | _PARALLELS),
    14: ("Stereographic", _SCALED),
    15: ("Polar_Stereographic", _SCALED),
    16: ("Oblique_Stereographic", _SCALED),
    18: ("Cassini_Soldner", _ORIGIN),
    22: ("Polyconic", _ORIGIN),
    26: ("New_Zealand_Map_Grid", _ORIGIN),
    27: ("Transverse_Mercator_South_Orientated", _SCALED),
    9815: ("Hotine_Oblique_Mercator_Azimuth_Center", _OBLIQUE | {"scale_factor": _SCALE}),
}
_MERCATOR = 7
_MERCATOR_2SP = (
    "Mercator_2SP",
    {"standard_parallel_1": (_FIRST_PARALLEL,), "central_meridian": _LONGITUDE},
)


def read_crs(header: LasHeader) -> str | None:
    """Return the CRS. Where a file has both WKT and GeoTIFF keys, its WKT bit says which counts."""
    keys, wkt = _read_keys(_list_records(header)), _get_wkt(header)
    stated = parse_crs(wkt) if wkt and keys else None
    if not keys or (stated is not None and header.global_encoding.wkt):
        return wkt
    from_keys = _keys_to_wkt(keys)
    keyed = parse_crs(from_keys) if from_keys else None
    if stated is None or (keyed is not None and _contradicts(stated, keyed)):
        return from_keys or wkt
    return combine_wkt(wkt, _select_codes(keys))  # The WKT has more detail.


def remove_crs(header: LasHeader) -> None:
    """Remove every record that describes the CRS."""
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [record for record in records if record.user_id not in PROJECTION_USERS]


def set_wkt(header: LasHeader, crs: str | None) -> None:
    """State the CRS as WKT, as point formats 6 to 10 must. GeoTIFF keys stay beside it."""
    header.global_encoding.wkt = True
    if not crs or crs == _get_wkt(header):
        return
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [
            record
            for record in records
            if record.user_id not in PROJECTION_USERS or record.record_id != WKT_RECORD_ID
        ]
    if _spells_out_projection(_read_keys(_list_records(header))) and "PROJ" not in crs:
        log.warning("The projection cannot be stated as WKT, and stays in its GeoTIFF keys.")
        return
    parsed = None if "[" in crs else parse_crs(crs)
    header.vlrs.insert(0, WktCoordinateSystemVlr(crs if parsed is None else to_wkt(parsed)))


def _contradicts(stated: CRS, keyed: CRS) -> bool:
    """Return whether the two differ in the unit of an axis, or in their projection."""
    for one, other in zip(stated.axis_info, keyed.axis_info, strict=False):
        if not math.isclose(one.unit_conversion_factor, other.unit_conversion_factor):
            return True
    first, second = (_get_horizontal_crs(crs) for crs in (stated, keyed))
    if second.is_engineering:  # The keys give only a unit.
        return False
    if first.is_projected and second.is_projected and not second.to_json_dict().get("id"):
        return bool(first.coordinate_operation != second.coordinate_operation)
    return not first.equals(second, ignore_axis_order=True)


def _get_horizontal_crs(crs: CRS) -> CRS:
    first = crs.sub_crs_list[0] if crs.sub_crs_list else crs
    return (first.source_crs if first.is_bound else None) or first


def _list_records(header: LasHeader) -> list[object]:
    return [*header.vlrs, *(header.evlrs or [])]


def _get_wkt(header: LasHeader) -> str | None:
    texts = (r.string for r in _list_records(header) if isinstance(r, WktCoordinateSystemVlr))
    # Some writers fill the record with a pair of quotes.
    return next((text for text in texts if "[" in text), None)


def _read_keys(records: Iterable[object]) -> Keys:
    """Return the value of each numeric key in a header's records."""
    entries, doubles = [], []
    for record in records:
        if isinstance(record, GeoKeyDirectoryVlr):
            entries += record.geo_keys
        elif isinstance(record, GeoDoubleParamsVlr):
            doubles = [double.value for double in record.doubles]
    keys = {}
    for entry in entries:
        if entry.tiff_tag_location == _IN_DIRECTORY:
            keys[entry.id] = entry.value_offset
        elif entry.tiff_tag_location == _IN_DOUBLES and entry.value_offset < len(doubles):
            keys[entry.id] = doubles[entry.value_offset]
    return keys


def _select_codes(keys: Keys) -> dict[int, int]:
    """Return the keys that hold a code rather than a measure."""
    return {key: value for key, value in keys.items() if isinstance(value, int)}


def _spells_out_projection(keys: Keys) -> bool:
    """Return whether the keys describe a projection, rather than name a CRS by its EPSG code."""
    return not _get_epsg_code(keys, _PROJECTED_CRS) and bool(
        _get_epsg_code(keys, _METHOD) or _get_epsg_code(keys, _PROJECTION)
    )


def _keys_to_wkt(keys: Keys) -> str | None:
    """Return the keys' CRS. A projection that is not understood gives a local CRS in its unit."""
    coded = combine_wkt(None, _select_codes(keys))
    if not _spells_out_projection(keys):
        return coded
    local = parse_crs(coded) if coded else None
    parts = (local.sub_crs_list or [local]) if local else []
    unit = "metre", 1.0
    if _LINEAR_UNIT_SIZE in keys:
        unit = "unknown", keys[_LINEAR_UNIT_SIZE]
    elif parts:
        unit = parts[0].axis_info[0].unit_name, parts[0].axis_info[0].unit_conversion_factor
    with suppress(CRSError, KeyError):
        wkt = to_wkt(_build_projected_crs(keys, unit))
        return f'COMPD_CS["unknown",{wkt},{to_wkt(parts[1])}]' if parts[1:] else wkt
    return coded


def _get_epsg_code(keys: Keys, key: int) -> int | None:
    """Return a key's EPSG code, or None if it is missing or marked as user-defined."""
    code = int(keys.get(key, 0))
    return code if 0 < code < _USER_DEFINED else None


def _build_projected_crs(keys: Keys, unit: tuple[str, float]) -> CRS:
    """Return the projected CRS that the keys spell out. `unit` is a name and a length in metres.

    Raises:
        KeyError: if a key is missing, or the method is unknown.
        CRSError: if the keys do not make a CRS.
    """
    conversion = _get_epsg_code(keys, _PROJECTION)
    if conversion:
        name, parameters = _METHODS[1]  # A placeholder, which the conversion replaces below.
    elif keys.get(_ANGULAR_UNIT, _DEGREE_CODES[0]) not in _DEGREE_CODES:
        raise CRSError("writers do not agree on the unit of such a projection's angles")
    elif keys[_METHOD] == _MERCATOR and _FIRST_PARALLEL in keys:
        name, parameters = _MERCATOR_2SP
    else:
        name, parameters = _METHODS[keys[_METHOD]]
    parts = [to_wkt(_build_geographic_crs(keys)), f'PROJECTION["{name}"]']
    for parameter, places in {**parameters, **_OFFSETS}.items():
        default = 1 if parameter == "scale_factor" else 0
        value = next((keys[place] for place in places if place in keys), default)
        parts.append(f'PARAMETER["{parameter}",{value}]')
    crs = CRS(f'PROJCS["unknown",{",".join(parts)},UNIT["{unit[0]}",{unit[1]}]]')
    if not conversion:
        return crs
    operation = CoordinateOperation.from_epsg(conversion).to_json_dict()
    return CRS.from_json_dict(crs.to_json_dict() | {"conversion": operation})


def _build_geographic_crs(keys: Keys) -> CRS:
    """Return the base CRS of a projection. It is in degrees, as the projection's parameters are."""
    if code := _get_epsg_code(keys, _GEOGRAPHIC_CRS):
        crs = CRS.from_epsg(code)
        if crs.axis_info[0].unit_name == "degree":
            return crs
        return GeographicCRS(crs.name, crs.datum)
    if code := _get_epsg_code(keys, _DATUM):
        datum = Datum.from_epsg(code)
        return GeographicCRS(datum.name, datum)
    if code := _get_epsg_code(keys, _ELLIPSOID):
        ellipsoid = Ellipsoid.from_epsg(code)
        radius, inverse_flattening = ellipsoid.semi_major_metre, ellipsoid.inverse_flattening
    else:
        radius = keys[_SEMI_MAJOR_AXIS]
        shortfall = radius - keys.get(_SEMI_MINOR_AXIS, radius)
        inverse_flattening = keys.get(_INVERSE_FLATTENING, radius / shortfall if shortfall else 0)
    longitude = keys.get(_PRIME_MERIDIAN_LONGITUDE, 0)
    if code := _get_epsg_code(keys, _PRIME_MERIDIAN):
        meridian = PrimeMeridian.from_epsg(code)
        longitude = math.degrees(meridian.longitude * float(meridian.unit_conversion_factor))
    return CRS(
        f'GEOGCS["unknown",DATUM["unknown",SPHEROID["unknown",{radius},{inverse_flattening}]],'
        f'PRIMEM["{"unknown" if longitude else "Greenwich"}",{longitude}],'
        f'UNIT["degree",{math.radians(1)}]]'
    )

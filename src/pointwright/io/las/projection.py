"""The records that hold a LAS file's CRS."""

import logging
import math

from laspy import LasHeader
from laspy.vlrs.known import WktCoordinateSystemVlr
from pyproj import CRS

from pointwright.io.crs import as_wkt, combined_wkt, parse_crs
from pointwright.io.las import geotiff

log = logging.getLogger("pointwright")

PROJECTION_USERS = ("LASF_Projection", "liblas")
WKT_RECORD_ID = 2112


def read_crs(header: LasHeader) -> str | None:
    """Return the CRS. Where a file has both WKT and GeoTIFF keys, its WKT bit says which counts."""
    keys, wkt = geotiff.read_keys(_records(header)), _wkt(header)
    stated = parse_crs(wkt) if wkt and keys else None
    if not keys or (stated is not None and header.global_encoding.wkt):
        return wkt
    from_keys = geotiff.keys_to_wkt(keys)
    keyed = parse_crs(from_keys) if from_keys else None
    if stated is None or (keyed is not None and _contradicts(stated, keyed)):
        return from_keys or wkt
    return combined_wkt(wkt, geotiff.codes_of(keys))  # The WKT has the names, and often more.


def remove_crs(header: LasHeader) -> None:
    """Remove every record that describes the CRS."""
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [record for record in records if record.user_id not in PROJECTION_USERS]


def set_wkt(header: LasHeader, crs: str | None) -> None:
    """State the CRS as WKT, as point formats 6 to 10 must. GeoTIFF keys stay beside it."""
    header.global_encoding.wkt = True
    if not crs or crs == _wkt(header):
        return
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [
            record
            for record in records
            if record.user_id not in PROJECTION_USERS or record.record_id != WKT_RECORD_ID
        ]
    if geotiff.spells_out_projection(geotiff.read_keys(_records(header))) and "PROJ" not in crs:
        log.warning("The projection cannot be stated as WKT, and stays in its GeoTIFF keys.")
        return
    parsed = None if "[" in crs else parse_crs(crs)
    header.vlrs.insert(0, WktCoordinateSystemVlr(crs if parsed is None else as_wkt(parsed)))


def _contradicts(stated: CRS, keyed: CRS) -> bool:
    """Tell whether the two differ in the unit of an axis, or in their projection."""
    for one, other in zip(stated.axis_info, keyed.axis_info, strict=False):
        if not math.isclose(one.unit_conversion_factor, other.unit_conversion_factor):
            return True
    first, second = (_horizontal(crs) for crs in (stated, keyed))
    if second.is_engineering:  # The keys give only a unit.
        return False
    if first.is_projected and second.is_projected and not second.to_json_dict().get("id"):
        return bool(first.coordinate_operation != second.coordinate_operation)
    return not first.equals(second, ignore_axis_order=True)


def _horizontal(crs: CRS) -> CRS:
    first = crs.sub_crs_list[0] if crs.sub_crs_list else crs
    return (first.source_crs if first.is_bound else None) or first


def _records(header: LasHeader) -> list[object]:
    return [*header.vlrs, *(header.evlrs or [])]


def _wkt(header: LasHeader) -> str | None:
    texts = (r.string for r in _records(header) if isinstance(r, WktCoordinateSystemVlr))
    # Some writers fill the record with a pair of quotes.
    return next((text for text in texts if "[" in text), None)

"""The records that hold a LAS file's CRS."""

from laspy import LasHeader
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr

from pointwright.io.crs import as_wkt, combined_wkt, parse_crs

PROJECTION_USERS = ("LASF_Projection", "liblas")


def read_crs(header: LasHeader) -> str | None:
    keys = {
        key.id: key.value_offset
        for record in _records(header)
        if isinstance(record, GeoKeyDirectoryVlr)
        for key in record.geo_keys
        if key.tiff_tag_location == 0
    }
    wkt = _wkt(header)
    return combined_wkt(wkt, keys) if keys else wkt


def remove_crs(header: LasHeader) -> None:
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [record for record in records if record.user_id not in PROJECTION_USERS]


def add_wkt(header: LasHeader, crs: str | None) -> None:
    """State the CRS as WKT, as point formats 6 to 10 must, unless the header does."""
    header.global_encoding.wkt = True
    if crs and _wkt(header) is None:
        parsed = None if "[" in crs else parse_crs(crs)
        header.vlrs.insert(0, WktCoordinateSystemVlr(crs if parsed is None else as_wkt(parsed)))


def _records(header: LasHeader) -> list[object]:
    return [*header.vlrs, *(header.evlrs or [])]


def _wkt(header: LasHeader) -> str | None:
    texts = (r.string for r in _records(header) if isinstance(r, WktCoordinateSystemVlr))
    # Some writers fill the record with a pair of quotes.
    return next((text for text in texts if "[" in text), None)

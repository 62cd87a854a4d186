"""Finding when a scan was made, from the best evidence that it carries."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, time
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import UsageError
from pointwright.fields import is_numeric_column
from pointwright.io.comments import ADJUSTED_STANDARD_TIME, GPS_TIME_TYPE_KEY
from pointwright.io.formats import StrPath
from pointwright.supports.comparison import DateSource, SurveyDate

FIRM_SOURCES = ("given", "points", "name")
"""The other sources say when a file was written, which may be long after the scan."""
UNIX_RANGE_S = (946_684_800, 4_102_444_800)
"""The years 2000 to 2099. A clock that counts from the sensor's start lies below."""

# Adjusted standard GPS time counts from 10⁹ s after 6 January 1980, and is 18 leap seconds ahead.
_ADJUSTED_GPS_TO_UNIX_S = 1_315_964_800 - 18
_TIME_SAMPLES = 1000
_DATE_IN_NAME = re.compile(
    r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[-_T ]?(\d\d)[-_.:h]?(\d\d)(?:[-_.:]?\d\d)?)?(?!\d)"
)


def date_from_seconds(unix_seconds: float, source: DateSource) -> SurveyDate:
    """Return the date, in the local time zone, of seconds since 1970."""
    return SurveyDate(datetime.fromtimestamp(int(unix_seconds)).astimezone().isoformat(), source)


def date_to_seconds(date: SurveyDate) -> int:
    """Return the seconds since 1970."""
    return int(datetime.fromisoformat(date.time).timestamp())


def parse_date(given: str | datetime | None) -> SurveyDate | None:
    """Return the date that a user gave. Without a time zone, it is local time.

    Raises:
        UsageError: if it is not in ISO 8601, whose day and month cannot be mistaken.
    """
    if given is None:
        return None
    with suppress(ValueError, OverflowError, OSError):
        seconds = datetime.fromisoformat(str(given).strip()).timestamp()
        if UNIX_RANGE_S[0] <= seconds < UNIX_RANGE_S[1]:
            return date_from_seconds(seconds, "given")
    raise UsageError(f"`date=` takes a date such as 2026-03-14 or 2026-03-14T22:30, not {given!r}")


def find_date_in_names(names: Iterable[str]) -> SurveyDate | None:
    """Return the first date such as 2026-03-14 or 20260314_2230 in these names of files."""
    for found in (found for name in names for found in _DATE_IN_NAME.finditer(name)):
        year, month, day, hour, minute = map(int, found.groups("0"))
        with suppress(ValueError):  # Digits that are no date.
            return date_from_seconds(datetime(year, month, day, hour, minute).timestamp(), "name")
    return None


def date_scan(
    cloud: PointCloud, sources: Iterable[StrPath | PointCloud], out: StrPath | None
) -> SurveyDate | None:
    """Return the date of a scan that was read from `sources`, and whose survey goes to `out`.

    The evidence, best first: the points' times, a date in the name of a file or of `out`, the LAS
    header, and when the file was saved. A cloud in memory may have none of them.
    """
    files = [Path(source) for source in sources if not isinstance(source, PointCloud)]
    names = [Path(path).name for path in (*files, out) if path]
    if date := _find_date_of_points(cloud) or find_date_in_names(names):
        return date
    saved = min((file.stat().st_mtime for file in files), default=None)
    created = cloud.las_header.creation_date if cloud.is_las else None
    # On the header's own day, the file also tells the hour.
    if created and (saved is None or created != datetime.fromtimestamp(saved).date()):
        with suppress(ValueError, OverflowError, OSError):
            seconds = datetime.combine(created, time()).timestamp()
            if UNIX_RANGE_S[0] <= seconds < (saved or UNIX_RANGE_S[1]):
                return date_from_seconds(seconds, "header")
    return None if saved is None else date_from_seconds(saved, "file")


def _find_date_of_points(cloud: PointCloud) -> SurveyDate | None:
    """Return the median of the points' times, if they count from a known day."""
    offsets = {"time": 0, "timestamp": 0}
    if cloud.metadata.get(GPS_TIME_TYPE_KEY) == ADJUSTED_STANDARD_TIME:
        offsets["gps_time"] = _ADJUSTED_GPS_TO_UNIX_S
    for name, offset in offsets.items():
        times = cloud.field(name)
        if times is None or not len(times) or not is_numeric_column(times):
            continue
        middle = float(np.median(times[:: len(times) // _TIME_SAMPLES + 1]))
        if middle and UNIX_RANGE_S[0] <= middle + offset < UNIX_RANGE_S[1]:  # LAS fills in zeros.
            return date_from_seconds(middle + offset, "points")
    return None

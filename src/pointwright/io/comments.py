"""The comments of a PLY or PCD header, which also store the CRS and the type of GPS time."""

import json
import re
from collections.abc import Iterable
from typing import Any

from pointwright.cloud import PointCloud

COMMENTS_KEY = "comments"
"""The key in `PointCloud.metadata` of a header's comments, without their markers."""
GPS_TIME_TYPE_KEY = "gps_time_type"
"""The key in `PointCloud.metadata` that says what `gps_time` counts from."""
WEEK_TIME, ADJUSTED_STANDARD_TIME = "week", "adjusted standard"

# CloudCompare refuses lines of over 1,024 bytes, and an escaped character takes six bytes.
_CHARACTERS_PER_COMMENT = 160
_STATEMENT = re.compile(rf'(crs|{GPS_TIME_TYPE_KEY}) (".*")')


def compose_comments(cloud: PointCloud) -> list[str]:
    """Return the comments to write for a cloud, without their markers."""
    crs, step = cloud.crs or "", _CHARACTERS_PER_COMMENT
    texts = cloud.metadata.get(COMMENTS_KEY, ())
    comments = [line for text in texts for line in re.split(r"[\r\n]+", text)]
    comments += [f"crs {json.dumps(crs[at : at + step])}" for at in range(0, len(crs), step)]
    if GPS_TIME_TYPE_KEY in cloud.metadata and cloud.field("gps_time") is not None:
        comments.append(f"{GPS_TIME_TYPE_KEY} {json.dumps(cloud.metadata[GPS_TIME_TYPE_KEY])}")
    return comments


def parse_comments(comments: Iterable[str]) -> tuple[str | None, dict[str, Any]]:
    """Return the CRS and the metadata that a header's comments give."""
    stated: dict[str, Any] = {}
    others = []
    for comment in comments:
        if found := _STATEMENT.fullmatch(comment):
            stated[found[1]] = stated.get(found[1], "") + json.loads(found[2])
        else:
            others.append(comment)
    crs = stated.pop("crs", None) or None
    return crs, stated | ({COMMENTS_KEY: tuple(others)} if others else {})


def find_marked_lines(marker: str, lines: Iterable[str]) -> list[str]:
    """Return the rest of each line that starts with the marker, without one leading blank."""
    return [re.sub(r"^[ \t]", "", line[len(marker) :]) for line in lines if line.startswith(marker)]

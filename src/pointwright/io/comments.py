"""A CRS in the comments of a header that has no other place for it."""

import json
import re
from collections.abc import Iterable

# CloudCompare's parser refuses lines of over 1,024 bytes, and an escape takes six.
_CHARACTERS_A_COMMENT = 160


def crs_comments(crs: str | None) -> list[str]:
    text, step = crs or "", _CHARACTERS_A_COMMENT
    return [f"crs {json.dumps(text[at : at + step])}" for at in range(0, len(text), step)]


def crs_in(lines: Iterable[str], marker: str) -> str | None:
    """The CRS in a header's lines, whose comments start with `marker`."""
    found = (re.fullmatch(rf'{marker} crs (".*")', line) for line in lines)
    return "".join(json.loads(comment[1]) for comment in found if comment) or None

"""What the headings of a pose file's columns mean."""

import re
from collections.abc import Sequence
from typing import NamedTuple

TIME, NANOSECONDS, INDEX, OTHER_SYSTEM = "time", "nanoseconds", "index", "other system"
POSITION, QUATERNION = ("x", "y", "z"), ("qx", "qy", "qz", "qw")
MATRIX = "matrix "

_UNIT = re.compile(r"\s*[\[(](.*?)[\])]|(?<=.)_(s|ms|us|ns|m|cm|mm|ft)$")
_FRAMES = r"(?:_[a-z]{2}(?:_[a-z])?)?"  # As in EuRoC's p_RS_R_x and q_RS_w.
# Each heading takes the first role that fits. Of two columns, that of the earlier pattern wins.
_ROLES = (
    (r".*stamp_(?:nsecs?|nanosecs?)|nsecs?|nanosecs?", NANOSECONDS),
    (r".*header_stamp(?:_secs?)?", TIME),
    (r"t|ts|secs?|seconds|(?:.*_)?(?:time|stamp|timestamp)s?(?:_secs?)?", TIME),
    (r"(?:.*_)?(?:index|idx|id|frame|seq|scan|sweep|number|no)", INDEX),
    (rf"(?:.*_)?(?:q|quat|quaternion|orientation|ori|rotation|rot){_FRAMES}_?([xyzw])", r"q\1"),
    (r"[or]?w|q_?r", "qw"),
    (r"q_?i", "qx"),
    (r"q_?j", "qy"),
    (r"q_?k", "qz"),
    (r"[or]([xyz])", r"q\1"),
    (rf"(?:(?:.*_)?(?:t|p|pos|position|translation|trans|pose){_FRAMES}_?)?([xyz])", r"\1"),
    (r"east(?:ing)?", "x"),
    (r"north(?:ing)?", "y"),
    (r"[rm]_?(\d)_?(\d)", MATRIX + r"\1\2"),
    (r"roll|pitch|yaw|lat|lon|latitude|longitude|q_?[0-4]", OTHER_SYSTEM),
)


class Column(NamedTuple):
    number: int
    unit: str


def find_roles(headings: Sequence[str]) -> dict[str, Column]:
    """Return the column of each role, such as "time", "x" or "qw", that the headings name."""
    found = []
    for number, heading in enumerate(headings):
        unit = _UNIT.search(heading.lower())
        name = "_".join(re.findall(r"[a-z\d]+", _UNIT.sub("", heading.lower())))
        for rank, (pattern, role) in enumerate(_ROLES):
            if match := re.fullmatch(pattern, name):
                column = Column(number, (unit[1] or unit[2] or "").strip() if unit else "")
                found.append((rank, column, match.expand(role)))
                break
    return {role: column for _, column, role in sorted(found, reverse=True)}

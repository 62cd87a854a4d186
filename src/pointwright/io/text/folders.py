"""Tells the scans in a folder from the other text that lies there: poses, tables and notes."""

import logging
import re
from pathlib import Path

from pointwright.errors import FileError
from pointwright.io.text.layout import AmbiguousColumnsError, find_layout
from pointwright.io.text.reading import decoded, head, opened

log = logging.getLogger("pointwright")

SHARED_SUFFIXES = (".txt", ".csv", ".asc")
"""Those that files other than scans have too."""

_COMPANION = re.compile(
    r"(?<![a-z])(poses?|calib(ration)?|times(tamps)?|truth|traj(ectory)?|odom(etry)?|oxts|imu"
    r"|gcps?|readme|licen[cs]e|alignmentangle)(?![a-z])"
)
_ATTITUDE = re.compile(r"(?<![a-z])(roll|pitch|yaw|heading|q_?w)(?![a-z])")
# KITTI keeps boxes, calibration and navigation in a file a frame.
_COMPANION_FOLDER = re.compile(r"poses|calib|oxts|label_\d+")
_FEWEST_ROWS = 256
# Poses have 8 columns in TUM's form and 12 in KITTI's.
_MOST_UNNAMED = 7


def is_scan(path: Path, among_others: bool) -> bool:
    """Whether the file is a table of points. Among scans of other formats, it must plainly be."""
    folders = path.parent.name, path.parent.parent.name
    if _COMPANION.search(path.stem.lower()) or any(map(_COMPANION_FOLDER.fullmatch, folders)):
        return False
    try:
        with opened(path) as stream:
            lines, more = decoded(head(stream)), bool(stream.read(1))
        layout = find_layout(lines, path)
    except AmbiguousColumnsError:
        plainly = False
    except (FileError, OSError, ValueError):
        return False
    else:
        if _ATTITUDE.search((layout.header or "").lower()):
            return False
        unnamed = layout.guessed and len(layout.names) > _MOST_UNNAMED
        plainly = (more or len(lines) >= _FEWEST_ROWS) and not unnamed
    if among_others and not plainly:
        log.info("%s is not taken for a scan; name it by itself if it is one.", path)
    return plainly or not among_others

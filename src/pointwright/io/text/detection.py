"""Detection of the text files in a folder that are not scans, such as poses, tables and notes."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pointwright.errors import DataError, FileError
from pointwright.io.lines import open_text, read_first_lines
from pointwright.io.text import cells
from pointwright.io.text.layout import TextLayout, find_layout

SHARED_SUFFIXES = (".txt", ".csv", ".asc")
"""The suffixes that both scans and other text files have."""

_NO_POINTS = "not a table of points"
_POSES = "a table of poses"
_USUAL_NAME = re.compile(
    r"poses?|calib(ration)?|times(tamps)?|traj(ectory)?|odom(etry)?|imu|readme|notes|licen[cs]e"
)
# KITTI keeps boxes, calibration and navigation in one file for each frame.
_USUAL_FOLDER = re.compile(r"poses|calib|oxts|label_\d+")
_ORIENTATION = re.compile(
    r"(?<![a-z])(roll(?![a-z]).*[^a-z]pitch|pitch(?![a-z]).*[^a-z]roll"
    r"|(q|quat|quaternion|orientation|rotation)[._]?w)(?![a-z])"
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19]")
_TUM_COLUMNS, _KITTI_COLUMNS = 8, 12
_ROTATION_TOLERANCE = 0.01
_SAMPLE_ROWS = 24


def find_reason_to_skip(path: Path, columns: Sequence[str] | None) -> str | None:
    """Return why a text file is not a scan, or None if it should be read.

    An empty, damaged or ambiguous table is read, so that the reader reports its fault. The file's
    name counts only if its content does not show where x, y and z are.
    """
    try:
        lines = _read_start(path)
    except (OSError, ValueError):
        return None
    if _holds_poses(lines):
        return _POSES
    usual_name = _USUAL_NAME.fullmatch(path.stem.lower())
    try:
        layout = find_layout(lines, path, columns)
    except FileError:
        text = "".join(lines)
        faulty = not text.strip() or _CONTROL_CHARACTER.search(text)
        return None if faulty and not usual_name and not _is_in_kitti_folder(path) else _NO_POINTS
    except (DataError, ValueError):
        keyed = all(re.match(r"\w+: ", line) for line in lines if line.strip())
        return _NO_POINTS if keyed or usual_name or _is_in_kitti_folder(path) else None
    return _find_reason_in_layout(layout, path)


def has_columns(path: Path, columns: Sequence[str]) -> bool:
    """Return whether a file of any suffix is a table with one column for each name."""
    try:
        lines = _read_start(path)
        find_layout(lines, path, columns)
    except (OSError, ValueError, FileError, DataError):
        return False
    return not _holds_poses(lines) and not _CONTROL_CHARACTER.search("".join(lines))


def _read_start(path: Path) -> list[str]:
    with open_text(path) as stream:
        return cells.decode_lines(read_first_lines(stream))


def _find_reason_in_layout(layout: TextLayout, path: Path) -> str | None:
    header = (layout.header or "").lower()
    # A mobile scanner may note its orientation with each point, but then also the intensity.
    if _ORIENTATION.search(header) and "intensity" not in header:
        return _POSES
    if layout.names[0] == "support":
        return "a table of supports"
    wide = layout.is_guessed and len(layout.names) >= _TUM_COLUMNS
    return _NO_POINTS if wide and _is_in_kitti_folder(path) else None


def _is_in_kitti_folder(path: Path) -> bool:
    return any(_USUAL_FOLDER.fullmatch(folder.name) for folder in path.absolute().parents[:2])


def _holds_poses(lines: list[str]) -> bool:
    """Return whether each row ends in a unit quaternion (TUM) or is a rigid transform (KITTI)."""
    rows = [re.split(r"[\s,;]+", line.strip()) for line in lines[:_SAMPLE_ROWS]]
    rows = [row for row in rows if cells.is_number(row[0])]
    try:
        table = np.array(rows, np.float64, ndmin=2)
    except ValueError:
        return False
    with np.errstate(all="ignore"):
        if table.shape[1] == _TUM_COLUMNS:
            # A unit normal and a small curvature look the same, but do not follow rising times.
            is_unit = np.allclose(np.linalg.norm(table[:, 4:], axis=1), 1, atol=_ROTATION_TOLERANCE)
            return bool(is_unit and (np.diff(table[:, 0]) > 0).all())
        if table.shape[1] == _KITTI_COLUMNS:
            rotations = table.reshape(-1, 3, 4)[:, :, :3]
            products = rotations @ rotations.transpose(0, 2, 1)
            return np.allclose(products, np.eye(3), atol=_ROTATION_TOLERANCE)
    return False

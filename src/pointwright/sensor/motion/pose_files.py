"""Reading and writing pose files.

TUM's format has `time x y z qx qy qz qw` on each line. KITTI's has a 3 x 4 matrix for each sweep,
and no times. Any other table is read by its headings, from which each column gets a role.
"""

import csv
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError, FileError
from pointwright.geometry.transforms import transforms_from_quaternions
from pointwright.io.atomic import atomic_write
from pointwright.sensor.motion.trajectory import Trajectory, to_pose_rows

# The roles that a column can have.
_TIME, _NANOSECONDS, _INDEX, _OTHER_SYSTEM = "time", "nanoseconds", "index", "other system"
_POSITION, _QUATERNION = ("x", "y", "z"), ("qx", "qy", "qz", "qw")
_MATRIX = "matrix "

_UNIT = re.compile(r"\s*[\[(](.*?)[\])]|(?<=.)_(s|ms|us|ns|m|cm|mm|ft)$")
_FRAMES = r"(?:_[a-z]{2}(?:_[a-z])?)?"  # As in EuRoC's p_RS_R_x and q_RS_w.
# Each heading takes the first role that fits. Of two columns, that of the earlier pattern wins.
_ROLES = (
    (r".*stamp_(?:nsecs?|nanosecs?)|nsecs?|nanosecs?", _NANOSECONDS),
    (r".*header_stamp(?:_secs?)?", _TIME),
    (r"t|ts|secs?|seconds|(?:.*_)?(?:time|stamp|timestamp)s?(?:_secs?)?", _TIME),
    (r"(?:.*_)?(?:index|idx|id|frame|seq|scan|sweep|number|no)", _INDEX),
    (rf"(?:.*_)?(?:q|quat|quaternion|orientation|ori|rotation|rot){_FRAMES}_?([xyzw])", r"q\1"),
    (r"[or]?w|q_?r", "qw"),
    (r"q_?i", "qx"),
    (r"q_?j", "qy"),
    (r"q_?k", "qz"),
    (r"[or]([xyz])", r"q\1"),
    (rf"(?:(?:.*_)?(?:t|p|pos|position|translation|trans|pose){_FRAMES}_?)?([xyz])", r"\1"),
    (r"east(?:ing)?", "x"),
    (r"north(?:ing)?", "y"),
    (r"[rm]_?(\d)_?(\d)", _MATRIX + r"\1\2"),
    (r"roll|pitch|yaw|lat|lon|latitude|longitude|q_?[0-4]", _OTHER_SYSTEM),
)


_TUM_ROLES = (_TIME, *_POSITION, *_QUATERNION)
_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_METRES = ("", "m", "metre", "metres", "meter", "meters")
_NANOSECONDS_FROM = 1e14
_ROTATION_SLACK = 0.01
"""By how much a quaternion may differ from length 1, or a matrix from being orthogonal."""
# A word, with the unit that may follow it in brackets.
_WORD = re.compile(r"""[^\s,;"'\[(]+(?:\s*[\[(][^\])]*[\])])?""")


class _PoseColumn(NamedTuple):
    number: int
    unit: str
    """As the heading gives it, or ""."""


class _PoseTable(NamedTuple):
    """A text file, split into cells."""

    path: Path
    preamble: list[str]
    """The lines above the first row, which may hold headings."""
    rows: dict[int, list[str]]
    """The cells of each line, by its number."""

    @property
    def width(self) -> int:
        return len(next(iter(self.rows.values())))

    def parse_numbers(self, columns: list[int] | None = None) -> np.ndarray:
        """Return these columns, or all of them. Raise `FileError` if a cell is no finite number."""
        width, found = self.width, []
        for line, cells in self.rows.items():
            if len(cells) != width:
                raise FileError(f"{self.path}, line {line}: {len(cells)} numbers, not {width}")
            try:
                found.append([float(cells[column]) for column in columns or range(width)])
            except ValueError:
                found.append([np.nan])
            if not np.isfinite(found[-1]).all():
                text = " ".join(cells)[:60]
                raise FileError(f"{self.path}, line {line}: expected numbers, not {text!r}")
        return np.array(found)


def read_poses(path: Path, read_stamps: Callable[[], np.ndarray]) -> Trajectory:
    """Return the sensor's poses from a TUM file, a KITTI file or a table with headings.

    `read_stamps` returns the stamps of the sweeps. It is called only if the file has no times.
    """
    table = _read_table(path)
    roles = _find_columns(table)
    poses = _read_matrices(table, roles)
    if _TIME in roles:
        return Trajectory(to_pose_rows(_read_times(table, roles), poses))
    is_kitti = _QUATERNION[0] not in roles
    camera_from_lidar = _read_calibration(path.with_name("calib.txt")) if is_kitti else None
    if camera_from_lidar is not None:
        poses = np.linalg.inv(camera_from_lidar) @ poses @ camera_from_lidar
    stamps = read_stamps()
    if len(stamps) != len(poses):
        raise DataError(f"{path} has {len(poses)} poses for {len(stamps)} sweeps; each needs one")
    return Trajectory.from_sweep_poses(stamps, poses)


def _find_columns(table: _PoseTable) -> dict[str, _PoseColumn]:
    """Return the column of each role. A KITTI file without headings has none."""
    headings = _find_headings(table)
    roles = _find_roles(headings)
    if roles.keys() <= {_TIME, _INDEX}:
        roles = {}  # The line is a comment.
    if table.width == len(_TUM_ROLES):
        roles |= _guess_tum_columns(roles)
    if _has_rotation(roles) and set(_POSITION) <= roles.keys():
        return roles
    translation = [roles[axis].number for axis in _POSITION if axis in roles]
    if table.width in (12, 16) and translation in ([], [3, 7, 11]):
        return {}
    if roles:
        raise DataError(
            f"{table.path}: cannot tell the poses from the headings {', '.join(headings)}; "
            "name the columns time, x, y, z, qx, qy, qz and qw, in any order"
        )
    raise DataError(
        f"{table.path} has {table.width} numbers a line; KITTI poses have 12, and TUM poses 8: "
        "time x y z qx qy qz qw"
    )


def _find_headings(table: _PoseTable) -> list[str]:
    """Return the cells of the line above the numbers that names the most roles, or []."""
    lines = [line.rpartition(":")[2].lstrip("#% ") for line in table.preamble]
    # Headings between tabs may have spaces in them.
    candidates = [
        c if len(c := line.split("\t")) == table.width else _split_cells(line) for line in lines
    ]
    candidates = [cells[-table.width :] for cells in candidates if len(cells) >= table.width]
    return max(reversed(candidates), key=lambda cells: len(_find_roles(cells)), default=[])


def _guess_tum_columns(roles: dict[str, _PoseColumn]) -> dict[str, _PoseColumn]:
    """Return the missing roles of a table of eight columns, in TUM's order, if that is safe."""
    in_tum_order = all(
        _TUM_ROLES.index(name) == column.number
        for name, column in roles.items()
        if name in _TUM_ROLES
    )
    # Programs differ on where w stands, so headings that are there must show it.
    hides_order = roles and roles.keys().isdisjoint(_QUATERNION)
    if _OTHER_SYSTEM in roles or hides_order or not (_has_rotation(roles) or in_tum_order):
        return {}
    free = sorted(set(range(len(_TUM_ROLES))) - {column.number for column in roles.values()})
    missing = [name for name in _TUM_ROLES if name not in roles]
    if len(free) != len(missing):
        return {}
    return {name: _PoseColumn(number, "") for name, number in zip(missing, free, strict=True)}


def _has_rotation(roles: dict[str, _PoseColumn]) -> bool:
    return set(_QUATERNION) <= roles.keys() or len(_list_matrix_roles(roles)) == 9


def _find_roles(headings: Sequence[str]) -> dict[str, _PoseColumn]:
    """Return the column of each role, such as "time", "x" or "qw", that the headings name."""
    found = []
    for number, heading in enumerate(headings):
        unit = _UNIT.search(heading.lower())
        name = "_".join(re.findall(r"[a-z\d]+", _UNIT.sub("", heading.lower())))
        for rank, (pattern, role) in enumerate(_ROLES):
            if match := re.fullmatch(pattern, name):
                column = _PoseColumn(number, (unit[1] or unit[2] or "").strip() if unit else "")
                found.append((rank, column, match.expand(role)))
                break
    return {role: column for _, column, role in sorted(found, reverse=True)}


def _list_matrix_roles(roles: dict[str, _PoseColumn]) -> list[str]:
    return sorted(name for name in roles if name.startswith(_MATRIX))


def _read_matrices(table: _PoseTable, roles: dict[str, _PoseColumn]) -> np.ndarray:
    """Return the (K, 4, 4) poses of the table's rows."""
    if not roles:
        return _build_matrices(table.parse_numbers(), table.path)
    for axis in _POSITION:
        if roles[axis].unit not in _METRES:
            raise DataError(f"{table.path} has {axis} in '{roles[axis].unit}'; give it in metres")
    positions = table.parse_numbers([roles[axis].number for axis in _POSITION])
    if not set(_QUATERNION) <= roles.keys():
        rotations = table.parse_numbers([roles[name].number for name in _list_matrix_roles(roles)])
        rows = np.dstack([rotations.reshape(-1, 3, 3), positions])
        return _build_matrices(rows.reshape(-1, 12), table.path)
    quaternions = table.parse_numbers([roles[name].number for name in _QUATERNION])
    if (wrong := np.abs(np.linalg.norm(quaternions, axis=1) - 1) > _ROTATION_SLACK).any():
        raise DataError(f"{table.path}: pose {wrong.argmax() + 1} has no unit quaternion")
    return transforms_from_quaternions(positions, quaternions)


def _read_times(table: _PoseTable, roles: dict[str, _PoseColumn]) -> np.ndarray:
    """Return the (K,) times in seconds. Without a unit in the heading, their size tells it."""
    times = table.parse_numbers([roles[_TIME].number])[:, 0]
    if _NANOSECONDS in roles:
        return times + 1e-9 * table.parse_numbers([roles[_NANOSECONDS].number])[:, 0]
    middle = np.median(times)
    usual = 1e-9 if middle > _NANOSECONDS_FROM else 1.0
    dated = next((unit for unit in _SECONDS.values() if 1e9 < middle * unit < 4e9), usual)
    return times * _SECONDS.get(roles[_TIME].unit, dated)


def write_poses(path: Path, times: np.ndarray, poses: np.ndarray) -> None:
    """Write (K,) times and (K, 4, 4) poses in TUM's format."""
    with atomic_write(path) as temporary:
        np.savetxt(temporary, to_pose_rows(times, poses), "%.9f")


def read_numbers(path: Path) -> np.ndarray:
    """Return the (rows, columns) numbers of a text file, without its comments and headings."""
    return _read_table(path).parse_numbers()


def _read_table(path: Path) -> _PoseTable:
    table = _PoseTable(path, [], {})
    for number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        cells = _split_cells(line.partition("#")[0])
        numerals = sum(bool(re.match(r"[-+.]*\d", cell)) for cell in cells)
        if cells and (table.rows or numerals >= len(cells) / 2):
            table.rows[number] = cells
        elif not table.rows:
            table.preamble.append(line)
    if not table.rows:
        raise FileError(f"{path} holds no lines of numbers in UTF-8")
    return table


def _split_cells(line: str) -> list[str]:
    """Return the cells between semicolons, commas or bars, or else the words."""
    line = line.strip().rstrip(",;")
    for delimiter in ";,|":
        if line.count(delimiter) > 2:
            return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
    return _WORD.findall(line)


def _build_matrices(rows: np.ndarray, path: Path) -> np.ndarray:
    """Return (K, 4, 4) poses from rows of 3 x 4 matrices, or raise `DataError` for a false one."""
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3] = rows[:, :12].reshape(-1, 3, 4)
    rotations = poses[:, :3, :3]
    wrong = (
        np.abs(rotations @ rotations.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2))
        > _ROTATION_SLACK
    )
    if (wrong := wrong | (np.linalg.det(rotations) < 0)).any():
        raise DataError(f"{path}: pose {wrong.argmax() + 1} is not a rotation and a shift")
    return poses


def _read_calibration(path: Path) -> np.ndarray | None:
    """Return the (4, 4) `camera_from_lidar` of KITTI's calib.txt, or None if there is no such file.

    KITTI's own poses are the camera's, and the line `Tr:` converts them.
    """
    text = path.read_text("utf-8-sig") if path.is_file() else ""
    if found := re.search(r"(?m)^Tr:(.*)", text):
        return _build_matrices(np.array([found[1].split()], float), path)[0]
    if re.search(r"(?m)^P0:", text):
        raise DataError(
            f"{path} has no line 'Tr:', which leads from the LiDAR to the camera whose poses KITTI "
            "gives; add it, or move the poses to another folder if they are the LiDAR's"
        )
    return None

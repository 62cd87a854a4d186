"""Pose files: KITTI's, with a matrix for each sweep, and TUM's, with times."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pointwright.errors import DataError, FileError
from pointwright.io.atomic import replacing
from pointwright.sensor.motion.trajectory import Trajectory, pose_rows

_TUM_COLUMNS = 8
_NANOSECONDS_FROM = 1e14
# A heading such as EuRoC's, which names the quaternion's w before its x.
_SCALAR_FIRST = re.compile(r"\bq\w*w\b\W+q\w*x\b", re.IGNORECASE)


def read_poses(path: Path, sweep_stamps: Callable[[], np.ndarray]) -> Trajectory:
    """The sensor's poses. The stamps are asked for only if the file has no times."""
    rows = read_numbers(path)
    if rows.shape[1] == _TUM_COLUMNS:
        if (wrong := np.abs(np.linalg.norm(rows[:, 4:], axis=1) - 1) > 0.01).any():
            raise DataError(f"{path}: pose {wrong.argmax() + 1} does not end in a unit quaternion")
        if _SCALAR_FIRST.search(path.read_text("utf-8-sig", errors="replace")[:4096]):
            rows[:, 4:] = np.roll(rows[:, 4:], -1, axis=1)
        rows[:, 0] *= 1e-9 if rows[0, 0] > _NANOSECONDS_FROM else 1
        return Trajectory(rows)
    if rows.shape[1] not in (12, 16):
        raise DataError(
            f"{path} has {rows.shape[1]} numbers a line; KITTI poses have 12, and TUM poses 8: "
            "time x y z qx qy qz qw"
        )
    poses = _matrices(rows, path)
    if (camera_from_lidar := _calibration(path.with_name("calib.txt"))) is not None:
        poses = np.linalg.inv(camera_from_lidar) @ poses @ camera_from_lidar
    stamps = sweep_stamps()
    if len(stamps) != len(poses):
        raise DataError(f"{path} has {len(poses)} poses for {len(stamps)} sweeps; each needs one")
    return Trajectory.of_sweeps(stamps, poses)


def write_poses(path: Path, times: np.ndarray, poses: np.ndarray) -> None:
    """(K,) times and (K, 4, 4) poses, in TUM's format."""
    with replacing(path) as temporary:
        np.savetxt(temporary, np.column_stack([times, pose_rows(poses)]), "%.9f")


def read_numbers(path: Path) -> np.ndarray:
    """A table of numbers, without its comments and headings."""
    rows: list[list[float]] = []
    text = path.read_text("utf-8-sig", errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        words = re.findall(r"""[^\s,;"']+""", line.partition("#")[0])
        try:
            row = [float(word) for word in words]
        except ValueError:
            numerals = sum(bool(re.match(r"[-+.]*\d", word)) for word in words)
            if not rows and numerals < len(words) / 2:  # A heading.
                continue
            row = [np.nan]
        if not np.isfinite(row).all():
            raise FileError(f"{path}, line {number}: expected numbers, not {line.strip()[:60]!r}")
        if row and rows and len(row) != len(rows[0]):
            raise FileError(f"{path}, line {number}: {len(row)} numbers, not {len(rows[0])}")
        rows += [row] * bool(row)
    if not rows:
        raise FileError(f"{path} holds no lines of numbers in UTF-8")
    return np.array(rows)


def _matrices(rows: np.ndarray, path: Path) -> np.ndarray:
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3] = rows[:, :12].reshape(-1, 3, 4)
    turns = poses[:, :3, :3]
    wrong = np.abs(turns @ turns.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2)) > 0.01
    if (wrong := wrong | (np.linalg.det(turns) < 0)).any():
        raise DataError(f"{path}: pose {wrong.argmax() + 1} is not a rotation and a shift")
    return poses


def _calibration(path: Path) -> np.ndarray | None:
    """KITTI's own poses are the camera's, and `Tr` in the file beside them leads to it."""
    text = path.read_text("utf-8-sig") if path.is_file() else ""
    if found := re.search(r"(?m)^Tr:(.*)", text):
        return _matrices(np.array([found[1].split()], float), path)[0]
    if re.search(r"(?m)^P0:", text):
        raise DataError(
            f"{path} has no line 'Tr:', which leads from the LiDAR to the camera whose poses KITTI "
            "gives; add it, or move the poses to another folder if they are the LiDAR's"
        )
    return None

"""The scans of an E57 file and their poses, which a cloud keeps so that they are written apart."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.io.reading import WHOLE_POINTS

SOURCE_KEY = "e57_source"
"""The key in `PointCloud.metadata` of an `E57Source`."""


@dataclass
class E57Station:
    """One scan of an E57 file. Its points are consecutive rows of the cloud."""

    header: dict[str, Any]
    """The scan's name, pose, sensor, times and so on, under E57's names."""
    single_precision: bool = False
    points: int = 0
    ends: np.ndarray = field(default_factory=lambda: np.zeros((2, 3)))
    """The first and the last point, which show whether the cloud's rows are still the scan's."""

    def add_points(self, xyz: np.ndarray) -> None:
        """Count the scan's next points."""
        if len(xyz):
            self.ends = np.array([self.ends[0] if self.points else xyz[0], xyz[-1]])
            self.points += len(xyz)

    def to_file_frame(self, xyz: np.ndarray, scan_points: int) -> np.ndarray:
        """Return (N, 3) points moved by the pose. A no-return row stays at (0, 0, 0).

        `scan_points` is the number of rows in the whole scan, of which `xyz` may be one chunk.
        """
        pose = self._compute_pose()
        if pose is None:
            return xyz
        no_return = _find_zero_rows(xyz)
        # A pose without a rotation is only an offset, and one real point may lie exactly there.
        is_offset = "rotation" not in self.header["pose"]
        if is_offset and len(no_return) == 1 and scan_points <= WHOLE_POINTS:
            no_return = no_return[:0]
        moved: np.ndarray = xyz @ pose[0].T
        moved += pose[1]
        moved[no_return] = 0
        return moved

    def to_scan_frame(self, xyz: np.ndarray) -> np.ndarray:
        """Undo `to_file_frame`."""
        pose = self._compute_pose()
        if pose is None:
            return xyz
        with np.errstate(invalid="ignore"):
            moved: np.ndarray = (xyz - pose[1]) @ pose[0]
        moved[_find_zero_rows(xyz)] = 0
        return moved

    def _compute_pose(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the rotation matrix and the translation, or None if they move nothing."""

        def read_vector(name: str, keys: str) -> np.ndarray:
            stated = self.header.get("pose", {}).get(name)
            return np.array([stated[key] if stated else 0 for key in keys], float)

        quaternion, translation = read_vector("rotation", "wxyz"), read_vector("translation", "xyz")
        w, *vector = quaternion / (np.linalg.norm(quaternion) or 1)
        if not (any(vector) or translation.any()):
            return None
        cross = np.cross(np.eye(3), vector)  # For Rodrigues' formula in terms of a quaternion.
        return np.eye(3) + 2 * w * cross + 2 * cross @ cross, translation


@dataclass
class E57Source:
    """The E57 file that a cloud came from. Its stations are counted as the file is read."""

    path: Path
    guid: str | None
    images: int
    stations: list[E57Station]


def _find_zero_rows(xyz: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(xyz[:, 0] == 0)
    return rows[~xyz[rows].any(axis=1)]

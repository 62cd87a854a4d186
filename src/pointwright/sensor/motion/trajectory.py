"""A pose that changes with time."""

import numpy as np

QUATERNION_SLACK = 0.1
"""By how much a quaternion's length may differ from 1."""
_SLACK = 2e-4
"""Seconds by which rounding may put a point outside the poses that were meant to cover it."""
_SHORTEST_GAP = 1.0
_STEPS_IN_A_GAP = 5


class Trajectory:
    """Poses at times, joined by straight lines and even turns."""

    def __init__(self, rows: np.ndarray, bounded: bool = True) -> None:
        """(N, 8) rows of time, x, y, z, qx, qy, qz, qw, in any order. Broken ones are ignored.

        One that is not `bounded` has a pose for each sweep, which stands for the whole of it:
        the first and the last sweep go on at the speed of their neighbours.
        """
        lengths = np.linalg.norm(rows[:, 4:], axis=1)
        rows = rows[np.isfinite(rows).all(axis=1) & (np.abs(lengths - 1) < QUATERNION_SLACK)]
        rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
        self.times, self.positions = rows[:, 0].copy(), rows[:, 1:4]
        self.turns = rows[:, 4:] / np.linalg.norm(rows[:, 4:], axis=1, keepdims=True)
        self.bounded = bounded
        steps = np.diff(self.times)
        # The lower median, so that a gap does not excuse itself among few steps.
        usual = np.sort(steps)[(len(steps) - 1) // 2] if len(steps) else 0
        gaps = np.flatnonzero(steps > max(_SHORTEST_GAP, _STEPS_IN_A_GAP * usual))
        self._starts = np.append(self.times[:1], self.times[gaps + 1]) - _SLACK
        self._ends = np.append(self.times[gaps], self.times[-1:]) + _SLACK

    @classmethod
    def of_sweeps(cls, times: np.ndarray, poses: np.ndarray) -> "Trajectory":
        """From a (4, 4) pose for each sweep."""
        return cls(np.column_stack([times, pose_rows(poses)]), bounded=False)

    def covers(self, start: np.ndarray | float, end: np.ndarray | float) -> np.ndarray:
        """Whether there are poses from `start` to `end`, with no gap among them."""
        if not len(self.times) or not self.bounded:
            return np.full(np.shape(start), len(self.times) > 0)
        stretch = np.searchsorted(self._starts, start, "right") - 1
        return (stretch >= 0) & (end <= self._ends[stretch])

    def at(self, times: np.ndarray) -> np.ndarray:
        """(K, 4, 4) poses. Outside the poses that it has, a bounded one holds the nearest."""
        after = np.searchsorted(self.times, times).clip(min(1, len(self.times) - 1), None)
        after = after.clip(None, len(self.times) - 1)
        before = np.maximum(after - 1, 0)
        step = self.times[after] - self.times[before]
        share = ((times - self.times[before]) / np.where(step > 0, step, np.inf))[:, None]
        if self.bounded:
            share = share.clip(0, 1)
        first, second = self.turns[before], self.turns[after]
        cosine = np.einsum("ij,ij->i", first, second)[:, None]
        half_turns = np.arccos(np.abs(cosine).clip(None, 1)) / np.pi
        turns = (1 - share) * np.sinc((1 - share) * half_turns) * first
        turns += share * np.sinc(share * half_turns) * np.where(cosine < 0, -second, second)
        start = self.positions[before]
        return pose_matrices(start + share * (self.positions[after] - start), turns)


def pose_matrices(positions: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """(K, 4, 4) from (K, 3) positions and (K, 4) quaternions x, y, z, w of any length."""
    x, y, z, w = (turns / np.linalg.norm(turns, axis=1, keepdims=True)).T
    rotation = [
        [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
        [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
        [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
    ]
    poses = np.zeros((len(turns), 4, 4))
    poses[:, :3, :3] = 2 * np.array(rotation).transpose(2, 0, 1)
    poses[:, :3, 3], poses[:, 3, 3] = positions, 1
    return poses


def pose_rows(poses: np.ndarray) -> np.ndarray:
    """(K, 7) x, y, z, qx, qy, qz, qw of (K, 4, 4) poses."""
    from scipy.spatial.transform import Rotation  # Slow to load, and tf does not need it.

    return np.column_stack([poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()])

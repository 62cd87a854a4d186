"""A pose that changes with time, interpolated between samples."""

import numpy as np

from pointwright.geometry.transforms import (
    normalise,
    transforms_from_quaternions,
    transforms_to_quaternions,
)

QUATERNION_SLACK = 0.1
"""By how much a quaternion's length may differ from 1."""
_TIME_SLACK = 2e-4
"""The seconds by which rounding may put a point outside the poses that were meant to cover it."""
_SHORTEST_GAP, _STEPS_IN_A_GAP = 1.0, 5
"""A step between poses is a gap if it is longer than both these seconds and these usual steps."""


class Trajectory:
    """Poses at times. Between them, positions are linear and rotations follow SLERP.

    Attributes:
        times, positions, quaternions: (N,) rising seconds, (N, 3) metres and (N, 4) x, y, z, w.
        bounded: whether it covers only the times between its poses. If not, it has one pose for
            each sweep, and the first and the last sweep go on at the speed of their neighbours.
    """

    def __init__(self, rows: np.ndarray, bounded: bool = True) -> None:
        """Take (N, 8) rows of time, x, y, z, qx, qy, qz, qw in any order, and drop invalid ones."""
        lengths = np.linalg.norm(rows[:, 4:], axis=1)
        rows = rows[np.isfinite(rows).all(axis=1) & (np.abs(lengths - 1) < QUATERNION_SLACK)]
        rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
        self.times, self.positions = rows[:, 0].copy(), rows[:, 1:4]
        self.quaternions = normalise(rows[:, 4:])
        self.bounded = bounded
        steps = np.diff(self.times)
        # The lower median, so that among few steps a gap is not taken for the usual step.
        usual = np.sort(steps)[(len(steps) - 1) // 2] if len(steps) else 0
        gaps = np.flatnonzero(steps > max(_SHORTEST_GAP, _STEPS_IN_A_GAP * usual))
        self._starts = np.append(self.times[:1], self.times[gaps + 1]) - _TIME_SLACK
        self._ends = np.append(self.times[gaps], self.times[-1:]) + _TIME_SLACK

    @classmethod
    def from_sweep_poses(cls, times: np.ndarray, poses: np.ndarray) -> "Trajectory":
        """Return the unbounded trajectory with one of (N, 4, 4) poses for each sweep."""
        return cls(to_pose_rows(times, poses), bounded=False)

    def covers(self, start: np.ndarray | float, end: np.ndarray | float) -> np.ndarray:
        """Return whether there are poses from `start` to `end`, with no gap among them."""
        if not len(self.times) or not self.bounded:
            return np.full(np.shape(start), len(self.times) > 0)
        stretch = np.searchsorted(self._starts, start, "right") - 1
        return (stretch >= 0) & (end <= self._ends[stretch])

    def interpolate(self, times: np.ndarray) -> np.ndarray:
        """Return the (K, 4, 4) poses at (K,) times. A bounded trajectory holds its end poses."""
        after = np.searchsorted(self.times, times).clip(min(1, len(self.times) - 1), None)
        after = after.clip(None, len(self.times) - 1)
        before = np.maximum(after - 1, 0)
        step = self.times[after] - self.times[before]
        share = ((times - self.times[before]) / np.where(step > 0, step, np.inf))[:, None]
        if self.bounded:
            share = share.clip(0, 1)
        # SLERP without its divisor, which normalising replaces. With sinc, an angle may be 0.
        first, second = self.quaternions[before], self.quaternions[after]
        cosine = np.einsum("ij,ij->i", first, second)[:, None]
        angle_by_pi = np.arccos(np.abs(cosine).clip(None, 1)) / np.pi
        quaternions = (1 - share) * np.sinc((1 - share) * angle_by_pi) * first
        quaternions += share * np.sinc(share * angle_by_pi) * np.where(cosine < 0, -second, second)
        start = self.positions[before]
        positions = start + share * (self.positions[after] - start)
        return transforms_from_quaternions(positions, quaternions)


def to_pose_rows(times: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Return the (K, 8) rows time, x, y, z, qx, qy, qz, qw of (K,) times and (K, 4, 4) poses."""
    return np.column_stack([times, transforms_to_quaternions(poses)])

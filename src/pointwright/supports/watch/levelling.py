"""Finding which way is up for a sensor that has no pose and no IMU.

The model has only seen upright faces, and is sure of a support's parts only in those. So it is
shown the sweep turned in many ways. Once supports have been fitted, their seam says the rest.
"""

from collections.abc import Callable

import numpy as np

from pointwright.geometry.sampling import voxel_downsample
from pointwright.geometry.transforms import levelling_transform
from pointwright.supports.points import OTHER, UP

PartLabeller = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Takes (N, 3) upright points, and returns their (N,) parts and the confidence in each."""

_TRIALS = 32  # Every direction is then within about 25 degrees of one, which the model tolerates.
_VOXEL_M, _REACH_M = 0.07, 8.0
_SURE = 0.9
_RETRY_SECONDS = (2, 60)  # While no support is found, the wait between two searches doubles.
# Few seams dip more steeply towards the coal, or along the face.
_MAX_DIPS_RAD = np.radians([15, 30])


class UpGuess:
    """The best guess at up, in the reference frame.

    Attributes:
        up: (3,) that guess. It is the frame's z unless the scene contradicts that.
    """

    def __init__(self) -> None:
        self.up = UP
        self._due_at, self._wait = -np.inf, float(_RETRY_SECONDS[0])

    def search(self, xyz: np.ndarray, label: PartLabeller, clock: float) -> None:
        """Try the directions on (N, 3) points around the sensor, unless fits confirm the guess."""
        if clock < self._due_at:
            return
        xyz = voxel_downsample(xyz[np.linalg.norm(xyz, axis=1) < _REACH_M], _VOXEL_M)
        if len(xyz):
            # The first time, a level sensor is spared the long search.
            is_first, axes = self._due_at == -np.inf, np.vstack([np.eye(3), -np.eye(3)])
            if not (is_first and _choose_up(xyz, axes, label) @ UP > 0):
                self.up = _choose_up(xyz, np.vstack([UP, _spread_directions(_TRIALS)]), label)
        self._due_at, self._wait = clock + self._wait, min(2 * self._wait, _RETRY_SECONDS[1])

    def confirm(self, seam_axes: np.ndarray, clock: float) -> None:
        """Take the (3, 3) frame of the seam from a fit that found supports."""
        self.up = UP if could_be_level(seam_axes) else seam_axes[2]
        self._wait = _RETRY_SECONDS[0]
        self._due_at = clock + _RETRY_SECONDS[1]


def could_be_level(seam_axes: np.ndarray) -> bool:
    """Return whether z could be up in a frame in which the seam has these (3, 3) axes."""
    return bool(seam_axes[2, 2] > 0 and (np.abs(seam_axes[:2, 2]) < np.sin(_MAX_DIPS_RAD)).all())


def _choose_up(xyz: np.ndarray, trials: np.ndarray, label: PartLabeller) -> np.ndarray:
    """Return that of the (T, 3) trials with the most sure points of supports to each unsure one."""
    scores = []
    for up in trials:
        parts, confidence = label(xyz @ levelling_transform(up)[:3, :3].T)
        is_sure = confidence > _SURE
        scores.append(np.sum(is_sure & (parts != OTHER)) / (1 + np.sum(~is_sure)))
    return trials[np.argmax(scores)]


def _spread_directions(count: int) -> np.ndarray:
    """Return (count, 3) unit vectors on a Fibonacci spiral."""
    steps = np.arange(count) + 0.5
    z, turns = 1 - 2 * steps / count, np.pi * (3 - np.sqrt(5)) * steps
    return np.column_stack([*(np.sqrt(1 - z**2) * [np.cos(turns), np.sin(turns)]), z])

"""From a sighting to a network's input, in a frame that comes from the sighting alone.

The frame lies along the object's footprint, and is mirrored so that the sensor always looks
from the same quadrant. Turning or moving the object with its sensor therefore changes nothing.
"""

from typing import NamedTuple

import numpy as np

from pointwright.complete.sighting import Sighting, ghosts, strays
from pointwright.complete.spec import EARLIER_FRAMES, CompleteSpec
from pointwright.geometry.farthest import farthest_points
from pointwright.geometry.footprint import footprint_heading, turn_about_z
from pointwright.geometry.sampling import some_rows
from pointwright.geometry.voxels import bounds

POINT_COLUMNS = 5
VIEW_COLUMNS = 5
MOST_KEPT = 4096
"""Points of a sighting that are used. More add nothing at the result's resolution."""
# No sensor resolves an object from this many times its size: the origin is a map's.
_FARTHEST_SENSOR = 2000


class Frame(NamedTuple):
    """The network's coordinates, in which the seen points' box is centred, of diagonal 1."""

    origin: np.ndarray
    axes: np.ndarray
    """(3, 3) with an axis a column. They may be left-handed."""
    scale: float

    def inward(self, xyz: np.ndarray) -> np.ndarray:
        """(N, 3) float32 in the network's coordinates."""
        return ((xyz - self.origin) @ (self.axes / self.scale)).astype(np.float32)

    def outward(self, xyz: np.ndarray) -> np.ndarray:
        """(N, 3) float64 in the sighting's coordinates."""
        return xyz @ (self.axes.T * self.scale) + self.origin


class Input(NamedTuple):
    """One object, ready for a network."""

    points: np.ndarray
    """(P, 5) float32 position, intensity and age. Any first few are spread evenly."""
    view: np.ndarray
    """(5,) float32: the direction of the sensor and its nearness, or zeros; and the sparsity."""
    frame: Frame
    kept: np.ndarray
    """The rows of the sighting that were used."""
    ignored: int
    """How many points were taken for ghosts or strays."""

    @property
    def has_viewpoint(self) -> bool:
        return bool(self.view[:3].any())


def network_input(sighting: Sighting, spec: CompleteSpec) -> Input:
    """Clean, thin and normalise one or more points."""
    believed = np.flatnonzero(~ghosts(sighting.intensity))
    rows = believed[some_rows(len(believed), MOST_KEPT)] if len(believed) > MOST_KEPT else believed
    xyz = sighting.xyz[rows]
    ranges = np.square(xyz - sighting.sensor).sum(axis=1)
    middle = xyz[np.argpartition(ranges, len(xyz) // 2)[len(xyz) // 2]]  # Not a stray.
    sight = middle - sighting.sensor
    facing = turn_about_z(np.arctan2(sight[1], sight[0]))
    local = (xyz - middle) @ facing
    apart = strays(local)
    ignored = len(sighting.xyz) - round(len(believed) * (1 - apart.mean()))
    rows, local = rows[~apart], local[~apart]

    intensity = sighting.intensity[rows] * ("intensity" in spec.inputs)
    age = sighting.age[rows] / EARLIER_FRAMES * ("frames" in spec.inputs)
    points = _cell_means(np.column_stack([local, intensity, age]), spec.points)
    frame, viewpoint = _frame(points[:, :3], (sighting.sensor - middle) @ facing)
    points[:, :3] = frame.inward(points[:, :3])
    return Input(
        np.resize(points, (spec.points, POINT_COLUMNS)).astype(np.float32),
        np.array([*viewpoint, np.log(MOST_KEPT / len(rows)) / 3], np.float32),
        Frame(facing @ frame.origin + middle, facing @ frame.axes, frame.scale),
        rows,
        ignored,
    )


def _cell_means(table: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` means of rows that lie together, which have less noise than any one row."""
    _, cells = farthest_points(table[:, :3].astype(np.float32), count)
    sums = np.column_stack([np.bincount(cells, column) for column in table.T])
    return sums / np.bincount(cells)[:, None]


def _frame(xyz: np.ndarray, sensor: np.ndarray) -> tuple[Frame, np.ndarray]:
    axes = turn_about_z(footprint_heading(xyz.astype(np.float32)))
    low, high = bounds(xyz @ axes)
    centre, scale = (low + high) / 2, float(np.linalg.norm(high - low)) or 1.0
    towards = sensor @ axes - centre
    distance = np.linalg.norm(towards) / scale
    known = 0.6 < distance < _FARTHEST_SENSOR
    if not known:  # Points crowd on the side that was seen.
        towards = xyz.mean(axis=0) @ axes - centre
    mirror = np.array([*np.where(towards[:2] > 0, -1, 1), 1])
    viewpoint = np.array([*(towards * mirror / scale), 1]) / distance if known else np.zeros(4)
    return Frame(axes @ centre, axes * mirror, scale), viewpoint

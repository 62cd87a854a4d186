"""From a sighting to a network's input, in a frame that comes from the sighting alone.

The frame lies along the object's footprint, and is mirrored so that the sensor always looks
from the same quadrant. Turning or moving the object with its sensor therefore changes nothing.

TODO merged: From a sighting to a whole shape, through a predictor that takes and returns arrays.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointwright.complete.partial import PartialCloud, find_ghosts, find_strays
from pointwright.complete.result import CompletedShape, UprightBox, merge_measured_points
from pointwright.complete.spec import EARLIER_FRAMES, CompleteSpec
from pointwright.geometry.boxes import bounds, footprint_heading
from pointwright.geometry.sampling import subsample_indices
from pointwright.geometry.spatial_sampling import farthest_point_sample
from pointwright.geometry.transforms import rotation_about_z
from pointwright.learn.model_file import check_output

POINT_COLUMNS = 5
VIEW_COLUMNS = 5
MAX_INPUT_POINTS = 4096
"""Points of a sighting that are used. More add nothing at the result's resolution."""
# No sensor resolves an object from this many times its size: the origin is a map's.
_FARTHEST_SENSOR = 2000


class NetworkFrame(NamedTuple):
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


class NetworkInput(NamedTuple):
    """One object, ready for a network."""

    points: np.ndarray
    """(P, 5) float32 position, intensity and age. Any first few are spread evenly."""
    view: np.ndarray
    """(5,) float32: the direction of the sensor and its nearness, or zeros; and the sparsity."""
    frame: NetworkFrame
    kept: np.ndarray
    """The rows of the sighting that were used."""
    ignored: int
    """How many points were taken for ghosts or strays."""

    @property
    def has_viewpoint(self) -> bool:
        return bool(self.view[:3].any())


def prepare_input(sighting: PartialCloud, spec: CompleteSpec) -> NetworkInput:
    """Clean, thin and normalise one or more points."""
    believed = np.flatnonzero(~find_ghosts(sighting.intensity))
    rows = (
        believed[subsample_indices(len(believed), MAX_INPUT_POINTS)]
        if len(believed) > MAX_INPUT_POINTS
        else believed
    )
    xyz = sighting.xyz[rows]
    ranges = np.square(xyz - sighting.sensor).sum(axis=1)
    middle = xyz[np.argpartition(ranges, len(xyz) // 2)[len(xyz) // 2]]  # Not a stray.
    sight = middle - sighting.sensor
    facing = rotation_about_z(np.arctan2(sight[1], sight[0]))
    local = (xyz - middle) @ facing
    apart = find_strays(local)
    ignored = len(sighting.xyz) - round(len(believed) * (1 - apart.mean()))
    rows, local = rows[~apart], local[~apart]

    intensity = sighting.intensity[rows] * ("intensity" in spec.inputs)
    age = sighting.age[rows] / EARLIER_FRAMES * ("frames" in spec.inputs)
    points = _cell_means(np.column_stack([local, intensity, age]), spec.points)
    frame, viewpoint = _frame(points[:, :3], (sighting.sensor - middle) @ facing)
    points[:, :3] = frame.inward(points[:, :3])
    return NetworkInput(
        np.resize(points, (spec.points, POINT_COLUMNS)).astype(np.float32),
        np.array([*viewpoint, np.log(MAX_INPUT_POINTS / len(rows)) / 3], np.float32),
        NetworkFrame(facing @ frame.origin + middle, facing @ frame.axes, frame.scale),
        rows,
        ignored,
    )


def _cell_means(table: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` means of rows that lie together, which have less noise than any one row."""
    _, cells = farthest_point_sample(table[:, :3].astype(np.float32), count)
    sums = np.column_stack([np.bincount(cells, column) for column in table.T])
    return sums / np.bincount(cells)[:, None]


def _frame(xyz: np.ndarray, sensor: np.ndarray) -> tuple[NetworkFrame, np.ndarray]:
    axes = rotation_about_z(footprint_heading(xyz.astype(np.float32)))
    low, high = bounds(xyz @ axes)
    centre, scale = (low + high) / 2, float(np.linalg.norm(high - low)) or 1.0
    towards = sensor @ axes - centre
    distance = np.linalg.norm(towards) / scale
    known = 0.6 < distance < _FARTHEST_SENSOR
    if not known:  # Points crowd on the side that was seen.
        towards = xyz.mean(axis=0) @ axes - centre
    mirror = np.array([*np.where(towards[:2] > 0, -1, 1), 1])
    viewpoint = np.array([*(towards * mirror / scale), 1]) / distance if known else np.zeros(4)
    return NetworkFrame(axes @ centre, axes * mirror, scale), viewpoint


class ShapePrediction(NamedTuple):
    """A network's output, in its own coordinates. PCN gives the points alone."""

    xyz: np.ndarray
    """(16384, 3)."""
    normals: np.ndarray | None = None
    box: np.ndarray | None = None
    """(2, 3) lowest and highest corners."""
    error: np.ndarray | None = None
    """The expected CD-L1 as a share of the diagonal: one number."""


CompletePredictor = Callable[[np.ndarray, np.ndarray], ShapePrediction]
"""Takes the `points` and the `view` of an `Input`."""


class InferredShape(NamedTuple):
    shape: CompletedShape
    error: float | None
    ignored: int
    has_viewpoint: bool


def infer_shape(
    seen: PartialCloud, spec: CompleteSpec, predictor: CompletePredictor
) -> InferredShape:
    """What the network makes of a sighting, in the sighting's frame."""
    given = prepare_input(seen, spec)
    frame, predicted = given.frame, predictor(given.points, given.view)
    for output in predicted:
        if output is not None:
            check_output(output)
    corners = bounds(predicted.xyz) if predicted.box is None else predicted.box
    box = UprightBox.around(frame.outward(corners), np.arctan2(frame.axes[1, 0], frame.axes[0, 0]))
    normals = None if predicted.normals is None else predicted.normals @ np.float32(frame.axes.T)
    shape = merge_measured_points(frame.outward(predicted.xyz), normals, box, seen.xyz[given.kept])
    error = None if predicted.error is None else float(predicted.error)
    return InferredShape(shape, error, given.ignored, given.has_viewpoint)

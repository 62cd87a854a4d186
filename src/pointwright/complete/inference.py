"""Running a network on one partial cloud: normalising its input, and placing its output.

The network's frame comes from the partial cloud alone. It lies along the object's footprint, and
is mirrored so that the sensor always looks from the same quadrant. Rotating, moving or scaling the
object with its sensor therefore does not change the network's input.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointwright.complete.free_space import FreeSpaceEvidence, constrain_shape, find_free_space
from pointwright.complete.partial import PartialCloud, find_ghosts, find_strays
from pointwright.complete.result import CompletedShape, UprightBox, merge_measured_points
from pointwright.complete.spec import EARLIER_FRAMES, CompleteSpec
from pointwright.geometry.boxes import bounds, footprint_heading
from pointwright.geometry.sampling import random_subsample
from pointwright.geometry.spatial_sampling import farthest_point_sample
from pointwright.geometry.transforms import rotation_about_z
from pointwright.learn.model_file import check_output

POINT_COLUMNS = 5
VIEW_COLUMNS = 5
MAX_INPUT_POINTS = 4096
"""The most measured points that are used. More would add nothing at the result's resolution."""

# The sensor's position is used only between these distances, in diagonals of the object. A nearer
# one is inside the object, which was centred. A farther one is the origin of a map.
_MIN_SENSOR_DISTANCE = 0.6
_MAX_SENSOR_DISTANCE = 2000


class NetworkFrame(NamedTuple):
    """The network's coordinates, in which the measured points' box is centred, with diagonal 1."""

    origin: np.ndarray
    axes: np.ndarray
    """(3, 3) with one axis in each column. They may be left-handed."""
    scale: float

    def to_network(self, xyz: np.ndarray) -> np.ndarray:
        """Return (N, 3) points of the partial cloud in the network's coordinates, as float32."""
        return ((xyz - self.origin) @ (self.axes / self.scale)).astype(np.float32)

    def from_network(self, xyz: np.ndarray) -> np.ndarray:
        """Return (N, 3) points of the network in the partial cloud's coordinates, as float64."""
        return xyz @ (self.axes.T * self.scale) + self.origin


class NetworkInput(NamedTuple):
    """One object, ready for a network."""

    points: np.ndarray
    """(P, 5) float32 position, intensity and age, in the order of farthest-point sampling."""
    view: np.ndarray
    """(5,) float32: the sensor's direction and inverse distance, or zeros; then the sparsity."""
    frame: NetworkFrame
    kept: np.ndarray
    """The rows of the partial cloud that were used."""
    ignored: int
    """How many points were taken for ghosts or strays."""


class ShapePrediction(NamedTuple):
    """A network's output, in its own coordinates. A network may give the points alone."""

    xyz: np.ndarray
    """(16384, 3)."""
    normals: np.ndarray | None = None
    """(16384, 3)."""
    box: np.ndarray | None = None
    """(2, 3) lowest and highest corners."""
    error: np.ndarray | None = None
    """One number: the expected CD-L1, as a share of the diagonal."""


CompletePredictor = Callable[[np.ndarray, np.ndarray], ShapePrediction]
"""Runs a network on the `points` and the `view` of a `NetworkInput`."""


class InferredShape(NamedTuple):
    """The network's result for one object, in the coordinates of its partial cloud."""

    shape: CompletedShape
    error: float | None
    """The expected CD-L1 as a share of the diagonal, if the network predicts it."""
    ignored: int
    """How many points were taken for ghosts or strays."""
    sensor_used: bool
    evidence: FreeSpaceEvidence
    """How well the network's own points agreed with the rays."""


def infer_shape(
    partial: PartialCloud, spec: CompleteSpec, predictor: CompletePredictor
) -> InferredShape:
    """Return the shape that the network predicts, with the measured points merged into it."""
    inputs = prepare_input(partial, spec)
    frame, predicted = inputs.frame, predictor(inputs.points, inputs.view)
    for output in predicted:
        if output is not None:
            check_output(output)
    corners = bounds(predicted.xyz) if predicted.box is None else predicted.box
    heading = np.arctan2(frame.axes[1, 0], frame.axes[0, 0])
    box = UprightBox.around(frame.from_network(corners), heading)
    xyz = frame.from_network(predicted.xyz)
    normals = None if predicted.normals is None else predicted.normals @ np.float32(frame.axes.T)
    shape = merge_measured_points(xyz, normals, box, partial.xyz[inputs.kept])
    scene, evidence = partial.surroundings, FreeSpaceEvidence()
    if scene or inputs.view[:3].any():
        space, floor = find_free_space(partial), scene.floor if scene else None
        xyz, evidence = constrain_shape(
            shape.xyz, shape.normals, shape.measured_count, space, floor
        )
        if scene:
            shape = shape._replace(xyz=xyz)
    return InferredShape(
        shape=shape,
        evidence=evidence,
        error=None if predicted.error is None else float(predicted.error),
        ignored=inputs.ignored,
        sensor_used=bool(inputs.view[:3].any()),
    )


def prepare_input(partial: PartialCloud, spec: CompleteSpec) -> NetworkInput:
    """Remove ghosts and strays from one or more points, then downsample and normalise them."""
    real = np.flatnonzero(~find_ghosts(partial.intensity))
    rows = random_subsample(real, MAX_INPUT_POINTS) if len(real) > MAX_INPUT_POINTS else real
    xyz = partial.xyz[rows]
    # The point at the median range is sure to be no stray.
    ranges = np.square(xyz - partial.sensor).sum(axis=1)
    middle = xyz[np.argpartition(ranges, len(xyz) // 2)[len(xyz) // 2]]
    direction = middle - partial.sensor
    facing = rotation_about_z(np.arctan2(direction[1], direction[0]))
    local = (xyz - middle) @ facing
    strays = find_strays(local)
    ignored = len(partial.xyz) - round(len(real) * (1 - strays.mean()))
    rows, local = rows[~strays], local[~strays]

    zeros = np.zeros(len(rows))
    intensity = partial.intensity[rows] if "intensity" in spec.inputs else zeros
    age = partial.age[rows] / EARLIER_FRAMES if "frames" in spec.inputs else zeros
    points = _downsample_by_averaging(np.column_stack([local, intensity, age]), spec.points)
    frame, viewpoint = _choose_frame(points[:, :3], (partial.sensor - middle) @ facing)
    points[:, :3] = frame.to_network(points[:, :3])
    sparsity = np.log(MAX_INPUT_POINTS / len(rows)) / 3
    return NetworkInput(
        points=np.resize(points, (spec.points, POINT_COLUMNS)).astype(np.float32),
        view=np.array([*viewpoint, sparsity], np.float32),
        frame=NetworkFrame(facing @ frame.origin + middle, facing @ frame.axes, frame.scale),
        kept=rows,
        ignored=ignored,
    )


def _downsample_by_averaging(table: np.ndarray, count: int) -> np.ndarray:
    """Return the mean row around each of up to `count` farthest points. Means have less noise."""
    _, cells = farthest_point_sample(table[:, :3].astype(np.float32), count)
    sums = np.column_stack([np.bincount(cells, column) for column in table.T])
    return sums / np.bincount(cells)[:, None]


def _choose_frame(xyz: np.ndarray, sensor: np.ndarray) -> tuple[NetworkFrame, np.ndarray]:
    """Return the network's frame for (N, 3) points, and the first four numbers of the `view`."""
    axes = rotation_about_z(footprint_heading(xyz.astype(np.float32)))
    low, high = bounds(xyz @ axes)
    centre, scale = (low + high) / 2, float(np.linalg.norm(high - low)) or 1.0
    to_sensor = sensor @ axes - centre
    distance = np.linalg.norm(to_sensor) / scale
    usable = _MIN_SENSOR_DISTANCE < distance < _MAX_SENSOR_DISTANCE
    if not usable:  # The points are densest on the side that faced the sensor.
        to_sensor = xyz.mean(axis=0) @ axes - centre
    mirror = np.array([*np.where(to_sensor[:2] > 0, -1, 1), 1])
    viewpoint = np.array([*(to_sensor * mirror / scale), 1]) / distance if usable else np.zeros(4)
    return NetworkFrame(axes @ centre, axes * mirror, scale), viewpoint

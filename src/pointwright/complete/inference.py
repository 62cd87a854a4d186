"""Running a network on one partial cloud: normalising its input, and placing its output.

The network's frame comes from the partial cloud alone. It lies along the object's footprint, and
is mirrored so that the sensor always looks from the same quadrant. Rotating, moving or scaling the
object with its sensor therefore does not change the network's input.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointwright.complete.depth_image import IMAGE_PIXELS, draw_depth_image
from pointwright.complete.free_space import FreeSpaceEvidence, constrain_shape, find_free_space
from pointwright.complete.partial import PartialCloud, find_ghosts, find_strays, view_axes
from pointwright.complete.result import CompletedShape, UprightBox, merge_measured_points
from pointwright.complete.spec import EARLIER_FRAMES, CompleteSpec
from pointwright.complete.tilt import find_natural_up
from pointwright.geometry.boxes import bounds, footprint_heading
from pointwright.geometry.sampling import random_subsample
from pointwright.geometry.spatial_sampling import farthest_point_sample
from pointwright.geometry.transforms import levelling_transform, rotation_about_z
from pointwright.learn.model_file import check_output

INPUT_NAMES = ("points", "view", "image", "context")
POINT_COLUMNS = 5
VIEW_COLUMNS = 5
MAX_INPUT_POINTS = 4096
"""The most measured points that are used. More would add nothing at the result's resolution."""

# The sensor's position is used only between these distances, in diagonals of the object. A nearer
# one is inside the object, which was centred. A farther one is the origin of a map.
_MIN_SENSOR_DISTANCE = 0.6
_MAX_SENSOR_DISTANCE = 2000
_LOWEST_FLOOR = -2.0  # In diagonals. A lower floor tells nothing more.
_MIN_TILT_POINTS = 50
_TURNED_ERROR_RATIO = 0.9  # Most scans are level, so a turned object must be clearly better.
_BOX_STRIDE = 16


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

    arrays: tuple[np.ndarray, ...]
    """The network's float32 arguments. The last two are only for one that reads free space.

    - `points`: (P, 5) position, intensity and age, in the order of farthest-point sampling.
    - `view`: (5,) the sensor's direction and inverse distance, or zeros; then the sparsity.
    - `image`: (2304, 3), from `draw_depth_image`.
    - `context`: (13,) the image's axes ahead, left and up; 1 if a floor is known; its height;
      1 if the image shows anything else; and 1 if z is the scan's own up.
    """
    frame: NetworkFrame
    kept: np.ndarray
    """The rows of the partial cloud that were used."""
    ignored: int
    """How many points were taken for ghosts or strays."""

    @property
    def points(self) -> np.ndarray:
        return self.arrays[0]

    @property
    def view(self) -> np.ndarray:
        return self.arrays[1]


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


CompletePredictor = Callable[..., ShapePrediction]
"""Runs a network on the `arrays` of a `NetworkInput`."""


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
    """Return the shape that the network predicts, with the measured points merged into it.

    In a scene, the inferred points are then moved out of free space. Those of a lone object are
    only compared with it, since its sensor's position is often a guess.
    """
    inputs, predicted = _predict_best_way_up(partial, spec, predictor)
    frame, scene, sensor_used = inputs.frame, partial.surroundings, bool(inputs.view[:3].any())
    xyz = frame.from_network(predicted.xyz)
    normals = None if predicted.normals is None else predicted.normals @ np.float32(frame.axes.T)
    corners = bounds(predicted.xyz) if predicted.box is None else predicted.box
    box = _build_box(corners, predicted.xyz, frame)
    shape = merge_measured_points(xyz, normals, box, partial.xyz[inputs.kept])
    evidence = FreeSpaceEvidence()
    if scene or sensor_used:
        space, floor = find_free_space(partial), scene.floor if scene else None
        xyz, evidence = constrain_shape(
            shape.xyz, shape.normals, shape.measured_count, space, floor
        )
    if scene:
        left = frame.to_network(xyz)
        shape = shape._replace(xyz=xyz, box=_build_box(corners.clip(*bounds(left)), left, frame))
    error = None if predicted.error is None else float(predicted.error)
    return InferredShape(shape, error, inputs.ignored, sensor_used, evidence)


def _predict_best_way_up(
    partial: PartialCloud, spec: CompleteSpec, predictor: CompletePredictor
) -> tuple[NetworkInput, ShapePrediction]:
    """Run the network with z up. A lone object that looks tilted is also tried on its own axes."""

    def predict(inputs: NetworkInput) -> ShapePrediction:
        predicted = predictor(*inputs.arrays)
        for output in predicted:
            if output is not None:
                check_output(output)
        return predicted

    inputs = prepare_input(partial, spec)
    predicted = predict(inputs)
    if predicted.error is None or (turned := prepare_turned_input(partial, spec, inputs)) is None:
        return inputs, predicted
    other = predict(turned)
    is_better = other.error is not None and other.error < _TURNED_ERROR_RATIO * predicted.error
    return (turned, other) if is_better else (inputs, predicted)


def _build_box(corners: np.ndarray, xyz: np.ndarray, frame: NetworkFrame) -> UprightBox:
    """Return the upright box with the network's `corners`, or around its `xyz` if it was tilted."""
    if frame.axes[2, 2] > 1 - 1e-9:
        heading = np.arctan2(frame.axes[1, 0], frame.axes[0, 0])
        return UprightBox.around(frame.from_network(corners), heading)
    offsets = (xyz[::_BOX_STRIDE] @ frame.axes.T).astype(np.float32)
    return UprightBox.around(frame.from_network(xyz), footprint_heading(offsets))


def prepare_input(
    partial: PartialCloud, spec: CompleteSpec, up: np.ndarray | None = None
) -> NetworkInput:
    """Remove ghosts and strays from one or more points, then downsample and normalise them.

    `up` is a (3,) direction that the network is to take for up, in place of z.
    """
    real = np.flatnonzero(~find_ghosts(partial.intensity))
    rows = random_subsample(real, MAX_INPUT_POINTS) if len(real) > MAX_INPUT_POINTS else real
    xyz = partial.xyz[rows]
    # The point at the median range is sure to be no stray.
    ranges = np.square(xyz - partial.sensor).sum(axis=1)
    middle = xyz[np.argpartition(ranges, len(xyz) // 2)[len(xyz) // 2]]
    level = np.eye(3) if up is None else levelling_transform(up)[:3, :3].T
    direction = (middle - partial.sensor) @ level
    facing = level @ rotation_about_z(np.arctan2(direction[1], direction[0]))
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
    frame = NetworkFrame(facing @ frame.origin + middle, facing @ frame.axes, frame.scale)
    view = np.array([*viewpoint, np.log(MAX_INPUT_POINTS / len(rows)) / 3], np.float32)
    arrays = [np.resize(points, (spec.points, POINT_COLUMNS)).astype(np.float32), view]
    if spec.network.free_space:
        arrays += _describe_surroundings(partial, partial.xyz[rows], frame, viewpoint, up is None)
    return NetworkInput(tuple(arrays), frame, rows, ignored)


def prepare_turned_input(
    partial: PartialCloud, spec: CompleteSpec, upright: NetworkInput
) -> NetworkInput | None:
    """Return the input of a lone object on its own axes, or None if z is to be trusted."""
    if partial.surroundings or not spec.network.free_space or len(upright.kept) < _MIN_TILT_POINTS:
        return None
    xyz = upright.points[: len(upright.kept), :3]
    up = find_natural_up(xyz, upright.view[:3] if upright.view[:3].any() else xyz.mean(axis=0))
    return None if up is None else prepare_input(partial, spec, upright.frame.axes @ up)


def _describe_surroundings(
    partial: PartialCloud,
    own: np.ndarray,
    frame: NetworkFrame,
    viewpoint: np.ndarray,
    is_upright: bool,
) -> list[np.ndarray]:
    """Return the `image` and the `context` of a `NetworkInput`."""
    axes, image = np.zeros((3, 3)), np.zeros((IMAGE_PIXELS**2, 3), np.float32)
    if viewpoint.any():
        axes = view_axes(-viewpoint[:3])
        image = draw_depth_image(partial, own, frame.origin, frame.scale * axes[1:] @ frame.axes.T)
    floor = partial.surroundings.floor if partial.surroundings else None
    height = 0 if floor is None else max((floor - frame.origin[2]) / frame.scale, _LOWEST_FLOOR)
    flags = [floor is not None, height, image[:, 1].any(), is_upright]
    return [image, np.array([*axes.ravel(), *flags], np.float32)]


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

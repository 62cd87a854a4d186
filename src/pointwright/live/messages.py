"""Building ROS 2's standard messages: poses, markers and diagnostics."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rosbags.typesys import get_types_from_msg

from pointwright.geometry.transforms import transforms_to_quaternions
from pointwright.sensor.drivers import ros

CLOUD = ros.CLOUD
DETECTIONS = "vision_msgs/msg/Detection3DArray"
DIAGNOSTICS = "diagnostic_msgs/msg/DiagnosticArray"
MARKERS = "visualization_msgs/msg/MarkerArray"
POSES = "geometry_msgs/msg/PoseArray"

# vision_msgs 4, which came with Humble. rosbags does not have it.
_VISION_TYPES = {
    "BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": (
        "vision_msgs/ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose"
    ),
    "Detection3D": (
        "std_msgs/Header header\nvision_msgs/ObjectHypothesisWithPose[] results\n"
        "vision_msgs/BoundingBox3D bbox\nstring id"
    ),
    "Detection3DArray": "std_msgs/Header header\nvision_msgs/Detection3D[] detections",
}
_MARKER_KINDS = {
    "arrow": 0,
    "cube": 1,
    "sphere": 2,
    "cylinder": 3,
    "line_strip": 4,
    "line_list": 5,
    "points": 8,
    "text": 9,
    "triangle_list": 11,
}
_DELETE_ALL = 3
_LEVELS = ("ok", "warn", "error", "stale")
_NUMPY_TYPES = {"byte": "uint8", "char": "uint8"}


@cache
def load_types() -> Any:
    """Return rosbags' store of ROS 2's standard types, with those of vision_msgs added."""
    store = ros.load_typestore("cdr")
    for name, text in _VISION_TYPES.items():
        store.register(get_types_from_msg(text, f"vision_msgs/msg/{name}"))
    return store


def expand_type_name(name: str) -> str:
    """Return a name such as std_msgs/Header in full, as std_msgs/msg/Header."""
    package, *_, last = name.split("/")
    return f"{package}/msg/{last}"


def build(type_name: str, /, **values: Any) -> Any:
    """Return a message. Fields that are not given are zero or empty, or a unit quaternion."""
    definition = load_types().get_msgdef(expand_type_name(type_name))
    if definition.name == "geometry_msgs/msg/Quaternion":
        values.setdefault("w", 1.0)
    for name, (kind, detail) in definition.fields:
        if kind.name in ("ARRAY", "SEQUENCE"):
            (_, item), length = detail
            if name not in values:
                values[name] = [
                    _build_default(item) for _ in range(length * (kind.name == "ARRAY"))
                ]
            if not isinstance(item, str) and item[0] != "string":
                values[name] = np.asarray(values[name], _NUMPY_TYPES.get(item[0], item[0]))
        elif name not in values:
            values[name] = _build_default(detail)
    return definition.cls(**values)


def _build_default(detail: str | tuple[str, int]) -> Any:
    """Return the default of a nested type, given by its name, or of a primitive."""
    if isinstance(detail, str):
        return build(detail)
    return "" if detail[0] == "string" else 0


def build_point(xyz: ArrayLike) -> Any:
    """Return a `Point` from (3,) coordinates."""
    return ros.build_message("geometry_msgs/msg/Point", *np.asarray(xyz, float).tolist())


def build_vector(xyz: ArrayLike) -> Any:
    """Return a `Vector3` from (3,) numbers."""
    return ros.build_message("geometry_msgs/msg/Vector3", *np.asarray(xyz, float).tolist())


def build_pose(frame_from_thing: np.ndarray) -> Any:
    """Return the `Pose` of a (4, 4) transform."""
    row = transforms_to_quaternions(frame_from_thing[None])[0].tolist()
    orientation = ros.build_message("geometry_msgs/msg/Quaternion", *row[3:])
    return ros.build_message("geometry_msgs/msg/Pose", build_point(row[:3]), orientation)


def build_colour(colour: Sequence[float]) -> Any:
    """Return a `ColorRGBA` from red, green, blue and perhaps alpha, each from 0 to 1."""
    return ros.build_message("std_msgs/msg/ColorRGBA", *(*colour, 1.0)[:4])


def build_marker(
    header: Any,
    namespace: str,
    number: int,
    kind: str,
    pose: np.ndarray | None = None,
    size: ArrayLike = (1, 1, 1),
    colour: Sequence[float] = (1, 1, 1),
    points: Iterable[ArrayLike] = (),
    text: str = "",
) -> Any:
    """Return a `Marker` of a kind such as "cube", "line_list" or "text", at a (4, 4) pose."""
    return build(
        "visualization_msgs/Marker",
        header=header,
        ns=namespace,
        id=int(number),
        type=_MARKER_KINDS[kind],
        pose=build("geometry_msgs/Pose") if pose is None else build_pose(pose),
        scale=build_vector(size),
        color=build_colour(colour),
        points=[build_point(point) for point in points],
        text=text,
    )


def build_markers(header: Any, markers: Iterable[Any]) -> Any:
    """Return a `MarkerArray` that replaces all the earlier markers of its topic."""
    clear = build("visualization_msgs/Marker", header=header, action=_DELETE_ALL)
    return build(MARKERS, markers=[clear, *markers])


def build_status(
    name: str, level: str, message: str, values: Mapping[str, object], hardware_id: str = ""
) -> Any:
    """Return a `DiagnosticStatus` whose level is "ok", "warn", "error" or "stale"."""
    return build(
        "diagnostic_msgs/DiagnosticStatus",
        level=_LEVELS.index(level),
        name=name,
        message=message,
        hardware_id=hardware_id,
        values=[
            ros.build_message("diagnostic_msgs/msg/KeyValue", key, str(value))
            for key, value in values.items()
        ],
    )


def build_diagnostics(header: Any, statuses: Iterable[Any]) -> Any:
    """Return a `DiagnosticArray`."""
    return build(DIAGNOSTICS, header=header, status=list(statuses))

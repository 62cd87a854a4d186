"""The step that completes the objects of each sweep, and publishes their boxes and grasps."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.grasping.grasp import Grasp
from pointwright.complete.grasping.gripper import Gripper
from pointwright.complete.result import CompletedObject, Completion
from pointwright.live.messages import (
    CLOUD,
    DETECTIONS,
    DIAGNOSTICS,
    MARKERS,
    POSES,
    build,
    build_diagnostics,
    build_marker,
    build_markers,
    build_pose,
    build_status,
    build_vector,
)
from pointwright.live.step import LiveStep, LiveSweep, Messages
from pointwright.options import spell_flags
from pointwright.sensor.drivers import ros
from pointwright.sensor.sweep import with_positions

_RELIABLE_COLOUR, _DOUBTFUL_COLOUR = (0.0, 0.62, 0.45), (0.9, 0.62, 0.0)
_BOX_ALPHA, _RUNNER_UP_ALPHA = 0.35, 0.3
_GRASPS_DRAWN = 5
"""Of each object. More would hide it."""
_LINE_SHARE, _TEXT_SHARE = 0.015, 0.15
"""The width of lines by the gripper's opening, and the height of text by a box's diagonal."""


class _PlacedBox(NamedTuple):
    """An object, and the (4, 4) pose of its box in the sensor's frame."""

    described: CompletedObject
    pose: np.ndarray


class _PlacedGrasp(NamedTuple):
    """A grasp in the sensor's frame, and its rank among those of its object, from 1."""

    grasp: Grasp
    object_id: int
    rank: int


class ObjectStep(LiveStep):
    """Publishes the completed cloud, each object's box and status, the grasps, and markers."""

    result = "completed"

    def __init__(
        self,
        complete: Callable[[PointCloud], Completion],
        *,
        gripper: Gripper | None,
        may_level: bool,
        class_name: str,
        instances: str | None,
    ) -> None:
        """Take the function that completes a cloud.

        Args:
            gripper: the gripper that it plans for, or None if it plans no grasps.
            may_level: False if its options refer to the axes of the sensor's frame.
            class_name: what to call the objects.
            instances: the field of masks that it needs in a cloud, if any.
        """
        self._complete, self._gripper, self._may_level = complete, gripper, may_level
        self._class_name, self._instances = class_name, instances
        self._counts: Counter[str] = Counter()
        self.topics = {"": CLOUD, "boxes": DETECTIONS, "status": DIAGNOSTICS, "markers": MARKERS}
        if gripper:
            self.topics |= {"grasps": POSES, "grasp_details": DETECTIONS}

    def process(self, sweep: LiveSweep) -> Messages:
        cloud, sensor_from_cloud = self._choose_axes(sweep)
        completion = self._complete(cloud)
        boxes = [_place_box(one, sensor_from_cloud) for one in completion.objects]
        grasps = _place_grasps(completion.objects, sensor_from_cloud)
        # A planner cannot tell a doubtful pose from a sound one, so those are only drawn.
        offered = [one for one in grasps if one.grasp.reliable]
        self._counts.update(
            objects=len(boxes),
            unreliable=sum(not one.reliable for one in completion.objects),
            objects_left_out=completion.objects_left_out,
            grasps=len(offered),
            grasps_withheld=len(grasps) - len(offered),
        )

        header = sweep.header
        detections = [_build_box_detection(header, box, self._class_name) for box in boxes]
        messages = {"boxes": build(DETECTIONS, header=header, detections=detections)}
        markers = [marker for box in boxes for marker in _draw_box(header, box)]
        if gripper := self._gripper:
            details = [_build_grasp_detection(header, one, gripper) for one in offered]
            messages["grasps"] = build(POSES, header=header, poses=[d.bbox.center for d in details])
            messages["grasp_details"] = build(DETECTIONS, header=header, detections=details)
            drawn = (one for one in grasps if one.rank <= _GRASPS_DRAWN)
            markers += [_draw_grasp(header, one, gripper) for one in drawn]
        messages["status"] = build_diagnostics(header, map(_build_status, completion.objects))
        messages["markers"] = build_markers(header, markers)
        messages[""] = ros.encode_cloud(_rotate_cloud(completion, sensor_from_cloud), header)
        return messages

    def _choose_axes(self, sweep: LiveSweep) -> tuple[PointCloud, np.ndarray]:
        """Return the cloud to complete, and the (3, 3) rotation from its axes to the sensor's.

        A table still has the last word on which way is up, as tf is often only a guess for RViz.
        """
        if sweep.is_levelled and self._may_level:
            return sweep.upright, sweep.upright_from_sensor.T
        if not sweep.is_deskewed:
            return sweep.received, np.eye(3)
        xyz = sweep.upright.xyz @ sweep.upright_from_sensor
        return with_positions(sweep.upright, xyz), np.eye(3)

    def warm_up(self) -> None:
        """Complete a dome on a table, as a camera above it would see it."""
        x, y = np.mgrid[-0.2:0.2:100j, -0.2:0.2:100j].reshape(2, -1)
        height = np.sqrt(np.maximum(0.05**2 - x**2 - y**2, 0))
        fields = {self._instances: (height > 0).astype(np.int32)} if self._instances else {}
        self._complete(PointCloud(np.column_stack([x + 0.3, y, 1.5 * height - 0.6]), fields))

    def summarise(self) -> dict[str, Any]:
        """Return the totals over all sweeps."""
        names = "objects", "unreliable", "objects_left_out", "grasps", "grasps_withheld"
        return {name: self._counts[name] for name in names}


def _rotate_cloud(completion: Completion, rotation: np.ndarray) -> PointCloud:
    """Return the points and normals after a (3, 3) rotation."""
    fields = dict(completion.fields)
    if "nx" in fields:
        names = "nx", "ny", "nz"
        normals = rotation.astype(np.float32) @ np.array([fields[name] for name in names])
        fields.update(zip(names, normals, strict=True))
    return PointCloud(completion.xyz @ rotation.T, fields)


def _place_box(described: CompletedObject, rotation: np.ndarray) -> _PlacedBox:
    pose = np.eye(4)
    pose[:3] = rotation @ np.column_stack([described.box.axes.T, described.box.centre])
    return _PlacedBox(described, pose)


def _place_grasps(objects: list[CompletedObject], rotation: np.ndarray) -> list[_PlacedGrasp]:
    """Return the grasps of all objects after a rotation, best first."""
    grasps = [
        _PlacedGrasp(grasp.convert(rotation @ grasp.position, rotation, 1.0), one.id, rank)
        for one in objects
        for rank, grasp in enumerate(one.grasps, 1)
    ]
    return sorted(grasps, key=lambda one: -one.grasp.score)


def _build_detection(
    header: Any, name: str, class_id: str, score: float, pose: np.ndarray, size: Any
) -> Any:
    centre = build_pose(pose)
    result = build(
        "vision_msgs/ObjectHypothesisWithPose",
        hypothesis=build("vision_msgs/ObjectHypothesis", class_id=class_id, score=score),
        pose=build("geometry_msgs/PoseWithCovariance", pose=centre),
    )
    box = build("vision_msgs/BoundingBox3D", center=centre, size=build_vector(size))
    return build("vision_msgs/Detection3D", header=header, results=[result], bbox=box, id=name)


def _build_box_detection(header: Any, box: _PlacedBox, class_name: str) -> Any:
    one = box.described
    name, score = one.template or class_name, float(one.reliable)
    return _build_detection(header, str(one.id), name, score, box.pose, one.box.size)


def _build_grasp_detection(header: Any, placed: _PlacedGrasp, gripper: Gripper) -> Any:
    grasp, object_id, rank = placed
    size = gripper.finger_width, grasp.width, gripper.finger_length
    name = f"{object_id}/{rank}"
    return _build_detection(header, name, str(object_id), grasp.score, grasp.pose, size)


def _build_status(one: CompletedObject) -> Any:
    """Return whether an object is reliable, and why it is not or has no grasp."""
    values = {
        "points_seen": one.points_seen,
        "predicted_error": one.predicted_error and round(one.predicted_error, 4),
        "template": one.template,
        "instance": one.instance,
        "no_grasp_reason": one.no_grasp_reason,
    }
    level, text = ("ok", "reliable") if one.reliable else ("warn", f"unreliable: {one.reason}")
    known = {name: value for name, value in values.items() if value is not None}
    return build_status(str(one.id), level, spell_flags(text), known)


def _draw_box(header: Any, box: _PlacedBox) -> list[Any]:
    """Return the markers of an object's box, and of its number above it."""
    one, size = box.described, box.described.box.size
    colour = _RELIABLE_COLOUR if one.reliable else _DOUBTFUL_COLOUR
    letters = _TEXT_SHARE * float(np.linalg.norm(size))
    above = box.pose.copy()
    above[:3, 3] += (size[2] / 2 + letters) * box.pose[:3, 2]
    text = f"{one.id}{'' if one.reliable else '?'}"
    return [
        build_marker(header, "boxes", one.id, "cube", box.pose, size, (*colour, _BOX_ALPHA)),
        build_marker(header, "ids", one.id, "text", above, (0, 0, letters), colour, text=text),
    ]


def _draw_grasp(header: Any, placed: _PlacedGrasp, gripper: Gripper) -> Any:
    """Return the outline of the gripper, which is faint unless it is its object's best."""
    grasp, object_id, rank = placed
    colour = _RELIABLE_COLOUR if grasp.reliable else _DOUBTFUL_COLOUR
    return build_marker(
        header,
        "best_grasps" if rank == 1 else "other_grasps",
        object_id if rank == 1 else object_id * _GRASPS_DRAWN + rank,
        "line_list",
        size=(_LINE_SHARE * gripper.opening, 0, 0),
        colour=(*colour, 1.0 if rank == 1 else _RUNNER_UP_ALPHA),
        points=grasp.outline(gripper),
    )

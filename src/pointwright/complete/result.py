"""The results of a completion: each object's shape and box, and the cloud that holds them all."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.grasping.grasp import Grasp
from pointwright.complete.grasping.gripper import Gripper
from pointwright.complete.grasping.stored import store_grasps
from pointwright.complete.partial import ScanFrames
from pointwright.complete.spec import POINTS
from pointwright.geometry.boxes import bounds
from pointwright.geometry.mesh import Mesh
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.transforms import quaternion_from_rotation, rotation_about_z
from pointwright.io.formats import StrPath
from pointwright.io.units import record_units
from pointwright.valid import has_position

_GOLDEN_RATIO = (5**0.5 - 1) / 2
_NORMAL_STRIDE = 8  # A measured point takes the normal of the nearest of every 8th predicted one.


@dataclass(frozen=True)
class UprightBox:
    """An object's bounding box, which stands upright on the table or in the scan.

    Attributes:
        centre: (3,) its position.
        size: (3,) its length along the heading, its width and its height.
        heading_deg: the angle from x towards y, from -90 to 90 degrees, once the scan is level.
        axes: (3, 3) rows: the directions of its length, its width and its height.
        quaternion: (4,) x, y, z and w of the rotation from those axes to the scan's.
    """

    centre: np.ndarray
    size: np.ndarray
    heading_deg: float
    axes: np.ndarray
    quaternion: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "quaternion", quaternion_from_rotation(self.axes.T))

    @classmethod
    def around(cls, xyz: np.ndarray, heading: float) -> "UprightBox":
        """Return the smallest box around (N, 3) points that has this heading, in radians."""
        heading = (heading + np.pi / 2) % np.pi - np.pi / 2
        axes = rotation_about_z(heading)
        low, high = bounds(xyz @ axes)
        return cls(axes @ (low + high) / 2, high - low, float(np.degrees(heading)), axes.T)

    def __str__(self) -> str:
        size = " x ".join(f"{side:.3f}" for side in self.size)
        centre = ", ".join(f"{value:z.3f}" for value in self.centre)
        return f"{size} at ({centre}), heading {self.heading_deg:z.0f} deg"


@dataclass(frozen=True)
class SupportPlane:
    """The table or floor that a scan was levelled by.

    Attributes:
        point: (3,) in its middle.
        normal: (3,) the unit direction that is up.
    """

    point: np.ndarray
    normal: np.ndarray


class CompletedShape(NamedTuple):
    """One whole shape from a network or a template, in metres with z up."""

    xyz: np.ndarray
    """(16384, 3). The measured points come first."""
    normals: np.ndarray | None
    """(16384, 3) unit and outward, if the network gives them."""
    measured_count: int
    box: UprightBox

    @property
    def measured(self) -> np.ndarray:
        """The points that the sensor measured."""
        return self.xyz[: self.measured_count]


def merge_measured_points(
    xyz: np.ndarray, normals: np.ndarray | None, box: UprightBox, measured: np.ndarray
) -> CompletedShape:
    """Return a shape in which the (N, 3) `measured` points replace N of the predicted `xyz`."""
    # Stepping by the golden ratio removes rows evenly, whatever their order. The step is odd and
    # the count is a power of two, so no row comes twice.
    step = int(len(xyz) * _GOLDEN_RATIO) | 1
    kept = np.delete(np.arange(len(xyz)), np.arange(len(measured)) * step % len(xyz))
    if normals is not None:
        nearest = _NORMAL_STRIDE * k_nearest(xyz[::_NORMAL_STRIDE], measured, 1)[1][:, 0]
        normals = normals.take(np.concatenate([nearest, kept]), axis=0)
    merged = np.concatenate([measured, xyz.take(kept, axis=0)])
    return CompletedShape(merged, normals, len(measured), box)


@dataclass(frozen=True, repr=False)
class CompletedObject:
    """What is known about one completed object, apart from its points.

    Attributes:
        id: its `object_id` in the cloud, counted from 1.
        box: its bounding box.
        points_seen: how many measured points are in the result.
        points_ignored: how many measured points were taken for ghosts or strays.
        sensor_used: False if the points cannot have been seen from the sensor's position.
        predicted_error: the CD-L1 that the network expects, as a share of the diagonal. It is None
            for a template, and for a network that predicts no error.
        reliable: whether the result can be trusted.
        reason: why the network's own result was not trusted, or None.
        template: the name of the mesh that was fitted in its place, or None.
        template_distance_mm: the mean distance from the measured points to that mesh.
        instance: the number of its mask, if `instances` were given.
        grasps: those that were asked for, best first.
        no_grasp_reason: why there is none, or None.
    """

    id: int
    box: UprightBox
    points_seen: int
    points_ignored: int
    sensor_used: bool
    predicted_error: float | None
    reliable: bool
    reason: str | None
    template: str | None = None
    template_distance_mm: float | None = None
    instance: int | None = None
    grasps: list[Grasp] = field(default_factory=list)
    no_grasp_reason: str | None = None

    def __repr__(self) -> str:
        parts = [str(self.box), "reliable" if self.reliable else f"unreliable: {self.reason}"]
        if self.template:
            parts.insert(1, f"template {self.template}")
        return f"<CompletedObject {self.id}: {'; '.join(parts)}>"


class Completion(PointCloud):
    """A cloud with 16,384 points for each of `objects`, in the frame and units of the scan.

    The fields are `object_id`, `seen`, `reliable` and, from networks that give them,
    `predicted_error` and the outward normal `nx`, `ny`, `nz`.

    Attributes:
        objects: the box, the reliability and the grasps of each object.
        object_ids: (N,) for each row of the scan, the `id` of its object, or 0.
        is_scene: False if the scan was taken as one object.
        table: the table or floor, if one was found.
        objects_left_out: how many more objects were found than `max_objects` allows.
        unused_points: how many of the scan's rows had `no_position`, or were `withheld_or_noise`.
        metres_assumed: whether neither a CRS nor `units` gave the scan's unit.
    """

    def __init__(
        self,
        shapes: list[CompletedShape],
        objects: list[CompletedObject],
        frames: ScanFrames,
        object_ids: np.ndarray,
        *,
        table: np.ndarray | None,
        is_scene: bool,
        objects_left_out: int,
        gripper: Gripper | None,
    ) -> None:
        """Convert results from metres with z up to the coordinates of `frames.scan`."""
        scan, up = frames.scan, frames.scan_from_level[:, 2]
        self.objects = [_convert_object(one, frames) for one in objects]
        self.object_ids = np.zeros(len(scan), np.uint16)
        self.object_ids[frames.rows] = object_ids
        self.table = None if table is None else SupportPlane(frames.to_scan_coordinates(table), up)
        self.is_scene, self.objects_left_out = is_scene, objects_left_out
        self._coordinates = frames.coordinates
        with_position = int(np.count_nonzero(has_position(scan.xyz)))
        self.unused_points = {
            "withheld_or_noise": with_position - frames.latest_count,
            "no_position": len(scan) - with_position,
        }
        self.metres_assumed = frames.coordinates.assumes_metres(scan)
        xyz = np.concatenate([np.empty((0, 3)), *(shape.xyz for shape in shapes)])
        xyz = frames.to_scan_coordinates(xyz)
        fields = _build_fields(shapes, self.objects, frames)
        super().__init__(xyz, fields, crs=scan.crs, name=scan.name)
        record_units(self, frames.coordinates)
        if scan.single_precision:
            self.xyz, self.single_precision = xyz.astype(np.float32).astype(float), True
        if self.table or gripper:
            grasps = {one.id: one.grasps for one in self.objects}
            store_grasps(self, grasps, gripper or Gripper(), up, float(frames.metres_per_unit[0]))

    def meshes(self) -> dict[int, Mesh]:
        """Return a closed mesh of each object by its `id`, with `vertices` and `faces`."""
        from pointwright.complete.surfaces import build_meshes  # It needs an extra.

        return build_meshes(self)

    def write_meshes(self, path: StrPath) -> None:
        """Write those meshes as STL, OBJ or glTF, by the path's suffix. A file is replaced."""
        from pointwright.complete.mesh_files import write_meshes

        write_meshes(self, path, self._coordinates)

    def __repr__(self) -> str:
        unreliable = sum(not one.reliable for one in self.objects)
        return (
            f"Completion(objects={len(self.objects)}, unreliable={unreliable}, "
            f"points={len(self)}, fields={list(self.fields)})"
        )


def _build_fields(
    shapes: list[CompletedShape], objects: list[CompletedObject], frames: ScanFrames
) -> dict[str, np.ndarray]:
    """Return the fields of a `Completion`, with one value for each point."""
    seen = np.arange(POINTS) < np.array([shape.measured_count for shape in shapes])[:, None]
    fields: dict[str, np.ndarray] = {
        "object_id": np.array([one.id for one in objects], np.uint16).repeat(POINTS),
        "seen": seen.ravel().view(np.uint8),
        "reliable": np.array([one.reliable for one in objects], np.uint8).repeat(POINTS),
    }
    normals = [shape.normals for shape in shapes if shape.normals is not None]
    if normals and len(normals) == len(shapes):
        errors = [one.predicted_error for one in objects]
        fields["predicted_error"] = np.array(errors, np.float32).repeat(POINTS)
        in_scan_axes = np.float32(frames.scan_from_level) @ np.concatenate(normals).T
        fields.update(zip(("nx", "ny", "nz"), in_scan_axes, strict=True))
    return fields


def _convert_object(one: CompletedObject, frames: ScanFrames) -> CompletedObject:
    """Return the object with its box and its grasps in the scan's coordinates and units."""
    box, rotation, metres = one.box, frames.scan_from_level, frames.metres_per_unit
    centre = frames.to_scan_coordinates(box.centre)
    return replace(
        one,
        box=replace(box, centre=centre, size=box.size / metres, axes=box.axes @ rotation.T),
        grasps=[
            grasp.convert(frames.to_scan_coordinates(grasp.position), rotation, float(metres[0]))
            for grasp in one.grasps
        ],
    )

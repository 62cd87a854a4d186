"""Completed objects as one cloud."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.clouds import Frames
from pointwright.complete.shape import Box, Shape
from pointwright.complete.spec import POINTS
from pointwright.io.metres import state_units
from pointwright.valid import has_position


@dataclass(frozen=True)
class CompletedObject:
    """What is known of one object beside its points."""

    id: int
    box: Box
    points_seen: int
    """Measured points that are in the result."""
    points_ignored: int
    """Measured points that were taken for ghosts or strays."""
    sensor_used: bool
    """False where the sensor's place lies inside the object or very far from it."""
    predicted_error: float | None
    """The CD-L1 that the network expects of itself, as a share of the diagonal."""
    reliable: bool
    reason: str | None
    """Why the network's result was not trusted."""
    template: str | None = None
    """The mesh that was fitted in its place."""
    template_distance_mm: float | None = None
    """From the seen points to that mesh, on average."""


class Completion(PointCloud):
    """16,384 points for each of `objects`, in the frame and units of the scan.

    The fields are `object_id`, `seen`, `reliable` and, from networks that give them,
    `predicted_error` and the outward normal `nx`, `ny`, `nz`.

    Attributes:
        objects: what is known of each object beside its points.
        objects_left_out: how many more objects were found than `max_objects` allows.
        unused_points: how many of the scan's rows had `no_position`, or were `withheld_or_noise`.
        metres_assumed: whether neither a CRS nor `units` gave the scan's unit.
    """

    def __init__(
        self,
        found: Sequence[tuple[Shape, CompletedObject]],
        frames: Frames,
        objects_left_out: int = 0,
    ) -> None:
        """`found` is in metres with z up, as the points of `frames` are."""
        scan, shapes = frames.scan, [shape for shape, _ in found]
        self.objects = [replace(one, box=_box_in_scan(one.box, frames)) for _, one in found]
        self.objects_left_out = objects_left_out
        located = int(np.count_nonzero(has_position(scan.xyz)))
        self.unused_points = {
            "withheld_or_noise": located - int(np.count_nonzero(frames.seen.age == 0)),
            "no_position": len(scan) - located,
        }
        self.metres_assumed = frames.coordinates.assumes_metres(scan)
        seen = np.arange(POINTS) < np.array([shape.seen for shape in shapes])[:, None]
        fields: dict[str, np.ndarray] = {
            "object_id": np.array([one.id for one in self.objects], np.uint16).repeat(POINTS),
            "seen": seen.ravel().view(np.uint8),
            "reliable": np.array([one.reliable for one in self.objects], np.uint8).repeat(POINTS),
        }
        normals = [shape.normals for shape in shapes if shape.normals is not None]
        if normals and len(normals) == len(shapes):
            errors = [one.predicted_error for one in self.objects]
            fields["predicted_error"] = np.array(errors, np.float32).repeat(POINTS)
            in_scan = frames.coordinates.from_z_up(np.concatenate(normals))
            fields.update(zip(("nx", "ny", "nz"), in_scan.T.copy(), strict=True))
        xyz = frames.in_scan(np.concatenate([np.empty((0, 3)), *(shape.xyz for shape in shapes)]))
        super().__init__(xyz, fields, crs=scan.crs, name=scan.name)
        state_units(self, frames.coordinates)
        if scan.single_precision:
            self.xyz, self.single_precision = xyz.astype(np.float32).astype(float), True


def _box_in_scan(box: Box, frames: Frames) -> Box:
    return replace(box, centre=frames.in_scan(box.centre), size=box.size / frames.metres_per_unit)

"""One whole shape, in metres, however it was found.

TODO merged: Completed objects as one cloud.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.partial import ScanFrames
from pointwright.complete.spec import POINTS
from pointwright.geometry.boxes import bounds
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.transforms import rotation_about_z
from pointwright.io.units import record_units
from pointwright.valid import has_position

_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class UprightBox:
    """An upright box around an object."""

    centre: np.ndarray
    size: np.ndarray
    """Length along the heading, width and height."""
    heading_deg: float
    """From x towards y, from -90 to 90."""

    @classmethod
    def around(cls, xyz: np.ndarray, heading: float) -> "UprightBox":
        """The least box around (N, 3) points, at a heading in radians."""
        heading = (heading + np.pi / 2) % np.pi - np.pi / 2
        axes = rotation_about_z(heading)
        low, high = bounds(xyz @ axes)
        return cls(axes @ (low + high) / 2, high - low, float(np.degrees(heading)))


class CompletedShape(NamedTuple):
    """16,384 points, of which the first `seen` were measured."""

    xyz: np.ndarray
    normals: np.ndarray | None
    """(16384, 3) unit and outward, if the network gives them."""
    seen: int
    box: UprightBox

    @property
    def measured(self) -> np.ndarray:
        return self.xyz[: self.seen]


def merge_measured_points(
    xyz: np.ndarray, normals: np.ndarray | None, box: UprightBox, seen: np.ndarray
) -> CompletedShape:
    """The shape with as many points as before, the (N, 3) `seen` among them."""
    # Rows that are a golden angle apart thin any order of points evenly.
    stay = np.delete(np.arange(len(xyz)), _golden_order(len(xyz))[: len(seen)])
    if normals is not None:
        nearest = 8 * k_nearest(xyz[::8], seen, 1)[1][:, 0]
        normals = normals.take(np.concatenate([nearest, stay]), axis=0)
    return CompletedShape(np.concatenate([seen, xyz.take(stay, axis=0)]), normals, len(seen), box)


def _golden_order(count: int) -> np.ndarray:
    """A permutation, for a count that is a power of two."""
    return np.arange(count) * (int(count * _GOLDEN) | 1) % count


@dataclass(frozen=True)
class CompletedObject:
    """What is known of one object beside its points."""

    id: int
    box: UprightBox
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
        found: Sequence[tuple[CompletedShape, CompletedObject]],
        frames: ScanFrames,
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
        record_units(self, frames.coordinates)
        if scan.single_precision:
            self.xyz, self.single_precision = xyz.astype(np.float32).astype(float), True


def _box_in_scan(box: UprightBox, frames: ScanFrames) -> UprightBox:
    return replace(box, centre=frames.in_scan(box.centre), size=box.size / frames.metres_per_unit)

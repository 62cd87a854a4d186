"""Completed objects as one cloud."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.shape import Box, Shape
from pointwright.complete.spec import POINTS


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
    """

    def __init__(
        self, found: Sequence[tuple[Shape, CompletedObject]], scan: PointCloud, metres: np.ndarray
    ) -> None:
        """`found` is in metres, and `metres` is the (3,) length of the scan's units."""
        shapes = [shape for shape, _ in found]
        self.objects = [
            replace(
                one,
                box=replace(one.box, centre=one.box.centre / metres, size=one.box.size / metres),
            )
            for _, one in found
        ]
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
            fields.update(zip(("nx", "ny", "nz"), np.concatenate(normals).T.copy(), strict=True))
        xyz = np.concatenate([np.empty((0, 3)), *(shape.xyz for shape in shapes)])
        xyz /= metres
        super().__init__(xyz, fields, crs=scan.crs, name=scan.name)
        if scan.single_precision:
            self.xyz, self.single_precision = xyz.astype(np.float32).astype(float), True

"""What a user may ask of a completion, checked before any work starts.

TODO merged: A trained model, which completes clouds.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from pointwright.cloud import PointCloud
from pointwright.complete.defaults import MAX_ERROR, MAX_OBJECTS, ORIGIN
from pointwright.complete.inference import CompletePredictor, infer_shape
from pointwright.complete.partial import (
    PartialCloud,
    ScanFrames,
    drop_stale_frames,
    join_frames,
    refuse_huge_object,
)
from pointwright.complete.reliability import find_unreliable_reason, is_well_constrained
from pointwright.complete.result import CompletedObject, CompletedShape, Completion
from pointwright.complete.scene import extent_of, in_crop, objects_in, on_ground, other_up_axis
from pointwright.complete.spec import EARLIER_FRAMES, CompleteSpec
from pointwright.complete.templates import TemplateFit, Templates
from pointwright.errors import DataError, UsageError
from pointwright.io.units import Coordinates
from pointwright.options import validate_options
from pointwright.progress import track_progress
from pointwright.runtime.guards import guard_kernels

ObjectCount = Annotated[int, Field(ge=1, le=5000)]


class CompleteOptions(BaseModel, frozen=True, allow_inf_nan=False):
    """`CompleteModel` says what each means."""

    sensor: tuple[float, float, float]
    previous: int
    crop: tuple[float, float, float, float, float, float] | None
    max_error: float = Field(gt=0)
    gap: Annotated[float, Field(gt=0)] | None = None
    max_objects: ObjectCount = MAX_OBJECTS

    @model_validator(mode="after")
    def _sensible(self) -> Self:
        if self.previous > EARLIER_FRAMES:
            raise UsageError(f"--previous takes at most {EARLIER_FRAMES} frames")
        if self.crop is not None and not (self.corners[0] < self.corners[1]).all():
            raise UsageError("--crop takes the lowest x, y and z, and then the highest")
        return self

    @property
    def corners(self) -> np.ndarray:
        """(2, 3) of the crop box."""
        return np.array(self.crop).reshape(2, 3)


log = logging.getLogger("pointwright")


class CompleteModel:
    """A network and all that it needs to complete a shape. `pointwright.load_model` gives one."""

    def __init__(self, spec: CompleteSpec, predictor: CompletePredictor) -> None:
        self.spec = spec
        self.predictor = predictor

    @guard_kernels
    def complete(
        self,
        cloud: PointCloud,
        *,
        sensor: Sequence[float] = ORIGIN,
        previous: Sequence[PointCloud] = (),
        crop: Sequence[float] | None = None,
        templates: Templates | None = None,
        max_error: float = MAX_ERROR,
        units: str | None = None,
        up: str | None = None,
        crs: str | None = None,
    ) -> Completion:
        """The whole of the one object that the cloud shows. Lengths are in the cloud's units.

        Args:
            cloud: the scan, which is left as it is. Withheld points and LAS noise are not used.
            sensor: where it was taken from.
            previous: up to three earlier frames in the same coordinates, oldest first.
            crop: the lowest and then the highest x, y and z of a box around the object. Ground
                that runs through the box is left out.
            templates: meshes to fit where the network's result is unreliable.
            max_error: the predicted error, as a share of the diagonal, that makes it so.
            units: of a scan without a CRS: m (the default), cm, mm, ft or us-ft.
            up: the axis that points up: z (the default), y, x, -z, -y or -x.
            crs: the true CRS if the scan's is wrong, or "none".
        """
        asked = validate_options(
            CompleteOptions, sensor=sensor, previous=len(previous), crop=crop, max_error=max_error
        )
        frames = join_frames([*previous, cloud], asked.sensor, Coordinates(units, up, crs))
        seen = frames.seen
        if crop is not None:
            corners = frames.corners_in_metres(asked.corners)
            seen = seen.take(in_crop(seen.xyz, corners, keep_ground=False))
            if not (seen.age == 0).any():
                raise DataError(f"{cloud.name} has no point of an object inside the crop box")
        if (seen.xyz == seen.xyz[0]).all():
            raise DataError(f"{cloud.name} shows a single point, which gives no size to complete")
        return Completion(self._objects([seen], frames, templates, max_error), frames)

    @guard_kernels
    def complete_scene(
        self,
        cloud: PointCloud,
        *,
        sensor: Sequence[float] = ORIGIN,
        previous: Sequence[PointCloud] = (),
        crop: Sequence[float] | None = None,
        mask: np.ndarray | None = None,
        known_ids: Collection[int] = (),
        gap: float | None = None,
        max_objects: int = MAX_OBJECTS,
        templates: Templates | None = None,
        max_error: float = MAX_ERROR,
        units: str | None = None,
        up: str | None = None,
        crs: str | None = None,
    ) -> Completion:
        """The whole of each object that stands on the ground, nearest the sensor first.

        Args:
            mask: (N,) which rows belong to objects, such as `cloud.labels == 6`. By default,
                all that are not ground.
            known_ids: ids that are classes of your own, where LAS would call 7 and 18 noise.
            gap: points nearer each other than this are one object. By default it comes from
                their spacing.
            max_objects: farther ones are left out, with a warning.

        The other arguments are those of `complete`.
        """
        asked = validate_options(
            CompleteOptions,
            sensor=sensor,
            previous=len(previous),
            crop=crop,
            max_error=max_error,
            gap=gap,
            max_objects=max_objects,
        )
        coordinates = Coordinates(units, up, crs)
        frames = join_frames([*previous, cloud], asked.sensor, coordinates, known_ids)
        seen, wanted = frames.seen, None if mask is None else frames.spread_mask(mask)
        if crop is not None:
            inside = in_crop(seen.xyz, frames.corners_in_metres(asked.corners), keep_ground=True)
            if not inside.any():
                raise DataError(f"{cloud.name} has no point inside the crop box")
            seen, wanted = seen.take(inside), None if wanted is None else wanted[inside]
        if wanted is None:
            wanted = ~on_ground(seen.xyz)
            if up is None and wanted.all() and (axis := other_up_axis(seen.xyz, seen.sensor)):
                raise DataError(
                    f"{cloud.name}: z does not seem to be up, as its ground faces along {axis}; "
                    f"give --up {axis}, or --up z if z does point up"
                )
        rest = seen.take(wanted)
        objects = objects_in(rest, gap and gap * frames.metres_per_unit[0], extent_of(seen.xyz))
        left_out = len(objects[max_objects:])
        if left_out:
            log.warning(
                "Only the nearest %d objects are completed; see --max-objects.", max_objects
            )
        found = self._objects(objects[:max_objects], frames, templates, max_error)
        return Completion(found, frames, left_out)

    def _objects(
        self,
        objects: list[PartialCloud],
        frames: ScanFrames,
        templates: Templates | None,
        max_error: float,
    ) -> list[tuple[CompletedShape, CompletedObject]]:
        found = [
            self._object(number, seen, templates, max_error)
            for number, seen in enumerate(track_progress("Completing", objects), 1)
        ]
        # The network works at any scale, but templates have a true size.
        if templates is not None and frames.coordinates.assumes_metres(frames.scan):
            for shape, _ in found:
                refuse_huge_object(frames.scan.name, shape.measured)
        if max_error != MAX_ERROR and any(shape.normals is None for shape, _ in found):
            log.warning("This model predicts no error, so --max-error has no effect.")
        if found and not any(about.sensor_used for _, about in found):
            log.warning(
                "The sensor lies inside the object or very far from it, so its place is not "
                "used; give --sensor X Y Z for a better result."
            )
        return found

    def _object(
        self, number: int, seen: PartialCloud, templates: Templates | None, max_error: float
    ) -> tuple[CompletedShape, CompletedObject]:
        inferred = infer_shape(drop_stale_frames(seen), self.spec, self.predictor)
        shape, error, ignored, has_viewpoint = inferred
        reason = find_unreliable_reason(inferred, seen.sensor, max_error)
        about = CompletedObject(
            number, shape.box, shape.seen, ignored, has_viewpoint, error, not reason, reason
        )
        if reason is None or templates is None:
            return shape, about
        fit = templates.best(shape, seen.sensor if has_viewpoint else None)
        if fit is None:
            return shape, replace(about, reason=f"{reason}; no template fits")
        return fit.shape, _as_template(about, fit)


def _as_template(about: CompletedObject, fit: TemplateFit) -> CompletedObject:
    return replace(
        about, box=fit.shape.box, predicted_error=None, reliable=is_well_constrained(fit.shape),
        template=fit.name, template_distance_mm=1000 * fit.distance,
    )  # fmt: skip

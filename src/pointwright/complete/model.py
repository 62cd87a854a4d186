"""The completion model that users hold, and the algorithm that it runs on each object."""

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
from pointwright.complete.scene import (
    CAMERA_UP,
    crop_object,
    find_ground,
    find_other_up_axis,
    has_camera_axes,
    measure_extent,
    split_objects,
)
from pointwright.complete.spec import EARLIER_FRAMES, CompleteSpec
from pointwright.complete.templates import Templates, open_templates
from pointwright.errors import DataError, UsageError
from pointwright.geometry.sampling import is_inside_box
from pointwright.io.formats import StrPath
from pointwright.io.units import Coordinates
from pointwright.options import validate_options
from pointwright.progress import track_progress
from pointwright.runtime.guards import guard_kernels

log = logging.getLogger("pointwright")

ObjectCount = Annotated[int, Field(ge=1, le=5000)]


class CompleteOptions(BaseModel, frozen=True, allow_inf_nan=False):
    """The checked options of a completion. `CompleteModel`'s methods describe each of them."""

    sensor: tuple[float, float, float]
    previous: int
    """The number of earlier frames."""
    crop: tuple[float, float, float, float, float, float] | None
    max_error: float = Field(gt=0)
    gap: Annotated[float, Field(gt=0)] | None = None
    max_objects: ObjectCount = MAX_OBJECTS

    @model_validator(mode="after")
    def _check_frames_and_crop(self) -> Self:
        if self.previous > EARLIER_FRAMES:
            raise UsageError(f"`previous=` takes at most {EARLIER_FRAMES} frames")
        if self.crop is not None and not (self.corners[0] < self.corners[1]).all():
            raise UsageError("`crop=` takes the lowest x, y and z, and then the highest")
        return self

    @property
    def corners(self) -> np.ndarray:
        """(2, 3) lowest and highest corners of the crop box."""
        return np.array(self.crop).reshape(2, 3)


class CompleteModel:
    """A trained model that completes objects. `pointwright.load_model` returns one.

    Attributes:
        spec: the network's settings, its inputs and the facts of its training.
        predictor: runs the network on arrays, in PyTorch or in ONNX Runtime.
    """

    def __init__(self, spec: CompleteSpec, predictor: CompletePredictor) -> None:
        self.spec = spec
        self.predictor = predictor

    def __repr__(self) -> str:
        spec = self.spec
        return f"CompleteModel(network={spec.network.network!r}, inputs={list(spec.inputs)})"

    @guard_kernels
    def complete(
        self,
        cloud: PointCloud,
        *,
        sensor: Sequence[float] = ORIGIN,
        previous: Sequence[PointCloud] = (),
        crop: Sequence[float] | None = None,
        templates: StrPath | Templates | None = None,
        max_error: float = MAX_ERROR,
        units: str | None = None,
        up: str | None = None,
        crs: str | None = None,
    ) -> Completion:
        """Return the whole shape of the one object in a cloud. Lengths are in the cloud's units.

        Args:
            cloud: the scan, which is not changed. Withheld points and LAS noise are not used.
            sensor: the position that the scan was taken from.
            previous: up to three earlier frames in the same coordinates, oldest first.
            crop: the lowest and then the highest x, y and z of a box around the object. Ground
                that runs through the box is left out.
            templates: meshes to fit where the network's result is unreliable. A path is read on
                every call, so for many clouds give a `Templates`.
            max_error: a higher predicted error, as a share of the diagonal, is unreliable.
            units: of a scan without a CRS: m (the default), cm, mm, ft or us-ft.
            up: the axis that points up: z (the default), y, x, -z, -y or -x.
            crs: the true CRS if the scan's is wrong, or "none".

        Raises:
            DataError: if the cloud has fewer than two different points, or is in degrees.
        """
        options = validate_options(
            CompleteOptions, sensor=sensor, previous=len(previous), crop=crop, max_error=max_error
        )
        frames = join_frames([*previous, cloud], options.sensor, Coordinates(units, up, crs))
        partial = frames.partial
        if crop is not None:
            partial = partial.take(crop_object(partial.xyz, frames.convert_box(options.corners)))
            if not (partial.age == 0).any():
                raise DataError(f"{cloud.name} has no point of an object inside the crop box")
        if (partial.xyz == partial.xyz[0]).all():
            raise DataError(f"{cloud.name} shows a single point, which gives no size to complete")
        results = self._complete_objects([partial], frames, open_templates(templates), max_error)
        return Completion(results, frames)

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
        templates: StrPath | Templates | None = None,
        max_error: float = MAX_ERROR,
        units: str | None = None,
        up: str | None = None,
        crs: str | None = None,
    ) -> Completion:
        """Return the whole shape of each object on the ground, nearest the sensor first.

        Args:
            mask: (N,) which rows belong to objects, such as `cloud.labels == 6`. By default,
                all that are not ground.
            known_ids: the ids of your own classes, so that 7 and 18 are not taken for LAS noise.
            gap: points nearer to each other than this are one object. By default it comes from
                their spacing.
            max_objects: how many objects to complete. Farther ones are left out, with a warning.

        The other arguments are those of `complete`.
        """
        options = validate_options(
            CompleteOptions,
            sensor=sensor,
            previous=len(previous),
            crop=crop,
            max_error=max_error,
            gap=gap,
            max_objects=max_objects,
        )
        coordinates = Coordinates(units, up, crs)
        frames = join_frames([*previous, cloud], options.sensor, coordinates, known_ids)
        if up is None and mask is None and has_camera_axes(cloud, frames.partial):
            log.warning("%s is a depth camera's image, so -y is taken as up.", cloud.name)
            coordinates = Coordinates(units, CAMERA_UP, crs)
            frames = join_frames([*previous, cloud], options.sensor, coordinates, known_ids)
        objects = _find_objects(frames, mask, options)
        left_out = len(objects[max_objects:])
        if left_out:
            log.warning(
                "Only the nearest %d objects are completed; see `max_objects=`.", max_objects
            )
        templates = open_templates(templates)
        results = self._complete_objects(objects[:max_objects], frames, templates, max_error)
        return Completion(results, frames, left_out)

    def _complete_objects(
        self,
        objects: list[PartialCloud],
        frames: ScanFrames,
        templates: Templates | None,
        max_error: float,
    ) -> list[tuple[CompletedShape, CompletedObject]]:
        """Complete each object, and warn once about options that could not be used."""
        results = [
            complete_object(self, partial, number, templates, max_error)
            for number, partial in enumerate(track_progress("Completing", objects), 1)
        ]
        # The network works at any scale, but templates have a true size.
        if templates is not None and frames.coordinates.assumes_metres(frames.scan):
            for shape, _ in results:
                refuse_huge_object(frames.scan.name, shape.measured)
        if max_error != MAX_ERROR and any(shape.normals is None for shape, _ in results):
            log.warning("This model predicts no error, so `max_error=` has no effect.")
        if results and not any(one.sensor_used for _, one in results):
            log.warning(
                "The sensor lies inside the object or very far from it, so its place is not "
                "used; give `sensor=(X, Y, Z)` for a better result."
            )
        return results


def complete_object(
    model: CompleteModel,
    partial: PartialCloud,
    object_id: int,
    templates: Templates | None,
    max_error: float,
) -> tuple[CompletedShape, CompletedObject]:
    """Return the whole shape of one object, and its description, in metres with z up.

    1. Drop earlier frames that show the object in another place.
    2. Remove ghosts and strays, normalise the points, and let the network predict the shape.
    3. Check whether the prediction is reliable.
    4. If it is not, fit the templates to the measured points, and take the best one that fits.
    """
    partial = drop_stale_frames(partial)
    inferred = infer_shape(partial, model.spec, model.predictor)
    reason = find_unreliable_reason(inferred, partial.sensor, max_error)
    description = CompletedObject(
        id=object_id,
        box=inferred.shape.box,
        points_seen=inferred.shape.measured_count,
        points_ignored=inferred.ignored,
        sensor_used=inferred.sensor_used,
        predicted_error=inferred.error,
        reliable=reason is None,
        reason=reason,
    )
    if reason is None or templates is None:
        return inferred.shape, description

    fit = templates.fit(inferred.shape, partial.sensor if inferred.sensor_used else None)
    if fit is None:
        return inferred.shape, replace(description, reason=f"{reason}; no template fits")
    return fit.shape, replace(
        description,
        box=fit.shape.box,
        predicted_error=None,
        reliable=is_well_constrained(fit.shape),
        template=fit.name,
        template_distance_mm=1000 * fit.distance,
    )


def _find_objects(
    frames: ScanFrames, mask: np.ndarray | None, options: CompleteOptions
) -> list[PartialCloud]:
    """Crop a scene, keep the points of `mask` or those above the ground, and cluster them."""
    scene, name = frames.partial, frames.scan.name
    wanted = None if mask is None else frames.convert_mask(mask)
    if options.crop is not None:
        inside = is_inside_box(scene.xyz, frames.convert_box(options.corners))
        if not inside.any():
            raise DataError(f"{name} has no point inside the crop box")
        scene, wanted = scene.take(inside), None if wanted is None else wanted[inside]
    if wanted is None:
        wanted = ~find_ground(scene.xyz)
        may_lie_sideways = wanted.all() and frames.coordinates.up is None
        if may_lie_sideways and (axis := find_other_up_axis(scene.xyz, scene.sensor)):
            raise DataError(
                f"{name}: z does not seem to be up, as its ground faces along {axis}; "
                f'give `up="{axis}"`, or `up="z"` if z does point up'
            )
    gap = None if options.gap is None else options.gap * frames.metres_per_unit[0]
    return split_objects(scene.take(wanted), gap, measure_extent(scene.xyz))

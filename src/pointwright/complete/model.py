"""The completion model that users hold, and the algorithm that it runs on a scan."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.defaults import MAX_ERROR, MAX_OBJECTS
from pointwright.complete.grasping.gripper import Gripper
from pointwright.complete.inference import CompletePredictor, infer_shape
from pointwright.complete.options import CompleteOptions
from pointwright.complete.overlaps import separate_shapes
from pointwright.complete.partial import drop_stale_frames, join_frames, refuse_huge_object
from pointwright.complete.reliability import find_template_doubt, find_unreliable_reason
from pointwright.complete.result import CompletedObject, CompletedShape, Completion
from pointwright.complete.scene import FoundObject, ObjectScene, find_objects, read_instances
from pointwright.complete.spec import CompleteSpec
from pointwright.complete.templates import Templates, open_templates
from pointwright.complete.viewpoint import locate_sensor
from pointwright.io.formats import StrPath
from pointwright.io.units import Coordinates
from pointwright.options import validate_options
from pointwright.progress import track_progress
from pointwright.runtime.guards import guard_kernels

log = logging.getLogger("pointwright")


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
        sensor: Sequence[float] | None = None,
        previous: Sequence[PointCloud] = (),
        crop: Sequence[float] | None = None,
        one_object: bool = False,
        instances: str | np.ndarray | None = None,
        max_objects: int = MAX_OBJECTS,
        grasps: int = 0,
        gripper: Gripper | None = None,
        templates: StrPath | Templates | None = None,
        max_error: float = MAX_ERROR,
        units: str | None = None,
        up: str | None = None,
        crs: str | None = None,
    ) -> Completion:
        """Return the whole shape of each thing on a table, or else of the cloud as one object.

        The table may be at any tilt. The result is in the cloud's own frame and units.

        Args:
            cloud: the scan, which is not changed. Withheld points and LAS noise are not used.
            sensor: the position that the scan was taken from. By default it is a PCD's
                `VIEWPOINT`, or the origin.
            previous: up to three earlier frames in the same coordinates, oldest first.
            crop: the lowest and then the highest x, y and z of a box around one object. A table or
                ground that runs through the box is left out.
            one_object: take all the points as one object, even if they show things on a table.
            instances: your own masks: the name of a field, or (N,) numbers. Each number above 0
                is one object.
            max_objects: how many objects to complete. Farther ones are left out, with a warning.
            grasps: plan up to this many parallel-jaw grasps for each object.
            gripper: the size of the gripper that they are for.
            templates: meshes to fit where the network's result is unreliable. A path is read on
                every call, so for many clouds give a `Templates`.
            max_error: a higher predicted error, as a share of the diagonal, is unreliable.
            units: of a scan without a CRS: m (the default), cm, mm, ft or us-ft.
            up: the axis that points up, or most nearly: z, y, x, -z, -y or -x.
            crs: the true CRS if the scan's is wrong, or "none".

        Raises:
            DataError: if the cloud has fewer than two different points, or is in degrees.
        """
        options = validate_options(
            CompleteOptions,
            sensor=sensor,
            previous=len(previous),
            crop=crop,
            scene=instances is not None,
            one_object=one_object,
            max_objects=max_objects,
            max_error=max_error,
            grasps=grasps,
            gripper=gripper,
        )
        coordinates = Coordinates(units, up, crs)
        scene = read_scene([*previous, cloud], options, coordinates, instances=instances)
        return complete_objects(self, scene, options, open_templates(templates))

    @guard_kernels
    def complete_scene(
        self,
        cloud: PointCloud,
        *,
        sensor: Sequence[float] | None = None,
        previous: Sequence[PointCloud] = (),
        crop: Sequence[float] | None = None,
        mask: np.ndarray | None = None,
        known_ids: Collection[int] = (),
        instances: str | np.ndarray | None = None,
        gap: float | None = None,
        max_objects: int = MAX_OBJECTS,
        grasps: int = 0,
        gripper: Gripper | None = None,
        templates: StrPath | Templates | None = None,
        max_error: float = MAX_ERROR,
        units: str | None = None,
        up: str | None = None,
        crs: str | None = None,
    ) -> Completion:
        """Return the whole shape of each object on the ground, nearest the sensor first.

        Unlike `complete`, it takes any cloud as a scene, such as a street. It may find no object.

        Args:
            crop: use only the points in this box.
            mask: (N,) which rows belong to objects, such as `cloud.labels == 6`. By default,
                all that are not ground.
            known_ids: the ids of your own classes, so that 7 and 18 are not taken for LAS noise.
            gap: points nearer to each other than this are one object, even where objects touch.

        The other arguments are those of `complete`.
        """
        options = validate_options(
            CompleteOptions,
            sensor=sensor,
            previous=len(previous),
            crop=crop,
            scene=True,
            gap=gap,
            max_objects=max_objects,
            max_error=max_error,
            grasps=grasps,
            gripper=gripper,
        )
        coordinates = Coordinates(units, up, crs)
        scene = read_scene([*previous, cloud], options, coordinates, mask, known_ids, instances)
        return complete_objects(self, scene, options, open_templates(templates))


def read_scene(
    clouds: Sequence[PointCloud],
    options: CompleteOptions,
    coordinates: Coordinates,
    mask: np.ndarray | None = None,
    known_ids: Collection[int] = (),
    instances: str | np.ndarray | None = None,
) -> ObjectScene:
    """Return the objects in frames that come oldest first, in metres and with z up."""
    sensor = locate_sensor(clouds[-1]) if options.sensor is None else options.sensor
    frames = join_frames(clouds, sensor, coordinates, known_ids)
    return find_objects(
        frames,
        options,
        None if mask is None else frames.convert_values(np.asarray(mask, bool)),
        None if instances is None else frames.convert_values(read_instances(clouds[-1], instances)),
    )


def complete_objects(
    model: CompleteModel, scene: ObjectScene, options: CompleteOptions, templates: Templates | None
) -> Completion:
    """Complete each object of a scene, keep them out of each other, and plan their grasps."""
    frames, found = scene.frames, scene.objects[: options.max_objects]
    if len(found) < len(scene.objects):
        log.warning("Only the nearest %d objects are completed; see `max_objects=`.", len(found))
    # The network works at any scale, but templates and grippers have a true size.
    if (templates or options.grasps) and frames.coordinates.assumes_metres(frames.scan):
        for one in found:
            refuse_huge_object(frames.scan.name, one.partial.xyz)
    results = [
        complete_object(model, one, number, templates, options.max_error)
        for number, one in enumerate(track_progress("Completing", found), 1)
    ]
    objects = [one for _, one in results]
    doubts = [(not one.reliable, one.predicted_error or 0) for one in objects]
    order = sorted(range(len(objects)), key=doubts.__getitem__)
    shapes = separate_shapes([shape for shape, _ in results], order)
    objects = [replace(one, box=shape.box) for one, shape in zip(objects, shapes, strict=True)]
    ids = scene._replace(objects=found).find_object_ids()
    if options.grasps:
        from pointwright.complete.grasping.objects import add_grasps  # It is slow to load.

        objects = add_grasps(objects, shapes, scene, ids, options)

    if options.max_error != MAX_ERROR and any(shape.normals is None for shape in shapes):
        log.warning("This model predicts no error, so `max_error=` has no effect.")
    if objects and not any(one.sensor_used for one in objects):
        log.warning(
            "The points were not seen from the sensor's position, so it is not used; "
            "if they are one view, give `sensor=(X, Y, Z)` for a better result."
        )
    return Completion(
        shapes,
        objects,
        frames,
        ids,
        table=scene.table,
        is_scene=not scene.is_lone,
        objects_left_out=len(scene.objects) - len(found),
        gripper=(options.gripper or Gripper()) if options.grasps else None,
    )


def complete_object(
    model: CompleteModel,
    found: FoundObject,
    object_id: int,
    templates: Templates | None,
    max_error: float,
) -> tuple[CompletedShape, CompletedObject]:
    """Return the whole shape of one object, and its description, in metres with z up.

    1. Drop earlier frames that show the object in another place.
    2. Remove ghosts and strays, normalise the points, and let the network predict the shape.
    3. Check whether the prediction is reliable.
    4. If it is not, take the template that best fits the measured points and the free space.
    """
    partial = drop_stale_frames(found.partial)
    inferred = infer_shape(partial, model.spec, model.predictor)
    reason = find_unreliable_reason(inferred, partial.sensor, max_error, found)
    description = CompletedObject(
        id=object_id,
        box=inferred.shape.box,
        points_seen=inferred.shape.measured_count,
        points_ignored=inferred.ignored,
        sensor_used=inferred.sensor_used,
        predicted_error=inferred.error,
        reliable=reason is None,
        reason=reason,
        instance=found.group.instance,
    )
    if reason is None or templates is None:
        return inferred.shape, description

    fit = templates.fit(inferred.shape, partial, inferred.sensor_used)
    if fit is None:
        return inferred.shape, replace(description, reason=f"{reason}; no template fits")
    doubt = find_template_doubt(fit, inferred.sensor_used, found)
    return fit.shape, replace(
        description,
        box=fit.shape.box,
        predicted_error=None,
        reliable=doubt is None,
        reason=reason if doubt in (None, reason) else f"{reason}; with the template, {doubt}",
        template=fit.name,
        template_distance_mm=1000 * fit.distance,
    )

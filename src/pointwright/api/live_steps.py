"""Choosing what the live node does with each sweep, from the options of `run_live`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pointwright.api.complete import select_class
from pointwright.cloud import PointCloud, with_label_field
from pointwright.complete.grasping.gripper import Gripper
from pointwright.complete.model import CompleteModel
from pointwright.complete.options import CompleteOptions
from pointwright.complete.result import Completion
from pointwright.complete.templates import Templates, open_templates
from pointwright.errors import UsageError
from pointwright.io.formats import StrPath
from pointwright.io.options import refuse_unused
from pointwright.io.units import Coordinates
from pointwright.learn.task import Model
from pointwright.options import validate_options
from pointwright.segment.model import SegmentModel
from pointwright.supports.sheet import Limits, Sheet
from pointwright.tasks import open_model

if TYPE_CHECKING:
    from pointwright.live.step import LiveStep

_LIVE_OBJECTS = 4
_SUPPORT_MODEL = "supports"


class ObjectRequest(NamedTuple):
    """The options of `run_live` for completing. Each is None unless it was given."""

    max_objects: int | None
    one_object: bool | None
    sensor: Sequence[float] | None
    crop: Sequence[float] | None
    scene: bool | None
    instances: str | None
    label: str | None
    label_field: str | None
    classes: StrPath | None
    segment_with: StrPath | Model | None
    gap: float | None
    templates: StrPath | Templates | None
    max_error: float | None
    grasps: int | None
    gripper: Gripper | None
    up: str | None


class WatchRequest(NamedTuple):
    """The options of `run_live` for watching supports. Each is None unless it was given."""

    limits: StrPath | Limits | None
    first_number: int | None
    sensor_at: int | None
    reverse: bool | None
    log: StrPath | None


def choose_step(
    model: StrPath | Model | None,
    support: StrPath | Sheet | None,
    objects: ObjectRequest,
    watch: WatchRequest,
    device: str,
) -> "LiveStep":
    """Return the step for the model, or raise `UsageError` for an option that it cannot use."""
    if support is not None:
        refuse_unused("is for completing, and cannot go with `support=`", **objects._asdict())
        return _build_support_step(model or _SUPPORT_MODEL, support, watch, device)
    refuse_unused("needs `support=`", **watch._asdict())
    if model is None:
        raise UsageError("give `model=` to label or complete, or `support=` to watch roof supports")
    options = _check_object_request(objects)
    opened = open_model(model, device)
    if isinstance(opened, CompleteModel):
        return _build_object_step(opened, objects, options, device)
    from pointwright.live.labels import LabelStep

    assert isinstance(opened, SegmentModel)
    refuse_unused("needs a model that completes, not one that labels", **objects._asdict())
    return LabelStep(opened)


def _build_support_step(
    model: StrPath | Model, support: StrPath | Sheet, watch: WatchRequest, device: str
) -> "LiveStep":
    from pointwright.live.supports import SupportStep

    if watch.sensor_at is not None:
        refuse_unused(
            "and `sensor_at=` both number the supports; give one", first_number=watch.first_number
        )
    return SupportStep(
        open_model(model, device, "segment"),
        support,
        limits=watch.limits,
        first_number=1 if watch.first_number is None else watch.first_number,
        sensor_at=watch.sensor_at,
        reverse=bool(watch.reverse),
        log=watch.log,
    )


def _check_object_request(request: ObjectRequest) -> CompleteOptions:
    """Return the options of each sweep, which is a scene unless it is cropped or one object."""
    given = {
        name: value
        for name, value in request._asdict().items()
        if value is not None and name in CompleteOptions.model_fields
    }
    is_whole = request.crop is None and not request.one_object
    given["scene"] = bool(is_whole or request.scene or request.label or request.instances)
    options = validate_options(CompleteOptions, **{"max_objects": _LIVE_OBJECTS, **given})
    if not options.scene:
        remedy = "cannot go with `one_object=True`" if request.one_object else "needs `scene=True`"
        refuse_unused(
            f"is for scenes, and {remedy}", max_objects=request.max_objects, gap=request.gap
        )
    if request.instances:
        refuse_unused("cannot go with `instances=`, which gives the objects", gap=request.gap)
    if request.label is None or request.segment_with:
        refuse_unused("needs `label=`, without `segment_with=`", label_field=request.label_field)
    return options


def _build_object_step(
    model: CompleteModel, request: ObjectRequest, options: CompleteOptions, device: str
) -> "LiveStep":
    from pointwright.live.objects import ObjectStep

    coordinates = Coordinates(up=request.up)
    selection = select_class(request.label, request.classes, request.segment_with, device)
    shared: dict[str, Any] = {
        "sensor": options.sensor,
        "crop": options.crop,
        "templates": open_templates(request.templates),
        "max_error": options.max_error,
        "grasps": options.grasps,
        "gripper": options.gripper,
        "up": request.up,
        "units": "m",  # As ROS 2 prescribes.
    }

    def complete(cloud: PointCloud) -> Completion:
        if not options.scene:
            return model.complete(cloud, one_object=options.one_object, **shared)
        cloud = with_label_field(cloud, request.label_field)
        return model.complete_scene(
            cloud,
            instances=request.instances,
            mask=selection.compute_mask(cloud, coordinates) if selection else None,
            known_ids=selection.known_ids if selection else (),
            gap=options.gap,
            max_objects=options.max_objects,
            **shared,
        )

    return ObjectStep(
        complete,
        gripper=(options.gripper or Gripper()) if options.grasps else None,
        may_level=request.sensor is None and request.crop is None and request.up is None,
        class_name=request.label or "object",
        instances=request.instances,
    )

"""Giving the completed objects of a scene their grasps."""

from dataclasses import replace

import numpy as np

from pointwright.complete.grasping.gripper import Gripper
from pointwright.complete.grasping.planner import plan_grasps
from pointwright.complete.options import CompleteOptions
from pointwright.complete.result import CompletedObject, CompletedShape
from pointwright.complete.scene import ObjectScene
from pointwright.complete.tables import is_optical_frame
from pointwright.geometry.sampling import random_subsample

_NOT_LEVEL = (
    "no table shows which way is up in this camera's frame; give the whole view, or else `up=`"
)


def add_grasps(
    objects: list[CompletedObject],
    shapes: list[CompletedShape],
    scene: ObjectScene,
    object_ids: np.ndarray,
    options: CompleteOptions,
) -> list[CompletedObject]:
    """Return the scene's first objects with their grasps, or with the reason why there is none.

    `object_ids` is (N,) for the scene's returns. Those with 0 are obstacles, as the shapes are.
    """
    if not objects:
        return objects
    if not _is_level(scene):
        return [replace(one, no_grasp_reason=_NOT_LEVEL) for one in objects]
    found = scene.objects[: len(objects)]
    sensor, around = found[0].partial.sensor, found[0].partial.surroundings
    plans = plan_grasps(
        shapes,
        [one.reliable for one in objects],
        scene.frames.returns.compress(object_ids == 0, axis=0),
        [one.ground for one in found],
        options.gripper or Gripper(),
        options.grasps,
        (sensor, around.returns) if around else None,
    )
    return [
        replace(one, grasps=plan.grasps, no_grasp_reason=plan.reason)
        for one, plan in zip(objects, plans, strict=True)
    ]


def _is_level(scene: ObjectScene) -> bool:
    """Return whether z is up. In a camera's frame, a gripper from above would come from behind."""
    frames = scene.frames
    if scene.table is not None or frames.is_up_known:
        return True
    return not is_optical_frame(random_subsample(frames.returns, 500) - frames.partial.sensor)

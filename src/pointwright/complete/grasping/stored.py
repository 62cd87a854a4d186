"""Keeping grasps, and the direction that is up, in the header comments of a completed cloud.

PLY and PCD files store the comments, so `view` can draw a result level and with its grasps.
"""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.grasping.grasp import Grasp
from pointwright.complete.grasping.gripper import Gripper
from pointwright.errors import UsageError
from pointwright.geometry.transforms import normalise, transforms_from_quaternions
from pointwright.io.comments import COMMENTS_KEY, find_marked_lines

log = logging.getLogger("pointwright")

_SETTING, _GRASP = "pointwright gripper", "pointwright grasp"


class StoredGrasps(NamedTuple):
    """What `store_grasps` was given."""

    grasps: dict[int, list[Grasp]]
    """By `object_id`, best first. Objects without a grasp are left out."""
    gripper: Gripper
    up: np.ndarray
    metres_per_unit: float


def store_grasps(
    cloud: PointCloud,
    grasps: Mapping[int, Sequence[Grasp]],
    gripper: Gripper,
    up: np.ndarray,
    metres_per_unit: float,
) -> None:
    """Set the cloud's comments. The grasps and the (3,) direction `up` are in its own frame."""
    setting = {"size": asdict(gripper), "up": up.tolist(), "metres_per_unit": metres_per_unit}
    lines = [f"{_SETTING} {json.dumps(setting, default=float)}"]
    for number, own in grasps.items():
        for one in own:
            sizes = one.width, one.object_width, one.score
            values = number, *one.position, *one.quaternion, *sizes, int(one.reliable)
            lines.append(" ".join([_GRASP, *(f"{value:.12g}" for value in values)]))
    cloud.metadata[COMMENTS_KEY] = tuple(lines)


def load_grasps(cloud: PointCloud) -> StoredGrasps | None:
    """Return what the cloud's comments hold, or None if that is nothing or is damaged."""
    comments = cloud.metadata.get(COMMENTS_KEY, ())
    if not (settings := find_marked_lines(_SETTING, comments)):
        return None
    try:
        setting = json.loads(settings[0])
        up, metres = np.array(setting["up"], float).reshape(3), float(setting["metres_per_unit"])
        if not (0 < np.linalg.norm(up) < np.inf and 0 < metres < np.inf):
            raise ValueError("no direction or no unit")
        grasps: dict[int, list[Grasp]] = {}
        for line in find_marked_lines(_GRASP, comments):
            number, grasp = _parse_grasp(line)
            grasps.setdefault(number, []).append(grasp)
        return StoredGrasps(grasps, Gripper(**setting["size"]), normalise(up), metres)
    except (ValueError, KeyError, TypeError, UsageError):
        log.warning("The grasps in the header of %s are damaged, and are left out.", cloud.name)
        return None


def _parse_grasp(line: str) -> tuple[int, Grasp]:
    """Return the object's id and the grasp of one comment, or raise `ValueError`."""
    values = np.array(line.split(), float).reshape(12)
    position, quaternion, (width, object_width, score, reliable) = np.split(values[1:], [3, 7])
    if not (np.isfinite(values).all() and quaternion.any()):
        raise ValueError("no pose")
    rotation = transforms_from_quaternions(position, quaternion[None])[0, :3, :3]
    grasp = Grasp.from_rotation(position, rotation, width, object_width, score, reliable)
    return int(values[0]), grasp

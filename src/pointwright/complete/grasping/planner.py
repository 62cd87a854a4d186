"""Planning antipodal grasps for every object of a scene, clear of the floor and of each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointwright.complete.free_space import FreeSpace
from pointwright.complete.grasping.bodies import (
    HeightMap,
    VoxelShape,
    find_joint_centre,
    split_into_chunks,
    thin_other_points,
    thin_shape,
)
from pointwright.complete.grasping.grasp import Grasp
from pointwright.complete.grasping.gripper import Gripper
from pointwright.complete.grasping.jaws import JawSizes
from pointwright.complete.grasping.quality import GraspCandidates
from pointwright.complete.grasping.search import GraspSearch, Obstacles
from pointwright.complete.result import CompletedShape
from pointwright.geometry.boxes import bounds
from pointwright.geometry.sampling import is_inside_box

_APPROACH_M = 0.15  # The way in is checked at least this far behind the palm.
_MAX_SIZE_M = 1.5  # On a larger object, a finger could pass between the points unnoticed.
_LINES, _LINES_PER_GRASP = 160, 8
_GOOD_SCORE = 0.25  # Below this, or with too few grasps, a second search is longer and wider.
_MORE_LINES, _WIDE_SPREAD_M = 2, 0.2
_ALIKE_M, _ALIKE_COSINE = 0.02, np.cos(np.radians(25))
_UNRELIABLE_FACTOR = 0.6
_NO_FLOOR = -1e2


class GraspPlan(NamedTuple):
    """The grasps of one object, best first, or the reason why it has none."""

    grasps: list[Grasp]
    reason: str | None = None


def plan_grasps(
    shapes: Sequence[CompletedShape],
    reliable: Sequence[bool],
    others: np.ndarray,
    floor: float | Sequence[float | None] | None,
    gripper: Gripper,
    count: int,
    rays: tuple[np.ndarray, np.ndarray] | None = None,
) -> list[GraspPlan]:
    """Return up to `count` different grasps for each shape, in metres with z up.

    Args:
        reliable: whether each shape can be trusted.
        others: (M, 3) measured points that belong to no shape. They may include the floor's.
        floor: the height of the table, or one for each shape. Without one, a shape stands on its
            own lowest point.
        rays: the (3,) sensor and all its (R, 3) returns. Fingers then prefer space seen empty.
    """
    boxes = np.array([bounds(shape.xyz) for shape in shapes]).reshape(-1, 2, 3)
    plans = [GraspPlan([], "it is too large for a gripper to lift")] * len(shapes)
    small = np.flatnonzero(np.ptp(boxes, axis=1).max(axis=1) <= _MAX_SIZE_M)
    if not len(small):
        return plans
    given = np.broadcast_to(np.array(floor, float), len(shapes))
    floors = np.where(np.isnan(given), boxes[:, 0, 2], given)
    reach = gripper.finger_length + gripper.palm_depth + _APPROACH_M
    around = np.array([[-reach], [reach]])
    thinned = [thin_shape(shape) for shape in shapes]
    region = bounds(boxes[small].reshape(-1, 3))
    rest = thin_other_points(others, thinned, region + around, floors[small].min())
    space = FreeSpace(*rays, region + around / 4) if rays and len(rays[1]) else None
    tables = [np.column_stack([one.xyz, one.doubts]) for one in thinned]
    maps = [HeightMap.from_points(one.xyz - region[0]) for one in thinned]

    for index in small:
        gaps = np.maximum(boxes[:, 0] - boxes[index, 1], boxes[index, 0] - boxes[:, 1]).max(axis=1)
        gaps[index], shape = np.inf, thinned[index]
        if above := [n + 1 for n in np.flatnonzero(gaps < reach) if maps[index].is_under(maps[n])]:
            plans[index] = GraspPlan([], f"it lies under object {above[0]}")
            continue
        points = np.concatenate([rest, *(tables[n] for n in np.flatnonzero(gaps < reach))])
        points = points[is_inside_box(points, boxes[index] + around)] - np.append(shape.centre, 0)
        obstacles = Obstacles(split_into_chunks(points), floors[index] - shape.centre[2], space)
        joint_centre = find_joint_centre(shape, [thinned[n] for n in np.flatnonzero(gaps < 0.01)])
        search = GraspSearch(shape, joint_centre, JawSizes.from_gripper(gripper))
        if len((best := _find_best(search, obstacles, count)).scores):
            plans[index] = GraspPlan(_make_grasps(best, shape, reliable[int(index)]))
        else:
            plans[index] = GraspPlan([], _explain_failure(search, obstacles.floor))
    return plans


def _find_best(search: GraspSearch, obstacles: Obstacles, count: int) -> GraspCandidates:
    """Return up to `count` different grasps. A second search follows a poor first one."""
    lines = _LINES + _LINES_PER_GRASP * count
    found = search.run(obstacles, lines)
    best = _choose_different(found, count)
    if len(best.scores) == count and best.scores[0] >= _GOOD_SCORE:
        return best
    found = found.join(search.run(obstacles, _MORE_LINES * lines, _WIDE_SPREAD_M))
    return _choose_different(found, count)


def _choose_different(found: GraspCandidates, count: int) -> GraspCandidates:
    """Return the first `count` grasps, leaving out each that is like a better one."""
    rows: list[int] = []
    is_left = np.ones(len(found.scores), bool)
    while len(rows) < count and is_left.any():
        rows.append(row := int(is_left.argmax()))
        is_parallel = np.abs(np.einsum("gda,da->ag", found.frames, found.frames[row]))
        is_near = np.linalg.norm(found.tips - found.tips[row], axis=1) < _ALIKE_M
        is_left &= ~((is_parallel > _ALIKE_COSINE).all(axis=0) & is_near)
    return found.take(np.array(rows, int))


def _make_grasps(best: GraspCandidates, shape: VoxelShape, reliable: bool) -> list[Grasp]:
    scores = best.scores * (1 if reliable else _UNRELIABLE_FACTOR)
    rows = zip(best.tips + shape.centre, best.frames, best.widths, best.held, scores, strict=True)
    return [Grasp.from_rotation(*row, reliable) for row in rows]


def _explain_failure(search: GraspSearch, floor: float) -> str:
    """Return why there is no grasp, by searching again without the obstacles, and the floor."""
    nothing = split_into_chunks(np.zeros((0, 4)))
    if len(search.run(Obstacles(nothing, floor), _LINES).scores):
        return "what stands around it leaves the gripper no room"
    if len(search.run(Obstacles(nothing, _NO_FLOOR), _LINES).scores):
        return "it is too wide or too flat for the fingers to close on it above the table"
    return "it is too wide for the gripper, or has no opposite faces that the fingers reach"

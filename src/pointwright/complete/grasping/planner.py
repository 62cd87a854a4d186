"""Planning antipodal grasps for every object of a scene, clear of the floor and of each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointwright.complete.grasping.bodies import (
    Body,
    HeightMap,
    split_into_chunks,
    thin_other_points,
    thin_shape,
)
from pointwright.complete.grasping.grasp import Grasp
from pointwright.complete.grasping.gripper import Gripper
from pointwright.complete.grasping.jaws import JawSizes
from pointwright.complete.grasping.search import Candidates, GraspSearch
from pointwright.complete.result import CompletedShape
from pointwright.geometry.boxes import bounds
from pointwright.geometry.sampling import is_inside_box

APPROACH_M = 0.15
"""How far behind the palm the way in is checked, at least."""

_CELL_M = 0.005
_LINES, _LINES_PER_GRASP = 160, 8
_GOOD_SCORE = 0.3  # Below this, or with too few grasps, the search runs again with more lines.
_MORE_LINES, _WIDE_SPREAD_M = 2, 0.2
_MAX_SIZE_M = 1.5
_ALIKE_M, _ALIKE_COSINE = 0.02, np.cos(np.radians(25))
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
) -> list[GraspPlan]:
    """Return up to `count` different grasps for each shape, in metres with z up.

    Args:
        reliable: whether each shape can be trusted, which its grasps repeat.
        others: (M, 3) measured points that belong to no shape. They may include the floor's.
        floor: the height of the table, or one for each shape. Without one, a shape stands on its
            own lowest point.
    """
    if not shapes:
        return []
    bodies = [thin_shape(shape, _CELL_M) for shape in shapes]
    boxes = np.array([bounds(body.xyz) for body in bodies])
    given = np.broadcast_to(np.array(floor, float), len(shapes))
    floors = np.where(np.isnan(given), boxes[:, 0, 2], given)
    reach = gripper.finger_length + gripper.palm_depth + APPROACH_M
    rest = thin_other_points(others, bodies, floors.min(), reach, _CELL_M)
    tables = [np.column_stack([body.xyz, body.doubts]) for body in bodies]
    maps = [HeightMap.from_points(body.xyz - boxes[0, 0]) for body in bodies]

    plans = []
    for index, body in enumerate(bodies):
        if np.ptp(boxes[index], axis=0).max() > _MAX_SIZE_M:
            plans.append(GraspPlan([], "it is too large for a gripper to lift"))
            continue
        gaps = np.maximum(boxes[:, 0] - boxes[index, 1], boxes[index, 0] - boxes[:, 1]).max(axis=1)
        gaps[index] = np.inf
        near = np.flatnonzero(gaps < reach)
        if above := [n + 1 for n in near if maps[index].is_under(maps[n])]:
            plans.append(GraspPlan([], f"it lies under object {above[0]}"))
            continue
        obstacles = np.concatenate([rest, *(tables[n] for n in near)])
        box = boxes[index] + np.array([[-reach], [reach]])
        obstacles = obstacles[is_inside_box(obstacles, box)]
        plans.append(_plan_object(body, obstacles, floors[index], gripper, count, reliable[index]))
    return plans


def _plan_object(
    body: Body, obstacles: np.ndarray, floor: float, gripper: Gripper, count: int, reliable: bool
) -> GraspPlan:
    """Return the plan for one body among (M, 4) obstacles with their doubts."""
    search = GraspSearch(body, JawSizes.from_gripper(gripper))
    others = split_into_chunks(obstacles - np.append(search.centre, 0))
    floor, lines = float(floor - search.centre[2]), _LINES + _LINES_PER_GRASP * count
    found = search.run(others, floor, lines)
    rows = _choose_different(found, count)
    if len(rows) < count or found.scores[0] < _GOOD_SCORE:
        found = found.join(search.run(others, floor, _MORE_LINES * lines, _WIDE_SPREAD_M))
        rows = _choose_different(found, count)
    if not rows:
        return GraspPlan([], _explain_failure(search, floor))
    return GraspPlan(
        [
            Grasp.from_rotation(tip + search.centre, frame, width, held, score, reliable)
            for tip, frame, width, held, score, _, _ in zip(
                *found.take(np.array(rows)), strict=True
            )
        ]
    )


def _choose_different(found: Candidates, count: int) -> list[int]:
    """Return the rows of up to `count` grasps, leaving out each that is like a better one."""
    rows: list[int] = []
    is_left = np.ones(len(found.scores), bool)
    while len(rows) < count and is_left.any():
        rows.append(row := int(is_left.argmax()))
        is_parallel = np.abs((found.frames * found.frames[row]).sum(axis=1)) > _ALIKE_COSINE
        is_near = np.linalg.norm(found.tips - found.tips[row], axis=1) < _ALIKE_M
        is_left &= ~(is_parallel.all(axis=1) & is_near)
    return rows


def _explain_failure(search: GraspSearch, floor: float) -> str:
    """Return why there is no grasp, by searching again without the obstacles, and the floor."""
    nothing = split_into_chunks(np.zeros((0, 4)))
    if len(search.run(nothing, floor, _LINES).scores):
        return "what stands around it leaves the gripper no room"
    if len(search.run(nothing, _NO_FLOOR, _LINES).scores):
        return "the fingers cannot reach around it without hitting what it stands on"
    return "it is too wide for the gripper, or has no opposite faces that the fingers reach"

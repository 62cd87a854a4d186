"""The lines and labels that show the grasps of a completed cloud in a scene."""

import numpy as np

from pointwright.complete.grasping.grasp import Grasp, place_boxes
from pointwright.complete.grasping.stored import StoredGrasps
from pointwright.geometry.transforms import transform_points
from pointwright.report import palette
from pointwright.report.scene import LegendEntry, Lines, Marker, SceneTransform

_BEST = LegendEntry("best grasp", palette.GREEN)
_DOUBTFUL = LegendEntry("best grasp, unreliable object", palette.RED)
_OTHER = LegendEntry("other grasps", palette.INDIGO)
_PIXELS = {_BEST: 2, _DOUBTFUL: 2, _OTHER: 1}


def draw_grasps(
    stored: StoredGrasps, transform: SceneTransform
) -> tuple[list[Lines], list[Marker]]:
    """Return the gripper's outline at each object's best grasp, and a fork at each other one.

    The markers give each object's id and its best score.
    """
    ends: dict[LegendEntry, list[np.ndarray]] = {entry: [] for entry in _PIXELS}
    marks = []
    for number, (best, *others) in stored.grasps.items():
        entry = _BEST if best.reliable else _DOUBTFUL
        ends[entry].append(best.outline(stored.gripper, stored.metres_per_unit))
        ends[_OTHER] += [_make_fork(one, stored) for one in others]
        wrist = transform.to_scene(_make_fork(best, stored)[-1])
        marks.append(Marker(f"{number}: {best.score:.2f}", entry.colour, wrist))
    lines = [
        Lines(entry, transform.to_scene(np.concatenate(parts)), _PIXELS[entry])
        for entry, parts in ends.items()
        if parts
    ]
    return lines, marks


def _make_fork(grasp: Grasp, stored: StoredGrasps) -> np.ndarray:
    """Return (8, 3) ends of lines along both fingers, across the palm, and back to the wrist."""
    (left, right, palm), sizes = place_boxes(stored.gripper, grasp.width * stored.metres_per_unit)
    finger, hand = sizes[1:] * (0, 0, 0.5)
    ends = [left + finger, left - finger, right + finger, right - finger]
    ends += [left - finger, right - finger, palm + hand, palm - hand]
    return transform_points(np.array(ends) / stored.metres_per_unit, grasp.pose)

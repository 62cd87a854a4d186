"""Planning antipodal grasps for a parallel gripper, on points with normals."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.boxes import footprint_heading
from pointwright.geometry.spatial_sampling import farthest_point_sample
from pointwright.geometry.transforms import normalise, rotation_about_z
from pointwright.runtime.jit import kernel

# The gripper, in metres. It has the size of a Robotiq 2F-140.
OPENING = 0.14
FINGER_LENGTH = 0.06
FINGER_WIDTH = 0.022
FINGER_THICKNESS = 0.008
PALM_WIDTH = 0.06
PALM_DEPTH = 0.04
CLEARANCE = 0.015
"""The gap between each open finger and its planned contact, if the opening allows it."""

_COLLISION_MARGIN = 0.003
_MIN_CLEARANCE = 0.005
_PAD_SOFTNESS = 0.003  # A point's share of a contact falls by e over this distance from the finger.
_POINTS = 2048
_ANCHORS = 300  # Surface points at which grasps are tried.
_APPROACHES = 12  # Directions of approach that are tried around each closing axis.
# Pairs of how far a finger's tip goes past its anchor, and the thickest part that it may close on.
_REACHES = ((0.02, OPENING), (0.006, OPENING), (0.015, 0.025))


class Grasp(NamedTuple):
    """The pose and the opening of the gripper before it closes, in metres."""

    tip: np.ndarray
    """(3,) midway between the fingers' tips."""
    axes: np.ndarray
    """(3, 3) columns: the closing direction, the direction across the fingers, and the approach."""
    opening: float


def plan_grasps(xyz: np.ndarray, normals: np.ndarray, table: float, count: int) -> list[Grasp]:
    """Return up to `count` distinct grasps on (N, 3) points in metres, best first.

    A grasp is good if the surfaces at both fingers face them squarely, and it is near the
    centroid. Neither fingers nor palm may touch the points, or a table at the height `table`.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(xyz))[: 2 * _POINTS]
    # The points are spread evenly, so that the centroid is not drawn to the side that was seen.
    rows = rows[farthest_point_sample((xyz[rows] - xyz[0]).astype(np.float32), _POINTS)[0]]
    centre = xyz[rows[: _POINTS // 4]].mean(axis=0)
    rows = rng.permutation(rows)
    xyz, normals = (xyz[rows] - centre).astype(np.float32), normals[rows].astype(np.float32)
    # The footprint's own axes give grasps across a top, where no side was seen.
    level = rotation_about_z(footprint_heading(xyz)).T[rng.integers(2, size=len(xyz))]
    closing = np.where(rng.random((len(xyz), 1)) < 0.7, normals, level)[:_ANCHORS]
    sideways = normalise(np.cross(closing, [1e-3, 2e-3, 1]))
    angles = np.arange(_APPROACHES)[:, None, None] * 2 * np.pi / _APPROACHES
    approach = np.cos(angles) * np.cross(closing, sideways) + np.sin(angles) * sideways
    frames = np.stack(np.broadcast_arrays(closing, np.cross(approach, closing), approach), axis=3)
    direction, anchor = np.nonzero(approach[..., 2] < 0.1)  # Never up through the table.
    frames = frames[direction, anchor]

    ranked = []
    for depth, thickest in _REACHES:
        tips = xyz[anchor] + depth * frames[:, :, 2]
        low, high, squareness = _find_contacts(xyz, normals, tips, frames, thickest).T
        tips += frames[:, :, 0] * (low + high)[:, None] / 2
        openings = np.minimum(high - low + 2 * CLEARANCE, OPENING)
        # A weight that hangs below the fingers twists them least.
        lever = np.linalg.norm((tips - depth * frames[:, :, 2]) * [1, 1, 0.4], axis=1)
        scores = squareness - 8 * lever + 5 * depth
        free = (squareness > -1) & (
            _find_lowest_heights(tips, frames, openings) > table - centre[2] + 0.001
        )
        for row in np.flatnonzero(free):
            ranked.append((scores[row], Grasp(tips[row] + centre, frames[row], openings[row])))

    chosen: list[Grasp] = []
    for _, grasp in sorted(ranked, key=lambda scored: -scored[0]):
        if len(chosen) < count and not any(_are_alike(grasp, other) for other in chosen):
            chosen.append(grasp)
    return chosen


def _are_alike(one: Grasp, other: Grasp) -> bool:
    """Return whether two grasps are within 20 degrees and 1 cm of each other."""
    parallel = np.abs((one.axes * other.axes).sum(axis=0)).min() > np.cos(np.radians(20))
    return bool(parallel and np.linalg.norm(one.tip - other.tip) < 0.01)


def _find_lowest_heights(tips: np.ndarray, frames: np.ndarray, openings: np.ndarray) -> np.ndarray:
    """Return the height of each open gripper's lowest corner."""
    closing, across, approach = np.abs(frames[:, 2, 0]), np.abs(frames[:, 2, 1]), frames[:, 2, 2]
    finger = closing * (openings / 2 + FINGER_THICKNESS) + across * FINGER_WIDTH / 2
    palm = closing * (OPENING / 2 + FINGER_THICKNESS) + across * PALM_WIDTH / 2
    palm += np.maximum(approach * FINGER_LENGTH, approach * (FINGER_LENGTH + PALM_DEPTH))
    return tips[:, 2] - np.maximum(finger, palm)


@kernel
def _find_contacts(
    xyz: np.ndarray, normals: np.ndarray, tips: np.ndarray, frames: np.ndarray, thickest: float
) -> np.ndarray:
    """Return (poses, 3): where each finger touches along the closing axis, and the squareness.

    Squareness is the cosine between the surface normal and the closing axis at the worse finger.
    It is -1 where the gripper would collide or cannot open wide enough.
    """
    found, margin = np.full((len(tips), 3), -1.0), _COLLISION_MARGIN
    local = np.empty((3, len(xyz)))
    x, y, z = local[0], local[1], local[2]
    for pose in range(len(tips)):
        for axis in range(3):
            a, b, c = frames[pose, :, axis]
            start = a * tips[pose, 0] + b * tips[pose, 1] + c * tips[pose, 2]
            for i in range(len(xyz)):
                local[axis, i] = a * xyz[i, 0] + b * xyz[i, 1] + c * xyz[i, 2] - start
        low = high = 0.0  # The extent of the points between the fingers.
        for i in range(len(xyz)):
            if abs(y[i]) < FINGER_WIDTH / 2 and z[i] < 0 and abs(x[i]) < thickest:
                low, high = min(low, x[i]), max(high, x[i])
        if high - low > OPENING - 2 * _MIN_CLEARANCE:
            continue
        middle, inner = (low + high) / 2, min((high - low) / 2 + CLEARANCE, OPENING / 2)
        facing, weights, blocked = np.zeros(2), np.full(2, 1e-9), False
        for i in range(len(xyz)):
            out, aside = abs(x[i] - middle), abs(y[i])
            if z[i] < 3 * margin - FINGER_LENGTH:  # At the depth of the palm.
                blocked |= aside < PALM_WIDTH / 2 + margin and out < OPENING / 2 + 3 * margin
            elif z[i] < margin and aside < FINGER_WIDTH / 2 + margin:  # At that of the fingers.
                blocked |= inner - margin < out < inner + FINGER_THICKNESS + margin
                if z[i] < 0 and aside < FINGER_WIDTH / 2 and low <= x[i] <= high:
                    side = int(x[i] > middle)
                    weight = np.exp((out - (high - low) / 2) / _PAD_SOFTNESS)
                    along = (normals[i] * frames[pose, :, 0]).sum()
                    facing[side] += weight * along * (2 * side - 1)
                    weights[side] += weight
        if not blocked:
            found[pose] = low, high, max((facing / weights).min(), -0.99)
    return found

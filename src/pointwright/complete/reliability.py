"""When a completion should not be relied on.

TODO merged: Whether something has cut off an object's outline, so that it looks like a smaller one.

An object's own edge that looks straight from the sensor is, but for chance, straight in space.
The edge of an occluder, of the field of view or of a crop looks straight, yet bends in depth.
"""

import numpy as np

from pointwright.complete.inference import InferredShape
from pointwright.complete.partial import view_axes
from pointwright.complete.result import CompletedShape
from pointwright.geometry.sampling import subsample_indices

FEWEST_POINTS = 500
# A spread under this share of the widest is only noise.
_THIN = 0.012
_LEAST_SCENE = 5.0
"""Metres across. What is smaller and lies around its sensor is an object that was centred."""


def find_unreliable_reason(
    inferred: InferredShape, sensor: np.ndarray, max_error: float
) -> str | None:
    """Why a network's result is unreliable, if it is."""
    seen, error, box = inferred.shape.measured, inferred.error, inferred.shape.box
    if len(seen) < FEWEST_POINTS:
        return f"only {len(seen)} points were seen, and {FEWEST_POINTS} are needed"
    if box.size[0] > max(_LEAST_SCENE, 2 * np.linalg.norm(sensor - box.centre)):
        return "the points lie around the sensor, as a scene's do; see --scene, or --units"
    if reason := _degeneracy(seen):
        return reason
    if error is not None and not error <= max_error:
        return f"the predicted error, {error:.4f} of the diagonal, is above {max_error:g}"
    if inferred.has_viewpoint and is_cut_off(seen, sensor):
        return "one side looks cut off, by an occluder or by the edge of the view"
    return None


def is_well_constrained(template: CompletedShape) -> bool:
    """Whether the seen points fix a template: a face or a small patch fits in many places."""
    span = np.linalg.norm(np.ptp(template.measured, axis=0)) / np.linalg.norm(template.box.size)
    return bool(span > 0.6) and _degeneracy(template.measured) is None


def _degeneracy(xyz: np.ndarray) -> str | None:
    """Why (N, 3) points cannot show how deep an object is, if they cannot."""
    offsets = xyz - xyz.mean(axis=0)
    least, middle, widest = np.linalg.eigvalsh(offsets.T @ offsets)
    if middle <= _THIN**2 * widest:
        return "the points lie on a line"
    return "the points lie in a plane" if least <= _THIN**2 * widest else None


_POINTS = 1024
_ANGLES = np.radians(np.arange(0, 360, 2))
_OUTWARD = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)
_EDGE_SHARE = 0.02
# As shares of the object's size. They were set on simulated views of the training meshes.
_WIDEST_EDGE = 0.01
_LEAST_BEND = 0.03
_LEVEL = np.cos(np.radians(15))


def is_cut_off(xyz: np.ndarray, sensor: np.ndarray) -> bool:
    """Of some hundreds or more (N, 3) points of one object, seen from outside it."""
    xyz = xyz[subsample_indices(len(xyz), _POINTS)]
    axes = view_axes(xyz.mean(axis=0) - sensor)
    local = (xyz - sensor) @ axes.T
    local /= np.linalg.norm(np.ptp(local, axis=0))
    depth = local[:, 0]
    picture = (local[:, 1:] * (depth.mean() / depth)[:, None]).astype(np.float32)
    # Seen from about its own level, a flat top or foot looks straight too, as a scan line does.
    outward = _OUTWARD[np.abs(_OUTWARD @ axes[1:, 2]) < _LEVEL]

    reach, count = outward @ picture.T, round(_EDGE_SHARE * len(xyz))
    on_edge = reach > reach.max(axis=1, keepdims=True) - _WIDEST_EDGE
    for side in np.flatnonzero(on_edge.sum(axis=1) > count):
        (left, up), edge = outward[side], reach[side].argpartition(-count)[-count:]
        if _bend(picture[edge] @ (-up, left), depth[edge]) > _LEAST_BEND:
            return True
    return False


def _bend(along: np.ndarray, depth: np.ndarray) -> float:
    """How far an edge's points lie from one line in depth, beyond their noise."""
    order = along.argsort()
    along, depth = along[order] - along.mean(), depth[order] - depth.mean()
    off = depth - along * (along @ depth) / (along @ along or 1)
    return max(np.mean(off**2) - np.mean(np.diff(off) ** 2) / 2, 0) ** 0.5

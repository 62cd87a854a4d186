"""The checks that mark a completion as unreliable."""

import numpy as np

from pointwright.complete.inference import InferredShape
from pointwright.complete.partial import view_axes
from pointwright.complete.result import CompletedShape
from pointwright.geometry.sampling import random_subsample

_MIN_POINTS = 500
# A smaller cloud that lies around its sensor is not a scene, but an object that was centred.
_MIN_SCENE_METRES = 5.0
_MIN_THICKNESS = 0.012  # A spread below this share of the widest spread is only noise.
_MIN_TEMPLATE_SPAN = 0.6  # The share of a template's diagonal that the points must span.

_OUTLINE_POINTS = 1024
_OUTLINE_ANGLES = np.radians(np.arange(0, 360, 2))
_OUTWARD = np.column_stack([np.cos(_OUTLINE_ANGLES), np.sin(_OUTLINE_ANGLES)]).astype(np.float32)
_MAX_UPWARD_COSINE = np.cos(np.radians(15))
_EDGE_SHARE = 0.02  # The share of the points that must lie along a straight edge.
# These two are shares of the object's size, chosen on simulated views of the training meshes.
_EDGE_WIDTH = 0.01
_MAX_EDGE_BEND = 0.03


def find_unreliable_reason(
    inferred: InferredShape, sensor: np.ndarray, max_error: float
) -> str | None:
    """Return why a network's result should not be trusted, or None if it is reliable."""
    measured, error, box = inferred.shape.measured, inferred.error, inferred.shape.box
    if len(measured) < _MIN_POINTS:
        return f"only {len(measured)} points were seen, and {_MIN_POINTS} are needed"
    if box.size[0] > max(_MIN_SCENE_METRES, 2 * np.linalg.norm(sensor - box.centre)):
        return "the points lie around the sensor, as a scene's do; see `scene=True`, or `units=`"
    if reason := _find_degeneracy(measured):
        return reason
    if error is not None and not error <= max_error:  # An error of NaN is unreliable too.
        return f"the predicted error, {error:.4f} of the diagonal, is above {max_error:g}"
    if inferred.sensor_used and _is_cut_off(measured, sensor):
        return "one side looks cut off, by an occluder or by the edge of the view"
    return None


def is_well_constrained(template: CompletedShape) -> bool:
    """Return whether the measured points fix a template's pose.

    One flat face or a small patch does not, as it fits in many places.
    """
    span = np.linalg.norm(np.ptp(template.measured, axis=0)) / np.linalg.norm(template.box.size)
    return bool(span > _MIN_TEMPLATE_SPAN) and _find_degeneracy(template.measured) is None


def _find_degeneracy(xyz: np.ndarray) -> str | None:
    """Return a reason if (N, 3) points lie on a line or in a plane, by their principal axes."""
    offsets = xyz - xyz.mean(axis=0)
    least, middle, widest = np.linalg.eigvalsh(offsets.T @ offsets)
    if middle <= _MIN_THICKNESS**2 * widest:
        return "the points lie on a line"
    return "the points lie in a plane" if least <= _MIN_THICKNESS**2 * widest else None


def _is_cut_off(xyz: np.ndarray, sensor: np.ndarray) -> bool:
    """Return whether something has cut the outline of an object with hundreds of (N, 3) points.

    An object's own edge that looks straight from the sensor is almost always straight in space.
    The edge of an occluder, of the field of view or of a crop looks straight, but bends in depth.
    """
    xyz = random_subsample(xyz, _OUTLINE_POINTS)
    axes = view_axes(xyz.mean(axis=0) - sensor)
    local = (xyz - sensor) @ axes.T
    local /= np.linalg.norm(np.ptp(local, axis=0))
    depth = local[:, 0]
    image = (local[:, 1:] * (depth.mean() / depth)[:, None]).astype(np.float32)
    # Level edges are skipped: a flat top, or a scan line, looks straight and bends in depth too.
    outward = _OUTWARD[np.abs(_OUTWARD @ axes[1:, 2]) < _MAX_UPWARD_COSINE]

    extents, count = outward @ image.T, round(_EDGE_SHARE * len(xyz))
    on_edge = extents > extents.max(axis=1, keepdims=True) - _EDGE_WIDTH
    for side in np.flatnonzero(on_edge.sum(axis=1) > count):
        (left, up), edge = outward[side], extents[side].argpartition(-count)[-count:]
        if _measure_bend(image[edge] @ (-up, left), depth[edge]) > _MAX_EDGE_BEND:
            return True
    return False


def _measure_bend(along: np.ndarray, depth: np.ndarray) -> float:
    """Return the RMS distance of an edge's depths from their best line, less their noise."""
    order = along.argsort()
    along, depth = along[order] - along.mean(), depth[order] - depth.mean()
    residuals = depth - along * (along @ depth) / (along @ along or 1)
    noise_variance = np.mean(np.diff(residuals) ** 2) / 2
    return max(np.mean(residuals**2) - noise_variance, 0) ** 0.5

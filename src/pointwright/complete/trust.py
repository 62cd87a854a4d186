"""When a completion should not be relied on."""

import numpy as np

from pointwright.complete.inference import Inferred
from pointwright.complete.outline import is_cut_off
from pointwright.complete.shape import Shape

FEWEST_POINTS = 500
# A spread under this share of the widest is only noise.
_THIN = 0.012
_LEAST_SCENE = 5.0
"""Metres across. What is smaller and lies around its sensor is an object that was centred."""


def doubt(inferred: Inferred, sensor: np.ndarray, max_error: float) -> str | None:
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


def pins_down(template: Shape) -> bool:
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

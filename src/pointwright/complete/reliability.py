"""The checks that mark a completion as unreliable.

`python -m shipped.splitting.calibrate` prints the limits that suit the shipped model.
"""

import numpy as np

from pointwright.complete.free_space import FreeSpaceEvidence
from pointwright.complete.inference import InferredShape
from pointwright.complete.partial import view_axes
from pointwright.complete.result import CompletedShape
from pointwright.complete.scene import FoundObject
from pointwright.complete.templates import TemplateFit
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.sampling import random_subsample

# Limits on the probabilities that splitting gives.
MAX_MERGED = 0.027
MAX_PARTIAL = 0.5
MAX_HIDDEN = 0.55
# Limits on the shares of `FreeSpaceEvidence`.
MAX_FREE_SHARE = 0.058
MAX_HIDDEN_SHARE = 0.055
MAX_UNSEEN_SHARE = 0.1  # Above what simulation asks, since real sensors miss dark and shiny spots.
MAX_LIFT = 0.06
"""How far a shape may end above what it stands on, as a share of its diagonal."""

_MIN_POINTS = 50  # Fewer show neither an outline nor free space.
_MIN_UNJUDGED_POINTS = 300  # For a network that does not judge its own error.
# A smaller cloud that lies around its sensor is not a scene, but an object that was centred.
_MIN_SCENE_METRES = 5.0
_MIN_THICKNESS = 0.012  # A spread below this share of the widest spread is only noise.
_MIN_TEMPLATE_SPAN = 0.6  # The share of a template's diagonal that the points must span.
# A template is exact, so it must agree more closely than a network's shape.
_TEMPLATE_STRICTNESS = 0.6
_MAX_TEMPLATE_STRAY = 0.03  # All but 3% of the points lie within this share of its diagonal.

_CUT_OFF = "one side looks cut off, by an occluder or by the edge of the view"
_MIN_OUTLINE_POINTS, _OUTLINE_POINTS = 400, 1024
_OUTLINE_ANGLES = np.radians(np.arange(0, 360, 2))
_OUTWARD = np.column_stack([np.cos(_OUTLINE_ANGLES), np.sin(_OUTLINE_ANGLES)]).astype(np.float32)
_MAX_UPWARD_COSINE = np.cos(np.radians(15))
_EDGE_SHARE = 0.02  # The share of the points that must lie along a straight edge.
# These two are shares of the object's size, chosen on simulated views of the training meshes.
_EDGE_WIDTH = 0.01
_MAX_EDGE_BEND = 0.03


def find_unreliable_reason(
    inferred: InferredShape, sensor: np.ndarray, max_error: float, found: FoundObject | None = None
) -> str | None:
    """Return why a network's result should not be trusted, or None if it is reliable."""
    shape, error = inferred.shape, inferred.error
    measured, box = shape.measured, shape.box
    if len(measured) < (_MIN_POINTS if error is not None else _MIN_UNJUDGED_POINTS):
        return f"only {len(measured)} points were seen, which is too few to check"
    is_lone = found is None or found.partial.surroundings is None
    if is_lone and box.size[0] > max(_MIN_SCENE_METRES, 2 * np.linalg.norm(sensor - box.centre)):
        return "the points lie around the sensor, as a scene's do; see `scene=True`, or `units=`"
    doubts = found.group.doubts if found else None
    if doubts and doubts.merged > MAX_MERGED:
        return "it may be several objects, or none"
    if doubts and doubts.partial > MAX_PARTIAL:
        return "it may be a part of another object"
    if reason := _find_degeneracy(measured) or _find_hiding(shape, found):
        return reason
    if inferred.sensor_used:
        if (
            doubts is None
            and len(measured) >= _MIN_OUTLINE_POINTS
            and _is_cut_off(measured, sensor)
        ):
            return _CUT_OFF
        if reason := _judge_evidence(inferred.evidence):
            return reason
    if error is not None and not error <= max_error:  # An error of NaN is unreliable too.
        return f"the predicted error, {error:.4f} of the diagonal, is above {max_error:g}"
    return found.group.caveat if found else None


def find_template_doubt(fit: TemplateFit, sensor_used: bool, found: FoundObject) -> str | None:
    """Return why a fitted template should not be trusted, or None if it explains all that was seen.

    One flat face or a small patch fits in many places, and a part of a can fits a whole one.
    """
    shape = fit.shape
    measured, size = shape.measured, np.linalg.norm(shape.box.size)
    span = np.linalg.norm(np.ptp(measured, axis=0))
    if span < _MIN_TEMPLATE_SPAN * size or _find_degeneracy(measured):
        return "the points do not fix its pose"
    distances = k_nearest(shape.xyz[len(measured) :], random_subsample(measured, 500), 1)[0]
    if np.quantile(distances, 0.97) > _MAX_TEMPLATE_STRAY * size:
        return "some of the points lie off it"
    if not sensor_used:
        return "free space cannot be checked without the sensor's position"
    return _find_hiding(shape, found) or _judge_evidence(fit.evidence, _TEMPLATE_STRICTNESS)


def measure_lift(shape: CompletedShape, found: FoundObject | None) -> float:
    """Return how far a shape ends above what it stands on, as a share of its diagonal."""
    scene = found.partial.surroundings if found else None
    if scene is None or scene.floor is None:
        return 0.0
    return float((shape.xyz[::8, 2].min() - scene.floor) / np.linalg.norm(shape.box.size))


def _find_hiding(shape: CompletedShape, found: FoundObject | None) -> str | None:
    if found and found.group.doubts and found.group.doubts.hidden > MAX_HIDDEN:
        return "a part of it is hidden, or out of view"
    if measure_lift(shape, found) > MAX_LIFT:
        return "its base is hidden, or what it rests on was not seen"
    return None


def _judge_evidence(evidence: FreeSpaceEvidence, strictness: float = 1.0) -> str | None:
    if evidence.hidden_share > strictness * MAX_HIDDEN_SHARE:
        return f"something in front hides {evidence.hidden_share:.0%} of it"
    if evidence.unseen_share > strictness * MAX_UNSEEN_SHARE:
        return f"it looks cut off, as {evidence.unseen_share:.0%} of its near side gave no points"
    if evidence.free_share > strictness * MAX_FREE_SHARE:
        return f"{evidence.free_share:.0%} of its shape fell in space that was seen to be empty"
    return None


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

"""Whether something has cut off an object's outline, so that it looks like a smaller one.

An object's own edge that looks straight from the sensor is, but for chance, straight in space.
The edge of an occluder, of the field of view or of a crop looks straight, yet bends in depth.
"""

import numpy as np

from pointwright.complete.faults import view_axes
from pointwright.geometry.sampling import some_rows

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
    xyz = xyz[some_rows(len(xyz), _POINTS)]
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

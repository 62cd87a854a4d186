"""Whether two sweeps could have been matched in another place.

Floors and walls match wherever they are slid along themselves, so only the surfaces that face a
direction say anything about it. Those must match where odometry put them, and nowhere else.
"""

import numpy as np
from pykdtree.kdtree import KDTree

from pointwright.geometry.sampling import some_rows
from pointwright.sensor.motion.patches import Patches

_FACING_PROBES = 300
_FEWEST_FACING = 20
_POOREST_MATCH = 0.3
_RIVAL_SHARE = 0.4
_FARTHEST_SHIFT = 5.0


def doubt(earlier: np.ndarray, later: Patches, voxel: float) -> str | None:
    """Why not to trust the fit of a sweep's patches to (N, 3) earlier points, if there is cause."""
    centres, normals = later
    unfixed = "nothing in the scene fixes the motion in one direction"
    if len(centres) < _FEWEST_FACING:
        return unfixed
    tree, reach = KDTree(earlier), voxel / 3
    weakest = np.linalg.eigh(normals.T @ normals).eigenvectors[:, 0]
    longest = np.linalg.eigh(np.cov(centres.T)).eigenvectors[:, 2]
    shifts = np.arange(3 * reach, _FARTHEST_SHIFT, reach / 2)
    shifts = np.concatenate([[0], shifts, -shifts])
    for direction in (longest, weakest):
        facing = centres[np.abs(normals @ direction) > 0.6]
        if len(facing) < _FEWEST_FACING:
            return unfixed
        slid = facing[some_rows(len(facing), _FACING_PROBES)] + shifts[:, None, None] * direction
        distances, _ = tree.query(slid.reshape(-1, 3), distance_upper_bound=reach)
        matched = np.isfinite(distances).reshape(len(shifts), -1).mean(axis=1)
        rival = 1 + matched[1:].argmax()
        if matched[rival] > _RIVAL_SHARE * max(matched[0], _POOREST_MATCH):
            return f"the scene repeats: it also fits {abs(shifts[rival]):.2f} m further along"
        if matched[0] < _POOREST_MATCH:
            return "the sweeps do not fit each other"
    return None

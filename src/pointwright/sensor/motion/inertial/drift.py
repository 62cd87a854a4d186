"""Taking the slow bending out of a tracked run: its tilt by gravity, and its curve in plan.

The correction depends on the place along the run and not on the time, so that a stretch which is
passed twice stays in one piece.
"""

import numpy as np
from numpy.polynomial import Polynomial
from scipy.spatial.transform import Rotation

from pointwright.geometry.transforms import levelling_transform, normalise

_NODE_M, _MOST_NODES = 1.0, 500
_SMOOTHING_M = 8.0
_SETTLING_SWEEPS = 50
"""Gravity is known poorly at first."""
_USUAL_BOW_M = 0.3
"""The standard deviation of a face's true bow."""
_MOST_SDS = 4.0
"""A run that curves by more than these standard deviations has gone round a bend."""
_CHORD_NODES = 3


def unbend(poses: np.ndarray, ups: np.ndarray, drift_sd: float) -> tuple[np.ndarray, float]:
    """Return the (S, K, 4, 4) poses of S sweeps with z up, and the metres of bow taken out.

    `ups` are the (S, 3) estimates of up in the map. `drift_sd` is the radians a metre by which the
    map's heading may drift. Nothing shows that drift but the face's own straightness, so the run's
    curve is shared between the two by their variances.
    """
    positions = poses[:, poses.shape[1] // 2, :3, 3]
    centre = positions.mean(axis=0)
    axis = np.linalg.svd(positions - centre, full_matrices=False).Vh[0]
    places = (positions - centre) @ axis
    length = float(np.ptp(places))
    weights = np.minimum(np.arange(1, len(ups) + 1) / _SETTLING_SWEEPS, 1) ** 2
    if length < 2 * _SMOOTHING_M:
        return levelling_transform(weights @ ups) @ poses, 0.0
    nodes = np.linspace(places.min(), places.max(), min(int(length / _NODE_M), _MOST_NODES))
    levels = [levelling_transform(_smooth(places - node, ups, weights))[:3, :3] for node in nodes]
    curvature = _find_curvature(places, positions, nodes)
    variance = drift_sd**2 + (8 * _USUAL_BOW_M / length**2) ** 2
    drift = curvature * drift_sd**2 / variance if curvature**2 < _MOST_SDS**2 * variance else 0.0
    turns = Rotation.from_rotvec(np.outer(nodes, [0, 0, -drift])) * Rotation.from_matrix(levels)
    # A smooth centre line is laid down again piece by piece, and the poses keep their offsets.
    line = np.column_stack([Polynomial.fit(places, column, 2)(nodes) for column in positions.T])
    pieces = (turns[:-1].apply(np.diff(line, axis=0)) + turns[1:].apply(np.diff(line, axis=0))) / 2
    moved = np.vstack([line[0], pieces]).cumsum(axis=0)
    table = np.hstack([turns.as_rotvec(), line, moved])
    turn, old, new = np.hsplit(np.column_stack([np.interp(places, nodes, c) for c in table.T]), 3)
    rotations = Rotation.from_rotvec(turn).as_matrix()
    corrections = np.tile(np.eye(4), (len(poses), 1, 1))
    corrections[:, :3, :3] = rotations
    corrections[:, :3, 3] = new - np.einsum("sij,sj->si", rotations, old)
    unbent = corrections[:, None] @ poses
    unbent[..., :3, 3] += poses[0, 0, :3, 3] - unbent[0, 0, :3, 3]
    return unbent, abs(drift) * length**2 / 8


def _smooth(offsets: np.ndarray, ups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (3,) up at offset 0, by local linear regression with a Gaussian window."""
    terms = np.column_stack([np.ones(len(offsets)), offsets / _SMOOTHING_M])
    weighted = terms.T * weights * np.exp(-(terms[:, 1] ** 2) / 2)
    normal = weighted @ terms
    normal[1, 1] += 0.01 * normal[0, 0]  # A long stop alone shows no slope.
    return normalise(np.linalg.solve(normal, weighted @ ups)[0])


def _find_curvature(places: np.ndarray, positions: np.ndarray, nodes: np.ndarray) -> float:
    """Return the radians a metre by which the path turns left in plan, by Theil and Sen's slope.

    That median is not moved by the path's short bends, where supports have advanced.
    """
    order = np.argsort(places)
    x, y = (np.interp(nodes, places[order], column[order]) for column in positions.T[:2])
    steps = (x + 1j * y)[_CHORD_NODES:] - (x + 1j * y)[:-_CHORD_NODES]
    headings = np.angle(steps * steps.sum().conjugate())
    first, second = np.triu_indices(len(headings), len(headings) // 4)
    return float(np.median((headings[second] - headings[first]) / (nodes[second] - nodes[first])))

"""Registering a sweep to the map's planes, near the IMU's prediction, without slipping by a leg.

Floor, canopies and coal match wherever they are slid along the face. So the place along it is
taken only from the landmarks: the surfaces that face along it, which are mostly the legs' sides.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pointwright.sensor.motion.inertial.kalman import POSITION, TURN, VELOCITY
from pointwright.sensor.motion.inertial.surfels import PlaneMatches, SurfelMap

_LEAST_SD_M = 0.012
"""Of a point against its plane, however thin that is."""
_INDEPENDENT_SHARE = 0.25
"""Points share the errors of their planes, so each counts as this much of a measurement."""
_ROBUST_SDS, _INLIER_SDS = 3.0, 2.0
_FIRST_SLACK_M, _MOST_SLACK_M = 0.03, 0.3
_MOST_STEPS = 12
_CONVERGED_M, _LEVER_M = 7e-4, 4.0
_SLANTED_COSINE, _FACING_COSINE = 0.25, 0.5
FEWEST_LANDMARKS = 12
_SEARCH_STEP_M = 0.05
_SEARCH_POINTS = 1500
_SAME_PLACE_M = 0.3
_LEAST_OVERLAP = 0.6
_RIVAL_SHARE = 0.8
"""A second place within the IMU's reach that matches this share as well is a rival."""
_BETTER_SHARE = 1.25
"""A place anywhere that matches this much better shows that the IMU has misled."""


class PredictedSweep(NamedTuple):
    """Points where the IMU puts them, as (N, 3) offsets from the (3,) `centre` of the sensor."""

    offsets: np.ndarray
    delays: np.ndarray
    """(N, 1) seconds after the middle of the sweep."""
    centre: np.ndarray

    def place(self, correction: np.ndarray) -> np.ndarray:
        """Return the (N, 3) points in the map, after a (9,) turn, shift and change of velocity."""
        turned = self.offsets @ Rotation.from_rotvec(correction[TURN]).as_matrix().T
        return turned + (self.centre + correction[POSITION]) + self.delays * correction[VELOCITY]

    def thin(self, most: int) -> "PredictedSweep":
        """Return at most that many of the points, evenly spread over the rows."""
        step = len(self.offsets) // most + 1
        return PredictedSweep(self.offsets[::step], self.delays[::step], self.centre)


class Registration(NamedTuple):
    """The (9,) correction of a predicted sweep, and its quality."""

    correction: np.ndarray
    covariance: np.ndarray
    """(9, 9), with what the IMU knew."""
    inliers: int
    along: np.ndarray
    """(3,) the direction that the surfaces constrain least, which is along the face."""
    landmarks: int
    """The inliers that face that direction."""
    view_m: float
    """How far the inliers spread in that direction, as a standard deviation."""


def register(
    sweep: PredictedSweep,
    surfels: SurfelMap,
    prior: np.ndarray,
    start: np.ndarray | None = None,
    along: np.ndarray | None = None,
) -> Registration:
    """Return the most probable correction, by point-to-plane Gauss-Newton with robust weights.

    `prior` is the (9, 9) covariance of the prediction. The search begins at the correction `start`.
    """
    correction = np.zeros(9) if start is None else start
    information = total = np.linalg.inv(prior)
    variances = prior.diagonal()
    slack = 2 * np.sqrt(variances[POSITION].max() + _LEVER_M**2 * variances[TURN].max())
    slack = np.clip(slack, _FIRST_SLACK_M, _MOST_SLACK_M)
    direction = along
    for _ in range(_MOST_STEPS):
        found = surfels.match(sweep.place(correction), sweep.centre + correction[POSITION])
        variance = found.variances + _LEAST_SD_M**2
        robust = (1 + found.distances**2 / (_ROBUST_SDS**2 * variance + slack**2)) ** -2
        if direction is None:
            direction = np.linalg.eigh(found.normals.T @ found.normals).eigenvectors[:, 0]
        is_inlier = found.distances**2 < _INLIER_SDS**2 * variance
        jacobian, landmarks = _linearise(sweep, found, direction, is_inlier)
        weighted = jacobian.T * (_INDEPENDENT_SHARE * robust / variance)
        total = information + weighted @ jacobian
        step = -np.linalg.solve(total, weighted @ found.distances + information @ correction)
        correction = correction + step
        moved = np.linalg.norm(step[POSITION]) + _LEVER_M * np.linalg.norm(step[TURN])
        if moved < _CONVERGED_M and slack < _FIRST_SLACK_M:
            break
        slack /= 2
    assert direction is not None
    spread = sweep.offsets[found.rows[is_inlier]] @ direction
    view = float(spread.std()) if len(spread) else 0.0
    return Registration(correction, np.linalg.inv(total), len(spread), direction, landmarks, view)


def _linearise(
    sweep: PredictedSweep, found: PlaneMatches, along: np.ndarray, is_inlier: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return the (M, 9) Jacobian of the distances, and the number of landmarks."""
    cosines = found.normals @ along
    is_facing = np.abs(cosines) > _FACING_COSINE
    # The slight slant of a noisy floor would pass for knowledge of the place along the face.
    is_ignored = (np.abs(cosines) < _SLANTED_COSINE) | (is_facing.sum() < FEWEST_LANDMARKS)
    normals = found.normals - np.outer(cosines * is_ignored, along)
    turns = np.cross(sweep.offsets[found.rows], normals)
    jacobian = np.hstack([turns, normals, normals * sweep.delays[found.rows]])
    return jacobian, int(np.count_nonzero(is_facing & is_inlier))


def search_along(
    sweep: PredictedSweep,
    surfels: SurfelMap,
    prior: np.ndarray,
    along: np.ndarray,
    reach: float,
    *,
    beyond: float,
    per_overlap: bool,
) -> Registration | None:
    """Return the one match within `reach` metres along the face, or None if it is in doubt.

    The sweep is also tried for `beyond` more metres. If it fits clearly better there, then the
    match that the IMU suggests is a slip.
    """
    few = sweep.thin(_SEARCH_POINTS)
    settled = register(few, surfels, prior, along=along).correction
    settled[POSITION] -= (settled[POSITION] @ along) * along
    farthest = reach + beyond
    shifts = np.arange(-farthest, farthest, _SEARCH_STEP_M)
    scores, overlaps = np.zeros((2, len(shifts)))
    xyz = sweep.place(settled)
    for row, shift in enumerate(shifts):
        found = surfels.match(xyz + shift * along, sweep.centre + shift * along)
        fits = np.exp(-(found.distances**2) / (2 * found.variances + _SEARCH_STEP_M**2 / 2))
        scores[row] = fits @ (np.abs(found.normals @ along) > _FACING_COSINE)
        overlaps[row] = len(found.rows)
    if per_overlap:  # Where the map ends, a shift back would win only by overlapping more of it.
        scores /= np.maximum(overlaps, _LEAST_OVERLAP * overlaps.max() + 1)
    is_near = np.abs(shifts) <= reach
    likely = scores * is_near * np.exp(-((shifts / reach) ** 2) / 2)
    best = likely.argmax()
    is_rival = (likely > _RIVAL_SHARE * likely[best]) | (scores > _BETTER_SHARE * scores[best])
    if is_rival[np.abs(shifts - shifts[best]) > _SAME_PLACE_M].any():
        return None
    settled[POSITION] += shifts[best] * along
    return register(sweep, surfels, prior, settled)

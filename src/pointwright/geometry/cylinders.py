"""Fitting a stepped cylinder, such as a hydraulic leg, to points with outliers."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from pointwright.geometry.least_squares import (
    MIN_NOISE_M,
    ResidualModel,
    median,
    robust_deviation,
    solve_robustly,
)
from pointwright.geometry.sampling import uniform_subsample
from pointwright.geometry.transforms import axes_from_z

_MAX_ROUGH_POINTS = 800  # Of the rounds before the last.
_MAX_STAGES = 6
_MIN_STAGE_STEP_M = 0.006  # The least change of radius between two stages.
_MIN_STAGE_LENGTH_M = 0.05
_MIN_STAGE_POINTS = 6
_MIN_STEP_DEVIATIONS = 3.3  # A step must be this significant.
_MIN_INLIER_WEIGHT = 0.2
_END_PERCENTILES = (0.5, 99.5)


class Cylinder(NamedTuple):
    """Stages of different radii along one axis, in metres."""

    centre: np.ndarray
    frame: np.ndarray
    """(3, 3) unit rows: two across the axis, then the axis."""
    covariance: np.ndarray
    """(4, 4) of the centre's shifts and the axis's slopes along the frame's first two rows."""
    ends: np.ndarray
    """(S + 1,) distances from the centre along the axis at which the stages begin and end."""
    radii: np.ndarray
    radius_sensitivity: np.ndarray
    """(4, S) change of those shifts and slopes with each stage's radius."""
    facing: np.ndarray
    """The mean outward normal of its points. Its length is 0 if it was seen from all sides."""
    inliers: np.ndarray
    noise: float

    @property
    def axis(self) -> np.ndarray:
        return self.frame[2]

    @property
    def length(self) -> float:
        return float(self.ends[-1] - self.ends[0])

    def with_radii(self, radii: np.ndarray) -> "Cylinder":
        """Return the best fit for known radii, which must be near the fitted ones."""
        change = self.radius_sensitivity @ (radii - self.radii)
        shift, slope = change.reshape(2, 2) @ self.frame[:2]
        frame = axes_from_z(self.axis + slope, self.frame[0])
        return self._replace(centre=self.centre + shift, frame=frame, radii=radii)

    def covariance_at(self, along: float) -> np.ndarray:
        """Return the (3, 3) covariance of the axis's position at a distance from the centre."""
        lever = np.hstack([self.frame[:2].T, along * self.frame[:2].T])
        return lever @ self.covariance @ lever.T


def fit_cylinder(
    points: np.ndarray, axis: np.ndarray, radii: tuple[float, float], noise: float
) -> Cylinder | None:
    """Fit a stepped cylinder to (N, 3) points, which may show one side of it, or return None.

    `axis` is its rough direction, and `radii` is the rough range of its radii. The fit alternates
    between finding the stages and robust least squares.
    """
    frame = axes_from_z(axis, np.eye(3)[np.abs(axis).argmin()])
    centre = median(points.T)
    order = np.argsort(points @ axis)
    points = points[order]
    centre = centre + _guess_axis_position((points - centre) @ frame.T, radii) @ frame[:2]
    for most in (_MAX_ROUGH_POINTS, _MAX_ROUGH_POINTS, None):
        local = (uniform_subsample(points, most or len(points)) - centre) @ frame.T
        reach = np.hypot(local[:, 0], local[:, 1])
        cuts = _find_stages(local, reach)
        sizes = [median(reach[first:last]) for first, last in pairwise(cuts)]
        model = _stepped_cylinder_model(local, cuts)
        start = np.concatenate([np.zeros(4), sizes])
        found = solve_robustly(model, start, None if most else points, noise, reach=3.5, steps=4)
        if found is None:
            return None
        centre = centre + found.parameters[:2] @ frame[:2]
        frame = axes_from_z(frame[2] + found.parameters[2:4] @ frame[:2], frame[0])
    assert found is not None
    kept = found.weights > _MIN_INLIER_WEIGHT
    along = (points - centre) @ frame[2]
    low, high = np.percentile(along[kept], _END_PERCENTILES)
    ends = np.concatenate([[low], along[cuts[1:-1] - 1].clip(low, high), [high]])
    inliers = kept[np.argsort(order)]
    jacobian = model(found.parameters)[1][kept]
    radius_sensitivity = -np.linalg.lstsq(jacobian[:, :4], jacobian[:, 4:])[0]
    facing = jacobian[:, :2].mean(axis=0) @ frame[:2]
    return Cylinder(
        centre=centre,
        frame=frame,
        covariance=found.covariance[:4, :4],
        ends=ends,
        radii=found.parameters[4:],
        radius_sensitivity=radius_sensitivity,
        facing=facing,
        inliers=inliers,
        noise=found.noise,
    )


def _guess_axis_position(local: np.ndarray, radii: tuple[float, float]) -> np.ndarray:
    """Return the (2,) position of the axis about which slabs of the points are most round.

    The points are sorted along z. This grid search is needed because least squares alone may put
    the axis on the wrong side of the surface.
    """
    slabs = 4
    sample = uniform_subsample(local, min(240, len(local) // slabs * slabs))
    turns = np.exp(2j * np.pi * np.arange(12) / 12)
    places = np.append(np.outer([0.3, 0.55, 0.8], radii[1] * turns), 0)
    reach = np.abs(sample[:, 0] + 1j * sample[:, 1] - places[:, None])
    reach = reach.reshape(len(places), slabs, -1)
    misfit = np.abs(reach - median(reach)[..., None].clip(*radii))
    best = places[np.minimum(misfit, radii[1] / 4).sum(axis=(1, 2)).argmin()]
    return np.array([best.real, best.imag])


def _find_stages(local: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Return the (S + 1,) rows that bound the stages of points that are sorted along z.

    `reach` is each point's distance from the z axis. The steps come from greedy forward selection.
    From one side, a step looks like a tilt of the axis. So each step is tested on what remains
    after the tilt and the earlier steps are fitted.
    """
    along, count = local[:, 2], len(local)
    cuts = [0, count]
    jacobian = _stepped_cylinder_model(local, np.array(cuts))(np.zeros(5))[1]
    running = median_filter(reach, 11, mode="mirror")
    noise = max(robust_deviation(np.diff(reach)) / np.sqrt(2), MIN_NOISE_M)
    reach = np.minimum(np.maximum(reach, running - 3 * noise), running + 3 * noise)

    # For a cut after each point, `pull / room` is the least-squares size of the step.
    basis = np.linalg.qr(jacobian)[0].T
    pull = np.cumsum(reach - (basis @ reach) @ basis)
    room = np.arange(1, count + 1) - (np.cumsum(basis, axis=1) ** 2).sum(axis=0)
    while len(cuts) <= _MAX_STAGES:
        allowed = np.zeros(count, bool)
        for first, last in pairwise(cuts):
            ends = along[first] + _MIN_STAGE_LENGTH_M, along[last - 1] - _MIN_STAGE_LENGTH_M
            low, high = along.searchsorted(ends)
            low, high = max(low, first + _MIN_STAGE_POINTS), min(high, last - _MIN_STAGE_POINTS + 1)
            allowed[low - 1 : max(high - 1, 0)] = True
        strength, room = np.abs(pull), np.maximum(room, 1e-6)
        evidence = strength * (allowed & (strength > _MIN_STAGE_STEP_M * room)) / np.sqrt(room)
        cut = int(evidence.argmax()) + 1
        if evidence[cut - 1] < _MIN_STEP_DEVIATIONS * noise:
            break
        cuts = sorted([*cuts, cut])
        # One step of Gram-Schmidt adds the new stage to what is fitted.
        step = -basis[:, :cut].sum(axis=1) @ basis
        step[:cut] += 1
        step /= np.sqrt(step @ step)
        basis, summed = np.vstack([basis, step]), np.cumsum(step)
        pull, room = pull - (step @ reach) * summed, room - summed**2
    return np.array(cuts)


def _stepped_cylinder_model(local: np.ndarray, cuts: np.ndarray) -> ResidualModel:
    """Return the model whose parameters are two shifts, two slopes and each stage's radius."""
    across, along = local[:, :2].T.copy(), local[:, 2].copy()
    jacobian = np.zeros((3 + len(cuts), len(local)))  # By rows, which NumPy fills more quickly.
    for stage, (first, last) in enumerate(pairwise(cuts)):
        jacobian[4 + stage, first:last] = 1

    def model(guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = across - guess[:2, None] - along * guess[2:4, None]
        reach = np.sqrt(offsets[0] ** 2 + offsets[1] ** 2) + 1e-9
        jacobian[:2] = offsets / reach
        jacobian[2:4] = along * jacobian[:2]
        return reach - guess[4:] @ jacobian[4:], jacobian.T

    return model

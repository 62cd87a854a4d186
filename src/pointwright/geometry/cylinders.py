"""Stepped cylinders fitted to points with outliers, with their uncertainty."""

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

_MAX_STAGES = 6
_MIN_STAGE_STEP_M = 0.006


class Cylinder(NamedTuple):
    """A straight run of stages with one axis, such as a hydraulic ram."""

    centre: np.ndarray
    frame: np.ndarray
    """(3, 3) unit rows: two across the axis, then the axis."""
    covariance: np.ndarray
    """(4, 4) of the centre's shifts and the axis's slopes along the frame's first two rows."""
    ends: np.ndarray
    """(S + 1,) distances from the centre along the axis at which the stages begin and end."""
    radii: np.ndarray
    sway: np.ndarray
    """(4, S) how those shifts and slopes of the best fit change with each stage's radius."""
    facing: np.ndarray
    """The mean outward normal of its points: of length 0 if it is seen from all round."""
    inliers: np.ndarray
    noise: float

    @property
    def axis(self) -> np.ndarray:
        return self.frame[2]

    @property
    def length(self) -> float:
        return float(self.ends[-1] - self.ends[0])

    def with_radii(self, radii: np.ndarray) -> "Cylinder":
        """The best fit if the radii are known to be these, which are near its own."""
        shift, slope = (self.sway @ (radii - self.radii)).reshape(2, 2) @ self.frame[:2]
        frame = axes_from_z(self.axis + slope, self.frame[0])
        return self._replace(centre=self.centre + shift, frame=frame, radii=radii)

    def covariance_at(self, along: float) -> np.ndarray:
        """(3, 3) of the axis's position at a distance from the centre."""
        lever = np.hstack([self.frame[:2].T, along * self.frame[:2].T])
        return lever @ self.covariance @ lever.T


def fit_cylinder(
    points: np.ndarray, axis: np.ndarray, radii: tuple[float, float], noise: float
) -> Cylinder | None:
    """The stepped cylinder through (N, 3) points, which may show one side of it.

    `axis` is its rough direction, and its stages' radii lie roughly within `radii`.
    """
    frame = axes_from_z(axis, np.eye(3)[np.abs(axis).argmin()])
    centre = median(points.T)
    order = np.argsort(points @ axis)
    points = points[order]
    centre = centre + _guess_axis_position((points - centre) @ frame.T, radii) @ frame[:2]
    for _ in range(3):
        local = (points - centre) @ frame.T
        reach = np.hypot(local[:, 0], local[:, 1])
        stage = _find_stages(local)
        sizes = np.array([median(reach[stage == index]) for index in range(stage[-1] + 1)])
        start = np.concatenate([np.zeros(4), sizes])
        found = solve_robustly(
            _stepped_cylinder_model(local, stage), start, points, noise, reach=3.5, steps=4
        )
        if found is None:
            return None
        centre = centre + found.parameters[:2] @ frame[:2]
        frame = axes_from_z(frame[2] + found.parameters[2:4] @ frame[:2], frame[0])
    assert found is not None
    kept = found.weights > 0.2
    along = (points - centre) @ frame[2]
    low, high = np.percentile(along[kept], (0.5, 99.5))
    ends = np.concatenate([[low], along[np.flatnonzero(np.diff(stage))].clip(low, high), [high]])
    inliers = kept[np.argsort(order)]
    slopes = _stepped_cylinder_model(local, stage)(found.parameters)[1][kept]
    sway = -np.linalg.lstsq(slopes[:, :4], slopes[:, 4:])[0]
    facing = slopes[:, :2].mean(axis=0) @ frame[:2]
    spread, sizes = found.covariance[:4, :4], found.parameters[4:]
    return Cylinder(centre, frame, spread, ends, sizes, sway, facing, inliers, found.noise)


def _guess_axis_position(local: np.ndarray, radii: tuple[float, float]) -> np.ndarray:
    """The (2,) place across the axis about which slabs of the sorted points are most nearly round.

    Least squares alone may settle on the wrong side of the surface.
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


def _find_stages(local: np.ndarray) -> np.ndarray:
    """The stage of each point, sorted along z, by adding the step that explains most in turn.

    Seen from one side, a step and a slope look alike, so each is judged beside the other.
    """
    along, rows = local[:, 2], np.arange(len(local))
    reach, slopes = _stepped_cylinder_model(local, np.zeros(len(local), int))(np.zeros(5))
    running = median_filter(reach, 11, mode="mirror")
    noise = max(robust_deviation(np.diff(reach)) / np.sqrt(2), MIN_NOISE_M)
    reach = reach.clip(running - 3 * noise, running + 3 * noise)
    cuts = np.array([0, len(local)])
    while len(cuts) <= _MAX_STAGES:
        basis = np.linalg.qr(slopes)[0]
        pull = np.cumsum(reach - basis @ (reach @ basis))[:-1]
        room = np.maximum(rows[1:] - (np.cumsum(basis, axis=0)[:-1] ** 2).sum(axis=1), 1e-6)
        run = np.searchsorted(cuts, rows[1:], side="right")
        first, last = cuts[run - 1], cuts[run]
        allowed = np.minimum(rows[1:] - first, last - rows[1:]) >= 6
        allowed &= np.minimum(along[1:] - along[first], along[last - 1] - along[1:]) > 0.05
        evidence = (allowed & (np.abs(pull) > _MIN_STAGE_STEP_M * room)) * np.abs(pull) / room**0.5
        if evidence.max() < 3.3 * noise:
            break
        cut = evidence.argmax() + 1
        cuts, slopes = np.sort(np.append(cuts, cut)), np.column_stack([slopes, rows < cut])
    return np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))


def _stepped_cylinder_model(local: np.ndarray, stage: np.ndarray) -> ResidualModel:
    along, in_stage = local[:, 2:], np.eye(stage[-1] + 1)[stage]

    def model(guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        across = local[:, :2] - guess[:2] - along * guess[2:4]
        reach = np.hypot(across[:, 0], across[:, 1]) + 1e-9
        outward = across / reach[:, None]
        return reach - guess[4:][stage], np.hstack([outward, along * outward, in_stage])

    return model

"""Planes and stepped cylinders fitted to points with outliers, each with its uncertainty."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

TUKEY_REACH = 4.0
"""Residuals of more than this many times the noise get no weight."""
LEAST_NOISE = 0.002
_PATCH = 0.25
_TRIALS = 200
_TRIAL_POINTS = 400
_MOST_STAGES = 5
_LEAST_STAGE_STEP = 0.008

Model = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From (P,) parameters to (N,) residuals and the (N, P) rates at which they fall."""


class Solution(NamedTuple):
    parameters: np.ndarray
    covariance: np.ndarray
    weights: np.ndarray
    """(N,) from 0 for an outlier to 1."""
    noise: float


class Plane(NamedTuple):
    """In the coordinates of its points, z = a + b x + c y."""

    coefficients: np.ndarray
    covariance: np.ndarray
    inliers: np.ndarray
    """(N,) bool."""
    noise: float

    def above(self, points: np.ndarray) -> np.ndarray:
        """How far along z each of (N, 3) points lies above the plane."""
        return points[:, 2] - _design(points) @ self.coefficients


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
    inliers: np.ndarray
    noise: float

    @property
    def axis(self) -> np.ndarray:
        return self.frame[2]

    @property
    def length(self) -> float:
        return float(self.ends[-1] - self.ends[0])

    def covariance_at(self, along: float) -> np.ndarray:
        """(3, 3) of the axis's position at a distance from the centre."""
        lever = np.hstack([self.frame[:2].T, along * self.frame[:2].T])
        return lever @ self.covariance @ lever.T


def unit(vectors: np.ndarray) -> np.ndarray:
    """(..., 3) vectors scaled to length 1."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def frame_about(z: np.ndarray, x_hint: np.ndarray) -> np.ndarray:
    """(3, 3) right-handed unit rows x, y and z, with x as near the hint as it can be."""
    z = unit(z)
    x = unit(x_hint - (x_hint @ z) * z)
    return np.array([x, np.cross(z, x), z])


def robust_spread(residuals: np.ndarray) -> float:
    """The standard deviation about 0 of normal residuals, which outliers hardly move."""
    return 1.4826 * float(np.median(np.abs(residuals)))


def solve(
    model: Model, start: np.ndarray, points: np.ndarray, noise: float, steps: int = 6
) -> Solution | None:
    """Gauss-Newton with Tukey's weights, from a first guess of the noise; None if undetermined.

    Neighbouring points share errors, so the covariance also counts the scatter between patches.
    """
    parameters = start.astype(float)
    for _ in range(steps):
        residuals, slopes = model(parameters)
        near = np.abs(residuals) < TUKEY_REACH * noise
        if np.count_nonzero(near) < 2 * len(start):
            return None
        noise = float(np.clip(robust_spread(residuals[near]), LEAST_NOISE, 1.2 * noise))
        weights = np.maximum(1 - (residuals / (TUKEY_REACH * noise)) ** 2, 0) ** 2
        weighted = slopes * weights[:, None]
        inverse = np.linalg.inv(weighted.T @ slopes + 1e-9 * np.eye(len(start)))
        parameters = parameters + inverse @ (weighted.T @ residuals)
    patches = np.floor(points / _PATCH).astype(np.int64) @ (1, 1 << 20, 1 << 40)
    patch = np.unique(patches, return_inverse=True)[1]
    pulls = inverse @ [np.bincount(patch, column * residuals) for column in weighted.T]
    return Solution(parameters, inverse * noise**2 + pulls @ pulls.T, weights, noise)


def evenly(points: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the rows, from first to last."""
    if len(points) <= most:
        return points
    return points[np.linspace(0, len(points) - 1, most).astype(int)]


def find_plane(
    points: np.ndarray, steepest: float, band: float, solid_below: float = 0.0
) -> np.ndarray | None:
    """The coefficients of the plane that has most of (N, 3) points within `band`, by RANSAC.

    `steepest` bounds its slope. Each point beneath it counts `solid_below` against it.
    """
    if len(points) < 6:
        return None
    sample = evenly(points, _TRIAL_POINTS)
    corners = sample[np.random.default_rng(0).integers(len(sample), size=(3, _TRIALS))]
    normals = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    allowed = np.hypot(normals[:, 0], normals[:, 1]) < steepest * np.abs(normals[:, 2])
    if not allowed.any():
        return None
    normals = normals[allowed] / normals[allowed, 2:]
    trials = np.column_stack([(normals * corners[0, allowed]).sum(axis=1), -normals[:, :2]])
    above = (sample[:, 2] - trials @ _design(sample).T) / band
    scores = np.maximum(1 - above**2, 0).sum(axis=1) - solid_below * (above < -2).sum(axis=1)
    return trials[scores.argmax()]


def fit_plane(points: np.ndarray, start: np.ndarray, noise: float) -> Plane | None:
    """The plane of those (N, 3) points that lie near the one with coefficients `start`."""
    design = _design(points)
    found = solve(lambda guess: (points[:, 2] - design @ guess, design), start, points, noise)
    if found is None:
        return None
    return Plane(found.parameters, found.covariance, found.weights > 0.2, found.noise)


def _design(points: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(points)), points[:, :2]])


def fit_cylinder(
    points: np.ndarray, axis: np.ndarray, radii: tuple[float, float], noise: float
) -> Cylinder | None:
    """The stepped cylinder through (N, 3) points, which may show one side of it.

    `axis` is its rough direction, and its stages' radii lie roughly within `radii`.
    """
    frame = frame_about(axis, np.eye(3)[np.abs(axis).argmin()])
    centre = np.median(points, axis=0)
    order = np.argsort(points @ axis)
    points = points[order]
    centre = centre + _likeliest_axis((points - centre) @ frame.T, radii) @ frame[:2]
    for _ in range(3):
        local = (points - centre) @ frame.T
        reach = np.hypot(local[:, 0], local[:, 1])
        stage = _stages(reach.clip(radii[0] - noise, radii[1] + noise), local[:, 2])
        sizes = [np.median(reach[stage == index]) for index in range(stage[-1] + 1)]
        start = np.concatenate([np.zeros(4), sizes])
        found = solve(_stepped_cylinder(local, stage), start, points, noise, steps=4)
        if found is None:
            return None
        centre = centre + found.parameters[:2] @ frame[:2]
        frame = frame_about(frame[2] + found.parameters[2:4] @ frame[:2], frame[0])
    kept = found.weights > 0.2
    along = (points - centre) @ frame[2]
    low, high = np.percentile(along[kept], (0.5, 99.5))
    ends = np.concatenate([[low], along[np.flatnonzero(np.diff(stage))].clip(low, high), [high]])
    inliers = kept[np.argsort(order)]
    spread = found.covariance[:4, :4]
    return Cylinder(centre, frame, spread, ends, found.parameters[4:], inliers, found.noise)


def _likeliest_axis(local: np.ndarray, radii: tuple[float, float]) -> np.ndarray:
    """The (2,) place across the axis about which slabs of the sorted points are most nearly round.

    Least squares alone may settle on the wrong side of the surface.
    """
    slabs = 4
    sample = evenly(local, min(240, len(local) // slabs * slabs))
    turns = np.exp(2j * np.pi * np.arange(12) / 12)
    places = np.append(np.outer([0.3, 0.55, 0.8], radii[1] * turns), 0)
    reach = np.abs(sample[:, 0] + 1j * sample[:, 1] - places[:, None])
    reach = reach.reshape(len(places), slabs, -1)
    misfit = np.abs(reach - np.median(reach, axis=2, keepdims=True).clip(*radii))
    best = places[np.minimum(misfit, radii[1] / 4).sum(axis=(1, 2)).argmin()]
    return np.array([best.real, best.imag])


def _stages(reach: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Each sorted point's stage, by splitting again and again where the radius steps most."""
    noise = max(robust_spread(np.diff(reach)) / np.sqrt(2), LEAST_NOISE)
    sums = np.concatenate([[0], np.cumsum(reach)])
    cuts, rows = np.array([0, len(reach)]), np.arange(1, len(reach))
    while len(cuts) <= _MOST_STAGES:
        run = np.searchsorted(cuts, rows, side="right")
        first, last = cuts[run - 1], cuts[run]
        below, above = np.maximum(rows - first, 1), last - rows
        step = np.abs((sums[rows] - sums[first]) / below - (sums[last] - sums[rows]) / above)
        shortest = np.minimum(along[rows] - along[first], along[last - 1] - along[rows])
        allowed = (np.minimum(below, above) >= 6) & (shortest > 0.05) & (step > _LEAST_STAGE_STEP)
        evidence = allowed * step * np.sqrt(below * above / (below + above)) / noise
        if evidence.max() < 3.5:
            break
        cuts = np.sort(np.append(cuts, rows[evidence.argmax()]))
    return np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))


def _stepped_cylinder(local: np.ndarray, stage: np.ndarray) -> Model:
    along, in_stage = local[:, 2:], np.eye(stage[-1] + 1)[stage]

    def model(guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        across = local[:, :2] - guess[:2] - along * guess[2:4]
        reach = np.hypot(across[:, 0], across[:, 1]) + 1e-9
        outward = across / reach[:, None]
        return reach - guess[4:][stage], np.hstack([outward, along * outward, in_stage])

    return model

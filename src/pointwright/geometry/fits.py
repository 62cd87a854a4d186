"""Planes and stepped cylinders fitted to points with outliers, each with its uncertainty."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

LEAST_NOISE = 0.002
_PATCH = 0.25
_TRIALS = 200
_TRIAL_POINTS = 400
_LEVEL = 0.008
_GRID = np.mgrid[-2:3, -2:3].reshape(2, -1).T
_MOST_STAGES = 6
_LEAST_STAGE_STEP = 0.006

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
        return height_above(points, self.coefficients)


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
        frame = frame_about(self.axis + slope, self.frame[0])
        return self._replace(centre=self.centre + shift, frame=frame, radii=radii)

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


def cell_keys(points: np.ndarray, cell: float | np.ndarray) -> np.ndarray:
    """A number for the cell of each of (N, 3) points, which span under a million cells."""
    return np.floor(points / cell).astype(np.int64) @ (1 << 40, 1 << 20, 1)


def robust_spread(residuals: np.ndarray) -> float:
    """The standard deviation about 0 of normal residuals, which outliers hardly move."""
    return 1.4826 * float(np.median(np.abs(residuals)))


def solve(
    model: Model, start: np.ndarray, points: np.ndarray, noise: float, reach: float, steps: int
) -> Solution | None:
    """Gauss-Newton with Tukey's weights, from a first guess of the noise; None if undetermined.

    Residuals of more than `reach` times the noise get no weight. Neighbouring points share
    errors, so the covariance also counts the scatter between patches.
    """
    parameters, greatest = start.astype(float), 1.25 * noise
    for _ in range(steps):
        residuals, slopes = model(parameters)
        near = np.abs(residuals) < max(reach, 3) * noise
        if np.count_nonzero(near) < 2 * len(start):
            return None
        noise = float(np.clip(robust_spread(residuals[near]), LEAST_NOISE, greatest))
        weights = np.maximum(1 - (residuals / (reach * noise)) ** 2, 0) ** 2
        weighted = slopes * weights[:, None]
        inverse = np.linalg.inv(weighted.T @ slopes + 1e-9 * np.eye(len(start)))
        parameters = parameters + inverse @ (weighted.T @ residuals)
    patch = np.unique(cell_keys(points, _PATCH), return_inverse=True)[1]
    pulls = inverse @ [np.bincount(patch, column * residuals) for column in weighted.T]
    return Solution(parameters, inverse * noise**2 + pulls @ pulls.T, weights, noise)


def evenly(points: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the rows, from first to last."""
    if len(points) <= most:
        return points
    return points[np.linspace(0, len(points) - 1, most).astype(int)]


def _trial_planes(points: np.ndarray, steepest: float | tuple[float, float]) -> np.ndarray:
    """The (T, 3) coefficients of planes through three of the points each."""
    corners = points[np.random.default_rng(0).integers(len(points), size=(3, _TRIALS))]
    normals = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    allowed = (np.abs(normals[:, :2]) < np.abs(normals[:, 2:]) * steepest).all(axis=1)
    normals = normals[allowed] / normals[allowed, 2:]
    return np.column_stack([(normals * corners[0, allowed]).sum(axis=1), -normals[:, :2]])


def find_plane(
    points: np.ndarray, steepest: float, band: float, solid_below: float = 0.0
) -> np.ndarray | None:
    """The coefficients of the plane that has most of (N, 3) points within `band`, by RANSAC.

    `steepest` bounds its slopes. Each point beneath it counts `solid_below` against it.
    """
    if len(points) < 6:
        return None
    sample = evenly(points, _TRIAL_POINTS)
    trials = _trial_planes(sample, steepest)
    above = (sample[:, 2] - trials @ _design(sample).T) / band
    scores = np.maximum(1 - above**2, 0).sum(axis=1) - solid_below * (above < -2).sum(axis=1)
    return trials[scores.argmax()] if len(trials) else None


def find_top_plane(points: np.ndarray, steepest: tuple[float, float]) -> np.ndarray | None:
    """The coefficients of the highest large plane in (N, 3) points, with slopes up to `steepest`.

    The slope is that along which the points fall into the sharpest levels, so that parallel
    surfaces, such as a plate and its ribs, agree on it rather than tilt it between them.
    """
    sample = evenly(points, _TRIAL_POINTS)
    slopes = _trial_planes(sample, steepest)[:, 1:]
    if not len(slopes):
        return None
    for step in (0.016, 0.005, 0):
        counts, lowest = _level_counts(sample[:, 2] - slopes @ sample[:, :2].T)
        best = (counts**2).sum(axis=1).argmax()
        slopes, sample = slopes[best] + step * _GRID, evenly(points, 4 * _TRIAL_POINTS)
    profile = np.pad(counts[best], 1)
    peaks = (profile[1:-1] >= np.maximum(profile[:-2], profile[2:])) & (
        counts[best] > 0.25 * profile.max()
    )
    return np.array([lowest[best] + _LEVEL * np.flatnonzero(peaks)[-1], *slopes[0]])


def _level_counts(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A smoothed histogram of each row of (T, N) heights, and the height of its first bin."""
    bins = 200
    lowest = np.median(heights, axis=1) - _LEVEL * bins / 2
    level = np.rint((heights - lowest[:, None]) / _LEVEL).clip(-1, bins).astype(int) + 1
    level += (bins + 2) * np.arange(len(heights))[:, None]
    counts = np.bincount(level.ravel(), minlength=len(heights) * (bins + 2)).reshape(-1, bins + 2)
    return gaussian_filter1d(counts[:, 1:-1].astype(float), 1.3, mode="constant"), lowest


def find_bottom_plane(
    points: np.ndarray, steepest: tuple[float, float], under: np.ndarray, share: float
) -> np.ndarray:
    """The coefficients of the highest plane at the (2,) place `under` that the points rest on.

    A `share` of the (N, 3) points may lie beneath it.
    """
    slopes, across = np.zeros((1, 2)), points[:, :2] - under
    deepest = max(round(2 * share * len(points)), 1)
    for step in np.outer([1 / 3, 1 / 9, 1 / 27], steepest):
        slopes = slopes[0] + step * _GRID
        lowest = np.sort(points[:, 2] - slopes @ across.T)[:, :deepest]
        # Their mean, unlike one of them, suffers if the plane tips to cut off a far corner.
        best = lowest[:, deepest // 4 :].mean(axis=1).argmax()
        slopes = slopes[best : best + 1]
    return np.array([np.median(lowest[best]) - slopes[0] @ under, *slopes[0]])


def fit_plane(
    points: np.ndarray, start: np.ndarray, noise: float, reach: float = 2.6
) -> Plane | None:
    """The plane of those (N, 3) points that lie near the one with coefficients `start`.

    A short `reach`, in times the noise, keeps it from sliding towards a surface close beside it.
    """
    design = _design(points)

    def model(guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return points[:, 2] - design @ guess, design

    found = solve(model, start, points, noise, reach, steps=7)
    if found is None:
        return None
    return Plane(found.parameters, found.covariance, found.weights > 0, found.noise)


def height_above(points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """How far along z each of (N, 3) points lies above a plane."""
    return points[:, 2] - coefficients[0] - points[:, :2] @ coefficients[1:]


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
        stage = _stages(local)
        sizes = np.array([np.median(reach[stage == index]) for index in range(stage[-1] + 1)])
        start = np.concatenate([np.zeros(4), sizes])
        found = solve(_stepped_cylinder(local, stage), start, points, noise, reach=3.5, steps=4)
        if found is None:
            return None
        centre = centre + found.parameters[:2] @ frame[:2]
        frame = frame_about(frame[2] + found.parameters[2:4] @ frame[:2], frame[0])
    kept = found.weights > 0.2
    along = (points - centre) @ frame[2]
    low, high = np.percentile(along[kept], (0.5, 99.5))
    ends = np.concatenate([[low], along[np.flatnonzero(np.diff(stage))].clip(low, high), [high]])
    inliers = kept[np.argsort(order)]
    slopes = _stepped_cylinder(local, stage)(found.parameters)[1][kept]
    sway = -np.linalg.lstsq(slopes[:, :4], slopes[:, 4:])[0]
    facing = slopes[:, :2].mean(axis=0) @ frame[:2]
    spread, sizes = found.covariance[:4, :4], found.parameters[4:]
    return Cylinder(centre, frame, spread, ends, sizes, sway, facing, inliers, found.noise)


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


def _stages(local: np.ndarray) -> np.ndarray:
    """The stage of each point, sorted along z, by adding the step that explains most in turn.

    Seen from one side, a step and a slope look alike, so each is judged beside the other.
    """
    along, rows = local[:, 2], np.arange(len(local))
    reach, slopes = _stepped_cylinder(local, np.zeros(len(local), int))(np.zeros(5))
    running = median_filter(reach, 11, mode="mirror")
    noise = max(robust_spread(np.diff(reach)) / np.sqrt(2), LEAST_NOISE)
    reach = reach.clip(running - 3 * noise, running + 3 * noise)
    cuts = np.array([0, len(local)])
    while len(cuts) <= _MOST_STAGES:
        basis = np.linalg.qr(slopes)[0]
        pull = np.cumsum(reach - basis @ (reach @ basis))[:-1]
        room = np.maximum(rows[1:] - (np.cumsum(basis, axis=0)[:-1] ** 2).sum(axis=1), 1e-6)
        run = np.searchsorted(cuts, rows[1:], side="right")
        first, last = cuts[run - 1], cuts[run]
        allowed = np.minimum(rows[1:] - first, last - rows[1:]) >= 6
        allowed &= np.minimum(along[1:] - along[first], along[last - 1] - along[1:]) > 0.05
        evidence = (allowed & (np.abs(pull) > _LEAST_STAGE_STEP * room)) * np.abs(pull) / room**0.5
        if evidence.max() < 3.3 * noise:
            break
        cut = evidence.argmax() + 1
        cuts, slopes = np.sort(np.append(cuts, cut)), np.column_stack([slopes, rows < cut])
    return np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))


def _stepped_cylinder(local: np.ndarray, stage: np.ndarray) -> Model:
    along, in_stage = local[:, 2:], np.eye(stage[-1] + 1)[stage]

    def model(guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        across = local[:, :2] - guess[:2] - along * guess[2:4]
        reach = np.hypot(across[:, 0], across[:, 1]) + 1e-9
        outward = across / reach[:, None]
        return reach - guess[4:][stage], np.hstack([outward, along * outward, in_stage])

    return model

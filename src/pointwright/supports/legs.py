"""Finding each leg among the points labelled as legs, and the direction of their row."""

import numpy as np
from scipy.spatial import KDTree

from pointwright.geometry.cylinders import Cylinder, fit_cylinder
from pointwright.geometry.fits import cell_keys, evenly, frame_about, unit
from pointwright.progress import progress
from pointwright.supports.parts import UP
from pointwright.supports.sheet import Sheet

LEAST_POINTS = 24
MOST_POINTS = 2500
RANGE_NOISE = 0.03
"""The most that a fit expects, in metres; it finds the scan's own from there."""
MISSED_STEP = 0.006
"""A step in a surface, in metres, that a fit may fail to notice."""
_STEEPEST = np.radians(50)


def _tilts() -> np.ndarray:
    turns = [np.exp(2j * np.pi * np.arange(6 * ring) / (6 * ring)) * ring for ring in (1, 2, 3, 4)]
    slopes = 0.17 * np.concatenate([[0], *turns])
    return unit(np.column_stack([slopes.real, slopes.imag, np.ones(len(slopes))]))


_TILTS = _tilts()


def find_legs(xyz: np.ndarray, sheet: Sheet) -> list[Cylinder]:
    """The legs in (N, 3) points."""
    found = _search(xyz, sheet, _TILTS)
    usual_noise = np.median([leg.noise for leg, _ in found] or [0])
    roughest = min(1.5 * usual_noise, 1.2 * RANGE_NOISE)
    clean = [(leg, rows) for leg, rows in found if leg.noise < roughest]
    # A rough fit has often taken in some of the next leg, so it is tried again without that.
    left_over = np.ones(len(xyz), bool)
    for _, rows in clean:
        left_over[rows] = False
    usual_axis = unit(np.median([leg.axis for leg, _ in clean] or [UP], axis=0))
    rest = xyz[left_over]
    found = [(leg, xyz[rows]) for leg, rows in clean]
    found += [(leg, rest[rows]) for leg, rows in _search(rest, sheet, usual_axis[None])]
    legs = _without_shadows(_without_fittings(found, sheet.leg_diameter_m), sheet.leg_diameter_m)
    return _true_to_size(legs, sheet.leg_diameter_m / 2)


def _without_fittings(found: list[tuple[Cylinder, np.ndarray]], diameter: float) -> list[Cylinder]:
    """Valves and hoses are often labelled as leg, and show by standing out from its barrel."""
    if not found:
        return []
    radius, noise = np.median([(barrel_radius(leg), leg.noise) for leg, _ in found], axis=0)
    reach = max(radius, diameter / 2) + 2.5 * noise
    legs = []
    for leg, points in found:
        for _ in range(2):
            within = _from_axis(points, leg.centre, leg.axis) < reach
            if np.count_nonzero(~within) <= 0.02 * len(points):
                break
            points = points[within]
            leg = _fitted(points, leg.axis, diameter) or leg
        legs.append(leg)
    return legs


def barrel_radius(leg: Cylinder) -> float:
    """Of the thickest stage that is too long to be a collar."""
    lengths = np.diff(leg.ends)
    return float(leg.radii[lengths >= min(0.25, lengths.max())].max())


def _true_to_size(legs: list[Cylinder], radius: float) -> list[Cylinder]:
    """Range noise makes a leg seem thinner and nearer. The known barrel shows by how much."""
    shortfalls = radius - np.array([barrel_radius(leg) for leg in legs])
    shortfalls = shortfalls[np.abs(shortfalls) < 0.1 * radius]
    if len(shortfalls) < max(len(legs) / 2, 3):
        return legs
    noise = np.median([leg.noise for leg in legs])
    # More than noise can explain is an error of the sheet, which must not move the legs.
    shortfall = np.clip(np.median(shortfalls), 0, 5 * noise**2 / radius)
    growths = (shortfall * radius / leg.radii.clip(radius / 2) for leg in legs)
    return [leg.with_radii(leg.radii + more) for leg, more in zip(legs, growths, strict=True)]


def _search(xyz: np.ndarray, sheet: Sheet, tilts: np.ndarray) -> list[tuple[Cylinder, np.ndarray]]:
    """Follow and fit legs, from the densest places to the sparsest. Each comes with its rows."""
    if len(xyz) < LEAST_POINTS:
        return []
    diameter, tallest = sheet.leg_diameter_m, sheet.height_range_m[1]
    # Squashed, a ball takes in the whole height of a leg but few of its neighbours.
    squashed = xyz * (1, 1, 0.4)
    tree = KDTree(squashed)
    keys = cell_keys(squashed, diameter / 2)
    _, seeds, counts = np.unique(keys, return_index=True, return_counts=True)
    seeds = seeds[np.argsort(-counts, kind="stable")][: np.count_nonzero(counts >= 3)]
    free, untried = np.ones(len(xyz), bool), np.ones(len(xyz), bool)
    found = []
    with progress("Finding legs", len(seeds)) as report:
        for done, seed in enumerate(seeds):
            if not untried[seed]:
                continue
            report(done)
            rows = np.array(tree.query_ball_point(squashed[seed], 0.5 * tallest + diameter))
            rows = rows[free[rows]]
            near = xyz[rows]
            run, axis = _follow(near, xyz[seed], diameter, tilts)
            untried[rows[run]] = False
            if leg := _fitted(near[run], axis, diameter):
                taken = rows[_from_axis(near, leg.centre, leg.axis) < diameter / 2 + 5 * leg.noise]
                free[taken] = untried[taken] = False
                found.append((leg, taken))
    return found


def _from_axis(points: np.ndarray, centre: np.ndarray, axis: np.ndarray) -> np.ndarray:
    offsets = points - centre
    return np.sqrt(np.abs(np.einsum("ij,ij->i", offsets, offsets) - (offsets @ axis) ** 2))


def _follow(
    points: np.ndarray, seed: np.ndarray, diameter: float, tilts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which points lie in a tube through `seed` near one of the `tilts`, and its direction."""
    close = points[np.linalg.norm(points - seed, axis=1) < 0.75 * diameter]
    centre = close.mean(axis=0)
    offsets = evenly(points[np.linalg.norm(points - centre, axis=1) < 1.2], 500) - centre
    across = (offsets**2).sum(axis=1, keepdims=True) - (offsets @ tilts.T) ** 2
    inside = np.maximum(1 - across / (0.65 * diameter) ** 2, 0).sum(axis=0)
    axis = tilts[(inside * tilts[:, 2]).argmax()]
    for reach in (1.0, 2.0, np.inf, np.inf):
        run = _from_axis(points, centre, axis) < 0.65 * diameter
        run &= np.abs((points - centre) @ axis) < reach
        if np.count_nonzero(run) < LEAST_POINTS // 2:
            break
        centre = points[run].mean(axis=0)
        offsets = points[run] - centre
        along = offsets @ axis
        axis = unit(along @ offsets + 0.04 * len(along) * axis)
    return run, axis


def _fitted(points: np.ndarray, axis: np.ndarray, diameter: float) -> Cylinder | None:
    """The leg that the points make, unless they make something else."""
    if len(points) < LEAST_POINTS:
        return None
    points = evenly(points, MOST_POINTS)
    leg = fit_cylinder(points, axis, (0.25 * diameter, 0.55 * diameter), RANGE_NOISE)
    if leg is None or leg.length < 1.2 * diameter or leg.axis @ UP < np.cos(_STEEPEST):
        return None
    radius = np.average(leg.radii, weights=np.diff(leg.ends) + 1e-6)
    # On a short leg, a small step that the fit has missed passes for a slope.
    stretch = np.sqrt(12) * (points[leg.inliers] @ leg.axis).std()
    missed = (MISSED_STEP / stretch**2) ** 2 * np.diag([0, 0, 1, 1])
    leg = leg._replace(covariance=leg.covariance + missed)
    steady = np.sqrt(np.trace(leg.covariance[2:, 2:])) < 0.1
    round_enough = leg.inliers.mean() > 0.6 and 0.22 * diameter < radius < 0.8 * diameter
    return leg if steady and round_enough else None


def _without_shadows(legs: list[Cylinder], diameter: float) -> list[Cylinder]:
    """Of fits that stand too close to be two legs, the one with more points."""
    if not legs:
        return legs
    legs = sorted(legs, key=lambda leg: -leg.inliers.sum())
    centres, kept = np.array([leg.centre for leg in legs]), np.ones(len(legs), bool)
    for index, leg in enumerate(legs):
        if kept[index]:
            kept[index + 1 :] &= _from_axis(centres[index + 1 :], leg.centre, leg.axis) > diameter
    return [leg for leg, keep in zip(legs, kept, strict=True) if keep]


def row_direction(legs: list[Cylinder]) -> np.ndarray:
    """The (3,) direction in which two or more legs stand side by side, of either sign."""
    centres, axes = np.array([leg.centre for leg in legs]), np.array([leg.axis for leg in legs])
    near = KDTree(centres).query(centres, list(range(2, min(len(legs), 13) + 1)))[1]
    offsets = centres[near] - centres[:, None]
    offsets -= (offsets * axes[:, None]).sum(axis=2, keepdims=True) * axes[:, None]
    offsets = unit(offsets.reshape(-1, 3))
    direction = np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, -1]
    # Offsets between two lines, or between front and rear legs, pull the mean aside.
    for widest in (0.6, 0.25, 0.1):
        frame = frame_about(direction, UP)
        local = offsets @ frame.T
        local *= np.sign(local[:, 2:])
        aligned = local[local[:, 2] > np.cos(widest)]
        if len(aligned):
            direction = unit(np.median(aligned, axis=0) @ frame)
    return direction

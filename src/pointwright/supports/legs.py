"""Fitting a stepped cylinder to each leg, and finding the direction in which the legs line up.

The barrel is the thick lowest stage of a leg. A "diameter" as a unit is the sheet's leg diameter.
"""

import numpy as np
from scipy.spatial import KDTree

from pointwright.geometry.cylinders import Cylinder, fit_cylinder
from pointwright.geometry.sampling import uniform_subsample, voxel_keys
from pointwright.geometry.transforms import axes_from_z, normalise
from pointwright.progress import show_progress
from pointwright.supports.points import MAX_RANGE_NOISE_M, UNNOTICED_STEP_M, UP
from pointwright.supports.sheet import Sheet

# The search for seeds.
_HEIGHT_SCALE = 0.4  # With z scaled so, a ball holds a leg's whole height but few other legs.
_SEARCH_RADIUS_HEIGHTS = 0.5  # Of the tallest support, in the scaled points.
_MIN_SEED_POINTS = 3  # A voxel with fewer points is taken for noise.
_CLAIM_MARGIN_SDS = 5  # Points this near a fitted leg are not offered to another leg.

# Growing a tube of points from a seed.
_TRIAL_SLOPE_STEP = 0.17  # Between rings of trial axes; about 10 degrees.
_TRIAL_RINGS = 4
_SEED_RADIUS_DIAMETERS = 0.75  # Takes in the leg's whole cross-section around a seed.
_VOTE_RADIUS_M = 1.2  # Points this near the seed vote on the first axis.
_MAX_VOTING_POINTS = 500
_TUBE_RADIUS_DIAMETERS = 0.65  # Wider than the leg, since the points' mean is off its axis.
_TUBE_HALF_LENGTHS_M = (1.0, 2.0, np.inf, np.inf)  # The tube grows as its axis gets surer.
_AXIS_DAMPING_M2 = 0.04  # Holds the axis of a short tube near its last value.

# What counts as a leg.
_MIN_POINTS = 24  # Fewer do not fix a cylinder.
_MAX_POINTS = 2500  # Bounds the time of one fit.
_START_RADII_DIAMETERS = (0.25, 0.55)  # From the thinnest stage to the barrel.
_MEAN_RADIUS_DIAMETERS = (0.22, 0.8)  # Thinner is a hose or a ram, and thicker a flat surface.
_MIN_LENGTH_DIAMETERS = 1.2  # A shorter piece shows no direction.
_MAX_TILT_RAD = np.radians(50)  # Flatter cylinders are rams and pipes.
_MAX_AXIS_SD_RAD = 0.1  # A less sure axis is of no use for pairing.
_MIN_INLIER_SHARE = 0.6  # Most of the points must lie on the cylinder.

# Cleaning the fits.
_ROUGH_FIT_OF_MEDIAN = 1.5  # A fit that much noisier than most has points of something else.
_ROUGH_FIT_M = 1.2 * MAX_RANGE_NOISE_M  # So has one that is noisier than any sensor.
_FITTING_MARGIN_SDS = 2.5  # Points farther outside the barrel are on valves or hoses.
_MAX_FITTING_SHARE = 0.02  # Noise alone puts a few points there, so these need no new fit.
_FITTING_PASSES = 2
_MIN_BARREL_LENGTH_M = 0.25  # A shorter stage is a collar.

# Correcting the radii for range noise.
_MAX_RADIUS_ERROR_SHARE = 0.1  # A leg that differs more from the sheet did not show its barrel.
_MIN_BARRELS = 3  # For a median.
_MAX_RADIUS_BIAS_FACTOR = 5  # Times noise² / radius, which is how the bias scales.

# The direction of the row.
_ROW_NEIGHBOURS = 12  # Of each leg, whose offsets vote.
_ROW_CONES_RAD = (0.6, 0.25, 0.1)  # Each pass drops the offsets outside a narrower cone.


def _make_trial_axes() -> np.ndarray:
    """Return (T, 3) unit axes: the vertical, and rings of 6, 12 and so on around it."""
    rings = [
        np.exp(2j * np.pi * np.arange(6 * ring) / (6 * ring)) * ring
        for ring in range(1, _TRIAL_RINGS + 1)
    ]
    slopes = _TRIAL_SLOPE_STEP * np.concatenate([[0], *rings])
    return normalise(np.column_stack([slopes.real, slopes.imag, np.ones(len(slopes))]))


_TRIAL_AXES = _make_trial_axes()


def find_legs(xyz: np.ndarray, sheet: Sheet) -> list[Cylinder]:
    """Return a stepped cylinder for each leg in the (N, 3) points that are labelled as leg."""
    diameter = sheet.leg_diameter_m
    first_pass = _extract_cylinders(xyz, sheet, _TRIAL_AXES)
    median_noise = np.median([leg.noise for leg, _ in first_pass] or [0])
    max_noise = min(_ROUGH_FIT_OF_MEDIAN * median_noise, _ROUGH_FIT_M)
    clean = [(leg, rows) for leg, rows in first_pass if leg.noise < max_noise]

    # A rough fit has often taken in some of the next leg, so it is tried again without that leg.
    unused = np.ones(len(xyz), bool)
    for _, rows in clean:
        unused[rows] = False
    rest = xyz[unused]
    median_axis = normalise(np.median([leg.axis for leg, _ in clean] or [UP], axis=0))
    second_pass = _extract_cylinders(rest, sheet, median_axis[None])

    found = [(leg, xyz[rows]) for leg, rows in clean]
    found += [(leg, rest[rows]) for leg, rows in second_pass]
    legs = _refit_without_fittings(found, diameter)
    legs = drop_near_legs(legs, diameter)
    return _correct_radius_bias(legs, diameter / 2)


def barrel_radius(leg: Cylinder) -> float:
    """Return the radius of the thickest stage that is too long to be a collar."""
    lengths = np.diff(leg.ends)
    return float(leg.radii[lengths >= min(_MIN_BARREL_LENGTH_M, lengths.max())].max())


def leg_foot(leg: Cylinder) -> np.ndarray:
    """Return the lowest point of a leg's axis that the scan shows."""
    return leg.centre + leg.ends[0] * leg.axis


def leg_top(leg: Cylinder) -> np.ndarray:
    """Return the highest point of a leg's axis that the scan shows."""
    return leg.centre + leg.ends[-1] * leg.axis


def axis_variance(leg: Cylinder) -> float:
    """Return the variance of a leg's direction in square radians, summed over both tilts."""
    return np.trace(leg.covariance[2:, 2:])


def estimate_row_direction(legs: list[Cylinder]) -> np.ndarray:
    """Return the (3,) direction, of either sign, in which two or more legs stand side by side.

    It starts as the principal axis of the offsets between near legs, and is refined by medians.
    """
    centres = np.array([leg.centre for leg in legs])
    axes = np.array([leg.axis for leg in legs])
    ranks = list(range(2, min(len(legs), _ROW_NEIGHBOURS + 1) + 1))  # Rank 1 is the leg itself.
    neighbours = KDTree(centres).query(centres, ranks)[1]
    offsets = centres[neighbours] - centres[:, None]
    offsets -= (offsets * axes[:, None]).sum(axis=2, keepdims=True) * axes[:, None]
    offsets = normalise(offsets.reshape(-1, 3))
    direction = np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, -1]
    # Offsets between two lines, or between front and rear legs, pull the principal axis aside.
    for cone in _ROW_CONES_RAD:
        frame = axes_from_z(direction, UP)
        local = offsets @ frame.T
        local *= np.sign(local[:, 2:])
        aligned = local[local[:, 2] > np.cos(cone)]
        if len(aligned):
            direction = normalise(np.median(aligned, axis=0) @ frame)
    return direction


def _extract_cylinders(
    xyz: np.ndarray, sheet: Sheet, trial_axes: np.ndarray
) -> list[tuple[Cylinder, np.ndarray]]:
    """Fit legs greedily from seeds, the densest voxel first. Return each leg with its rows."""
    if len(xyz) < _MIN_POINTS:
        return []
    diameter = sheet.leg_diameter_m
    search_radius = _SEARCH_RADIUS_HEIGHTS * sheet.height_range_m[1] + diameter
    scaled = xyz * (1, 1, _HEIGHT_SCALE)
    longest = np.ptp(
        scaled, axis=0
    ).argmax()  # Sorted along it, the points near a seed are a slice.
    order = np.argsort(scaled[:, longest])
    columns = np.ascontiguousarray(scaled[order].T)
    keys = voxel_keys(scaled, diameter / 2)
    _, seeds, counts = np.unique(keys, return_index=True, return_counts=True)
    seeds = seeds[np.argsort(-counts, kind="stable")]
    seeds = seeds[: np.count_nonzero(counts >= _MIN_SEED_POINTS)]
    unclaimed = np.ones(len(xyz), bool)
    untried = np.ones(len(xyz), bool)
    found = []
    with show_progress("Finding legs", len(seeds)) as report:
        for done, seed in enumerate(seeds):
            if not untried[seed]:
                continue
            report(done)
            bounds = scaled[seed, longest] + np.array([-search_radius, search_radius])
            span = slice(*columns[longest].searchsorted(bounds))
            squares = ((columns[:, span] - scaled[seed, :, None]) ** 2).sum(axis=0)
            rows = order[span][squares < search_radius**2]
            rows = rows[unclaimed[rows]]
            near = np.asfortranarray(xyz.take(rows, axis=0))  # Sums over x, y and z are quicker.
            in_tube, axis = _grow_tube(near, xyz[seed], diameter, trial_axes)
            untried[rows[in_tube]] = False
            if leg := _fit_leg(near[in_tube], axis, diameter):
                distances = _distance_to_axis(near, leg.centre, leg.axis)
                claimed = rows[distances < diameter / 2 + _CLAIM_MARGIN_SDS * leg.noise]
                unclaimed[claimed] = untried[claimed] = False
                found.append((leg, claimed))
    return found


def _distance_to_axis(points: np.ndarray, centre: np.ndarray, axis: np.ndarray) -> np.ndarray:
    offsets = points - centre
    return np.sqrt(np.abs(np.einsum("ij,ij->i", offsets, offsets) - (offsets @ axis) ** 2))


def _grow_tube(
    points: np.ndarray, seed: np.ndarray, diameter: float, trial_axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of the points in a tube through `seed`, and the tube's axis.

    The trial axis with most points around it is the start. Power iteration then turns it towards
    the principal axis of the points in the tube.
    """
    radius = _TUBE_RADIUS_DIAMETERS * diameter
    close = points[np.linalg.norm(points - seed, axis=1) < _SEED_RADIUS_DIAMETERS * diameter]
    centre = close.mean(axis=0)
    voters = points[np.linalg.norm(points - centre, axis=1) < _VOTE_RADIUS_M]
    offsets = uniform_subsample(voters, _MAX_VOTING_POINTS) - centre
    squared_distances = (offsets**2).sum(axis=1, keepdims=True) - (offsets @ trial_axes.T) ** 2
    votes = np.maximum(1 - squared_distances / radius**2, 0).sum(axis=0)
    axis = trial_axes[(votes * trial_axes[:, 2]).argmax()]
    for half_length in _TUBE_HALF_LENGTHS_M:
        in_tube = _distance_to_axis(points, centre, axis) < radius
        in_tube &= np.abs((points - centre) @ axis) < half_length
        if np.count_nonzero(in_tube) < _MIN_POINTS // 2:
            break
        centre = points[in_tube].mean(axis=0)
        offsets = points[in_tube] - centre
        along = offsets @ axis
        axis = normalise(along @ offsets + _AXIS_DAMPING_M2 * len(along) * axis)
    return in_tube, axis


def _fit_leg(points: np.ndarray, axis: np.ndarray, diameter: float) -> Cylinder | None:
    """Fit a stepped cylinder from a first axis. Return None unless it has the shape of a leg."""
    if len(points) < _MIN_POINTS:
        return None
    points = uniform_subsample(points, _MAX_POINTS)
    thinnest, thickest = (share * diameter for share in _START_RADII_DIAMETERS)
    leg = fit_cylinder(points, axis, (thinnest, thickest), MAX_RANGE_NOISE_M)
    if leg is None:
        return None
    if leg.length < _MIN_LENGTH_DIAMETERS * diameter or leg.axis @ UP < np.cos(_MAX_TILT_RAD):
        return None

    # On a short leg, a small step that the fit has missed looks like a slope.
    covered_length = np.sqrt(12) * (points[leg.inliers] @ leg.axis).std()
    step_covariance = (UNNOTICED_STEP_M / covered_length**2) ** 2 * np.diag([0, 0, 1, 1])
    leg = leg._replace(covariance=leg.covariance + step_covariance)

    mean_radius = np.average(leg.radii, weights=np.diff(leg.ends) + 1e-6)
    min_radius, max_radius = (share * diameter for share in _MEAN_RADIUS_DIAMETERS)
    is_steady = np.sqrt(axis_variance(leg)) < _MAX_AXIS_SD_RAD
    is_round = leg.inliers.mean() > _MIN_INLIER_SHARE and min_radius < mean_radius < max_radius
    return leg if is_steady and is_round else None


def _refit_without_fittings(
    found: list[tuple[Cylinder, np.ndarray]], diameter: float
) -> list[Cylinder]:
    """Fit each leg again without the points that stand out from its barrel.

    Those are on valves and hoses, which are often labelled as leg.
    """
    if not found:
        return []
    radius, noise = np.median([(barrel_radius(leg), leg.noise) for leg, _ in found], axis=0)
    max_distance = max(radius, diameter / 2) + _FITTING_MARGIN_SDS * noise
    legs = []
    for leg, points in found:
        for _ in range(_FITTING_PASSES):
            on_leg = _distance_to_axis(points, leg.centre, leg.axis) < max_distance
            if np.count_nonzero(~on_leg) <= _MAX_FITTING_SHARE * len(points):
                break
            points = points[on_leg]
            leg = _fit_leg(points, leg.axis, diameter) or leg
        legs.append(leg)
    return legs


def drop_near_legs(legs: list[Cylinder], distance: float) -> list[Cylinder]:
    """Of fits that stand within `distance` of each other, keep the one with the most inliers."""
    if not legs:
        return legs
    legs = sorted(legs, key=lambda leg: -leg.inliers.sum())
    centres = np.array([leg.centre for leg in legs])
    kept = np.ones(len(legs), bool)
    for index, leg in enumerate(legs):
        if kept[index]:
            distances = _distance_to_axis(centres[index + 1 :], leg.centre, leg.axis)
            kept[index + 1 :] &= distances > distance
    return [leg for leg, keep in zip(legs, kept, strict=True) if keep]


def _correct_radius_bias(legs: list[Cylinder], radius: float) -> list[Cylinder]:
    """Return the legs with their radii and axes corrected for range noise.

    Noise makes a leg seem thinner and nearer. The sheet's barrel `radius` shows by how much.
    """
    errors = radius - np.array([barrel_radius(leg) for leg in legs])
    errors = errors[np.abs(errors) < _MAX_RADIUS_ERROR_SHARE * radius]
    if len(errors) < max(len(legs) / 2, _MIN_BARRELS):
        return legs
    noise = np.median([leg.noise for leg in legs])
    # More than noise can explain is an error of the sheet, which must not move the legs.
    bias = np.clip(np.median(errors), 0, _MAX_RADIUS_BIAS_FACTOR * noise**2 / radius)
    return [leg.with_radii(leg.radii + bias * radius / leg.radii.clip(radius / 2)) for leg in legs]

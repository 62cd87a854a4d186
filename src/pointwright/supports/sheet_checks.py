"""Checks that a scan shows the supports that the maker's sheet describes.

Each raises a `DataError` if not, because a wrong sheet or unit would give wrong measurements.
"""

import numpy as np

from pointwright.errors import DataError
from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.sampling import uniform_subsample
from pointwright.io.units import METRES_IN
from pointwright.supports.legs import barrel_radius, leg_foot
from pointwright.supports.pairing import LegPair
from pointwright.supports.points import CANOPY, SHIELD
from pointwright.supports.sheet import Sheet

_MIN_SUPPORTS = 3  # Fewer could differ from the sheet by their own faults.

# The size of the whole scan. The bounds are loose, for they are only to catch a wrong unit.
_MIN_SCAN_POINTS = 100
_SIZE_SAMPLE_POINTS = 20_000
_SIZE_PERCENTILES = (2, 98)  # Leaves out stray points.
_SIZE_SLICES = 15
_MIN_HEIGHT_DIVISOR = 10  # Of the least height: one sweep may show only a thin band.
_MAX_HEIGHT_FACTOR = 1.7  # Of the greatest height: the scan also shows roof and goaf.
_MAX_HEIGHT_MARGIN_M = 0.5
_UNIT_HINT_DIVISOR = 3  # A unit is suggested only if it brings the height within narrower bounds.
_UNIT_HINT_FACTOR = 1.3

# The gaps between legs and between pairs.
_WELL_PAIRED_GAP_CENTRES = 1.3  # In centre distances. With a wider median gap, pairs are missing.
_MAX_SINGLE_GAP_CENTRES = 1.5  # A wider gap hides a support.
_MAX_LEG_POSITION_SD_M = 0.015  # Only legs this well placed can contradict the sheet.
_MIN_LEG_GAP_M = 0.25  # Less is a rear leg behind a front one.
_MAX_LEG_GAP_OF_MEDIAN = 1.7  # A wider gap hides a leg.

# How far the sheet may lie outside the quartiles of what was measured.
_CENTRES_FROM_LEGS_TOLERANCE_M = 0.12
_CENTRES_FROM_PAIRS_TOLERANCE_M = 0.15  # Both are above the default limit on spacing.
_LEG_SPACING_TOLERANCE_M = 0.06
_DIAMETER_TOLERANCE_SHARE = 0.12
_STAGE_STEP_M = 0.04  # The stage above a hidden barrel may be about this much thinner.
_HEIGHT_TOLERANCE_M = 0.3  # Of the median. No support moves far past its rated range.

# A leg's diameter counts only if enough of the leg shows to include its barrel.
_MIN_LEG_LENGTH_HEIGHTS = 0.6
_MIN_LEG_INLIERS = 150

# Counting supports from legs that could not be paired.
_UNPAIRED_GAP_TOLERANCE_M = 0.08
_MIN_STAGE_SHARE = 0.6  # Of the barrel's diameter. One sweep may show only the stages above it.
_MAX_UNPAIRED_SUPPORTS = 5  # The legs of more supports should have paired, if the sheet is right.
_COUNT_MARGIN_CENTRES = 0.25  # Keeps a span of just under a whole number from rounding down.


def check_scan_size(xyz: np.ndarray, metres_per_unit: np.ndarray, sheet: Sheet) -> None:
    """Refuse (N, 3) points whose height is far from a support's. This needs no labels."""
    if len(xyz) < _MIN_SCAN_POINTS:
        raise DataError(f"it shows no supports: it has only {len(xyz)} points")
    height = _estimate_scan_height(uniform_subsample(xyz, _SIZE_SAMPLE_POINTS) * metres_per_unit)
    low, high = sheet.height_range_m
    if low / _MIN_HEIGHT_DIVISOR < height < _MAX_HEIGHT_FACTOR * high + _MAX_HEIGHT_MARGIN_M:
        return
    units = [
        unit
        for unit in ("mm", "cm", "ft")
        if low / _UNIT_HINT_DIVISOR < height * METRES_IN[unit] < _UNIT_HINT_FACTOR * high
    ]
    remedy = (
        f"; if its unit is {units[0]}, give `units={units[0]!r}`" if units else "; check `units=`"
    )
    raise DataError(
        f"it shows no supports {low:g} to {high:g} m high: "
        f"read in metres, it is about {height:,.6g} m high{remedy}"
    )


def check_parts_found(legs: list[Cylinder], parts: np.ndarray, sheet: Sheet) -> None:
    """Refuse a scan without a leg, or without any point of a canopy or a shield."""
    if not legs or not np.isin(parts, (CANOPY, SHIELD)).any():
        raise DataError(
            f"it shows no supports with legs {sheet.leg_diameter_m:g} m thick and "
            f"{sheet.leg_spacing_m:g} m apart under a canopy; check that it is of a face, that z "
            "is up, and the sheet and `units=`"
        )


def check_leg_gaps(
    legs: list[Cylinder], pairs: list[LegPair], left: np.ndarray, sheet: Sheet
) -> None:
    """If many legs did not pair, check the sheet against the gaps between single legs.

    The gaps alternate between two sizes. One is the leg spacing, and their sum is the centre
    distance.
    """
    pair_gaps = np.diff([pair.foot @ left for pair in pairs])
    max_gap = _WELL_PAIRED_GAP_CENTRES * sheet.centre_distance_m
    if len(pairs) >= _MIN_SUPPORTS and np.median(pair_gaps) < max_gap:
        return
    precise = [leg for leg in legs if np.trace(leg.covariance[:2, :2]) < _MAX_LEG_POSITION_SD_M**2]
    gaps = np.diff(np.sort([leg_foot(leg) @ left for leg in precise]))
    gaps = gaps[gaps > _MIN_LEG_GAP_M]
    median_gap = np.median(gaps if len(gaps) else 0)
    adjacent = np.column_stack([gaps[:-1], gaps[1:]])
    adjacent = adjacent[adjacent.max(axis=1, initial=0) < _MAX_LEG_GAP_OF_MEDIAN * median_gap]
    if len(adjacent) < 2 * _MIN_SUPPORTS:
        return
    _check_value("centre_distance_m", adjacent.sum(axis=1), sheet, _CENTRES_FROM_LEGS_TOLERANCE_M)
    nearer = np.abs(adjacent - sheet.leg_spacing_m).argmin(axis=1)
    spacings = adjacent[np.arange(len(adjacent)), nearer]
    _check_value("leg_spacing_m", spacings, sheet, _LEG_SPACING_TOLERANCE_M)


def check_pairs(
    pairs: list[LegPair], has_rear_legs: list[bool], left: np.ndarray, sheet: Sheet
) -> None:
    """Check the sheet's centre distance and its number of legs against the pairs."""
    gaps = np.diff([pair.foot @ left for pair in pairs])
    gaps = gaps[gaps < _MAX_SINGLE_GAP_CENTRES * sheet.centre_distance_m]
    _check_value("centre_distance_m", gaps, sheet, _CENTRES_FROM_PAIRS_TOLERANCE_M)
    if len(pairs) < _MIN_SUPPORTS:
        return
    if sheet.legs == 2 and sum(bool(pair.rear) for pair in pairs) > len(pairs) / 2:
        raise _contradiction_error("legs", stated=2, measured=4)
    if sheet.legs == 4 and len(pairs) > _MIN_SUPPORTS and not any(has_rear_legs):
        raise _contradiction_error("legs", stated=4, measured=2)


def check_diameters_and_heights(supports: list[tuple[LegPair, float]], sheet: Sheet) -> None:
    """Check the sheet's leg diameter and height range.

    Each pair comes with its support's height in metres, which is NaN where it is unknown.
    """
    low, high = sheet.height_range_m
    diameters = [
        2 * barrel_radius(leg)
        for pair, height in supports
        for leg in pair.legs
        if leg.length > _MIN_LEG_LENGTH_HEIGHTS * np.nan_to_num(height, nan=high)
        and leg.inliers.sum() > _MIN_LEG_INLIERS
    ]
    tolerance = max(_DIAMETER_TOLERANCE_SHARE * sheet.leg_diameter_m, _STAGE_STEP_M)
    _check_value("leg_diameter_m", np.array(diameters), sheet, tolerance)
    heights = [height for _, height in supports if np.isfinite(height)]
    if heights and not low - _HEIGHT_TOLERANCE_M < np.median(heights) < high + _HEIGHT_TOLERANCE_M:
        raise _contradiction_error("height_range_m", [low, high], round(np.median(heights), 2))


def count_from_unpaired_legs(legs: list[Cylinder], left: np.ndarray, sheet: Sheet) -> int:
    """Return how many supports a few unpaired legs span. Refuse legs unlike the sheet's."""
    along = np.sort([leg_foot(leg) @ left for leg in legs])
    expected_gaps = np.array([sheet.leg_spacing_m, sheet.centre_distance_m - sheet.leg_spacing_m])
    gap_fits = (
        np.abs(np.diff(along)[:, None] - expected_gaps).min(axis=1) < _UNPAIRED_GAP_TOLERANCE_M
    )
    diameter_fits = any(
        _MIN_STAGE_SHARE
        < 2 * barrel_radius(leg) / sheet.leg_diameter_m
        < 1 + _DIAMETER_TOLERANCE_SHARE
        for leg in legs
    )
    well_seen = sum(leg.inliers.sum() > _MIN_LEG_INLIERS for leg in legs)
    if not diameter_fits or well_seen > _MAX_UNPAIRED_SUPPORTS * sheet.legs:
        raise DataError(
            f"it shows no supports that can be told apart: of {len(legs)} things like legs, no two "
            f"are clearly {sheet.leg_spacing_m:g} m apart under one canopy; check leg_spacing_m "
            "and that z is up, or join more sweeps"
        )
    if not gap_fits.any():
        return 1
    first, last = np.flatnonzero(gap_fits)[[0, -1]]
    span = along[last + 1] - along[first]
    return int(span / sheet.centre_distance_m + _COUNT_MARGIN_CENTRES) + 1


def align_to_principal_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 3) points less their strays, along their principal axes, and those as columns.

    The shortest axis comes first.
    """
    points = points - np.median(points, axis=0)
    distances = np.linalg.norm(points, axis=1)
    points = points[distances <= np.percentile(distances, _SIZE_PERCENTILES[1])]
    axes = np.linalg.eigh(np.cov(points.T)).eigenvectors
    return points @ axes, axes


def _estimate_scan_height(points: np.ndarray) -> float:
    """Return the median of the smaller width of slices across the cloud, to two digits.

    The slices are cut along the cloud's principal axis, so the seam's dip does not count.
    """
    local, _ = align_to_principal_axes(points)
    slices = np.array_split(local[np.argsort(local[:, 2]), :2], _SIZE_SLICES)
    bounds = [np.percentile(one, _SIZE_PERCENTILES, axis=0) for one in slices]
    widths = [(high - low).min() for low, high in bounds]
    return float(f"{np.median(widths):.2g}")


def _check_value(name: str, measured: np.ndarray, sheet: Sheet, tolerance: float) -> None:
    """Refuse a value of the sheet that lies over `tolerance` outside the measured quartiles."""
    if len(measured) < _MIN_SUPPORTS:
        return
    stated = getattr(sheet, name)
    low, high = np.percentile(measured, (25, 75))
    if not low - tolerance < stated < high + tolerance:
        raise _contradiction_error(name, stated, round(np.median(measured), 2))


def _contradiction_error(name: str, stated: object, measured: float) -> DataError:
    return DataError(
        f"it contradicts the sheet: {name} is {stated} there, but the scan shows {measured:g}; "
        "check that the sheet is this face's, and `units=`"
    )

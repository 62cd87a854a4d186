"""Whether a scan shows the supports that the sheet describes. If not, nothing is measured."""

import numpy as np

from pointwright.errors import DataError
from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.fits import evenly
from pointwright.io.units import METRES_IN
from pointwright.supports.legs import barrel_radius
from pointwright.supports.pairing import Stand, end_of
from pointwright.supports.sheet import Sheet

_ENOUGH = 3
"""Fewer supports than this could differ from the sheet by their own faults."""


def check_size(xyz: np.ndarray, metres_per_unit: np.ndarray, sheet: Sheet) -> None:
    """Refuse (N, 3) points whose working space is far from a support's height, before labelling."""
    if len(xyz) < 100:
        raise DataError(f"it shows no supports: it has only {len(xyz)} points")
    height = _working_height(evenly(xyz, 20_000) * metres_per_unit)
    low, high = sheet.height_range_m
    if low / 10 < height < 1.7 * high + 0.5:
        return
    units = [unit for unit in ("mm", "cm", "ft") if low / 3 < height * METRES_IN[unit] < 1.3 * high]
    remedy = f"; if its unit is {units[0]}, give --units {units[0]}" if units else "; check --units"
    raise DataError(
        f"it shows no supports {low:g} to {high:g} m high: "
        f"read in metres, it is about {height:,.6g} m high{remedy}"
    )


def _working_height(sample: np.ndarray) -> float:
    """The usual lesser width of a slice across the cloud's length, so that dip does not count."""
    sample = sample - np.median(sample, axis=0)
    size = np.linalg.norm(sample, axis=1)
    sample = sample[size <= np.percentile(size, 98)]
    local = sample @ np.linalg.eigh(np.cov(sample.T)).eigenvectors
    slices = np.array_split(local[np.argsort(local[:, 2]), :2], 15)
    widths = [np.diff(np.percentile(part, (2, 98), axis=0), axis=0).min() for part in slices]
    return float(f"{np.median(widths):.2g}")


def check_found(found: bool, sheet: Sheet) -> None:
    if not found:
        raise DataError(
            f"it shows no supports with legs {sheet.leg_diameter_m:g} m thick and "
            f"{sheet.leg_spacing_m:g} m apart under a canopy; check that it is of a face, that z "
            "is up, and the sheet and --units"
        )


def check_leg_pattern(
    legs: list[Cylinder], pairs: list[Stand], frame: np.ndarray, sheet: Sheet
) -> None:
    """Where the legs do not pair off, their gaps may tell why: they alternate between two sizes."""
    between_pairs = np.diff([pair.foot @ frame[1] for pair in pairs])
    if len(pairs) >= _ENOUGH and np.median(between_pairs) < 1.3 * sheet.centre_distance_m:
        return
    sharp = [leg for leg in legs if np.trace(leg.covariance[:2, :2]) < 0.015**2]
    gaps = np.diff(np.sort([end_of(leg, 0) @ frame[1] for leg in sharp]))
    gaps = gaps[gaps > 0.25]  # Less is a rear leg behind a front one.
    twos = np.column_stack([gaps[:-1], gaps[1:]])
    twos = twos[twos.max(axis=1, initial=0) < 1.7 * np.median(gaps if len(gaps) else 0)]
    if len(twos) < 2 * _ENOUGH:
        return
    _compare("centre_distance_m", twos.sum(axis=1), sheet, 0.12)
    nearer = np.abs(twos - sheet.leg_spacing_m).argmin(axis=1)
    _compare("leg_spacing_m", twos[np.arange(len(twos)), nearer], sheet, 0.06)


def count_glimpsed(legs: list[Cylinder], frame: np.ndarray, sheet: Sheet) -> int:
    """How many supports a few unpaired legs stand for, if they are the sheet's legs at all."""
    along = np.sort([end_of(leg, 0) @ frame[1] for leg in legs])
    usual = np.array([sheet.leg_spacing_m, sheet.centre_distance_m - sheet.leg_spacing_m])
    spaced = np.abs(np.diff(along)[:, None] - usual).min(axis=1) < 0.08
    sized = any(abs(2 * barrel_radius(leg) / sheet.leg_diameter_m - 1) < 0.12 for leg in legs)
    if not (sized and spaced.any() and len(legs) <= 4 * sheet.legs):
        raise DataError(
            f"it shows no supports that can be told apart: of {len(legs)} things like legs, no two "
            f"are clearly {sheet.leg_spacing_m:g} m apart under one canopy; check leg_spacing_m "
            "and that z is up, or join more sweeps"
        )
    first, last = np.flatnonzero(spaced)[[0, -1]]
    return int((along[last + 1] - along[first]) / sheet.centre_distance_m + 0.25) + 1


def check_pairs(pairs: list[Stand], in_front: list[bool], left: np.ndarray, sheet: Sheet) -> None:
    gaps = np.diff([pair.foot @ left for pair in pairs])
    _compare("centre_distance_m", gaps[gaps < 1.5 * sheet.centre_distance_m], sheet, 0.15)
    has_four = sum(bool(pair.rear) for pair in pairs) > len(pairs) / 2
    if len(pairs) >= _ENOUGH and (has_four if sheet.legs == 2 else not any(in_front)):
        raise _contradiction("legs", sheet.legs, 6 - sheet.legs)


def check_sizes(supports: list[tuple[Stand, float]], sheet: Sheet) -> None:
    """Each stand comes with its support's height, which is NaN where it is unknown."""
    seen_to_barrel = [
        leg
        for stand, height in supports
        for leg in stand.legs
        if leg.length > 0.5 * np.nan_to_num(height, nan=sheet.height_range_m[1])
        and leg.inliers.sum() > 150
    ]
    diameters = np.array([2 * barrel_radius(leg) for leg in seen_to_barrel])
    _compare("leg_diameter_m", diameters, sheet, 0.12 * sheet.leg_diameter_m)
    # No support extends, or closes, far past its rated range.
    heights = [height for _, height in supports if np.isfinite(height)]
    low, high = sheet.height_range_m
    if heights and not low - 0.3 < np.median(heights) < high + 0.3:
        raise _contradiction("height_range_m", [low, high], round(np.median(heights), 2))


def _compare(name: str, measured: np.ndarray, sheet: Sheet, tolerance: float) -> None:
    """Stop if most of the measured values are out on the same side."""
    if len(measured) < _ENOUGH:
        return
    low, high = np.percentile(measured, (25, 75))
    if not low - tolerance < getattr(sheet, name) < high + tolerance:
        raise _contradiction(name, getattr(sheet, name), round(np.median(measured), 2))


def _contradiction(name: str, stated: object, measured: float) -> DataError:
    return DataError(
        f"it contradicts the sheet: {name} is {stated} there, but the scan shows {measured:g}; "
        "check that the sheet is this face's, and --units"
    )

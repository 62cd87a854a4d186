"""Whether a scan shows the supports that the sheet describes. If not, nothing is measured."""

import numpy as np

from pointwright.errors import DataError
from pointwright.geometry.fits import Cylinder, evenly
from pointwright.io.units import METRES_IN
from pointwright.supports.pairing import Stand, end_of
from pointwright.supports.sheet import Sheet

_ENOUGH = 3
"""Fewer supports than this could differ from the sheet by their own faults."""


def check_size(xyz: np.ndarray, metres_per_unit: np.ndarray, sheet: Sheet) -> None:
    """Refuse (N, 3) points whose working space is far from a support's height, before labelling."""
    if len(xyz) < 100:
        raise DataError(f"it shows no supports: it has only {len(xyz)} points")
    height, (low, high) = (
        _working_height(evenly(xyz, 20_000) * metres_per_unit),
        sheet.height_range_m,
    )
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


def check_leg_pattern(legs: list[Cylinder], frame: np.ndarray, sheet: Sheet) -> None:
    """Along a face, the gaps between legs alternate: one support's, then that to the next."""
    sharp = [leg for leg in legs if np.trace(leg.covariance[:2, :2]) < 0.015**2]
    gaps = np.diff(np.sort([end_of(leg, 0) @ frame[1] for leg in sharp]))
    gaps = gaps[gaps > 0.25]  # Less is a rear leg behind a front one.
    twos = np.column_stack([gaps[:-1], gaps[1:]])
    twos = twos[twos.max(axis=1, initial=0) < 1.7 * np.median(gaps if len(gaps) else 0)]
    if len(twos) < 2 * _ENOUGH:
        return
    _compare("centre_distance_m", np.median(twos.sum(axis=1)), sheet, 0.12)
    kinds = np.median(np.sort(twos), axis=0)
    _compare("leg_spacing_m", kinds[np.abs(kinds - sheet.leg_spacing_m).argmin()], sheet, 0.06)


def check_pairs(pairs: list[Stand], left: np.ndarray, sheet: Sheet) -> None:
    legs = [leg for pair in pairs for leg in pair.legs]
    barrels = [_barrel(leg) for leg in legs if np.trace(leg.covariance[:2, :2]) < 0.01**2]
    if len(barrels) >= _ENOUGH:
        # The barrel of some legs is hidden, and range noise makes all look a little thinner.
        _compare("leg_diameter_m", np.percentile(barrels, 70), sheet, 0.15 * sheet.leg_diameter_m)
    gaps = np.diff([pair.foot @ left for pair in pairs])
    gaps = gaps[gaps < 1.5 * sheet.centre_distance_m]
    if len(gaps) >= _ENOUGH:
        _compare("centre_distance_m", np.median(gaps), sheet, 0.15)
    with_rear = np.mean([bool(pair.rear) for pair in pairs])
    if len(pairs) >= _ENOUGH and (with_rear > 0.5 if sheet.legs == 2 else with_rear == 0):
        raise _contradiction("legs", sheet.legs, 6 - sheet.legs)


def _barrel(leg: Cylinder) -> float:
    lengths = np.diff(leg.ends)
    return 2 * leg.radii[lengths >= min(0.2, lengths.max())].max()


def check_heights(heights: np.ndarray, sheet: Sheet) -> None:
    """No support extends, or closes, far past its rated range."""
    heights, (low, high) = heights[np.isfinite(heights)], sheet.height_range_m
    if len(heights) and not low - 0.3 < np.median(heights) < high + 0.3:
        raise _contradiction("height_range_m", [low, high], round(np.median(heights), 2))


def _compare(name: str, measured: float, sheet: Sheet, tolerance: float) -> None:
    if abs(measured - getattr(sheet, name)) > tolerance:
        raise _contradiction(name, getattr(sheet, name), round(measured, 2))


def _contradiction(name: str, stated: object, measured: float) -> DataError:
    return DataError(
        f"it contradicts the sheet: {name} is {stated} there, but the scan shows {measured:g}; "
        "check that the sheet is this face's, and --units"
    )

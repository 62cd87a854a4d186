"""Judging the labelled points of a face before any support is measured."""

from collections.abc import Iterator

import numpy as np

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.sampling import random_subsample, voxel_downsample
from pointwright.supports.judging.doubling import find_doubled_stretches
from pointwright.supports.judging.drift import find_drifting_stretches
from pointwright.supports.judging.windows import Windows, find_true_runs
from pointwright.supports.legs import estimate_row_direction, find_legs
from pointwright.supports.points import CANOPY, LEG, UP, LocalFrame
from pointwright.supports.quality import ScanQuality, Stretch
from pointwright.supports.sheet import Sheet

_MIN_LEGS = 4  # Fewer show no direction of the face.
_MAX_FACE_M = 10_000  # A stray leg beyond this must not cost time.
_MAX_POINTS_PER_WINDOW = 6000  # Of each kind. Bounds the time on a dense scan.
_GATE_SUPPORTS = 4
_THICKER = 1.5
_MIN_REFITTED_SHARE = 0.9  # Of the legs' length. Legs that are not fitted would seem sound.

# Cover is counted in voxels, so that a place where the sensor lingered counts no more.
_COVER_VOXEL_M = 0.12
_TYPICAL_QUANTILE = 0.8
_THIN_OF_TYPICAL = 0.25
_THIN_VOXELS = 400  # For one support, whatever the rest of the scan has.
_AMPLE_VOXELS = 1500
_MIN_THIN_WINDOWS = 2
_THIN_ERROR_M = 0.015  # With few points, the fits cannot tell a leg's stages or a canopy's ribs.
_BEYOND_LEGS_CENTRES = 8  # Thin cover may hide the legs of the last supports.


def judge_scan(xyz: np.ndarray, parts: np.ndarray, sheet: Sheet) -> ScanQuality:
    """Find the doubled, drifting and thin stretches of (N, 3) points in metres with (N,) parts."""
    leg_xyz = xyz[parts == LEG]
    legs = find_legs(leg_xyz, sheet)
    if len(legs) < _MIN_LEGS:
        return ScanQuality(legs=legs)
    axis = estimate_row_direction(legs)
    frame = LocalFrame.from_up(np.zeros(3), UP - (UP @ axis) * axis, axis).axes
    places = np.array([leg.centre @ axis for leg in legs])
    places = places[abs(places - np.sort(places)[len(places) // 2]) < _MAX_FACE_M]
    windows = Windows.cover(places.min(), places.max(), sheet.centre_distance_m)
    most = _MAX_POINTS_PER_WINDOW * len(windows.centres)
    samples = random_subsample(leg_xyz, most), random_subsample(xyz[parts == CANOPY], most)
    doubled = [
        stretch
        for stretch in find_doubled_stretches(*samples, legs, frame, windows, sheet)
        if not _has_thicker_legs(stretch, samples, legs, frame, windows, sheet)
    ]
    drifting = find_drifting_stretches(legs, axis, sheet)
    thin = _find_thin_stretches(random_subsample(xyz, most), axis, windows)
    return ScanQuality(axis, legs=legs).with_defects([*doubled, *drifting, *thin])


def _has_thicker_legs(
    stretch: Stretch,
    samples: tuple[np.ndarray, np.ndarray],
    legs: list[Cylinder],
    frame: np.ndarray,
    windows: Windows,
    sheet: Sheet,
) -> bool:
    """Return whether a stretch near an end is sound once it is fitted with thicker legs.

    Those of gate-end supports may be too thick for the sheet's fit, and then seem rough.
    """
    to_end = min(stretch.start - windows.centres[0], windows.centres[-1] - stretch.end)
    if to_end > _GATE_SUPPORTS * windows.centre_distance:
        return False

    def is_within(xyz: np.ndarray) -> np.ndarray:
        return np.asarray((stretch.start < xyz @ frame[1]) & (xyz @ frame[1] < stretch.end))

    thicker = sheet.model_copy(update={"leg_diameter_m": _THICKER * sheet.leg_diameter_m})
    others = [leg for leg in legs if not is_within(leg.centre)]
    refitted = find_legs(samples[0][is_within(samples[0])], thicker) if others else []
    length = sum(leg.length for leg in legs if is_within(leg.centre))
    if not refitted or sum(leg.length for leg in refitted) < _MIN_REFITTED_SHARE * length:
        return False
    again = find_doubled_stretches(*samples, others + refitted, frame, windows, sheet)
    return not any(one.start < stretch.end and stretch.start < one.end for one in again)


def _find_thin_stretches(xyz: np.ndarray, axis: np.ndarray, row: Windows) -> Iterator[Stretch]:
    """Yield the stretches in which the points cover little, in and beyond the `row` of legs."""
    along = voxel_downsample(xyz, _COVER_VOXEL_M) @ axis
    typical = np.quantile(list(map(len, row.split(along, along, 1))), _TYPICAL_QUANTILE)
    reach = _BEYOND_LEGS_CENTRES * row.centre_distance
    windows = Windows.cover(row.centres[0] - reach, row.centres[-1] + reach, row.centre_distance)
    cover = np.array(list(map(len, windows.split(along, along, 1))))
    is_thin = cover < np.clip(_THIN_OF_TYPICAL * typical, _THIN_VOXELS, _AMPLE_VOXELS)
    half = row.centre_distance / 2
    for run in find_true_runs(is_thin, _MIN_THIN_WINDOWS):
        start, end = windows.centres[run][[0, -1]]
        yield Stretch("thin", start - half, end + half, _THIN_ERROR_M)

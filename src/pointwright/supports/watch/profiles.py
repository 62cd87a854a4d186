"""The profile of each canopy's underside, from the legs to the tip.

A fixed sensor sees most canopies as one or two scan lines, which are too few for the fit of a
plane. They still give a profile, which `tipping` compares with the earlier ones.
"""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.transforms import normalise, transform_points
from pointwright.supports.face import FittedSupport
from pointwright.supports.legs import axis_variance
from pointwright.supports.measurement import Measurement
from pointwright.supports.sheet import Sheet

STRIP_M = 0.12
MIN_STRIPS = 5

_SPAN_M = (-1.0, 1.8)  # Ahead of the legs. Farther ahead is the face guard, which folds at will.
_MAX_START_M = 0.7  # Points that start farther ahead may all be on the face guard.
_SIDE_MARGIN_M = 0.18  # Keeps out the side plates, and the next canopy.
_MAX_DROP_M = 1.2  # Below the top of the legs.
_MAX_STEP_M, _STEP_REACH = 0.5, 3  # Below the median of this many canopies on each side.
_MIN_STRIP_POINTS = 3
_PLATE_QUANTILE = 0.9  # Of a strip's heights. The plate lies above its ribs.
_LEG_SCATTER_DEG = 0.3  # Of the legs' median lean, from one view to the next.


class CanopyView(NamedTuple):
    """Where a canopy is and what one window shows of it, in the reference frame."""

    head: np.ndarray
    """(3,) the top of its legs, or where that would be by the nearest legs that show."""
    width: float
    axes: np.ndarray
    """(3, 3) the seam's frame."""
    legs: np.ndarray
    """(3,) the median direction of the legs in view."""
    legs_sd: float
    pitch: Measurement = Measurement()
    """Of its fitted plane in degrees, against `axes`."""
    profile: np.ndarray = np.empty((0, 3))
    """(K, 3) a point of its underside for each strip across it that shows."""
    is_low: bool = False
    """Whether it lies so far below the canopies beside it that it may be a plume of dust."""

    @property
    def is_shown(self) -> bool:
        return bool(self.pitch) or len(self.profile) > 0

    def transform(self, new_from_old: np.ndarray) -> "CanopyView":
        """Return the view in another frame, by a (4, 4) transform."""
        rotation = new_from_old[:3, :3]
        return self._replace(
            head=transform_points(self.head, new_from_old),
            axes=self.axes @ rotation.T,
            legs=rotation @ self.legs,
            profile=transform_points(self.profile, new_from_old),
        )


def locate_canopies(
    slots: list[FittedSupport], frame: np.ndarray, sheet: Sheet
) -> list[CanopyView]:
    """Return a view of each slot, without a profile. Some slot must have legs.

    The slots run from right to left in the seam's (3, 3) `frame`.
    """
    pairs = {slot: one.pair for slot, one in enumerate(slots) if one.pair}
    legs = [leg for pair in pairs.values() for leg in pair.legs]
    variances = np.array([axis_variance(leg) for leg in legs])
    surer = np.array([leg.axis for leg in legs])[variances <= np.median(variances)]
    legs_sd = np.hypot(np.degrees(np.sqrt(np.median(variances) / len(legs))), _LEG_SCATTER_DEG)
    lean, paired, views = normalise(np.median(surer, axis=0)), np.array(list(pairs)), []
    for slot, one in enumerate(slots):
        nearest = paired[np.abs(paired - slot).argmin()]
        head = pairs[nearest].top + (slot - nearest) * sheet.centre_distance_m * frame[1]
        head = head if one.posture.position is None else one.posture.position
        pitch = one.posture.canopy_pitch
        if pitch and one.canopy:
            pitch = Measurement(measure_pitch(one.canopy.normal, frame), pitch.sd)
        width = (one.sheet or sheet).canopy_width_m
        views.append(CanopyView(head, width, frame, lean, legs_sd, pitch))
    return views


def trace_profiles(views: list[CanopyView], canopy_xyz: np.ndarray) -> list[CanopyView]:
    """Return the views of one row with new profiles, from the (N, 3) points of all canopies."""
    traced = [view._replace(profile=_trace(view, canopy_xyz), is_low=False) for view in views]
    levels = np.array([_measure_level(view) for view in traced])
    for slot, level in enumerate(levels):
        near = np.abs(np.arange(len(levels)) - slot) <= _STEP_REACH
        near[slot] = False
        others = levels[near & np.isfinite(levels)]
        if len(others) and level < np.median(others) - _MAX_STEP_M:
            traced[slot] = traced[slot]._replace(is_low=True)
    return traced


def measure_pitch(up: np.ndarray, frame: np.ndarray) -> float:
    """Return the pitch in degrees against a (3, 3) frame of a thing with this (3,) upward axis."""
    return float(np.degrees(np.arctan2(-up @ frame[0], up @ frame[2])))


def _measure_level(view: CanopyView) -> float:
    """Return how high a canopy lies in the seam's frame, or NaN if it does not show."""
    if len(view.profile):
        return float(np.median(view.profile @ view.axes[2]))
    return view.head @ view.axes[2] if view.pitch else np.nan


def _trace(view: CanopyView, canopy_xyz: np.ndarray) -> np.ndarray:
    """Return a high point of each strip across a canopy, or none if too few show."""
    x, y, z = view.axes @ (canopy_xyz - view.head).T
    is_under = (np.abs(y) < view.width / 2 - _SIDE_MARGIN_M) & (z > -_MAX_DROP_M)
    rows = np.flatnonzero(is_under & (x > _SPAN_M[0]) & (x < _SPAN_M[1]))
    strips = np.floor(x[rows] / STRIP_M)
    rows = rows[np.lexsort((z[rows], strips))]
    _, counts = np.unique(strips, return_counts=True)
    high = counts.cumsum() - counts + ((counts - 1) * _PLATE_QUANTILE).astype(int)
    rows = rows[high[counts >= _MIN_STRIP_POINTS]]
    return canopy_xyz[rows if len(rows) >= MIN_STRIPS and x[rows[0]] < _MAX_START_M else rows[:0]]

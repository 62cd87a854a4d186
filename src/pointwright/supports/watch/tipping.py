"""Telling that a canopy has tipped, by comparing it with itself in the last few fits.

A fixed sensor sees most canopies as one or two scan lines, which are too few for the fit of a
plane. But their profile from the legs to the tip can be compared with the earlier profile.
Changes are taken against the legs in view, since the sensor itself may hang from a canopy.
"""

from collections import deque
from typing import Literal, NamedTuple

import numpy as np

from pointwright.geometry.least_squares import robust_deviation
from pointwright.geometry.transforms import normalise, transform_points
from pointwright.supports.face import FittedSupport
from pointwright.supports.legs import axis_variance
from pointwright.supports.measurement import Measurement
from pointwright.supports.sheet import Sheet
from pointwright.supports.watch.confirmation import ConfirmedCheck, count_excess_sds

TIPPING = "tipping"
"""The fault of a canopy whose pitch has changed suddenly, whether or not it is within its limit."""

_RANGE_DEG = (-5.0, 5.0)
_BASELINE_FITS, _MIN_BASELINE_FITS = 9, 2
_BASELINE_SECONDS = 60  # After this long, a canopy's new pitch is its usual one.
_LEVELLED_SHARE = 0.4  # A canopy left with less of its pitch against the seam has been set right.
_LEG_SCATTER_DEG = 0.3  # Of the legs' median lean, from one view to the next.

# The profile.
_SPAN_M = (-1.0, 1.8)  # Ahead of the legs. Farther ahead is the face guard, which folds at will.
_MAX_START_M = 0.7  # Points that start farther ahead may all be on the face guard.
_SIDE_MARGIN_M = 0.18  # Keeps out the side plates, and the next canopy.
_MAX_DROP_M = 1.2  # Below the top of the legs.
_MAX_STEP_M = 0.5  # Below the median of the other canopies.
_STRIP_M = 0.12
_MIN_STRIP_POINTS, _MIN_STRIPS = 3, 5
_PLATE_QUANTILE = 0.9  # Of a strip's heights. The plate lies above its ribs.

# Its slope.
_MIN_RUN_M = 0.25  # Between two strips whose slope counts.
_SCATTER_QUANTILE, _SCATTER_SDS = 0.8, 1.28  # High, so that a step in the profile counts.
_MIN_SCATTER_M = 0.008
_INDEPENDENT_STRIPS = 4  # Neighbouring strips share their errors.
_MAX_SD_DEG = 2.0


class CanopyView(NamedTuple):
    """What one fit shows of a canopy's pitch, in the reference frame."""

    pitch: Measurement
    """Of its fitted plane in degrees, against `axes`."""
    profile: np.ndarray
    """(K, 3) a point of its underside for each strip across it that shows."""
    axes: np.ndarray
    """(3, 3) the seam's frame."""
    legs: np.ndarray
    """(3,) the median direction of the legs in view."""
    legs_sd: float
    is_low: bool = False
    """Whether it lies so far below the other canopies that it may be a plume of dust."""


def view_canopies(
    slots: list[FittedSupport],
    canopy_xyz: np.ndarray,
    frame: np.ndarray,
    reference_from_scan: np.ndarray,
    sheet: Sheet,
) -> list[CanopyView | None]:
    """Return a view of each slot that shows its canopy, from the (N, 3) points of all canopies.

    The slots run from right to left in the seam's `frame`. One without legs is placed by the
    nearest that has them.
    """
    pairs = {slot: one.pair for slot, one in enumerate(slots) if one.pair}
    if not pairs:
        return [None] * len(slots)
    legs = [leg for pair in pairs.values() for leg in pair.legs]
    variances = np.array([axis_variance(leg) for leg in legs])
    surer = np.array([leg.axis for leg in legs])[variances <= np.median(variances)]
    legs_sd = np.hypot(np.degrees(np.sqrt(np.median(variances) / len(legs))), _LEG_SCATTER_DEG)
    rotation = reference_from_scan[:3, :3]
    shared = frame @ rotation.T, rotation @ normalise(np.median(surer, axis=0)), legs_sd

    local, paired = canopy_xyz @ frame.T, np.array(list(pairs))
    views: list[CanopyView | None] = []
    levels: dict[int, float] = {}
    for slot, one in enumerate(slots):
        nearest = paired[np.abs(paired - slot).argmin()]
        top = frame @ pairs[nearest].top
        top[1] += (slot - nearest) * sheet.centre_distance_m
        half_width = (one.sheet or sheet).canopy_width_m / 2 - _SIDE_MARGIN_M
        profile = _trace_profile(local[np.abs(local[:, 1] - top[1]) < half_width] - top)
        if len(profile):
            levels[slot] = np.median(profile[:, 2]) + top[2]
        elif one.posture.position is not None:
            levels[slot] = one.posture.position @ frame[2]
        profile = transform_points((profile + top) @ frame, reference_from_scan)
        pitch = one.posture.canopy_pitch
        if pitch and one.canopy:
            pitch = Measurement(_find_pitch(one.canopy.normal, frame), pitch.sd)
        views.append(CanopyView(pitch, profile, *shared) if pitch or len(profile) else None)
    for slot, level in levels.items():
        others = [other for key, other in levels.items() if key != slot]
        if (view := views[slot]) and others and level < np.median(others) - _MAX_STEP_M:
            views[slot] = view._replace(is_low=True)
    return views


class TippingCheck:
    """The check of one canopy.

    Attributes:
        check: the confirmed state.
        change: the latest change of pitch in degrees, positive with the tip up.
    """

    def __init__(self) -> None:
        self.check, self.change = ConfirmedCheck(), Measurement()
        self._baseline: deque[CanopyView] = deque(maxlen=_BASELINE_FITS)
        self._baseline_at = -np.inf

    def move_frame(self, new_from_old: np.ndarray) -> None:
        """Carry the earlier views into another reference frame, by a (4, 4) transform."""
        rotation = new_from_old[:3, :3]
        for index, old in enumerate(list(self._baseline)):
            profile = transform_points(old.profile, new_from_old)
            moved = old._replace(
                profile=profile, axes=old.axes @ rotation.T, legs=rotation @ old.legs
            )
            self._baseline[index] = moved

    def update(self, view: CanopyView | None, clock: float) -> Literal["fault", "cleared"] | None:
        """Take one fit's view, and return what it confirms."""
        confirmed = None
        if view and clock - self._baseline_at > _BASELINE_SECONDS:
            confirmed = self._restart(clock)
        self.change = _measure_change(view, list(self._baseline)) if view else Measurement()
        excess = count_excess_sds(self.change, *_RANGE_DEG)
        result, is_low = self.change.check_range(*_RANGE_DEG), bool(view and view.is_low)
        confirmed = confirmed or self.check.update(result, excess, clock, is_low)
        if view is None:
            return confirmed
        if confirmed == "fault":
            new = (view.pitch or _fit_slope(*(view.profile @ view.axes[::2].T).T)).value
            if abs(new) < _LEVELLED_SHARE * abs(new - self.change.value):
                self._restart(clock)
                return None
        # A view that cannot be compared may be of a canopy that has tipped.
        is_usual = excess < 0 or len(self._baseline) < _MIN_BASELINE_FITS
        if is_usual and not (is_low or self.check.is_fault):
            self._baseline.append(view)
            self._baseline_at = clock
        return confirmed

    def _restart(self, clock: float) -> Literal["cleared"] | None:
        """Take the pitch of the next fits as the usual one."""
        was_fault = self.check.is_fault
        self.check, self.change, self._baseline_at = ConfirmedCheck(), Measurement(), clock
        self._baseline.clear()
        return "cleared" if was_fault else None


def _measure_change(view: CanopyView, baseline: list[CanopyView]) -> Measurement:
    """Return the degrees by which a canopy has tipped against the legs since the earlier views."""
    if len(baseline) < _MIN_BASELINE_FITS:
        return Measurement()
    by_plane, by_profile = _compare_planes(view, baseline), _compare_profiles(view, baseline)
    change = min(filter(None, (by_plane, by_profile)), key=lambda one: one.sd, default=by_plane)
    if {by_plane.check_range(*_RANGE_DEG), by_profile.check_range(*_RANGE_DEG)} == {"pass", "fail"}:
        change = by_profile  # A plane can pass through scan lines that lie on different surfaces.
    leans = np.array([_find_pitch(one.legs, view.axes) for one in (view, *baseline)])
    return change - Measurement(leans[0] - np.median(leans[1:]), view.legs_sd)


def _compare_planes(view: CanopyView, baseline: list[CanopyView]) -> Measurement:
    """Return the change of the fitted pitch. The earlier ones' scatter counts as their error."""
    earlier = [one for one in baseline if one.pitch]
    if len(earlier) < _MIN_BASELINE_FITS:
        return Measurement()
    pitches = np.array([one.pitch.value + _find_pitch(one.axes[2], view.axes) for one in earlier])
    usual, stated = np.median(pitches), float(np.median([one.pitch.sd for one in earlier]))
    return view.pitch - Measurement(usual, max(stated, robust_deviation(pitches - usual)))


def _compare_profiles(view: CanopyView, baseline: list[CanopyView]) -> Measurement:
    """Return the slope of the change in height. Ribs and steps are in both, and so cancel."""
    x, z = view.axes[::2] @ view.profile.T
    old_x, old_z = view.axes[::2] @ np.concatenate([one.profile for one in baseline]).T
    is_near = np.abs(x[:, None] - old_x) < _STRIP_M
    shared = is_near.sum(axis=1) >= _MIN_BASELINE_FITS
    usual = np.array([np.median(old_z[near]) for near in is_near[shared]])
    return _fit_slope(x[shared], z[shared] - usual)


def _trace_profile(xyz: np.ndarray) -> np.ndarray:
    """Return a high point of each strip of a canopy's (N, 3) points, or none if too few show."""
    x, _, z = xyz.T
    xyz = xyz[(x > _SPAN_M[0]) & (x < _SPAN_M[1]) & (z > -_MAX_DROP_M)]
    strips = np.floor(xyz[:, 0] / _STRIP_M)
    order = np.lexsort((xyz[:, 2], strips))
    _, first, counts = np.unique(strips[order], return_index=True, return_counts=True)
    rows = (first + (counts - 1) * _PLATE_QUANTILE).astype(int)[counts >= _MIN_STRIP_POINTS]
    profile = xyz[order[rows]]
    return profile if len(profile) >= _MIN_STRIPS and profile[0, 0] < _MAX_START_M else profile[:0]


def _fit_slope(x: np.ndarray, z: np.ndarray) -> Measurement:
    """Return the Theil-Sen slope in degrees of the (K,) strips of a profile, if it is sure."""
    runs, rises = x - x[:, None], z - z[:, None]
    if len(x) < _MIN_STRIPS or not (is_long := runs > _MIN_RUN_M).any():
        return Measurement()
    slope = np.median(rises[is_long] / runs[is_long])
    levels = z - slope * x
    scatter = np.quantile(np.abs(levels - np.median(levels)), _SCATTER_QUANTILE) / _SCATTER_SDS
    sd = np.hypot(scatter, _MIN_SCATTER_M) / x.std() / np.sqrt(_INDEPENDENT_STRIPS)
    return Measurement(*np.degrees([np.arctan(slope), sd])).drop_if_uncertain(_MAX_SD_DEG)


def _find_pitch(up: np.ndarray, frame: np.ndarray) -> float:
    """Return the pitch in degrees against a (3, 3) frame of a thing with this (3,) upward axis."""
    return float(np.degrees(np.arctan2(-up @ frame[0], up @ frame[2])))

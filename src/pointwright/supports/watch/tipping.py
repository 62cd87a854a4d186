"""Telling that a canopy has tipped, by comparing it with itself in the last few fits.

Changes are taken against the legs in view, since the sensor itself may hang from a canopy.
"""

from collections import deque
from typing import Literal

import numpy as np

from pointwright.geometry.least_squares import robust_deviation
from pointwright.supports.measurement import Measurement
from pointwright.supports.watch.confirmation import ConfirmedCheck, count_excess_sds
from pointwright.supports.watch.profiles import MIN_STRIPS, STRIP_M, CanopyView, measure_pitch

TIPPING = "tipping"
"""The fault of a canopy whose pitch has changed suddenly, whether or not it is within its limit."""

_RANGE_DEG = (-5.0, 5.0)
_BASELINE_FITS, _MIN_BASELINE_FITS = 9, 2
_BASELINE_SECONDS = 60  # After this long, a canopy's new pitch is its usual one.
_LEVELLED_SHARE = 0.4  # A canopy left with less of its pitch against the seam has been set right.

# The slope of a profile.
_MIN_RUN_M = 0.25  # Between two strips whose slope counts.
_SCATTER_QUANTILE, _SCATTER_SDS = 0.8, 1.28  # High, so that a step in the profile counts.
_MIN_SCATTER_M = 0.008
_INDEPENDENT_STRIPS = 4  # Neighbouring strips share their errors.
_MAX_SD_DEG = 2.0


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
        moved = [view.transform(new_from_old) for view in self._baseline]
        self._baseline = deque(moved, _BASELINE_FITS)

    def update(
        self, view: CanopyView | None, clock: float, may_lapse: bool
    ) -> Literal["fault", "cleared"] | None:
        """Take one fit's view, and return what it confirms.

        A fault ends when the canopy is back, or after a minute if it `may_lapse`.
        """
        confirmed: Literal["fault", "cleared"] | None = None
        is_old = clock - self._baseline_at > _BASELINE_SECONDS
        if view and is_old and (may_lapse or not self.check.is_fault):
            confirmed = self._restart(clock)
        self.change = _measure_change(view, list(self._baseline)) if view else Measurement()
        excess = count_excess_sds(self.change, *_RANGE_DEG)
        result, is_low = self.change.check_range(*_RANGE_DEG), bool(view and view.is_low)
        confirmed = confirmed or self.check.update(result, excess, clock, is_low)
        if view is None:
            return confirmed
        if confirmed == "fault" and self._is_levelled():
            self._restart(clock)
            return None
        # A view that cannot be compared may be of a canopy that has tipped.
        is_usual = excess < 0 or len(self._baseline) < _MIN_BASELINE_FITS
        if is_usual and not (is_low or self.check.is_fault):
            self._baseline.append(view)
            self._baseline_at = clock
        return confirmed

    def _is_levelled(self) -> bool:
        """Return whether the change has set right a canopy that was tipped.

        The earlier views say how it stood, since a canopy that tips can upset the seam's fit.
        """
        pitches = [
            view.pitch or _fit_slope(*(view.profile @ view.axes[::2].T).T)
            for view in self._baseline
        ]
        old = np.median([pitch.value for pitch in pitches if pitch] or [0])
        return bool(abs(old + self.change.value) < _LEVELLED_SHARE * abs(old))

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
    leans = np.array([measure_pitch(one.legs, view.axes) for one in (view, *baseline)])
    return change - Measurement(leans[0] - np.median(leans[1:]), view.legs_sd)


def _compare_planes(view: CanopyView, baseline: list[CanopyView]) -> Measurement:
    """Return the change of the fitted pitch. The earlier ones' scatter counts as their error."""
    earlier = [one for one in baseline if one.pitch]
    if len(earlier) < _MIN_BASELINE_FITS:
        return Measurement()
    pitches = np.array([one.pitch.value + measure_pitch(one.axes[2], view.axes) for one in earlier])
    usual, stated = np.median(pitches), float(np.median([one.pitch.sd for one in earlier]))
    return view.pitch - Measurement(usual, max(stated, robust_deviation(pitches - usual)))


def _compare_profiles(view: CanopyView, baseline: list[CanopyView]) -> Measurement:
    """Return the slope of the change in height. Ribs and steps are in both, and so cancel."""
    x, z = view.axes[::2] @ view.profile.T
    old_x, old_z = view.axes[::2] @ np.concatenate([one.profile for one in baseline]).T
    is_near = np.abs(x[:, None] - old_x) < STRIP_M
    shared = is_near.sum(axis=1) >= _MIN_BASELINE_FITS
    usual = np.array([np.median(old_z[near]) for near in is_near[shared]])
    return _fit_slope(x[shared], z[shared] - usual)


def _fit_slope(x: np.ndarray, z: np.ndarray) -> Measurement:
    """Return the Theil-Sen slope in degrees of the (K,) strips of a profile, if it is sure."""
    runs, rises = x - x[:, None], z - z[:, None]
    if len(x) < MIN_STRIPS or not (is_long := runs > _MIN_RUN_M).any():
        return Measurement()
    slope = np.median(rises[is_long] / runs[is_long])
    levels = z - slope * x
    scatter = np.quantile(np.abs(levels - np.median(levels)), _SCATTER_QUANTILE) / _SCATTER_SDS
    sd = np.hypot(scatter, _MIN_SCATTER_M) / x.std() / np.sqrt(_INDEPENDENT_STRIPS)
    return Measurement(*np.degrees([np.arctan(slope), sd])).drop_if_uncertain(_MAX_SD_DEG)

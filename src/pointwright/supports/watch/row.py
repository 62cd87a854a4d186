"""The row of watched supports, which each observation brings up to date."""

from dataclasses import replace

import numpy as np

from pointwright.supports.measurement import Status
from pointwright.supports.watch.fallback import observe_canopies
from pointwright.supports.watch.fitting import FinishedFit
from pointwright.supports.watch.numbers import NumberKeeper
from pointwright.supports.watch.observation import LabelledWindow, Observation
from pointwright.supports.watch.state import WatchedSupport, WatchEvent
from pointwright.supports.watch.tracks import SupportTrack

_ADVANCE_REACH = 3  # A support that advances upsets the checks of this many on each side.
_MIN_SIGHTINGS = 2  # A slot that leaves the view with fewer may never have held a support.
_BLIND_FITS = 6  # In a row, after which the user is told that no canopy is followed.

_MOVING = (
    "The sensor moves, or most supports in view do, and no pose or IMU accounts for it. Nothing is "
    "measured until that stops."
)
_BLOCKED = "No support can be made out. The view is blocked, or the sensor moves without poses."
_CANOPIES_ONLY = "The legs cannot be made out just now, so only the canopies are followed."
_NO_CANOPY = (
    "No canopy shows together with its legs, so one that tips would not be reported. Tilt the "
    "sensor, or move it."
)
_MISPLACED = "The legs in view do not stand where the numbered supports stood, and are not used."
_RENUMBERED = (
    "The supports were numbered afresh after the sensor lost its place, so their numbers may not "
    "be the mine's. Start again with `sensor_at=`."
)
_BELOW_ONE = "Some numbers are below 1. Give the number of the sensor's support with `sensor_at=`."


class WatchedRow:
    """Keeps a track for each support that has been seen.

    Attributes:
        numbers: where the numbered supports stand.
        problem: why the latest window was not used, or "" if it was.
    """

    def __init__(self, first_number: int) -> None:
        self.numbers, self.problem = NumberKeeper(), ""
        self._tracks: dict[int, SupportTrack] = {}
        self._least_number = min(first_number, 1)
        self._was_renumbered, self._blind_fits = False, 0
        self._last_good: tuple[LabelledWindow, Observation] | None = None

    @property
    def is_pending(self) -> bool:
        """Whether the next fit is wanted soon."""
        return self.numbers.is_young or any(track.is_pending for track in self._tracks.values())

    @property
    def notes(self) -> list[str]:
        is_below = min(self._tracks, default=1) < self._least_number
        notes = [self.problem, _RENUMBERED * self._was_renumbered, _BELOW_ONE * is_below]
        if not self.problem and self._blind_fits >= _BLIND_FITS:
            notes.append(_NO_CANOPY)
        return list(filter(None, notes))

    def describe(self, clock: float) -> tuple[Status, list[WatchedSupport]]:
        """Return the verdict and the supports at this time."""
        supports = [track.describe(clock) for _, track in sorted(self._tracks.items())]
        if self._was_renumbered:
            supports = list(map(_doubt_number, supports))
        if any(support.faults for support in supports):
            return "fail", supports
        in_view = {support.status for support in supports} - {"stale"}
        return "pass" if in_view == {"pass"} else "unknown", supports

    def report_statuses(self, clock: float, stamp: float) -> list[WatchEvent]:
        """Return the statuses that are new, and have held for a while."""
        return [one for track in self._tracks.values() for one in track.report_status(clock, stamp)]

    def move_frame(self, new_from_old: np.ndarray) -> None:
        """Go on in another reference frame."""
        self.numbers.move_frame(new_from_old)
        self._last_good = None
        for track in self._tracks.values():
            track.move_frame(new_from_old)

    def update(self, done: FinishedFit) -> list[WatchEvent]:
        """Take the result of a window, and return what changed."""
        if (fit := self._choose_observation(done)) is None:
            return []
        clock, stamp = done.clock, done.stamp
        events, shown = [], []
        for seen in fit.supports:
            if seen.checked.number not in self._tracks:
                self._tracks[seen.checked.number] = SupportTrack(seen, clock, stamp)
            shown.append((self._tracks[seen.checked.number], seen))
            events += shown[-1][0].follow(seen, fit.axes, clock, stamp)
        advancing = [track.number for track, _ in shown if track.is_advancing(clock)]
        advancing += [track.number for track, seen in shown if seen.canopy and seen.canopy.is_low]
        for track, seen in shown:
            near_advance = any(abs(track.number - one) <= _ADVANCE_REACH for one in advancing)
            events += track.check(seen, fit, clock, stamp, near_advance)
        is_any_followed = any(track.is_followed(clock) for track, _ in shown)
        self._blind_fits = 0 if is_any_followed else self._blind_fits + 1
        self._tracks = {
            number: track
            for number, track in self._tracks.items()
            if track.sightings >= _MIN_SIGHTINGS or track.faults or not track.is_stale(clock)
        }
        return events

    def _choose_observation(self, done: FinishedFit) -> Observation | None:
        """Return the window's fit if it can be used, or else what the last good fit tells of it."""
        fit, window = done.result, done.window
        if isinstance(fit, str):  # Once some supports have been seen, the sheet is right.
            is_young = self.numbers.is_young
            self.problem = f"The view is not measured: {fit}." if is_young else _BLOCKED
        elif self._settle_numbers(fit, done.clock, done.has_poses):
            if window and any(one.canopy for one in fit.supports):
                self._last_good = window, fit
            return fit
        if window is None or self._last_good is None or self.problem == _MOVING:
            return None
        if canopies := observe_canopies(window, *self._last_good):
            self.numbers.mark_still(done.clock)
            self.problem = _CANOPIES_ONLY
        return canopies

    def _settle_numbers(self, fit: Observation, clock: float, has_poses: bool) -> bool:
        """Return whether the fit's supports can be used, and keep their places if so."""
        heads = {one.checked.number: one.head for one in fit.supports if one.head is not None}
        numbers, has_landmarks = self.numbers, self.numbers.landmarks is not None
        if fit.sensor_speed is not None:
            if fit.is_matched and numbers.can_follow(fit.sensor_speed, clock):
                numbers.update(heads, fit.axes[1], clock)
            elif has_landmarks:
                numbers.mark_break(in_poses=has_poses)
            for track in self._tracks.values():
                track.forget_place()
            self.problem = _MOVING
            return False
        if has_landmarks and not fit.is_matched:
            was_young = numbers.is_young
            if not heads or not numbers.count_mismatch(numbers.find_max_slide(clock, has_poses)):
                self.problem = _MISPLACED if heads else _BLOCKED
                return False
            self._was_renumbered |= not was_young
        if heads and not fit.is_matched:
            self._tracks, self._last_good = {}, None
        if heads:
            numbers.update(heads, fit.axes[1], clock)
        self.problem = ""
        return True


def _doubt_number(support: WatchedSupport) -> WatchedSupport:
    """Return a support whose number may be wrong. Nothing can then be said to pass."""
    return replace(
        support,
        status="unknown" if support.status == "pass" else support.status,
        unknown=[*support.unknown, "number"],
        message=f"{support.message}; its number may be wrong",
    )

"""Following one support through the fits: its confirmed faults, its moves, and its age."""

from collections import defaultdict

import numpy as np

from pointwright.supports.checks import CHECKS
from pointwright.supports.measurement import Measurement, Status
from pointwright.supports.survey import Support
from pointwright.supports.watch.confirmation import ConfirmedCheck, count_excess_sds
from pointwright.supports.watch.observation import Observation, ObservedSupport
from pointwright.supports.watch.state import WatchedSupport, WatchEvent, WatchStatus
from pointwright.supports.watch.tipping import TIPPING, TippingCheck

STALE_SECONDS = 3.0

_PROMPT_CHECKS = ("pitch", "lean", "height")  # An ordinary advance breaks the others for a while.
_MIN_MOVE_M, _MOVE_SDS = 0.05, 3
_MIN_ADVANCE_M = 0.25
_BY_LEGS_SD_M = 0.04
_MIN_LEG_M = 1.0  # Shorter pieces are too often paired wrongly.
_REST_SECONDS = 3  # A support that has not moved for this long is at rest.
_PLACE_SECONDS = 10  # A support that was out of view for longer is not compared with its old place.
_FIGURES_SECONDS = 2  # For this long, the last position is shown in place of an empty one.
_STATUS_SECONDS = 5  # A status is logged when it has held this long, which bounds the log's growth.
_DECIMALS = {"mm": 0, "deg": 1, "m": 2}
_UNITS = {"mm": " mm", "deg": "°", "m": " m"}


class SupportTrack:
    """All that is known of the support with one number.

    Attributes:
        moved_at: the clock when it was last seen to move.
        sightings: the number of fits that showed its legs or its canopy.
    """

    def __init__(self, first: ObservedSupport, clock: float, stamp: float) -> None:
        self.number, self.moved_at, self.sightings = first.checked.number, -np.inf, 0
        self._checks: dict[str, ConfirmedCheck] = defaultdict(ConfirmedCheck)
        self._tipping, self._compared_at = TippingCheck(), -np.inf
        self._fault_words: dict[str, str] = {}
        self._failed_at: dict[str, float] = {}
        self._latest = self._shown = first
        self._seen_at = self._shown_at = self._status_at = clock
        self._shown_stamp = stamp
        self._passed_at: float | None = None
        self._place: tuple[np.ndarray, float] | None = None
        self._rest: np.ndarray | None = None
        self._status: WatchStatus = "unknown"
        self._logged_status: WatchStatus | None = None

    @property
    def is_pending(self) -> bool:
        """Whether the next fit is wanted soon."""
        prompt = [self._checks[name] for name in _PROMPT_CHECKS if name in self._checks]
        return any(check.is_pending for check in (*prompt, self._tipping.check))

    @property
    def faults(self) -> list[str]:
        return list(self._fault_words)

    def is_stale(self, clock: float) -> bool:
        return clock - self._seen_at > STALE_SECONDS

    def is_followed(self, clock: float) -> bool:
        """Return whether its canopy has lately been compared with itself."""
        return clock - self._compared_at <= STALE_SECONDS

    def is_advancing(self, clock: float) -> bool:
        return clock - self.moved_at < _REST_SECONDS

    def forget_place(self) -> None:
        """Forget where it stood, because the sensor has moved."""
        self._place = self._rest = None

    def move_frame(self, new_from_old: np.ndarray) -> None:
        """Go on in another reference frame, by a (4, 4) transform."""
        self.forget_place()
        self._tipping.move_frame(new_from_old)

    def follow(
        self, seen: ObservedSupport, axes: np.ndarray, clock: float, stamp: float
    ) -> list[WatchEvent]:
        """Take a fit's position of the support. Return its advance, once it has come to rest.

        The (3, 3) `axes` point to the coal, to the left and up.
        """
        if clock - self._seen_at > _PLACE_SECONDS:
            self._place = self._rest = None  # The poses may have drifted since.
        if seen.is_moving:
            self.moved_at = clock
        if (located := self._locate(seen, axes[2])) is None:
            return []
        position, sd = located
        if self._place is None or self._rest is None:
            self._place, self._rest = (position, sd), position
        allowed = _MIN_MOVE_M + _MOVE_SDS * np.hypot(sd, self._place[1])
        if np.linalg.norm(position - self._place[0]) > allowed:
            self.moved_at, self._place = clock, (position, sd)
        elif sd < self._place[1] / 2:
            self._place = position, sd
        if self.is_advancing(clock):
            return []
        advance, self._rest = (position - self._rest) @ axes[0], position
        if advance < max(_MIN_ADVANCE_M, allowed):
            return []
        return [WatchEvent(stamp, "advanced", self.number, None, f"advanced {advance:.2f} m")]

    def check(
        self,
        seen: ObservedSupport,
        fit: Observation,
        clock: float,
        stamp: float,
        near_advance: bool,
    ) -> list[WatchEvent]:
        """Take a fit's checks of the support. Return the faults that it raises and clears."""
        support, ranges, events = seen.checked, fit.ranges | seen.checked.limits, []
        if self.is_stale(clock):  # What passed then says nothing of now.
            for name in [name for name, one in self._checks.items() if not one.is_fault]:
                del self._checks[name]
        self._latest, self._seen_at = seen, clock
        self.sightings += seen.head is not None or seen.canopy is not None
        if support.figures.get("x") or clock - self._shown_at > _FIGURES_SECONDS:
            self._shown, self._shown_at, self._shown_stamp = seen, clock, stamp

        is_low = seen.canopy is not None and seen.canopy.is_low
        for name in dict.fromkeys([*CHECKS, *support.faults, *self._checks]):
            figure = support.figures.get(CHECKS[name].column) if name in CHECKS else None
            result = self._find_result(name, seen)
            is_judged = figure and (result == "fail" or name not in support.reasons)
            excess = count_excess_sds(figure, *ranges[name]) if figure and is_judged else np.nan
            must_wait = is_low or (near_advance and name not in _PROMPT_CHECKS)
            kind = self._checks[name].update(result, excess, clock, must_wait)
            if result == "fail":
                self._failed_at[name] = clock
                if self._checks[name].is_fault:
                    self._fault_words[name] = _describe_fault(name, support, ranges)
            if kind:
                events.append(self._report(kind, name, stamp))

        has_moved = self.moved_at - _REST_SECONDS > self._failed_at.get(TIPPING, np.inf)
        may_lapse = self._checks["pitch"].status == "pass" or has_moved
        kind = self._tipping.update(seen.canopy, clock, may_lapse)
        self._compared_at = clock if self._tipping.change else self._compared_at
        if kind == "fault":
            change, self._failed_at[TIPPING] = self._tipping.change.value, clock
            way = "up" if change > 0 else "down"
            self._fault_words[TIPPING] = f"{TIPPING}: the canopy tipped {way} by {abs(change):.1f}°"
        if kind:
            events.append(self._report(kind, TIPPING, stamp))
        if self._find_status(clock) == "pass":
            self._passed_at = stamp
        return events

    def report_status(self, clock: float, stamp: float) -> list[WatchEvent]:
        """Return the support's status as an event, if it is new and has held for a while."""
        if (status := self._find_status(clock)) != self._status:
            self._status, self._status_at = status, clock
        if status == self._logged_status or clock - self._status_at < _STATUS_SECONDS:
            return []
        self._logged_status = status
        return [WatchEvent(stamp, "status", self.number, None, status)]

    def describe(self, clock: float) -> WatchedSupport:
        """Return what is known of the support at this time."""
        status, unknown = self._find_status(clock), self._list_unknown()
        faults = "; ".join(self._fault_words.values())
        messages = {
            "pass": "within its limits",
            "fail": faults,
            "unknown": "not settled: " + ", ".join(unknown)
            if self._shown.outline
            else "its legs cannot be made out",
            "stale": f"not in view; last seen with {faults}" if faults else "not in view",
        }
        unchecked = self._latest.checked.not_checked + [TIPPING] * (not self.is_followed(clock))
        figures = self._shown.checked.figures
        if self._tipping.change:
            figures = figures | {"tipping_deg": self._tipping.change}
        return WatchedSupport(
            number=self.number,
            status=status,
            faults=self.faults,
            unknown=unknown,
            not_checked=[name for name in unchecked if name not in (*unknown, *self.faults)],
            message=messages[status],
            figures=figures,
            time=self._shown_stamp,
            passed_at=self._passed_at,
            outline=self._shown.outline,
        )

    def _locate(self, seen: ObservedSupport, up: np.ndarray) -> tuple[np.ndarray, float] | None:
        """Return the support's position and its deviation, or None if the fit gives none.

        A sensor may lose sight of a canopy that advances. The legs then show where it went.
        """
        figures = [seen.checked.figures.get(axis, Measurement()) for axis in "xyz"]
        if all(figures):
            position, sds = np.array([(one.value, one.sd) for one in figures]).T
            return position, float(np.linalg.norm(sds))
        if self._place is None or seen.outline is None:
            return None
        legs = seen.outline.legs[:2]
        if np.count_nonzero((legs[:, 1] - legs[:, 0]) @ up > _MIN_LEG_M) < 2:
            return None
        foot, top = legs.mean(axis=0)
        share = (self._place[0] - foot) @ up / ((top - foot) @ up)
        return foot + share * (top - foot), _BY_LEGS_SD_M * abs(share)

    def _find_result(self, name: str, seen: ObservedSupport) -> Status:
        """Return what a fit says of a check. One that was not made neither passes nor fails."""
        support = seen.checked
        if name in support.faults:
            return "fail"
        if name in support.unknown or seen.head is None:
            return "unknown"
        # Once it has moved, a fault that can no longer be checked is not held against it.
        is_outdated = self.moved_at > self._failed_at.get(name, np.inf)
        return "unknown" if name in support.not_checked and not is_outdated else "pass"

    def _list_unknown(self) -> list[str]:
        asked = CHECKS.keys() - self._latest.checked.not_checked
        unknown = [
            name
            for name, check in self._checks.items()
            if check.is_suspected or (name in asked and check.status == "unknown")
        ]
        return unknown + [TIPPING] * self._tipping.check.is_suspected

    def _find_status(self, clock: float) -> WatchStatus:
        if self.is_stale(clock):
            return "stale"
        return "fail" if self._fault_words else "unknown" if self._list_unknown() else "pass"

    def _report(self, kind: str, name: str, stamp: float) -> WatchEvent:
        if kind == "fault":
            return WatchEvent(stamp, "fault", self.number, name, self._fault_words[name])
        del self._fault_words[name]
        return WatchEvent(stamp, "cleared", self.number, name, f"{name}: cleared")


def _describe_fault(name: str, support: Support, ranges: dict[str, tuple[float, float]]) -> str:
    """Return a failed check in words, such as "pitch: tip up, 10.2° (limit 7.0°)"."""
    words = [support.reasons[name]] if name in support.reasons else []
    if name in CHECKS and (figure := support.figures.get(CHECKS[name].column)):
        check, (low, high) = CHECKS[name], ranges[name]
        suffix = check.column.rpartition("_")[2]
        way, limit = (check.above, high) if figure.value > high else (check.below, low)
        value_text, limit_text = (
            f"{abs(one):.{_DECIMALS[suffix]}f}{_UNITS[suffix]}" for one in (figure.value, limit)
        )
        words.append(f"{way.format(support.number - 1)}, {value_text} (limit {limit_text})")
    return f"{name}: {', '.join(words)}"

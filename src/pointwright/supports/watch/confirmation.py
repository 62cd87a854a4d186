"""Confirming a fault, and its end, over several fits."""

from collections import deque
from typing import Literal

import numpy as np

from pointwright.geometry.least_squares import robust_deviation
from pointwright.supports.measurement import Measurement, Status

TIPPING = "tipping"
"""The fault of a canopy whose pitch has changed suddenly, whether or not it is within its limit."""
TIPPING_RANGE_DEG = (-5.0, 5.0)

# Each fit adds evidence, and a fault is raised or cleared when the evidence reaches 1.
_CLEAR_FAILURE_SDS, _CLEAR_FAILURE = 4, 1 / 2  # A value that is this far past its limit.
_FAILURE_SDS, _FAILURE = 3, 1 / 3
# A fixed sensor sends the same rays each time, so the error of a fit recurs, and so does a
# failure by a narrow margin. It takes many of those to raise a fault.
_NARROW_FAILURE = 1 / 30
_PASS, _NARROW_PASS = 1 / 3, 1 / 15
_EVIDENCE_SECONDS = 3  # Evidence is forgotten if the value is hidden for longer.
_CYCLE_SECONDS = 15  # A support is lowered, advanced and set again within this time.
_DOUBTS = 2  # Fits in a row that do not pass, after which the check is unknown.

_BASELINE_FITS, _MIN_BASELINE_FITS = 9, 2
_BASELINE_SECONDS = 60  # After this long, a canopy's new pitch is its usual one.
_LEVELLED_DEG = 2  # A canopy that ends this much nearer to the seam's slope has been set right.
_PITCH_COLUMNS = ("canopy_pitch_deg", "pitch_deg")


class ConfirmedCheck:
    """The state of one check of one support.

    Attributes:
        is_fault: whether a failure has been confirmed, and not yet its end.
    """

    def __init__(self) -> None:
        self.is_fault = False
        self._evidence = 0.0
        self._measured_at = self._not_before = -np.inf
        self._doubts = _DOUBTS
        self._is_urgent = False

    @property
    def status(self) -> Status:
        if self.is_fault:
            return "fail"
        return "unknown" if self.is_suspected or self._doubts >= _DOUBTS else "pass"

    @property
    def is_suspected(self) -> bool:
        """Whether it has failed lately, but too few times to be a fault."""
        return not self.is_fault and self._evidence > 0

    @property
    def is_pending(self) -> bool:
        """Whether the next fit or two may raise a fault, or show that a pass no longer holds."""
        return not self.is_fault and (self._is_urgent or self._doubts == 1)

    def update(
        self, result: Status, excess_sds: float, clock: float, is_advancing: bool = False
    ) -> Literal["fault", "cleared"] | None:
        """Take one fit's result, and return what it confirms.

        Args:
            excess_sds: by how many deviations the value is past its limit; NaN if there is none.
            is_advancing: the failure may be part of an advance, and must outlast one.
        """
        self._doubts = 0 if result == "pass" else self._doubts + 1
        self._is_urgent = False
        if clock - self._measured_at > _EVIDENCE_SECONDS:
            self._evidence = 0.0
        if result == "unknown" and np.isnan(excess_sds):
            return None
        self._measured_at = clock
        if not self._evidence:
            self._not_before = -np.inf
        if is_advancing and not self.is_fault and self._not_before == -np.inf:
            self._not_before = clock + _CYCLE_SECONDS
        weigh = _weigh_pass if self.is_fault else _weigh_failure
        weight = weigh(result, excess_sds)
        self._evidence = self._evidence + weight if weight else 0.0
        if self._evidence < 1 - 1e-9 or clock < self._not_before:
            self._is_urgent = weight >= _FAILURE and clock >= self._not_before
            return None
        self.is_fault, self._evidence = not self.is_fault, 0.0
        return "fault" if self.is_fault else "cleared"


def _weigh_failure(result: Status, excess_sds: float) -> float:
    if result != "fail":
        return 0.0
    if excess_sds > _CLEAR_FAILURE_SDS:
        return _CLEAR_FAILURE
    return _NARROW_FAILURE if excess_sds < _FAILURE_SDS else _FAILURE


def _weigh_pass(result: Status, excess_sds: float) -> float:
    if result == "pass":
        return _PASS
    return _NARROW_PASS if result == "unknown" and excess_sds < 0 else 0.0


def count_excess_sds(figure: Measurement, low: float, high: float) -> float:
    """Return by how many of its deviations a figure lies outside a range; NaN if it is empty."""
    return max(low - figure.value, figure.value - high) / (figure.sd + 1e-9)


class TippingCheck:
    """Compares a canopy's pitch with its own recent pitch.

    The pitch must change against the horizontal and against the seam, where both are known. A
    sensor that is knocked changes only the first, and a poor view of the floor only the second.

    Attributes:
        check: the confirmed state.
        change: the latest change in degrees, positive with the tip up.
    """

    def __init__(self) -> None:
        self.check, self.change = ConfirmedCheck(), Measurement()
        self._baseline: deque[np.ndarray] = deque(maxlen=_BASELINE_FITS)
        self._baseline_at = -np.inf

    def forget(self) -> None:
        """Take the pitch of the next fits as the usual one."""
        if not self.check.is_fault:
            self._baseline.clear()

    def update(
        self, figures: dict[str, Measurement], clock: float
    ) -> Literal["fault", "cleared"] | None:
        """Take one fit's figures, and return what they confirm."""
        pitches = [figures.get(column, Measurement()) for column in _PITCH_COLUMNS]
        if any(pitches) and clock - self._baseline_at > _BASELINE_SECONDS:
            return self._restart(clock)
        usual = [self._find_usual(index) for index in range(len(pitches))]
        changes = [now - old for now, old in zip(pitches, usual, strict=True) if now and old]
        self.change = min(changes, key=lambda one: abs(one.value), default=Measurement())
        result = self.change.check_range(*TIPPING_RANGE_DEG)
        excess = count_excess_sds(self.change, *TIPPING_RANGE_DEG)
        confirmed = self.check.update(result, excess, clock)
        if confirmed == "fault" and abs(pitches[1].value) < abs(usual[1].value) - _LEVELLED_DEG:
            self._restart(clock)
            return None
        if any(pitches) and not (excess > 0 or self.check.is_fault):
            self._baseline.append(np.array([(one.value, one.sd) for one in pitches]))
            self._baseline_at = clock
        return confirmed

    def _restart(self, clock: float) -> Literal["cleared"] | None:
        was_fault = self.check.is_fault
        self.check, self.change, self._baseline_at = ConfirmedCheck(), Measurement(), clock
        self._baseline.clear()
        return "cleared" if was_fault else None

    def _find_usual(self, index: int) -> Measurement:
        """Return the median of a pitch, with the larger of its stated and its observed error."""
        rows = np.array([fit[index] for fit in self._baseline]).reshape(-1, 2)
        values, sds = rows[np.isfinite(rows[:, 0])].T
        if len(values) < _MIN_BASELINE_FITS:
            return Measurement()
        median = np.median(values)
        return Measurement(median, max(np.median(sds), robust_deviation(values - median)))

"""Confirming a fault, and its end, over several fits."""

from typing import Literal

import numpy as np

from pointwright.supports.measurement import Measurement, Status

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
        self, result: Status, excess_sds: float, clock: float, must_wait: bool = False
    ) -> Literal["fault", "cleared"] | None:
        """Take one fit's result, and return what it confirms.

        Args:
            excess_sds: by how many deviations the value is past its limit; NaN if there is none.
            must_wait: the failure may be part of an advance, or a plume, and must outlast it.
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
        if must_wait and not self.is_fault and self._not_before == -np.inf:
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

"""Keeping each support's number while the sensor moves and the supports advance.

A support advances towards the coal, but keeps its place along the face. So each slot of a new fit
is counted from the nearest support of the earlier fits, and the slots then vote.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from pointwright.geometry.transforms import transform_points

_MAX_PHASE_ERROR_CENTRES = 0.3  # In centre distances. Legs that are farther off are paired wrongly.
_MAX_STEPS = 8  # Counted over more supports, the errors of spacing could add up to a wrong number.
_LANDMARK_SECONDS = 5  # An older place is forgotten, since the poses may have drifted since.

# Without poses, all supports look alike, and only a small slide shows that they are the same ones.
_MAX_SLIDE_M = 0.15  # From one fit to the next.
_MAX_SLIDE_AFTER_BREAK_M = 0.025  # After a time in which the sensor may have moved unseen.
_MAX_UNSEEN_SECONDS = 2.5

# When fits that contradict the numbers are believed, and the numbers given afresh.
_YOUNG_FITS = 3  # Until this many fits have agreed, the first may have been the wrong one.
_MISMATCHES_AFTER_BREAK, _MISMATCHES = 3, 10


class Landmarks(NamedTuple):
    """Where the supports stood that were seen last, in the reference frame."""

    numbers: np.ndarray
    """(K,)"""
    heads: np.ndarray
    """(K, 3) the tops of their legs."""
    rising: np.ndarray
    """(3,) the unit direction in which the numbers rise."""


class SlotNumbers(NamedTuple):
    """The numbers of the N slots of a fit, which are in the order of their numbers."""

    first: int
    is_sure: np.ndarray
    """(N,) False for a slot without legs, or with legs that do not stand at its number's place."""
    slide: float = np.inf
    """How many metres along the face the known supports now seem to stand from where they did."""


def match_numbers(
    heads: np.ndarray, rising: np.ndarray, known: Landmarks, centre_distance: float
) -> SlotNumbers | None:
    """Return the numbers that carry on from `known`, or None unless most slots agree on them.

    The (N, 3) `heads` are NaN for a slot without legs.
    """
    slots = np.flatnonzero(np.isfinite(heads[:, 0]))
    if not len(slots) or rising @ known.rising <= 0:
        return None
    steps = (heads[slots, None] - known.heads) @ rising / centre_distance
    nearest = np.abs(steps).argmin(axis=1)
    steps = steps[np.arange(len(slots)), nearest]
    errors = np.abs(steps - steps.round())
    firsts = known.numbers[nearest] + steps.round().astype(int) - slots
    can_vote = np.abs(steps) < _MAX_STEPS
    in_phase = can_vote & (errors < _MAX_PHASE_ERROR_CENTRES)
    if not in_phase.any():
        return None
    first, votes = Counter(firsts[in_phase].tolist()).most_common(1)[0]
    if votes <= can_vote.sum() / 2:
        return None
    is_sure = np.zeros(len(heads), bool)
    is_sure[slots] = in_phase & (firsts == first)
    slides = errors[is_sure[slots] & (steps.round() == 0)] * centre_distance
    return SlotNumbers(first, is_sure, float(np.median(slides)) if len(slides) else np.inf)


def start_numbers(
    heads: np.ndarray,
    rising: np.ndarray,
    sensor: np.ndarray,
    centre_distance: float,
    first_number: int,
    sensor_at: int | None,
) -> SlotNumbers:
    """Return numbers from `first_number`, or such that the support at the sensor is `sensor_at`."""
    has_legs = np.isfinite(heads[:, 0])
    if sensor_at is None:
        return SlotNumbers(first_number, has_legs)
    if not has_legs.any():  # Then the row is short, and the sensor is taken to be at its middle.
        return SlotNumbers(sensor_at - (len(heads) - 1) // 2, has_legs)
    steps = (sensor - heads) @ rising / centre_distance
    slot = int(np.nanargmin(np.abs(steps)))
    return SlotNumbers(sensor_at - slot - round(steps[slot]), has_legs)


class NumberKeeper:
    """Remembers where the numbered supports stand, and decides which fits to believe."""

    def __init__(self) -> None:
        self._heads: dict[int, tuple[np.ndarray, float]] = {}
        self._rising = np.zeros(3)
        self._matched_at = -np.inf
        self._matches = self._mismatches = 0
        self._is_broken = self._are_poses_broken = False

    @property
    def landmarks(self) -> Landmarks | None:
        if not self._heads:
            return None
        heads = np.array([head for head, _ in self._heads.values()])
        return Landmarks(np.array(list(self._heads)), heads, self._rising)

    @property
    def is_young(self) -> bool:
        """Whether too few fits have agreed on the numbers for anyone to rely on them."""
        return self._matches < _YOUNG_FITS

    def find_max_slide(self, clock: float, has_poses: bool) -> float:
        """Return the greatest `SlotNumbers.slide` at which a fit at this time keeps the numbers."""
        if has_poses:
            return _MAX_SLIDE_AFTER_BREAK_M if self._are_poses_broken else np.inf
        is_broken = self._is_broken or clock - self._matched_at > _MAX_UNSEEN_SECONDS
        return _MAX_SLIDE_AFTER_BREAK_M if is_broken else _MAX_SLIDE_M

    def can_follow(self, speed: float, clock: float) -> bool:
        """Return whether a sensor this fast along the face is still near the last matched fit."""
        return speed * (clock - self._matched_at) < _MAX_SLIDE_M

    def mark_still(self, clock: float) -> None:
        """Note that the legs stand where they stood, though no fit has numbered them."""
        self._matched_at = clock

    def mark_break(self, *, in_poses: bool) -> None:
        """Note that the sensor has moved by an unknown distance, and if its poses missed that."""
        self._is_broken = True
        self._are_poses_broken |= in_poses

    def move_frame(self, new_from_old: np.ndarray) -> None:
        """Carry the landmarks into another reference frame, by a (4, 4) transform."""
        self._heads = {
            number: (transform_points(head, new_from_old), clock)
            for number, (head, clock) in self._heads.items()
        }
        self._rising = new_from_old[:3, :3] @ self._rising

    def count_mismatch(self, max_slide: float) -> bool:
        """Count a fit that contradicts the numbers. If it is to be believed, forget them."""
        self._mismatches += 1
        needed = _MISMATCHES_AFTER_BREAK if max_slide < _MAX_SLIDE_M else _MISMATCHES
        if not self.is_young and self._mismatches < needed:
            return False
        self._heads, self._matches = {}, 0
        return True

    def update(self, heads: dict[int, np.ndarray], rising: np.ndarray, clock: float) -> None:
        """Take the (3,) heads, by their numbers, of a fit that is believed."""
        recent = {n: old for n, old in self._heads.items() if clock - old[1] < _LANDMARK_SECONDS}
        self._heads = recent | {number: (head, clock) for number, head in heads.items()}
        self._rising, self._matched_at = rising, clock
        self._is_broken = self._are_poses_broken = False
        self._matches, self._mismatches = self._matches + 1, 0

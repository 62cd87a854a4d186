"""Finding the row of supports: one slot for each, from right to left, the hidden ones included."""

from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.sampling import uniform_subsample, voxel_downsample
from pointwright.supports import sheet_checks
from pointwright.supports.legs import estimate_row_direction, find_legs
from pointwright.supports.pairing import (
    LegPair,
    choose_pairs,
    find_candidate_pairs,
    keep_front_pairs,
)
from pointwright.supports.points import CANOPY, LEG, SHIELD, UP, FacePoints, LocalFrame
from pointwright.supports.quality import ScanQuality
from pointwright.supports.sheet import Sheet
from pointwright.supports.slots import MAX_HIDDEN_SUPPORTS, SlotInspector, count_leg_points

_MIN_NOISE_M = 0.008  # Plates are less even than legs, however good the sensor is.
_MIN_PAIRS_WITHOUT_CANOPY = 3  # Fewer pairs, with no canopy over any, may be wrongly paired.

# The vote on which side the coal is.
_MAX_VOTING_POINTS = 50_000
_VOTE_VOXEL_M = 0.2  # A part votes by its area.
_VOTE_RADIUS_M = 6  # Points farther from every leg are not of these supports.
_VOTE_PRIOR_VOXELS = 20  # A part with few voxels gets a weak vote.

# When leg points behind a pair, too few for a fit, show that it is the front pair of four legs.
_REAR_POINTS_RATIO = 2  # To the leg points ahead of it.
_MIN_REAR_POINTS = 10

# Counting the hidden supports in a gap.
_MAX_SINGLE_GAP_CENTRES = 1.4  # In centre distances. A shorter gap hides no support.
_MIN_SINGLE_GAPS = 5  # From this many, their mean is used in place of the sheet's distance.


class SupportRow(NamedTuple):
    """The supports of a face, as far as their legs show them."""

    points: FacePoints
    frame: np.ndarray
    """(3, 3) unit rows: towards the coal, to the left along the face, and up."""
    slots: list[LegPair | None]
    """From right to left. A support whose legs are hidden is None."""
    empty_slots: frozenset[int] = frozenset()
    """Those that are in plain view, and hold no support."""
    closed_ends: tuple[bool, bool] = (False, False)
    """Whether the scan shows that no support stands beyond the right end, and the left end."""


def find_row(xyz: np.ndarray, parts: np.ndarray, sheet: Sheet, quality: ScanQuality) -> SupportRow:
    """Find the legs of each support in (N, 3) points in metres, with their (N,) parts.

    Raises:
        DataError: if the scan shows no supports, or legs that contradict the sheet.
    """
    legs = find_legs(xyz[parts == LEG], sheet) if quality.legs is None else quality.legs
    sheet_checks.check_parts_found(legs, parts, sheet)
    frame = _orient_towards_coal(xyz, parts, legs)
    left = frame[1]
    noise = max(float(np.median([leg.noise for leg in legs])), _MIN_NOISE_M)
    points = FacePoints(xyz, parts, left, noise)

    candidates = keep_front_pairs(find_candidate_pairs(legs, frame, sheet), frame)
    pairs = choose_pairs(candidates, points, left, sheet, quality)
    has_rear_legs = [_has_rear_legs(points, pair, sheet) for pair in pairs]
    # Only where the scan is sound can it contradict the sheet.
    sound_legs = [leg for leg in legs if not quality.kinds_at(leg.centre)]
    is_sound = [not quality.kinds_at(pair.top) for pair in pairs]
    sound_pairs = list(compress(pairs, is_sound))
    sheet_checks.check_leg_gaps(sound_legs, sound_pairs, left, sheet)
    sheet_checks.check_pairs(sound_pairs, list(compress(has_rear_legs, is_sound)), left, sheet)
    if sheet.legs == 4:  # A pair with no legs behind it may itself be the rear pair.
        pairs = list(compress(pairs, has_rear_legs))

    if len(pairs) < _MIN_PAIRS_WITHOUT_CANOPY and not any(pair.canopy for pair in pairs):
        count = sheet_checks.count_from_unpaired_legs(legs, left, sheet)
        return SupportRow(points, frame, [None] * count)
    row = SupportRow(points, frame, _assign_slots(pairs, left, sheet, quality))
    return _fill_slots(row, SlotInspector(points, frame, legs, pairs, sheet))


def _orient_towards_coal(xyz: np.ndarray, parts: np.ndarray, legs: list[Cylinder]) -> np.ndarray:
    """Return the (3, 3) frame of the row, with the side of the coal decided by three votes.

    The sensor passed ahead of the legs, the canopies reach ahead, and the shields hang behind.
    """
    along = estimate_row_direction(legs) if len(legs) > 1 else legs[0].frame[0]
    frame = LocalFrame.from_up(np.zeros(3), UP - (UP @ along) * along, along).axes
    centres = np.array([leg.centre for leg in legs])
    votes = np.mean([leg.facing for leg in legs], axis=0) @ frame[0]
    for part, side in ((CANOPY, 1), (SHIELD, -1)):
        voxels = voxel_downsample(
            uniform_subsample(xyz[parts == part], _MAX_VOTING_POINTS), _VOTE_VOXEL_M
        )
        distances, nearest = KDTree(centres).query(voxels)
        ahead = (voxels - centres[nearest])[distances < _VOTE_RADIUS_M] @ frame[0]
        votes += side * np.sign(ahead).sum() / (len(ahead) + _VOTE_PRIOR_VOXELS)
    return frame if votes > 0 else frame * np.array([[-1], [-1], [1]])


def _has_rear_legs(points: FacePoints, pair: LegPair, sheet: Sheet) -> bool:
    """Return whether a fitted pair, or at least many leg points, stand behind this pair."""
    if pair.rear:
        return True
    behind, ahead = count_leg_points(points, pair, sheet)
    return behind > _REAR_POINTS_RATIO * ahead + _MIN_REAR_POINTS


def _assign_slots(
    pairs: list[LegPair], left: np.ndarray, sheet: Sheet, quality: ScanQuality
) -> list[LegPair | None]:
    """Return the pairs with a None for each support that fits into a gap between them.

    If a very wide gap splits the row, the longest piece is returned.
    """
    gaps = np.diff([quality.undo_drift(pair.foot) @ left for pair in pairs])
    single = gaps[gaps < _MAX_SINGLE_GAP_CENTRES * sheet.centre_distance_m]
    centre_distance = single.mean() if len(single) >= _MIN_SINGLE_GAPS else sheet.centre_distance_m
    pieces: list[list[LegPair | None]] = [[pairs[0]]]
    for pair, gap in zip(pairs[1:], gaps, strict=True):
        hidden = max(round(gap / centre_distance) - 1, 0)
        if hidden > MAX_HIDDEN_SUPPORTS:
            pieces.append([pair])
        else:
            pieces[-1] += [*[None] * hidden, pair]
    return max(pieces, key=len)


def _fill_slots(row: SupportRow, inspector: SlotInspector) -> SupportRow:
    """Add the supports whose legs did not pair, and find where the row plainly has none."""
    paired = {slot: pair for slot, pair in enumerate(row.slots) if pair}
    inner = list(row.slots)
    for slot in (slot for slot, pair in enumerate(row.slots) if not pair):
        nearest = min(paired, key=lambda other: abs(other - slot))
        inner[slot] = inspector.find_legs(paired[nearest], slot - nearest)
    before = inspector.extend_row(paired[0], -1)
    slots = [*before[::-1], *inner, *inspector.extend_row(paired[len(inner) - 1], 1)]

    filled = [(slot, pair) for slot, pair in enumerate(slots) if pair]
    empty = {
        slot
        for (first, right), (last, left) in pairwise(filled)
        for slot in range(first + 1, last)
        if inspector.is_gap_empty(right, left, (slot - first) / (last - first))
    }
    closed_ends = inspector.is_end_closed(slots[0], -1), inspector.is_end_closed(slots[-1], 1)
    return row._replace(slots=slots, empty_slots=frozenset(empty), closed_ends=closed_ends)

"""Finding the row of supports: one slot for each, from right to left, the hidden ones included."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.sampling import uniform_subsample, voxel_downsample
from pointwright.geometry.transforms import normalise
from pointwright.supports import sheet_checks
from pointwright.supports.legs import estimate_row_direction, find_legs, leg_foot, leg_top
from pointwright.supports.pairing import (
    LegPair,
    choose_pairs,
    find_candidate_pairs,
    keep_front_pairs,
)
from pointwright.supports.plates import estimate_canopy_frame
from pointwright.supports.points import CANOPY, LEG, SHIELD, UP, FacePoints, LocalFrame
from pointwright.supports.sheet import Sheet

_MIN_NOISE_M = 0.008  # Plates are less even than legs, however good the sensor is.
_MIN_PAIRS_WITHOUT_CANOPY = 3  # Fewer pairs, with no canopy over any, may be wrongly paired.

# The vote on which side the coal is.
_MAX_VOTING_POINTS = 50_000
_VOTE_VOXEL_M = 0.2  # A part votes by its area.
_VOTE_RADIUS_M = 6  # Points farther from every leg are not of these supports.
_VOTE_PRIOR_VOXELS = 20  # A part with few voxels gets a weak vote.

# When leg points behind a pair, too few for a fit, show that it is the front pair of four legs.
_REAR_SEARCH_M = 3
_REAR_POINTS_RATIO = 2  # To the leg points ahead of it.
_MIN_REAR_POINTS = 10

# Counting the hidden supports in a gap.
_MAX_SINGLE_GAP_CENTRES = 1.4  # In centre distances. A shorter gap hides no support.
_MIN_SINGLE_GAPS = 5  # From this many, their mean is used in place of the sheet's distance.
_MAX_HIDDEN_SUPPORTS = 40  # What stands beyond a wider gap is not part of this face.

# When a single leg stands for a support. The first two rule out people.
_MIN_SINGLE_LENGTH_OF_MEDIAN = 0.6
_MAX_SINGLE_NOISE_OF_MEDIAN = 1.5
_MAX_SINGLE_ASIDE_M = 0.15  # From where a leg is expected.
_MAX_SINGLE_AHEAD_M = 1.1  # The support may have advanced by one step.
_MAX_SINGLE_TWIST_RAD = 0.15  # Against the legs of the nearest support.

# When a canopy alone shows one more support at an end of the row.
_COVER_VOXEL_M = 0.15
_COVER_REACH_M = 2  # Ahead of the legs and behind them.
_COVER_BELOW_M = 0.3  # Below the underside of the nearest canopy.
_COVER_ABOVE_THICKNESSES = 0.6  # Bare roof may be labelled as canopy, but it lies higher.
_COVER_STRIDE = 3  # Every third canopy is enough for the median.
_MIN_COVER_OF_MEDIAN = 0.25
_MIN_COVER_VOXELS = 10


class SupportRow(NamedTuple):
    """The supports of a face, as far as their legs show them."""

    points: FacePoints
    frame: np.ndarray
    """(3, 3) unit rows: towards the coal, to the left along the face, and up."""
    slots: list[LegPair | None]
    """From right to left. A support whose legs are hidden is None."""


def find_row(xyz: np.ndarray, parts: np.ndarray, sheet: Sheet) -> SupportRow:
    """Find the legs of each support in (N, 3) points in metres, with their (N,) parts.

    Raises:
        DataError: if the scan shows no supports, or legs that contradict the sheet.
    """
    legs = find_legs(xyz[parts == LEG], sheet)
    sheet_checks.check_parts_found(legs, parts, sheet)
    frame = _orient_towards_coal(xyz, parts, legs)
    left = frame[1]
    noise = max(float(np.median([leg.noise for leg in legs])), _MIN_NOISE_M)
    points = FacePoints(xyz, parts, left, noise)

    candidates = keep_front_pairs(find_candidate_pairs(legs, frame, sheet), frame)
    pairs = choose_pairs(candidates, points, left, sheet)
    sheet_checks.check_leg_gaps(legs, pairs, left, sheet)
    has_rear_legs = [_has_rear_legs(points, pair, sheet) for pair in pairs]
    sheet_checks.check_pairs(pairs, has_rear_legs, left, sheet)
    if sheet.legs == 4:  # A pair with no legs behind it may itself be the rear pair.
        pairs = list(compress(pairs, has_rear_legs))

    if len(pairs) < _MIN_PAIRS_WITHOUT_CANOPY and not any(pair.canopy for pair in pairs):
        count = sheet_checks.count_from_unpaired_legs(legs, left, sheet)
        return SupportRow(points, frame, [None] * count)
    row = SupportRow(points, frame, _assign_slots(pairs, left, sheet))
    return _add_partly_seen_supports(row, legs, sheet)


def _orient_towards_coal(xyz: np.ndarray, parts: np.ndarray, legs: list[Cylinder]) -> np.ndarray:
    """Return the (3, 3) frame of the row, with the side of the coal decided by three votes.

    The sensor passed ahead of the legs, the canopies reach ahead, and the shields hang behind.
    """
    along = estimate_row_direction(legs)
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
    frame = LocalFrame.from_up(pair.foot, pair.axis, pair.left)
    half_width = (sheet.leg_spacing_m + sheet.leg_diameter_m) / 2
    near = points.slice_around(frame, sheet.centre_distance_m)
    x = near.crop(-_REAR_SEARCH_M, _REAR_SEARCH_M, half_width).xyz_of(LEG)[:, 0]
    behind = (x < -sheet.leg_diameter_m).sum()
    ahead = (x > sheet.leg_diameter_m).sum()
    return behind > _REAR_POINTS_RATIO * ahead + _MIN_REAR_POINTS


def _assign_slots(pairs: list[LegPair], left: np.ndarray, sheet: Sheet) -> list[LegPair | None]:
    """Return the pairs with a None for each support that fits into a gap between them.

    If a very wide gap splits the row, the longest piece is returned.
    """
    gaps = np.diff([pair.foot @ left for pair in pairs])
    single = gaps[gaps < _MAX_SINGLE_GAP_CENTRES * sheet.centre_distance_m]
    centre_distance = single.mean() if len(single) >= _MIN_SINGLE_GAPS else sheet.centre_distance_m
    pieces: list[list[LegPair | None]] = [[pairs[0]]]
    for pair, gap in zip(pairs[1:], gaps, strict=True):
        hidden = max(round(gap / centre_distance) - 1, 0)
        if hidden > _MAX_HIDDEN_SUPPORTS:
            pieces.append([pair])
        else:
            pieces[-1] += [*[None] * hidden, pair]
    return max(pieces, key=len)


def _add_partly_seen_supports(row: SupportRow, legs: list[Cylinder], sheet: Sheet) -> SupportRow:
    """Add the supports that show one leg and, at the ends, those that show only a canopy."""
    pairs = [pair for pair in row.slots if pair]
    paired_slots = np.flatnonzero([pair is not None for pair in row.slots])
    single_legs = _find_single_legs(legs, pairs) if sheet.legs == 2 else []
    left = row.frame[1]
    step = sheet.centre_distance_m * left
    canopies = [pair.canopy for pair in pairs if pair.canopy]
    covers = [_count_canopy_voxels(row.points, one, sheet) for one in canopies[::_COVER_STRIDE]]
    min_cover = max(_MIN_COVER_OF_MEDIAN * np.median(covers or [0]), _MIN_COVER_VOXELS)

    def inspect_slot(slot: int) -> tuple[LegPair | None, bool]:
        """Return the single leg's support in a slot, if any, and whether the slot is occupied."""
        nearest = np.abs(paired_slots - slot).argmin()
        neighbour = pairs[nearest]
        shift = (slot - paired_slots[nearest]) * step
        expected = neighbour._replace(foot=neighbour.foot + shift)
        pair = _match_single_leg(single_legs, expected, row, sheet)
        if pair or not neighbour.canopy:
            return pair, pair is not None
        canopy = LocalFrame.from_up(neighbour.canopy.origin + shift, neighbour.canopy.axes[2], left)
        return None, _count_canopy_voxels(row.points, canopy, sheet) > min_cover

    def extend_row(first_slot: int, direction: int) -> list[LegPair | None]:
        """Return the occupied slots from `first_slot` outwards."""
        added: list[LegPair | None] = []
        while len(added) < _MAX_HIDDEN_SUPPORTS:
            pair, occupied = inspect_slot(first_slot + direction * len(added))
            if not occupied:
                break
            added.append(pair)
        return added

    inner = [pair or inspect_slot(slot)[0] for slot, pair in enumerate(row.slots)]
    return row._replace(slots=[*extend_row(-1, -1)[::-1], *inner, *extend_row(len(inner), 1)])


def _find_single_legs(legs: list[Cylinder], pairs: list[LegPair]) -> list[Cylinder]:
    """Return the legs that are in no pair, but about as long and as smooth as the paired ones."""
    paired = {id(leg): leg for pair in pairs for leg in pair.legs}
    length, noise = np.median([(leg.length, leg.noise) for leg in paired.values()], axis=0)
    return [
        leg
        for leg in legs
        if id(leg) not in paired
        and leg.length > _MIN_SINGLE_LENGTH_OF_MEDIAN * length
        and leg.noise < _MAX_SINGLE_NOISE_OF_MEDIAN * noise
    ]


def _match_single_leg(
    single_legs: list[Cylinder], expected: LegPair, row: SupportRow, sheet: Sheet
) -> LegPair | None:
    """Return a support made from a single leg that stands where one is expected under a canopy."""
    half_spacing = sheet.leg_spacing_m / 2
    for leg in sorted(single_legs, key=lambda leg: -leg.inliers.sum()):
        ahead, aside, _ = row.frame @ (leg_foot(leg) - expected.foot)
        if (
            abs(abs(aside) - half_spacing) < _MAX_SINGLE_ASIDE_M
            and abs(ahead) < _MAX_SINGLE_AHEAD_M
            and leg.axis @ expected.axis > np.cos(_MAX_SINGLE_TWIST_RAD)
        ):
            left = normalise(row.frame[1] - (row.frame[1] @ leg.axis) * leg.axis)
            to_middle = -np.sign(aside) * half_spacing * left
            foot = leg_foot(leg) + to_middle
            top = leg_top(leg) + to_middle
            if canopy := estimate_canopy_frame(row.points, top, leg.axis, left, sheet):
                return LegPair((leg,), foot, top, leg.axis, left, canopy=canopy)
    return None


def _count_canopy_voxels(points: FacePoints, frame: LocalFrame, sheet: Sheet) -> int:
    """Return how many voxels of canopy lie near a frame's xy plane, in the emptier half."""
    x, y, z = voxel_downsample(points.crop_support(frame, sheet).xyz_of(CANOPY), _COVER_VOXEL_M).T
    level = (z > -_COVER_BELOW_M) & (z < _COVER_ABOVE_THICKNESSES * sheet.canopy_thickness_m)
    y = y[level & (np.abs(x) < _COVER_REACH_M)]
    return int(min((y < 0).sum(), (y > 0).sum()))

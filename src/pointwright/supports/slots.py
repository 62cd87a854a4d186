"""What stands in a slot of the row that has no pair of the sheet's legs.

It may hold the legs of another type, one leg, only a canopy that shows, or plainly nothing.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.sampling import voxel_downsample
from pointwright.geometry.transforms import normalise
from pointwright.supports.legs import leg_foot, leg_top
from pointwright.supports.pairing import LegPair, keep_front_pairs, make_pair
from pointwright.supports.plates import estimate_canopy_frame
from pointwright.supports.points import CANOPY, LEG, SHIELD, FacePoints, LocalFrame
from pointwright.supports.sheet import Sheet

MAX_HIDDEN_SUPPORTS = 40  # What stands beyond a wider gap is not part of this face.

# When spare legs stand for a support. The first two rule out people.
_MIN_LENGTH_OF_MEDIAN = 0.5
_MAX_NOISE_OF_MEDIAN = 1.5
_MAX_SINGLE_ASIDE_M = 0.15  # From where a leg is expected.
_MAX_SINGLE_AHEAD_M = 1.1  # The support may have advanced by one step.
_MAX_SINGLE_TWIST_RAD = 0.15  # Against the legs of the nearest support.
_MAX_PAIR_ASIDE_CENTRES = 0.2  # A pair of any type, from where the next support is expected.
_MAX_PAIR_AHEAD_M = 3.0
_PAIR_SPACING_CENTRES = (0.3, 0.75)
_MIN_FRONT_LEG_POINTS = 30  # This many leg points ahead of a pair show that it is the rear one.

# What the scan shows of a slot, counted in voxels.
_VOXEL_M = 0.15
_REACH_M = 2  # Ahead of the legs and behind them.
_BELOW_M = 0.3  # Below the underside of the nearest canopy.
_LOWERED_M = 1.0  # The same, for a canopy that may be lowered.
_ABOVE_THICKNESSES = 0.6  # Bare roof may be labelled as canopy, but it lies higher.
_MAX_COUNTED_SUPPORTS = 7  # Enough for a median.
_MIN_COVER_OF_MEDIAN = 0.25
_MIN_COVER_VOXELS = 10

# When a slot is plainly empty. The shares are of what the scan shows of a support beside it.
_MIN_LEG_VOXELS = 20  # Of that support. With fewer, the view is too poor to say.
_MAX_STEEL_SHARE = 0.15  # Roof and rubble get some wrong labels.
_MIN_ROOF_SHARE = 0.2  # Of its canopy.
_MIN_BEHIND_SHARE = 0.05  # Of what is behind its legs, most of which is its own steel.
_MIN_BEYOND_SHARE = 0.2  # Past an end, any points at all show that the scan goes on.


class _Cover(NamedTuple):
    """How many voxels the scan has in the parts of one slot."""

    legs: int
    leg_pairs: int
    """The legs' voxels in the emptier half."""
    canopy: int
    """At the level of the neighbour's canopy, in the emptier half."""
    any_canopy: int
    shield: int
    roof: int
    """Where a canopy would hide them."""
    behind: int
    """Of any label, behind the legs."""
    total: int


class SlotInspector:
    """Looks into the slots of a row, starting from the supports that were found in it."""

    def __init__(
        self,
        points: FacePoints,
        frame: np.ndarray,
        legs: list[Cylinder],
        pairs: list[LegPair],
        sheet: Sheet,
    ) -> None:
        self._points, self._frame, self._sheet = points, frame, sheet
        self._spare_legs = _find_spare_legs(legs, pairs)
        self._step = sheet.centre_distance_m * frame[1]
        counted = pairs[:: len(pairs) // _MAX_COUNTED_SUPPORTS + 1]
        covers = [self._count_cover(self._guess_canopy(pair)) for pair in counted]
        usual = np.median([(one.canopy, one.leg_pairs) for one in covers], axis=0)
        self._min_canopy, self._min_legs = (_MIN_COVER_OF_MEDIAN * usual).clip(_MIN_COVER_VOXELS)

    def find_legs(self, neighbour: LegPair, slots_away: int) -> LegPair | None:
        """Return the support whose legs stand this many slots to the left of a neighbour."""
        expected = neighbour._replace(foot=neighbour.foot + slots_away * self._step)
        pair = self._match_two_legs(expected) or self._match_single_leg(expected)
        taken = {id(leg) for leg in (*pair.legs, *pair.rear)} if pair else set()
        self._spare_legs = [leg for leg in self._spare_legs if id(leg) not in taken]
        return pair

    def extend_row(self, last: LegPair, direction: int) -> list[LegPair | None]:
        """Return the occupied slots beyond the row's last support: to the left if 1, else -1."""
        added: list[LegPair | None] = []
        slots_away = direction
        while len(added) < MAX_HIDDEN_SUPPORTS:
            pair = self.find_legs(last, slots_away)
            if not pair and not self._shows_a_support(last, slots_away):
                break
            added.append(pair)
            last, slots_away = (pair, direction) if pair else (last, slots_away + direction)
        return added

    def is_gap_empty(self, right: LegPair, left: LegPair, share: float) -> bool:
        """Return whether the scan sees through the slot this share of the way between two."""
        if not (right.canopy and left.canopy):
            return False
        beside = _Cover(*map(min, self._count_cover(right.canopy), self._count_cover(left.canopy)))
        origin = right.canopy.origin + share * (left.canopy.origin - right.canopy.origin)
        up = normalise(right.canopy.axes[2] + left.canopy.axes[2])
        own = self._count_cover(LocalFrame.from_up(origin, up, self._frame[1]))
        sees_roof = own.roof > max(_MIN_ROOF_SHARE * beside.any_canopy, _MIN_COVER_VOXELS)
        sees_goaf = own.behind > max(_MIN_BEHIND_SHARE * beside.behind, _MIN_COVER_VOXELS)
        has_no_shield = own.shield < _MAX_STEEL_SHARE * beside.shield
        return _lacks_steel(own, beside) and (sees_roof or (sees_goaf and has_no_shield))

    def is_end_closed(self, last: LegPair | None, direction: int) -> bool:
        """Return whether the scan goes on beyond the row's last support, and shows none there."""
        if not (last and last.canopy):
            return False
        beside = self._count_cover(last.canopy)
        beyond = self._count_cover(self._shift_canopy(last.canopy, direction))
        return _lacks_steel(beyond, beside) and beyond.total > _MIN_BEYOND_SHARE * beside.total

    def _shows_a_support(self, neighbour: LegPair, slots_away: int) -> bool:
        cover = self._count_cover(self._shift_canopy(self._guess_canopy(neighbour), slots_away))
        return bool(cover.canopy > self._min_canopy or cover.leg_pairs > self._min_legs)

    def _guess_canopy(self, pair: LegPair) -> LocalFrame:
        return pair.canopy or LocalFrame(pair.top, self._frame)

    def _shift_canopy(self, canopy: LocalFrame, slots: int) -> LocalFrame:
        origin = canopy.origin + slots * self._step
        return LocalFrame.from_up(origin, canopy.axes[2], self._frame[1])

    def _count_cover(self, frame: LocalFrame) -> _Cover:
        """Count the voxels of the slot in which a canopy would have this frame."""
        points = self._points.crop_support(frame, self._sheet)
        x, _, z = voxel_downsample(points.xyz, _VOXEL_M).T
        legs, canopy, shield = (
            voxel_downsample(points.xyz_of(part), _VOXEL_M) for part in (LEG, CANOPY, SHIELD)
        )
        top = _ABOVE_THICKNESSES * self._sheet.canopy_thickness_m
        canopy = canopy[(np.abs(canopy[:, 0]) < _REACH_M) & (canopy[:, 2] < top)]
        return _Cover(
            legs=len(legs),
            leg_pairs=_count_emptier_half(legs),
            canopy=_count_emptier_half(canopy[canopy[:, 2] > -_BELOW_M]),
            any_canopy=int((canopy[:, 2] > -_LOWERED_M).sum()),
            shield=len(shield),
            roof=int(((np.abs(x) < _REACH_M) & (z > top)).sum()),
            behind=int((x < -_REACH_M / 2).sum()),
            total=len(x),
        )

    def _match_two_legs(self, expected: LegPair) -> LegPair | None:
        """Return two spare legs, at any spacing, that stand about the middle of a slot."""
        centre = self._sheet.centre_distance_m
        near = []
        for leg in self._spare_legs:
            ahead, aside, _ = self._frame @ (leg_foot(leg) - expected.foot)
            if abs(ahead) < _MAX_PAIR_AHEAD_M and abs(aside) < centre * 0.6:
                near.append((aside, leg))
        near.sort(key=lambda entry: entry[0])
        nearest, widest = (share * centre for share in _PAIR_SPACING_CENTRES)
        pairs = [
            make_pair(right, left, self._frame[0], spacing=None)
            for (start, right), (end, left) in combinations(near, 2)
            if nearest < end - start < widest
            and abs(start + end) / 2 < _MAX_PAIR_ASIDE_CENTRES * centre
        ]
        fronts = keep_front_pairs(list(filter(None, pairs)), self._frame)
        if len(fronts) != 1 or self._has_legs_ahead(fronts[0]):
            return None
        pair = fronts[0]
        canopy = estimate_canopy_frame(self._points, pair.top, pair.axis, pair.left, self._sheet)
        return pair._replace(canopy=canopy)

    def _match_single_leg(self, expected: LegPair) -> LegPair | None:
        """Return a support made from one leg that stands where one is expected under a canopy."""
        sheet, row_left = self._sheet, self._frame[1]
        half_spacing = sheet.leg_spacing_m / 2
        legs = self._spare_legs if sheet.legs == 2 else []
        for leg in sorted(legs, key=lambda leg: -leg.inliers.sum()):
            ahead, aside, _ = self._frame @ (leg_foot(leg) - expected.foot)
            if (
                abs(abs(aside) - half_spacing) < _MAX_SINGLE_ASIDE_M
                and abs(ahead) < _MAX_SINGLE_AHEAD_M
                and leg.axis @ expected.axis > np.cos(_MAX_SINGLE_TWIST_RAD)
            ):
                left = normalise(row_left - (row_left @ leg.axis) * leg.axis)
                to_middle = -np.sign(aside) * half_spacing * left
                foot = leg_foot(leg) + to_middle
                top = leg_top(leg) + to_middle
                if canopy := estimate_canopy_frame(self._points, top, leg.axis, left, sheet):
                    return LegPair((leg,), foot, top, leg.axis, left, canopy=canopy)
        return None

    def _has_legs_ahead(self, pair: LegPair) -> bool:
        ahead = count_leg_points(self._points, pair, self._sheet)[1]
        own = min(leg.inliers.sum() for leg in pair.legs)
        return bool(ahead > max(_MIN_FRONT_LEG_POINTS, own / 2))


def count_leg_points(points: FacePoints, pair: LegPair, sheet: Sheet) -> tuple[int, int]:
    """Return how many points that are labelled as leg lie behind a pair, and ahead of it."""
    frame = LocalFrame.from_up(pair.foot, pair.axis, pair.left)
    half_width = (sheet.leg_spacing_m + sheet.leg_diameter_m) / 2
    near = points.slice_around(frame, sheet.centre_distance_m)
    x = near.crop(-_MAX_PAIR_AHEAD_M, _MAX_PAIR_AHEAD_M, half_width).xyz_of(LEG)[:, 0]
    return int((x < -sheet.leg_diameter_m).sum()), int((x > sheet.leg_diameter_m).sum())


def _count_emptier_half(points: np.ndarray) -> int:
    return int(min((points[:, 1] < 0).sum(), (points[:, 1] > 0).sum()))


def _lacks_steel(own: _Cover, beside: _Cover) -> bool:
    """Return whether a slot shows next to none of the legs and canopy that one beside it does."""
    return (
        beside.legs >= _MIN_LEG_VOXELS
        and beside.canopy >= _MIN_COVER_VOXELS
        and own.legs < _MAX_STEEL_SHARE * beside.legs
        and own.any_canopy < _MAX_STEEL_SHARE * beside.any_canopy
    )


def _find_spare_legs(legs: list[Cylinder], pairs: list[LegPair]) -> list[Cylinder]:
    """Return the legs that are in no pair, but about as long and as smooth as the paired ones."""
    front = [leg for pair in pairs for leg in pair.legs]
    paired = {id(leg) for pair in pairs for leg in (*pair.legs, *pair.rear)}
    length, noise = np.median([(leg.length, leg.noise) for leg in front], axis=0)
    return [
        leg
        for leg in legs
        if id(leg) not in paired
        and leg.length > _MIN_LENGTH_OF_MEDIAN * length
        and leg.noise < _MAX_NOISE_OF_MEDIAN * noise
    ]

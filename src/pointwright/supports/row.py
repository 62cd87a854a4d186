"""The supports of a face in their places, from right to left, with the hidden ones among them."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.fits import evenly, unit
from pointwright.supports import agreement
from pointwright.supports.legs import find_legs, row_direction
from pointwright.supports.pairing import Stand, choose_pairs, end_of, front_pairs, likely_pairs
from pointwright.supports.parts import CANOPY, LEG, SHIELD, UP, FacePoints
from pointwright.supports.plates import Pose, lane, pose_on, rough_canopy, thinned
from pointwright.supports.sheet import Sheet

_LEAST_NOISE = 0.008
_WIDEST_GAP = 40
"""Supports in a row that may be hidden; what stands beyond so wide a gap is not of this face."""


class Row(NamedTuple):
    points: FacePoints
    frame: np.ndarray
    """(3, 3) unit rows: to the coal, to the left along the face, and up."""
    stands: list[Stand | None]


def find_row(xyz: np.ndarray, parts: np.ndarray, sheet: Sheet) -> Row:
    """Split (N, 3) points in metres, with their (N,) parts, into supports."""
    legs = find_legs(xyz[parts == LEG], sheet)
    agreement.check_found(len(legs) >= 2 and bool(np.isin(parts, (CANOPY, SHIELD)).any()), sheet)
    frame = _facing_coal(xyz, parts, legs)
    noise = max(float(np.median([leg.noise for leg in legs])), _LEAST_NOISE)
    points = FacePoints(xyz, parts, frame[1], noise)
    pairs = front_pairs(likely_pairs(legs, frame, sheet), frame)
    pairs = choose_pairs(pairs, points, frame[1], sheet)
    agreement.check_leg_pattern(legs, pairs, frame, sheet)
    in_front = [_has_legs_behind(points, pair, sheet) for pair in pairs]
    agreement.check_pairs(pairs, in_front, frame[1], sheet)
    if sheet.legs == 4:
        pairs = list(compress(pairs, in_front))
    if len(pairs) < 3 and not any(pair.canopy for pair in pairs):
        return Row(points, frame, [None] * agreement.count_glimpsed(legs, frame, sheet))
    row = Row(points, frame, _in_places(pairs, frame[1], sheet))
    return _with_partly_seen(row, legs, sheet)


def _facing_coal(xyz: np.ndarray, parts: np.ndarray, legs: list[Cylinder]) -> np.ndarray:
    """Canopies reach out ahead of the legs, shields hang behind, and the sensor passed in front."""
    along = row_direction(legs)
    frame = pose_on(np.zeros(3), UP - (UP @ along) * along, along).frame
    centres = np.array([leg.centre for leg in legs])
    votes = np.mean([leg.facing for leg in legs], axis=0) @ frame[0]
    for part, side in ((CANOPY, 1), (SHIELD, -1)):
        cells = thinned(evenly(xyz[parts == part], 50_000), 0.2)
        distances, nearest = KDTree(centres).query(cells)
        ahead = (cells - centres[nearest])[distances < 6] @ frame[0]
        votes += side * np.sign(ahead).sum() / (len(ahead) + 20)
    return frame if votes > 0 else frame * np.array([[-1], [-1], [1]])


def _has_legs_behind(points: FacePoints, pair: Stand, sheet: Sheet) -> bool:
    """Of four legs, a pair may be the rear one unless the rear one shows behind it."""
    half_width = (sheet.leg_spacing_m + sheet.leg_diameter_m) / 2
    near = points.around(*pose_on(pair.foot, pair.axis, pair.left), sheet.centre_distance_m)
    ahead, clear = near.within(half_width, -3, 3).of(LEG)[:, 0], sheet.leg_diameter_m
    return bool(pair.rear) or (ahead < -clear).sum() > 2 * (ahead > clear).sum() + 10


def _in_places(pairs: list[Stand], left: np.ndarray, sheet: Sheet) -> list[Stand | None]:
    gaps = np.diff([pair.foot @ left for pair in pairs])
    single = gaps[gaps < 1.4 * sheet.centre_distance_m]
    usual = single.mean() if len(single) >= 5 else sheet.centre_distance_m
    runs: list[list[Stand | None]] = [[pairs[0]]]
    for pair, gap in zip(pairs[1:], gaps, strict=True):
        hidden = max(round(gap / usual) - 1, 0)
        if hidden > _WIDEST_GAP:
            runs.append([pair])
        else:
            runs[-1] += [*[None] * hidden, pair]
    return max(runs, key=len)


def _with_partly_seen(row: Row, legs: list[Cylinder], sheet: Sheet) -> Row:
    """Add the supports of which one leg shows and, at the ends, those of which the canopy does."""
    paired = [stand for stand in row.stands if stand]
    lone = _lone_legs(legs, paired) if sheet.legs == 2 else []
    step = sheet.centre_distance_m * row.frame[1]
    known = np.flatnonzero([stand is not None for stand in row.stands])
    poses = [stand.canopy for stand in paired if stand.canopy]
    usual_cover = np.median([_cover(row.points, pose, sheet) for pose in poses[::3]] or [0])

    def at(place: int) -> tuple[Stand | None, bool]:
        nearest = np.abs(known - place).argmin()
        model, shift = paired[nearest], (place - known[nearest]) * step
        stand = _on_one_leg(lone, model._replace(foot=model.foot + shift), row, sheet)
        if stand or not model.canopy:
            return stand, stand is not None
        pose = pose_on(model.canopy.origin + shift, model.canopy.frame[2], row.frame[1])
        return None, _cover(row.points, pose, sheet) > max(0.25 * usual_cover, 10)

    def beyond(place: int, direction: int) -> list[Stand | None]:
        found: list[Stand | None] = []
        while len(found) < _WIDEST_GAP and (seen := at(place + direction * len(found)))[1]:
            found.append(seen[0])
        return found

    inner = [stand or at(place)[0] for place, stand in enumerate(row.stands)]
    return row._replace(stands=[*beyond(-1, -1)[::-1], *inner, *beyond(len(inner), 1)])


def _lone_legs(legs: list[Cylinder], paired: list[Stand]) -> list[Cylinder]:
    """The legs in no pair that are as long and as smooth as legs are, which a person is not."""
    used = {id(leg): leg for stand in paired for leg in stand.legs}
    length, noise = np.median([(leg.length, leg.noise) for leg in used.values()], axis=0)
    spare = (leg for leg in legs if id(leg) not in used)
    return [leg for leg in spare if leg.length > 0.6 * length and leg.noise < 1.5 * noise]


def _on_one_leg(lone: list[Cylinder], expected: Stand, row: Row, sheet: Sheet) -> Stand | None:
    for leg in sorted(lone, key=lambda leg: -leg.inliers.sum()):
        ahead, aside, _ = row.frame @ (end_of(leg, 0) - expected.foot)
        in_place = abs(abs(aside) - sheet.leg_spacing_m / 2) < 0.15 and abs(ahead) < 1.1
        if in_place and leg.axis @ expected.axis > np.cos(0.15):
            left = unit(row.frame[1] - (row.frame[1] @ leg.axis) * leg.axis)
            inward = -np.sign(aside) * sheet.leg_spacing_m / 2 * left
            foot, top = end_of(leg, 0) + inward, end_of(leg, -1) + inward
            canopy = rough_canopy(row.points, top, leg.axis, left, sheet)
            if canopy:
                return Stand((leg,), foot, top, leg.axis, left, canopy=canopy)
    return None


def _cover(points: FacePoints, pose: Pose, sheet: Sheet) -> int:
    """How many cells of the emptier half of a lane show a canopy at about the pose's level."""
    cells = thinned(lane(points, pose, sheet).of(CANOPY), 0.15)
    # Past the last support, the bare roof may be labelled as canopy, but it lies higher.
    level = (cells[:, 2] > -0.3) & (cells[:, 2] < 0.6 * sheet.canopy_thickness_m)
    sideways = cells[level & (np.abs(cells[:, 0]) < 2), 1]
    return int(min((sideways < 0).sum(), (sideways > 0).sum()))

"""The seam's slope at each support, and the level of the hidden underside of its base."""

from typing import NamedTuple, TypeVar

import numpy as np

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.fits import evenly, frame_about, robust_spread, unit
from pointwright.supports.floor import Floor, fit_floor
from pointwright.supports.pairing import Stand
from pointwright.supports.row import Row
from pointwright.supports.sheet import Sheet

Item = TypeVar("Item")

_ROOF_TILT_SD = np.radians(1.0)
_FLOOR_TILT_SD = np.radians(0.2)
_FLOOR_SD = 0.012
_SHOULDER_SD = 0.006


class Seam(NamedTuple):
    """The seam at one support."""

    normal: np.ndarray
    tilt_sd: np.ndarray
    """(2,) in radians, towards the coal and along the face."""
    base: np.ndarray
    """A point of the base's underside, midway between the legs; NaN if the scan hides it."""
    base_sd: float


def find_seam(row: Row, sheet: Sheet) -> list[Seam | None]:
    """The seam at each place of the row that holds a support."""
    roofs = [_roof_normal(row, place) for place in range(len(row.stands))]
    floors = [
        stand and fit_floor(row, stand.foot, roof, sheet)
        for stand, roof in zip(row.stands, roofs, strict=True)
    ]
    bases = _bases(row.stands, floors, sheet)
    return [
        stand and Seam(*_slope(_around(floors, place, 3), roofs[place], row.frame), *bases[place])
        for place, stand in enumerate(row.stands)
    ]


def _around(items: list[Item | None], place: int, reach: int) -> list[Item]:
    return list(filter(None, items[max(place - reach, 0) : place + reach + 1]))


def _roof_normal(row: Row, place: int) -> np.ndarray:
    """Towards the coal, most canopies lie along the seam to a degree or two.

    Along the face they do not, for supports lean together. There the line of their heads does.
    """
    for reach in (3, len(row.stands)):
        canopies = [stand.canopy for stand in _around(row.stands, place, reach) if stand.canopy]
        if len(canopies) >= 3:
            break
    normal = unit(np.median([pose.frame[2] for pose in canopies] or [row.frame[2]], axis=0))
    if len(canopies) < 3:
        return normal
    frame = frame_about(normal, row.frame[1])
    along, _, level = (evenly(np.array([pose.origin for pose in canopies]), 7) @ frame.T).T
    first, second = np.triu_indices(len(along), 1)
    rise = np.median((level[second] - level[first]) / (along[second] - along[first]))
    return unit(normal - rise * frame[0])


def _slope(
    floors: list[Floor], roof: np.ndarray, frame: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The floor, the steel on it and the roof each lie along the seam, and any may mislead."""
    if not floors:
        return roof, np.full(2, _ROOF_TILT_SD)
    floor = np.median([floor.plate.normal for floor in floors], axis=0)
    seen = [floor.steel_normal for floor in floors if floor.steel_normal is not None]
    steel = np.median(seen or [(floor + roof) / 2], axis=0)
    least, middle, most = np.sort(np.array([floor, steel, roof]) @ frame[:2].T, axis=0)
    normal = np.append(middle, np.sqrt(1 - middle @ middle)) @ frame
    # The floor is the seam itself, so it leaves a doubt even when it is outvoted.
    discord = np.maximum(
        np.minimum(middle - least, most - middle), np.abs(frame[:2] @ floor - middle) / 3
    )
    return normal, np.hypot(discord, _FLOOR_TILT_SD)


def _bases(
    stands: list[Stand | None], floors: list[Floor | None], sheet: Sheet
) -> list[tuple[np.ndarray, float]]:
    """Rubble hides the floor in places, but every barrel's top is as far above its own base.

    So the floor of the whole face gives that distance, and each barrel then gives its base.
    """
    bases = [_on_floor(stands[place], floors, place) for place in range(len(stands))]
    shoulders = np.array([_shoulder(stand, sheet) if stand else np.nan for stand in stands])
    known = [p for p, floor in enumerate(floors) if floor and np.isfinite(shoulders[p])]
    if len(known) < 3:
        return bases
    pins = {
        place: stand.foot + (shoulders[place] - np.median(shoulders[known])) * stand.axis
        for place, stand in enumerate(stands)
        if stand and np.isfinite(shoulders[place])
    }
    up = unit(np.median([floor.plate.normal for floor in floors if floor], axis=0))
    above = {place: (pin - bases[place][0]) @ up for place, pin in pins.items()}
    usual = np.median([above[place] for place in known])
    scatter = robust_spread(np.array([above[place] - usual for place in known]))
    floor_sd = np.quantile([bases[place][1] for place in known], 0.3)
    sd = float(np.linalg.norm([floor_sd, _SHOULDER_SD, scatter / np.sqrt(len(known))]))
    for place, pin in pins.items():
        # A barrel's top that is far from where the floor puts it is some other joint.
        if not abs(above[place] - usual) > 0.08 + 3 * scatter:
            bases[place] = pin - usual * up, sd
    return bases


def _on_floor(
    stand: Stand | None, floors: list[Floor | None], place: int
) -> tuple[np.ndarray, float]:
    """The floor under a stand's foot, less sure the more the floors beside it disagree."""
    own = floors[place]
    if stand is None or own is None:
        return np.full(3, np.nan), np.nan
    depth = own.plate.above(stand.foot)
    others = [
        floor.plate.above(stand.foot) for floor in _around(floors, place, 1) if floor is not own
    ]
    discord = min((abs(other - depth) for other in others), default=2 * _FLOOR_SD)
    sd = np.linalg.norm([_FLOOR_SD, discord, own.plate.plane.covariance[0, 0] ** 0.5])
    return stand.foot - depth * own.plate.normal, float(sd)


def _shoulder(stand: Stand, sheet: Sheet) -> float:
    """How far above the stand's foot the barrels end; NaN unless both legs agree on it."""
    ends = [(_barrel_top(leg, sheet) - stand.foot) @ stand.axis for leg in stand.legs]
    return float(np.mean(ends)) if len(ends) == 2 and np.ptp(ends) < 0.05 else np.nan


def _barrel_top(leg: Cylinder, sheet: Sheet) -> np.ndarray:
    """The lowest joint above which the leg is clearly thinner than its barrel."""
    thin = leg.radii < 0.94 * min(sheet.leg_diameter_m / 2, leg.radii.max())
    joints = np.flatnonzero(~thin[:-1] & thin[1:]) + 1
    return leg.centre + (leg.ends[joints[0]] if len(joints) else np.nan) * leg.axis

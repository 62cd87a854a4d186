"""The seam's slope at each support, and the level of the hidden underside of its base."""

from typing import NamedTuple, TypeVar

import numpy as np

from pointwright.geometry.fits import (
    Cylinder,
    robust_spread,
    unit,
)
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
    base: np.ndarray | None = None
    """A point of the base's underside, midway between the legs."""
    base_sd: float = np.nan


def find_seam(row: Row, sheet: Sheet) -> list[Seam | None]:
    """The seam at each place of the row that holds a support."""
    roofs = [_roof_normal(row, place) for place in range(len(row.stands))]
    floors = [
        stand and fit_floor(row, stand.foot, roof, sheet)
        for stand, roof in zip(row.stands, roofs, strict=True)
    ]
    seams = [
        stand and _slope(list(filter(None, _around(floors, place, 3))), roofs[place], row.frame)
        for place, stand in enumerate(row.stands)
    ]
    return _with_bases(seams, row.stands, floors, sheet)


def _around(items: list[Item], place: int, reach: int) -> list[Item]:
    return items[max(place - reach, 0) : place + reach + 1]


def _roof_normal(row: Row, place: int) -> np.ndarray:
    """Most canopies lie along the seam, to a degree or two."""
    for stands in (_around(row.stands, place, 3), row.stands):
        normals = [stand.canopy.frame[2] for stand in stands if stand and stand.canopy]
        if len(normals) >= 3:
            break
    return unit(np.median(normals or [row.frame[2]], axis=0))


def _slope(floors: list[Floor], roof: np.ndarray, frame: np.ndarray) -> Seam:
    """The floor, the steel on it and the canopies each lie along the seam, and any may mislead."""
    if not floors:
        return Seam(roof, np.full(2, _ROOF_TILT_SD))
    floor = np.median([floor.plate.normal for floor in floors], axis=0)
    steel = np.median([floor.steel_normal for floor in floors], axis=0)
    least, middle, most = np.sort(np.array([floor, steel, roof]) @ frame[:2].T, axis=0)
    normal = np.append(middle, np.sqrt(1 - middle @ middle)) @ frame
    return Seam(normal, np.hypot(np.minimum(middle - least, most - middle), _FLOOR_TILT_SD))


def _with_bases(
    seams: list[Seam | None], stands: list[Stand | None], floors: list[Floor | None], sheet: Sheet
) -> list[Seam | None]:
    """Rubble hides the floor in places, but every barrel's top is as far above its own base.

    So the floor of the whole face gives that distance, and each barrel then gives its base.
    """
    seen = [
        (place, s, seam)
        for place, (s, seam) in enumerate(zip(stands, seams, strict=True))
        if s and seam
    ]
    shoulders = np.array([_shoulder(stand, sheet) for _, stand, _ in seen])
    barrel = np.median(shoulders[np.isfinite(shoulders)]) if np.isfinite(shoulders).any() else 0
    pins = [
        stand.foot + (up - barrel) * stand.axis
        for (_, stand, _), up in zip(seen, shoulders, strict=True)
    ]
    under = [floor.plate if (floor := floors[place]) else None for place, _, _ in seen]
    above = np.array(
        [floor.above(pin) if floor else np.nan for floor, pin in zip(under, pins, strict=True)]
    )
    known = above[np.isfinite(above)]
    pooled = len(known) >= 3
    usual = np.median(known) if pooled else np.nan
    scatter = robust_spread(known - usual) if pooled else 2 * _FLOOR_SD
    doubts = [floor.plane.covariance[0, 0] ** 0.5 for floor in under if floor]
    floor_sd = np.hypot(_FLOOR_SD, np.median(doubts)) if doubts else np.nan
    seams = list(seams)
    for (place, stand, seam), floor, pin, height in zip(seen, under, pins, above, strict=True):
        if pooled and np.isfinite(pin).all() and not abs(height - usual) > 0.08 + 3 * scatter:
            base, sd = pin - usual * seam.normal, np.hypot(_SHOULDER_SD, scatter / 2)
        elif floor:
            base, sd = stand.foot - floor.above(stand.foot) * seam.normal, scatter
        else:
            continue
        seams[place] = seam._replace(base=base, base_sd=float(np.hypot(sd, floor_sd)))
    return seams


def _shoulder(stand: Stand, sheet: Sheet) -> float:
    """How far above the stand's foot the barrels end; NaN unless both legs agree on it."""
    ends = [(_barrel_top(leg, sheet) - stand.foot) @ stand.axis for leg in stand.legs]
    return float(np.mean(ends)) if len(ends) == 2 and np.ptp(ends) < 0.05 else np.nan


def _barrel_top(leg: Cylinder, sheet: Sheet) -> np.ndarray:
    """The lowest joint above which the leg is clearly thinner than its barrel."""
    thin = leg.radii < 0.94 * min(sheet.leg_diameter_m / 2, leg.radii.max())
    joints = np.flatnonzero(~thin[:-1] & thin[1:]) + 1
    return leg.centre + (leg.ends[joints[0]] if len(joints) else np.nan) * leg.axis

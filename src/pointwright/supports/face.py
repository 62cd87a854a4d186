"""From labelled points to the posture of each support."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.fits import unit
from pointwright.progress import tracked
from pointwright.supports import agreement
from pointwright.supports.pairing import Stand
from pointwright.supports.parts import CANOPY
from pointwright.supports.plates import Plate, fit_canopy, fit_shield, lane, pose_on
from pointwright.supports.posture import Posture, posture_of
from pointwright.supports.row import Row, find_row
from pointwright.supports.seam import Seam, find_seam
from pointwright.supports.sheet import Sheet
from pointwright.supports.underside import MainUnderside

_MOST_OVERLAID = 40
_MOST_TWIST = np.radians(4)
"""A canopy rolls with its legs, so a plane that does not is something else."""


class Fitted(NamedTuple):
    """One place in the row. A hidden support has nothing."""

    stand: Stand | None = None
    canopy: Plate | None = None
    shield: Plate | None = None
    seam: Seam | None = None
    posture: Posture = Posture()


class Face(NamedTuple):
    frame: np.ndarray
    """(3, 3) unit rows: to the coal and to the left in the seam's mean plane, then its normal."""
    supports: list[Fitted]
    """From right to left, as one looks at the coal."""


def fit_face(xyz: np.ndarray, parts: np.ndarray, sheet: Sheet) -> Face:
    """Fit the supports in (N, 3) points, in metres near the origin, with their (N,) parts."""
    row = find_row(xyz, parts, sheet)
    underside = _main_underside(row, sheet)
    seams = find_seam(row, sheet)
    supports = [
        _fitted(row, stand, seam, underside, sheet) if stand and seam else Fitted()
        for stand, seam in zip(tracked("Fitting supports", row.stands), seams, strict=True)
    ]
    seen = [(one.stand, one.posture.height.value) for one in supports if one.stand]
    agreement.check_sizes(seen, sheet)
    return Face(_mean_frame(row, seams), supports)


def _main_underside(row: Row, sheet: Sheet) -> MainUnderside:
    poses = [stand.canopy for stand in row.stands if stand and stand.canopy]
    some = poses[:: len(poses) // _MOST_OVERLAID + 1]
    lanes = [lane(row.points, pose, sheet).of(CANOPY) for pose in some]
    return MainUnderside(lanes, row.points.noise)


def _mean_frame(row: Row, seams: list[Seam | None]) -> np.ndarray:
    normal = unit(np.median([seam.normal for seam in seams if seam] or [row.frame[2]], axis=0))
    return pose_on(np.zeros(3), normal, row.frame[1]).frame


def _fitted(row: Row, stand: Stand, seam: Seam, main: MainUnderside, sheet: Sheet) -> Fitted:
    up = seam.normal - (seam.normal @ stand.left) * stand.left
    pose = stand.canopy or pose_on(stand.top, up, stand.left)
    points = lane(row.points, pose, sheet)
    canopy = fit_canopy(points, pose, main) if stand.canopy else None
    if canopy and abs(canopy.normal @ stand.left) > _MOST_TWIST:
        canopy = None
    shield = fit_shield(points, pose)
    return Fitted(stand, canopy, shield, seam, posture_of(stand, canopy, shield, seam, sheet))

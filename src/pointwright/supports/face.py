"""The measuring algorithm: from labelled points to the posture of each support."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.transforms import normalise
from pointwright.progress import track_progress
from pointwright.supports import sheet_checks
from pointwright.supports.measurement import Measurement
from pointwright.supports.numbering import Numbering
from pointwright.supports.pairing import LegPair
from pointwright.supports.plates import Plate, fit_canopy, fit_shield
from pointwright.supports.points import CANOPY, LocalFrame
from pointwright.supports.posture import Posture, compute_posture
from pointwright.supports.quality import ScanQuality
from pointwright.supports.row import SupportRow, find_row
from pointwright.supports.seam import Seam, estimate_seam
from pointwright.supports.sheet import Sheet
from pointwright.supports.underside import UndersideMap

_MAX_OVERLAID_CANOPIES = 40  # Bounds the time that the map of the underside takes on a long face.
# A canopy rolls with its legs, so a plane that is turned more than this is another surface.
_MAX_CANOPY_TWIST_RAD = np.radians(4)


class FittedSupport(NamedTuple):
    """The fitted parts and the posture of one support. A hidden support has none of them."""

    pair: LegPair | None = None
    canopy: Plate | None = None
    shield: Plate | None = None
    seam: Seam | None = None
    posture: Posture = Posture()
    roof_gap: Measurement = Measurement()
    """The least gap in metres between the canopy's top and the roof; empty if no roof shows."""
    sheet: Sheet | None = None
    """That of its own type, if the sheet lists it under `other_types`."""
    unlike: str = ""
    """How it differs from its sheet, if it is of another type."""
    is_missing: bool = False
    """Whether its place is in plain view, and empty."""


class FittedFace(NamedTuple):
    """The fitted supports of one scan."""

    frame: np.ndarray
    """(3, 3) unit rows: to the coal and to the left in the seam's mean plane, then its normal."""
    supports: list[FittedSupport]
    """From right to left, as one looks at the coal."""
    closed_ends: tuple[bool, bool] = (False, False)
    """Whether the scan shows that no support stands beyond the right end, and the left end."""
    thickness: float | None = None
    """The canopies' thickness in metres, if the scan shows that the sheet's is wrong."""


def fit_face(
    xyz: np.ndarray,
    parts: np.ndarray,
    sheet: Sheet,
    quality: ScanQuality = ScanQuality(),  # noqa: B008
    numbering: Numbering = Numbering(),  # noqa: B008
) -> FittedFace:
    """Fit every support in (N, 3) points, in metres near the origin, with their (N,) parts.

    1. Fit the legs as cylinders, pair them, and give each pair its slot in the row.
    2. Lay the canopies over each other to find where their underside is flat.
    3. Estimate the seam's slope, and the level of the base, at each support.
    4. Fit each canopy and shield as a plane, and compute the posture with its uncertainty.

    Raises:
        DataError: if the scan shows no supports, or supports that contradict the sheet.
    """
    row = find_row(xyz, parts, sheet)
    underside = _map_underside(row, sheet)
    seams = estimate_seam(row, sheet)
    supports = [
        _fit_support(row, pair, seam, underside, sheet) if pair and seam else FittedSupport()
        for pair, seam in zip(track_progress("Fitting supports", row.slots), seams, strict=True)
    ]
    heights = [(one.pair, one.posture.height.value) for one in supports if one.pair]
    sheet_checks.check_diameters_and_heights(heights, sheet)
    return FittedFace(_average_seam_frame(row, seams), supports)


def _map_underside(row: SupportRow, sheet: Sheet) -> UndersideMap:
    """Return the map of the canopies' underside, from supports spread evenly along the face."""
    frames = [pair.canopy for pair in row.slots if pair and pair.canopy]
    frames = frames[:: len(frames) // _MAX_OVERLAID_CANOPIES + 1]
    canopies = [row.points.crop_support(frame, sheet).xyz_of(CANOPY) for frame in frames]
    return UndersideMap(canopies, row.points.noise)


def _fit_support(
    row: SupportRow, pair: LegPair, seam: Seam, underside: UndersideMap, sheet: Sheet
) -> FittedSupport:
    """Fit the canopy and the shield that belong to a pair of legs, and compute the posture."""
    up = seam.normal - (seam.normal @ pair.left) * pair.left
    frame = pair.canopy or LocalFrame.from_up(pair.top, up, pair.left)
    points = row.points.crop_support(frame, sheet)
    canopy = fit_canopy(points, frame, underside) if pair.canopy else None
    if canopy and abs(canopy.normal @ pair.left) > _MAX_CANOPY_TWIST_RAD:
        canopy = None
    shield = fit_shield(points, frame)
    posture = compute_posture(pair, canopy, shield, seam, sheet)
    return FittedSupport(pair, canopy, shield, seam, posture)


def _average_seam_frame(row: SupportRow, seams: list[Seam | None]) -> np.ndarray:
    """Return the (3, 3) frame of the row, tilted to the median normal of the seam."""
    normals = [seam.normal for seam in seams if seam] or [row.frame[2]]
    normal = normalise(np.median(normals, axis=0))
    return LocalFrame.from_up(np.zeros(3), normal, row.frame[1]).axes

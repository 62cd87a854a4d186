"""The measuring algorithm: from labelled points to the posture of each support."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.transforms import normalise
from pointwright.progress import track_progress
from pointwright.supports import sheet_checks
from pointwright.supports.numbering import Numbering
from pointwright.supports.other_types import find_other_types, measure_reach
from pointwright.supports.pairing import LegPair
from pointwright.supports.plates import (
    Plate,
    estimate_canopy_frame,
    fit_canopy,
    fit_canopy_by_relief,
    fit_shield,
)
from pointwright.supports.points import CANOPY, LocalFrame, LocalPoints
from pointwright.supports.posture import Posture, compute_posture
from pointwright.supports.quality import ScanQuality
from pointwright.supports.roof import CanopyBox, RoofView, find_other_thickness, view_roofs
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
    roof: RoofView = RoofView()
    sheet: Sheet | None = None
    """That of its own type, if the sheet lists it under `other_types`."""
    unlike: str = ""
    """How it differs from its sheet, if it is of another type."""
    is_missing: bool = False
    """Whether its place is in plain view, and empty."""

    def add_uncertainty(self, metres: float) -> "FittedSupport":
        """Return the support with one more error, by which the scan may misplace any part."""
        roof = self.roof._replace(gap=self.roof.gap.add_uncertainty(metres))
        return self._replace(posture=self.posture.add_uncertainty(metres), roof=roof)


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
    2. Find the supports that are not of their sheet's type. The `numbering` gives each its sheet.
    3. Estimate the seam's slope, and the level of the base, at each support.
    4. Lay the canopies of each type over each other, to find where their underside is flat.
    5. Fit each canopy and shield as a plane, and compute the posture with its uncertainty.
    6. Measure the roof over each canopy.

    Where `quality` has a defect, the scan is not compared with the sheet.

    Raises:
        DataError: if the scan shows no supports, or supports that contradict the sheet.
    """
    row = find_row(xyz, parts, sheet, quality)
    sheets = [sheet.for_number(number) for number in numbering.number_slots(len(row.slots))]
    canopies = [_crop_canopy(row, pair, own) for pair, own in zip(row.slots, sheets, strict=True)]
    reaches = np.array(list(map(measure_reach, canopies, sheets)))
    unlike = find_other_types(row.slots, reaches, sheets, sheet, row.frame[0], quality)
    types = [None if differs else own for differs, own in zip(unlike, sheets, strict=True)]
    seams = estimate_seam(row, sheet, [own is sheet for own in types])

    undersides, usual_reaches = {}, {}
    for own in dict.fromkeys(types):
        slots = [slot for slot, other in enumerate(types) if other is own]
        undersides[own] = _map_underside([canopies[slot] for slot in slots], row.points.noise)
        seen = reaches[slots][np.isfinite(reaches[slots])]
        usual_reaches[own] = np.median(seen) if len(seen) else np.nan

    supports = []
    for slot, pair in enumerate(track_progress("Fitting supports", row.slots)):
        own, seam = sheets[slot], seams[slot]
        one = FittedSupport(is_missing=_is_missing(row, slot, quality))
        if pair and seam:
            one = _fit_support(row, pair, seam, undersides[types[slot]], own)
        supports.append(one._replace(sheet=None if own is sheet else own, unlike=unlike[slot]))

    boxes = [
        CanopyBox(one.canopy, usual_reaches[own], own) if one.canopy and own else None
        for one, own in zip(supports, types, strict=True)
    ]
    views = view_roofs(row.points, boxes, seams)
    usual = {
        slot: pair
        for slot, pair in enumerate(row.slots)
        if pair and types[slot] is sheet and not quality.kinds_at(pair.top)
    }
    heights = [(pair, supports[slot].posture.height.value) for slot, pair in usual.items()]
    sheet_checks.check_diameters_and_heights(heights, sheet)
    thickness = find_other_thickness([views[slot] for slot in usual], sheet)
    doubt = 0 if thickness is None else abs(thickness - sheet.canopy_thickness_m)
    supports = [
        _add_roof(one, view, doubt if own is sheet else 0)
        for one, view, own in zip(supports, views, types, strict=True)
    ]
    return FittedFace(_average_seam_frame(row, seams), supports, row.closed_ends, thickness)


def _crop_canopy(row: SupportRow, pair: LegPair | None, sheet: Sheet) -> np.ndarray:
    """Return the (N, 3) points of a pair's canopy, in the frame of its first estimate."""
    if not (pair and pair.canopy):
        return np.empty((0, 3))
    return row.points.crop_support(pair.canopy, sheet).xyz_of(CANOPY)


def _map_underside(canopies: list[np.ndarray], noise: float) -> UndersideMap:
    """Return the map of the underside of one type, from canopies spread evenly along the face."""
    canopies = [canopy for canopy in canopies if len(canopy)]
    return UndersideMap(canopies[:: len(canopies) // _MAX_OVERLAID_CANOPIES + 1], noise)


def _is_missing(row: SupportRow, slot: int, quality: ScanQuality) -> bool:
    """Return whether a slot is empty, and the scan is sound from one neighbour to the other."""
    if slot not in row.empty_slots:
        return False
    right, left = (next(filter(None, side)) for side in (row.slots[slot::-1], row.slots[slot:]))
    return not any(map(quality.kinds_at, np.linspace(right.top, left.top, 5)))


def _fit_support(
    row: SupportRow, pair: LegPair, seam: Seam, underside: UndersideMap, sheet: Sheet
) -> FittedSupport:
    """Fit the canopy and the shield that belong to a pair of legs, and compute the posture."""
    up = seam.normal - (seam.normal @ pair.left) * pair.left
    length = -sheet.canopy_length_m / 2, sheet.canopy_length_m / 2
    first = pair.canopy or estimate_canopy_frame(
        row.points, pair.top, pair.axis, pair.left, sheet, length
    )
    frame = first or LocalFrame.from_up(pair.top, up, pair.left)
    points = row.points.crop_support(frame, sheet)
    canopy = _fit_untwisted_canopy(points, frame, underside, pair) if first else None
    shield = fit_shield(points, frame)
    posture = compute_posture(pair, canopy, shield, seam, sheet)
    return FittedSupport(pair, canopy, shield, seam, posture)


def _fit_untwisted_canopy(
    points: LocalPoints, frame: LocalFrame, underside: UndersideMap, pair: LegPair
) -> Plate | None:
    """Return the fit of the main plane, or else that by relief, if it rolls with the legs."""
    for fit in (fit_canopy, fit_canopy_by_relief):
        canopy = fit(points, frame, underside)
        if canopy and abs(canopy.normal @ pair.left) < _MAX_CANOPY_TWIST_RAD:
            return canopy
    return None


def _add_roof(one: FittedSupport, roof: RoofView, thickness_sd: float) -> FittedSupport:
    """Return the support with its roof, and with any doubt about the sheet's thickness."""
    posture = one.posture._replace(height=one.posture.height.add_uncertainty(thickness_sd))
    roof = roof._replace(gap=roof.gap.add_uncertainty(thickness_sd))
    return one._replace(posture=posture, roof=roof)


def _average_seam_frame(row: SupportRow, seams: list[Seam | None]) -> np.ndarray:
    """Return the (3, 3) frame of the row, tilted to the median normal of the seam."""
    normals = [seam.normal for seam in seams if seam] or [row.frame[2]]
    normal = normalise(np.median(normals, axis=0))
    return LocalFrame.from_up(np.zeros(3), normal, row.frame[1]).axes

"""The gap between each canopy's top and the roof, and what the roof says of the canopy's thickness.

The canopies hide most of the roof. It shows ahead of their tips, through the gaps between them and
over a lowered one. What shows is taken to go on over the canopy, parallel to the seam.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pointwright.geometry.sampling import voxel_downsample
from pointwright.supports.measurement import Measurement
from pointwright.supports.plates import Plate
from pointwright.supports.points import CANOPY, OTHER, SLICE_MARGIN_M, FacePoints, LocalFrame
from pointwright.supports.seam import Seam
from pointwright.supports.sheet import Sheet

# Where the roof is looked for.
_AHEAD_OF_TIP_M = 2.0
_TAIL_MARGIN_M = 0.3  # Behind this, the roof has caved.
_MAX_GAP_M = 2.0
_EDGE_MARGIN_M = 0.1  # Steel may reach this far beyond where the sheet puts a canopy's edge.
_BELOW_TOP_M = 0.03  # Noise puts points of the roof this far under a top that touches it.
_ABOVE_STEEL_M = 0.12  # A point this far over a canopy's top is rock, whatever its label.
_COLUMN_M = np.array([0.1, 0.1, np.inf])
_MIDDLE_WIDTHS = 0.3  # Roof this near the canopy's centre line is preferred to that at its edges.
_MIN_COLUMNS = 5

# The coal wall, whose points are not roof.
_WALL_BAND_M = (-1.0, 0.1)  # Above the canopy's underside at its tip.
_WALL_QUANTILE = 0.1  # Of how far ahead the points in that band are.
_WALL_MARGIN_M = 0.12
_MIN_WALL_POINTS = 8

# The gap and its error.
_LEAST_GAP_QUANTILE = 0.08  # A canopy touches a rough roof at its lowest points.
_MAX_ROUGHNESS_M = 0.1  # Points farther under most of the roof are dust or steel.
_TIP_RISE_M = 0.04  # Canopies curve up at the tip by 30 to 50 mm.
_GAP_SD_M = 0.015
_EDGE_GAP_SD_M = 0.05  # Roof that shows only at the edges may be that of a higher neighbour.
_MAX_GAP_SD_M = 0.15  # Points that scatter more are on a wall.
_EXTENT_SD_M = 0.2  # Of where a canopy's tip and tail are.
_HANG_NEIGHBOURS = 5  # On each side, since several supports in a row may be lowered.
_THINNING_M = 0.03  # By which the seam may get thinner from one support to the next.
_MIN_HANG_M = 0.2  # Sound neighbours differ by less.
_HANG_SD_M = 0.05
_TIP_RANGE_LENGTHS = (0.5, 0.85)

# The canopy's thickness.
_MIN_ROOF_OVER_UNDERSIDE_M = 0.1
_SIDE_RANGE_M = (-0.6, 1.2)  # Ahead of the legs, where a canopy has its full thickness.
_SIDE_QUANTILE = 0.95
_MIN_SIDE_POINTS = 25
_MIN_THICKNESS_SUPPORTS = 4
_THICKNESS_TOLERANCE_M = 0.05
_COMMON_GAP_M = 0.17  # A gap that most canopies share is no fault of theirs, but a wrong thickness.


class CanopyBox:
    """A canopy as a slab on its fitted underside.

    Attributes:
        tip, tail: how far ahead of the legs it ends and begins.
        top: (3, 3) points of its top in the face's coordinates: over the legs, tail and tip.
    """

    def __init__(self, underside: Plate, reach: float, sheet: Sheet) -> None:
        """`reach` is how far ahead the canopies of its type are seen to end, or NaN."""
        self.underside, self.sheet = underside, sheet
        low, high = (share * sheet.canopy_length_m for share in _TIP_RANGE_LENGTHS)
        self.tip = min(max(reach, low), high) if np.isfinite(reach) else (low + high) / 2
        self.tail = self.tip - sheet.canopy_length_m + _TAIL_MARGIN_M
        level, slope, _ = underside.plane.coefficients
        x = np.array([0, self.tail, self.tip])
        z = level + slope * x + sheet.canopy_thickness_m + (0, 0, _TIP_RISE_M)
        self.top = underside.frame.to_parent(np.column_stack([x, np.zeros(3), z]))

    def to_local(self, xyz: np.ndarray) -> np.ndarray:
        """Return (N, 3) points of the face as ahead of the legs, aside, and over the underside."""
        local = (xyz - self.underside.frame.origin) @ self.underside.frame.axes.T
        local[:, 2] = self.underside.plane.above(local)
        return local


class RoofView(NamedTuple):
    """What the scan shows above one canopy, in metres. What it does not show is empty or NaN."""

    gap: Measurement = Measurement()
    """The least gap to the roof. It is negative if the roof ahead is lower than the canopy."""
    most_thickness: float = np.nan
    """How far the roof is over the underside."""
    least_thickness: float = np.nan
    """How far the canopy's sides reach over the underside."""
    hang: float = np.nan
    """How far the top is under the tops of the canopies on both sides, which the roof is over."""


def view_roofs(
    points: FacePoints, canopies: list[CanopyBox | None], seams: list[Seam | None]
) -> list[RoofView]:
    """Return what the scan shows above the canopy in each slot of a row."""
    views = [RoofView()] * len(canopies)
    hanging = {}
    for slot, (canopy, seam) in enumerate(zip(canopies, seams, strict=True)):
        if canopy and seam:
            right = canopies[max(slot - _HANG_NEIGHBOURS, 0) : slot][::-1]
            sides = right, canopies[slot + 1 : slot + 1 + _HANG_NEIGHBOURS]
            view = _view_roof(points, canopy, [side[0] for side in sides if side and side[0]], seam)
            hang, least_hang = _measure_hang(canopy, sides, seam)
            views[slot] = view._replace(hang=hang)
            if not view.gap and least_hang > _MIN_HANG_M:
                hanging[slot] = Measurement(least_hang, _HANG_SD_M)
    # A lowered canopy hides its own roof, but the roof over its neighbours goes on.
    has_roof = [view.gap.sd < _HANG_SD_M for view in views]
    for slot, gap in hanging.items():
        if any(has_roof[max(slot - _HANG_NEIGHBOURS, 0) : slot + 1 + _HANG_NEIGHBOURS]):
            views[slot] = views[slot]._replace(gap=gap)
    return views


def find_other_thickness(views: list[RoofView], sheet: Sheet) -> float | None:
    """Return the thickness that the canopies of one type show, if it is clearly not the sheet's.

    The roof cannot be under their tops. Their sides cannot reach over them, and most must touch.
    """
    stated = sheet.canopy_thickness_m
    most = _find_quartiles([view.most_thickness for view in views])
    least = _find_quartiles([view.least_thickness for view in views])
    common_gap = _find_quartiles([view.gap.value for view in views])[0]
    if most[2] < stated - _THICKNESS_TOLERANCE_M:
        return float(most[0])
    # The roof is sometimes labelled as canopy, so the sides count only under a gap as wide.
    if least[1] > stated + _THICKNESS_TOLERANCE_M and common_gap > 2 * _THICKNESS_TOLERANCE_M:
        return float(least[2])
    return float(stated + common_gap) if common_gap > _COMMON_GAP_M else None


def _find_quartiles(values: list[float]) -> np.ndarray:
    """Return the three quartiles of the finite values, which are NaN if there are too few."""
    known = [value for value in values if np.isfinite(value)]
    return np.percentile(known if len(known) >= _MIN_THICKNESS_SUPPORTS else np.nan, (25, 50, 75))


def _measure_hang(
    canopy: CanopyBox, sides: Iterable[list[CanopyBox | None]], seam: Seam
) -> tuple[float, float]:
    """Return how far a canopy is under the highest one on its lower side, or NaN if it is alone.

    The first value compares the tops over the legs. The second is less if the highest ends are.
    """

    def find_levels(box: CanopyBox) -> np.ndarray:
        over_legs, *ends = box.top @ seam.normal
        return np.array([over_legs, max(ends)])

    levels = [
        [find_levels(box) - _THINNING_M * apart for apart, box in enumerate(side) if box]
        for side in sides
    ]
    highest = [np.max(side, axis=0) for side in levels if side]
    hangs = np.min(highest or [[np.nan] * 2], axis=0) - find_levels(canopy)
    return float(hangs[0]), float(hangs.min())


def _view_roof(
    points: FacePoints, canopy: CanopyBox, beside: list[CanopyBox], seam: Seam
) -> RoofView:
    """Measure the roof and the steel above a canopy's underside. `beside` are its neighbours."""
    sheet, frame = canopy.sheet, canopy.underside.frame
    half_width = sheet.centre_distance_m / 2 + _EDGE_MARGIN_M
    near = points.slice_around(frame, half_width + SLICE_MARGIN_M)
    near = near.select(near.xyz[:, 2] > _WALL_BAND_M[0])
    near = near.crop(canopy.tail, canopy.tip + _AHEAD_OF_TIP_M, half_width)
    x, y, z = near.xyz.T
    in_wall = (x > canopy.tip - _EDGE_MARGIN_M) & (z < _WALL_BAND_M[1]) & (near.parts == OTHER)
    normal = frame.axes @ seam.normal
    x = x - z * normal[0] / normal[2]  # The wall is square to the seam, however the canopy pitches.
    wall = np.quantile(x[in_wall], _WALL_QUANTILE) if in_wall.sum() >= _MIN_WALL_POINTS else np.inf
    is_high = (z > -_MIN_ROOF_OVER_UNDERSIDE_M) & (z < sheet.canopy_thickness_m + _MAX_GAP_M)
    near = near.select(is_high & (x < wall - _WALL_MARGIN_M))
    xyz = frame.to_parent(near.xyz)

    # How far each point is over the highest underside, and the highest top, of the steel near it.
    x, y, over_underside = canopy.to_local(xyz).T
    over_top = over_underside - sheet.canopy_thickness_m
    is_under_steel = (np.abs(y) < sheet.canopy_width_m / 2 - _EDGE_MARGIN_M) & (x < canopy.tip)
    over_top[x > canopy.tip + _EDGE_MARGIN_M] += _ABOVE_STEEL_M / 2
    for other in beside:
        _, aside, over = other.to_local(xyz).T
        is_near = np.abs(aside) < other.sheet.canopy_width_m / 2 + _EDGE_MARGIN_M
        over_underside[is_near] = np.minimum(over_underside, over)[is_near]
        over_top[is_near] = np.minimum(over_top, over - other.sheet.canopy_thickness_m)[is_near]
    may_be_rock = (near.parts == OTHER) & ~is_under_steel
    is_roof = over_top > np.where(may_be_rock, -_BELOW_TOP_M, _ABOVE_STEEL_M)

    rock = over_underside[may_be_rock & (over_underside > _MIN_ROOF_OVER_UNDERSIDE_M)]
    is_side = ~is_under_steel & (x > _SIDE_RANGE_M[0]) & (x < _SIDE_RANGE_M[1])
    side = over_underside[is_side & (near.parts == CANOPY) & (over_underside > 2 * points.noise)]
    return RoofView(
        _measure_gap(xyz[is_roof], canopy, seam),
        np.quantile(rock, 0.75) if len(rock) >= 2 * _MIN_COLUMNS else np.nan,
        np.quantile(side, _SIDE_QUANTILE) if len(side) >= _MIN_SIDE_POINTS else np.nan,
    )


def _measure_gap(roof: np.ndarray, canopy: CanopyBox, seam: Seam) -> Measurement:
    """Return how far (N, 3) points of the roof lie over the highest end of a canopy's top."""
    plate, ends = canopy.underside, canopy.top
    highest = ends[(ends @ seam.normal).argmax()]
    level = LocalFrame.from_up(highest, seam.normal, plate.frame.axes[1])
    local = (roof - level.origin) @ level.axes.T
    columns = voxel_downsample(local, _COLUMN_M)
    is_in_middle = np.abs(columns[:, 1]) < _MIDDLE_WIDTHS * canopy.sheet.canopy_width_m
    has_middle = is_in_middle.sum() >= _MIN_COLUMNS
    if has_middle:
        columns = columns[is_in_middle]
    if len(columns) < _MIN_COLUMNS:
        return Measurement()
    x, _, z = columns.T
    least, middle = np.quantile(z, (_LEAST_GAP_QUANTILE, 0.5))
    least = max(least, middle - _MAX_ROUGHNESS_M)
    lever = np.array([1, (highest - plate.frame.origin) @ plate.frame.axes[0], 0])
    errors = [
        _GAP_SD_M if has_middle else _EDGE_GAP_SD_M,
        2 * z.std() / np.sqrt(len(z)),
        np.sqrt(lever @ plate.plane.covariance @ lever),
        seam.tilt_sd[0] * abs(np.median(x)),
        _EXTENT_SD_M * (plate.normal @ level.axes[0]),
    ]
    return Measurement(least, float(np.linalg.norm(errors))).drop_if_uncertain(_MAX_GAP_SD_M)

"""Estimating the seam's slope at each support, and the level of the hidden underside of its base.

The floor, the steel that lies on it and the roof each follow the seam, and any one can mislead.
The floor is the plane that nothing lies under: bases, conveyor and rubble all stand on it.
"""

from typing import NamedTuple, TypeVar

import numpy as np

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.least_squares import robust_deviation
from pointwright.geometry.planes import (
    Plane,
    find_bottom_plane,
    find_top_plane,
    fit_plane,
    height_above,
)
from pointwright.geometry.sampling import uniform_subsample, voxel_downsample, voxel_keys
from pointwright.geometry.transforms import axes_from_z, normalise
from pointwright.supports.pairing import LegPair
from pointwright.supports.plates import Plate, plane_normal
from pointwright.supports.points import MAX_RANGE_NOISE_M, OTHER, SLICE_MARGIN_M, LocalFrame
from pointwright.supports.row import SupportRow
from pointwright.supports.sheet import Sheet

Item = TypeVar("Item")

# The seam's slope.
_SLOPE_NEIGHBOURS = 3  # On each side. Outvotes one bad support, and still follows a rolling seam.
_MIN_ROOF_CANOPIES = 3  # For a median.
_MAX_ROOF_CANOPIES = 7  # Whose slopes are compared two by two.
_ROOF_TILT_SD_RAD = np.radians(1.0)  # The error if only the canopies show the seam.
_FLOOR_TILT_SD_RAD = np.radians(0.2)  # The least error if the floor shows too.
_MAX_FLOOR_TILT_SD_RAD = np.radians(2.0)  # Past this, the floor has settled nothing.
_OUTVOTED_FLOOR_SDS = 3  # An outvoted floor is taken to be at most this many deviations off.

# Where the floor is looked for, from the foot of a pair of legs.
_FLOOR_HALF_WIDTH_CENTRES = 1.5  # In centre distances: this support and its two neighbours.
_FLOOR_RANGE_M = (-6.0, 5.0)  # From the goaf to the coal.
_STEEL_RANGES_M = ((-2.2, 0.2), (1.0, 3.0))  # The bases and the conveyor.
_FLOOR_ANCHORS_M = (-0.5, 1.0, 2.5)  # It may show only between the bases, or past the conveyor.
_MAX_FLOOR_SLOPES = (0.2, 0.09)  # Against the roof, towards the coal and along the face.
_FLOOR_VOXEL_M = 0.05
_COLUMN_M = np.array([0.2, 0.2, np.inf])  # Only the lowest points of a column can be floor.
_MIN_COLUMNS = 40  # Fewer show too little ground for a plane.
_MIN_STEEL_POINTS = 40

# The fit of the floor.
_MAX_FITTED_COLUMNS = 1000  # Bounds the time of the search.
_FLOOR_OUTLIER_SHARE = 0.025  # Of the columns, which may reach below the floor.
_MIN_FLOOR_NOISE_M = MAX_RANGE_NOISE_M / 2  # A floor is rough, however good the sensor is.
_BARE_COLUMN_M = 2 * MAX_RANGE_NOISE_M  # A column that starts higher has something on the floor.
_FLOOR_LAYER_M = 4 * MAX_RANGE_NOISE_M  # Above a column's lowest point; holds all of the noise.
_MIN_FLOOR_INLIERS = 30
_MIN_BASE_HEIGHT_M = 0.12  # A plane that is less far under a leg's foot is the top of its base.

# The error of the floor's level.
_BELOW_FLOOR_QUANTILE = 0.02  # Of the columns' lowest points; ignores a few strays.
_BELOW_FLOOR_SDS = 3  # Noise explains this much depth.
_LAYER_HALF_WIDTH_SDS = 1.5  # Of the two layers whose counts are compared.
_UPPER_LAYER_SDS = 3.5  # The height of the upper layer, which is clear of the floor's noise.
_BLURRED_FLOOR_SD_M = 0.03  # If both layers hold the same number of points.
_MAX_LAYER_RATIO = 1.5
_NEAR_FLOOR_QUANTILE = 0.2  # Of the inliers' distances: how far from the legs the floor begins.
_MIN_LEVER_M = 0.5  # Added to that distance, since the floor right under a base is hidden.

# The level of a base.
_FLOOR_LEVEL_SD_M = 0.012  # A base does not lie exactly on the fitted floor.
_BARREL_TOP_SD_M = 0.006
_MAX_STAGE_OF_BARREL = 0.94  # A stage with a smaller share of the radius is above the barrel.
_MAX_BARREL_DIFFERENCE_M = 0.05  # Two legs that differ more did not both show the barrel's top.
_MIN_BARRELS = 3  # With a floor under them, for a median.
_FLOOR_SD_QUANTILE = 0.3  # The better floors decide the median, so their error is the one used.
_MAX_BARREL_ERROR_M = 0.08  # A top that is farther from where the floor puts it is another joint.
_MAX_BARREL_ERROR_SDS = 3


class Seam(NamedTuple):
    """The seam at one support."""

    normal: np.ndarray
    tilt_sd: np.ndarray
    """(2,) in radians, towards the coal and along the face."""
    base: np.ndarray
    """A point of the base's underside, midway between the legs; NaN if the scan hides it."""
    base_sd: float
    has_floor: bool = True
    """If not, the slope towards the coal is only that of most canopies."""


class _Floor(NamedTuple):
    """The floor around one support."""

    plate: Plate
    steel_normal: np.ndarray | None
    """Of the bases' tops or the conveyor's pan, whichever agrees better with the floor."""


def estimate_seam(row: SupportRow, sheet: Sheet, is_alike: list[bool]) -> list[Seam | None]:
    """Return the seam at each slot of the row, or None where the slot has no legs.

    `is_alike` tells which slots hold supports of the sheet's type.
    """
    roofs = [_estimate_roof_normal(row, slot) for slot in range(len(row.slots))]
    floors = [
        _fit_floor(row, pair.foot, roof, sheet) if pair else None
        for pair, roof in zip(row.slots, roofs, strict=True)
    ]
    bases = _locate_bases(row.slots, floors, is_alike, sheet)
    seams: list[Seam | None] = [None] * len(row.slots)
    for slot, pair in enumerate(row.slots):
        if pair:
            near_floors = _neighbours(floors, slot, _SLOPE_NEIGHBOURS)
            normal, tilt_sd = _combine_normals(near_floors, roofs[slot], row.frame)
            has_floor = bool(near_floors) and tilt_sd[0] < _MAX_FLOOR_TILT_SD_RAD
            seams[slot] = Seam(normal, tilt_sd, *bases[slot], has_floor)
    return seams


def _neighbours(items: list[Item | None], slot: int, reach: int) -> list[Item]:
    """Return the items within `reach` slots of one slot, its own included, without the Nones."""
    return list(filter(None, items[max(slot - reach, 0) : slot + reach + 1]))


def _estimate_roof_normal(row: SupportRow, slot: int) -> np.ndarray:
    """Return the roof's normal at a slot, from the canopies near it.

    The slope towards the coal is the canopies' median. Along the face, supports may all lean
    together or some be lowered. So there it is the median of three slopes: that of the canopies,
    and those of the lines through the heads of the legs and through their feet.
    """
    for reach in (_SLOPE_NEIGHBOURS, len(row.slots)):
        pairs = [pair for pair in _neighbours(row.slots, slot, reach) if pair.canopy]
        if len(pairs) >= _MIN_ROOF_CANOPIES:
            break
    canopies = [pair.canopy for pair in pairs if pair.canopy]
    normal = normalise(np.median([canopy.axes[2] for canopy in canopies] or [row.frame[2]], axis=0))
    if len(canopies) < _MIN_ROOF_CANOPIES:
        return normal
    frame = axes_from_z(normal, row.frame[1])
    heads, feet = [canopy.origin for canopy in canopies], [pair.foot for pair in pairs]
    slopes = [_fit_slope(np.array(points) @ frame.T) for points in (heads, feet)]
    return normalise(normal - np.median([0, *slopes]) * frame[0])


def _fit_slope(points: np.ndarray) -> float:
    """Return the Theil-Sen slope of z against x in (N, 3) points."""
    along, _, level = uniform_subsample(points, _MAX_ROOF_CANOPIES).T
    first, second = np.triu_indices(len(along), 1)
    return float(np.median((level[second] - level[first]) / (along[second] - along[first])))


def _combine_normals(
    floors: list[_Floor], roof: np.ndarray, frame: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the seam's normal, as the median of floor, steel and roof, and its (2,) error."""
    if not floors:
        return roof, np.full(2, _ROOF_TILT_SD_RAD)
    floor = np.median([one.plate.normal for one in floors], axis=0)
    steel_normals = [one.steel_normal for one in floors if one.steel_normal is not None]
    steel = np.median(steel_normals or [(floor + roof) / 2], axis=0)
    low, middle, high = np.sort(np.array([floor, steel, roof]) @ frame[:2].T, axis=0)
    normal = np.append(middle, np.sqrt(1 - middle @ middle)) @ frame
    to_nearest_vote = np.minimum(middle - low, high - middle)
    # The floor is the seam itself, so it adds to the error even when it is outvoted.
    to_floor = np.abs(frame[:2] @ floor - middle) / _OUTVOTED_FLOOR_SDS
    return normal, np.hypot(np.maximum(to_nearest_vote, to_floor), _FLOOR_TILT_SD_RAD)


def _fit_floor(row: SupportRow, foot: np.ndarray, up: np.ndarray, sheet: Sheet) -> _Floor | None:
    """Fit the floor around the foot of a pair of legs. Return None if the scan hides it."""
    frame = LocalFrame.from_up(foot, up, row.frame[1])
    half_width = _FLOOR_HALF_WIDTH_CENTRES * sheet.centre_distance_m
    near = row.points.slice_around(frame, half_width + SLICE_MARGIN_M)
    points = near.crop(*_FLOOR_RANGE_M, half_width).xyz_of(OTHER)
    below_foot = (points[:, 2] < 0) & (points[:, 2] > -sheet.height_range_m[1])
    points = voxel_downsample(points[below_foot], _FLOOR_VOXEL_M)
    columns = _GroundColumns(points, row.points.noise)
    if len(columns.lowest) < _MIN_COLUMNS:
        return None

    # Taken together, the bases and the conveyor could look like one sloping surface.
    steel_slopes = []
    for back, front in _STEEL_RANGES_M:
        steel = points[(points[:, 0] > back) & (points[:, 0] < front)]
        if len(steel) >= _MIN_STEEL_POINTS:
            steel_slopes.append(find_top_plane(steel, _MAX_FLOOR_SLOPES)[1:])
    steel_slope = min((slopes[0] for slopes in steel_slopes), key=abs, default=0.0)

    planes = [plane for x in _FLOOR_ANCHORS_M if (plane := columns.fit_floor(x, steel_slope))]
    if not planes:
        return None
    most_certain = min(planes, key=lambda plane: plane.covariance[0, 0])
    plate = Plate(frame, most_certain, np.array(_FLOOR_RANGE_M))
    steel_normals = [plane_normal(slopes, frame) for slopes in steel_slopes]
    return _Floor(plate, max(steel_normals, key=lambda one: one @ plate.normal, default=None))


class _GroundColumns:
    """Points grouped into upright columns, whose lowest points may be on the floor."""

    def __init__(self, points: np.ndarray, noise: float) -> None:
        self.points = points[np.argsort(points[:, 2])]
        self.noise = max(noise, _MIN_FLOOR_NOISE_M)
        keys = voxel_keys(self.points, _COLUMN_M)
        _, first, self.column_of_point = np.unique(keys, return_index=True, return_inverse=True)
        self.lowest = self.points[first]

    def fit_floor(self, x: float, steel_slope: float) -> Plane | None:
        """Fit the plane on which the points rest at a distance `x` ahead, or return None."""
        sample = uniform_subsample(self.lowest, _MAX_FITTED_COLUMNS)
        start = find_bottom_plane(sample, _MAX_FLOOR_SLOPES, np.array([x, 0]), _FLOOR_OUTLIER_SHARE)
        in_bare_column = (height_above(self.lowest, start) < _BARE_COLUMN_M)[self.column_of_point]
        is_low = self.points[:, 2] < self.lowest[self.column_of_point, 2] + _FLOOR_LAYER_M
        ground = self.points[in_bare_column & is_low]
        plane = fit_plane(ground, start + np.array([self.noise, 0, 0]), self.noise)
        if (
            plane is None
            or plane.inliers.sum() < _MIN_FLOOR_INLIERS
            or plane.coefficients[0] > -_MIN_BASE_HEIGHT_M
        ):
            return None
        variance = self._level_variance(plane, ground[plane.inliers], steel_slope)
        return plane._replace(covariance=plane.covariance + np.diag([variance, 0, 0]))

    def _level_variance(self, plane: Plane, inliers: np.ndarray, steel_slope: float) -> float:
        """Return the variance of the level at the legs from signs that this is not the floor."""
        # A true floor has nothing far below it.
        depth = -np.quantile(plane.above(self.lowest), _BELOW_FLOOR_QUANTILE)
        depth_error = max(depth - _BELOW_FLOOR_SDS * plane.noise, 0)

        # It holds many more points than a layer just above it, which cuts the sides of things.
        heights = plane.above(self.points) / plane.noise
        on_floor = np.count_nonzero(np.abs(heights) < _LAYER_HALF_WIDTH_SDS)
        above = np.count_nonzero(np.abs(heights - _UPPER_LAYER_SDS) < _LAYER_HALF_WIDTH_SDS)
        blur_error = _BLURRED_FLOOR_SD_M * min(above / (on_floor + 1), _MAX_LAYER_RATIO) ** 2

        # Its slope carries the level to the legs, so the steel or the roof must confirm the slope.
        slope = plane.coefficients[1]
        slope_error = min(abs(slope - steel_slope), abs(slope))
        lever = _MIN_LEVER_M + np.quantile(np.abs(inliers[:, 0]), _NEAR_FLOOR_QUANTILE)

        errors = np.array([plane.noise / 2, depth_error, blur_error, slope_error * lever])
        return errors @ errors


def _locate_bases(
    slots: list[LegPair | None], floors: list[_Floor | None], is_alike: list[bool], sheet: Sheet
) -> list[tuple[np.ndarray, float]]:
    """Return a point of each base's underside, with the deviation of its level.

    Rubble hides the floor in places, but every barrel's top is the same distance above its base.
    The floor of the whole face gives that distance, and each barrel then gives its own base.
    """
    bases = [_project_onto_floor(pair, floors, slot) for slot, pair in enumerate(slots)]
    barrels = np.array([_measure_barrels(pair, sheet) if pair else np.nan for pair in slots])
    barrels[np.logical_not(is_alike)] = np.nan
    known = [slot for slot, floor in enumerate(floors) if floor and np.isfinite(barrels[slot])]
    if len(known) < _MIN_BARRELS:
        return bases

    # These points lie the same distance below each barrel's top, near the feet.
    references = {
        slot: pair.foot + (barrels[slot] - np.median(barrels[known])) * pair.axis
        for slot, pair in enumerate(slots)
        if pair and np.isfinite(barrels[slot])
    }
    up = normalise(np.median([floor.plate.normal for floor in floors if floor], axis=0))
    heights = {slot: (point - bases[slot][0]) @ up for slot, point in references.items()}
    median_height = np.median([heights[slot] for slot in known])
    scatter = robust_deviation(np.array([heights[slot] - median_height for slot in known]))
    floor_sd = np.quantile([bases[slot][1] for slot in known], _FLOOR_SD_QUANTILE)
    sd = float(np.linalg.norm([floor_sd, _BARREL_TOP_SD_M, scatter / np.sqrt(len(known))]))
    max_error = _MAX_BARREL_ERROR_M + _MAX_BARREL_ERROR_SDS * scatter
    for slot, point in references.items():
        error = abs(heights[slot] - median_height)  # NaN where the floor is hidden.
        if np.isnan(error) or error <= max_error:
            bases[slot] = point - median_height * up, sd
    return bases


def _project_onto_floor(
    pair: LegPair | None, floors: list[_Floor | None], slot: int
) -> tuple[np.ndarray, float]:
    """Return the point of the floor under a pair's foot and its deviation, or NaN for both.

    The deviation grows if the floors of both neighbours disagree with this one.
    """
    own = floors[slot]
    if pair is None or own is None:
        return np.full(3, np.nan), np.nan
    depth = own.plate.height_of(pair.foot)
    differences = [
        abs(floor.plate.height_of(pair.foot) - depth)
        for floor in _neighbours(floors, slot, 1)
        if floor is not own
    ]
    disagreement = min(differences, default=2 * _FLOOR_LEVEL_SD_M)
    sd = np.linalg.norm([_FLOOR_LEVEL_SD_M, disagreement, own.plate.plane.covariance[0, 0] ** 0.5])
    return pair.foot - depth * own.plate.normal, float(sd)


def _measure_barrels(pair: LegPair, sheet: Sheet) -> float:
    """Return how far above the pair's foot its barrels end, or NaN unless both legs agree."""
    tops = [(_find_barrel_top(leg, sheet) - pair.foot) @ pair.axis for leg in pair.legs]
    if len(tops) == 2 and np.ptp(tops) < _MAX_BARREL_DIFFERENCE_M:
        return float(np.mean(tops))
    return np.nan


def _find_barrel_top(leg: Cylinder, sheet: Sheet) -> np.ndarray:
    """Return the lowest joint above which the leg is clearly thinner than its barrel, or NaN."""
    thin = leg.radii < _MAX_STAGE_OF_BARREL * min(sheet.leg_diameter_m / 2, leg.radii.max())
    joints = np.flatnonzero(~thin[:-1] & thin[1:]) + 1
    return leg.centre + (leg.ends[joints[0]] if len(joints) else np.nan) * leg.axis

"""Checking from a scan's shape that its units and up axis are as assumed.

A scan is refused only if its shape leaves little doubt, and never for a unit or an axis that the
user has stated. A smaller difference from a model's training scans gives a notice.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter, ValidationError

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.geometry.sampling import subsample_indices
from pointwright.geometry.scan_shape import ScanShape
from pointwright.io.units import METRES_IN, NO_CRS, Coordinates
from pointwright.segment.spec import SegmentSpec

log = logging.getLogger("pointwright")

SAMPLE_POINTS = 2048
"""The size of the sample that is measured. A smaller scan is too small to judge."""
PROFILE_KEY = "scan_profile"
"""The key in a model's `training` metadata that holds the result of `summarise_profiles`."""


class MeasureRange(NamedTuple):
    """The range of one measure in the scans that a model was trained on."""

    low: float
    median: float
    high: float


class ScanProfile(NamedTuple):
    """What a model's training scans were like. `ScanShape` defines the measures, in metres."""

    spacing: MeasureRange
    breadth: MeasureRange
    thickness: MeasureRange
    unevenness: MeasureRange
    incline: MeasureRange
    openness: MeasureRange
    """The area that a scan covers from above, divided by the most that it covers from a side."""

    @property
    def is_terrain(self) -> bool:
        """Whether the scans were of open ground, as from the air or along streets."""
        return self.openness.median > _OPEN_RATIO


_PROFILE = TypeAdapter(ScanProfile)
# These serve models that hold no profile. They were measured on LiDAR HD and AHN tiles, and on
# simulated faces.
_PROFILE_OF_RECIPE = {
    "aerial": ScanProfile(
        spacing=MeasureRange(0.1, 0.3, 4),
        breadth=MeasureRange(36, 90, 1200),
        thickness=MeasureRange(0.5, 20, 60),
        unevenness=MeasureRange(1.3, 1.8, 2.6),
        incline=MeasureRange(0, 0, 20),
        openness=MeasureRange(2, 15, 100),
    ),
    "longwall": ScanProfile(
        spacing=MeasureRange(0.015, 0.06, 0.12),
        breadth=MeasureRange(2.5, 7, 13),
        thickness=MeasureRange(1, 3, 6),
        unevenness=MeasureRange(2, 4.5, 11),
        incline=MeasureRange(0, 0, 25),
        openness=MeasureRange(0.3, 1, 2.8),
    ),
}

# The sparsest airborne surveys have a point every 4 m, and few trees or houses reach 60 m.
_MAX_SPACING_METRES = 8.0
_MAX_SPACING_VOXELS = 20
_MAX_OBJECT_METRES = 120.0
# A CRS in the file is trusted more than the assumption of metres, so its limits are wider.
_CRS_SPACING_METRES = 100.0
_CRS_OBJECT_METRES = 600.0
_USUAL_SPACING_METRES = 0.15
# Points that fill a volume and show no surface say less about their unit, so they get more room.
_MIN_SURFACE_SHARE, _VOLUME_ALLOWANCE = 0.2, 2
_HIGHEST_SUMMIT_METRES = 9000.0

_OPEN_RATIO = 1.6
# A tower's walls face along both x and y, whereas open ground faces mostly one way.
_ONE_SIDED_RATIO = 2
_FLOOR_SHARE = 0.6
# Few rooms or working faces are higher than this.
_HIGHEST_ROOM_METRES = 6.0
_ON_SIDE_COSINE = 0.5
# Corridors, tunnels and longwall faces are narrower than this, and facades are thinner.
_TERRAIN_BREADTH_METRES = 15.0
_FACADE_BREADTH_METRES, _FACADE_THICKNESS_METRES = 40.0, 2.0
_INCLINE_MARGIN_DEGREES, _STEEP_DEGREES = 20, 45
_ROUGH_METRES, _ROUGH_RATIO = 1.0, 4

# A measure this many times beyond the range of the training scans gives a notice.
_UNLIKE_RATIO = 3
_UNEVEN_RATIO = 1.8
_BOTH_RATIO = 1.2
_MIN_VOXELS_ACROSS = 20


@dataclass(frozen=True)
class ScanCheck:
    """What the check of one scan found."""

    metres_assumed: bool
    """Whether neither a CRS nor `units=` gave the scan's unit."""
    notice: str | None = None
    """A sentence for the user, if the scan is unlike those that the model was trained on."""
    profile: dict[str, float] | None = None
    """The scan's measures for `summarise_profiles`; None if the scan is too small to judge."""


def choose_check_rows(count: int) -> np.ndarray:
    """Return the rows of a scan of `count` usable points that `check_scan` needs."""
    return subsample_indices(count, SAMPLE_POINTS)


def check_scan(
    cloud: PointCloud,
    sample: np.ndarray,
    count: int,
    coordinates: Coordinates,
    spec: SegmentSpec | None,
) -> ScanCheck:
    """Return what was assumed of a scan, or raise `DataError` if its units or up axis are wrong.

    Args:
        cloud: the scan or its summary, for its name and CRS.
        sample: (N, 3) usable points from all over the scan, in the file's own axes and units.
        count: how many usable points the scan has.
        coordinates: what the user says about the scan, which is always accepted.
        spec: the model that will label the scan or start the training, if there is one.
    """
    has_crs, assumed = coordinates.crs_tells_units(cloud), coordinates.assumes_metres(cloud)
    sample = sample[choose_check_rows(len(sample))]
    coordinates.refuse_degrees(cloud, sample)
    if len(sample) < SAMPLE_POINTS:
        return ScanCheck(assumed)
    # Without `units`, the warning that a CRS overrules them is not given a second time.
    metres = (replace(coordinates, units=None) if has_crs else coordinates).metres_per_unit(cloud)
    xyz = coordinates.to_z_up(sample) * metres
    shape, trained = ScanShape(xyz, count), get_profile(spec)
    if not shape.spacing:  # Most of the points lie on each other.
        return ScanCheck(assumed)
    if not coordinates.states_units(cloud):
        _refuse_wrong_units(cloud.name, shape, spec, trained, has_crs)
    # A CRS says that z is up, so a cliff or a cross-section that has one is believed.
    if coordinates.up is None and not (has_crs and _is_on_map(xyz)):
        _refuse_wrong_up(cloud.name, shape, trained, has_crs)
    notice = _compose_notice(cloud.name, shape, spec, trained, assumed) if spec else None
    return ScanCheck(assumed, notice, _measure_shape(shape))


def log_notice(check: ScanCheck) -> None:
    """Log the check's notice as a warning, if it has one."""
    if check.notice:
        log.warning("%s", check.notice)


def summarise_profiles(profiles: Sequence[dict[str, float] | None]) -> dict[str, list[float]]:
    """Return the minimum, median and maximum of each measure over a model's training scans."""
    known = [profile for profile in profiles if profile]
    return {
        name: [float(f"{v:.3g}") for v in np.quantile([one[name] for one in known], (0, 0.5, 1))]
        for name in (ScanProfile._fields if known else ())
    }


def get_profile(spec: SegmentSpec | None) -> ScanProfile | None:
    """Return the model's stored profile, or else the usual one of its recipe, if any."""
    if spec is None:
        return None
    try:
        return _PROFILE.validate_python(spec.training.get(PROFILE_KEY))
    except ValidationError:
        return _PROFILE_OF_RECIPE.get(str(spec.training.get("recipe")))


def _measure_shape(shape: ScanShape) -> dict[str, float]:
    _, breadth, thickness = shape.extents.tolist()
    openness = shape.area_seen_along(2) / max(shape.area_seen_along(0), shape.area_seen_along(1))
    values = shape.spacing, breadth, thickness, shape.unevenness, shape.incline, openness
    return dict(zip(ScanProfile._fields, values, strict=True))


def _is_on_map(xyz: np.ndarray) -> bool:
    """Return whether z is the only coordinate of these points, in metres, that can be a height."""
    x, y, z = np.abs(np.median(xyz, axis=0))
    return bool(z < _HIGHEST_SUMMIT_METRES < min(x, y))


def _refuse_wrong_units(
    name: str,
    shape: ScanShape,
    spec: SegmentSpec | None,
    trained: ScanProfile | None,
    has_crs: bool,
) -> None:
    """Refuse a scan whose points are too far apart, or whose objects are too tall, for metres."""
    max_spacing = _MAX_SPACING_VOXELS * spec.voxel if spec else _MAX_SPACING_METRES
    max_height = _CRS_OBJECT_METRES if has_crs else _MAX_OBJECT_METRES
    if has_crs:
        max_spacing = max(max_spacing, _CRS_SPACING_METRES)
    if trained:
        max_spacing = max(max_spacing, 2 * trained.spacing.high)
        max_height = max(max_height, 2 * trained.thickness.high)
    excess = shape.spacing / max_spacing + shape.object_height / max_height
    if excess <= 1:
        return
    if excess <= _VOLUME_ALLOWANCE and max(map(shape.share_facing, range(3))) < _MIN_SURFACE_SHARE:
        return
    usual = spec.voxel if spec else _USUAL_SPACING_METRES
    possible = [unit for unit in ("mm", "cm", "ft") if excess * METRES_IN[unit] <= 1] or ["mm"]
    possible.sort(key=lambda unit: abs(np.log(shape.spacing * METRES_IN[unit] / usual)))
    units = " or ".join(f'`units="{unit}"`' for unit in possible)
    found = (
        f"it is {_format_m(shape.extents[0])} long and {_format_m(shape.span(2))} high, "
        f"with points {_format_m(shape.spacing)} apart"
    )
    if has_crs:
        raise DataError(
            f"{name}: in the units of its CRS {found}; give its true CRS as `crs=`, "
            f'or `crs="{NO_CRS}"` with {units}'
        )
    raise DataError(f'{name}: read in metres, {found}; give {units}, or `units="m"` if that is so')


def _refuse_wrong_up(
    name: str, shape: ScanShape, trained: ScanProfile | None, has_crs: bool
) -> None:
    """Refuse a scan that lies on its side, stands on its end or is upside down."""
    expects_terrain = trained is not None and trained.is_terrain
    if has_crs and not expects_terrain:
        return
    if (axis := _find_ground_axis(shape, trained)) is not None:
        problem = f"its ground seems to face along {'xy'[axis]}"
    elif trained and not expects_terrain and _stands_on_end(shape, trained):
        axis = int(shape.span(1) < shape.span(0))
        problem = f"it slopes at {shape.incline:.0f} degrees, far more than the model's scans"
    elif trained and not expects_terrain and _lies_on_side(shape, trained):
        axis = int(np.abs(shape.thinnest_direction[:2]).argmax())
        _, height, width = map(_format_m, shape.extents)
        problem = f"it is {height} high and {width} wide"
    elif expects_terrain and _is_upside_down(shape):
        raise DataError(
            f"{name}: it seems upside down, with smooth ground above rough objects; "
            'give `up="-z"`, or `up="z"` if z does point up'
        )
    else:
        return
    up = "xy"[axis]
    raise DataError(
        f'{name}: z does not seem to be up, as {problem}; give `up="{up}"` '
        f'(`up="-{up}"` if {up} points down), or `up="z"` if z does point up'
    )


def _find_ground_axis(shape: ScanShape, trained: ScanProfile | None) -> int | None:
    """Return 0 or 1 if the scan looks like open ground that faces along x or y."""
    _, breadth, thickness = shape.extents
    min_breadth = _TERRAIN_BREADTH_METRES
    if trained and trained.is_terrain:
        if trained.openness.low >= 1 / _OPEN_RATIO:  # The model knows no narrow streets.
            min_breadth = min(min_breadth, trained.breadth.low / 2)
    elif breadth < _FACADE_BREADTH_METRES and thickness < _FACADE_THICKNESS_METRES:
        return None
    elif trained and trained.openness.low < 1 / _OPEN_RATIO:  # The model knows upright walls.
        min_breadth = max(min_breadth, 2 * trained.breadth.high)
    axis = max((0, 1), key=shape.area_seen_along)
    is_ground = (
        breadth > min_breadth
        and shape.area_seen_along(axis) > _OPEN_RATIO * shape.area_seen_along(2)
        and shape.share_facing(axis) > _ONE_SIDED_RATIO * shape.share_facing(1 - axis)
        and shape.share_facing(axis) > shape.share_facing(2)
        and shape.floor_share < _FLOOR_SHARE
    )
    return axis if is_ground else None


def _stands_on_end(shape: ScanShape, trained: ScanProfile) -> bool:
    """Return whether a scan is far steeper than the model's, and higher than they are wide."""
    steepest = max(_STEEP_DEGREES, trained.incline.high + _INCLINE_MARGIN_DEGREES)
    return shape.incline > steepest and shape.span(2) > trained.breadth.high


def _lies_on_side(shape: ScanShape, trained: ScanProfile) -> bool:
    """Return whether a scan is too high for the model's, but would fit them if laid flat."""
    _, breadth, thickness = shape.extents
    highest = max(_HIGHEST_ROOM_METRES, trained.thickness.high)
    return bool(
        trained.openness.median > 1 / _OPEN_RATIO  # The model's scans are not upright walls.
        and abs(shape.thinnest_direction[2]) < _ON_SIDE_COSINE
        and _FACADE_THICKNESS_METRES < thickness < highest < breadth
        and shape.floor_share < _FLOOR_SHARE
    )


def _is_upside_down(shape: ScanShape) -> bool:
    """Return whether open terrain is rough at the bottom and smooth at the top."""
    if shape.extents[1] < _TERRAIN_BREADTH_METRES:
        return False
    lower, upper = shape.envelope_roughness
    return lower > max(_ROUGH_METRES, _ROUGH_RATIO * upper)


def _compose_notice(
    name: str,
    shape: ScanShape,
    spec: SegmentSpec,
    trained: ScanProfile | None,
    metres_assumed: bool,
) -> str | None:
    """Return a sentence that says how the scan differs from the model's own, if it does."""
    difference = _describe_difference(shape, spec, trained)
    if difference is None:
        return None
    advice = "Check the labels" + (", and whether it needs `units=`." if metres_assumed else ".")
    return f"{name} is unlike the scans that the model was trained on: {difference}. {advice}"


def _describe_difference(
    shape: ScanShape, spec: SegmentSpec, trained: ScanProfile | None
) -> str | None:
    """Return a clause for the first way in which a scan is unlike the model's, or None."""
    length, breadth, thickness = shape.extents
    spacing = _format_m(shape.spacing)
    widest_spacing = trained.spacing.high if trained else spec.voxel
    if shape.spacing > _UNLIKE_RATIO * widest_spacing:
        return f"its points lie {spacing} apart, not {_format_m(widest_spacing)} or less"
    if trained is None:
        if length < _MIN_VOXELS_ACROSS * spec.voxel:
            return f"it is only {_format_m(length)} long, for voxels of {_format_m(spec.voxel)}"
        return None
    if breadth < trained.breadth.low / _UNLIKE_RATIO:
        return f"it is {_format_m(breadth)} wide, not {_format_m(trained.breadth.low)} or more"
    if not trained.is_terrain and breadth > _UNLIKE_RATIO * trained.breadth.high:
        return f"it is {_format_m(breadth)} wide, not {_format_m(trained.breadth.high)} or less"
    # A scan in feet is sparser and taller at once, though neither by much.
    is_sparser = shape.spacing > _BOTH_RATIO * trained.spacing.high
    if is_sparser and thickness > _BOTH_RATIO * trained.thickness.high:
        return f"it is {_format_m(thickness)} high, with points {spacing} apart"
    if shape.unevenness > _UNEVEN_RATIO * trained.unevenness.high:
        return "its points crowd in some places, as in a scan from the ground"
    if shape.unevenness < trained.unevenness.low / _UNEVEN_RATIO:
        return "its points are spread evenly, as in a scan from the air"
    return None


def _format_m(length: float) -> str:
    """Return a length to two significant digits, such as "1,200 m"."""
    return f"{float(f'{length:.2g}'):,.10g} m"

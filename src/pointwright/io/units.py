"""What a cloud's coordinates mean: the length of a unit along each axis, and which axis is up.

`Coordinates` answers this for the models. `record_units` and `get_unit_lengths` pass the answer
on to the writers of formats whose coordinates must be in metres or must keep a given precision.
"""

import logging
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.options import check_choice

log = logging.getLogger("pointwright")

METRES_IN = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us-ft": 1200 / 3937}
DEGREES_CRS = "+proj=longlat +ellps=WGS84"
NO_CRS = "none"
"""The value of `crs=` that disregards a file's own CRS."""
STATED_METRES = "stated_metres"
"""A key in `PointCloud.metadata`: true if a file without a CRS says that it is in metres."""
STATED_LENGTHS = "metres_per_unit"
"""The key in `PointCloud.metadata` of the unit lengths that the user gave for x, y and z."""

# For each up axis: the file's axes that become x, y and z, and their signs. None of them mirrors.
_TO_Z_UP = {
    "z": ((0, 1, 2), (1, 1, 1)),
    "-z": ((0, 1, 2), (1, -1, -1)),
    "y": ((0, 2, 1), (1, -1, 1)),
    "-y": ((0, 2, 1), (1, 1, -1)),
    "x": ((1, 2, 0), (1, 1, 1)),
    "-x": ((1, 2, 0), (1, -1, -1)),
}
UP_AXES = tuple(_TO_Z_UP)
# The foot and the US survey foot differ by less than this share.
_SAME_UNIT = 1e-5
_FEWEST_TO_TELL_DEGREES = 100
# With x and y in degrees, a scan of up to 200 km seems far taller than it is wide.
_WIDEST_DEGREES, _TALL_RATIO = 2.0, 100
# A flat scan of up to 5 km seems tiny beside its distance from zero.
_TINY_DEGREES, _TINY_RATIO = 0.05, 1000
# A small object seems tiny too, but its height and width are within this ratio.
_OBJECT_RATIO = 20
_REPROJECT = (
    "reproject it to a projected CRS, such as its UTM zone, for example with PDAL's "
    "filters.reprojection"
)


def make_local_crs(unit: str, metres: float) -> str:
    """Return WKT that states a unit, of this many metres, and nothing else."""
    return f'LOCAL_CS["unknown",LOCAL_DATUM["unknown",0],UNIT["{unit}",{metres}]]'


def get_metres_per_unit(units: str | None) -> float:
    """Return the length in metres of the unit that `units` names. None means the metre."""
    check_choice("units", units, [None, *METRES_IN])
    return METRES_IN[units or "m"]


def parse_crs_option(text: str) -> str | None:
    """Return as WKT the CRS that a user gave, or None for "none". It may be in degrees.

    Raises:
        UsageError: if the text names no CRS.
    """
    if text == NO_CRS:
        return None
    from pointwright.io.crs import parse_crs, to_wkt  # pyproj is slow to load.

    crs = parse_crs(text)
    if crs is None:
        raise _make_unknown_crs_error(text)
    return text if "[" in text else to_wkt(crs)


def _make_unknown_crs_error(text: str) -> UsageError:
    return UsageError(f"`crs=` must name a CRS, such as EPSG:32633, or be '{NO_CRS}', not '{text}'")


@dataclass(frozen=True)
class Coordinates:
    """What the user says about the coordinates of scans, by `units=`, `up=` and `crs=`.

    Attributes:
        units: the unit of a scan without a CRS; by default the metre.
        up: the axis that points up, one of `UP_AXES`; by default z.
        crs: a CRS to use in place of the file's own, or "none" to use no CRS.
    """

    units: str | None = None
    up: str | None = None
    crs: str | None = None

    def __post_init__(self) -> None:
        given = get_metres_per_unit(self.units)
        check_choice("up", self.up, [None, *UP_AXES])
        if self.crs is None or self.crs == NO_CRS:
            return
        try:
            factors = _read_axis_units(self.crs)
        except DataError as error:
            raise UsageError(f"`crs=` cannot be used for a scan if {error}") from None
        if factors is None:
            raise _make_unknown_crs_error(self.crs)
        if self.units is not None and not np.allclose(factors, given, rtol=_SAME_UNIT):
            raise UsageError(
                f'`units="{self.units}"` contradicts the units of `crs=`; leave it out'
            )

    @property
    def is_z_up(self) -> bool:
        """Whether the coordinates need no rotation."""
        return self.up in (None, "z")

    @property
    def rotation(self) -> np.ndarray:
        """The (3, 3) rotation matrix from the file's axes to axes with z up."""
        return self.to_z_up(np.eye(3)).T

    def to_z_up(self, xyz: np.ndarray) -> np.ndarray:
        """Rotate (..., 3) points exactly so that z is up. If it is already, return `xyz` itself."""
        if self.is_z_up:
            return xyz
        axes, signs = _TO_Z_UP[self.up or "z"]
        return np.asarray(xyz.take(axes, axis=-1) * np.array(signs, np.int8))

    def from_z_up(self, xyz: np.ndarray) -> np.ndarray:
        """Rotate (..., 3) points back to the file's axes. This is the inverse of `to_z_up`."""
        if self.is_z_up:
            return xyz
        axes, signs = _TO_Z_UP[self.up or "z"]
        return np.asarray((xyz * np.array(signs, np.int8)).take(np.argsort(axes), axis=-1))

    def crs_of(self, cloud: PointCloud) -> str | None:
        """Return the CRS that the work uses for this cloud, if there is one."""
        return None if self.crs == NO_CRS else self.crs or cloud.crs or None

    def crs_tells_units(self, cloud: PointCloud) -> bool:
        """Return whether this cloud's units come from a CRS."""
        crs = self.crs_of(cloud)
        try:
            return crs is not None and _read_axis_units(crs) is not None
        except DataError as error:
            raise DataError(
                f"{cloud.name}: {error}; {_REPROJECT}, or give `crs=` if that CRS is wrong"
            ) from None

    def assumes_metres(self, cloud: PointCloud) -> bool:
        """Return whether neither the file nor the user says what this cloud's unit is."""
        in_file = cloud.metadata.get(STATED_METRES) and self.crs != NO_CRS
        return self.units is None and self.crs_of(cloud) is None and not in_file

    def states_units(self, cloud: PointCloud) -> bool:
        """Return whether the user gave the units that this cloud is read in."""
        if not self.crs_tells_units(cloud):
            return self.units is not None
        lengths = np.array(_read_axis_units(str(self.crs_of(cloud))))
        agrees = np.allclose(lengths, get_metres_per_unit(self.units), rtol=_SAME_UNIT)
        return self.crs is not None or (self.units is not None and agrees)

    def refuse_degrees(self, cloud: PointCloud, xyz: np.ndarray) -> None:
        """Raise `DataError` if x and y of these finite points are plainly longitude and latitude.

        Such points lie within 360 of zero, and span next to nothing beside their heights or their
        distance from zero. Units that the user states are believed.
        """
        if len(xyz) < _FEWEST_TO_TELL_DEGREES or self.states_units(cloud):
            return
        sample = self.to_z_up(xyz[:: len(xyz) // _FEWEST_TO_TELL_DEGREES])
        low, high = np.quantile(sample, (0.05, 0.95), axis=0)
        width, height = (high - low)[:2].max(), (high - low)[2]
        reach = np.abs([low[:2], high[:2]]).max()
        is_tall = width < _WIDEST_DEGREES and height > _TALL_RATIO * width
        is_tiny = width < _TINY_DEGREES and reach > _TINY_RATIO * width
        is_object = width / _OBJECT_RATIO < height < width * _OBJECT_RATIO
        if width > 0 and reach <= 360 and (is_tall or (is_tiny and not is_object)):
            option = '`units="m"`' if self.crs_of(cloud) is None else "the right CRS as `crs=`"
            raise DataError(
                f"{cloud.name}: its x and y look like degrees, as they span only {width:.2g}; "
                f"{_REPROJECT}, or give {option} if they are lengths"
            )

    def metres_per_unit(self, cloud: PointCloud) -> np.ndarray:
        """Return the (3,) metres on the ground in one unit of each axis of `to_z_up(cloud.xyz)`.

        They come from the CRS and its projection's scale, else from `units`, else they are 1.
        A large scan's summary gives the same answer as the whole scan.
        """
        given, crs = get_metres_per_unit(self.units), self.crs_of(cloud)
        if crs is None or not self.crs_tells_units(cloud):
            if crs is not None and self.units is None:
                raise DataError(f"{cloud.name}: its CRS does not tell its units; give `units=`")
            return np.full(3, given)
        # pyproj is slow to load.
        from pointwright.io.crs import compute_projection_scale, is_projected

        lengths = np.array(_read_axis_units(crs))
        if self.units is not None and not self.states_units(cloud):
            log.warning(
                '%s: `units="%s"` is not used, since the file states other units. '
                'If the file is wrong, add `crs="%s"`.',
                cloud.name,
                self.units,
                NO_CRS,
            )
        if not is_projected(crs):
            return np.abs(self.to_z_up(lengths))
        x, y, _ = self.to_z_up(_pick_location(cloud.xyz))
        return np.asarray(lengths / (*compute_projection_scale(crs, x, y), 1.0))


def _pick_location(xyz: np.ndarray) -> np.ndarray:
    """Return a place in the scan: its first row, or else its corner farthest from the origin.

    Both are the same for a large scan's summary as for the whole scan.
    """
    if len(xyz) and xyz[0].any() and np.isfinite(xyz[0]).all():
        return np.asarray(xyz[0])
    columns = (column[np.isfinite(column)] for column in xyz.T)
    return np.array([max(c.min(initial=0), c.max(initial=0), key=abs) for c in columns])


@lru_cache(maxsize=64)
def _read_axis_units(text: str) -> tuple[float, float, float] | None:
    """Return the metres in a unit of each axis of a CRS, or None if it does not tell them.

    Raises:
        DataError: if the CRS is in degrees or is centred on the Earth.
    """
    from pointwright.io.crs import get_axis_units, parse_crs  # pyproj is slow to load.

    crs = parse_crs(text)
    if crs is None or (crs.is_vertical and not crs.is_compound) or len(crs.axis_info) < 2:
        return None
    if crs.is_geographic or crs.is_geocentric:
        problem = "in degrees" if crs.is_geographic else "centred on the Earth, so z is not up"
        raise DataError(f"its coordinates are {problem} ({crs.name})")
    return get_axis_units(crs)


def record_units(cloud: PointCloud, coordinates: Coordinates) -> None:
    """Record for the writers the units that `units=` or `crs=` gave to the cloud, if any."""
    if coordinates.crs_tells_units(cloud):
        if coordinates.crs is not None:
            cloud.metadata[STATED_LENGTHS] = _read_units_or_default(coordinates.crs)
    elif coordinates.units is not None or coordinates.crs is not None:
        cloud.metadata[STATED_LENGTHS] = np.full(3, get_metres_per_unit(coordinates.units))


def get_unit_lengths(cloud: PointCloud) -> np.ndarray | None:
    """Return the (3,) metres in a unit of x, y and z, or None if x and y are angles.

    They are the user's, else those of the CRS, else 1. A projection's scale is left out.
    """
    stated: np.ndarray | None = cloud.metadata.get(STATED_LENGTHS)
    return _read_units_or_default(cloud.crs) if stated is None else stated


def _read_units_or_default(text: str | None) -> np.ndarray | None:
    """Return the (3,) metres in a unit of a CRS: 1 if it does not tell, None if it has angles."""
    if not text:
        return np.ones(3)
    from pointwright.io.crs import get_axis_units, parse_crs  # pyproj is slow to load.

    crs = parse_crs(text)
    if crs is None or len(crs.axis_info) < 2:
        return np.ones(3)
    return None if crs.is_geographic else np.array(get_axis_units(crs))


def convert_crs_to_metres(cloud: PointCloud) -> str | None:
    """Return the CRS of the cloud's coordinates after they are multiplied by `get_unit_lengths`."""
    if not cloud.crs:
        return None
    from pointwright.io.crs import convert_axes_to_metres, parse_crs, to_wkt  # pyproj is slow.

    own, used, crs = (
        _read_units_or_default(cloud.crs),
        get_unit_lengths(cloud),
        parse_crs(cloud.crs),
    )
    if own is None or used is None or not np.array_equal(own, used):
        return None  # The user has said that the CRS is wrong.
    if crs is None or (own == 1).all():
        return cloud.crs
    return to_wkt(convert_axes_to_metres(crs))

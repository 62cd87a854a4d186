"""The labelled points of a face, and the local coordinates in which the fits look at them."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.transforms import axes_from_z
from pointwright.io.units import Coordinates
from pointwright.segment.classes import Classes
from pointwright.supports.measurement import Measurement
from pointwright.supports.sheet import Sheet

PART_IDS = Classes(names=("leg", "canopy", "shield", "other"), ids=((0,), (1,), (2,), (3,)))
LEG, CANOPY, SHIELD, OTHER = range(4)
UP = np.array([0.0, 0.0, 1.0])

# The largest range noise that a fit expects. Each fit estimates the scan's own noise from there.
MAX_RANGE_NOISE_M = 0.03
# A step this high in a surface can go unnoticed, and then tilts the fit.
UNNOTICED_STEP_M = 0.006
# A slice of the face is this much wider than a crop, because the crop may be turned against it.
SLICE_MARGIN_M = 0.5

_MAX_LOCAL_POINTS = 60_000  # Bounds the time that one support takes in a dense scan.
_SIDE_PLATE_MARGIN_M = 0.14  # Keeps the side plates out of the fits of canopy and shield.
_CROP_BEHIND_CANOPY_LENGTHS = 1.5  # Reaches the lower end of the shield.
_ORIGIN_STRIDE = 16  # The origin need only be near the points, so a sample is enough.


def labels_to_parts(labels: np.ndarray, classes: Classes) -> np.ndarray:
    """Return the (N,) part of each label id: `LEG`, `CANOPY`, `SHIELD`, or else `OTHER`."""
    parts = np.full(len(labels), OTHER, np.uint8)
    for part in (LEG, CANOPY, SHIELD):
        ids = classes.ids[classes.names.index(PART_IDS.names[part])]
        parts[np.isin(labels, ids)] = part
    return parts


class ScanTransform(NamedTuple):
    """Converts between a scan's own coordinates and those of the fits.

    The fits use metres near the origin, with z up. "Upright" coordinates lie between the two:
    they have z up, but the scan's own units and origin.
    """

    origin: np.ndarray
    """(3,) in upright coordinates."""
    metres_per_unit: np.ndarray
    """(3,) for the upright x, y and z."""
    coordinates: Coordinates

    @classmethod
    def centre_on(
        cls, upright: np.ndarray, metres_per_unit: np.ndarray, coordinates: Coordinates
    ) -> "ScanTransform":
        """Return the transform whose origin is the median of the (N, 3) upright points."""
        return cls(np.median(upright[::_ORIGIN_STRIDE], axis=0), metres_per_unit, coordinates)

    def to_metres(self, upright: np.ndarray) -> np.ndarray:
        """Return (N, 3) upright points in the coordinates of the fits."""
        return (upright - self.origin) * self.metres_per_unit

    def to_scan(self, xyz: np.ndarray) -> np.ndarray:
        """Return (N, 3) points of the fits in the scan's own coordinates."""
        return self.coordinates.from_z_up(self.origin + xyz / self.metres_per_unit)

    def position_to_scan(self, xyz: list[Measurement]) -> list[Measurement]:
        """Return the measured x, y and z of a fit in the scan's own coordinates."""
        upright = []
        for metres, origin, unit in zip(xyz, self.origin, self.metres_per_unit, strict=True):
            local = metres.scale(1 / unit)
            upright.append(Measurement(local.value + origin, local.sd))
        return _swap_axes(upright, self.coordinates.rotation.T)

    def position_to_upright(self, xyz: list[Measurement]) -> list[Measurement]:
        """Return a measured x, y and z of the scan in upright coordinates."""
        return _swap_axes(xyz, self.coordinates.rotation)


def _swap_axes(xyz: list[Measurement], rotation: np.ndarray) -> list[Measurement]:
    """Apply a (3, 3) rotation that only swaps and reverses axes."""
    axes = np.abs(rotation).argmax(axis=1)
    return [xyz[axis].scale(row[axis]) for row, axis in zip(rotation, axes, strict=True)]


class LocalFrame(NamedTuple):
    """The origin and axes of local coordinates, such as those of one canopy."""

    origin: np.ndarray
    axes: np.ndarray
    """(3, 3) unit rows: towards the coal, to the left, and up."""

    @classmethod
    def from_up(cls, origin: np.ndarray, up: np.ndarray, left: np.ndarray) -> "LocalFrame":
        """Return the frame whose z is `up`, and whose y is as near to `left` as it can be."""
        return cls(origin, axes_from_z(up, np.cross(left, up)))

    def to_parent(self, local: np.ndarray) -> np.ndarray:
        """Return (..., 3) local points in the coordinates in which this frame is given."""
        return self.origin + local @ self.axes


class LocalPoints(NamedTuple):
    """Labelled points in the coordinates of a `LocalFrame`, stored column by column for speed."""

    xyz: np.ndarray
    parts: np.ndarray
    noise: float
    """The largest scatter of a surface's points, in metres."""

    def select(self, mask: np.ndarray) -> "LocalPoints":
        rows = mask.nonzero()[0]  # `take` is several times quicker than a mask.
        return LocalPoints(self.xyz.T.take(rows, axis=1).T, self.parts.take(rows), self.noise)

    def crop(self, back: float, front: float, half_width: float = np.inf) -> "LocalPoints":
        """Return the points whose x is from `back` to `front`, and whose y is in `half_width`."""
        x, y = self.xyz[:, 0], self.xyz[:, 1]
        return self.select((np.abs(y) < half_width) & (x > back) & (x < front))

    def xyz_of(self, part: int) -> np.ndarray:
        """Return the (M, 3) points of one part."""
        return self.xyz.T.compress(self.parts == part, axis=1).T


class FacePoints:
    """All labelled points, sorted along the face so that those of one support are a slice."""

    def __init__(self, xyz: np.ndarray, parts: np.ndarray, left: np.ndarray, noise: float) -> None:
        self.noise = noise
        self._left = left
        along = xyz @ left
        order = np.argsort(along)
        self._along = along[order]
        self._xyz = xyz.take(order, axis=0)
        self._parts = parts[order]

    def slice_around(self, frame: LocalFrame, reach: float) -> LocalPoints:
        """Return the points within `reach` of a frame's origin along the face, in that frame."""
        bounds = frame.origin @ self._left + np.array([-reach, reach])
        first, last = np.searchsorted(self._along, bounds)
        rows = slice(first, last, (last - first) // _MAX_LOCAL_POINTS + 1)
        local = frame.axes @ self._xyz[rows].T - (frame.axes @ frame.origin)[:, None]
        return LocalPoints(local.T, self._parts[rows], self.noise)

    def crop_support(self, frame: LocalFrame, sheet: Sheet) -> LocalPoints:
        """Return the points of the support whose canopy has this frame, without its side plates."""
        length = sheet.canopy_length_m
        half_width = sheet.canopy_width_m / 2 - _SIDE_PLATE_MARGIN_M
        near = self.slice_around(frame, sheet.centre_distance_m + SLICE_MARGIN_M)
        return near.crop(-_CROP_BEHIND_CANOPY_LENGTHS * length, length, half_width)

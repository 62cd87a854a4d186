"""The partial cloud that a sensor saw: making it from scans, and finding its false points."""

import logging
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.geometry.boxes import bounds
from pointwright.geometry.clusters import cluster_ids
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.transforms import normalise
from pointwright.io.colour import guess_full_scale
from pointwright.io.units import Coordinates
from pointwright.valid import find_usable_rows

log = logging.getLogger("pointwright")

_MAX_OBJECT_METRES = 20.0

_GHOST_INTENSITY = 180 / 255
# On an object that is brighter than this, still brighter points are highlights and not ghosts.
_BRIGHT_OBJECT_INTENSITY = 150 / 255

# A cluster belongs to the object if it is a large part nearby, or a small fragment very near.
_MIN_PART_SHARE = 0.05
_MAX_PART_DIAGONALS = 2.5
_MIN_FRAGMENT_POINTS = 3
_MAX_FRAGMENT_DIAGONALS = 0.3

_MIN_FRAME_OVERLAP = 0.25  # The share of an earlier frame that must lie on the latest one.


class Surroundings(NamedTuple):
    """What a scene shows around an object, in the coordinates of its partial cloud."""

    returns: np.ndarray
    """(M, 3) the whole latest frame, as seen from the sensor. Empty if the rays are not known."""
    floor: float | None
    """The height of the table or floor under the object."""


class PartialCloud(NamedTuple):
    """N finite points that a sensor saw, with z up and the same unit on each axis."""

    xyz: np.ndarray
    """(N, 3) float64."""
    sensor: np.ndarray
    """(3,) the sensor's position in the latest frame."""
    intensity: np.ndarray
    """(N,) from 0 to 1; 0 where it is not known."""
    age: np.ndarray
    """(N,) 0 in the latest frame, 1 in the one before, and so on."""
    surroundings: Surroundings | None = None
    """None for a lone object, whose tilt is then not trusted."""

    @classmethod
    def from_points(
        cls, xyz: np.ndarray, sensor: np.ndarray, intensity: np.ndarray | None = None
    ) -> "PartialCloud":
        """Return the cloud of a single frame."""
        if intensity is None:
            intensity = np.zeros(len(xyz))
        return cls(xyz, sensor, intensity, np.zeros(len(xyz), np.uint8))

    def take(self, rows: np.ndarray) -> "PartialCloud":
        """Return the points that an array of indices or a mask selects."""
        return self._replace(xyz=self.xyz[rows], intensity=self.intensity[rows], age=self.age[rows])

    def add_earlier_frames(self, earlier: list["PartialCloud"]) -> "PartialCloud":
        """Return these points followed by those of `earlier`, which lists the newest first."""
        frames = [self, *earlier]
        return PartialCloud(
            np.concatenate([frame.xyz for frame in frames]),
            self.sensor,
            np.concatenate([frame.intensity for frame in frames]),
            np.repeat(np.arange(len(frames), dtype=np.uint8), [len(f.xyz) for f in frames]),
            self.surroundings,
        )


class ScanFrames(NamedTuple):
    """The usable points of a scan and its earlier frames, with the conversion back to the scan."""

    partial: PartialCloud
    """In metres with z up. The latest frame's points come first."""
    scan: PointCloud
    """The latest frame, as the user gave it."""
    rows: np.ndarray | slice
    """The usable rows of `scan`."""
    coordinates: Coordinates
    metres_per_unit: np.ndarray
    """(3,) for each axis, with z up."""
    latest_count: int
    """The number of points of the latest frame."""
    levelling: np.ndarray | None = None
    """(3, 3) the rotation that then made the table level."""

    @property
    def returns(self) -> np.ndarray:
        """The points of the latest frame."""
        return self.partial.xyz[: self.latest_count]

    @property
    def is_up_known(self) -> bool:
        """Whether the user or a CRS says which axis is up."""
        return self.coordinates.up is not None or self.coordinates.crs_of(self.scan) is not None

    @property
    def scan_from_level(self) -> np.ndarray:
        """The (3, 3) rotation of directions from `partial` to the scan."""
        rotation = self.coordinates.rotation.T
        return rotation if self.levelling is None else rotation @ self.levelling.T

    def level(self, levelling: np.ndarray) -> "ScanFrames":
        """Return the frames turned by a (3, 3) rotation."""
        xyz, sensor = self.partial.xyz @ levelling.T, levelling @ self.partial.sensor
        return self._replace(
            partial=self.partial._replace(xyz=xyz, sensor=sensor), levelling=levelling
        )

    def convert_box(self, corners: np.ndarray) -> np.ndarray:
        """Return the (2, 3) corners of a box in the scan's coordinates, in metres with z up."""
        return np.sort(self.coordinates.to_z_up(corners) * self.metres_per_unit, axis=0)

    def convert_values(self, values: np.ndarray) -> np.ndarray:
        """Return a value for each row of the scan, such as a mask, for each point of `partial`.

        A point of an earlier frame takes the value of the nearest point of the latest frame.
        """
        if np.shape(values) != (len(self.scan),):
            raise DataError(f"{self.scan.name}: a mask needs one value a point")
        xyz, latest = self.partial.xyz, values[self.rows]
        if len(latest) == len(xyz):
            return latest
        nearest = k_nearest(xyz[: len(latest)], xyz[len(latest) :], 1)[1][:, 0]
        return np.concatenate([latest, latest[nearest]])

    def to_scan_coordinates(self, xyz: np.ndarray) -> np.ndarray:
        """Return (..., 3) points, given in metres with z up, in the scan's own axes and units."""
        xyz = xyz if self.levelling is None else xyz @ self.levelling
        return self.coordinates.from_z_up(xyz / self.metres_per_unit)


def join_frames(
    clouds: Sequence[PointCloud],
    sensor: ArrayLike,
    coordinates: Coordinates,
    known_ids: Collection[int] = (),
) -> ScanFrames:
    """Join frames that share their coordinates with `sensor` and come oldest first.

    Rows without a position, withheld points and LAS noise not in `known_ids` are left out.

    Raises:
        DataError: if a frame has no usable point, or is in degrees.
    """
    metres = coordinates.metres_per_unit(clouds[-1])
    position = coordinates.to_z_up(np.asarray(sensor, float)) * metres
    usable = [find_usable_rows(cloud, known_ids) for cloud in clouds]
    frames = []
    for cloud, rows in zip(clouds, usable, strict=True):
        xyz = cloud.xyz[rows] if isinstance(rows, slice) else cloud.xyz.take(rows, axis=0)
        if not len(xyz):
            kind = " that have a position and are not withheld or noise" if len(cloud) else ""
            raise DataError(f"{cloud.name} has no points{kind}")
        coordinates.refuse_degrees(cloud, xyz)
        xyz = coordinates.to_z_up(xyz)
        xyz = xyz if (metres == 1).all() else xyz * metres
        frames.append(PartialCloud.from_points(xyz, position, _scale_intensity(cloud, rows)))
    latest, *earlier = frames[::-1]
    partial = latest.add_earlier_frames(earlier) if earlier else latest
    return ScanFrames(partial, clouds[-1], usable[-1], coordinates, metres, len(latest.xyz))


def to_partial_cloud(
    cloud: PointCloud, sensor: np.ndarray, coordinates: Coordinates | None = None
) -> PartialCloud:
    """Return a cloud's usable points in metres with z up. `sensor` is in its own coordinates."""
    return join_frames([cloud], sensor, coordinates or Coordinates()).partial


def _scale_intensity(cloud: PointCloud, rows: np.ndarray | slice) -> np.ndarray | None:
    """Return the intensity of these rows from 0 to 1, or None if the cloud has none."""
    raw = cloud.intensity
    if raw is None:
        return None
    intensity = np.nan_to_num(raw[rows].astype(float), posinf=0).clip(0)
    return intensity / guess_full_scale(intensity.max())


def refuse_huge_object(name: str, xyz: np.ndarray) -> None:
    """Raise `DataError` if an object whose unit was only assumed is too large for metres."""
    size = np.linalg.norm(np.ptp(xyz, axis=0))
    if size > _MAX_OBJECT_METRES:
        raise DataError(
            f"{name}: read in metres, its object is {size:,.0f} m across; "
            'give `units="mm"` or `units="cm"`, or `units="m"` if that is so'
        )


def drop_stale_frames(partial: PartialCloud) -> PartialCloud:
    """Return the cloud without earlier frames that show the object in another place."""
    if not partial.age.any():
        return partial
    latest = partial.xyz[partial.age == 0]
    tolerance = np.linalg.norm(np.ptp(latest, axis=0)) * max(0.02, 1 / np.sqrt(len(latest)))
    overlaps = k_nearest(latest, partial.xyz, 1)[0][:, 0] <= tolerance
    is_current = np.bincount(partial.age, overlaps) >= _MIN_FRAME_OVERLAP * np.bincount(partial.age)
    if not is_current.all():
        log.warning("An earlier frame does not lie on the latest one, so it is left out.")
    return partial.take(is_current[partial.age])


def find_ghosts(intensity: np.ndarray) -> np.ndarray:
    """Return an (N,) mask of ghosts: a minority of very bright returns, taken for reflections."""
    bright = intensity > _GHOST_INTENSITY
    if 0 < bright.mean() < 0.5 and np.quantile(intensity[~bright], 0.75) < _BRIGHT_OBJECT_INTENSITY:
        return bright
    return np.zeros_like(bright)


def find_strays(xyz: np.ndarray) -> np.ndarray:
    """Return an (N,) mask of the points that lie apart from the object, by clustering.

    An occluder may cut an object into parts, so clusters near the largest one are kept.
    """
    low, high = np.sort(xyz, axis=0)[[len(xyz) // 20, -1 - len(xyz) // 20]]
    size = float(np.linalg.norm(high - low))
    if size == 0:
        return np.zeros(len(xyz), bool)
    ids = cluster_ids(xyz, size * max(0.08, 1.5 / np.sqrt(len(xyz))))
    largest = ids == 0
    if largest.all():
        return ~largest
    counts = np.bincount(ids)[ids]
    is_part = (counts >= _MIN_PART_SHARE * len(xyz)) & _is_near(xyz, largest, _MAX_PART_DIAGONALS)
    body = largest | is_part
    is_fragment = (counts >= _MIN_FRAGMENT_POINTS) & _is_near(xyz, body, _MAX_FRAGMENT_DIAGONALS)
    return ~(body | is_fragment)


def _is_near(xyz: np.ndarray, part: np.ndarray, diagonals: float) -> np.ndarray:
    """Return which points lie within this many diagonals of the box around `xyz[part]`."""
    low, high = bounds(xyz[part])
    outside = xyz - xyz.clip(low, high)
    return np.einsum("ij,ij->i", outside, outside) <= diagonals**2 * np.square(high - low).sum()


def view_axes(direction: np.ndarray) -> np.ndarray:
    """Return (3, 3) unit rows for a viewer who looks along `direction`: ahead, left and up."""
    ahead = normalise(direction)
    level = np.hypot(ahead[0], ahead[1])
    x, y = ahead[:2] / level if level else (1.0, 0.0)
    return np.array([ahead, [-y, x, 0], [-ahead[2] * x, -ahead[2] * y, level]])

"""What a sensor saw of one object, and which of it to believe.

TODO merged: From clouds as files hold them to a sighting in metres.
"""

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
from pointwright.io.units import Coordinates
from pointwright.valid import find_usable_rows

GHOST_INTENSITY = 180 / 255
# Ghosts stand out from the object. On a bright object, brighter points are only its highlights.
_BRIGHT_OBJECT = 150 / 255
_PART_SHARE = 0.05
_FEWEST_IN_FRAGMENT = 3


class PartialCloud(NamedTuple):
    """N finite points of one object, with z up and the same unit on each axis."""

    xyz: np.ndarray
    """(N, 3) float64."""
    sensor: np.ndarray
    """(3,) where the latest frame was taken from."""
    intensity: np.ndarray
    """(N,) from 0 to 1; 0 where it is not known."""
    age: np.ndarray
    """(N,) 0 in the latest frame, 1 in the one before, and so on."""

    @classmethod
    def of(
        cls, xyz: np.ndarray, sensor: np.ndarray, intensity: np.ndarray | None = None
    ) -> "PartialCloud":
        """A single frame."""
        known = np.zeros(len(xyz)) if intensity is None else intensity
        return cls(xyz, sensor, known, np.zeros(len(xyz), np.uint8))

    def take(self, rows: np.ndarray) -> "PartialCloud":
        """Some of the points, by row or by mask."""
        return PartialCloud(self.xyz[rows], self.sensor, self.intensity[rows], self.age[rows])

    def after(self, earlier: list["PartialCloud"]) -> "PartialCloud":
        """These points and those of earlier frames, the latest of which comes first."""
        frames = [self, *earlier]
        return PartialCloud(
            np.concatenate([frame.xyz for frame in frames]),
            self.sensor,
            np.concatenate([frame.intensity for frame in frames]),
            np.repeat(np.arange(len(frames), dtype=np.uint8), [len(f.xyz) for f in frames]),
        )


def find_ghosts(intensity: np.ndarray) -> np.ndarray:
    """Which of (N,) returns are so much brighter than the rest as to be mirror images."""
    bright = intensity > GHOST_INTENSITY
    if 0 < bright.mean() < 0.5 and np.quantile(intensity[~bright], 0.75) < _BRIGHT_OBJECT:
        return bright
    return np.zeros_like(bright)


def find_strays(xyz: np.ndarray) -> np.ndarray:
    """Which of (N, 3) points lie apart from the object. An occluder may have cut it in parts."""
    low, high = np.sort(xyz, axis=0)[[len(xyz) // 20, -1 - len(xyz) // 20]]
    size = float(np.linalg.norm(high - low))
    if size == 0:
        return np.zeros(len(xyz), bool)
    ids = cluster_ids(xyz, size * max(0.08, 1.5 / np.sqrt(len(xyz))))
    counts = np.bincount(ids)[ids]
    if not ids.any():
        return ids > 0
    body = (ids == 0) | ((counts >= _PART_SHARE * len(xyz)) & _near(xyz, ids == 0, 2.5))
    return ~(body | ((counts >= _FEWEST_IN_FRAGMENT) & _near(xyz, body, 0.3)))


def _near(xyz: np.ndarray, part: np.ndarray, diagonals: float) -> np.ndarray:
    low, high = bounds(xyz[part])
    outside = xyz - xyz.clip(low, high)
    return np.einsum("ij,ij->i", outside, outside) <= diagonals**2 * np.square(high - low).sum()


def view_axes(sight: np.ndarray) -> np.ndarray:
    """(3, 3) rows for one who looks along `sight`: ahead, left and up."""
    ahead = normalise(sight)
    level = np.hypot(ahead[0], ahead[1])
    x, y = ahead[:2] / level if level else (1.0, 0.0)
    return np.array([ahead, [-y, x, 0], [-ahead[2] * x, -ahead[2] * y, level]])


log = logging.getLogger("pointwright")

_LARGEST_OBJECT_METRES = 20.0


def to_partial_cloud(
    cloud: PointCloud, sensor: np.ndarray, coordinates: Coordinates | None = None
) -> PartialCloud:
    """Return a cloud's usable points in metres with z up. `sensor` is in its own coordinates."""
    return join_frames([cloud], sensor, coordinates or Coordinates()).seen


class ScanFrames(NamedTuple):
    """The usable points of a scan and of its earlier frames, and the way back to the scan."""

    seen: PartialCloud
    """In metres with z up. The latest frame's points come first."""
    scan: PointCloud
    """The latest frame."""
    rows: np.ndarray | slice
    """Its usable rows."""
    coordinates: Coordinates
    metres_per_unit: np.ndarray

    def corners_in_metres(self, corners: np.ndarray) -> np.ndarray:
        """Return the lowest and highest corner of a (2, 3) box in the scan's own coordinates."""
        return np.sort(self.coordinates.to_z_up(corners) * self.metres_per_unit, axis=0)

    def in_scan(self, xyz: np.ndarray) -> np.ndarray:
        """Return (..., 3) points of `seen`'s frame in the scan's own axes and units."""
        return self.coordinates.from_z_up(xyz / self.metres_per_unit)

    def spread_mask(self, mask: np.ndarray) -> np.ndarray:
        """Return the scan's mask for `seen`. An earlier point goes with the nearest latest one."""
        if np.shape(mask) != (len(self.scan),):
            raise DataError(f"{self.scan.name}: a mask needs one value a point")
        xyz, latest = self.seen.xyz, np.asarray(mask, bool)[self.rows]
        if len(latest) == len(xyz):
            return latest
        nearest = k_nearest(xyz[: len(latest)], xyz[len(latest) :], 1)[1][:, 0]
        return np.concatenate([latest, latest[nearest]])


def join_frames(
    clouds: Sequence[PointCloud],
    sensor: ArrayLike,
    coordinates: Coordinates,
    known_ids: Collection[int] = (),
) -> ScanFrames:
    """Join frames that are in the same coordinates and come oldest first.

    Rows without a position, withheld points and LAS noise not in `known_ids` are left out.
    """
    metres = coordinates.metres_per_unit(clouds[-1])
    place = coordinates.to_z_up(np.asarray(sensor, float)) * metres
    rows = [find_usable_rows(cloud, known_ids) for cloud in clouds]
    sightings = []
    for cloud, own in zip(clouds, rows, strict=True):
        xyz = cloud.xyz[own]
        if not len(xyz):
            kind = " that have a position and are not withheld or noise" if len(cloud) else ""
            raise DataError(f"{cloud.name} has no points{kind}")
        coordinates.refuse_degrees(cloud, xyz)
        sightings.append(
            PartialCloud.of(coordinates.to_z_up(xyz) * metres, place, _intensity(cloud, own))
        )
    latest, *earlier = sightings[::-1]
    seen = latest.after(earlier) if earlier else latest
    return ScanFrames(seen, clouds[-1], rows[-1], coordinates, metres)


def _intensity(cloud: PointCloud, rows: np.ndarray | slice) -> np.ndarray | None:
    """Return the intensity of these rows from 0 to 1, if the cloud has any."""
    raw = cloud.intensity
    if raw is None:
        return None
    intensity = np.nan_to_num(raw[rows].astype(float), posinf=0).clip(0)
    # No format records the scale: it is that of a share, of one byte or of two.
    peak = intensity.max()
    return intensity / next((full for full in (1, 255, 65535) if peak <= full), peak)


def refuse_huge_object(name: str, xyz: np.ndarray) -> None:
    """Raise `DataError` if an object whose unit was only assumed is too large for metres."""
    size = np.linalg.norm(np.ptp(xyz, axis=0))
    if size > _LARGEST_OBJECT_METRES:
        raise DataError(
            f"{name}: read in metres, its object is {size:,.0f} m across; "
            "give --units mm or --units cm, or --units m if that is so"
        )


def drop_stale_frames(seen: PartialCloud) -> PartialCloud:
    """Without earlier frames that show the object somewhere else, and would smear it."""
    if not seen.age.any():
        return seen
    latest = seen.xyz[seen.age == 0]
    reach = np.linalg.norm(np.ptp(latest, axis=0)) * max(0.02, 1 / np.sqrt(len(latest)))
    overlapping = k_nearest(latest, seen.xyz, 1)[0][:, 0] <= reach
    in_step = np.bincount(seen.age, overlapping) >= 0.25 * np.bincount(seen.age)
    if not in_step.all():
        log.warning("An earlier frame does not lie on the latest one, so it is left out.")
    return seen.take(in_step[seen.age])

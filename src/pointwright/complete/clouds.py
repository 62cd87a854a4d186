"""From clouds as files hold them to a sighting in metres."""

import logging
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pointwright.cloud import PointCloud
from pointwright.complete.sighting import Sighting
from pointwright.errors import DataError
from pointwright.geometry.neighbours import k_nearest
from pointwright.io.units import Coordinates
from pointwright.valid import usable_rows

log = logging.getLogger("pointwright")

_LARGEST_OBJECT_METRES = 20.0


def sighting_of(
    cloud: PointCloud, sensor: np.ndarray, coordinates: Coordinates | None = None
) -> Sighting:
    """Return a cloud's usable points in metres with z up. `sensor` is in its own coordinates."""
    return read_frames([cloud], sensor, coordinates or Coordinates()).seen


class Frames(NamedTuple):
    """The usable points of a scan and of its earlier frames, and the way back to the scan."""

    seen: Sighting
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


def read_frames(
    clouds: Sequence[PointCloud],
    sensor: ArrayLike,
    coordinates: Coordinates,
    known_ids: Collection[int] = (),
) -> Frames:
    """Join frames that are in the same coordinates and come oldest first.

    Rows without a position, withheld points and LAS noise not in `known_ids` are left out.
    """
    metres = coordinates.metres_per_unit(clouds[-1])
    place = coordinates.to_z_up(np.asarray(sensor, float)) * metres
    rows = [usable_rows(cloud, known_ids) for cloud in clouds]
    sightings = []
    for cloud, own in zip(clouds, rows, strict=True):
        xyz = cloud.xyz[own]
        if not len(xyz):
            kind = " that have a position and are not withheld or noise" if len(cloud) else ""
            raise DataError(f"{cloud.name} has no points{kind}")
        coordinates.refuse_degrees(cloud, xyz)
        sightings.append(
            Sighting.of(coordinates.to_z_up(xyz) * metres, place, _intensity(cloud, own))
        )
    latest, *earlier = sightings[::-1]
    seen = latest.after(earlier) if earlier else latest
    return Frames(seen, clouds[-1], rows[-1], coordinates, metres)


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


def without_stale_frames(seen: Sighting) -> Sighting:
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

"""From clouds as files hold them to a sighting in metres."""

import logging
from collections.abc import Sequence

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.sighting import Sighting
from pointwright.errors import DataError
from pointwright.geometry.located import located_rows
from pointwright.geometry.neighbours import k_nearest
from pointwright.io.units import metres_per_unit

log = logging.getLogger("pointwright")


def sighting_of(cloud: PointCloud, sensor: np.ndarray, units: str | None = None) -> Sighting:
    """The rows that have a position. The (3,) `sensor` is in the cloud's own units."""
    rows, intensity = located_rows(cloud.xyz), cloud.intensity
    xyz, metres = cloud.xyz[rows], metres_per_unit(cloud, units)
    if not len(xyz):
        raise DataError(f"{cloud.name} has no points" + " with a position" * bool(len(cloud)))
    if intensity is not None:
        intensity = np.nan_to_num(intensity[rows].astype(float), posinf=0).clip(0)
        # No format records the scale: it is that of a share, of one byte or of two.
        peak = intensity.max()
        intensity /= next((full for full in (1, 255, 65535) if peak <= full), peak)
    return Sighting.of(xyz * metres, sensor * metres, intensity)


def frames_of(clouds: Sequence[PointCloud], sensor: Sequence[float], units: str | None) -> Sighting:
    """One sighting of frames in the same coordinates, which come oldest first."""
    latest, *earlier = (sighting_of(cloud, np.array(sensor), units) for cloud in clouds[::-1])
    return latest.after(earlier) if earlier else latest


def marked(seen: Sighting, mask: np.ndarray, cloud: PointCloud) -> np.ndarray:
    """The mask for all frames. An earlier point goes with the nearest of the latest frame."""
    if np.shape(mask) != (len(cloud),):
        raise DataError(f"{cloud.name}: a mask needs one value a point")
    latest = np.asarray(mask, bool)[located_rows(cloud.xyz)]
    if len(latest) == len(seen.xyz):
        return latest
    nearest = k_nearest(seen.xyz[: len(latest)], seen.xyz[len(latest) :], 1)[1][:, 0]
    return np.concatenate([latest, latest[nearest]])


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

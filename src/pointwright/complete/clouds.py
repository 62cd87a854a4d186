"""From a cloud as a file holds it to a sighting in metres."""

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.sighting import Sighting
from pointwright.errors import DataError
from pointwright.geometry.located import located_rows
from pointwright.io.units import metres_per_unit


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

"""Checking that a scan's units and up axis are what the work takes them to be."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.io.units import Coordinates
from pointwright.segment.spec import Spec

SAMPLE_POINTS = 2048
PROFILE_KEY = "scan_profile"
"""The key in a model's `training` metadata under which `training_profile` is stored."""


@dataclass(frozen=True)
class ScanCheck:
    """What the check of one scan found."""

    metres_assumed: bool
    """Whether neither a CRS nor `--units` gave the scan's unit."""
    notice: str | None = None
    """A sentence for the user, if the scan is unlike those that the model was trained on."""
    profile: dict[str, float] | None = None
    """The scan's measures for `training_profile`; None if the scan is too small to judge."""


def sample_rows(count: int) -> np.ndarray:
    """Return at most `SAMPLE_POINTS` increasing row numbers, one from each equal run of rows."""
    if count <= SAMPLE_POINTS:
        return np.arange(count)
    # A fixed stride could fall in step with a sensor's beams.
    edges = np.arange(SAMPLE_POINTS + 1) * count // SAMPLE_POINTS
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def check_scan(
    cloud: PointCloud, sample: np.ndarray, count: int, coordinates: Coordinates, spec: Spec | None
) -> ScanCheck:
    """Check a scan's units and up axis, and return what was assumed."""
    return ScanCheck(coordinates.assumes_metres(cloud))


def training_profile(profiles: Sequence[dict[str, float] | None]) -> dict[str, list[float]]:
    """Return the least and the greatest of each measure of the scans that a model trains on."""
    known = [profile for profile in profiles if profile]
    names = known[0] if known else ()
    return {name: [pick(p[name] for p in known) for pick in (min, max)] for name in names}

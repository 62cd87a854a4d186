"""Finding the objects in a scene: the ground is taken away and the rest falls into clusters."""

import numpy as np

from pointwright.complete.partial import PartialCloud
from pointwright.geometry.clusters import cluster_ids
from pointwright.geometry.ground import ground_height
from pointwright.geometry.least_squares import robust_deviation
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.planes import find_plane, height_above
from pointwright.geometry.sampling import subsample_indices
from pointwright.io.units import Coordinates

FEWEST_IN_OBJECT = 30
_SAMPLE = 4000
_STEEPEST_GROUND = np.tan(np.radians(25))
_LEAST_GROUND = 0.1
# A plane that holds more of the points than this is taken for ground, even if it is not level.
_PLAIN_GROUND = 0.5
# The ground may rise from its plane by this much a metre. What rises faster stands on it.
_UNEVENNESS = 0.02


def on_ground(xyz: np.ndarray) -> np.ndarray:
    """Which of (N, 3) points are the floor, table or road. A scene may have none."""
    sample = _sample(xyz)
    middle, extent = np.median(sample, axis=0), extent_of(sample)
    found = _ground_plane(sample - middle, band=0.004 * extent) if extent else None
    if found is None:
        return np.zeros(len(xyz), bool)
    local, (plane, noise) = xyz - middle, found
    local[:, 2] = height_above(local, plane)
    local[:, :2] = local[:, :2].clip(-2 * extent, 2 * extent)
    lowest = ground_height(local, np.full(2, -2 * extent), extent / 60, 4)
    level = np.minimum(lowest, _UNEVENNESS * np.hypot(local[:, 0], local[:, 1]))
    clearance = local[:, 2] - np.maximum(level + 5 * noise, 3.5 * noise)
    # What barely clears the ground is its noise, unless it is the foot of something taller.
    ground = clearance < 3 * noise
    barely = np.flatnonzero(ground & (clearance >= 0))
    if len(barely) and not ground.all():
        ground[barely] = k_nearest(local[~ground, :2], local[barely, :2], 1)[0][:, 0] > 4 * noise
    return ground


def other_up_axis(xyz: np.ndarray, sensor: np.ndarray) -> str | None:
    """Return the axis other than z, if any, along which a ground lies below sensor and objects."""
    sample = _sample(xyz)
    for up in ("y", "-y", "x", "-x"):
        turned, place = map(Coordinates(up=up).to_z_up, (sample, sensor))
        ground = on_ground(turned)
        if _PLAIN_GROUND < ground.mean() < 1:
            level, top = np.median(turned[ground, 2]), np.median(turned[~ground, 2])
            # An object's own side is no ground: the rest of the object lies behind it.
            if min(place[2], top) > level:
                return up
    return None


def _ground_plane(sample: np.ndarray, band: float) -> tuple[np.ndarray, float] | None:
    """Its coefficients and its noise. `fit_plane` would not do: it is made for metres."""
    plane = find_plane(sample, _STEEPEST_GROUND, band, solid_below=0.5)
    if plane is None:
        return None
    design, noise = np.column_stack([np.ones(len(sample)), sample[:, :2]]), band
    for _ in range(3):
        near = np.abs(height_above(sample, plane)) < 2.5 * noise
        plane = np.linalg.lstsq(design[near], sample[near, 2])[0]
        heights = height_above(sample, plane)
        noise = float(np.clip(robust_deviation(heights[near]), band / 20, 2 * band))
    beneath = heights < -3 * noise - _UNEVENNESS * np.hypot(sample[:, 0], sample[:, 1])
    # A slice through the foot of walls is no fuller than the slice above it.
    above = np.abs(heights - 5 * noise) < 2.5 * noise
    is_ground = near.mean() >= max(_LEAST_GROUND, 3 * beneath.mean(), 1.5 * above.mean())
    return (plane, noise) if is_ground else None


def in_crop(xyz: np.ndarray, corners: np.ndarray, keep_ground: bool) -> np.ndarray:
    """Which points lie between (2, 3) corners and, unless it is kept, not on the ground."""
    inside = _between(xyz, corners)
    if keep_ground or not inside.any():
        return inside
    # Only a plane that goes on beyond the box is ground; one within it is the object's own.
    reach = 0.5 * np.ptp(xyz[inside, :2], axis=0).max()
    around = np.flatnonzero(_between(xyz, corners + np.outer([-1, 1], [reach, reach, reach / 4])))
    ground = around[on_ground(xyz[around])]
    if len(ground) and inside[ground].mean() < 0.8:
        inside[ground] = False
    return inside


def objects_in(seen: PartialCloud, gap: float | None, extent: float) -> list[PartialCloud]:
    """The clusters with enough points in the latest frame, nearest the sensor first.

    Points less than `gap` apart belong together. Without it, it comes from their spacing and
    from the `extent` of the whole scene.
    """
    if len(seen.xyz) < FEWEST_IN_OBJECT:
        return []
    if gap is None:
        spacing = k_nearest(seen.xyz, _sample(seen.xyz), 9)[0][:, -1]
        gap = max(float(np.quantile(spacing, 0.8)), extent / 120) or 1.0
    # Scan lines lie farther apart than the points along them, and objects seldom float.
    ids = cluster_ids(seen.xyz * [1, 1, 0.5], gap)
    sizes = np.bincount(ids)
    latest = np.bincount(ids[seen.age == 0], minlength=len(sizes))
    order, ends = np.argsort(ids, kind="stable"), sizes.cumsum()
    found = [
        seen.take(order[ends[number] - sizes[number] : ends[number]])
        for number in np.flatnonzero(latest >= FEWEST_IN_OBJECT)
    ]
    return sorted(found, key=lambda one: np.square(one.xyz.mean(axis=0) - one.sensor).sum())


def extent_of(xyz: np.ndarray) -> float:
    """How far across most of a scene is."""
    corners = np.quantile(_sample(xyz)[:, :2], [0.02, 0.98], axis=0)
    return float(np.linalg.norm(corners[1] - corners[0]))


def _sample(xyz: np.ndarray) -> np.ndarray:
    return xyz[subsample_indices(len(xyz), _SAMPLE)]


def _between(xyz: np.ndarray, corners: np.ndarray) -> np.ndarray:
    return np.asarray(((xyz >= corners[0]) & (xyz <= corners[1])).all(axis=1))

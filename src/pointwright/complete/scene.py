"""Finding the objects in a scene, by removing the ground and clustering the other points."""

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.partial import PartialCloud
from pointwright.geometry.clusters import cluster_ids
from pointwright.geometry.ground import ground_height
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.planes import GROUND_UNEVENNESS, find_ground_by_noise, height_above
from pointwright.geometry.sampling import is_inside_box, random_subsample
from pointwright.io.units import Coordinates

CAMERA_UP = "-y"  # In a camera's optical frame, y points down.

_MIN_OBJECT_POINTS = 30
_SAMPLE_POINTS = 4000
# A plane that holds more of the points than this is taken for ground, even if it is not level.
_MIN_SIDEWAYS_GROUND_SHARE = 0.5
# A plane with more than this share of its points inside a crop box is part of the object.
_MAX_GROUND_IN_CROP = 0.8
# Lengths relative to the scene's extent: the RANSAC band, the grid's cell and the least gap.
_GROUND_BAND = 0.004
_GROUND_CELLS_ACROSS = 60
_GAPS_ACROSS = 120


def find_ground(xyz: np.ndarray) -> np.ndarray:
    """Return an (N,) mask of the points on the floor, table or road. A scene may have none.

    A plane is fitted by RANSAC, and a grid of lowest points then follows the ground's unevenness.
    Every length comes from the scene's extent and noise, so any unit works.
    """
    sample = random_subsample(xyz, _SAMPLE_POINTS)
    middle, extent = np.median(sample, axis=0), measure_extent(sample)
    found = find_ground_by_noise(sample - middle, _GROUND_BAND * extent) if extent else None
    if found is None:
        return np.zeros(len(xyz), bool)
    local, (plane, noise) = xyz - middle, found
    local[:, 2] = height_above(local, plane)
    local[:, :2] = local[:, :2].clip(-2 * extent, 2 * extent)
    lowest = ground_height(local, np.full(2, -2 * extent), extent / _GROUND_CELLS_ACROSS, 4)
    level = np.minimum(lowest, GROUND_UNEVENNESS * np.hypot(local[:, 0], local[:, 1]))
    clearance = local[:, 2] - np.maximum(level + 5 * noise, 3.5 * noise)
    # A point just above the ground is noise, unless it is at the foot of something taller.
    ground = clearance < 3 * noise
    unsure = np.flatnonzero(ground & (clearance >= 0))
    if len(unsure) and not ground.all():
        ground[unsure] = k_nearest(local[~ground, :2], local[unsure, :2], 1)[0][:, 0] > 4 * noise
    return ground


def find_other_up_axis(xyz: np.ndarray, sensor: np.ndarray) -> str | None:
    """Return the axis other than z, if any, along which a ground lies below sensor and objects."""
    sample = random_subsample(xyz, _SAMPLE_POINTS)
    for up in ("y", "-y", "x", "-x"):
        upright, position = map(Coordinates(up=up).to_z_up, (sample, sensor))
        ground = find_ground(upright)
        if _MIN_SIDEWAYS_GROUND_SHARE < ground.mean() < 1:
            level, top = np.median(upright[ground, 2]), np.median(upright[~ground, 2])
            # An object's own side is no ground: the rest of the object lies behind it.
            if min(position[2], top) > level:
                return up
    return None


def has_camera_axes(scan: PointCloud, partial: PartialCloud) -> bool:
    """Return whether a scene is a depth camera's image, with z ahead and ground below on y."""
    is_image = scan.pcd_header is not None and scan.pcd_header.height > 1
    xyz, sensor = partial.xyz, partial.sensor
    if not is_image or (xyz[:, 2] <= sensor[2]).any():
        return False
    return not find_ground(xyz).any() and find_other_up_axis(xyz, sensor) == CAMERA_UP


def crop_object(xyz: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return an (N,) mask of the points between (2, 3) corners that are not on the ground."""
    inside = is_inside_box(xyz, corners)
    if not inside.any():
        return inside
    # Only a plane that goes on beyond the box is ground. One within it is the object's own.
    margin = 0.5 * np.ptp(xyz[inside, :2], axis=0).max()
    wider = corners + np.outer([-1, 1], [margin, margin, margin / 4])
    around = np.flatnonzero(is_inside_box(xyz, wider))
    ground = around[find_ground(xyz[around])]
    if len(ground) and inside[ground].mean() < _MAX_GROUND_IN_CROP:
        inside[ground] = False
    return inside


def split_objects(partial: PartialCloud, gap: float | None, extent: float) -> list[PartialCloud]:
    """Return the clusters that have enough points in the latest frame, nearest the sensor first.

    Points less than `gap` apart belong together. The default gap comes from the points' spacing
    and from the `extent` of the whole scene.
    """
    xyz = partial.xyz
    if len(xyz) < _MIN_OBJECT_POINTS:
        return []
    if gap is None:
        spacing = k_nearest(xyz, random_subsample(xyz, _SAMPLE_POINTS), 9)[0][:, -1]
        gap = max(float(np.quantile(spacing, 0.8)), extent / _GAPS_ACROSS) or 1.0
    # Height counts half: scan lines lie farther apart than their points, and objects seldom float.
    ids = cluster_ids(xyz * [1, 1, 0.5], gap)
    sizes = np.bincount(ids)
    latest_sizes = np.bincount(ids[partial.age == 0], minlength=len(sizes))
    order, ends = np.argsort(ids, kind="stable"), sizes.cumsum()
    objects = [
        partial.take(order[ends[cluster] - sizes[cluster] : ends[cluster]])
        for cluster in np.flatnonzero(latest_sizes >= _MIN_OBJECT_POINTS)
    ]
    return sorted(objects, key=lambda one: np.square(one.xyz.mean(axis=0) - one.sensor).sum())


def measure_extent(xyz: np.ndarray) -> float:
    """Return the diagonal of a scene in x and y, between the 2nd and 98th percentiles."""
    corners = np.quantile(random_subsample(xyz, _SAMPLE_POINTS)[:, :2], [0.02, 0.98], axis=0)
    return float(np.linalg.norm(corners[1] - corners[0]))

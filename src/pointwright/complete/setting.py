"""The setting of a scan: its scale, which way is up, and which points stand above the ground."""

from typing import NamedTuple

import numpy as np

from pointwright.complete.ground import find_ground
from pointwright.complete.partial import ScanFrames
from pointwright.complete.tables import TableTop, find_support, is_optical_frame
from pointwright.geometry.boxes import bounds
from pointwright.geometry.sampling import is_inside_box, random_subsample

# Half of a room's points lie within this many metres of their middle. A street's do not.
_MAX_ROOM_RADIUS = 4.0
# A scan without a unit is in millimetres if that radius is above this, and its sensor is near.
_MIN_MILLIMETRE_RADIUS = 50.0
_MAX_SENSOR_RADII = 30.0
# A plane with more than this share of its points inside a crop box is part of the object.
_MAX_GROUND_IN_CROP = 0.8
_MIN_VIEW_WIDTH = 0.75  # At a distance of 1, so about 40 degrees.
_MIN_VIEW_FILL = 0.8


class Setting(NamedTuple):
    """A scan with its table, floor or ground, if it has one."""

    frames: ScanFrames
    """Levelled, if a table or floor was found."""
    rows: np.ndarray
    """Those of `frames.partial` that are used."""
    standing: np.ndarray
    """Those of `rows` that are not of the ground or a wall."""
    metre: float
    """The likely length of a metre in the points' unit."""
    support: TableTop | None = None
    """A room's table or floor."""
    is_outdoors: bool = False
    ground: np.ndarray | None = None
    """Outdoors, (N, 3) the points of the ground."""


def find_setting(frames: ScanFrames, rows: np.ndarray, is_scene: bool) -> Setting | None:
    """Return the setting of these rows. Unless `is_scene`, it is None without things on a table."""
    xyz = _take(frames, rows)
    metre, is_outdoors = measure_scale(frames, xyz)
    if is_outdoors and not is_scene:
        return None
    is_ground = find_ground(xyz) if is_outdoors else np.zeros(len(xyz), bool)
    support = None
    if not is_ground.any():
        support = find_support(xyz, frames.partial.sensor, metre, frames.is_up_known)
    if not (is_scene or (support and support.carries_things)):
        return None
    if support:
        frames = frames.level(support.levelling)
        xyz = _take(frames, rows)
        if not is_outdoors:
            return Setting(frames, rows, rows[support.find_raised(xyz)], metre, support)
        is_ground = find_ground(xyz)
    ground = xyz.compress(is_ground, axis=0) if is_ground.any() else None
    return Setting(frames, rows, rows[~is_ground], metre, None, is_outdoors, ground)


def find_crop_setting(frames: ScanFrames, rows: np.ndarray) -> Setting | None:
    """Return the setting of one object's rows, if a table or ground goes on beyond them."""
    xyz = frames.partial.xyz
    corners = bounds(xyz[rows])
    margin = 0.5 * np.ptp(corners, axis=0).max()
    around = xyz[is_inside_box(xyz, corners + np.array([[-margin], [margin]]))]
    metre, _ = measure_scale(frames, xyz)
    support = find_support(around, frames.partial.sensor, metre, frames.is_up_known)
    if support is None:
        return None
    frames = frames.level(support.levelling)
    inside = _take(frames, rows)
    within, in_all = (
        np.count_nonzero(np.abs(support.measure_heights(part)) < 0.2 * support.spacing)
        for part in (inside, around @ support.levelling.T)
    )
    if within > _MAX_GROUND_IN_CROP * in_all:
        return None
    return Setting(frames, rows, rows[support.find_raised(inside)], metre, support)


def fills_camera_view(xyz: np.ndarray, sensor: np.ndarray) -> bool:
    """Return whether (N, 3) points in a camera's frame are its whole image, and no cut-out."""
    rays = random_subsample(xyz, 4000) - sensor
    if not is_optical_frame(rays):
        return False
    rays = rays[rays[:, 2] > 0]
    image = rays[:, :2] / rays[:, 2:]
    is_filled = np.histogramdd(image, bins=12)[0] > 0
    return bool(np.ptp(image[:, 0]) > _MIN_VIEW_WIDTH and is_filled.mean() > _MIN_VIEW_FILL)


def measure_scale(frames: ScanFrames, xyz: np.ndarray) -> tuple[float, bool]:
    """Return the likely length of a metre in the points' unit, and whether they exceed a room."""
    sample = random_subsample(xyz, 500)
    middle = np.median(sample, axis=0)
    radius = float(np.median(np.linalg.norm(sample - middle, axis=1)))
    is_near = np.linalg.norm(frames.partial.sensor - middle) < _MAX_SENSOR_RADII * radius
    may_be_small = is_near and frames.coordinates.assumes_metres(frames.scan)
    is_small = may_be_small and radius > _MIN_MILLIMETRE_RADIUS and not frames.scan.is_las
    metre = 1000.0 if is_small else 1.0
    return metre, radius > _MAX_ROOM_RADIUS * metre


def _take(frames: ScanFrames, rows: np.ndarray) -> np.ndarray:
    xyz = frames.partial.xyz
    return xyz if len(rows) == len(xyz) else xyz.take(rows, axis=0)

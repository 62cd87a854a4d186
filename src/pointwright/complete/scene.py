"""Finding the objects of a scan: whether it is a scene, which way is up, and what stands on what."""

from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.ground import (
    cluster_objects,
    find_floor_heights,
    find_ground,
    measure_extent,
)
from pointwright.complete.options import CompleteOptions
from pointwright.complete.partial import PartialCloud, ScanFrames, Surroundings
from pointwright.complete.piles import (
    MIN_OBJECT_POINTS,
    Group,
    find_carriers,
    group_rows,
    split_pile,
)
from pointwright.complete.tables import Support, find_support, is_optical_frame
from pointwright.complete.viewpoint import MAX_LAYERED_SHARE, measure_layering
from pointwright.errors import DataError
from pointwright.geometry.boxes import bounds
from pointwright.geometry.sampling import is_inside_box, random_subsample

# Half of the points of a room lie within this many metres of their middle; those of a street do not.
_MAX_ROOM_RADIUS = 4.0
# A scan without a unit is in millimetres if that radius is above this, and its sensor is near.
_MIN_MILLIMETRE_RADIUS = 50.0
_MAX_SENSOR_RADII = 30.0
# A plane with more than this share of its points inside a crop box is part of the object.
_MAX_GROUND_IN_CROP = 0.8
_MIN_LONE_SHARE = 0.85  # Furniture with this share of what stands on the floor is alone.
_FURNITURE_GAP_M = 0.12
_MAX_LAYERED_OUTDOORS = 0.45  # A LiDAR sees through windows and leaves.
_FEWEST_CROPPED = 5  # Fewer points above a table are its noise.
_NO_RAYS = np.empty((0, 3))


class FoundObject(NamedTuple):
    """The points of one object, with what is around it."""

    partial: PartialCloud
    group: Group
    ground: float | None = None
    """The height of the table or ground beneath it, and beneath what it may lie on."""


class Scene(NamedTuple):
    """The objects of a scan, nearest the sensor first."""

    frames: ScanFrames
    """Levelled, if a table or floor was found."""
    objects: list[FoundObject]
    support: Support | None = None
    is_lone: bool = False
    """Whether the scan was taken as one object."""

    @property
    def table(self) -> np.ndarray | None:
        """(3,) a point in the middle of the level table or floor."""
        return None if self.support is None else self.support.centre


def read_instances(cloud: PointCloud, instances: str | np.ndarray) -> np.ndarray:
    """Return the (N,) int64 numbers of a user's masks, from a field's name or an array."""
    values = cloud.field(instances) if isinstance(instances, str) else np.asarray(instances)
    if values is None:
        fields = ", ".join(cloud.fields) or "none"
        raise DataError(f"{cloud.name} has no field '{instances}'; its fields are: {fields}")
    if values.shape != (len(cloud),) or values.dtype.kind not in "biuf":
        raise DataError(f"{cloud.name}: `instances=` needs one number a point")
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, posinf=0, neginf=0)
        if (values != np.rint(values)).any():
            raise DataError(f"{cloud.name}: `instances=` needs whole numbers")
    return values.astype(np.int64)


def find_objects(
    frames: ScanFrames,
    options: CompleteOptions,
    mask: np.ndarray | None = None,
    instances: np.ndarray | None = None,
) -> Scene:
    """Return the objects of a scan: all that stand on its table or ground, or itself as one.

    `mask` says which of the frames' points belong to objects, and `instances` to which.
    """
    if options.one_object and options.crop is None:
        return _take_as_one(frames)
    rows = np.arange(len(frames.partial.xyz))
    if options.crop is not None:
        rows = rows[is_inside_box(frames.partial.xyz, frames.convert_box(options.corners))]
        if not len(rows):
            raise DataError(f"{frames.scan.name} has no point inside the crop box")
        if not options.scene:
            return _crop_object(frames, rows)
    xyz = frames.partial.xyz if options.crop is None else frames.partial.xyz[rows]
    metre, is_wide = _measure_scale(frames, xyz)
    if is_wide and not options.scene:
        return _take_as_one(frames)
    ground = find_ground(xyz) if is_wide else None
    support = None
    if ground is None or not ground.any():
        support = find_support(xyz, frames.partial.sensor, metre, frames.is_up_known)
    if not options.scene and not (support and support.carries_things):
        return _take_as_one(frames)
    as_given = frames
    if support:
        frames = frames.level(support.levelling)
        xyz = frames.partial.xyz if options.crop is None else frames.partial.xyz[rows]
    if support and is_wide:
        ground, support = find_ground(xyz), None

    if support:
        standing = rows[support.find_raised(xyz)]
    else:
        standing = rows if ground is None else rows[~ground]
    gap = None if options.gap is None else options.gap * frames.metres_per_unit[0]
    if support and support.carries_furniture and not options.scene:
        gap = _FURNITURE_GAP_M * metre
    chosen = standing if mask is None else _choose_masked(rows[mask[rows]], standing, support)
    has_rays = is_wide or _has_usable_sensor(frames, chosen, support)

    groups = None
    if instances is not None:
        groups = _group_instances(frames, instances, rows, standing, support)
    elif support and has_rays and gap is None and not support.carries_furniture:
        groups = split_pile(frames, chosen, support, keep_all=mask is not None)
    if groups is None:
        groups = _cluster(
            frames, chosen, gap, measure_extent(xyz), None if mask is not None else support
        )
    sizes = [len(group.rows) for group in groups]
    is_lone = bool(support and support.carries_furniture and not options.scene)
    if is_lone := is_lone and max(sizes, default=0) > _MIN_LONE_SHARE * sum(sizes):
        groups = [groups[int(np.argmax(sizes))]]
    if not groups and not options.scene:
        return _take_as_one(as_given)
    ground_xyz = None if ground is None or not ground.any() else xyz[ground]
    objects = _surround(frames, groups, support, ground_xyz, has_rays, is_wide)
    return Scene(frames, objects, support, is_lone)


def _take_as_one(frames: ScanFrames, rows: np.ndarray | None = None) -> Scene:
    partial = frames.partial if rows is None else frames.partial.take(rows)
    if not (partial.age == 0).any():
        raise DataError(f"{frames.scan.name} has no point of an object inside the crop box")
    if (partial.xyz == partial.xyz[0]).all():
        raise DataError(f"{frames.scan.name} shows a single point, which gives no size to complete")
    group = Group(np.arange(len(partial.xyz)) if rows is None else rows)
    return Scene(frames, [FoundObject(partial, group)], is_lone=True)


def _measure_scale(frames: ScanFrames, xyz: np.ndarray) -> tuple[float, bool]:
    """Return the likely length of a metre in the points' unit, and whether they exceed a room."""
    sample = random_subsample(xyz, 500)
    middle = np.median(sample, axis=0)
    radius = float(np.median(np.linalg.norm(sample - middle, axis=1)))
    is_near = np.linalg.norm(frames.partial.sensor - middle) < _MAX_SENSOR_RADII * radius
    may_be_small = is_near and frames.coordinates.assumes_metres(frames.scan)
    is_small = may_be_small and radius > _MIN_MILLIMETRE_RADIUS and not frames.scan.is_las
    metre = 1000.0 if is_small else 1.0
    return metre, radius > _MAX_ROOM_RADIUS * metre


def _crop_object(frames: ScanFrames, rows: np.ndarray) -> Scene:
    """Return these rows as one object, without a table or ground that goes on beyond them."""
    xyz = frames.partial.xyz
    corners = bounds(xyz[rows])
    margin = 0.5 * np.ptp(corners, axis=0).max()
    around = xyz[is_inside_box(xyz, corners + np.array([[-margin], [margin]]))]
    metre, _ = _measure_scale(frames, xyz)
    support = find_support(around, frames.partial.sensor, metre, frames.is_up_known)
    if support is None:
        return _take_as_one(frames, rows)
    level = frames.level(support.levelling)
    on_support = [
        np.count_nonzero(np.abs(support.measure_heights(part)) < 0.2 * support.spacing)
        for part in (level.partial.xyz[rows], around @ support.levelling.T)
    ]
    if on_support[0] > _MAX_GROUND_IN_CROP * on_support[1]:
        return _take_as_one(frames, rows)
    rows = rows[support.find_raised(level.partial.xyz[rows])]
    if np.count_nonzero(rows < frames.latest_count) < _FEWEST_CROPPED:
        raise DataError(f"{frames.scan.name} has no point of an object inside the crop box")
    has_rays = _has_usable_sensor(level, rows, support)
    return Scene(level, _surround(level, [Group(rows)], support, None, has_rays), support, True)


def _choose_masked(rows: np.ndarray, standing: np.ndarray, support: Support | None) -> np.ndarray:
    """Return the rows of a user's mask, less those of the table that it spills over onto."""
    if support is None:
        return rows
    raised = rows[np.isin(rows, standing, assume_unique=True, kind="table")]
    return raised if 2 * len(raised) > len(rows) else rows


def _group_instances(
    frames: ScanFrames,
    instances: np.ndarray,
    rows: np.ndarray,
    standing: np.ndarray,
    support: Support | None,
) -> list[Group]:
    """Return the user's masks, apart from one of the table itself and those without a size."""
    rows, groups = rows[instances[rows] > 0], []
    for own in group_rows(rows, np.unique(instances[rows], return_inverse=True)[1]):
        chosen = _choose_masked(own, standing, support)
        xyz = frames.partial.xyz[chosen[chosen < frames.latest_count]]
        if not len(xyz) or (xyz == xyz[0]).all():
            continue
        is_flat = support and len(chosen) == len(own) > 2 * len(support.find_raised(xyz))
        if not (support and is_flat and 2 * np.ptp(xyz, axis=0).max() > support.length):
            groups.append(Group(chosen, instance=int(instances[own[0]])))
    return groups


def _cluster(
    frames: ScanFrames, rows: np.ndarray, gap: float | None, extent: float, support: Support | None
) -> list[Group]:
    """Return the clusters that have enough points in the latest frame, and are on the support."""
    if len(rows) < MIN_OBJECT_POINTS:
        return []
    xyz = frames.partial.xyz
    return [
        Group(own)
        for own in group_rows(rows, cluster_objects(xyz[rows], gap, extent), MIN_OBJECT_POINTS)
        if np.count_nonzero(own < frames.latest_count) >= MIN_OBJECT_POINTS
        and (support is None or support.carries(xyz[own]))
    ]


def _has_usable_sensor(frames: ScanFrames, rows: np.ndarray, support: Support | None) -> bool:
    """Return whether the sensor is above the table, and the objects' rows are one view from it."""
    partial, rows = frames.partial, rows[rows < frames.latest_count]
    if not len(rows):
        return False
    xyz = partial.xyz[random_subsample(rows, 2000)]
    if support and partial.sensor[2] < support.centre[2] + support.spacing:
        return False
    return measure_layering(partial.sensor, frames.returns, xyz) < MAX_LAYERED_SHARE


def _surround(
    frames: ScanFrames,
    groups: list[Group],
    support: Support | None,
    ground: np.ndarray | None,
    has_rays: bool,
    is_wide: bool = False,
) -> list[FoundObject]:
    """Return each group with the rays around it and the level it stands on, nearest first."""
    if not groups:
        return []
    scene = frames.partial
    partials = [scene.take(group.rows) for group in groups]
    samples = [partial.xyz[:: len(partial.xyz) // 1000 + 1] for partial in partials]
    middles = np.array([xyz.mean(axis=0) for xyz in samples])
    levels = floors = np.full(len(groups), np.nan)
    if support:
        levels = middles[:, 2] - support.measure_heights(middles)
        floors = np.fmax(levels, find_carriers(samples, levels))
    elif ground is not None:
        levels = floors = find_floor_heights(ground, middles)
    # Without a table, a camera's image does not say which way is up.
    is_tilted = not (support or is_wide or frames.is_up_known) and is_optical_frame(
        middles - scene.sensor
    )

    objects = []
    for index in np.argsort(np.square(middles - scene.sensor).sum(axis=1), kind="stable"):
        partial, xyz, floor = partials[index], samples[index], floors[index]
        is_seen = has_rays
        if is_wide:
            is_seen = measure_layering(scene.sensor, frames.returns, xyz) < _MAX_LAYERED_OUTDOORS
        if not is_seen:  # A sensor inside the object is known to be unusable.
            partial = partial._replace(sensor=bounds(partial.xyz).mean(axis=0))
        lowest = None if np.isnan(floor) else min(float(floor), float(np.quantile(xyz[:, 2], 0.02)))
        if not is_tilted:
            around = Surroundings(frames.returns if is_seen else _NO_RAYS, lowest)
            partial = partial._replace(surroundings=around)
        level = None if lowest is None else min(float(levels[index]), lowest)
        objects.append(FoundObject(partial, groups[index], level))
    return objects

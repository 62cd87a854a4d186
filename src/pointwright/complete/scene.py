"""Finding the objects of a scan, and giving each the rays around it and the level it stands on."""

from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.ground import (
    cluster_objects,
    cluster_sweep,
    find_floor_heights,
    is_sweep,
    measure_extent,
)
from pointwright.complete.options import CompleteOptions
from pointwright.complete.partial import PartialCloud, ScanFrames, Surroundings
from pointwright.complete.piles import (
    MIN_OBJECT_POINTS,
    Group,
    find_carriers,
    group_rows,
    looks_like_several,
    split_pile,
)
from pointwright.complete.setting import (
    Setting,
    fills_camera_view,
    find_crop_setting,
    find_setting,
    measure_scale,
)
from pointwright.complete.shadows import join_shaded_pieces
from pointwright.complete.tables import is_optical_frame
from pointwright.complete.viewpoint import MAX_LAYERED_SHARE, guess_viewpoint, measure_layering
from pointwright.errors import DataError
from pointwright.geometry.boxes import bounds
from pointwright.geometry.sampling import is_inside_box, random_subsample

_MIN_LONE_SHARE = 0.85  # Furniture with this share of what stands on the floor is alone.
_FURNITURE_GAP_M = 0.12
_LOW_FURNITURE_M = 0.38  # A coffee table or a bin is higher, and few things on a table are.
_MAX_LAYERED_OUTDOORS = 0.45  # A LiDAR sees through windows and leaves.
_FEWEST_CROPPED = 5  # Fewer points above a table are its noise.
_NO_RAYS = np.empty((0, 3))
_SEVERAL = "it looks like several objects that touch; if it is one, give `one_object=True`"
_BARE = "it is flat like a table or floor, and nothing was found on it"
_WHOLE_VIEW = "it fills a camera's view, and no table with things on it was found there"
_NOT_SPLIT = "the scan is not one view, so objects that touch it would not be told from it"


class FoundObject(NamedTuple):
    """The points of one object, with what is around it."""

    partial: PartialCloud
    group: Group
    ground: float | None = None
    """The height of the table or ground beneath it, and beneath what it may lie on."""


class ObjectScene(NamedTuple):
    """The objects of a scan, nearest the sensor first."""

    frames: ScanFrames
    """Levelled, if a table or floor was found."""
    objects: list[FoundObject]
    is_lone: bool
    """Whether the scan was taken as one object."""
    table: np.ndarray | None = None
    """(3,) a point in the middle of the table or floor."""

    def find_object_ids(self) -> np.ndarray:
        """Return for each usable point of the latest frame the number of its object, or 0."""
        ids = np.zeros(len(self.frames.partial.xyz), np.uint16)
        for number, one in enumerate(self.objects, 1):
            ids[one.group.rows] = number
        return ids[: self.frames.latest_count]


def find_objects(
    frames: ScanFrames,
    options: CompleteOptions,
    mask: np.ndarray | None = None,
    instances: np.ndarray | None = None,
) -> ObjectScene:
    """Return the objects of a scan: all that stand on its table or ground, or itself as one.

    `mask` says which of the frames' points belong to objects, and `instances` to which.
    """
    rows = np.arange(len(frames.partial.xyz))
    if options.crop is not None:
        rows = rows[is_inside_box(frames.partial.xyz, frames.convert_box(options.corners))]
        if not len(rows):
            raise DataError(f"{frames.scan.name} has no point inside the crop box")
    if options.one_object or (options.crop is not None and not options.scene):
        setting = None if options.crop is None else find_crop_setting(frames, rows)
        return _take_as_one(frames, rows, setting, options.one_object)
    if (setting := find_setting(frames, rows, options.scene)) is None:
        is_whole_view = fills_camera_view(frames.returns, frames.partial.sensor)
        return _take_as_one(frames, rows, caveat=_WHOLE_VIEW if is_whole_view else None)

    chosen = setting.standing if mask is None else _clear_of_table(rows[mask[rows]], setting)
    has_rays = _has_usable_sensor(setting, chosen)
    gap = None if options.gap is None else options.gap * frames.metres_per_unit[0]
    if not options.scene and (furniture := _find_lone_furniture(setting)):
        return _build_scene(setting, [furniture], has_rays, is_lone=True)
    if instances is not None:
        groups = _group_instances(setting, chosen if mask is not None else rows, instances)
    else:
        groups = _split_objects(setting, chosen, gap, has_rays, keep_all=mask is not None)
    if not (groups or options.scene):
        return _take_as_one(frames, rows, caveat=_BARE)
    return _build_scene(setting, groups, has_rays, is_lone=False)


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


def _take_as_one(
    frames: ScanFrames,
    rows: np.ndarray,
    setting: Setting | None = None,
    is_told: bool = False,
    caveat: str | None = None,
) -> ObjectScene:
    """Return the rows as one object, less the table of `setting`. Unless told so, check that."""
    if setting:
        frames, rows = setting.frames, setting.standing
    partial = frames.partial if len(rows) == len(frames.partial.xyz) else frames.partial.take(rows)
    if np.count_nonzero(partial.age == 0) < (_FEWEST_CROPPED if setting else 1):
        raise DataError(f"{frames.scan.name} has no point of an object inside the crop box")
    if (partial.xyz == partial.xyz[0]).all():
        raise DataError(f"{frames.scan.name} shows a single point, which gives no size to complete")
    metre = measure_scale(frames, partial.xyz)[0]
    if not (is_told or caveat) and looks_like_several(frames, rows, metre):
        caveat = _SEVERAL
    group = Group(rows, caveat=caveat)
    if setting:
        return _build_scene(setting, [group], _has_usable_sensor(setting, rows), is_lone=True)
    return ObjectScene(frames, [FoundObject(partial, group)], is_lone=True)


def _find_lone_furniture(setting: Setting) -> Group | None:
    """Return the one tall thing that is nearly all that stands on a floor, if there is one."""
    frames, support, rows = setting.frames, setting.support, setting.standing
    if support is None or support.is_table or len(rows) < MIN_OBJECT_POINTS:
        return None
    if not (support.carries_furniture or _is_tall(setting, rows)):
        return None
    groups = _cluster_rows(setting, rows, _FURNITURE_GAP_M * setting.metre, keep_all=False)
    largest = max(groups, key=len, default=rows[:0])
    if not len(largest) > _MIN_LONE_SHARE * sum(map(len, groups)):
        return None
    return Group(
        largest, caveat=_SEVERAL if looks_like_several(frames, largest, setting.metre) else None
    )


def _is_tall(setting: Setting, rows: np.ndarray) -> bool:
    """Return whether a fifth of these rows lie higher above a floor than small things reach."""
    if setting.support is None:
        return False
    heights = setting.support.measure_heights(
        setting.frames.partial.xyz[rows[:: len(rows) // 500 + 1]]
    )
    return bool(np.quantile(heights, 0.8) > _LOW_FURNITURE_M * setting.metre)


def _clear_of_table(rows: np.ndarray, setting: Setting) -> np.ndarray:
    """Return the rows of a user's mask, less those of the table that it spills over onto."""
    if setting.support is None:
        return rows
    raised = rows[setting.support.find_raised(setting.frames.partial.xyz.take(rows, axis=0))]
    return raised if 2 * len(raised) > len(rows) else rows


def _group_instances(setting: Setting, rows: np.ndarray, instances: np.ndarray) -> list[Group]:
    """Return the user's masks, apart from one of the table itself and those without a size."""
    frames, support = setting.frames, setting.support
    rows, groups = rows[instances[rows] > 0], []
    for own in group_rows(rows, np.unique(instances[rows], return_inverse=True)[1]):
        chosen = _clear_of_table(own, setting)
        xyz = frames.partial.xyz.take(chosen[chosen < frames.latest_count], axis=0)
        size = np.ptp(bounds(xyz), axis=0).max() if len(xyz) else 0
        is_table = (
            support and 2 * size > support.length and 2 * len(support.find_raised(xyz)) < len(xyz)
        )
        if size and not is_table:
            groups.append(Group(chosen, instance=int(instances[own[0]])))
    return groups


def _split_objects(
    setting: Setting, rows: np.ndarray, gap: float | None, has_rays: bool, keep_all: bool
) -> list[Group]:
    """Return the objects among these rows: small things by their shapes, and else by their gaps."""
    if len(rows) < MIN_OBJECT_POINTS:
        return []
    frames, support = setting.frames, setting.support
    if support is None or gap is not None:
        return [Group(own) for own in _cluster_rows(setting, rows, gap, keep_all)]
    furniture = []
    if support.carries_furniture:
        clusters = _cluster_rows(setting, rows, _FURNITURE_GAP_M * setting.metre, keep_all)
        furniture = [Group(own) for own in clusters if _is_tall(setting, own)]
        small = [own for own in clusters if not _is_tall(setting, own)]
        if not small:
            return furniture
        rows = np.sort(np.concatenate(small))
    viewpoint: np.ndarray | None = frames.partial.sensor
    if not has_rays:
        viewpoint = guess_viewpoint(frames.returns, frames.partial.xyz[rows])
    groups = None if viewpoint is None else split_pile(frames, rows, support, viewpoint, keep_all)
    if groups is None:
        caveat = _NOT_SPLIT if viewpoint is None else None
        groups = [Group(own, caveat=caveat) for own in _cluster_rows(setting, rows, None, keep_all)]
    return furniture + groups


def _cluster_rows(
    setting: Setting, rows: np.ndarray, gap: float | None, keep_all: bool
) -> list[np.ndarray]:
    """Return the rows of each cluster. Unless `keep_all`, those beside a table are left out."""
    frames, support = setting.frames, setting.support
    xyz, sensor = frames.partial.xyz, frames.partial.sensor
    if gap is None and setting.is_outdoors and is_sweep(xyz, sensor):
        ids = cluster_sweep(xyz[rows] / setting.metre, sensor / setting.metre)
        rays, returns = ((one - sensor) / setting.metre for one in (xyz[rows], frames.returns))
        ids = join_shaded_pieces(rays, ids, returns)
    else:
        ids = cluster_objects(xyz[rows], gap, measure_extent(xyz[setting.rows]))
    return [
        own
        for own in group_rows(rows, ids, MIN_OBJECT_POINTS)
        if np.count_nonzero(own < frames.latest_count) >= MIN_OBJECT_POINTS
        and (keep_all or support is None or support.carries(xyz[own]))
    ]


def _has_usable_sensor(setting: Setting, rows: np.ndarray) -> bool:
    """Return whether the sensor is above the table, and the objects' rows are one view from it.

    Outdoors each object is checked on its own later.
    """
    frames, support = setting.frames, setting.support
    sensor, rows = frames.partial.sensor, rows[rows < frames.latest_count]
    if setting.is_outdoors or not len(rows):
        return setting.is_outdoors
    if support and sensor[2] < support.centre[2] + support.spacing:
        return False
    xyz = frames.returns[random_subsample(rows, 2000)]
    return measure_layering(sensor, frames.returns, xyz) < MAX_LAYERED_SHARE


def _build_scene(
    setting: Setting, groups: list[Group], has_rays: bool, is_lone: bool
) -> ObjectScene:
    """Give each group its `Surroundings`, and put the nearest first."""
    frames, support, sensor = setting.frames, setting.support, setting.frames.partial.sensor
    scene = ObjectScene(frames, [], is_lone, None if support is None else support.centre)
    if not groups:
        return scene
    xyz = frames.partial.xyz
    samples = [xyz[group.rows[:: len(group.rows) // 1000 + 1]] for group in groups]
    middles = np.array([sample.mean(axis=0) for sample in samples])
    levels = floors = np.full(len(groups), np.nan)
    if support:
        levels = middles[:, 2] - support.measure_heights(middles)
        floors = np.fmax(levels, find_carriers(samples, levels))
    elif setting.ground is not None:
        levels = floors = find_floor_heights(setting.ground, middles)
    # Without a table, a camera's image does not say which way is up.
    is_level = support or setting.is_outdoors or frames.is_up_known
    is_level = is_level or not is_optical_frame(middles - sensor)

    for index in np.argsort(np.square(middles - sensor).sum(axis=1), kind="stable"):
        partial, sample = frames.partial.take(groups[index].rows), samples[index]
        is_seen = has_rays and not (
            setting.is_outdoors
            and measure_layering(sensor, frames.returns, sample) > _MAX_LAYERED_OUTDOORS
        )
        if not is_seen:  # The network knows that a sensor inside the object is of no use.
            partial = partial._replace(sensor=bounds(partial.xyz).mean(axis=0))
        floor = ground = None
        if not np.isnan(floors[index]):
            floor = min(float(floors[index]), float(np.quantile(sample[:, 2], 0.02)))
            ground = min(float(levels[index]), floor)
        if is_level:
            around = Surroundings(frames.returns if is_seen else _NO_RAYS, floor)
            partial = partial._replace(surroundings=around)
        scene.objects.append(FoundObject(partial, groups[index], ground))
    return scene

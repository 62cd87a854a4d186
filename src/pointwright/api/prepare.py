"""Turning a recording into clean clouds."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.io import check_writable, refuse_overwrite, write
from pointwright.io.formats import MODULE_OF_SUFFIX, StrPath, check_place
from pointwright.sensor.motion.pose_files import write_poses
from pointwright.sensor.preparation import Options, Preparer
from pointwright.sensor.sources.opening import open_recording

log = logging.getLogger("pointwright")

_SWEEP_NAME = re.compile(r"\d{6,}\.ply")


@dataclass(frozen=True)
class Preparation:
    input: Path
    output: Path
    files: list[Path]
    topic: str
    frame: str
    motion: str | None  # tf, icp, a topic or a file.
    sweeps: int
    points: int
    deskewed: int
    not_deskewed: dict[str, int]  # The number of sweeps for each reason.
    left_out: list[int]  # The sweeps that the motion does not cover.
    cut_off: str | None


class Prepared(NamedTuple):
    cloud: PointCloud
    file: Path
    sensor: np.ndarray
    """(3,) in the cloud's frame."""


def prepare(
    recording: StrPath, out: StrPath, *, poses_out: StrPath | None = None, **options: Any
) -> Preparation:
    """Write one .ply a sweep into the folder `out`, or one map if `out` is a scan's name.

    Args:
        recording: a bag, a packet capture, or a folder of scans in the order of their names.
        poses_out: a TUM file for the sensor's pose at each sweep's start, and the last's end.
        topic: the cloud topic, where there are several.
        frame: of the result. By default the sensor's for sweeps, and the world's for a map.
        poses: a KITTI or TUM file, an odometry topic, "tf", "icp", or "none" for no motion.
        deskew: False leaves each sweep as it was sensed.
        level: turn the result so that the IMU's gravity lies along -z.
        time_offset: seconds to add to the sweeps' times.
        metadata: an Ouster's JSON file or a Velodyne's calibration.
        min_range, max_range, min_intensity, max_intensity: keep what lies between.
        box, exclude_box: x, y, z of the lowest corner and then of the highest. The first is kept,
            and is in the result's frame; the second is removed, and is in the sensor's.
        statistical_outliers: (neighbours, standard deviations).
        radius_outliers: (radius, neighbours).
        dust, remove_ground: True removes them.
        voxel: keep the first point in each cube of this size.
    """
    out, extra = Path(out), [] if poses_out is None else [Path(poses_out)]
    for file in extra:
        check_place(file)
    files, points = [], 0
    with preparing(recording, Options(**options), names_map(out, recording)) as preparer:
        refuse_overwrite([out, *extra], preparer.recording.inputs)
        preparer.track = [] if extra else None
        if extra and preparer.placer.source is None:
            raise DataError(f"{recording} has no motion to write; --poses icp finds it")
        for cloud, file, _ in clouds_and_files(preparer, out):
            write(cloud, file)
            files.append(file)
            points += len(cloud)
    if preparer.track:
        times, poses = zip(*dict(preparer.track).items(), strict=True)
        write_poses(extra[0], np.array(times), np.array(poses))
    return Preparation(
        Path(recording), out, files, preparer.topic, preparer.placer.frame, preparer.placer.source,
        preparer.sweeps, points, preparer.deskewed, dict(preparer.not_deskewed),
        preparer.left_out, preparer.recording.cut_off,
    )  # fmt: skip


def read_sweeps(recording: StrPath, **options: Any) -> Iterator[PointCloud]:
    """The prepared sweeps, one at a time. The options are those of `prepare`."""
    with preparing(recording, Options(**options)) as preparer:
        for _, cloud in preparer.clouds():
            yield cloud


@contextmanager
def preparing(
    recording: StrPath, options: Options, one_map: bool = False, upright: bool = False
) -> Iterator[Preparer]:
    metadata = None if options.metadata is None else Path(options.metadata)
    with open_recording(Path(recording), metadata) as opened:
        opened.inputs += [Path(file) for file in (metadata, options.poses) if file]
        yield Preparer(opened, options, one_map, upright)


def names_map(out: Path, recording: StrPath) -> bool:
    """Whether `out` is one scan rather than a folder. One that cannot be written is refused."""
    if not out.is_dir() and re.fullmatch(r"\.[a-z][a-z\d]{1,3}", out.suffix.lower()):
        check_writable(out)
        return True
    if out.is_file():
        raise UsageError(f"--out must be a folder or end in one of {', '.join(MODULE_OF_SUFFIX)}")
    check_place(out / "000000.ply")
    if out.resolve().is_relative_to(Path(recording).resolve()):
        raise UsageError(f"--out must lie outside {recording}, or results would mix with it")
    return False


def clouds_and_files(preparer: Preparer, out: Path, overwrite: bool = False) -> Iterator[Prepared]:
    """Each cloud that is to be written, and where."""
    if preparer.one_map:
        refuse_overwrite([out], preparer.recording.inputs)
        yield Prepared(preparer.whole_map(), out, preparer.sensor)
        return
    earlier = {file for file in out.glob("*.ply") if _SWEEP_NAME.fullmatch(file.name)}
    refuse_overwrite(earlier, preparer.recording.inputs)
    for number, cloud in preparer.clouds():
        earlier.discard(file := out / f"{number:06}.ply")
        yield Prepared(cloud, file, preparer.sensor)
    if earlier:
        log.warning("%s also holds %d sweeps of an earlier run.", out, len(earlier))

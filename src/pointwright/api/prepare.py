"""Turning a recording into clean clouds."""

import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.io import check_writable, refuse_overwrite, write
from pointwright.io.atomic import refuse_existing
from pointwright.io.formats import MODULE_OF_SUFFIX, StrPath, check_place
from pointwright.io.paths import files_of
from pointwright.runtime.guards import guard_pools
from pointwright.sensor.motion.pose_files import write_poses
from pointwright.sensor.preparation import Options, Preparer
from pointwright.sensor.sources.kinds import is_recording
from pointwright.sensor.sources.opening import open_recording
from pointwright.sensor.sources.scans import find_run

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
    left_out: list[int]  # The sweeps that are unreadable, or that the motion does not cover.
    cut_off: str | None
    damage: str | None  # Where the recording is corrupt. The rest of it was written.
    bad_stamps: list[int]  # The sweeps that were kept, with their headers' stamps replaced.
    other_clock: int  # The number of sweeps whose point times were moved to their headers.
    time_offset: float  # Seconds added to all times: the user's, and -37 for a sensor on TAI.
    wild_times: int  # The number of points whose times lie far outside their sweeps.
    no_returns: int  # The number of rows without a position, which were removed.
    notices: list[str]  # A sentence for each thing that was passed over or assumed.


class Prepared(NamedTuple):
    cloud: PointCloud
    file: Path
    sensor: np.ndarray
    """(3,) in the cloud's frame."""


@guard_pools
def prepare(
    recording: StrPath,
    out: StrPath,
    *,
    poses_out: StrPath | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Preparation:
    """Write one .ply a sweep into the folder `out`, or one map if `out` is a scan's name.

    Args:
        recording: a bag, a packet capture, or a folder of scans in the order of their names.
        poses_out: a TUM file for the sensor's pose at each sweep's start, and the last's end.
        overwrite: replace the results of an earlier run, which are otherwise refused.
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
    files, points, given = [], 0, Options(**options)
    refuse_earlier_results(recording, out, overwrite, extra)
    with preparing(recording, given, names_map(out, recording), with_track=bool(extra)) as preparer:
        refuse_overwrite([out, *extra], preparer.recording.inputs)
        if extra and preparer.placer.source is None:
            raise DataError(f"{recording} has no motion to write; --poses icp finds it")
        for cloud, file, _ in clouds_and_files(preparer, out):
            write(cloud, file)
            files.append(file)
            points += len(cloud)
    if extra:
        if not preparer.track:
            raise DataError(
                f"{recording}: the motion covers no sweep, so {extra[0]} is not written"
            )
        times, poses = zip(*dict(preparer.track).items(), strict=True)
        write_poses(extra[0], np.array(times), np.array(poses))
    tally = preparer.tally
    return Preparation(
        input=Path(recording),
        output=out,
        files=files,
        topic=preparer.topic,
        frame=preparer.placer.frame,
        motion=preparer.placer.source,
        sweeps=tally.sweeps,
        points=points,
        deskewed=tally.deskewed,
        not_deskewed=dict(tally.not_deskewed),
        left_out=list(tally.left_out),
        cut_off=preparer.recording.cut_off,
        damage=preparer.recording.damage,
        bad_stamps=tally.bad_stamps,
        other_clock=len(tally.time_shifts),
        time_offset=preparer.time_offset,
        wild_times=tally.wild_times,
        no_returns=tally.no_returns,
        notices=preparer.recording.notices,
    )


def read_sweeps(recording: StrPath, **options: Any) -> Iterator[PointCloud]:
    """The prepared sweeps, one at a time. The options are those of `prepare`."""
    with closing(_generate_sweeps(recording, Options(**options))) as sweeps:
        take_next = guard_pools(lambda: next(sweeps, None))
        while (cloud := take_next()) is not None:
            yield cloud


def _generate_sweeps(recording: StrPath, options: Options) -> Generator[PointCloud, None, None]:
    with preparing(recording, options) as preparer:
        for _, cloud in preparer.clouds():
            yield cloud


@contextmanager
def preparing(
    recording: StrPath,
    options: Options,
    one_map: bool = False,
    upright: bool = False,
    with_track: bool = False,
) -> Iterator[Preparer]:
    metadata = None if options.metadata is None else Path(options.metadata)
    with open_recording(Path(recording), metadata) as opened:
        opened.inputs += [Path(file) for file in (metadata, options.poses) if file]
        yield Preparer(opened, options, one_map, upright, with_track)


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


def refuse_earlier_results(
    recording: StrPath, out: Path, overwrite: bool, others: Sequence[Path] = ()
) -> None:
    """Raise an error if the map `out`, a sweep in the folder `out` or one of `others` exists.

    With `overwrite`, only a result that is also the input is refused.
    """
    is_map = names_map(out, recording)
    results = files_of(out)[:2] if is_map else _find_sweep_files(out)
    if existing := [file for file in (*results, *others) if os.path.lexists(file)]:
        is_run = os.path.isdir(recording) and not is_recording(recording)
        inputs = find_run(Path(recording)) if is_run else [Path(recording)]
        refuse_overwrite([out, *others] if is_map else existing, inputs)
        refuse_existing(existing, overwrite)


def _find_sweep_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*.ply") if _SWEEP_NAME.fullmatch(file.name))


def clouds_and_files(preparer: Preparer, out: Path) -> Iterator[Prepared]:
    """Yield each cloud that is to be written, and where."""
    if preparer.one_map:
        refuse_overwrite([out], preparer.recording.inputs)
        yield Prepared(preparer.whole_map(), out, preparer.sensor)
        return
    earlier = set(_find_sweep_files(out))
    refuse_overwrite(earlier, preparer.recording.inputs)
    for number, cloud in preparer.clouds():
        earlier.discard(file := out / f"{number:06}.ply")
        yield Prepared(cloud, file, preparer.sensor)
    if earlier:
        preparer.recording.note(f"{out} also holds {len(earlier)} sweeps of an earlier run.")

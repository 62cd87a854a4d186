"""Turning a recording into clean clouds."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.io import refuse_overwrite, write
from pointwright.io.formats import StrPath, check_output_path
from pointwright.runtime.guards import guard_pools
from pointwright.sensor.motion.pose_files import write_poses
from pointwright.sensor.outputs import assign_output_files, is_map_output, refuse_earlier_results
from pointwright.sensor.pipeline import PrepareOptions, open_pipeline


@dataclass(frozen=True)
class PrepareResult:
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


@guard_pools
def prepare(
    recording: StrPath,
    out: StrPath,
    *,
    poses_out: StrPath | None = None,
    overwrite: bool = False,
    **options: Any,
) -> PrepareResult:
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
        check_output_path(file)
    files, points, given = [], 0, PrepareOptions(**options)
    refuse_earlier_results(recording, out, overwrite, extra)
    with open_pipeline(
        recording, given, is_map_output(out, recording), with_track=bool(extra)
    ) as preparer:
        refuse_overwrite([out, *extra], preparer.recording.inputs)
        if extra and preparer.placer.source is None:
            raise DataError(f"{recording} has no motion to write; --poses icp finds it")
        for cloud, file, _ in assign_output_files(preparer, out):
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
    return PrepareResult(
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
    with closing(_generate_sweeps(recording, PrepareOptions(**options))) as sweeps:
        take_next = guard_pools(lambda: next(sweeps, None))
        while (cloud := take_next()) is not None:
            yield cloud


def _generate_sweeps(
    recording: StrPath, options: PrepareOptions
) -> Generator[PointCloud, None, None]:
    with open_pipeline(recording, options) as preparer:
        for _, cloud in preparer.clouds():
            yield cloud

"""`prepare` and `read_sweeps`: turning a recording into clean clouds."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.io import refuse_overwrite, write
from pointwright.io.formats import StrPath, check_output_path
from pointwright.io.options import ReadOptions
from pointwright.runtime.guards import guard_pools
from pointwright.sensor.motion.pose_files import write_poses
from pointwright.sensor.outputs import assign_output_files, is_map_output, refuse_earlier_results
from pointwright.sensor.pipeline import PrepareOptions, open_pipeline


@dataclass(frozen=True, repr=False)
class PrepareResult:
    """What `prepare` wrote, and what it left out or assumed.

    Attributes:
        input, output: the recording, and the folder or the map.
        files: the scans that were written.
        topic, frame: the cloud topic that was read, and the frame of the result.
        motion: where the poses came from: "tf", "icp", "imu", a topic or a file, or None.
        sweeps, points: the numbers that were written.
        deskewed: the number of sweeps that were deskewed.
        not_deskewed: the number of the others, for each reason.
        left_out: the numbers of the sweeps that are unreadable, or that the motion does not cover.
        cut_off: where the recording ends, if it ends too soon.
        damage: where the recording is corrupt, if it is. The rest of it was written.
        bad_stamps: the numbers of the sweeps that were kept, with their headers' stamps replaced.
        other_clock: the number of sweeps whose point times were moved to their headers.
        time_offset: the seconds added to all times: yours, and -37 for a sensor on TAI.
        wild_times: the number of points whose times lie far outside their sweeps.
        no_returns: the number of rows without a position, which were removed.
        notices: a sentence for each thing that was left out or assumed.
    """

    input: Path
    output: Path
    files: list[Path]
    topic: str
    frame: str
    motion: str | None
    sweeps: int
    points: int
    deskewed: int
    not_deskewed: dict[str, int]
    left_out: list[int]
    cut_off: str | None
    damage: str | None
    bad_stamps: list[int]
    other_clock: int
    time_offset: float
    wild_times: int
    no_returns: int
    notices: list[str]

    def __repr__(self) -> str:
        return (
            f"<PrepareResult in {self.output}: {self.points:,} points of {self.sweeps:,} sweeps, "
            f"frame '{self.frame}', {self.deskewed:,} deskewed, {len(self.left_out):,} left out>"
        )


@guard_pools
def prepare(
    recording: StrPath,
    out: StrPath,
    *,
    poses_out: StrPath | None = None,
    overwrite: bool = False,
    topic: str | None = None,
    frame: str | None = None,
    poses: StrPath | None = None,
    deskew: bool = True,
    level: bool = False,
    time_offset: float = 0.0,
    metadata: StrPath | None = None,
    min_range: float | None = None,
    max_range: float | None = None,
    min_intensity: float | None = None,
    max_intensity: float | None = None,
    exclude_box: Sequence[float] | None = None,
    dust: bool = False,
    remove_ground: bool = False,
    statistical_outliers: tuple[int, float] | None = None,
    radius_outliers: tuple[float, int] | None = None,
    box: Sequence[float] | None = None,
    voxel: float | None = None,
) -> PrepareResult:
    """Write one .ply for each sweep into the folder `out`, or one map if `out` is a scan's name.

    Sweeps are deskewed wherever there are point times and motion. No filter runs unless it is
    asked for. Lengths are in metres.

    Args:
        recording: a bag, a packet capture, or a folder of scans in the order of their names.
        poses_out: a TUM file to write, with the sensor's pose at the start of each sweep and at
            the end of the last.
        overwrite: replace the results of an earlier run, which are otherwise refused.
        topic: the cloud topic, if there are several.
        frame: the frame of the result. By default it is the sensor's for sweeps, and the world's
            for a map.
        poses: a KITTI or TUM file, an odometry topic, "tf", "icp", "imu" to track the sensor with
            its IMU, or "none" for no motion.
        deskew: False leaves each sweep as it was sensed.
        level: rotate the result so that the IMU's gravity lies along -z.
        time_offset: the seconds to add to the sweeps' times.
        metadata: an Ouster's JSON file, or a Velodyne's calibration.
        min_range, max_range: keep the points that lie this far from the sensor.
        min_intensity, max_intensity: keep the returns that are this strong.
        exclude_box: remove this box in the sensor's frame: x, y and z of the lowest corner, and
            then of the highest.
        dust: remove weak returns that lie on no surface.
        remove_ground: remove the ground plane of each sweep.
        statistical_outliers: (K, S) removes the points whose mean distance to K neighbours is over
            S standard deviations above the sweep's mean.
        radius_outliers: (R, K) removes the points with fewer than K neighbours within R.
        box: keep only this box in the result's frame. Its corners are given as for `exclude_box`.
        voxel: keep the first point in each cube of this size, of the sweep or of the whole map.

    Raises:
        UsageError: an option is wrong, or could have no effect.
        FileError: the recording cannot be read, or a result exists or cannot be written.
        DataError: it has no usable sweep, or lacks the motion that the result needs.
    """
    out, pose_files = Path(out), [] if poses_out is None else [Path(poses_out)]
    for file in pose_files:
        check_output_path(file)
    reading = ReadOptions(topic=topic, poses=poses, frame=frame)
    options = PrepareOptions(
        deskew=deskew,
        level=level,
        time_offset=time_offset,
        metadata=metadata,
        min_range=min_range,
        max_range=max_range,
        min_intensity=min_intensity,
        max_intensity=max_intensity,
        exclude_box=exclude_box,
        dust=dust,
        remove_ground=remove_ground,
        statistical_outliers=statistical_outliers,
        radius_outliers=radius_outliers,
        box=box,
        voxel=voxel,
    )
    refuse_earlier_results(recording, out, overwrite, pose_files)
    one_map, files, points = is_map_output(out, recording), [], 0
    with open_pipeline(
        recording, reading, options, one_map=one_map, keep_poses=bool(pose_files)
    ) as pipeline:
        refuse_overwrite([out, *pose_files], pipeline.recording.inputs)
        if pose_files and pipeline.transformer.source is None:
            raise DataError(f'{recording} has no motion to write; `poses="icp"` finds it')
        for cloud, file, _ in assign_output_files(pipeline, out):
            write(cloud, file)
            files.append(file)
            points += len(cloud)
    for file in pose_files:
        if not (by_time := dict(pipeline.world_poses)):
            raise DataError(f"{recording}: the motion covers no sweep, so {file} is not written")
        write_poses(file, np.array(list(by_time)), np.array(list(by_time.values())))
    counts = pipeline.counts
    return PrepareResult(
        input=Path(recording),
        output=out,
        files=files,
        topic=pipeline.topic,
        frame=pipeline.transformer.frame,
        motion=pipeline.transformer.source,
        sweeps=counts.sweeps,
        points=points,
        deskewed=counts.deskewed,
        not_deskewed=dict(counts.not_deskewed),
        left_out=list(counts.left_out),
        cut_off=pipeline.recording.cut_off,
        damage=pipeline.recording.damage,
        bad_stamps=counts.bad_stamps,
        other_clock=len(counts.time_shifts),
        time_offset=pipeline.time_offset,
        wild_times=counts.time_outliers,
        no_returns=counts.no_returns,
        notices=pipeline.recording.notices,
    )


def read_sweeps(
    recording: StrPath,
    *,
    topic: str | None = None,
    frame: str | None = None,
    poses: StrPath | None = None,
    deskew: bool = True,
    level: bool = False,
    time_offset: float = 0.0,
    metadata: StrPath | None = None,
    min_range: float | None = None,
    max_range: float | None = None,
    min_intensity: float | None = None,
    max_intensity: float | None = None,
    exclude_box: Sequence[float] | None = None,
    dust: bool = False,
    remove_ground: bool = False,
    statistical_outliers: tuple[int, float] | None = None,
    radius_outliers: tuple[float, int] | None = None,
    box: Sequence[float] | None = None,
    voxel: float | None = None,
) -> Iterator[PointCloud]:
    """Yield the prepared sweeps of a recording, one at a time, and write nothing.

    The options and the errors are those of `prepare`. Nothing is read or checked until the first
    sweep is asked for.
    """
    reading = ReadOptions(topic=topic, poses=poses, frame=frame)
    options = PrepareOptions(
        deskew=deskew,
        level=level,
        time_offset=time_offset,
        metadata=metadata,
        min_range=min_range,
        max_range=max_range,
        min_intensity=min_intensity,
        max_intensity=max_intensity,
        exclude_box=exclude_box,
        dust=dust,
        remove_ground=remove_ground,
        statistical_outliers=statistical_outliers,
        radius_outliers=radius_outliers,
        box=box,
        voxel=voxel,
    )

    def generate() -> Generator[PointCloud, None, None]:
        with open_pipeline(recording, reading, options) as pipeline:
            for _, cloud in pipeline.iter_clouds():
                yield cloud

    with closing(generate()) as sweeps:
        take_next = guard_pools(lambda: next(sweeps, None))
        while (cloud := take_next()) is not None:
            yield cloud

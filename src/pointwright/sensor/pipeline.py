"""The pipeline from a recording's sweeps to clean clouds in one frame.

`SweepPipeline` chooses the topic and the source of motion when it is built. It then reads the
sweeps one at a time; `_prepare_sweep` lists the steps for each.
"""

import os
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.fields import make_unique_name
from pointwright.io.columns import report_left_out
from pointwright.io.formats import StrPath
from pointwright.io.options import ReadOptions
from pointwright.progress import show_progress
from pointwright.sensor.counts import TURNED_OFF, SweepCounts
from pointwright.sensor.filters import FilterOptions
from pointwright.sensor.motion import sources
from pointwright.sensor.motion.sources import ICP, NONE, TAI_AHEAD, TF, MotionRequest
from pointwright.sensor.motion.tf import WORLD_NAMES
from pointwright.sensor.recording import Recording, find_topic, open_recording
from pointwright.sensor.sweep import Sweep, select_points, select_returns
from pointwright.sensor.thinning import SweepThinner
from pointwright.sensor.times import LARGEST_STEP_BACK, TIME, add_point_times, shift_times
from pointwright.sensor.transformer import SweepTransformer

if TYPE_CHECKING:
    from pointwright.geometry.voxels import VoxelSet

MAX_MAP_POINTS = 100_000_000
_SWEEPS_FOR_ESTIMATE = 20
"""After this many sweeps, the size of a map is estimated from the share that has been read."""
_SWEEPS_FOR_FRAME = 3
"""The sensor's frame is the commonest in this many sweeps, since one header may be wrong."""
_LEAST_LATENCY = 1e-4
"""The fewest seconds between a real sensor's stamp and the time when it is recorded."""
_NO_TIMES = "the point times are missing or make no sense"


@dataclass(frozen=True, kw_only=True)
class PrepareOptions(FilterOptions):
    """The options of `pointwright.prepare` that are not in `ReadOptions`. It describes them."""

    deskew: bool = True
    level: bool = False
    time_offset: float = 0.0
    metadata: StrPath | None = None
    voxel: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.voxel is not None and not 1e-4 <= self.voxel < np.inf:
            raise UsageError("`voxel=` must be 0.0001 m or more")
        if not np.isfinite(self.time_offset):
            raise UsageError("`time_offset=` must be a number of seconds")


@contextmanager
def open_pipeline(
    path: StrPath,
    reading: ReadOptions,
    options: PrepareOptions,
    *,
    one_map: bool = False,
    upright: bool = False,
    keep_poses: bool = False,
    on_face: bool = False,
) -> Iterator["SweepPipeline"]:
    """Open a recording, and yield the pipeline for its sweeps.

    Args:
        reading: gives the topic, the source of the poses and the frame.
        one_map: the sweeps will be joined, so their default frame is the world's.
        upright: rotate the points of a tilted sensor so that z is up, as models need.
        keep_poses: collect the sensor's poses in `world_poses`.
        on_face: the map is of a longwall face, to be measured. Without poses it is tracked with
            the IMU, and a long run is thinned.
    """
    metadata = None if options.metadata is None else Path(options.metadata)
    with open_recording(Path(path), metadata) as recording:
        recording.inputs += [Path(file) for file in (metadata, reading.poses) if file]
        yield SweepPipeline(
            recording,
            reading,
            options,
            one_map=one_map,
            upright=upright,
            keep_poses=keep_poses,
            on_face=on_face,
        )


class SweepPipeline:
    """One pass over the sweeps of a recording's cloud topic. `open_pipeline` makes it.

    Attributes:
        topic: the cloud topic that was chosen.
        time_offset: the seconds added to all times: the user's, less TAI's lead over UTC.
        counts: what has happened to the sweeps so far.
        sensor_position: (3,) in the result's frame, at the latest sweep. For a map it is the mean.
        world_poses: with `keep_poses`, the time and (4, 4) pose of the sensor at the start of each
            sweep so far, and at the end of the latest.
    """

    def __init__(
        self,
        recording: Recording,
        reading: ReadOptions,
        options: PrepareOptions,
        *,
        one_map: bool,
        upright: bool,
        keep_poses: bool,
        on_face: bool,
    ) -> None:
        """Choose the topic and the motion, and refuse options that would have no effect."""
        self.recording, self._reading, self._options = recording, reading, options
        self.one_map, self._keep_poses, self._on_face = one_map, keep_poses, on_face
        self._upright = upright and not reading.frame
        self.topic = recording.choose_topic(reading.topic)
        recording.select_topic(self.topic)
        if options.metadata and not recording.takes_metadata(self.topic):
            raise UsageError(
                f"`metadata=` is for Ouster and Velodyne packets, and {self.topic} of "
                f"{recording.path} holds decoded points; leave it out"
            )
        self.time_offset = options.time_offset
        self._clock, sweeps = add_point_times(recording.read_sweeps(self.topic), self.time_offset)
        start = list(islice((sweep for sweep in sweeps if not sweep.damage), _SWEEPS_FOR_FRAME))
        if not start:
            raise DataError(f"{recording.path} holds no whole sweep")
        frames = Counter(sweep.frame for sweep in start)
        self._first = max(start, key=lambda sweep: (frames[sweep.frame], bool(sweep.frame)))
        self._is_single_sweep = len(start) == 1
        self.counts = SweepCounts()
        self.sensor_position = np.zeros(3)
        self.world_poses: list[tuple[float, np.ndarray]] = []
        self._share_read = 0.0
        self._voxels: VoxelSet | None = None
        self.transformer = self._build_transformer()
        self._thinner = None
        if on_face and self._clock.step:
            motion, seconds = (
                self.transformer.find_chain(self._first),
                recording.topics[self.topic].duration,
            )
            self._thinner = SweepThinner(motion, self._first, seconds, self._clock.step)

    def iter_clouds(self) -> Iterator[tuple[int, PointCloud]]:
        """Yield each sweep that can be prepared, with its number in the recording.

        Raises:
            DataError: the clock jumps back, or no sweep can be prepared.
        """
        latest_stamp = -np.inf
        for number, sweep in enumerate(self._read_sweeps("Preparing")):
            if reason := self._explain_leaving_out(sweep):
                self.counts.left_out[number] = reason
                continue
            if not sweep.bad_stamp:
                if self.transformer.source and sweep.stamp < latest_stamp - LARGEST_STEP_BACK:
                    raise DataError(
                        f"{self.recording.path}: the clock jumps back from {latest_stamp:.3f} to "
                        f"{sweep.stamp:.3f} s at sweep {number}, so its motion is ambiguous"
                    )
                latest_stamp = max(latest_stamp, sweep.stamp)
            why_skewed = self._explain_skew(sweep)
            self.counts.add_sweep(number, sweep, why_skewed)
            yield number, self._prepare_sweep(sweep, deskew=not why_skewed)
        self._report_counts()

    def build_map(self) -> PointCloud:
        """Return all the sweeps as one cloud.

        Raises:
            DataError: it has, or will have, more than `MAX_MAP_POINTS` points.
        """
        clouds, points = [], 0
        # Sweeps that are not thinned or cropped have about the same size.
        are_alike = not (self._options.voxel or self._options.box)
        for _, cloud in self.iter_clouds():
            clouds.append(cloud)
            points += len(cloud)
            can_estimate = are_alike and len(clouds) > _SWEEPS_FOR_ESTIMATE and self._share_read > 0
            if (points / self._share_read if can_estimate else points) > MAX_MAP_POINTS:
                raise DataError(
                    f"a map of {self.recording.path} would have over {MAX_MAP_POINTS:,} points; "
                    "`voxel=` thins it"
                )
        return _join_sweeps(clouds, str(self.recording.path))

    def _prepare_sweep(self, sweep: Sweep, deskew: bool) -> PointCloud:
        """Return a sweep with times as a cloud: deskewed, transformed, filtered and thinned."""
        if self._thinner:
            sweep = self._thinner.thin(sweep)
        pose = self.transformer.find_pose(sweep)
        self._record_pose(sweep, pose)
        cloud = _add_time_field(sweep, self._clock.field)
        cloud = self.transformer.transform_cloud(cloud, sweep, pose, deskew=deskew)

        kept = np.ones(0, bool)
        if len(cloud):  # An empty sweep may lack the fields that a filter asks for.
            kept = self._options.filter_in_sensor_frame(sweep.cloud)
        if deskew and sweep.time_outliers is not None:
            kept &= ~sweep.time_outliers
        kept = self._options.filter_in_result_frame(cloud.xyz, kept)
        return self._downsample(select_points(cloud, kept))

    def _record_pose(self, sweep: Sweep, pose: np.ndarray) -> None:
        weight = 1 / self.counts.sweeps if self.one_map else 1
        self.sensor_position = weight * pose[:3, 3] + (1 - weight) * self.sensor_position
        if self._keep_poses and (poses := self.transformer.find_world_poses(sweep)) is not None:
            # The start of this sweep replaces the end of the one before.
            self.world_poses[-1:] = zip(sweep.span, poses, strict=True)

    def _downsample(self, cloud: PointCloud) -> PointCloud:
        """Return the points that are the first in their voxel, in this sweep or in the map."""
        if not self._options.voxel:
            return cloud
        from pointwright.geometry.voxels import VoxelSet  # It loads Numba.

        if self._voxels is None or not self.one_map:
            self._voxels = VoxelSet(self._options.voxel)
        return select_points(cloud, self._voxels.add(cloud.xyz))

    def _explain_leaving_out(self, sweep: Sweep) -> str:
        """Return why the sweep is left out, or "" if it is not."""
        if reason := sweep.damage or self.transformer.explain_missing_pose(sweep):
            return reason
        # A sweep without times would blur a map whose other sweeps are deskewed.
        deskews = self._options.deskew and self._clock.field and self.transformer.source
        lacks_times = sweep.times is None and len(sweep.cloud)
        return _NO_TIMES if self.one_map and deskews and lacks_times else ""

    def _explain_skew(self, sweep: Sweep) -> str:
        """Return why the sweep is not deskewed, or "" if it is."""
        if not self._options.deskew:
            return TURNED_OFF
        if sweep.times is None:
            return self._clock.problem or _NO_TIMES
        if self.transformer.motion.source == NONE and not self._is_single_sweep:
            return "the sensor stood still"
        return self.transformer.explain_missing_motion(sweep)

    def _read_sweeps(self, title: str) -> Iterator[Sweep]:
        """Yield the sweeps with their times, from the start, under a progress bar."""
        topic = self.recording.topics[self.topic]
        _, sweeps = add_point_times(self.recording.read_sweeps(self.topic), self.time_offset)
        duration = topic.duration
        with show_progress(title, 1) as report:
            for done, sweep in enumerate(sweeps, 1):
                yield sweep
                # Neither measure is enough alone: a message may be one packet of a sweep, and a
                # bad stamp makes the duration too long.
                by_time = (sweep.stamp - self._first.stamp) / duration if duration > 0 else 0
                self._share_read = min(max(by_time, done / topic.messages), 1)
                report(self._share_read)

    def _read_sweeps_without_vehicle(self, title: str) -> Generator[Sweep, None, None]:
        """Yield the sweeps for odometry, to which the vehicle would say that nothing moves."""
        options = self._options
        vehicle = FilterOptions(min_range=options.min_range, exclude_box=options.exclude_box)
        for sweep in self._read_sweeps(title):
            kept = vehicle.filter_in_sensor_frame(sweep.cloud)
            if sweep.time_outliers is not None:
                kept &= ~sweep.time_outliers
            yield select_returns(sweep, kept)

    def _build_transformer(self) -> SweepTransformer:
        """Choose the source of motion and the result's frame, and check that they fit."""
        recording = self.recording
        frame = self._reading.frame and self._reading.frame.lstrip("/")
        request = self._build_motion_request(frame)
        if request.poses not in (None, NONE, TF) and request.world is None:
            self._refuse_unused_poses()
        motion = sources.choose_motion(recording, request, self._read_sweeps_without_vehicle)
        joins_sweeps = self.one_map and not self._is_single_sweep
        if motion.is_recorded and (request.poses or (joins_sweeps and frame is None)):
            sources.refuse_unlinked_sensor(recording, request, motion)
        if self.time_offset and not self._first.has_stamp and motion.source in (TF, ICP, NONE):
            raise UsageError(f"{recording.path} has no times for `time_offset=` to shift")
        if sources.runs_on_tai(recording, request, motion):
            self.time_offset -= TAI_AHEAD
            self._first = shift_times(self._first, -TAI_AHEAD)
            recording.add_notice(
                f"The sensor's clock is {TAI_AHEAD:.0f} s ahead of the motion, as PTP's TAI is "
                "ahead of UTC, so that much is taken from its times."
            )
        if frame is None and self.one_map:
            frame = motion.tree.find_world(self._first.frame)
        transformer = SweepTransformer(
            recording,
            self.topic,
            motion,
            self._first,
            frame=frame,
            level=self._options.level,
            upright=self._upright,
            time_offset=self.time_offset,
        )
        if joins_sweeps and not transformer.in_world and motion.source != NONE:
            recording.add_notice(
                f"The frame '{frame}' moves with the sensor, so the sweeps are laid on each other "
                'as if it stood still; `frame="map"` follows its motion.'
            )
        return transformer

    def _build_motion_request(self, frame: str | None) -> MotionRequest:
        sensor = self._first.frame
        poses = os.fspath(self._reading.poses) if self._reading.poses else None
        static_tree = self.recording.tf.static_tree
        needs_motion = frame not in (None, sensor) and not static_tree.find_chain(
            str(frame), sensor
        )
        wants_map = frame == "map" if frame else self.one_map
        wants_world = wants_map or (poses and (needs_motion or frame in WORLD_NAMES))
        return MotionRequest(
            topic=self.topic,
            first=self._first,
            poses=poses,
            world=(frame or "map") if wants_world else None,
            is_single_sweep=self._is_single_sweep,
            time_offset=self.time_offset,
            on_face=self._on_face,
        )

    def _refuse_unused_poses(self) -> None:
        """Raise `UsageError` unless poses have a use for sweeps that stay in the sensor's frame."""
        deskews = self._options.deskew and self._clock.field
        levels = self._upright and find_topic(str(self._reading.poses), self.recording.odometry)
        if not (deskews or levels or self._keep_poses):
            reason = self._clock.problem if self._options.deskew else "deskewing is off"
            raise UsageError(
                "`poses=` would change nothing, since the sweeps stay with the sensor and "
                f'{reason}; give `frame="map"` to place them'
            )

    def _report_counts(self) -> None:
        """Add the notices of a finished pass, or raise `DataError` if it gave no sweep."""
        if not self.counts.sweeps:
            reason = next(iter(self.counts.left_out.values()))
            raise DataError(f"{self.recording.path}: the motion covers no sweep: {reason}")
        for notice in self.counts.iter_notices():
            self.recording.add_notice(notice)
        if (thinner := self._thinner) and thinner.kept < thinner.seen:
            self.recording.add_notice(
                f"The map takes {thinner.kept:,} of {thinner.seen:,} points, chosen at random and "
                "evenly along the run."
            )
        if self.counts.deskewed and not self.time_offset:
            self._report_late_stamp()

    def _report_late_stamp(self) -> None:
        """Add a notice if the first sweep was recorded before its point times say that it ended."""
        logged = self.recording.topics[self.topic].first_logged
        start, end = self._first.span
        counts_from_stamp = self._first.time_shift or not self._clock.absolute
        # In a bag that a script wrote, the time of recording is the stamp itself.
        if counts_from_stamp and start + _LEAST_LATENCY < logged < (start + end) / 2:
            self.recording.add_notice(
                "The first sweep was recorded before its point times end. If the driver stamps "
                f"a sweep at its end, give `time_offset={start - end:.3f}`."
            )


def _add_time_field(sweep: Sweep, source_field: str | None) -> PointCloud:
    """Return the sweep's cloud with a field `time` in seconds: each point's, or else the stamp.

    The field from which the times were read is dropped if it has the same name, or if it holds
    64-bit integers, which PLY cannot store.
    """
    fields, times = dict(sweep.cloud.fields), sweep.times
    if times is not None and source_field:
        is_wide = fields[source_field].dtype in (np.int64, np.uint64)
        if is_wide or source_field == TIME:
            del fields[source_field]
    if times is not None or sweep.has_stamp:
        if TIME in fields:
            fields[make_unique_name("original_time", fields)] = fields[TIME]
        fields[TIME] = np.full(len(sweep.cloud), sweep.stamp) if times is None else times
    return sweep.cloud.with_arrays(sweep.cloud.xyz, fields)


def _join_sweeps(clouds: list[PointCloud], name: str) -> PointCloud:
    """Return the clouds as one, with the fields that all of them have. It empties their fields."""
    clouds = [cloud for cloud in clouds if len(cloud)] or clouds[:1]
    if len(clouds) == 1:
        return clouds[0]
    names = dict.fromkeys(field for cloud in clouds for field in cloud.fields)
    shared = [field for field in names if all(field in cloud.fields for cloud in clouds)]
    report_left_out("a map of unlike sweeps", [field for field in names if field not in shared])
    # Each field is freed as it is joined, so the peak of memory is little more than the map.
    fields = {f: np.concatenate([cloud.fields.pop(f) for cloud in clouds]) for f in shared}
    joined = PointCloud(np.concatenate([cloud.xyz for cloud in clouds]), fields, name=name)
    joined.single_precision = all(cloud.single_precision for cloud in clouds)
    return joined

"""From a recording's sweeps to clean clouds in one frame.

TODO merged: Many sweeps as one cloud.
"""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.fields import make_unique_name
from pointwright.io.columns import report_left_out
from pointwright.io.formats import StrPath
from pointwright.progress import show_progress
from pointwright.sensor.counts import SweepCounts
from pointwright.sensor.filters import FilterOptions
from pointwright.sensor.motion.sources import (
    ICP,
    NONE,
    TAI_AHEAD,
    TF,
    MotionRequest,
    SensorMotion,
    choose_motion,
    runs_on_tai,
)
from pointwright.sensor.motion.tf import WORLD_NAMES, is_vehicle
from pointwright.sensor.recording import Recording, find_topic, open_recording
from pointwright.sensor.sweep import Sweep, select_points, with_positions
from pointwright.sensor.times import LARGEST_STEP_BACK, TIME, add_point_times, shift_times
from pointwright.sensor.transformer import SweepTransformer

MAX_MAP_POINTS = 100_000_000
_LEAST_LATENCY = 1e-4
_NO_TIMES = "the point times are missing or make no sense"
_SWEEPS_FOR_FRAME = 3
"""The sensor's frame is the commonest of this many, since one header may be wrong."""


@dataclass(frozen=True, kw_only=True)
class PrepareOptions(FilterOptions):
    """`pointwright.prepare` describes them."""

    topic: str | None = None
    frame: str | None = None
    poses: StrPath | None = None
    metadata: StrPath | None = None
    time_offset: float = 0.0
    deskew: bool = True
    level: bool = False
    voxel: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.voxel is not None and not 1e-4 <= self.voxel < np.inf:
            raise UsageError("--voxel must be 0.0001 m or more")
        if not np.isfinite(self.time_offset):
            raise UsageError("--time-offset must be a number of seconds")


class SweepPipeline:
    """One pass over a recording, and the count of what became of its sweeps."""

    def __init__(
        self,
        recording: Recording,
        options: PrepareOptions,
        one_map: bool = False,
        upright: bool = False,
        with_track: bool = False,
    ) -> None:
        """Choose the topic and the motion, and refuse options that would have no effect.

        `upright` turns the points of a tilted sensor so that z is up, as models need.
        `with_track` keeps the sensor's poses in `track`.
        """
        self.recording, self.options = recording, options
        self.topic = recording.choose(options.topic)
        recording.select(self.topic)
        if options.metadata and not recording.takes_metadata(self.topic):
            raise UsageError(
                f"--metadata is for Ouster and Velodyne packets, and {self.topic} of "
                f"{recording.path} holds decoded points; leave it out"
            )
        self.one_map, self._upright = one_map, upright and not options.frame
        self.time_offset = options.time_offset
        """Seconds that are added to the sweeps' times: the user's, and TAI's lead over UTC."""
        self.clock, sweeps = add_point_times(recording.sweeps(self.topic), self.time_offset)
        start = list(islice((sweep for sweep in sweeps if not sweep.damage), _SWEEPS_FOR_FRAME))
        if not start:
            raise DataError(f"{recording.path} holds no whole sweep")
        frames = Counter(sweep.frame for sweep in start)
        self._first = max(start, key=lambda sweep: (frames[sweep.frame], bool(sweep.frame)))
        self._alone = len(start) == 1
        self.tally = SweepCounts()
        self.sensor = np.zeros(3)
        """Where it stood for the latest sweep, or on average for a map."""
        self.track: list[tuple[float, np.ndarray]] | None = [] if with_track else None
        """The sensor's poses: at each sweep's start, and the last one's end."""
        self._share_read = 0.0
        self.placer = self._make_placer()

    def _make_placer(self) -> SweepTransformer:
        options, sensor = self.options, self._first.frame
        frame = options.frame and options.frame.lstrip("/")
        asked = os.fspath(options.poses) if options.poses else None
        rigid = self.recording.tf.rigid
        new_frame = frame not in (None, sensor) and not rigid.find(str(frame), sensor)
        wants_map = frame == "map" if frame else self.one_map
        moves_to_frame = asked and (new_frame or frame in WORLD_NAMES)
        world = (frame or "map") if wants_map or moves_to_frame else None
        if asked not in (None, NONE, TF) and world is None:
            self._refuse_unused_poses()
        request = MotionRequest(
            self.topic, self._first, asked, world, self._alone, self.time_offset
        )
        motion = choose_motion(self.recording, request, self._scenery)
        stacks = self.one_map and not self._alone
        if motion.surveyed and (asked or (stacks and frame is None)):
            self._refuse_unlinked_sensor(motion)
        if options.time_offset and not self._first.stamped and motion.source in (TF, ICP, NONE):
            raise UsageError(f"{self.recording.path} has no times for --time-offset to shift")
        self._follow_utc(motion)
        if frame is None and self.one_map:
            frame = motion.tree.world(sensor)
        placer = SweepTransformer(
            self.recording,
            self.topic,
            motion,
            self._first,
            frame,
            level=options.level,
            upright=self._upright,
            offset=self.time_offset,
        )
        if stacks and not placer.in_world and motion.source != NONE:
            self.recording.note(
                f"The frame '{frame}' moves with the sensor, so the sweeps are laid on each other "
                "as if it stood still; --frame map follows its motion."
            )
        return placer

    def _refuse_unused_poses(self) -> None:
        """Refuse --poses for sweeps that it would neither place nor deskew."""
        deskews = self.options.deskew and self.clock.field
        levels = self._upright and find_topic(str(self.options.poses), self.recording.odometry)
        if not (deskews or levels or self.track is not None):
            reason = self.clock.problem if self.options.deskew else "deskewing is off"
            raise UsageError(
                f"--poses would change nothing, since the sweeps stay with the sensor and "
                f"{reason}; give --frame map to place them"
            )

    def _refuse_unlinked_sensor(self, motion: SensorMotion) -> None:
        """Refuse tf or odometry that does not say where the sensor is in the world."""
        tree, sensor = motion.tree, self._first.frame
        root, missing = tree.world(sensor), tree.describe_missing_link(sensor)
        if root in WORLD_NAMES:
            return
        # A sensor may turn on a vehicle that is itself not linked to the world.
        if not tree.chain(root, sensor).moves or (missing and is_vehicle(root)):
            fault = missing or f"no moving transform leads to '{sensor}'"
            raise DataError(
                f"{self.recording.path}: {motion.source} does not reach the sensor: {fault}; "
                "record that link, or give --poses icp, a file, or none if the sensor stood still"
            )

    def _follow_utc(self, motion: SensorMotion) -> None:
        """Move sweeps that are on TAI to the motion's UTC, unless --time-offset does so."""
        first, tree = self._first, motion.tree
        if abs(self.time_offset) > TAI_AHEAD / 2:
            return
        movement = tree.chain(tree.world(first.frame), first.frame)
        start = first.stamp - self.time_offset
        if runs_on_tai(self.recording, self.topic, start, movement, recorded=motion.surveyed):
            self.time_offset -= TAI_AHEAD
            self._first = shift_times(first, -TAI_AHEAD)
            self.recording.note(
                f"The sensor's clock is {TAI_AHEAD:.0f} s ahead of the motion, as PTP's TAI is "
                "ahead of UTC, so that much is taken from its times."
            )

    def clouds(self) -> Iterator[tuple[int, PointCloud]]:
        """Each sweep that can be placed, with its number in the recording."""
        placer, options = self.placer, self.options
        if options.voxel:
            from pointwright.sensor.thinning import VoxelSet  # It loads Numba.
        voxels, latest = None, -np.inf
        for number, sweep in enumerate(self._sweeps("Preparing")):
            if missing := sweep.damage or placer.shortfall(sweep) or self._skew(sweep):
                self.tally.left_out[number] = missing
                continue
            if not sweep.bad_stamp:
                if placer.source and sweep.stamp < latest - LARGEST_STEP_BACK:
                    raise DataError(
                        f"{self.recording.path}: the clock jumps back from {latest:.3f} to "
                        f"{sweep.stamp:.3f} s at sweep {number}, so its motion is ambiguous"
                    )
                latest = max(latest, sweep.stamp)
            obstacle = self._obstacle(sweep)
            self.tally.count(number, sweep, obstacle)
            cloud = self._placed(sweep, deskew=not obstacle)
            kept = options.as_sensed(sweep.cloud) if len(cloud) else np.ones(0, bool)
            if sweep.wild is not None and not obstacle:
                kept &= ~sweep.wild
            options.as_placed(cloud.xyz, kept)
            cloud = select_points(cloud, kept)
            if options.voxel:
                voxels = voxels if self.one_map and voxels else VoxelSet(options.voxel)
                cloud = select_points(cloud, voxels.add(cloud.xyz))
            yield number, cloud
        self._sum_up()

    def whole_map(self) -> PointCloud:
        parts, points = [], 0
        even = not (self.options.voxel or self.options.box)
        for _, cloud in self.clouds():
            parts.append(cloud)
            points += len(cloud)
            # Sweeps that are not thinned are much alike, so the first tell how large it will be.
            share = self._share_read if even and len(parts) > 20 and self._share_read > 0 else 1
            if points / share > MAX_MAP_POINTS:
                raise DataError(
                    f"a map of {self.recording.path} would have over {MAX_MAP_POINTS:,} points; "
                    "--voxel thins it"
                )
        return join_sweeps(parts, str(self.recording.path))

    def _sweeps(self, title: str) -> Iterator[Sweep]:
        topic = self.recording.topics[self.topic]
        _, sweeps = add_point_times(self.recording.sweeps(self.topic), self.time_offset)
        length = topic.length
        with show_progress(title, 1) as report:
            for done, sweep in enumerate(sweeps, 1):
                yield sweep
                elapsed = sweep.stamp - self._first.stamp
                # A message may be one packet of a sweep, and a bad stamp stretches the length.
                by_time = elapsed / length if length > 0 else 0
                self._share_read = min(max(by_time, done / topic.messages), 1)
                report(self._share_read)

    def _scenery(self, title: str) -> Iterator[Sweep]:
        """The sweeps without the vehicle, which would tell odometry that nothing moves."""
        vehicle = FilterOptions(
            min_range=self.options.min_range, exclude_box=self.options.exclude_box
        )
        for sweep in self._sweeps(title):
            kept = vehicle.as_sensed(sweep.cloud)
            if sweep.wild is not None:
                kept &= ~sweep.wild
            times = None if sweep.times is None else sweep.times[kept]
            yield replace(sweep, cloud=select_points(sweep.cloud, kept), times=times, wild=None)

    def _placed(self, sweep: Sweep, deskew: bool) -> PointCloud:
        pose = self.placer.pose(sweep)
        xyz = self.placer.place(sweep, pose, deskew)
        share = 1 / self.tally.sweeps if self.one_map else 1
        self.sensor = share * pose[:3, 3] + (1 - share) * self.sensor
        if self.track is not None and (poses := self.placer.world_poses(sweep)) is not None:
            self.track[-1:] = zip(sweep.span, poses, strict=True)
        cloud = sweep.cloud.with_arrays(sweep.cloud.xyz, self._fields(sweep))
        return cloud if xyz is None else with_positions(cloud, xyz)

    def _skew(self, sweep: Sweep) -> str:
        """Return why the sweep would smear a map whose other sweeps are deskewed, or ""."""
        deskews = self.options.deskew and self.clock.field and self.placer.source
        untimed = sweep.times is None and len(sweep.cloud)
        return _NO_TIMES if self.one_map and deskews and untimed else ""

    def _obstacle(self, sweep: Sweep) -> str:
        """Why the sweep is not deskewed."""
        if not self.options.deskew:
            return "it was turned off"
        if sweep.times is None:
            return self.clock.problem or _NO_TIMES
        if self.placer.motion.source == NONE and not self._alone:
            return "the sensor stood still"
        return self.placer.obstacle(sweep)

    def _fields(self, sweep: Sweep) -> dict[str, np.ndarray]:
        """The sensor's own, and `time` in seconds: each point's, or else the header's."""
        fields, source = dict(sweep.cloud.fields), self.clock.field
        if sweep.times is None and not sweep.stamped:
            return fields
        if sweep.times is not None and source and (source == TIME or _is_wide(fields[source])):
            del fields[source]
        if TIME in fields:
            fields[make_unique_name("original_time", fields)] = fields[TIME]
        fields[TIME] = (
            np.full(len(sweep.cloud), sweep.stamp) if sweep.times is None else sweep.times
        )
        return fields

    def _sum_up(self) -> None:
        if not self.tally.sweeps:
            reason = next(iter(self.tally.left_out.values()))
            raise DataError(f"{self.recording.path}: the motion covers no sweep: {reason}")
        for notice in self.tally.notices():
            self.recording.note(notice)
        if self.tally.deskewed and not self.time_offset:
            self._note_late_header()

    def _note_late_header(self) -> None:
        """Warn if the first sweep was recorded before its point times say that it ended."""
        first, logged = self._first, self.recording.topics[self.topic].first_logged
        start, end = first.span
        from_header = first.time_shift or not self.clock.absolute
        # A bag that a script wrote has the header's own stamp as the time of recording.
        if from_header and start + _LEAST_LATENCY < logged < (start + end) / 2:
            self.recording.note(
                "The first sweep was recorded before its point times end. If the driver stamps "
                f"a sweep at its end, give --time-offset {start - end:.3f}."
            )


def _is_wide(values: np.ndarray) -> bool:
    """Whether they are 64-bit integers, which PLY cannot hold."""
    return values.dtype in (np.int64, np.uint64)


def join_sweeps(parts: list[PointCloud], name: str) -> PointCloud:
    """Unlike `cloud.concatenate_clouds`, it keeps only the fields that all have, and empties the parts."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    names = dict.fromkeys(field for part in parts for field in part.fields)
    shared = [field for field in names if all(field in part.fields for part in parts)]
    report_left_out("a map of unlike sweeps", [field for field in names if field not in shared])
    # Each field is let go of as it is joined, so the peak is little more than the map.
    fields = {field: np.concatenate([part.fields.pop(field) for part in parts]) for field in shared}
    whole = PointCloud(np.concatenate([part.xyz for part in parts]), fields, name=name)
    whole.single_precision = all(part.single_precision for part in parts)
    return whole


@contextmanager
def open_pipeline(
    recording: StrPath,
    options: PrepareOptions,
    one_map: bool = False,
    upright: bool = False,
    with_track: bool = False,
) -> Iterator[SweepPipeline]:
    metadata = None if options.metadata is None else Path(options.metadata)
    with open_recording(Path(recording), metadata) as opened:
        opened.inputs += [Path(file) for file in (metadata, options.poses) if file]
        yield SweepPipeline(opened, options, one_map, upright, with_track)

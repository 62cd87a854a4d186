"""From a recording's sweeps to clean clouds in one frame."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.fields import unused_name
from pointwright.io.formats import StrPath
from pointwright.progress import progress
from pointwright.sensor.accumulate import accumulated
from pointwright.sensor.filters import Filters
from pointwright.sensor.motion.choice import NONE, choose_motion
from pointwright.sensor.placing import Placer
from pointwright.sensor.sources.recording import Recording
from pointwright.sensor.sweep import Sweep, moved, select
from pointwright.sensor.times import TIME, timed_sweeps

log = logging.getLogger("pointwright")

MAX_MAP_POINTS = 100_000_000
_LARGEST_STEP_BACK = 1.0


@dataclass(frozen=True, kw_only=True)
class Options(Filters):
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


class Preparer:
    """One pass over a recording, and the count of what became of its sweeps."""

    def __init__(
        self, recording: Recording, options: Options, one_map: bool = False, upright: bool = False
    ) -> None:
        """`upright` turns the points of a tilted sensor so that z is up, as models need."""
        self.recording, self.options = recording, options
        self.topic = recording.choose(options.topic)
        self.one_map, self._upright = one_map, upright
        self.clock, sweeps = timed_sweeps(recording.sweeps(self.topic), options.time_offset)
        first = next(sweeps, None)
        if first is None:
            raise DataError(f"{recording.path} holds no whole sweep")
        self._first, self._alone = first, next(sweeps, None) is None
        self.sweeps = self.deskewed = 0
        self.sensor = np.zeros(3)
        """Where it stood for the latest sweep, or on average for a map."""
        self.left_out: list[int] = []
        self.not_deskewed: Counter[str] = Counter()
        self.track: list[tuple[float, np.ndarray]] | None = None
        """Set it to a list for the sensor's poses: at each sweep's start, and the last's end."""
        self._share_read = 0.0

    @cached_property
    def placer(self) -> Placer:
        options, sensor = self.options, self._first.frame
        frame = options.frame and options.frame.lstrip("/")
        asked = os.fspath(options.poses) if options.poses else None
        rigid = self.recording.tf.rigid
        new_frame = frame not in (None, sensor) and not rigid.find(str(frame), sensor)
        wants_map = frame == "map" if frame else self.one_map
        world = (frame or "map") if wants_map or (asked and new_frame) else None
        motion = choose_motion(self.recording, sensor, asked, world, self._alone, self._scenery)
        if frame is None and self.one_map:
            frame = motion.tree.world(sensor)
        return Placer(
            self.recording, self.topic, motion, self._first, frame,
            level=options.level, upright=self._upright and not options.frame,
        )  # fmt: skip

    def clouds(self) -> Iterator[tuple[int, PointCloud]]:
        """Each sweep that can be placed, with its number in the recording."""
        placer, options, shortfall = self.placer, self.options, ""
        if options.voxel:
            from pointwright.sensor.thinning import VoxelSet  # It loads Numba.
        voxels, latest = None, -np.inf
        for number, sweep in enumerate(self._sweeps("Preparing")):
            if placer.source and sweep.stamp < latest - _LARGEST_STEP_BACK:
                raise DataError(
                    f"{self.recording.path}: the clock jumps back from {latest:.3f} to "
                    f"{sweep.stamp:.3f} s at sweep {number}, so its motion is ambiguous"
                )
            latest = max(latest, sweep.stamp)
            if missing := placer.shortfall(sweep):
                shortfall = shortfall or missing
                self.left_out.append(number)
                continue
            cloud = self._placed(sweep)
            kept = options.as_sensed(sweep.cloud) if len(cloud) else np.ones(0, bool)
            options.as_placed(cloud.xyz, kept)
            cloud = select(cloud, kept)
            if options.voxel:
                voxels = voxels if self.one_map and voxels else VoxelSet(options.voxel)
                cloud = select(cloud, voxels.add(cloud.xyz))
            yield number, cloud
        self._sum_up(shortfall)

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
        return accumulated(parts, str(self.recording.path))

    def _sweeps(self, title: str) -> Iterator[Sweep]:
        topic = self.recording.topics[self.topic]
        _, sweeps = timed_sweeps(self.recording.sweeps(self.topic), self.options.time_offset)
        length = topic.last - topic.first
        with progress(title, 1) as report:
            for done, sweep in enumerate(sweeps, 1):
                yield sweep
                elapsed = sweep.stamp - self._first.stamp
                self._share_read = min(elapsed / length if length > 0 else done / topic.messages, 1)
                report(self._share_read)

    def _scenery(self, title: str) -> Iterator[Sweep]:
        """The sweeps without the vehicle, which would tell odometry that nothing moves."""
        vehicle = Filters(min_range=self.options.min_range, exclude_box=self.options.exclude_box)
        for sweep in self._sweeps(title):
            kept = vehicle.as_sensed(sweep.cloud)
            times = None if sweep.times is None else sweep.times[kept]
            yield replace(sweep, cloud=select(sweep.cloud, kept), times=times)

    def _placed(self, sweep: Sweep) -> PointCloud:
        obstacle, pose = self._obstacle(sweep), self.placer.pose(sweep)
        xyz = self.placer.place(sweep, pose, deskew=not obstacle)
        self.sweeps += 1
        share = 1 / self.sweeps if self.one_map else 1
        self.sensor = share * pose[:3, 3] + (1 - share) * self.sensor
        self.deskewed += not obstacle
        if obstacle and len(sweep.cloud):
            self.not_deskewed[obstacle] += 1
        if self.track is not None and (poses := self.placer.world_poses(sweep)) is not None:
            self.track[-1:] = zip(sweep.span, poses, strict=True)
        cloud = sweep.cloud.with_arrays(sweep.cloud.xyz, self._fields(sweep))
        return cloud if xyz is None else moved(cloud, xyz)

    def _obstacle(self, sweep: Sweep) -> str:
        """Why the sweep is not deskewed."""
        if not self.options.deskew:
            return "it was turned off"
        if sweep.times is None:
            return self.clock.problem or "the point times are missing or make no sense"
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
            fields[unused_name("original_time", fields)] = fields[TIME]
        fields[TIME] = (
            np.full(len(sweep.cloud), sweep.stamp) if sweep.times is None else sweep.times
        )
        return fields

    def _sum_up(self, shortfall: str) -> None:
        if not self.sweeps:
            raise DataError(f"{self.recording.path}: the motion covers no sweep: {shortfall}")
        if self.left_out:
            log.warning(
                "Left out %d of %d sweeps, since motion is not extrapolated: %s.",
                len(self.left_out), len(self.left_out) + self.sweeps, shortfall,
            )  # fmt: skip
        for reason, count in self.not_deskewed.items():
            share = f" for {count} of {self.sweeps} sweeps" * (count < self.sweeps)
            log.warning("Deskewing is off%s: %s.", share, reason)
        if self._first.foreign_clock:
            log.warning(
                "The point times are on another clock than the headers, "
                "so each sweep is taken to start at its header's stamp."
            )


def _is_wide(values: np.ndarray) -> bool:
    """Whether they are 64-bit integers, which PLY cannot hold."""
    return values.dtype in (np.int64, np.uint64)

"""How the other commands take a recording."""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pointwright.api.prepare import clouds_and_files, names_map, preparing
from pointwright.cloud import PointCloud
from pointwright.errors import PointwrightError
from pointwright.io import write
from pointwright.io.formats import StrPath
from pointwright.sensor.preparation import Options
from pointwright.sensor.sources.kinds import is_recording
from pointwright.sensor.sources.opening import open_recording
from pointwright.sensor.sources.recording import Recording, Topic, reading
from pointwright.sensor.times import timed_sweeps

__all__ = ["clouds_to_write", "describe_recording", "is_recording", "read_map", "sweep_files"]

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class CloudInfo:
    """A cloud topic, as its first sweep shows it."""

    stamp: float
    rate: float | None  # Sweeps a second, at the start.
    points: int  # A cloud message's no-returns included.
    fields: dict[str, str]  # Each field's type.
    times: str  # How the points' times are read, or why they cannot be.


@dataclass(frozen=True)
class TopicInfo:
    name: str
    type: str
    messages: int
    rate: float | None  # Messages a second.
    start: float  # By the headers, for clouds, IMUs and odometry; else by the recorder.
    end: float
    frame: str | None
    cloud: CloudInfo | None


@dataclass(frozen=True)
class LinkInfo:
    parent: str
    child: str
    static: bool
    poses: int


@dataclass(frozen=True)
class RecordingInfo:
    path: Path
    format: str
    topics: list[TopicInfo]
    frames: list[str]
    tf: list[LinkInfo]
    cut_off: str | None


def describe_recording(path: StrPath) -> RecordingInfo:
    """A recording's topics, frames, fields, rates and tf tree."""
    with open_recording(Path(path)) as recording:
        topics = [
            _topic_info(recording, recording.topics[name]) for name in sorted(recording.topics)
        ]
    links = [
        LinkInfo(link.parent, link.child, link.static, len(link.trajectory.times))
        for link in recording.tf.links.values()
    ]
    frames = sorted({*recording.tf.frames, *(topic.frame for topic in topics if topic.frame)})
    return RecordingInfo(Path(path), recording.kind, topics, frames, links, recording.cut_off)


def _topic_info(recording: Recording, topic: Topic) -> TopicInfo:
    cloud, frame = None, topic.frame
    try:
        sweeps = recording.sweeps(topic.name) if topic.name in recording.cloud_topics else []
        if first := list(islice(sweeps, 4)):
            fields = {name: values.dtype.name for name, values in first[0].cloud.fields.items()}
            elapsed, clock = first[-1].stamp - first[0].stamp, timed_sweeps(first)[0]
            rate = (len(first) - 1) / elapsed if elapsed > 0 else None
            cloud = CloudInfo(first[0].stamp, rate, len(first[0].cloud), fields, str(clock))
            frame = first[0].frame
    except PointwrightError as error:
        if len(recording.topics) == 1:
            raise
        log.warning("%s is not described: %s.", topic.name, error)
    return TopicInfo(
        topic.name, topic.type, topic.messages, topic.rate, topic.first, topic.last, frame, cloud
    )


def clouds_to_write(
    recording: StrPath,
    out: StrPath,
    *,
    topic: str | None = None,
    poses: StrPath | None = None,
    frame: str | None = None,
) -> Iterator[tuple[PointCloud, Path]]:
    """What `prepare` would write and where, but with z up, as models need."""
    options = Options(topic=topic, poses=poses, frame=frame)
    with preparing(recording, options, names_map(Path(out), recording), upright=True) as preparer:
        yield from clouds_and_files(preparer, Path(out))


def read_map(
    recording: StrPath,
    *,
    topic: str | None = None,
    poses: StrPath | None = None,
    frame: str | None = None,
    voxel: float | None = 0.02,
) -> PointCloud:
    """All the sweeps as one cloud in the world's frame, with z up and a point a voxel."""
    options = Options(topic=topic, poses=poses, frame=frame, voxel=voxel)
    with preparing(recording, options, one_map=True, upright=True) as preparer:
        return preparer.whole_map()


def sweep_files(recording: StrPath, cache: Path, topic: str | None = None) -> list[Path]:
    """The sweeps as files under `cache`, which are written once for each state of a recording."""
    path = Path(recording).resolve()
    with reading(path):
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        state = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    folder = cache / f"{path.stem}-{hashlib.sha256(repr([state, topic]).encode()).hexdigest()[:16]}"
    if not folder.is_dir():
        partial = folder.with_name(f".partial-{folder.name}")
        shutil.rmtree(partial, ignore_errors=True)
        for cloud, file in clouds_to_write(recording, partial, topic=topic):
            write(cloud, file)
        partial.rename(folder)
    return sorted(folder.glob("*.ply"))

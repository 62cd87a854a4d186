"""The description of a recording that `info` gives."""

import logging
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pointwright.errors import PointwrightError
from pointwright.io.formats import StrPath
from pointwright.sensor.recording import Recording, TopicStats, open_recording
from pointwright.sensor.sweep import Sweep
from pointwright.sensor.times import SWEEPS_TO_STUDY, add_point_times

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class CloudTopicInfo:
    """A cloud topic, as its first sweeps show it.

    Attributes:
        stamp: the time of the first sweep, in seconds.
        rate: the sweeps per second at the start, if there are several.
        points: the number of rows in the first sweep, including a message's rows without a return.
        fields: the type of each field.
        times: how the points' times are read, or why they cannot be.
    """

    stamp: float
    rate: float | None
    points: int
    fields: dict[str, str]
    times: str


@dataclass(frozen=True)
class TopicInfo:
    """One topic of a recording.

    Attributes:
        name, type: the topic's name, and the type of its messages.
        messages, rate: the number of messages, and how many come per second.
        start, end: the times of the first and the last, in seconds. They are those of the headers
            for clouds, IMUs and odometry, and otherwise those of the recorder.
        frame: the frame that the headers name.
        cloud: more about a topic of point clouds.
    """

    name: str
    type: str
    messages: int
    rate: float | None
    start: float
    end: float
    frame: str | None
    cloud: CloudTopicInfo | None


@dataclass(frozen=True)
class LinkInfo:
    """One link of the tf tree.

    Attributes:
        parent, child: the frames that it joins.
        static: whether it has one pose for all time.
        poses: the number of its poses.
        namespace: that of its tf topic. In an OSF file it is the sensor's name.
    """

    parent: str
    child: str
    static: bool
    poses: int
    namespace: str = ""


@dataclass(frozen=True, repr=False)
class RecordingInfo:
    """What a recording holds.

    Attributes:
        path, format: the recording, and the name of its format.
        topics: all its topics, sorted by name.
        frames: the names of all frames in tf and in the headers.
        tf: the links between frames.
        cut_off: where the recording ends, if it ends too soon.
        damage: where its data is corrupt, if some is.
    """

    path: Path
    format: str
    topics: list[TopicInfo]
    frames: list[str]
    tf: list[LinkInfo]
    cut_off: str | None
    damage: str | None

    def __repr__(self) -> str:
        clouds = [topic.name for topic in self.topics if topic.cloud]
        return (
            f"<RecordingInfo of {self.path}: {self.format}, {len(self.topics)} topics, "
            f"clouds on {', '.join(clouds) or 'none'}>"
        )


def describe_recording(path: StrPath) -> RecordingInfo:
    """Return a recording's topics, frames, fields, rates and tf tree."""
    with open_recording(Path(path)) as recording:
        topics = [_describe_topic(recording, recording.topics[n]) for n in sorted(recording.topics)]
    links = [
        LinkInfo(link.parent, link.child, link.static, len(link.trajectory.times), namespace)
        for namespace, tree in recording.trees.items()
        for link in tree.links.values()
    ]
    linked = {frame for link in links for frame in (link.parent, link.child)}
    return RecordingInfo(
        path=Path(path),
        format=recording.format,
        topics=topics,
        frames=sorted({*linked, *(topic.frame for topic in topics if topic.frame)}),
        tf=links,
        cut_off=recording.cut_off,
        damage=recording.damage,
    )


def _describe_topic(recording: Recording, topic: TopicStats) -> TopicInfo:
    cloud, frame = None, topic.frame
    try:
        sweeps = recording.read_sweeps(topic.name) if topic.name in recording.cloud_topics else []
        if first := list(islice((s for s in sweeps if not s.damage), SWEEPS_TO_STUDY)):
            cloud, frame = _describe_sweeps(first), first[0].frame
    except PointwrightError as error:
        if len(recording.topics) == 1:
            raise
        log.warning("%s is not described: %s.", topic.name, error)
    return TopicInfo(
        name=topic.name,
        type=topic.type,
        messages=topic.messages,
        rate=topic.rate,
        start=topic.first,
        end=topic.last,
        frame=frame,
        cloud=cloud,
    )


def _describe_sweeps(sweeps: list[Sweep]) -> CloudTopicInfo:
    clock, timed = add_point_times(sweeps)
    stamps = [sweep.stamp for sweep in timed]
    elapsed = stamps[-1] - stamps[0]
    return CloudTopicInfo(
        stamp=stamps[0],
        rate=(len(sweeps) - 1) / elapsed if elapsed > 0 else None,
        points=len(sweeps[0].cloud),
        fields={name: values.dtype.name for name, values in sweeps[0].cloud.fields.items()},
        times=str(clock),
    )

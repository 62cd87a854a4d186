"""Describing a recording."""

import logging
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pointwright.errors import PointwrightError
from pointwright.io.formats import StrPath
from pointwright.sensor.recording import Recording, TopicStats, open_recording
from pointwright.sensor.times import SWEEPS_TO_STUDY, add_point_times

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class CloudTopicInfo:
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
    cloud: CloudTopicInfo | None


@dataclass(frozen=True)
class LinkInfo:
    parent: str
    child: str
    static: bool
    poses: int
    namespace: str = ""  # Of its tf topic; in an OSF, the sensor.


@dataclass(frozen=True)
class RecordingInfo:
    path: Path
    format: str
    topics: list[TopicInfo]
    frames: list[str]
    tf: list[LinkInfo]
    cut_off: str | None
    damage: str | None


def describe_recording(path: StrPath) -> RecordingInfo:
    """A recording's topics, frames, fields, rates and tf tree."""
    with open_recording(Path(path)) as recording:
        topics = [
            _describe_topic(recording, recording.topics[name]) for name in sorted(recording.topics)
        ]
    links = [
        LinkInfo(link.parent, link.child, link.static, len(link.trajectory.times), namespace)
        for namespace, tree in recording.trees.items()
        for link in tree.links.values()
    ]
    linked = {frame for link in links for frame in (link.parent, link.child)}
    frames = sorted({*linked, *(topic.frame for topic in topics if topic.frame)})
    return RecordingInfo(
        Path(path), recording.kind, topics, frames, links, recording.cut_off, recording.damage
    )


def _describe_topic(recording: Recording, topic: TopicStats) -> TopicInfo:
    cloud, frame = None, topic.frame
    try:
        sweeps = recording.sweeps(topic.name) if topic.name in recording.cloud_topics else []
        if first := list(islice((s for s in sweeps if not s.damage), SWEEPS_TO_STUDY)):
            fields = {name: values.dtype.name for name, values in first[0].cloud.fields.items()}
            clock, timed = add_point_times(first)
            stamps = [sweep.stamp for sweep in timed]
            elapsed = stamps[-1] - stamps[0]
            rate = (len(first) - 1) / elapsed if elapsed > 0 else None
            cloud = CloudTopicInfo(stamps[0], rate, len(first[0].cloud), fields, str(clock))
            frame = first[0].frame
    except PointwrightError as error:
        if len(recording.topics) == 1:
            raise
        log.warning("%s is not described: %s.", topic.name, error)
    return TopicInfo(
        topic.name, topic.type, topic.messages, topic.rate, topic.first, topic.last, frame, cloud
    )

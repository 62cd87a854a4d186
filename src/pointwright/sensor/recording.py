"""The interface of every kind of recording, and the function that opens one."""

import logging
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError, FileError, PointwrightError, UsageError
from pointwright.extras import require_extra
from pointwright.sensor.motion.tf import FrameTree, list_namespaces
from pointwright.sensor.paths import BAG_METADATA, CAPTURE_NAME, is_recording
from pointwright.sensor.sweep import Revolution, Sweep

log = logging.getLogger("pointwright")

_DAY = 86_400.0
_LEADS_KEPT = 200


@contextmanager
def open_recording(path: Path, metadata: Path | None = None) -> Iterator["Recording"]:
    """Yield a bag, a packet capture or a sequence of scans, with its topics and motion surveyed.

    `metadata` is an Ouster's JSON file, or a Velodyne's calibration.
    """
    # After an error a reader may still hold an unpacked file, which Windows then cannot delete.
    with tempfile.TemporaryDirectory(prefix="pointwright-", ignore_cleanup_errors=True) as scratch:
        with translate_read_errors(path):
            for file in filter(None, [path, metadata]):
                file.stat()  # A missing file is named before anything is read.
            recording = _open_reader(path, Path(scratch), metadata)
        yield recording


def _open_reader(path: Path, scratch: Path, metadata: Path | None) -> "Recording":
    """Return the reader that suits the path. Only its own libraries are imported."""
    if not is_recording(path):
        from pointwright.sensor.readers.scans import ScanSequence

        return ScanSequence(path)
    if CAPTURE_NAME.search(path.name):
        from pointwright.sensor.readers.captures import open_capture

        return open_capture(path, metadata)
    require_extra("recordings")
    from pointwright.sensor.readers.bag import BagRecording

    return BagRecording(path.parent if path.name == BAG_METADATA else path, scratch, metadata)


@dataclass
class TopicStats:
    """What the survey of a recording has seen of one topic. Times are in seconds.

    Attributes:
        first, last: the earliest and the latest time, by the headers if the type is known to have
            one, and otherwise by the recorder.
        first_logged, last_logged: when the recorder received the first and the last message.
        leads: for the first few messages, by how much the header is ahead of the recorder.
    """

    name: str
    type: str
    messages: int = 0
    first: float = np.inf
    last: float = -np.inf
    frame: str | None = None
    first_logged: float = np.nan
    last_logged: float = np.nan
    leads: list[float] = field(default_factory=list)

    def add_message(self, time: float, logged: float | None = None) -> None:
        """Count a message with this time, which the recorder received then or at `logged`."""
        self.last_logged = time if logged is None else logged
        if not self.messages:
            self.first_logged = self.last_logged
        if self.messages < _LEADS_KEPT:
            self.leads.append(time - self.last_logged)
        self.messages += 1
        self.first, self.last = min(self.first, time), max(self.last, time)

    @property
    def duration(self) -> float:
        """The seconds by the headers, or by the recorder if a wrong stamp adds over a day."""
        stamped, logged = max(self.last - self.first, 0.0), self.last_logged - self.first_logged
        return logged if stamped - _DAY > logged > 0 else stamped

    @property
    def rate(self) -> float | None:
        """The messages per second, or None if they all have one time."""
        return (self.messages - 1) / self.duration if self.duration else None


class ImuReadings(NamedTuple):
    """All the readings of one IMU."""

    frame: str
    rows: np.ndarray
    """(M, 7): the time in seconds, the acceleration in m/s² or g, and the turning in rad/s."""
    topic: str = ""
    """The bag's topic, or "" for an IMU that shares the LiDAR's clock."""


class Recording(ABC):
    """A source of sweeps. A subclass surveys the topics and the motion when it is built.

    Attributes:
        path, format: the recording, and the name of its format.
        inputs: every file that is read, which no result may replace.
        topics: all the topics, by name.
        cloud_topics: the names of those that give sweeps.
        trees: all the frames, as a tree for each ROS namespace or sensor that has its own.
        tf: the frames that belong to the topic that `select_topic` was given.
        odometry: a tree of one link for each odometry or pose topic. A child frame named ""
            stands for the sensor.
        other_robots: the namespaces whose topics say nothing of the selected sensor.
        motion_lead: the seconds by which the stamps of tf and odometry are ahead of the recorder.
        has_times: False if the sweeps' stamps are only their numbers, at a usual rate.
        cut_off: where the recording ends, if it ends too soon.
        damage: where its data is corrupt, if some is. A file that only ends too soon has none.
        notices: a sentence for each thing that was left out or assumed.
    """

    def __init__(self, path: Path, format_name: str) -> None:
        self.path, self.format = path, format_name
        self.inputs = [path]
        self.topics: dict[str, TopicStats] = {}
        self.cloud_topics: list[str] = []
        self.trees: dict[str, FrameTree] = {}
        self.tf = FrameTree()
        self.odometry: dict[str, FrameTree] = {}
        self.other_robots: set[str] = set()
        self.motion_lead = 0.0
        self.has_times = True
        self.cut_off: str | None = None
        self.damage: str | None = None
        self.notices: list[str] = []

    def choose_topic(self, wanted: str | None) -> str:
        """Return the cloud topic that the user named, or else the only one.

        Raises:
            DataError: there is no such topic.
            UsageError: there are several, and none was named.
        """
        if not self.cloud_topics:
            listed = ", ".join(self.topics) or "none"
            raise DataError(f"{self.path} holds no point clouds; its topics are: {listed}")
        listed = ", ".join(self.cloud_topics)
        if wanted is None:
            defaults = self._list_default_topics()
            if len(defaults) == 1:
                return defaults[0]
            raise UsageError(
                f"{self.path} has several cloud topics; choose with `topic=`: {listed}"
            )
        if found := find_topic(wanted, self.cloud_topics):
            return found
        raise DataError(f"{self.path} has no cloud topic {wanted}; it has: {listed}")

    def select_topic(self, topic: str) -> None:
        """Set `tf` to the frames of this cloud topic's sensor."""
        self.tf = self.trees.get(topic, self.tf)

    def read_sweeps(self, topic: str) -> Iterator[Sweep]:
        """Yield the topic's sweeps as the sensor gave them. Each call reads from the start."""
        with translate_read_errors(self.path):
            yield from self._decode_sweeps(topic)

    def read_imus(self, topic: str, offset: float = 0.0) -> list[ImuReadings]:
        """Return the readings of each IMU that may belong to the sensor of this cloud topic.

        `offset` seconds are added to the times of an IMU that is on the sensor's own clock.
        """
        return []

    def takes_metadata(self, topic: str) -> bool:
        """Return whether the topic holds packets, which a sensor's metadata helps to decode."""
        return False

    def uses_ptp(self, topic: str) -> bool:
        """Return whether the sensor's metadata says that PTP sets its clock."""
        return False

    def is_of_other_robot(self, topic: str) -> bool:
        """Return whether the topic lies in the namespace of another robot than the selected one."""
        return not self.other_robots.isdisjoint(list_namespaces(topic))

    def add_notice(self, notice: str) -> None:
        """Log the sentence and keep it for the summary, unless that has been done."""
        if notice not in self.notices:
            self.notices.append(notice)
            log.warning("%s", notice)

    @abstractmethod
    def _decode_sweeps(self, topic: str) -> Iterator[Sweep]:
        """Yield the topic's sweeps. It may raise whatever its library raises."""

    def _list_default_topics(self) -> list[str]:
        """Return the cloud topics that may be used when the user names none."""
        return self.cloud_topics

    def _report_early_end(self, where: str) -> None:
        self.cut_off = self.cut_off or where
        self.add_notice(f"{self.path} {where}; the whole sweeps before that are used.")

    def _drop_partial_end(self, revolutions: Iterable[Revolution]) -> Iterator[Sweep]:
        """Yield the sweeps that were made from packets, without the last if it is incomplete."""
        held = None
        for revolution in revolutions:
            if held is not None:
                yield held.sweep
            held = revolution
        if held is None:
            raise DataError(f"{self.path} holds no packets that fit the sensor's metadata")
        if held.is_complete:
            yield held.sweep
        else:
            self._report_early_end(
                f"is cut off within the sweep that starts at {held.sweep.stamp:.3f} s"
            )


def find_topic(wanted: str, topics: Iterable[str]) -> str | None:
    """Return the topic of that name, with or without its leading slash, or None."""
    return next((topic for topic in topics if topic.lstrip("/") == wanted.lstrip("/")), None)


@contextmanager
def translate_read_errors(path: Path | str) -> Iterator[None]:
    """Turn an error of any type that a parser raises into a `FileError` of one line."""
    try:
        yield
    except (PointwrightError, MemoryError):
        raise
    except OSError as error:
        raise FileError(
            f"cannot read {error.filename or path}: {error.strerror or error}"
        ) from error
    except Exception as error:
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise FileError(f"{path} is damaged, or not what its name says ({reason})") from error

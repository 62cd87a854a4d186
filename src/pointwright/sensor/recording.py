"""What every kind of recording offers.

TODO merged: Opening a recording of any kind.
"""

import logging
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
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


@dataclass
class TopicStats:
    name: str
    type: str
    messages: int = 0
    first: float = np.inf
    """Seconds: of the header where the type is known to have one, else of the recorder."""
    last: float = -np.inf
    frame: str | None = None
    first_logged: float = np.nan
    """When the recorder received the first message."""
    last_logged: float = np.nan

    def count(self, time: float, logged: float | None = None) -> None:
        self.last_logged = time if logged is None else logged
        if not self.messages:
            self.first_logged = self.last_logged
        self.messages += 1
        self.first, self.last = min(self.first, time), max(self.last, time)

    @property
    def length(self) -> float:
        """Seconds by the headers, or by the recorder where a wrong stamp adds over a day."""
        stamped, logged = max(self.last - self.first, 0.0), self.last_logged - self.first_logged
        return logged if stamped - _DAY > logged > 0 else stamped

    @property
    def rate(self) -> float | None:
        return (self.messages - 1) / self.length if self.length else None


class ImuReadings(NamedTuple):
    frame: str
    rows: np.ndarray
    """(M, 4) times, and what the accelerometer read, in any unit."""


class Recording(ABC):
    """Opening one surveys its topics and its motion. Each call of `sweeps` reads it again."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path = path
        self.kind = kind
        self.inputs = [path]
        self.topics: dict[str, TopicStats] = {}
        self.cloud_topics: list[str] = []
        self.tf = FrameTree()
        """The frames of the topic that was selected."""
        self.trees: dict[str, FrameTree] = {}
        """All the frames: a tree for each ROS namespace, or each sensor, that has its own."""
        self.odometry: dict[str, FrameTree] = {}
        """The one link of each odometry or pose topic. A child of "" stands for the sensor."""
        self.cut_off: str | None = None
        """Where it ends, if it ends too soon."""
        self.damage: str | None = None
        """Where stored data is corrupt, if some is. A file that only ends too soon has none."""
        self.other_robots: set[str] = set()
        """The namespaces whose topics say nothing of the selected sensor."""
        self.motion_lead = 0.0
        """Seconds by which the stamps of tf and odometry are ahead of the recorder's clock."""
        self.has_times = True
        """False if the sweeps' stamps are only their numbers, at a usual rate."""
        self.notices: list[str] = []
        """A sentence for each thing that was passed over or assumed."""

    @abstractmethod
    def _decoded(self, topic: str) -> Iterator[Sweep]: ...

    def sweeps(self, topic: str) -> Iterator[Sweep]:
        """The topic's sweeps as the sensor gave them."""
        with translate_read_errors(self.path):
            yield from self._decoded(topic)

    def accelerations(self, topic: str, offset: float = 0.0) -> list[ImuReadings]:
        """Return the readings of each IMU that may belong to the sensor of this cloud topic.

        Those on the sensor's own clock are `offset` seconds later, as its sweeps are.
        """
        return []

    def select(self, topic: str) -> None:
        """Make `tf` that of this cloud topic's sensor."""
        self.tf = self.trees.get(topic, self.tf)

    def takes_metadata(self, topic: str) -> bool:
        """Return whether the topic holds packets, which a sensor's metadata helps to decode."""
        return False

    def uses_ptp(self, topic: str) -> bool:
        """Return whether the sensor's metadata says that PTP sets its clock."""
        return False

    def is_of_other_robot(self, topic: str) -> bool:
        return not self.other_robots.isdisjoint(list_namespaces(topic))

    def note(self, notice: str) -> None:
        """Log the sentence and keep it for the summary, unless that has been done."""
        if notice not in self.notices:
            self.notices.append(notice)
            log.warning("%s", notice)

    def choose(self, topic: str | None) -> str:
        """The cloud topic that the user named, or the only one."""
        if not self.cloud_topics:
            listed = ", ".join(self.topics) or "none"
            raise DataError(f"{self.path} holds no point clouds; its topics are: {listed}")
        listed = ", ".join(self.cloud_topics)
        if topic is None:
            usual = self._usual_topics()
            if len(usual) == 1:
                return usual[0]
            raise UsageError(f"{self.path} has several cloud topics; choose with --topic: {listed}")
        if found := find_topic(topic, self.cloud_topics):
            return found
        raise DataError(f"{self.path} has no cloud topic {topic}; it has: {listed}")

    def _usual_topics(self) -> list[str]:
        return self.cloud_topics

    def _note_end(self, where: str) -> None:
        self.cut_off = self.cut_off or where
        self.note(f"{self.path} {where}; the whole sweeps before that are used.")

    def _whole(self, turns: Iterable[Revolution]) -> Iterator[Sweep]:
        """Sweeps made from packets, without the last if the packets stop part of the way round."""
        held = None
        for turn in turns:
            if held is not None:
                yield held.sweep
            held = turn
        if held is None:
            raise DataError(f"{self.path} holds no packets that fit the sensor's metadata")
        if held.whole:
            yield held.sweep
        else:
            self._note_end(f"is cut off within the sweep that starts at {held.sweep.stamp:.3f} s")


def find_topic(wanted: str, topics: Iterable[str]) -> str | None:
    """The topic of that name, with or without its leading slash."""
    return next((topic for topic in topics if topic.lstrip("/") == wanted.lstrip("/")), None)


@contextmanager
def translate_read_errors(path: Path | str) -> Iterator[None]:
    """Turns what parsers raise, which is of every type, into one line."""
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


@contextmanager
def open_recording(path: Path, metadata: Path | None = None) -> Iterator[Recording]:
    """`metadata` is an Ouster's JSON file, or a Velodyne's calibration."""
    # After an error a reader may still hold an unpacked file, which Windows then cannot delete.
    with tempfile.TemporaryDirectory(prefix="pointwright-", ignore_cleanup_errors=True) as scratch:
        with translate_read_errors(path):
            for file in filter(None, [path, metadata]):
                file.stat()
            recording = _open(path, Path(scratch), metadata)
        yield recording


def _open(path: Path, scratch: Path, metadata: Path | None) -> Recording:
    if not is_recording(path):
        from pointwright.sensor.readers.scans import ScanSequence

        return ScanSequence(path)
    if CAPTURE_NAME.search(path.name):
        from pointwright.sensor.readers.captures import open_capture

        return open_capture(path, metadata)
    require_extra("recordings")
    from pointwright.sensor.readers.bag import BagRecording

    return BagRecording(path.parent if path.name == BAG_METADATA else path, scratch, metadata)

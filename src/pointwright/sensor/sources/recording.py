"""What every kind of recording offers."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError, FileError, PointwrightError, UsageError
from pointwright.sensor.motion.frames import FrameTree
from pointwright.sensor.sweep import Sweep, Turn

log = logging.getLogger("pointwright")


@dataclass
class Topic:
    name: str
    type: str
    messages: int = 0
    first: float = np.inf
    """Seconds: of the header where the type is known to have one, else of the recorder."""
    last: float = -np.inf
    frame: str | None = None

    def count(self, time: float) -> None:
        self.messages += 1
        self.first, self.last = min(self.first, time), max(self.last, time)

    @property
    def rate(self) -> float | None:
        return (self.messages - 1) / (self.last - self.first) if self.last > self.first else None


class Accelerations(NamedTuple):
    frame: str
    rows: np.ndarray
    """(M, 4) times, and what the accelerometer read, in any unit."""


class Recording(ABC):
    """Opening one surveys its topics and its motion. Each call of `sweeps` reads it again."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path = path
        self.kind = kind
        self.inputs = [path]
        self.topics: dict[str, Topic] = {}
        self.cloud_topics: list[str] = []
        self.tf = FrameTree()
        self.odometry: dict[str, FrameTree] = {}
        """The one link of each odometry or pose topic. A child of "" stands for the sensor."""
        self.cut_off: str | None = None
        """Where it ends, if it ends too soon."""

    @abstractmethod
    def _decoded(self, topic: str) -> Iterator[Sweep]: ...

    def sweeps(self, topic: str) -> Iterator[Sweep]:
        """The topic's sweeps as the sensor gave them."""
        with reading(self.path):
            yield from self._decoded(topic)

    def accelerations(self, topic: str) -> list[Accelerations]:
        """The readings of each IMU that may belong to the sensor of this cloud topic."""
        return []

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
        if found := named(topic, self.cloud_topics):
            return found
        raise DataError(f"{self.path} has no cloud topic {topic}; it has: {listed}")

    def _usual_topics(self) -> list[str]:
        return self.cloud_topics

    def _note_end(self, where: str) -> None:
        if self.cut_off is None:
            self.cut_off = where
            log.warning("%s %s; the whole sweeps before that are used.", self.path, where)

    def _whole(self, turns: Iterable[Turn]) -> Iterator[Sweep]:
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


def named(wanted: str, topics: Iterable[str]) -> str | None:
    """The topic of that name, with or without its leading slash."""
    return next((topic for topic in topics if topic.lstrip("/") == wanted.lstrip("/")), None)


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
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

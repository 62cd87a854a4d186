"""The newest sweep of a topic, and the count of those that were passed over."""

import threading
import time
from typing import NamedTuple

from cyclonedds.core import InstanceState, ReadCondition, SampleState, ViewState, WaitSet
from cyclonedds.domain import DomainParticipant

from pointwright.live.topics import SENSOR_DATA, Cloud, Subscription

_POLL_NANOSECONDS = 10**8


class Arrival(NamedTuple):
    data: bytes
    time: float
    """By `time.monotonic`."""


class Inbox:
    """A thread takes each sweep as it comes, since DDS does not count those that it overwrites."""

    def __init__(self, participant: DomainParticipant, topic: str) -> None:
        self._subscription = Subscription(participant, topic, Cloud, SENSOR_DATA)
        anything = ViewState.Any | InstanceState.Any | SampleState.Any
        self._waiting = ReadCondition(self._subscription.reader, anything)
        self._waitset = WaitSet(participant)
        self._waitset.attach(self._waiting)
        self._changed = threading.Condition()
        self._newest: Arrival | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._receive, daemon=True)
        self.received = self.dropped = 0

    def __enter__(self) -> "Inbox":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        self.dropped += self._newest is not None

    @property
    def lost(self) -> int:
        """Sweeps that were sent, and did not arrive whole."""
        return int(self._subscription.reader.get_sample_lost_status().total_count)

    def take(self, seconds: float) -> Arrival | None:
        """The newest sweep, waiting at most that long for one."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest, seconds)
            newest, self._newest = self._newest, None
        return newest

    def _receive(self) -> None:
        while not self._closing.is_set():
            self._waitset.wait(_POLL_NANOSECONDS)
            now = time.monotonic()
            for data in self._subscription.take():
                with self._changed:
                    self.received += 1
                    self.dropped += self._newest is not None
                    self._newest = Arrival(data, now)
                    self._changed.notify()

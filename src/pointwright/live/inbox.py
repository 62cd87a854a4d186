"""The sweeps that arrive: keeping the newest, and counting the others and those that never came."""

import struct
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pointwright.live.topics import Received
from pointwright.sensor.drivers import ros

_FEWEST_STEPS = 3
_SHORTEST_SHARE = 0.1
"""The period is near this quantile of the steps from stamp to stamp, so a few may be too short."""
_STEP_SLACK, _STEADY_SHARE = 0.25, 0.8
"""A rate is steady if that share of the steps lie within that many periods of whole periods."""
_FASTEST_REPLAY = 10.0
"""A step of over a second, and that many times the wait for it, is a jump of the clock."""


class Arrival(NamedTuple):
    """A serialised message, and when it arrived by `time.monotonic`."""

    data: bytes
    time: float


class StampGaps:
    """Counts the messages that are missing from a steady stream, by their headers' stamps.

    DDS numbers each message, but Cyclone DDS neither tells the numbers nor counts their gaps.
    """

    def __init__(self) -> None:
        self._latest: dict[tuple[int, str], tuple[float, float]] = {}
        self._step_counts: Counter[float] = Counter()

    def add(self, source: tuple[int, str], stamp: float, arrival: float) -> None:
        """Note a message from a publisher and a frame. Both times are in seconds."""
        earlier_stamp, earlier_arrival = self._latest.get(source, (stamp, arrival))
        self._latest[source] = stamp, arrival
        step = stamp - earlier_stamp
        if 0 < step < max(1.0, _FASTEST_REPLAY * (arrival - earlier_arrival)):
            self._step_counts[float(f"{step:.3g}")] += 1  # Rounding bounds the memory.

    def count_missing(self) -> int | None:
        """Return the number of missing messages, or None if the stamps show no steady rate."""
        if self._step_counts.total() < _FEWEST_STEPS:
            return None
        steps, counts = np.array(sorted(self._step_counts.items())).T
        shortest = steps[np.searchsorted(counts.cumsum(), _SHORTEST_SHARE * counts.sum())]
        single = np.abs(steps / shortest - 1) < 0.5
        periods = steps / np.average(steps[single], weights=counts[single])
        whole = np.maximum(periods.round(), 1)
        if counts[np.abs(periods - whole) < _STEP_SLACK].sum() < _STEADY_SHARE * counts.sum():
            return None
        return int(counts @ (whole - 1))


class SweepInbox:
    """Holds the newest message of a cloud topic. One thread puts messages in, and another takes.

    Attributes:
        received: the number of messages that arrived.
        dropped: the number of those that were replaced before they were taken.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._newest: Arrival | None = None
        self._gaps = StampGaps()
        self.received = self.dropped = 0

    def put(self, message: Received) -> None:
        now = time.monotonic()
        with self._changed:
            with suppress(struct.error, IndexError):  # The node will refuse it.
                stamp, frame, _ = ros.peek_header(message.data[: ros.HEADER_BYTES], "cdr")
                self._gaps.add((message.publisher, frame), stamp, now)
            self.received += 1
            self.dropped += self._newest is not None
            self._newest = Arrival(message.data, now)
            self._changed.notify()

    def take(self, seconds: float) -> Arrival | None:
        """Return the newest message, or None if none comes within that many seconds."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest, seconds)
            newest, self._newest = self._newest, None
        return newest

    def count_lost(self) -> int | None:
        """Return how many sweeps are missing between those that arrived, if that can be told."""
        with self._changed:
            return self._gaps.count_missing()

"""The node's loop: it takes the newest sweep, runs a step on it, and publishes what that gives."""

import logging
import threading
import time
from collections import Counter

import numpy as np

from pointwright.errors import PointwrightError
from pointwright.live.graph import RosNode
from pointwright.live.inbox import Arrival, SweepInbox
from pointwright.live.messages import expand_type_name
from pointwright.live.network import count_dropped_packets
from pointwright.live.step import LiveStep, Messages
from pointwright.live.sweeps import SweepReader
from pointwright.sensor.drivers import ros

log = logging.getLogger("pointwright")

_REPORT_SECONDS = 10.0
_IDLE_SECONDS = 0.1
"""While no sweep comes, tf and the conditions for stopping are checked this often."""
_SILENCE_SECONDS = 1.0
_FLUSH_SECONDS = 1.0
"""At the end, subscribers have this long to confirm the last messages."""
_SWEEP_DEPTH = 10
_BUFFER_REMEDY = "make the publisher reliable, or raise net.core.rmem_max to twice a sweep's size"


def list_out_topics(step: LiveStep, out_topic: str) -> dict[str, str]:
    """Return the full name of each of a step's topics."""
    return {
        name: name if name.startswith("/") else f"{out_topic}/{name}".rstrip("/")
        for name in step.topics
    }


class LiveNode:
    """Subscribes to a cloud topic, and publishes what a step makes of its sweeps.

    Attributes:
        inbox: holds the newest sweep, and counts those that were received, dropped or lost.
        published, deskewed, failed: numbers of sweeps.
        overflowed: the messages that a best-effort subscriber on this machine had no room for.
    """

    def __init__(
        self, node: RosNode, topic: str, reader: SweepReader, step: LiveStep, out_topic: str
    ) -> None:
        self._node, self._topic, self._reader, self._step = node, topic, reader, step
        self._publications = {
            name: node.advertise(full_name, expand_type_name(step.topics[name]))
            for name, full_name in list_out_topics(step, out_topic).items()
        }
        self.inbox = SweepInbox()
        node.subscribe(topic, ros.CLOUD, _SWEEP_DEPTH, callback=self.inbox.put)
        self.published = self.deskewed = self.failed = self.overflowed = 0
        self._latency_counts: Counter[int] = Counter()

    @property
    def unconfirmed(self) -> int:
        """The most messages, of all topics, that a reliable subscriber can have missed."""
        return sum(one.unconfirmed for one in self._publications.values())

    def spin(self, stop: threading.Event, seconds: float, sweeps: float) -> None:
        """Process sweeps until `stop` is set, or for that many seconds or that many sweeps."""
        started = reported = heard = called = time.monotonic()
        with self._node:
            while not stop.is_set() and self.published + self.failed < sweeps:
                self._node.check()
                if (now := time.monotonic()) - started > seconds:
                    break
                if now - reported > _REPORT_SECONDS:
                    reported = now
                    self._log_progress(now - started)
                if arrival := self.inbox.take(_IDLE_SECONDS):
                    self._process(arrival)
                    heard = called = arrival.time
                    continue
                self._reader.update()
                if (now := time.monotonic()) - called >= _SILENCE_SECONDS:
                    called = now
                    self._publish(self._step.report_silence(now - heard))
        self._publish(self._step.report_silence(0.0))
        self.inbox.dropped += self.inbox.take(0) is not None
        deadline = time.monotonic() + _FLUSH_SECONDS
        for publication in self._publications.values():
            publication.flush(max(deadline - time.monotonic(), 0))
        self._warn_of_losses()

    def compute_latency(self, quantile: float) -> float | None:
        """Return a quantile of the milliseconds from arrival to publication, if there are any."""
        if not self._latency_counts:
            return None
        values, counts = np.array(sorted(self._latency_counts.items())).T
        return float(values[np.searchsorted(counts.cumsum(), quantile * counts.sum())])

    def _process(self, arrival: Arrival) -> None:
        try:
            sweep = self._reader.read(arrival.data)
            self._publish(self._step.process(sweep))
        except PointwrightError as error:  # One bad sweep does not end the run.
            self.failed += 1
            log.warning("A sweep was left out: %s.", error)
            return
        self.published += 1
        self.deskewed += sweep.is_deskewed
        self._latency_counts[int(np.ceil(1000 * (time.monotonic() - arrival.time)))] += 1

    def _publish(self, messages: Messages) -> None:
        for name, message in messages.items():
            publication, data = self._publications[name], ros.serialise(message)
            if all(one.is_reliable for one in self._node.subscribers.find(publication.name)):
                publication.publish(data)
                continue
            # A best-effort subscriber confirms nothing, but Linux tells when its socket overflows.
            dropped = count_dropped_packets(self._node.domain)
            publication.publish(data)
            if count_dropped_packets(self._node.domain) > dropped:
                self.overflowed += 1
                log.warning(
                    f"A best-effort subscriber of {publication.name} is losing messages; make it "
                    "reliable, or raise net.core.rmem_default to twice their size."
                )

    def _log_progress(self, elapsed: float) -> None:
        self._warn_of_losses()
        if self.inbox.received:
            lost = self.inbox.count_lost()
            log.info(
                f"{elapsed:.0f} s: {self.published} published, {self.inbox.dropped} dropped"
                f"{'' if lost is None else f', {lost} lost on the way in'}; "
                f"95% within {self.compute_latency(0.95) or 0:.0f} ms"
            )

    def _warn_of_losses(self) -> None:
        publishers = self._node.publishers
        is_best_effort = not all(one.is_reliable for one in publishers.find(self._topic))
        remedy = f"; {_BUFFER_REMEDY}" if is_best_effort else ""
        clouds = publishers.list_topics(ros.CLOUD)
        if self.inbox.received:
            if self.inbox.count_lost():
                log.warning(f"The stamps on {self._topic} show that sweeps are missing{remedy}.")
        elif self._topic in clouds:
            log.warning(f"{self._topic} has a publisher, but no whole sweep has come{remedy}.")
        elif publishers.find(self._topic):
            log.warning(f"Nothing has come on {self._topic}, as its type is not PointCloud2.")
        elif clouds:
            log.warning(f"Nobody publishes {self._topic}; there are: {', '.join(sorted(clouds))}.")
        else:
            log.warning(
                f"Nothing has come on {self._topic}; is its publisher on this interface, "
                "and in this domain?"
            )
        if self.unconfirmed:
            log.warning("A reliable subscriber is too slow or has died, and may miss messages.")

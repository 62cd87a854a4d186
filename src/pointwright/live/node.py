"""The node: take the newest sweep, run a model on it, and publish under the sweep's header."""

import logging
import threading
import time
from collections import Counter
from dataclasses import replace

import numpy as np
from cyclonedds.domain import DomainParticipant

from pointwright.errors import PointwrightError
from pointwright.live.following import Follower
from pointwright.live.inbox import Inbox
from pointwright.live.topics import SENSOR_DATA, Cloud, Publication
from pointwright.live.work import Work
from pointwright.sensor.decode import point_cloud2
from pointwright.sensor.decode import ros_types as ros
from pointwright.sensor.sources.recording import reading
from pointwright.sensor.sweep import moved
from pointwright.sensor.times import Clock
from pointwright.valid import located_rows

log = logging.getLogger("pointwright")

_REPORT_SECONDS = 10.0


class Node:
    def __init__(
        self, participant: DomainParticipant, topic: str, out_topic: str, work: Work
    ) -> None:
        self._topic, self._work = topic, work
        self._follower = Follower(participant, topic)
        self._publication = Publication(participant, out_topic, Cloud, SENSOR_DATA)
        self.inbox = Inbox(participant, topic)
        self.published = self.deskewed = self.failed = 0
        self._milliseconds: Counter[int] = Counter()

    def spin(self, stop: threading.Event, seconds: float, sweeps: float) -> None:
        """Until it is told to stop, or has run that long, or has dealt with that many sweeps."""
        started = reported = time.monotonic()
        with self.inbox:
            while not stop.is_set() and self.published + self.failed < sweeps:
                if (now := time.monotonic()) - started > seconds:
                    break
                if now - reported > _REPORT_SECONDS:
                    reported = now
                    self._report(now - started)
                self._step()

    def latency(self, share: float) -> float | None:
        """Milliseconds from arrival to publication that this share of the sweeps stayed within."""
        if not self._milliseconds:
            return None
        values, counts = np.array(sorted(self._milliseconds.items())).T
        return float(values[np.searchsorted(counts.cumsum(), share * counts.sum())])

    def _step(self) -> None:
        arrival = self.inbox.take(0.1)
        if arrival is None:
            self._follower.update()
            return
        try:
            self._publication.publish(self._answer(arrival.data))
        except PointwrightError as error:  # One bad sweep does not end the run.
            self.failed += 1
            log.warning("A sweep was left out: %s.", error)
            return
        self.published += 1
        self._milliseconds[int(np.ceil(1000 * (time.monotonic() - arrival.time)))] += 1

    def _answer(self, data: bytes) -> bytes:
        with reading(f"a message on {self._topic}"):
            message = ros.deserialise(data, ros.CLOUD, "cdr")
            whole = point_cloud2.decode(message, self._topic)
        seen = located_rows(whole.cloud.xyz)
        sweep = replace(whole, cloud=whole.cloud.take(seen))
        sweep = Clock.of([sweep]).timed(sweep)
        xyz, turn, obstacle = self._follower.straightened(sweep)
        if sweep.time_shift and not obstacle:
            log.warning(
                "Some point times are on another clock, so their headers say when they start."
            )
        if self._work.result == "labelled":
            all_rows = np.full_like(whole.cloud.xyz, np.nan)
            all_rows[seen] = xyz
            labelled = self._work.run(moved(whole.cloud, all_rows))
            result, height = moved(labelled, whole.cloud.xyz), max(message.height, 1)
            result.single_precision = whole.cloud.single_precision
        else:
            made = self._work.run(moved(sweep.cloud, xyz))
            result, height = moved(made, made.xyz @ turn), 1
        self.deskewed += not obstacle
        if obstacle:
            log.warning("Deskewing is off for some sweeps: %s.", obstacle)
        return ros.serialise(point_cloud2.encode(result, message.header, height))

    def _report(self, elapsed: float) -> None:
        if not self.inbox.received:
            log.warning("Nothing has come on %s; is its publisher on this interface?", self._topic)
            return
        log.info(
            "%.0f s: %d published, %d dropped, %d lost on the way; 95%% within %.0f ms",
            elapsed, self.published, self.inbox.dropped, self.inbox.lost, self.latency(0.95) or 0,
        )  # fmt: skip

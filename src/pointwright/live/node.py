"""Following tf, to show a model each sweep deskewed and upright.

TODO merged: The node: take the newest sweep, run a model on it, and publish under the sweep's header.
"""

import logging
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
from cyclonedds.domain import DomainParticipant

from pointwright.errors import FileError, PointwrightError
from pointwright.live.topics import (
    SENSOR_DATA_QOS,
    TF_QOS,
    TF_STATIC_QOS,
    CloudMessage,
    LatestMessageQueue,
    Publication,
    Subscription,
    TfMessage,
)
from pointwright.live.work import LiveStep
from pointwright.sensor.drivers import ros
from pointwright.sensor.drivers import ros as point_cloud2
from pointwright.sensor.motion.gravity import rotation_to_z
from pointwright.sensor.motion.tf import (
    FrameTree,
    keep_latest_parent,
    list_namespaces,
    overlay_trees,
)
from pointwright.sensor.recording import translate_read_errors
from pointwright.sensor.sweep import Sweep, with_positions
from pointwright.sensor.times import PointClock
from pointwright.sensor.transformer import deskew_sweep, find_up_in_tf
from pointwright.valid import find_valid_rows

_POSES_KEPT = 500
_TF_TIMEOUT = 0.03
"""Seconds to wait for the poses of a sweep's end."""


class TfListener:
    def __init__(self, participant: DomainParticipant, topic: str) -> None:
        """Follow tf in each namespace that holds the cloud topic. The innermost prevails."""
        self.tree = FrameTree()
        self._trees = {namespace: FrameTree() for namespace in list_namespaces(topic)}
        self._topics = [
            (Subscription(participant, f"{namespace}/{name}", TfMessage, qos), tree, static)
            for namespace, tree in self._trees.items()
            for name, qos, static in (("tf_static", TF_STATIC_QOS, True), ("tf", TF_QOS, False))
        ]

    def update(self) -> None:
        for subscription, tree, static in self._topics:
            for data in subscription.take():
                with (
                    suppress(FileError),
                    translate_read_errors("tf"),
                ):  # A damaged message only leaves a gap.
                    ros.add_transforms(tree, ros.deserialise(data, ros.TF, "cdr"), static)
            for link in tree.links.values():
                link.keep_last(_POSES_KEPT)
        self.tree = overlay_trees(map(keep_latest_parent, self._trees.values()))

    def straightened(self, sweep: Sweep) -> tuple[np.ndarray, np.ndarray, str]:
        """The (N, 3) points, the (3, 3) turn that made z up, and why they are skewed, if so."""
        self.update()
        obstacle = self._obstacle(sweep)
        up = find_up_in_tf(self.tree, sweep)
        pose = np.eye(4) if up is None else rotation_to_z(up)
        if obstacle:
            return sweep.cloud.xyz @ pose[:3, :3].T, pose[:3, :3], obstacle
        movement = self.tree.chain(self.tree.steady(sweep.frame), sweep.frame)
        return deskew_sweep(pose, sweep, movement, sweep.stamp), pose[:3, :3], ""

    def _obstacle(self, sweep: Sweep) -> str:
        if sweep.times is None:
            fields = ", ".join(["x", "y", "z", *sweep.cloud.fields])
            return f"the points have no times that can be read; their fields are: {fields}"
        movement = self.tree.chain(self.tree.steady(sweep.frame), sweep.frame)
        if not movement.moves:
            return "there is no motion in tf"
        start, end = min(sweep.span[0], sweep.stamp), max(sweep.span[1], sweep.stamp)
        deadline = time.monotonic() + _TF_TIMEOUT
        while not movement.covers(start, end):
            if time.monotonic() > deadline or not movement.covers(start, start):
                return "tf does not cover their times, and is not extrapolated"
            time.sleep(0.002)
            self.update()
        return ""


log = logging.getLogger("pointwright")

_REPORT_SECONDS = 10.0


class LiveNode:
    def __init__(
        self, participant: DomainParticipant, topic: str, out_topic: str, work: LiveStep
    ) -> None:
        self._topic, self._work = topic, work
        self._follower = TfListener(participant, topic)
        self._publication = Publication(participant, out_topic, CloudMessage, SENSOR_DATA_QOS)
        self.inbox = LatestMessageQueue(participant, topic)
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
        with translate_read_errors(f"a message on {self._topic}"):
            message = ros.deserialise(data, ros.CLOUD, "cdr")
            whole = point_cloud2.decode_cloud(message, self._topic)
        seen = find_valid_rows(whole.cloud.xyz)
        sweep = replace(whole, cloud=whole.cloud.take(seen))
        sweep = PointClock.of([sweep]).timed(sweep)
        xyz, turn, obstacle = self._follower.straightened(sweep)
        if sweep.time_shift and not obstacle:
            log.warning(
                "Some point times are on another clock, so their headers say when they start."
            )
        if self._work.result == "labelled":
            all_rows = np.full_like(whole.cloud.xyz, np.nan)
            all_rows[seen] = xyz
            labelled = self._work.run(with_positions(whole.cloud, all_rows))
            result, height = with_positions(labelled, whole.cloud.xyz), max(message.height, 1)
            result.single_precision = whole.cloud.single_precision
        else:
            made = self._work.run(with_positions(sweep.cloud, xyz))
            result, height = with_positions(made, made.xyz @ turn), 1
        self.deskewed += not obstacle
        if obstacle:
            log.warning("Deskewing is off for some sweeps: %s.", obstacle)
        return ros.serialise(point_cloud2.encode_cloud(result, message.header, height))

    def _report(self, elapsed: float) -> None:
        if not self.inbox.received:
            log.warning("Nothing has come on %s; is its publisher on this interface?", self._topic)
            return
        log.info(
            "%.0f s: %d published, %d dropped, %d lost on the way; 95%% within %.0f ms",
            elapsed, self.published, self.inbox.dropped, self.inbox.lost, self.latency(0.95) or 0,
        )  # fmt: skip

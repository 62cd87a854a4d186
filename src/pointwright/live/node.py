"""The node: it takes the newest sweep, runs a model on it, and publishes under the same header.

The model sees each sweep deskewed and with z up, as far as tf allows.
"""

import logging
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from cyclonedds.domain import DomainParticipant

from pointwright.cloud import PointCloud
from pointwright.errors import FileError, PointwrightError
from pointwright.geometry.transforms import levelling_transform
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
from pointwright.sensor.deskew import deskew_points, deskew_sweep
from pointwright.sensor.drivers import ros
from pointwright.sensor.motion.gravity import find_up_in_tf
from pointwright.sensor.motion.tf import (
    FrameTree,
    TransformChain,
    keep_latest_parent,
    list_namespaces,
    overlay_trees,
)
from pointwright.sensor.recording import translate_read_errors
from pointwright.sensor.sweep import Sweep, with_positions
from pointwright.sensor.times import PointClock
from pointwright.valid import find_valid_rows

log = logging.getLogger("pointwright")

_REPORT_SECONDS = 10.0
_IDLE_SECONDS = 0.1
"""While no sweep comes, tf and the conditions for stopping are checked this often."""
_TF_TIMEOUT, _TF_POLL = 0.03, 0.002
"""The seconds to wait for the poses of a sweep's end, and between two looks for them."""
_POSES_KEPT = 500


def warm_up_node(step: LiveStep) -> None:
    """Load the kernels of deskewing and of the model, so that the first sweeps need not wait."""
    sweep = Sweep(PointCloud(np.ones((2, 3))), "", 0.0, times=np.arange(2.0))
    deskew_points(sweep, np.tile(np.eye(4), (2, 1, 1)))
    step.warm_up()


class LiveNode:
    """Subscribes to a cloud topic, and publishes what `step` makes of its sweeps.

    Attributes:
        queue: holds the newest sweep, and counts those that were received, dropped or lost.
        published, deskewed, failed: numbers of sweeps.
    """

    def __init__(
        self, participant: DomainParticipant, topic: str, out_topic: str, step: LiveStep
    ) -> None:
        self._topic, self._step = topic, step
        self._tf = TfListener(participant, topic)
        self._publication = Publication(participant, out_topic, CloudMessage, SENSOR_DATA_QOS)
        self.queue = LatestMessageQueue(participant, topic)
        self.published = self.deskewed = self.failed = 0
        self._latency_counts: Counter[int] = Counter()

    def spin(self, stop: threading.Event, seconds: float, sweeps: float) -> None:
        """Process sweeps until `stop` is set, or for that many seconds or that many sweeps."""
        started = reported = time.monotonic()
        with self.queue:
            while not stop.is_set() and self.published + self.failed < sweeps:
                if (now := time.monotonic()) - started > seconds:
                    break
                if now - reported > _REPORT_SECONDS:
                    reported = now
                    self._log_progress(now - started)
                self._spin_once()

    def compute_latency(self, quantile: float) -> float | None:
        """Return a quantile of the milliseconds from arrival to publication, if there are any."""
        if not self._latency_counts:
            return None
        values, counts = np.array(sorted(self._latency_counts.items())).T
        return float(values[np.searchsorted(counts.cumsum(), quantile * counts.sum())])

    def _spin_once(self) -> None:
        arrival = self.queue.take(_IDLE_SECONDS)
        if arrival is None:
            self._tf.update()
            return
        try:
            self._publication.publish(self._process_message(arrival.data))
        except PointwrightError as error:  # One bad sweep does not end the run.
            self.failed += 1
            log.warning("A sweep was left out: %s.", error)
            return
        self.published += 1
        self._latency_counts[int(np.ceil(1000 * (time.monotonic() - arrival.time)))] += 1

    def _process_message(self, data: bytes) -> bytes:
        """Return the model's result for a `PointCloud2`, in the same frame. Both are serialised."""
        with translate_read_errors(f"a message on {self._topic}"):
            message = ros.deserialise(data, ros.CLOUD, "cdr")
            received = ros.decode_cloud(message, self._topic)
        valid_rows = find_valid_rows(received.cloud.xyz)
        sweep = replace(received, cloud=received.cloud.take(valid_rows))
        sweep = PointClock.from_sweeps([sweep]).add_times(sweep)
        xyz, upright_from_sensor, why_skewed = self._tf.level_and_deskew(sweep)
        if sweep.time_shift and not why_skewed:
            log.warning(
                "Some point times are on another clock, so their headers say when they start."
            )
        if self._step.keeps_rows:
            all_xyz = np.full_like(received.cloud.xyz, np.nan)
            all_xyz[valid_rows] = xyz
            result = self._step.run(with_positions(received.cloud, all_xyz))
            result, height = with_positions(result, received.cloud.xyz), max(message.height, 1)
            result.single_precision = received.cloud.single_precision
        else:
            result = self._step.run(with_positions(sweep.cloud, xyz))
            result, height = with_positions(result, result.xyz @ upright_from_sensor), 1
        if why_skewed:
            log.warning("Deskewing is off for some sweeps: %s.", why_skewed)
        else:
            self.deskewed += 1
        return ros.serialise(ros.encode_cloud(result, message.header, height))

    def _log_progress(self, elapsed: float) -> None:
        if not self.queue.received:
            log.warning("Nothing has come on %s; is its publisher on this interface?", self._topic)
            return
        log.info(
            f"{elapsed:.0f} s: {self.published} published, {self.queue.dropped} dropped, "
            f"{self.queue.lost} lost on the way; "
            f"95% within {self.compute_latency(0.95) or 0:.0f} ms"
        )


class UprightPoints(NamedTuple):
    """The (N, 3) points of a sweep with z up, and the (3, 3) rotation that made it so."""

    xyz: np.ndarray
    upright_from_sensor: np.ndarray
    why_skewed: str
    """Why they are not deskewed, or "" if they are."""


class TfListener:
    """Keeps the recent poses of tf, from each namespace that holds the cloud topic.

    Where namespaces disagree about a frame, the innermost decides.
    """

    def __init__(self, participant: DomainParticipant, topic: str) -> None:
        self._tree = FrameTree()
        self._trees = {namespace: FrameTree() for namespace in list_namespaces(topic)}
        self._subscriptions = [
            (Subscription(participant, f"{namespace}/{name}", TfMessage, qos), tree, static)
            for namespace, tree in self._trees.items()
            for name, qos, static in (("tf_static", TF_STATIC_QOS, True), ("tf", TF_QOS, False))
        ]

    def update(self) -> None:
        """Take the tf messages that have arrived. A damaged one only leaves a gap."""
        for subscription, tree, static in self._subscriptions:
            for data in subscription.take():
                with suppress(FileError), translate_read_errors("tf"):
                    ros.add_transforms(tree, ros.deserialise(data, ros.TF, "cdr"), static)
            for link in tree.links.values():
                link.keep_last(_POSES_KEPT)
        self._tree = overlay_trees(map(keep_latest_parent, self._trees.values()))

    def level_and_deskew(self, sweep: Sweep) -> UprightPoints:
        """Return the points with z up, and deskewed to the sweep's stamp, as far as tf allows."""
        self.update()
        why_skewed = self._wait_for_motion(sweep)
        up = find_up_in_tf(self._tree, sweep)
        pose = np.eye(4) if up is None else levelling_transform(up)
        if why_skewed:
            xyz = sweep.cloud.xyz @ pose[:3, :3].T
        else:
            xyz = deskew_sweep(sweep, self._find_motion(sweep.frame), pose, sweep.stamp)
        return UprightPoints(xyz, pose[:3, :3], why_skewed)

    def _wait_for_motion(self, sweep: Sweep) -> str:
        """Wait briefly until tf covers the sweep. Return why it cannot be deskewed, or ""."""
        if sweep.times is None:
            fields = ", ".join(["x", "y", "z", *sweep.cloud.fields])
            return f"the points have no times that can be read; their fields are: {fields}"
        motion = self._find_motion(sweep.frame)
        if not motion.moves:
            return "there is no motion in tf"
        start, end = min(sweep.span[0], sweep.stamp), max(sweep.span[1], sweep.stamp)
        deadline = time.monotonic() + _TF_TIMEOUT
        while not motion.covers(start, end):
            if time.monotonic() > deadline or not motion.covers(start, start):
                return "tf does not cover their times, and is not extrapolated"
            time.sleep(_TF_POLL)
            self.update()
        return ""

    def _find_motion(self, frame: str) -> TransformChain:
        return self._tree.require_chain(self._tree.find_deskew_frame(frame), frame)

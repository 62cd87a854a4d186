"""Following tf and an IMU, which tell where the sensor is and which way is up."""

import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from pointwright.errors import DataError, FileError
from pointwright.live.graph import RosNode
from pointwright.live.topics import Subscription
from pointwright.sensor.drivers import ros
from pointwright.sensor.motion.gravity import GravityEstimator
from pointwright.sensor.motion.tf import (
    FrameTree,
    TransformChain,
    find_other_robots,
    keep_latest_parent,
    list_namespaces,
    overlay_trees,
)
from pointwright.sensor.recording import ImuReadings, translate_read_errors
from pointwright.sensor.sweep import Sweep

log = logging.getLogger("pointwright")

_TIMEOUT, _POLL = 0.03, 0.002
"""The seconds to wait for what covers a sweep's end, and between two looks for it."""
_DEPTH = 2000
"""The messages of each topic that may wait while a sweep is worked on."""
_POSES_KEPT = 500
_GRAVITY_SECONDS = 1.0
"""Up is the mean force over this long before a sweep."""


def _wait_until(is_ready: Callable[[], object], update: Callable[[], None]) -> None:
    deadline = time.monotonic() + _TIMEOUT
    while not is_ready() and time.monotonic() < deadline:
        time.sleep(_POLL)
        update()


class TfListener:
    """Keeps the recent poses of tf, from every namespace that is not another robot's.

    The namespaces that hold the cloud topic are its own. Where they disagree about a frame, the
    innermost decides. If `namespace` is given, it is the only other one, and has the last word.

    Attributes:
        tree: the frames, as of the last `update`.
    """

    def __init__(self, node: RosNode, topic: str, namespace: str | None) -> None:
        self._node, self._topic, self._is_told = node, topic, namespace is not None
        self._own = list_namespaces(topic)
        if namespace is not None:
            self._own = [*(name for name in self._own if name != namespace), namespace]
        self.tree = FrameTree()
        self._trees: dict[str, FrameTree] = {}
        self._subscriptions: list[tuple[Subscription, FrameTree, bool]] = []
        self._passed_over: set[str] = set()
        for name in self._own:
            self._subscribe(name)

    def update(self) -> None:
        """Take the tf messages that have arrived. A damaged one only leaves a gap."""
        publishers = self._node.publishers
        for topic in () if self._is_told else sorted(publishers.list_topics(ros.TF)):
            namespace, _, name = topic.rpartition("/")
            if name in ("tf", "tf_static") and namespace not in self._trees:
                self._subscribe(namespace)
        for subscription, tree, static in self._subscriptions:
            for data, _ in subscription.take():
                with suppress(FileError), translate_read_errors("tf"):
                    ros.add_transforms(tree, ros.deserialise(data, ros.TF, "cdr"), static)
            for link in tree.links.values():
                link.keep_last(_POSES_KEPT)
        # The other clouds are not read, so one with this topic's name counts as another robot's.
        clouds = dict.fromkeys({self._topic, *publishers.list_topics(ros.CLOUD)})
        others = self._trees.keys() - self._own
        self._passed_over = others & find_other_robots(self._topic, self._trees, clouds)
        used = *sorted(others - self._passed_over), *self._own
        self.tree = overlay_trees(keep_latest_parent(self._trees[name]) for name in used)

    def wait_for_motion(self, sweep: Sweep) -> tuple[str, TransformChain]:
        """Return the frame that stands still and the sensor's motion in it.

        If the poses reach the sweep's start, wait briefly until they reach its end.
        """
        self.update()
        start, end = sweep_extent(sweep)
        if self._find_motion(sweep.frame)[1].covers(start, start):
            _wait_until(lambda: self._find_motion(sweep.frame)[1].covers(start, end), self.update)
        if self._passed_over and not self.tree.reaches_world(sweep.frame):
            log.warning(
                "The tf of %s may be another robot's, and is not used; see `tf_namespace=`.",
                ", ".join(sorted(self._passed_over)),
            )
        return self._find_motion(sweep.frame)

    def _find_motion(self, frame: str) -> tuple[str, TransformChain]:
        world = self.tree.find_deskew_frame(frame)
        return world, self.tree.require_chain(world, frame)

    def _subscribe(self, namespace: str) -> None:
        tree = self._trees[namespace] = FrameTree()
        for name, static in ("tf_static", True), ("tf", False):
            subscription = self._node.subscribe(f"{namespace}/{name}", ros.TF, _DEPTH, static)
            self._subscriptions.append((subscription, tree, static))


def sweep_extent(sweep: Sweep) -> tuple[float, float]:
    """Return the first and the last of a sweep's stamp and its points' times."""
    return min(sweep.span[0], sweep.stamp), max(sweep.span[1], sweep.stamp)


class ImuListener:
    """Keeps the recent readings of an `Imu` topic, and turns them into a sensor's axes."""

    def __init__(self, node: RosNode, topic: str) -> None:
        self._subscription = node.subscribe(topic, ros.IMU, _DEPTH)
        self._topic, self._frame = topic, ""
        self._recent: deque[tuple[float, ...]] = deque(maxlen=_DEPTH)
        self._new: deque[tuple[float, ...]] = deque(maxlen=10 * _DEPTH)

    def update(self) -> None:
        """Take the messages that have arrived. A damaged one only leaves a gap."""
        for data, _ in self._subscription.take():
            with suppress(FileError), translate_read_errors(self._topic):
                message = ros.deserialise(data, ros.IMU, "cdr")
                self._frame = ros.normalise_frame(message.header.frame_id)
                if np.isfinite(row := ros.flatten_imu(message)).all():
                    self._recent.append(row)
                    self._new.append(row)

    def read(self, sweep: Sweep, tf: FrameTree) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return the (K, 7) new readings, the IMU's position and up, all in the sweep's frame.

        Up is None if the readings do not tell it. With no link in tf there are no readings.
        """
        self.update()
        chain = tf.static_tree.find_chain(sweep.frame, self._frame)
        if not self._recent or chain is None:
            log.warning("The IMU is not used for some sweeps: %s.", self._explain(sweep.frame))
            return np.empty((0, 7)), np.zeros(3), None
        start, end = sweep_extent(sweep)
        if self._recent[-1][0] > start:
            _wait_until(lambda: self._recent[-1][0] >= end, self.update)
        sensor_from_imu = chain.interpolate([0.0])[0]
        rows = np.reshape(self._new, (-1, 7))
        self._new.clear()
        for vectors in rows[:, 1:4], rows[:, 4:]:
            vectors[:] = vectors @ sensor_from_imu[:3, :3].T
        return rows, sensor_from_imu[:3, 3], self._find_up(sweep, tf)

    def _explain(self, sensor: str) -> str:
        if not self._recent:
            return f"nothing has come on {self._topic}"
        return f"tf_static does not link its frame '{self._frame}' to '{sensor}'"

    def _find_up(self, sweep: Sweep, tf: FrameTree) -> np.ndarray | None:
        readings = ImuReadings(self._frame, np.array(self._recent))
        try:
            gravity = GravityEstimator([readings], tf, sweep.frame, self._topic)
            return gravity.find_up_in_sensor(sweep.stamp, _GRAVITY_SECONDS)
        except DataError as error:
            log.warning("Some sweeps are not levelled by the IMU: %s.", error)
            return None

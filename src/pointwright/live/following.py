"""Following tf, to show a model each sweep deskewed and upright."""

import time
from contextlib import suppress

import numpy as np
from cyclonedds.domain import DomainParticipant

from pointwright.errors import FileError
from pointwright.live.topics import TF, TF_STATIC, Subscription, Transforms
from pointwright.sensor.decode import ros_types as ros
from pointwright.sensor.motion.frames import FrameTree
from pointwright.sensor.motion.level import levelling
from pointwright.sensor.motion.namespaces import namespaces_of, overlay_trees
from pointwright.sensor.motion.parents import keep_latest_parent
from pointwright.sensor.placing import deskewed_into, up_by_tf
from pointwright.sensor.sources.recording import reading
from pointwright.sensor.sweep import Sweep

_POSES_KEPT = 500
_PATIENCE = 0.03
"""Seconds to wait for the poses of a sweep's end."""


class Follower:
    def __init__(self, participant: DomainParticipant, topic: str) -> None:
        """Follow tf in each namespace that holds the cloud topic. The innermost prevails."""
        self.tree = FrameTree()
        self._trees = {namespace: FrameTree() for namespace in namespaces_of(topic)}
        self._topics = [
            (Subscription(participant, f"{namespace}/{name}", Transforms, qos), tree, static)
            for namespace, tree in self._trees.items()
            for name, qos, static in (("tf_static", TF_STATIC, True), ("tf", TF, False))
        ]

    def update(self) -> None:
        for subscription, tree, static in self._topics:
            for data in subscription.take():
                with suppress(FileError), reading("tf"):  # A damaged message only leaves a gap.
                    ros.add_transforms(tree, ros.deserialise(data, ros.TF, "cdr"), static)
            for link in tree.links.values():
                link.keep_last(_POSES_KEPT)
        self.tree = overlay_trees(map(keep_latest_parent, self._trees.values()))

    def straightened(self, sweep: Sweep) -> tuple[np.ndarray, np.ndarray, str]:
        """The (N, 3) points, the (3, 3) turn that made z up, and why they are skewed, if so."""
        self.update()
        obstacle = self._obstacle(sweep)
        up = up_by_tf(self.tree, sweep)
        pose = np.eye(4) if up is None else levelling(up)
        if obstacle:
            return sweep.cloud.xyz @ pose[:3, :3].T, pose[:3, :3], obstacle
        movement = self.tree.chain(self.tree.steady(sweep.frame), sweep.frame)
        return deskewed_into(pose, sweep, movement, sweep.stamp), pose[:3, :3], ""

    def _obstacle(self, sweep: Sweep) -> str:
        if sweep.times is None:
            fields = ", ".join(["x", "y", "z", *sweep.cloud.fields])
            return f"the points have no times that can be read; their fields are: {fields}"
        movement = self.tree.chain(self.tree.steady(sweep.frame), sweep.frame)
        if not movement.moves:
            return "there is no motion in tf"
        start, end = min(sweep.span[0], sweep.stamp), max(sweep.span[1], sweep.stamp)
        deadline = time.monotonic() + _PATIENCE
        while not movement.covers(start, end):
            if time.monotonic() > deadline or not movement.covers(start, start):
                return "tf does not cover their times, and is not extrapolated"
            time.sleep(0.002)
            self.update()
        return ""

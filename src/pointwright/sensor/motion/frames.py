"""Coordinate frames and the links between them, as tf has them."""

from array import array
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointwright.errors import DataError
from pointwright.sensor.motion.trajectory import Trajectory

WORLD_NAMES = ("map", "world", "odom")
_ROW = 8


def is_vehicle(frame: str) -> bool:
    """Return whether the frame has one of ROS's names for a robot's body, such as base_link."""
    return frame.rpartition("/")[2].startswith("base")


class Link:
    """The pose of a child frame in its parent."""

    def __init__(self, parent: str, child: str, trajectory: Trajectory | None = None) -> None:
        self.parent, self.child = parent, child
        self.static = False
        self._rows = array("d")
        self._trajectory = trajectory

    def add(self, time: float | None, pose: Sequence[float]) -> None:
        """x, y, z, qx, qy, qz, qw at that time, or for all time."""
        if time is None or self.static:
            del self._rows[:]
        self.static = time is None
        self._rows.extend((time or 0.0, *pose))
        self._trajectory = None

    def keep_last(self, poses: int) -> None:
        del self._rows[: -poses * _ROW]

    @property
    def latest_time(self) -> float:
        """The time of the pose that was added last."""
        return self._rows[-_ROW]

    @property
    def trajectory(self) -> Trajectory:
        if self._trajectory is None:
            self._trajectory = Trajectory(np.reshape(self._rows, (-1, _ROW)), not self.static)
        return self._trajectory


@dataclass(frozen=True)
class Chain:
    """The pose of one frame in another: links, each with whether it is walked from its child."""

    steps: tuple[tuple[Link, bool], ...]

    @property
    def moves(self) -> bool:
        return any(not link.static for link, _ in self.steps)

    def covers(self, start: np.ndarray | float, end: np.ndarray | float) -> np.ndarray:
        covered = np.full(np.shape(start), True)
        for link, _ in self.steps:
            covered &= link.trajectory.covers(start, end)
        return covered

    def at(self, times: Sequence[float] | np.ndarray) -> np.ndarray:
        """(K, 4, 4)."""
        poses = np.tile(np.eye(4), (len(times), 1, 1))
        for link, backwards in self.steps:
            step = link.trajectory.at(np.asarray(times[:1] if link.static else times))
            poses = poses @ (np.linalg.inv(step) if backwards else step)
        return poses

    def shortfall(self, start: float, end: float) -> str:
        """Which link does not cover these times, and what it does cover."""
        link = next(link for link, _ in self.steps if not link.trajectory.covers(start, end))
        times, name = link.trajectory.times, f"{link.parent} -> {link.child}"
        if not len(times):
            return f"{name} has no valid pose"
        inside = times[0] <= start and end <= times[-1]
        extent = "has a gap there" if inside else f"runs from {times[0]:.3f} to {times[-1]:.3f} s"
        return f"a sweep runs from {start:.3f} to {end:.3f} s, and {name} {extent}"


class FrameTree:
    def __init__(self, links: Sequence[Link] = ()) -> None:
        self.links = {(link.parent, link.child): link for link in links}

    def add(self, parent: str, child: str, time: float | None, pose: Sequence[float]) -> None:
        """Add a pose, which is static if it has no time.

        As in tf2, a static link replaces the child's other links, and is replaced by a later one.
        """
        link = self.links.get((parent, child))
        if link is None or (time is None and not link.static):
            self.links = {
                pair: other
                for pair, other in self.links.items()
                if other.child != child or not (time is None or other.static)
            }
            link = self.links[parent, child] = Link(parent, child)
        link.add(time, pose)

    @property
    def children(self) -> set[str]:
        """The frames that have a parent."""
        return {child for _, child in self.links}

    @property
    def frames(self) -> list[str]:
        return sorted({frame for pair in self.links for frame in pair})

    @property
    def rigid(self) -> "FrameTree":
        """The static links alone."""
        return FrameTree([link for link in self.links.values() if link.static])

    def ancestors(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to the root."""
        parents = {child: parent for parent, child in self.links}
        line = [frame]
        while line[-1] in parents and parents[line[-1]] not in line:
            line.append(parents[line[-1]])
        return line

    def world(self, frame: str) -> str:
        """The frame in which a map of this sensor belongs."""
        line = self.ancestors(frame)
        return "map" if "map" in line else line[-1]

    def describe_missing_link(self, frame: str) -> str:
        """Return a phrase that names the link by which the frame would reach a world, or ""."""
        others = [other for other in self.frames if other not in self.ancestors(frame)]
        worlds = [name for name in WORLD_NAMES if name in others and not self.find(name, frame)]
        moving = [k for k in self.links.values() if not k.static and not self.find(k.child, frame)]
        if not worlds and not moving:
            return ""
        world = worlds[0] if worlds else self.world(moving[0].child)
        joined = ", ".join(other for other in others if self.find(world, other))
        root = self.ancestors(frame)[-1]
        return f"there is no transform from '{root}' to '{world}' or its frames ({joined})"

    def steady(self, frame: str) -> str:
        """The frame against which to deskew: odom where there is one, since map may jump."""
        smooth = "odom" in self.ancestors(frame) and self.chain("odom", frame).moves
        return "odom" if smooth else self.world(frame)

    def find(self, target: str, source: str) -> Chain | None:
        """The chain that gives `target_from_source`."""
        waiting: deque[tuple[str, tuple[tuple[Link, bool], ...]]] = deque([(target, ())])
        seen = {target}
        while waiting:
            frame, steps = waiting.popleft()
            if frame == source:
                return Chain(steps)
            for (parent, child), link in self.links.items():
                other = child if frame == parent else parent
                if frame in (parent, child) and other not in seen:
                    seen.add(other)
                    waiting.append((other, (*steps, (link, frame == child))))
        return None

    def chain(self, target: str, source: str) -> Chain:
        if (found := self.find(target, source)) is None:
            frames = ", ".join(sorted({*self.frames, source}))
            raise DataError(
                f"there is no transform from '{source}' to '{target}'; the frames are: {frames}"
            )
        return found

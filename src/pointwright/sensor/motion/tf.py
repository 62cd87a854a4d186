"""Coordinate frames and the links between them, by the rules of ROS's tf2.

A `FrameTree` holds a `FrameLink` for each pair of parent and child, and finds the `TransformChain`
between two frames. The functions after it give each frame one parent, and keep apart the trees
of robots that use the same frame names in different namespaces.
"""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError
from pointwright.sensor.motion.trajectory import Trajectory, to_pose_rows

WORLD_NAMES = ("map", "world", "odom")
_ROW_LENGTH = 8
_LARGEST_DISAGREEMENT = 0.05
"""By how much two parents' poses of a frame may differ: in metres, and about in radians."""
_STRAY_SHARE = 0.1
"""A parent with a smaller share of a frame's poses is taken for a mistake."""


def is_vehicle(frame: str) -> bool:
    """Return whether the frame has one of ROS's names for a robot's body, such as base_link."""
    return frame.rpartition("/")[2].startswith("base")


class FrameLink:
    """The pose of a child frame in its parent, which is static or changes with time."""

    def __init__(self, parent: str, child: str, trajectory: Trajectory | None = None) -> None:
        self.parent, self.child = parent, child
        self.static = False
        self._rows = array("d")
        self._trajectory = trajectory

    def add_pose(self, time: float | None, pose: Sequence[float]) -> None:
        """Add the pose x, y, z, qx, qy, qz, qw at that time. With None, it holds for all time."""
        if time is None or self.static:
            del self._rows[:]
        self.static = time is None
        self._rows.extend((time or 0.0, *pose))
        self._trajectory = None

    def keep_last(self, poses: int) -> None:
        """Forget all but that many of the poses that were added last."""
        del self._rows[: -poses * _ROW_LENGTH]

    @property
    def latest_time(self) -> float:
        """The time of the pose that was added last."""
        return self._rows[-_ROW_LENGTH]

    @property
    def trajectory(self) -> Trajectory:
        """The poses so far. It is built again after a pose has been added."""
        if self._trajectory is None:
            rows = np.reshape(self._rows, (-1, _ROW_LENGTH))
            self._trajectory = Trajectory(rows, bounded=not self.static)
        return self._trajectory


@dataclass(frozen=True)
class TransformChain:
    """The pose of one frame in another, as a path through the links of a tree."""

    steps: tuple[tuple[FrameLink, bool], ...]
    """Each link, and whether the path goes from its child to its parent, which inverts it."""

    @property
    def moves(self) -> bool:
        """Whether any of its links changes with time."""
        return any(not link.static for link, _ in self.steps)

    def covers(self, start: np.ndarray | float, end: np.ndarray | float) -> np.ndarray:
        """Return whether every link has poses from `start` to `end`, with no gap."""
        covered = np.full(np.shape(start), True)
        for link, _ in self.steps:
            covered &= link.trajectory.covers(start, end)
        return covered

    def interpolate(self, times: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return the (K, 4, 4) transforms at K times."""
        poses = np.tile(np.eye(4), (len(times), 1, 1))
        for link, inverted in self.steps:
            step = link.trajectory.interpolate(np.asarray(times[:1] if link.static else times))
            poses = poses @ (np.linalg.inv(step) if inverted else step)
        return poses

    def describe_gap(self, start: float, end: float) -> str:
        """Return a phrase that names the link that does not cover these times, and its extent."""
        link = next(link for link, _ in self.steps if not link.trajectory.covers(start, end))
        times, name = link.trajectory.times, f"{link.parent} -> {link.child}"
        if not len(times):
            return f"{name} has no valid pose"
        inside = times[0] <= start and end <= times[-1]
        extent = "has a gap there" if inside else f"runs from {times[0]:.3f} to {times[-1]:.3f} s"
        return f"a sweep runs from {start:.3f} to {end:.3f} s, and {name} {extent}"


class FrameTree:
    """Frames, and the links between them by (parent, child). It may have several roots."""

    def __init__(self, links: Sequence[FrameLink] = ()) -> None:
        self.links = {(link.parent, link.child): link for link in links}

    def add_pose(self, parent: str, child: str, time: float | None, pose: Sequence[float]) -> None:
        """Add the pose x, y, z, qx, qy, qz, qw of a child, which is static if it has no time.

        As in tf2, a static link replaces the child's other links, and is replaced by a later one.
        """
        link = self.links.get((parent, child))
        if link is None or (time is None and not link.static):
            self.links = {
                pair: other
                for pair, other in self.links.items()
                if other.child != child or not (time is None or other.static)
            }
            link = self.links[parent, child] = FrameLink(parent, child)
        link.add_pose(time, pose)

    @property
    def children(self) -> set[str]:
        """The frames that have a parent."""
        return {child for _, child in self.links}

    @property
    def frames(self) -> list[str]:
        """The names of all the frames, sorted."""
        return sorted({frame for pair in self.links for frame in pair})

    @property
    def static_tree(self) -> "FrameTree":
        """The tree of the static links alone."""
        return FrameTree([link for link in self.links.values() if link.static])

    def list_ancestors(self, frame: str) -> list[str]:
        """Return the frame, its parent, and so on up to the root."""
        parents = {child: parent for parent, child in self.links}
        line = [frame]
        while line[-1] in parents and parents[line[-1]] not in line:
            line.append(parents[line[-1]])
        return line

    def find_world(self, frame: str) -> str:
        """Return the frame in which a map of this sensor belongs: `map`, or else its root."""
        ancestors = self.list_ancestors(frame)
        return "map" if "map" in ancestors else ancestors[-1]

    def reaches_world(self, frame: str) -> bool:
        """Return whether the frame's world has a world's name, or the frame moves in it."""
        root = self.find_world(frame)
        return root in WORLD_NAMES or self.require_chain(root, frame).moves

    def find_deskew_frame(self, frame: str) -> str:
        """Return the frame against which to deskew: `odom` if it will do, since `map` may jump."""
        has_odom = "odom" in self.list_ancestors(frame) and self.require_chain("odom", frame).moves
        return "odom" if has_odom else self.find_world(frame)

    def find_chain(self, target: str, source: str) -> TransformChain | None:
        """Return the chain that gives `target_from_source`, by breadth-first search, or None."""
        waiting: deque[tuple[str, tuple[tuple[FrameLink, bool], ...]]] = deque([(target, ())])
        seen = {target}
        while waiting:
            frame, steps = waiting.popleft()
            if frame == source:
                return TransformChain(steps)
            for (parent, child), link in self.links.items():
                other = child if frame == parent else parent
                if frame in (parent, child) and other not in seen:
                    seen.add(other)
                    waiting.append((other, (*steps, (link, frame == child))))
        return None

    def require_chain(self, target: str, source: str) -> TransformChain:
        """Return the chain that gives `target_from_source`, or raise `DataError`."""
        if (found := self.find_chain(target, source)) is None:
            frames = ", ".join(sorted({*self.frames, source}))
            raise DataError(
                f"there is no transform from '{source}' to '{target}'; the frames are: {frames}"
            )
        return found

    def describe_missing_link(self, frame: str) -> str:
        """Return a phrase that names the link by which the frame would reach a world, or ""."""
        ancestors = self.list_ancestors(frame)
        others = [other for other in self.frames if other not in ancestors]
        worlds = [w for w in WORLD_NAMES if w in others and not self.find_chain(w, frame)]
        moving = [
            link
            for link in self.links.values()
            if not link.static and not self.find_chain(link.child, frame)
        ]
        if not worlds and not moving:
            return ""
        world = worlds[0] if worlds else self.find_world(moving[0].child)
        joined = ", ".join(other for other in others if self.find_chain(world, other))
        return f"there is no transform from '{ancestors[-1]}' to '{world}' or its frames ({joined})"


class Reparenting(NamedTuple):
    """What was done with a frame that has poses in several parents."""

    link: FrameLink
    """The frame's poses in the parent that was chosen."""
    parents: list[str]
    ambiguous: bool
    """Whether two parents put the frame in different places at the same time."""


def keep_one_parent(tree: FrameTree, world: str) -> tuple[FrameTree, list[Reparenting]]:
    """Return the tree with one parent for each frame, and what was done to get there.

    A parent that leads to `world` is preferred. Poses in the other parents are converted to it,
    for the times that it does not cover itself.
    """
    by_child: dict[str, list[FrameLink]] = defaultdict(list)
    for link in tree.links.values():
        by_child[link.child].append(link)
    changes = []
    for child, links in by_child.items():
        if len(links) == 1:
            continue
        rest = FrameTree([link for link in tree.links.values() if link.child != child])
        fewest = _STRAY_SHARE * max(len(link.trajectory.times) for link in links)
        choices = [
            _merge_parents(link, links, rest, fewest)
            for link in links
            if len(link.trajectory.times) >= fewest
        ]
        ranks = [
            (rest.find_chain(world, merged.parent) is not None, len(merged.trajectory.times))
            for merged, _, _ in choices
        ]
        changes.append(choices[ranks.index(max(ranks))])
        tree = FrameTree([*rest.links.values(), changes[-1].link])
    return tree, changes


def _merge_parents(
    main: FrameLink, links: list[FrameLink], rest: FrameTree, fewest: float
) -> Reparenting:
    """Return `main` with the poses of the other links, wherever `rest` leads to their parents.

    Two links are compared only if more than `fewest` of their poses overlap in time.
    """
    own = main.trajectory
    rows, ambiguous = [np.column_stack([own.times, own.positions, own.quaternions])], False
    for link in links:
        between = rest.find_chain(main.parent, link.parent)
        if link is main or between is None:
            continue
        times = link.trajectory.times
        times = times[between.covers(times, times)]
        if not len(times):
            continue
        poses = between.interpolate(times) @ link.trajectory.interpolate(times)
        shared = own.covers(times, times)
        if shared.sum() > max(fewest, 1):
            errors = np.abs(poses[shared] - own.interpolate(times[shared])).max(axis=(1, 2))
            ambiguous |= bool(np.median(errors) > _LARGEST_DISAGREEMENT)
        rows.append(to_pose_rows(times, poses)[~shared])
    merged = FrameLink(main.parent, main.child, Trajectory(np.vstack(rows)))
    return Reparenting(merged, [link.parent for link in links], ambiguous)


def keep_latest_parent(tree: FrameTree) -> FrameTree:
    """Return the tree in which each frame has the parent of its latest pose."""
    links = sorted(tree.links.values(), key=lambda link: link.latest_time)
    return FrameTree(list({link.child: link for link in links}.values()))


def list_namespaces(topic: str) -> list[str]:
    """Return the namespaces that hold the topic, outermost first: "", "/a", "/a/b" for /a/b/c."""
    parts = topic.strip("/").split("/")[:-1]
    return ["".join(f"/{part}" for part in parts[:depth]) for depth in range(len(parts) + 1)]


def overlay_trees(trees: Iterable[FrameTree]) -> FrameTree:
    """Return one tree, in which each frame has the parent from the last tree that gives it one."""
    merged = FrameTree()
    for tree in trees:
        children = tree.children
        kept = [link for link in merged.links.values() if link.child not in children]
        merged = FrameTree([*kept, *tree.links.values()])
    return merged


def find_other_robots(
    topic: str, trees: dict[str, FrameTree], cloud_frames: dict[str, str | None]
) -> set[str]:
    """Return the namespaces, outside the cloud topic's own, that reuse frame names.

    Such a namespace has a cloud topic of the same name and frame, or its tf places a frame that
    another namespace's tf places too. `trees` are by namespace, and `cloud_frames` by topic.
    """
    found = {
        namespace
        for other, frame in cloud_frames.items()
        for namespace in list_namespaces(other)
        if frame == cloud_frames[topic] and other.rpartition("/")[2] == topic.rpartition("/")[2]
    }
    found |= {
        namespace
        for namespace, tree in trees.items()
        if any(tree.children & other.children for other in trees.values() if other is not tree)
    }
    return found - set(list_namespaces(topic))

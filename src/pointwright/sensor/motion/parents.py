"""tf2's rule that a frame has one parent at a time, for frames that move in several."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from pointwright.sensor.motion.frames import FrameTree, Link
from pointwright.sensor.motion.trajectory import Trajectory, pose_rows

_LARGEST_DISAGREEMENT = 0.05
"""Metres, and for a rotation about radians."""
_STRAY_SHARE = 0.1
"""A parent with a smaller share of a frame's poses is taken for a mistake."""


class Reparenting(NamedTuple):
    link: Link
    """The frame's poses in the parent that was chosen."""
    parents: list[str]
    ambiguous: bool
    """Whether two parents put the frame in different places at the same time."""


def keep_one_parent(tree: FrameTree, world: str) -> tuple[FrameTree, list[Reparenting]]:
    """Return the tree with one parent for each frame, and what was done to get there.

    A parent that leads to `world` is preferred. Poses in the other parents are converted to it,
    for the times that it does not cover itself.
    """
    by_child: dict[str, list[Link]] = defaultdict(list)
    for link in tree.links.values():
        by_child[link.child].append(link)
    changes = []
    for child, links in by_child.items():
        if len(links) == 1:
            continue
        rest = FrameTree([link for link in tree.links.values() if link.child != child])
        fewest = _STRAY_SHARE * max(len(link.trajectory.times) for link in links)
        choices = [
            _merge(k, links, rest, fewest) for k in links if len(k.trajectory.times) >= fewest
        ]
        ranks = [
            (rest.find(world, choice.link.parent) is not None, len(choice.link.trajectory.times))
            for choice in choices
        ]
        changes.append(choices[ranks.index(max(ranks))])
        tree = FrameTree([*rest.links.values(), changes[-1].link])
    return tree, changes


def _merge(main: Link, links: list[Link], rest: FrameTree, fewest: float) -> Reparenting:
    """Return `main` with the poses of the other links, wherever `rest` leads to their parents."""
    own = main.trajectory
    rows, ambiguous = [np.column_stack([own.times, own.positions, own.turns])], False
    for link in links:
        between = rest.find(main.parent, link.parent)
        if link is main or between is None:
            continue
        times = link.trajectory.times
        times = times[between.covers(times, times)]
        if not len(times):
            continue
        poses, shared = between.at(times) @ link.trajectory.at(times), own.covers(times, times)
        if shared.sum() > max(fewest, 1):
            errors = np.abs(poses[shared] - own.at(times[shared])).max(axis=(1, 2))
            ambiguous |= bool(np.median(errors) > _LARGEST_DISAGREEMENT)
        rows.append(np.column_stack([times, pose_rows(poses)])[~shared])
    merged = Link(main.parent, main.child, Trajectory(np.vstack(rows)))
    return Reparenting(merged, [link.parent for link in links], ambiguous)


def keep_latest_parent(tree: FrameTree) -> FrameTree:
    """Return the tree in which each frame has the parent of its latest pose."""
    links = sorted(tree.links.values(), key=lambda link: link.latest_time)
    return FrameTree(list({link.child: link for link in links}.values()))

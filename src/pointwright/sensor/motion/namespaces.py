"""ROS namespaces. Two robots may use the same frame names, each on tf topics of its own."""

from collections.abc import Iterable

from pointwright.sensor.motion.frames import FrameTree


def namespaces_of(topic: str) -> list[str]:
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
        for namespace in namespaces_of(other)
        if frame == cloud_frames[topic] and other.rpartition("/")[2] == topic.rpartition("/")[2]
    }
    found |= {
        namespace
        for namespace, tree in trees.items()
        if any(tree.children & other.children for other in trees.values() if other is not tree)
    }
    return found - set(namespaces_of(topic))

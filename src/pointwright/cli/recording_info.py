"""How `info` prints a recording."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pointwright.cli.output import print_table

if TYPE_CHECKING:
    from pointwright.api.recordings import LinkInfo, RecordingInfo


def print_recording(found: "RecordingInfo") -> None:
    rows = [("File", str(found.path)), ("Format", found.format)]
    rows += [("Incomplete", f"It {found.cut_off}")] if found.cut_off else []
    rows += [("Damaged", f"It {found.damage}")] if found.damage not in (None, found.cut_off) else []
    print_table([*rows, ("Frames", ", ".join(found.frames) or "none")], text_columns=2)
    print()
    topics = [
        (t.name, t.type, t.frame or "", f"{t.messages:,}", f"{t.rate:,.1f}" if t.rate else "")
        for t in found.topics
    ]
    print_table([("Topic", "Type", "Frame", "Messages", "Hz"), *topics], text_columns=3)
    for topic in found.topics:
        if topic.cloud is not None:
            print()
            fields = [f"{name} ({kind})" for name, kind in topic.cloud.fields.items()]
            rate = f", at {topic.cloud.rate:.1f} Hz" if topic.cloud.rate else ""
            rows = [
                ("Clouds", topic.name),
                ("Sweeps", f"from {topic.cloud.stamp:.3f} s{rate}"),
                ("Points", f"{topic.cloud.points:,} in the first sweep"),
                ("Fields", ", ".join(["x, y, z", *fields])),
                ("Times", topic.cloud.times),
            ]
            print_table(rows, text_columns=2)
    for namespace in sorted({link.namespace for link in found.tf}):
        print(f"\ntf of {namespace}" if namespace else "\ntf")
        left = [link for link in found.tf if link.namespace == namespace]
        children = {link.child for link in left}
        # Frames that are each other's parents have no root, and come last.
        for root in sorted({link.parent for link in left}, key=lambda f: (f in children, f)):
            if lines := list(_branches(root, left, 2)):
                print(f"  {root}", *lines, sep="\n")


def _branches(parent: str, left: "list[LinkInfo]", depth: int) -> Iterator[str]:
    links = sorted((link for link in left if link.parent == parent), key=lambda link: link.child)
    left[:] = [link for link in left if link.parent != parent]
    for link in links:
        yield f"{'  ' * depth}{link.child} ({'static' if link.static else f'{link.poses:,} poses'})"
        yield from _branches(link.child, left, depth + 1)

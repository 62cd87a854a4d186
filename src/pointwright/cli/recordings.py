"""TODO: describe.

TODO merged: How `info` prints a recording.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pointwright as pw
from pointwright.cli.options import (
    CORNERS,
    Corners,
    Crop,
    Frame,
    Json,
    Overwrite,
    Poses,
    Topic,
    argument,
    flag,
    option,
)
from pointwright.cli.output import format_count, print_json, print_table

if TYPE_CHECKING:
    from pointwright.api.recordings import PrepareResult
    from pointwright.sensor.info import LinkInfo, RecordingInfo


def prepare(
    recording: Annotated[
        Path, argument("RECORDING", "A bag, a pcap or OSF file, or a run of scans.")
    ],
    out: Annotated[Path, option("PATH", "A folder for the sweeps, or a scan's name for a map.")],
    topic: Topic = None,
    frame: Frame = None,
    poses: Poses = None,
    poses_out: Annotated[Path | None, option("FILE", "Write the sensor's poses, as TUM.")] = None,
    no_deskew: Annotated[bool, flag("--no-deskew", "Leave each sweep as it was sensed.")] = False,
    level: Annotated[bool, flag("--level", "Turn z up, by the IMU.")] = False,
    time_offset: Annotated[float, option("SECONDS", "Add this to the sweeps' times.")] = 0.0,
    metadata: Annotated[
        Path | None, option("FILE", "An Ouster's JSON file, or a Velodyne's calibration.")
    ] = None,
    voxel: Annotated[float | None, option("METRES", "Keep one point in each cube.")] = None,
    min_range: Annotated[float | None, option("METRES", "Remove nearer points.")] = None,
    max_range: Annotated[float | None, option("METRES", "Remove farther points.")] = None,
    min_intensity: Annotated[float | None, option("VALUE", "Remove weaker returns.")] = None,
    max_intensity: Annotated[float | None, option("VALUE", "Remove stronger returns.")] = None,
    box: Crop = None,
    exclude_box: Annotated[
        Corners, option(CORNERS, "Remove this box: its corners in the sensor's frame.")
    ] = None,
    statistical_outliers: Annotated[
        tuple[int, float] | None,
        option("K SIGMAS", "Remove points unusually far from their K neighbours; try 16 2."),
    ] = None,
    radius_outliers: Annotated[
        tuple[float, int] | None,
        option("METRES K", "Remove points with under K neighbours so near."),
    ] = None,
    dust: Annotated[bool, flag("--dust", "Remove weak returns in mid-air.")] = False,
    remove_ground: Annotated[
        bool, flag("--remove-ground", "Remove each sweep's ground plane.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Example: pointwright prepare run.bag --frame map --voxel 0.05 --out map.laz

    Writes a recording as one .ply a sweep, or as one map. Sweeps are deskewed wherever there are
    point times and motion. No filter runs unless it is asked for.
    """
    done = pw.prepare(
        recording, out, topic=topic, frame=frame, poses=poses, poses_out=poses_out,
        deskew=not no_deskew, level=level, time_offset=time_offset, metadata=metadata, voxel=voxel,
        min_range=min_range, max_range=max_range, min_intensity=min_intensity,
        max_intensity=max_intensity, box=box, exclude_box=exclude_box, dust=dust,
        statistical_outliers=statistical_outliers, radius_outliers=radius_outliers,
        remove_ground=remove_ground, overwrite=overwrite,
    )  # fmt: skip
    if as_json:
        print_json(done)
    else:
        _print_summary(done)
    raise typer.Exit(1 if done.damage else 0)


def _print_summary(done: "PrepareResult") -> None:
    points, sweeps = format_count(done.points, "point"), format_count(done.sweeps, "sweep")
    motion = f", with motion from {done.motion}" if done.motion else ""
    print(
        f"Wrote {done.output}: {points} of {sweeps} in the frame '{done.frame}', "
        f"{done.deskewed:,} deskewed{motion}"
    )
    exceptions = [
        (len(done.left_out), "sweep", "left out"),
        (len(done.bad_stamps), "stamp", "replaced"),
        (done.other_clock, "sweep", "with point times on another clock"),
        (done.wild_times, "point", "with a wild time"),
        (done.no_returns, "row", "without a return removed"),
    ]
    facts = [f"{format_count(count, noun)} {what}" for count, noun, what in exceptions if count]
    if done.time_offset:
        facts.append(f"times shifted by {done.time_offset:+g} s")
    faults = dict.fromkeys(filter(None, [done.damage, done.cut_off]))
    facts += [f"the recording {fault}" for fault in faults]
    if facts:
        print(f"Of the input: {'; '.join(facts)}")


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
            if lines := list(_format_branches(root, left, 2)):
                print(f"  {root}", *lines, sep="\n")


def _format_branches(parent: str, left: "list[LinkInfo]", depth: int) -> Iterator[str]:
    links = sorted((link for link in left if link.parent == parent), key=lambda link: link.child)
    left[:] = [link for link in left if link.parent != parent]
    for link in links:
        yield f"{'  ' * depth}{link.child} ({'static' if link.static else f'{link.poses:,} poses'})"
        yield from _format_branches(link.child, left, depth + 1)

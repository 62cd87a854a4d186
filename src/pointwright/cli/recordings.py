"""The command `prepare`, and how `info` prints a recording."""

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
    result = pw.prepare(
        recording,
        out,
        topic=topic,
        frame=frame,
        poses=poses,
        poses_out=poses_out,
        deskew=not no_deskew,
        level=level,
        time_offset=time_offset,
        metadata=metadata,
        voxel=voxel,
        min_range=min_range,
        max_range=max_range,
        min_intensity=min_intensity,
        max_intensity=max_intensity,
        box=box,
        exclude_box=exclude_box,
        dust=dust,
        statistical_outliers=statistical_outliers,
        radius_outliers=radius_outliers,
        remove_ground=remove_ground,
        overwrite=overwrite,
    )
    if as_json:
        print_json(result)
    else:
        _print_summary(result)
    raise typer.Exit(1 if result.damage else 0)


def _print_summary(result: "PrepareResult") -> None:
    points, sweeps = format_count(result.points, "point"), format_count(result.sweeps, "sweep")
    motion = f", with motion from {result.motion}" if result.motion else ""
    print(
        f"Wrote {result.output}: {points} of {sweeps} in the frame '{result.frame}', "
        f"{result.deskewed:,} deskewed{motion}"
    )
    exceptions = [
        (len(result.left_out), "sweep", "left out"),
        (len(result.bad_stamps), "stamp", "replaced"),
        (result.other_clock, "sweep", "with point times on another clock"),
        (result.wild_times, "point", "with a wild time"),
        (result.no_returns, "row", "without a return removed"),
    ]
    facts = [f"{format_count(count, noun)} {what}" for count, noun, what in exceptions if count]
    if result.time_offset:
        facts.append(f"times shifted by {result.time_offset:+g} s")
    faults = dict.fromkeys(filter(None, [result.damage, result.cut_off]))
    facts += [f"the recording {fault}" for fault in faults]
    if facts:
        print(f"Of the input: {'; '.join(facts)}")


def print_recording(info: "RecordingInfo") -> None:
    """Print the file, its topics, the first sweep of each cloud topic, and the tf tree."""
    rows = [("File", str(info.path)), ("Format", info.format)]
    if info.cut_off:
        rows.append(("Incomplete", f"It {info.cut_off}"))
    if info.damage not in (None, info.cut_off):
        rows.append(("Damaged", f"It {info.damage}"))
    print_table([*rows, ("Frames", ", ".join(info.frames) or "none")], text_columns=2)
    print()
    topics = [
        (t.name, t.type, t.frame or "", f"{t.messages:,}", f"{t.rate:,.1f}" if t.rate else "")
        for t in info.topics
    ]
    print_table([("Topic", "Type", "Frame", "Messages", "Hz"), *topics], text_columns=3)
    for topic in info.topics:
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
    _print_tf(info.tf)


def _print_tf(links: "list[LinkInfo]") -> None:
    for namespace in sorted({link.namespace for link in links}):
        print(f"\ntf of {namespace}" if namespace else "\ntf")
        unprinted = [link for link in links if link.namespace == namespace]
        children = {link.child for link in unprinted}
        # Frames that are each other's parents have no root, and come last.
        for root in sorted({link.parent for link in unprinted}, key=lambda f: (f in children, f)):
            if lines := list(_format_branches(root, unprinted, 2)):
                print(f"  {root}", *lines, sep="\n")


def _format_branches(parent: str, unprinted: "list[LinkInfo]", depth: int) -> Iterator[str]:
    """Yield an indented line for each frame below `parent`, and remove its link from the list."""
    links = sorted(
        (link for link in unprinted if link.parent == parent), key=lambda link: link.child
    )
    unprinted[:] = [link for link in unprinted if link.parent != parent]
    for link in links:
        yield f"{'  ' * depth}{link.child} ({'static' if link.static else f'{link.poses:,} poses'})"
        yield from _format_branches(link.child, unprinted, depth + 1)

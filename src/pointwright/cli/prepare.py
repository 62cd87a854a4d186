from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pointwright as pw
from pointwright.cli.options import CORNERS, Corners, Crop, Json, Overwrite, argument, flag, option
from pointwright.cli.output import counted, print_json
from pointwright.cli.recording_options import Frame, Poses, Topic

if TYPE_CHECKING:
    from pointwright.api.prepare import Preparation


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


def _print_summary(done: "Preparation") -> None:
    points, sweeps = counted(done.points, "point"), counted(done.sweeps, "sweep")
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
    facts = [f"{counted(count, noun)} {what}" for count, noun, what in exceptions if count]
    if done.time_offset:
        facts.append(f"times shifted by {done.time_offset:+g} s")
    faults = dict.fromkeys(filter(None, [done.damage, done.cut_off]))
    facts += [f"the recording {fault}" for fault in faults]
    if facts:
        print(f"Of the input: {'; '.join(facts)}")

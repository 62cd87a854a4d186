from pathlib import Path
from typing import Annotated, Any

import typer

import pointwright as pw
from pointwright.cli.options import Json
from pointwright.cli.output import print_json
from pointwright.cli.recording_options import Frame, Poses, Topic

Box = tuple[float, float, float, float, float, float] | None


def _option(metavar: str, purpose: str) -> Any:
    return typer.Option(metavar=metavar, help=purpose, show_default=False)


def prepare(
    recording: Annotated[
        Path,
        typer.Argument(metavar="RECORDING", help="A bag, a pcap or OSF file, or a run of scans."),
    ],
    out: Annotated[Path, _option("PATH", "A folder for the sweeps, or a scan's name for a map.")],
    topic: Topic = None,
    frame: Frame = None,
    poses: Poses = None,
    poses_out: Annotated[Path | None, _option("FILE", "Write the sensor's poses, as TUM.")] = None,
    no_deskew: Annotated[
        bool, typer.Option("--no-deskew", help="Leave each sweep as it was sensed.")
    ] = False,
    level: Annotated[bool, typer.Option("--level", help="Turn z up, by the IMU.")] = False,
    time_offset: Annotated[float, _option("S", "Seconds to add to the sweeps' times.")] = 0.0,
    metadata: Annotated[
        Path | None, _option("FILE", "An Ouster's JSON file, or a Velodyne's calibration.")
    ] = None,
    voxel: Annotated[float | None, _option("M", "Keep one point in each cube.")] = None,
    min_range: Annotated[float | None, _option("M", "Remove nearer points.")] = None,
    max_range: Annotated[float | None, _option("M", "Remove farther points.")] = None,
    min_intensity: Annotated[float | None, _option("I", "Remove weaker returns.")] = None,
    max_intensity: Annotated[float | None, _option("I", "Remove stronger returns.")] = None,
    box: Annotated[
        Box, _option("X0 Y0 Z0 X1 Y1 Z1", "Keep this box, in the result's frame.")
    ] = None,
    exclude_box: Annotated[
        Box, _option("X0 Y0 Z0 X1 Y1 Z1", "Remove this box, in the sensor's frame.")
    ] = None,
    statistical_outliers: Annotated[
        tuple[int, float] | None,
        _option("K SIGMAS", "Remove points unusually far from their K neighbours; try 16 2."),
    ] = None,
    radius_outliers: Annotated[
        tuple[float, int] | None, _option("M K", "Remove points with under K neighbours within M.")
    ] = None,
    dust: Annotated[bool, typer.Option("--dust", help="Remove weak returns in mid-air.")] = False,
    remove_ground: Annotated[
        bool, typer.Option("--remove-ground", help="Remove each sweep's ground plane.")
    ] = False,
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
        remove_ground=remove_ground,
    )  # fmt: skip
    if as_json:
        print_json(done)
        return
    sweeps = f"{done.sweeps:,} sweep{'s' * (done.sweeps != 1)}"
    motion = f", with motion from {done.motion}" if done.motion else ""
    print(
        f"Wrote {done.output}: {done.points:,} points of {sweeps} in the frame '{done.frame}', "
        f"{done.deskewed:,} deskewed{motion}"
    )

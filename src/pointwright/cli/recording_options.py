"""Options of the commands that take a recording."""

from typing import Annotated

import typer

Topic = Annotated[
    str | None,
    typer.Option("--topic", metavar="T", help="A recording's cloud topic, if it has several."),
]
Poses = Annotated[
    str | None,
    typer.Option(
        "--poses",
        metavar="SOURCE",
        help="A recording's motion: a KITTI or TUM file, an odometry topic, tf, icp, or none for "
        "a sensor that stood still. By default tf, else the odometry topic, else icp for a map.",
    ),
]
Frame = Annotated[
    str | None,
    typer.Option(
        "--frame",
        metavar="NAME",
        help="The frame for a recording's points. By default the sensor's for sweeps, and the "
        "world's for one map.",
    ),
]

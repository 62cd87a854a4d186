"""Options of the commands that take a recording."""

from typing import Annotated

from pointwright.cli.options import option

Topic = Annotated[
    str | None, option("TOPIC", "A recording's cloud topic, if it has several.", "--topic")
]
Poses = Annotated[
    str | None,
    option(
        "SOURCE",
        "A recording's motion: a KITTI or TUM file, an odometry topic, tf, icp, or none for "
        "a sensor that stood still. Default: tf, else the odometry topic, else icp for a map.",
        "--poses",
    ),
]
Frame = Annotated[
    str | None,
    option(
        "NAME",
        "The frame for a recording's points. Default: the sensor's for sweeps, and the "
        "world's for one map.",
        "--frame",
    ),
]

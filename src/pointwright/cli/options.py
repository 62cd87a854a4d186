"""Options that several commands share, and helpers to declare a command's own."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(metavar: str, purpose: str, *names: str) -> Any:
    """Declare an option with a value. It has its parameter's name, unless `names` are given."""
    return typer.Option(*names, metavar=metavar, help=purpose)


def flag(name: str, purpose: str) -> Any:
    """Declare a switch, which has no --no- form."""
    return typer.Option(name, help=purpose)


def argument(metavar: str, purpose: str) -> Any:
    """Declare a positional argument."""
    return typer.Argument(metavar=metavar, help=purpose)


CORNERS = "X0 Y0 Z0 X1 Y1 Z1"
Corners = tuple[float, float, float, float, float, float] | None

# Inputs and outputs.
Scans = Annotated[list[Path], argument("SCAN...", "Files, folders or recordings.")]
LabelledData = Annotated[Path, argument("DATA", "A labelled scan, or a folder of them.")]
ScansOut = Annotated[Path, option("PATH", "A file for one scan, or a folder.", "--out")]
FolderOut = Annotated[Path, option("DIR", "The folder for the results.", "--out")]
Json = Annotated[bool, flag("--json", "Print the result as JSON.")]
Overwrite = Annotated[bool, flag("--overwrite", "Replace results that exist. Never an input.")]

# How scans are read.
LabelField = Annotated[
    str | None, option("NAME", "The field of the labels, if its name is unusual.", "--label-field")
]
Columns = Annotated[
    str | None,
    option(
        "LIST",
        "The columns of text, a matrix or a .bin, such as id,y,x,z,label; _ skips one.",
        "--columns",
    ),
]
Units = Annotated[
    str | None,
    option(
        "UNIT", "The unit of scans without a CRS: m (the default), cm, mm, ft or us-ft.", "--units"
    ),
]
Up = Annotated[
    str | None,
    option("AXIS", "The axis that points up: z (the default), y, x, -z, -y or -x.", "--up"),
]
Crs = Annotated[
    str | None, option("CRS", "The true CRS, such as EPSG:2154, if the file's is wrong.", "--crs")
]
Crop = Annotated[
    Corners,
    option(CORNERS, "Keep only this box: its corners in the result's frame.", "--crop", "--box"),
]

# How recordings are read.
Topic = Annotated[
    str | None, option("TOPIC", "A recording's cloud topic, if it has several.", "--topic")
]
Poses = Annotated[
    str | None,
    option(
        "SOURCE",
        "A recording's motion: a KITTI or TUM file, an odometry topic, tf, icp, imu, or none for "
        "a sensor that stood still. Default: tf, else the odometry topic, else for a map "
        "icp, or to measure, imu.",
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

# Running a model.
Model = Annotated[str, option("MODEL", "A model file, or a shipped model's name.", "--model")]
Device = Annotated[
    str,
    option(
        "NAME",
        "auto (CUDA if there is one), cpu, cuda or mps; for an ONNX model also tensorrt.",
        "--device",
    ),
]
MaxObjects = Annotated[int, option("N", "Complete only the nearest N of a scene.", "--max-objects")]

# Training and pruning.
Seed = Annotated[int, option("N", "The same seed gives the same result.", "--seed")]
ModelOut = Annotated[
    Path, option("MODEL", "The model file to write, such as mine.safetensors.", "--out")
]
Minutes = Annotated[
    float | None,
    option("MINUTES", "Time for everything. Default: 5, or a recipe's epochs.", "--minutes"),
]
Epochs = Annotated[
    int | None, option("N", "Passes over the data; repeats from its seed.", "--epochs")
]
Val = Annotated[
    Path | None, option("DIR", "Data to validate on. Default: a part cut from DATA.", "--val")
]
Init = Annotated[
    str | None, option("MODEL", "A model file or a shipped model to fine-tune.", "--init")
]
Resume = Annotated[bool, flag("--resume", "Go on with an interrupted run.")]
Credit = Annotated[str | None, option("TEXT", "The data's source, kept in the model.", "--credit")]
OwnIds = Annotated[
    Path | None, option("FILE", "The data's ids for the model's classes, if they differ.")
]


# Work that is too large for one process or its memory.
Jobs = Annotated[
    int | None,
    option("N", "The most processes that share the files; by default from their sizes.", "--jobs"),
]
Scheduler = Annotated[
    str | None, option("ADDRESS", "A Dask cluster to share them instead.", "--scheduler")
]
Scratch = Annotated[
    Path | None,
    option(
        "DIR",
        "For the working data of scans over 4 million points. Default: beside the output, "
        "or else the temporary folder.",
        "--scratch",
    ),
]

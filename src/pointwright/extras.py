"""Parts that a plain install leaves out."""

from importlib.util import find_spec
from typing import NamedTuple

from pointwright.errors import PointwrightError


class Extra(NamedTuple):
    """An optional part."""

    purpose: str
    modules: tuple[str, ...]
    package: str | None = None
    """The one whose version stands for it, where that is not named as the first module is."""


EXTRAS = {
    "torch": Extra("training and running networks", ("torch",)),
    "onnx": Extra("running ONNX models", ("onnxruntime",)),
    "export": Extra("writing ONNX models", ("onnx", "onnxscript", "onnxruntime", "torch")),
    "laszip": Extra("LAZ from LASzip 1 or with multichannel waveforms", ("laszip",)),
    "e57": Extra("reading and writing E57", ("pye57",)),
    "meshes": Extra("work on meshes and simulated scans", ("trimesh", "embreex")),
    "grasp": Extra("trying grasps", ("pybullet",)),
    "recordings": Extra("reading recordings", ("rosbags", "mcap", "velodyne_decoder")),
    "ouster": Extra("decoding Ouster packets", ("ouster",), "ouster-sdk"),
    "odometry": Extra("finding motion from the sweeps", ("kiss_icp",)),
    "live": Extra("the ROS 2 node", ("cyclonedds",)),
    "dask": Extra("work on several processes or machines", ("distributed",)),
}


def is_installed(extra: str) -> bool:
    return all(find_spec(module) is not None for module in EXTRAS[extra].modules)


def install_command(extra: str) -> str:
    return f'pip install ".[{extra}]"'


def require(extra: str) -> None:
    """Stop with the install command unless the extra is installed."""
    if not is_installed(extra):
        raise PointwrightError(
            f"{EXTRAS[extra].purpose} needs the extra `{extra}`; "
            f"in your clone of pointwright, run: {install_command(extra)}"
        )

"""Parts that a plain install leaves out.

What each one installs is read from the package's own metadata, so the advice for a missing one
fits this system, and holds after an install from a clone, a wheel or a URL alike.
"""

import platform
from collections.abc import Iterator
from importlib.util import find_spec
from typing import NamedTuple

from pointwright.errors import PointwrightError

CPU_TORCH = "pip install torch --index-url https://download.pytorch.org/whl/cpu"


class Extra(NamedTuple):
    """An optional part."""

    purpose: str
    modules: tuple[str, ...]
    package: str | None = None
    """The one whose version stands for it, where that is not named as the first module is."""


class _Package(NamedTuple):
    name: str
    versions: str
    fits: bool
    """Whether its marker admits this system, which it does where there is a wheel."""
    is_installed: bool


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
    "dask": Extra("work on a Dask cluster", ("distributed",)),
}


def is_installed(extra: str) -> bool:
    return all(find_spec(module) is not None for module in EXTRAS[extra].modules)


def get_installed_version(extra: str) -> str | None:
    """The version of the extra's main package, or None if the extra is missing."""
    from importlib import metadata

    if not is_installed(extra):
        return None
    name = EXTRAS[extra].package or EXTRAS[extra].modules[0]
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:  # Another build provides it, such as onnxruntime-gpu.
        return metadata.version(metadata.packages_distributions()[name][0])


def require_extra(extra: str) -> None:
    """Stop with the remedy unless the extra is installed."""
    if not is_installed(extra):
        raise PointwrightError(
            f"{EXTRAS[extra].purpose} needs the extra `{extra}`; {explain_install(extra)}"
        )


def explain_install(extra: str) -> str:
    """The command that adds a missing extra, and what of it has no wheel for this system."""
    packages = list(_packages(extra))
    missing = [package for package in packages if not package.is_installed] or packages
    advice = []
    # Never by the name pointwright: on a package index that may be someone else's.
    if wanted := [f'"{package.name}{package.versions}"' for package in missing if package.fits]:
        advice.append(f"run: pip install {' '.join(wanted)}")
    if platform.system() == "Linux" and any(package.name == "torch" for package in missing):
        advice.append(f"without a GPU, spare some gigabytes by first running: {CPU_TORCH}")
    if unfit := [package.name for package in missing if not package.fits]:
        python = ".".join(platform.python_version_tuple()[:2])
        advice.append(
            f"there is no wheel of {' or '.join(unfit)} for Python {python} on "
            f"{platform.system()} {platform.machine()}, so it must be built from source"
        )
    return "; ".join(advice)


def _packages(extra: str) -> Iterator[_Package]:
    from importlib import metadata

    from packaging.requirements import Requirement

    for wanted in map(Requirement, metadata.requires("pointwright") or []):
        if not wanted.marker or f'extra == "{extra}"' not in str(wanted.marker):
            continue
        if wanted.name == "pointwright":
            for included in sorted(wanted.extras):
                yield from _packages(included)
        else:
            yield _Package(
                wanted.name,
                str(wanted.specifier),
                fits=wanted.marker.evaluate({"extra": extra}),
                is_installed=any(metadata.distributions(name=wanted.name)),
            )

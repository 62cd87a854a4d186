"""The optional dependencies ("extras"): which are installed, and how to add a missing one.

An extra's packages are read from pointwright's own metadata. So the advice suits this system,
whether pointwright was installed from a clone, a wheel or a URL.
"""

import platform
from collections.abc import Iterator
from importlib.util import find_spec
from typing import NamedTuple

from pointwright.errors import PointwrightError

CPU_TORCH = "pip install torch --index-url https://download.pytorch.org/whl/cpu"


class Extra(NamedTuple):
    """What an extra is for, and the modules that show that it is installed."""

    purpose: str
    modules: tuple[str, ...]
    package: str | None = None
    """The main package, if its name differs from that of the first module."""


class _Package(NamedTuple):
    name: str
    versions: str
    has_wheel: bool
    """Whether its environment marker includes this system."""
    is_installed: bool


EXTRAS = {
    "torch": Extra("training or work on a GPU", ("torch",)),
    "onnx": Extra("running ONNX models", ("onnxruntime",)),
    "export": Extra("writing ONNX models", ("onnx", "onnxscript", "onnxruntime", "torch")),
    "laszip": Extra("LAZ from LASzip 1 or with multichannel waveforms", ("laszip",)),
    "e57": Extra("reading and writing E57", ("pye57",)),
    "meshes": Extra("work on meshes and simulated scans", ("trimesh", "embreex")),
    "surfaces": Extra("making closed meshes", ("skimage", "trimesh"), "scikit-image"),
    "grasp": Extra("trying grasps", ("pybullet",)),
    "recordings": Extra("reading recordings", ("rosbags", "mcap", "velodyne_decoder")),
    "ouster": Extra("decoding Ouster packets", ("ouster",), "ouster-sdk"),
    "odometry": Extra("finding motion from the sweeps", ("kiss_icp",)),
    "live": Extra("the ROS 2 node", ("cyclonedds",)),
    "teach": Extra("the page of `teach`", ("starlette", "uvicorn", "torch")),
    "dask": Extra("work on a Dask cluster", ("distributed",)),
}


def is_installed(extra: str) -> bool:
    """Return whether the extra's modules can be found. They are not imported."""
    return all(find_spec(module) is not None for module in EXTRAS[extra].modules)


def get_installed_version(extra: str) -> str | None:
    """Return the version of the extra's main package, or None if the extra is missing."""
    from importlib import metadata

    if not is_installed(extra):
        return None
    name = EXTRAS[extra].package or EXTRAS[extra].modules[0]
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:  # Another build provides it, such as onnxruntime-gpu.
        return metadata.version(metadata.packages_distributions()[name][0])


def require_extra(extra: str) -> None:
    """Raise `PointwrightError`, with the command that installs the extra, if it is missing."""
    if not is_installed(extra):
        raise PointwrightError(
            f"{EXTRAS[extra].purpose} needs the extra `{extra}`; {explain_install(extra)}"
        )


def explain_install(extra: str) -> str:
    """Return the pip command for a missing extra, and name its packages that have no wheel."""
    packages = list(_iter_packages(extra))
    missing = [package for package in packages if not package.is_installed] or packages
    advice = []
    # Not `pip install pointwright[extra]`: on a package index, that name may be someone else's.
    if wanted := [
        f'"{package.name}{package.versions}"' for package in missing if package.has_wheel
    ]:
        advice.append(f"run: pip install {' '.join(wanted)}")
    if platform.system() == "Linux" and any(package.name == "torch" for package in missing):
        advice.append(f"without a GPU, spare some gigabytes by first running: {CPU_TORCH}")
    if without_wheel := [package.name for package in missing if not package.has_wheel]:
        python = ".".join(platform.python_version_tuple()[:2])
        advice.append(
            f"there is no wheel of {' or '.join(without_wheel)} for Python {python} on "
            f"{platform.system()} {platform.machine()}, so it must be built from source"
        )
    return "; ".join(advice)


def _iter_packages(extra: str) -> Iterator[_Package]:
    """Yield the packages of the extra, and of the extras that it includes."""
    from importlib import metadata

    from packaging.requirements import Requirement

    for wanted in map(Requirement, metadata.requires("pointwright") or []):
        if not wanted.marker or f'extra == "{extra}"' not in str(wanted.marker):
            continue
        if wanted.name == "pointwright":
            for included in sorted(wanted.extras):
                yield from _iter_packages(included)
        else:
            yield _Package(
                wanted.name,
                str(wanted.specifier),
                has_wheel=wanted.marker.evaluate({"extra": extra}),
                is_installed=any(metadata.distributions(name=wanted.name)),
            )

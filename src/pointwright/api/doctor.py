"""Describing this installation."""

import platform
from dataclasses import dataclass
from importlib.metadata import version

import numba

import pointwright
from pointwright.extras import EXTRAS, get_installed_version, is_installed
from pointwright.learn.model_file import list_shipped_models
from pointwright.learn.onnx.providers import list_providers

LIBRARIES = ("numpy", "numba", "scipy", "pykdtree", "laspy", "lazrs", "pyproj", "plyfile")


@dataclass(frozen=True)
class DoctorResult:
    """What `doctor` found.

    Attributes:
        version: the version of pointwright.
        python: the version of Python.
        platform: the operating system and the processor's architecture.
        devices: the devices that PyTorch can use here, such as "cpu".
        threads: the number of threads in each library's pool.
        libraries: the version of each main dependency.
        extras: the version of each extra's main package, or None if the extra is missing.
        models: the names of the shipped models.
        providers: the execution providers of ONNX Runtime.
    """

    version: str
    python: str
    platform: str
    devices: list[str]
    threads: dict[str, int]
    libraries: dict[str, str]
    extras: dict[str, str | None]
    models: list[str]
    providers: list[str]


def doctor() -> DoctorResult:
    """Return the versions, devices, threads, extras and shipped models of this installation."""
    devices, threads = ["cpu"], {"numba": numba.config.NUMBA_NUM_THREADS}
    if is_installed("torch"):
        import torch

        threads["torch"] = torch.get_num_threads()
        gpus = range(torch.cuda.device_count())
        devices += [f"cuda:{index} ({torch.cuda.get_device_name(index)})" for index in gpus]
        if torch.backends.mps.is_available():
            devices.append("mps")
    return DoctorResult(
        version=pointwright.__version__,
        python=platform.python_version(),
        platform=platform.platform(),
        devices=devices,
        threads=threads,
        libraries={name: version(name) for name in LIBRARIES},
        extras={name: get_installed_version(name) for name in EXTRAS},
        models=list(list_shipped_models()),
        providers=list_providers() if is_installed("onnx") else [],
    )

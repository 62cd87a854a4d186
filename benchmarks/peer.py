"""Open3D-ML, in an environment and a process of its own."""

import ctypes.util
import json
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import pointwright as pw
from benchmarks import STARTING_ENVIRONMENT

_HERE = Path(__file__).resolve().parent
_ENVIRONMENT = {**STARTING_ENVIRONMENT, "PYTHONPATH": str(_HERE.parent), "TQDM_DISABLE": "1"}


class Peer:
    def __init__(self, python: Path | None, scratch: Path) -> None:
        self._given_python = python
        self._scratch = scratch

    @cached_property
    def python(self) -> Path:
        if self._given_python is None:
            return _set_up_environment()
        if not self._given_python.is_file():
            raise pw.FileError(f"--peer-python: {self._given_python} is not a file")
        return self._given_python.absolute()

    def run(self, job: str, **arguments: Any) -> Any:
        """Run the function of that name in `peer_jobs`, and return its result."""
        request = json.dumps(arguments, default=str)
        command = [str(self.python), "-m", "benchmarks.peer_jobs", job, request]
        # It leaves a folder of logs wherever it runs.
        finished = subprocess.run(
            command, cwd=self._scratch, env=_ENVIRONMENT, capture_output=True, errors="replace"
        )
        if finished.returncode:
            reason = finished.stderr.strip().rpartition("\n")[2] or f"status {finished.returncode}"
            raise pw.PointwrightError(f"Open3D-ML failed: {reason}")
        return json.loads(finished.stdout.splitlines()[-1])

    def save(self, name: str, cloud: pw.PointCloud, labels: np.ndarray | None = None) -> Path:
        """Write a scan as the arrays that the peer takes. They are float32, so they are centred."""
        if cloud.intensity is None:
            raise pw.DataError(f"{cloud.name} has no intensity")
        path = self._scratch / f"{name}.npz"
        np.savez(
            path,
            point=(cloud.xyz - cloud.xyz.mean(axis=0)).astype(np.float32),
            feat=(cloud.intensity / cloud.intensity.max()).astype(np.float32)[:, None],
            label=np.zeros(len(cloud), np.int32) if labels is None else labels.astype(np.int32),
        )
        return path


def _set_up_environment() -> Path:
    if sys.platform == "linux" and not ctypes.util.find_library("usb-1.0"):
        raise pw.PointwrightError("Open3D needs libusb-1.0: apt-get install libusb-1.0-0")
    folder, requirements = _HERE / ".peer", _HERE / "peer-requirements.txt"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_bytes() != requirements.read_bytes():
        print(f"Installing Open3D-ML in {folder}", file=sys.stderr)
        for command in (
            [sys.executable, "-m", "venv", str(folder)],
            [str(python), "-m", "pip", "install", "--quiet", "-r", str(requirements)],
        ):
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise pw.PointwrightError(f"could not set up Open3D-ML: {' '.join(command)}")
        installed.write_bytes(requirements.read_bytes())
    return python

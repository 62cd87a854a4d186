"""Label LiDAR scans.

import pointwright as pw

scan = pw.read("tile.laz")
pw.write(pw.load_model("aerial").segment(scan), "labelled.laz")
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pointwright.errors import DataError, FileError, PointwrightError, UsageError
from pointwright.runtime.threads import tune_process

if TYPE_CHECKING:
    from pointwright.api.complete import complete_files, evaluate_complete
    from pointwright.api.doctor import doctor
    from pointwright.api.export import export
    from pointwright.api.files import convert, info
    from pointwright.api.live import run_live
    from pointwright.api.measure import measure
    from pointwright.api.models import load_model
    from pointwright.api.recordings import prepare, read_sweeps
    from pointwright.api.segment import evaluate_segment, segment_files
    from pointwright.api.simulate import simulate_face, simulate_sweeps
    from pointwright.api.train import prune, train_complete, train_segment
    from pointwright.api.view import view
    from pointwright.cloud import PointCloud
    from pointwright.io import read, write
    from pointwright.io.info import ScanInfo
    from pointwright.learn.model_file import ModelInfo
    from pointwright.sensor.info import RecordingInfo

__version__ = "0.3.0"

__all__ = [
    "DataError",
    "FileError",
    "ModelInfo",
    "PointCloud",
    "PointwrightError",
    "RecordingInfo",
    "ScanInfo",
    "UsageError",
    "complete_files",
    "convert",
    "doctor",
    "evaluate_complete",
    "evaluate_segment",
    "export",
    "info",
    "load_model",
    "measure",
    "prepare",
    "prune",
    "read",
    "read_sweeps",
    "run_live",
    "segment_files",
    "simulate_face",
    "simulate_sweeps",
    "train_complete",
    "train_segment",
    "tune_process",
    "view",
    "write",
]

# Loaded on first use, so that a command pays only for the libraries that it needs.
_MODULE_OF = {
    "ModelInfo": "learn.model_file",
    "PointCloud": "cloud",
    "RecordingInfo": "sensor.info",
    "ScanInfo": "io.info",
    "complete_files": "api.complete",
    "convert": "api.files",
    "doctor": "api.doctor",
    "evaluate_complete": "api.complete",
    "evaluate_segment": "api.segment",
    "export": "api.export",
    "info": "api.files",
    "load_model": "api.models",
    "measure": "api.measure",
    "prepare": "api.recordings",
    "prune": "api.train",
    "read": "io",
    "read_sweeps": "api.recordings",
    "run_live": "api.live",
    "segment_files": "api.segment",
    "simulate_face": "api.simulate",
    "simulate_sweeps": "api.simulate",
    "train_complete": "api.train",
    "train_segment": "api.train",
    "view": "api.view",
    "write": "io",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'pointwright' has no attribute '{name}'")
    return getattr(import_module(f"pointwright.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

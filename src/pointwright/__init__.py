"""Label LiDAR scans.

import pointwright as pw

scan = pw.read("tile.laz")
pw.write(pw.load_model("aerial").segment(scan), "labelled.laz")
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pointwright.errors import DataError, FileError, PointwrightError, UsageError
from pointwright.threads import share_cores

if TYPE_CHECKING:
    from pointwright.api.convert import convert
    from pointwright.api.doctor import doctor
    from pointwright.api.evaluate import evaluate_segment
    from pointwright.api.info import ModelInfo, ScanInfo, info
    from pointwright.api.models import load_model
    from pointwright.api.segment import segment_files
    from pointwright.api.train import train_segment
    from pointwright.api.view import view
    from pointwright.cloud import PointCloud
    from pointwright.io import read, write

__version__ = "0.1.0"

share_cores()

__all__ = [
    "DataError",
    "FileError",
    "ModelInfo",
    "PointCloud",
    "PointwrightError",
    "ScanInfo",
    "UsageError",
    "convert",
    "doctor",
    "evaluate_segment",
    "info",
    "load_model",
    "read",
    "segment_files",
    "train_segment",
    "view",
    "write",
]

# Loaded on first use, so that a command pays only for the libraries that it needs.
_MODULE_OF = {
    "ModelInfo": "api.info",
    "PointCloud": "cloud",
    "ScanInfo": "api.info",
    "convert": "api.convert",
    "doctor": "api.doctor",
    "evaluate_segment": "api.evaluate",
    "info": "api.info",
    "load_model": "api.models",
    "read": "io",
    "segment_files": "api.segment",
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

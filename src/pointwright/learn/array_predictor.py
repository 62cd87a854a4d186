"""Running a trained network on the CPU without PyTorch, whose import takes longer than a tile."""

import ctypes
import sys
from pathlib import Path
from typing import Any

from pointwright.extras import is_installed
from pointwright.learn.backends.array_layers import load_weights
from pointwright.learn.model_file import Weights
from pointwright.learn.task import ModelSource


class ArrayPredictor:
    """A network of the backend `arrays` with a source's weights. Each task's subclass calls it.

    Raises:
        ValueError: if the weights do not fit the network.
    """

    def __init__(self, network: Any, source: ModelSource[Any], device: str) -> None:
        load_weights(network, source.weights)
        self.network, self._source, self._requested_device = network, source, device

    def get_weights(self) -> Weights:
        return self._source.weights

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the requested device, so that a worker with a GPU uses that."""
        return _build_predictor, (self._source, self._requested_device)


def _build_predictor(source: ModelSource[Any], device: str) -> object:
    return source.build_model(device).predictor


def means_cpu(device: str) -> bool:
    """Return whether a device's name stands for the CPU here. PyTorch is asked only in doubt."""
    if device != "auto":
        return device == "cpu"
    if "torch" not in sys.modules and not _has_gpu_driver():
        return True
    if not is_installed("torch"):
        return True
    from pointwright.learn.devices import CPU, pick_device

    return pick_device(device) == CPU


def _has_gpu_driver() -> bool:
    """Return whether NVIDIA's driver is installed, or AMD's, which PyTorch also calls CUDA."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()
    return True

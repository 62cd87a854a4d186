"""Running an exported graph on arrays."""

import logging
from typing import Any

import numpy as np

from pointwright.errors import PointwrightError
from pointwright.extras import require
from pointwright.learn.portable.file import CALIBRATED, Portable
from pointwright.learn.portable.providers import (
    CORE_ML,
    CPU,
    CUDA,
    PROVIDER_OF,
    Provider,
    TensorRt,
    one_line,
    parse_device,
    start_session,
)
from pointwright.learn.portable.signature import Feeds

log = logging.getLogger("pointwright")
# A Dask worker unpickles its model for each tile, and would start a session each time.
_received: dict[tuple[bytes, str], "Runner"] = {}


class Runner:
    """A graph on a device. A device that was asked for is used, or is an error."""

    def __init__(self, portable: Portable, device: str = "auto") -> None:
        self.portable, self._asked = portable, device
        self.device, self._tensorrt = check_device(device)
        self._session = self._best_session() if self.device == "auto" else self._start()

    def __call__(self, feeds: Feeds) -> list[np.ndarray]:
        """The graph's outputs. Arrays that it has no input for are passed over."""
        given = {name: array for name, array in feeds.items() if name in self.portable.shapes}
        if self.device == "tensorrt":
            self._make_room(max(map(len, given.values())))
        try:
            return self._session.run(None, given)
        except Exception as error:  # ONNX Runtime's errors have no base of their own.
            raise PointwrightError(
                f"ONNX Runtime could not run the model on {self.device}: {one_line(error)}"
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker picks from the providers of its own machine."""
        return _receive, (self.portable, self._asked)

    def _best_session(self) -> Any:
        if CUDA[0] in available_providers():
            self.device = "cuda"
            try:
                return self._start()
            except PointwrightError as error:
                log.warning("The model runs on the CPU: %s", error)
        self.device = "cpu"
        return self._start()

    def _start(self) -> Any:
        wanted, available = PROVIDER_OF[self.device], available_providers()
        providers = [provider for provider in self._providers() if provider[0] in available]
        integers = self.portable.about.precision in CALIBRATED
        try:
            session = start_session(self.portable.content, providers, integers=integers)
        except Exception as error:
            raise PointwrightError(f"{wanted} did not start: {one_line(error)}") from error
        # A provider whose libraries do not load is dropped without an error.
        if wanted not in session.get_providers():
            raise PointwrightError(
                f"{wanted} did not start; check the GPU's driver and the libraries that it needs"
            )
        return session

    def _providers(self) -> list[Provider]:
        """Later ones get the nodes that the first does not take, such as sums of shapes."""
        if self.device == "tensorrt":
            content, _, about, shapes = self.portable
            log.info("Starting TensorRT. An engine that is not cached yet takes minutes to build.")
            return [self._tensorrt.provider(content, shapes, about.sizes), CUDA, (CPU, {})]
        return [*{"cpu": [], "cuda": [CUDA], "mps": [CORE_ML]}[self.device], (CPU, {})]

    def _make_room(self, points: int) -> None:
        """An engine refuses an input beyond its profile."""
        if points > self._tensorrt.most(self.portable.about.sizes):
            # A power of two, so that the next run finds this engine in the cache.
            self._tensorrt = self._tensorrt.model_copy(update={"points": 1 << points.bit_length()})
            self._session = self._start()


def check_device(device: str) -> tuple[str, TensorRt]:
    """`parse_device`, which also refuses a device whose provider is not installed."""
    name, settings = parse_device(device)
    if name != "auto" and PROVIDER_OF[name] not in available_providers():
        remedy = "it needs macOS" if name == "mps" else "it is part of onnxruntime-gpu"
        raise PointwrightError(
            f"--device {name} was asked for, but this ONNX Runtime has no {PROVIDER_OF[name]}; "
            + remedy
        )
    return name, settings


def available_providers() -> list[str]:
    """Those that this build of ONNX Runtime has, whether or not they would start."""
    require("onnx")
    import onnxruntime

    return list(onnxruntime.get_available_providers())


def _receive(portable: Portable, device: str) -> Runner:
    key = portable.content, device
    if key not in _received:
        _received.clear()
        _received[key] = Runner(portable, device)
    return _received[key]

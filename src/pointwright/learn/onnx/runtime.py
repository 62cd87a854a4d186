"""Reading an exported ONNX file, and running its graph on arrays. Only ONNX Runtime is needed."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from pointwright.errors import FileError, PointwrightError
from pointwright.learn.model_file import check_output, decode_metadata
from pointwright.learn.onnx.providers import (
    CORE_ML,
    CPU,
    CUDA,
    PROVIDER_OF,
    Provider,
    check_device,
    disable_tf32,
    import_onnxruntime,
    list_providers,
    start_session,
    summarise_error,
)
from pointwright.learn.onnx.signature import DimRange, Feeds

log = logging.getLogger("pointwright")

GRAPH_KEY = "graph"
CALIBRATED_PRECISIONS = ("int8", "mixed")
PRECISIONS = ("fp32", "fp16", *CALIBRATED_PRECISIONS)

# Numbers from onnx.proto. The `onnx` package is not installed where models are only run.
_MODEL_GRAPH, _GRAPH_INITIALIZER, _TENSOR_DATA_TYPE, _TENSOR_RAW_DATA = 7, 5, 2, 9
_FLOAT_TYPES: dict[int, np.dtype] = {1: np.dtype("<f4"), 10: np.dtype("<f2")}
# If TensorRT rejects an inner node, the parts around it get inputs that no profile names.
_NO_PROFILE = "has no associated shape profiles"

# A Dask worker unpickles its model for each tile, and would otherwise start a session each time.
_unpickled_sessions: dict[tuple[bytes, str], "OnnxSession"] = {}


class GraphInfo(BaseModel, frozen=True):
    """The part of an ONNX file's metadata that describes the graph."""

    precision: str
    weights: int
    """The number of weights in the network."""
    sizes: dict[str, DimRange]
    """The range of each dynamic dimension of the inputs."""


class OnnxModel(NamedTuple):
    """The bytes of an exported ONNX file, with its parsed metadata."""

    content: bytes
    metadata: dict[str, Any]
    """The same metadata as in the model's safetensors file."""
    info: GraphInfo
    shapes: dict[str, list[int | str]]
    """The shape of each input. A dynamic dimension is given by its name."""


def read_onnx_model(path: Path) -> OnnxModel:
    """Read and check a file that `pointwright.export` wrote."""
    try:
        return parse_onnx_model(path.read_bytes(), path)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error


def parse_onnx_model(content: bytes, path: Path) -> OnnxModel:
    """Parse and check the bytes of an exported file. `path` names the file in errors."""
    import_onnxruntime()  # A missing extra is not a fault of the file.
    try:
        session = start_session(content, [(CPU, {})], optimise=False)
    except Exception as error:  # ONNX Runtime's errors have no base of their own.
        if "INVALID_PROTOBUF" in str(error):
            raise FileError(f"{path} is not a pointwright model, or is cut off") from error
        raise FileError(
            f"{path} is cut off, not a pointwright model, or needs a newer ONNX Runtime "
            f"({summarise_error(error)})"
        ) from error
    try:
        metadata = decode_metadata(session.get_modelmeta().custom_metadata_map, path)
        info = GraphInfo.model_validate(metadata.pop(GRAPH_KEY))
    except (KeyError, ValueError) as error:
        raise FileError(
            f"{path} is an ONNX file that `pointwright export` did not write, or is cut off"
        ) from error
    # A ReLU or a maximum can turn NaN into a number, so a check of the outputs is not enough.
    if not all(map(_is_valid_weight, _read_float_constants(content))):
        raise FileError(
            f"{path} is damaged: some of its weights are NaN or infinite; export it again"
        )
    return OnnxModel(content, metadata, info, {i.name: i.shape for i in session.get_inputs()})


def _is_valid_weight(values: np.ndarray) -> bool:
    """Return whether all values are finite. A lone infinity is allowed, as the bound of a clamp."""
    return bool(np.isfinite(values).all() or (values.size == 1 and np.isinf(values).all()))


def _read_float_constants(content: bytes) -> Iterator[np.ndarray]:
    """Yield the flat values of each float32 and float16 initializer in an ONNX file's bytes."""
    for graph in _read_field(content, _MODEL_GRAPH):
        for tensor in _read_field(graph, _GRAPH_INITIALIZER):
            data_type = next(iter(_read_field(tensor, _TENSOR_DATA_TYPE)), 0)
            if (dtype := _FLOAT_TYPES.get(data_type)) is not None:
                for data in _read_field(tensor, _TENSOR_RAW_DATA):
                    yield np.frombuffer(data, dtype, count=len(data) // dtype.itemsize)


def _read_field(message: bytes, number: int) -> list[Any]:
    """Return the values of one field of a protobuf message, which is parsed without its schema."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.unknown_fields import UnknownFieldSet

    fields = UnknownFieldSet(Empty.FromString(message))
    return [field.data for field in fields if field.field_number == number]


class OnnxSession:
    """Runs an ONNX model on a device.

    A named device is used, or an error is raised. `auto` takes CUDA if it starts, and else the CPU.
    """

    def __init__(self, model: OnnxModel, device: str = "auto") -> None:
        self.model, self._requested_device = model, device
        self.device, self._tensorrt = check_device(device)
        self._has_profiles = True
        self._session = self._start_on_best_device() if self.device == "auto" else self._start()

    def __call__(self, feeds: Feeds) -> list[np.ndarray]:
        """Run the graph and return its outputs. Arrays that are not its inputs are ignored."""
        given = {name: array for name, array in feeds.items() if name in self.model.shapes}
        if self.device == "tensorrt" and self._has_profiles:
            self._grow_engine(max(map(len, given.values())))
        try:
            with self._keep_float32():
                outputs = self._session.run(None, given)
        except Exception as error:  # ONNX Runtime's errors have no base of their own.
            raise PointwrightError(
                f"ONNX Runtime could not run the model on {self.device}: {summarise_error(error)}"
            ) from error
        return [check_output(output) for output in outputs]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the requested device, so that a worker chooses from its own providers."""
        return _unpickle_session, (self.model, self._requested_device)

    def _start_on_best_device(self) -> Any:
        if CUDA[0] in list_providers():
            self.device = "cuda"
            try:
                return self._start()
            except PointwrightError as error:
                log.warning("The model runs on the CPU: %s", error)
        self.device = "cpu"
        return self._start()

    def _start(self) -> Any:
        wanted, available = PROVIDER_OF[self.device], list_providers()
        providers = [provider for provider in self._choose_providers() if provider[0] in available]
        integers = self.model.info.precision in CALIBRATED_PRECISIONS
        try:
            with self._keep_float32():
                session = start_session(self.model.content, providers, integers=integers)
        except Exception as error:
            if self.device == "tensorrt" and self._has_profiles and _NO_PROFILE in str(error):
                log.warning(
                    "TensorRT left some operators to CUDA, so it builds its engines for the sizes "
                    "that come, and again whenever a larger or smaller input does."
                )
                self._has_profiles = False
                return self._start()
            raise PointwrightError(f"{wanted} did not start: {summarise_error(error)}") from error
        # A provider whose libraries do not load is dropped without an error.
        if wanted not in session.get_providers():
            raise PointwrightError(
                f"{wanted} did not start; check the GPU's driver and the libraries that it needs"
            )
        return session

    def _choose_providers(self) -> list[Provider]:
        """Return the device's providers. Later ones run the nodes that the first does not take."""
        if self.device == "tensorrt":
            content, _, info, shapes = self.model
            log.info("Starting TensorRT. An engine that is not cached yet takes minutes to build.")
            shapes = shapes if self._has_profiles else {}
            return [self._tensorrt.make_provider(content, shapes, info.sizes), CUDA, (CPU, {})]
        return [*{"cpu": [], "cuda": [CUDA], "mps": [CORE_ML]}[self.device], (CPU, {})]

    def _keep_float32(self) -> AbstractContextManager[None]:
        """Return a context without TF32. The CUDA provider has an option for that instead."""
        return disable_tf32() if self.device == "tensorrt" else nullcontext()

    def _grow_engine(self, points: int) -> None:
        """Start a larger TensorRT engine if the present one would refuse this many points."""
        if points > self._tensorrt.get_most_points(self.model.info.sizes):
            # A power of two, so that the next run finds this engine in the cache.
            self._tensorrt = self._tensorrt.model_copy(update={"points": 1 << points.bit_length()})
            self._session = self._start()


def _unpickle_session(model: OnnxModel, device: str) -> OnnxSession:
    key = model.content, device
    if key not in _unpickled_sessions:
        _unpickled_sessions.clear()
        _unpickled_sessions[key] = OnnxSession(model, device)
    return _unpickled_sessions[key]

"""A model or checkpoint on disk: one safetensors file, whose metadata values are JSON.

An exported ONNX file holds the same metadata.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pointwright.errors import DataError, FileError
from pointwright.io.atomic import atomic_write
from pointwright.io.formats import StrPath, can_write

FORMAT_VERSION = 6
"""The format that is written, and the newest that can be read.

Version 2 added the `channels` of pruned networks. Version 3 stores the scaling of inputs as
numbers. Version 4 added the input `terrain`, version 5 `free_space`, and version 6 `rescaled`.
`Task.migrate_metadata` brings older metadata up to date.
"""
SUFFIX = ".safetensors"
ONNX_SUFFIX = ".onnx"
PRODUCER = "pointwright"
# An ONNX file opens with two bytes for its own version, and then its producer's name.
_ONNX_MARK = b"\x12" + bytes([len(PRODUCER)]) + PRODUCER.encode()
_SHIPPED = Path(__file__).parents[1] / "models"

Weights = dict[str, np.ndarray]
"""A network's arrays, by their names in its `state_dict`."""


@dataclass(frozen=True)
class ModelInfo:
    """What `pointwright.info` reports about a model.

    Attributes:
        path: the model's file.
        task: "segment" or "complete".
        network: the network's settings. Its name is under the key "network".
        weights: the number of weights.
        classes: the ids of each class, by its name. It is empty for a model that completes.
        inputs: the fields that the model reads beside positions, and whether each is optional.
        voxel: the voxel size in metres, or None for a model that completes.
        training: the record of how the model was trained.
        format: "safetensors" or "ONNX".
        precision: fp32, fp16, int8 or mixed.
    """

    path: Path
    task: str
    network: dict[str, Any] = field(repr=False)
    weights: int
    classes: dict[str, tuple[int, ...]]
    inputs: list[dict[str, Any]] = field(repr=False)
    voxel: float | None
    training: dict[str, Any] = field(repr=False)
    format: str = "safetensors"
    precision: str = "fp32"


def list_shipped_models() -> dict[str, Path]:
    """Return the files of the models that come with the package, by name."""
    return {path.stem: path for path in sorted(_SHIPPED.glob(f"*{SUFFIX}"))}


def locate_model(model: StrPath) -> Path:
    """Return the file that a path or a shipped model's name stands for."""
    if Path(model).is_file():
        return Path(model)
    shipped = list_shipped_models()
    if str(model) not in shipped:
        raise FileError(f"no model file {model}; the shipped models are: {', '.join(shipped)}")
    return shipped[str(model)]


def is_model_path(name: StrPath) -> bool:
    """Return whether a path or name is meant for a model, and not for a scan."""
    path = Path(name)
    if can_write(path):
        return False
    if not path.is_file():
        return str(name) in list_shipped_models()
    return path.suffix == SUFFIX or _is_safetensors(_read_head(path)) or is_onnx(path)


def is_onnx(path: Path) -> bool:
    """Return whether a model's file, which may have any name, is meant for ONNX Runtime."""
    head = _read_head(path)
    has_suffix = path.suffix.lower() == ONNX_SUFFIX and not _is_safetensors(head)
    return has_suffix or head.startswith(_ONNX_MARK, 2)


def explain_onnx_refusal(name: StrPath) -> str:
    """Return the message for an ONNX model that is given where weights are needed."""
    return (
        f"{name} is an ONNX file, which can only be run; "
        f"this needs the {SUFFIX} model that it was exported from"
    )


def write_model(path: Path, weights: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> None:
    """Write arrays, and metadata whose values can be stored as JSON."""
    with atomic_write(path) as temporary:
        temporary.write_bytes(serialise_model(weights, metadata))


def serialise_model(weights: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> bytes:
    """Return the content of the file that `write_model` writes."""
    return save(dict(weights), encode_metadata(metadata))


def read_model(path: Path) -> tuple[Weights, dict[str, Any]]:
    """Return the arrays and the metadata that `write_model` was given.

    Raises:
        FileError: if the file is ONNX, damaged, or from a newer release.
    """
    if is_onnx(path):
        raise FileError(explain_onnx_refusal(path))
    try:
        with safe_open(path, "numpy") as file:
            metadata = decode_metadata(file.metadata() or {}, path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FileError(f"{path} is not a pointwright model, or is cut off") from error
    except OSError as error:
        raise FileError(f"cannot read {path}: {error}") from error
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise FileError(
                f"{path} is damaged: its weights {name} hold NaN or infinity; "
                "get another copy, or train it again"
            )
    return arrays, metadata


def check_output(output: np.ndarray) -> np.ndarray:
    """Return a network's output, or raise `DataError` if it holds NaN or infinity."""
    if not np.isfinite(output).all():
        raise DataError(
            "the model gives NaN or infinity, so its weights are damaged or do not suit this "
            "input; try another copy of it, or export it at a higher precision"
        )
    return output


def encode_metadata(metadata: Mapping[str, Any]) -> dict[str, str]:
    """Return each value as JSON text, together with the format's version."""
    texts = {key: json.dumps(value) for key, value in metadata.items()}
    return {"format_version": str(FORMAT_VERSION), **texts}


def decode_metadata(texts: Mapping[str, str], path: Path) -> dict[str, Any]:
    """Return the values that `encode_metadata` was given.

    Raises:
        FileError: if they are in a newer format.
        KeyError, ValueError: if they are not a model's metadata.
    """
    if (version := int(texts["format_version"])) > FORMAT_VERSION:
        raise FileError(f"{path} is from a newer release (format {version}); upgrade")
    return {key: json.loads(text) for key, text in texts.items() if key != "format_version"}


def _read_head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(2 + len(_ONNX_MARK))
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error


def _is_safetensors(head: bytes) -> bool:
    return head.startswith(b'{"', 8)  # Its JSON header follows an 8-byte length.

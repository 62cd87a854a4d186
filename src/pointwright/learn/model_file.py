"""A model or checkpoint on disk: one safetensors file, whose metadata values are JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pointwright.errors import DataError, FileError
from pointwright.io.atomic import atomic_write
from pointwright.io.formats import MODULE_OF_SUFFIX, StrPath

FORMAT_VERSION = 2
"""The newest that can be read. Version 2 added the `channels` of pruned networks."""
SUFFIX = ".safetensors"
ONNX_SUFFIX = ".onnx"
PRODUCER = "pointwright"
# An ONNX file opens with two bytes for its own version, and then its producer's name.
_ONNX_MARK = b"\x12" + bytes([len(PRODUCER)]) + PRODUCER.encode()
_SHIPPED = Path(__file__).parents[1] / "models"


def list_shipped_models() -> dict[str, Path]:
    """The models that come with the package, by name."""
    return {path.stem: path for path in sorted(_SHIPPED.glob(f"*{SUFFIX}"))}


def is_model_path(name: StrPath) -> bool:
    """Whether a path or name is meant for a model, and not for a scan."""
    path = Path(name)
    if path.suffix.lower() in MODULE_OF_SUFFIX:
        return False
    if not path.is_file():
        return str(name) in list_shipped_models()
    return path.suffix == SUFFIX or _is_safetensors(_read_head(path)) or is_onnx(path)


def is_onnx(path: Path) -> bool:
    """Whether a model's file, which may have any name, is meant for ONNX Runtime."""
    head = _read_head(path)
    named = path.suffix.lower() == ONNX_SUFFIX and not _is_safetensors(head)
    return named or head.startswith(_ONNX_MARK, 2)


def locate_model(model: StrPath) -> Path:
    """The file that a path or a shipped model's name stands for."""
    if Path(model).is_file():
        return Path(model)
    shipped = list_shipped_models()
    if str(model) not in shipped:
        raise FileError(f"no model file {model}; the shipped models are: {', '.join(shipped)}")
    return shipped[str(model)]


def write_model(path: Path, tensors: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> None:
    """Write arrays and plain values."""
    with atomic_write(path) as temporary:
        temporary.write_bytes(serialise_model(tensors, metadata))


def serialise_model(tensors: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> bytes:
    """Return the content of the file that `write_model` writes."""
    return save(dict(tensors), encode_metadata(metadata))


def read_model(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and values that `write_model` was given."""
    if is_onnx(path):
        raise FileError(
            f"{path} is an ONNX file, which can only be run; "
            f"this needs the {SUFFIX} model that it was exported from"
        )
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
    """Values as JSON, with the oldest format that holds them, which earlier releases may open."""
    version = 2 if "channels" in metadata.get("network", {}) else 1
    return {"format_version": str(version)} | {k: json.dumps(v) for k, v in metadata.items()}


def decode_metadata(texts: Mapping[str, str], path: Path) -> dict[str, Any]:
    """The values that `encoded` was given. Other texts raise a KeyError or a ValueError."""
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

"""A model or checkpoint on disk: one safetensors file, whose metadata values are JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pointwright.errors import FileError
from pointwright.io.atomic import replacing
from pointwright.io.formats import MODULE_OF_SUFFIX, StrPath

FORMAT_VERSION = 1
SUFFIX = ".safetensors"
_SHIPPED = Path(__file__).parents[1] / "models"


def shipped_models() -> dict[str, Path]:
    """The models that come with the package, by name."""
    return {path.stem: path for path in sorted(_SHIPPED.glob(f"*{SUFFIX}"))}


def names_model(name: StrPath) -> bool:
    """Whether a path or name is meant for a model, and not for a scan."""
    path = Path(name)
    if path.suffix.lower() in MODULE_OF_SUFFIX:
        return False
    if not path.is_file():
        return str(name) in shipped_models()
    with path.open("rb") as file:
        # A model's file may have any name. Its JSON header follows an 8-byte length.
        return path.suffix == SUFFIX or file.read(10)[8:] == b'{"'


def locate(model: StrPath) -> Path:
    """The file that a path or a shipped model's name stands for."""
    if Path(model).is_file():
        return Path(model)
    shipped = shipped_models()
    if str(model) not in shipped:
        raise FileError(f"no model file {model}; the shipped models are: {', '.join(shipped)}")
    return shipped[str(model)]


def write_model(path: Path, tensors: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> None:
    """Write arrays and plain values."""
    texts = {key: json.dumps(value) for key, value in metadata.items()}
    content = save(dict(tensors), {"format_version": str(FORMAT_VERSION), **texts})
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def read_model(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and values that `write_model` was given."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = {key: json.loads(text) for key, text in (file.metadata() or {}).items()}
            version = int(metadata.pop("format_version"))
            if version > FORMAT_VERSION:
                raise FileError(f"{path} is from a newer release (format {version}); upgrade")
            return {name: file.get_tensor(name) for name in file.keys()}, metadata  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FileError(f"{path} is not a pointwright model, or is cut off") from error
    except OSError as error:
        raise FileError(f"cannot read {path}: {error}") from error

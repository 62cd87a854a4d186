"""An exported model on disk: an ONNX graph, with the metadata of the model that it came from."""

from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from pointwright.errors import FileError
from pointwright.extras import require
from pointwright.learn.model_file import decoded
from pointwright.learn.portable.providers import CPU, one_line, start_session
from pointwright.learn.portable.signature import Sizes

GRAPH_KEY = "graph"
CALIBRATED = ("int8", "mixed")
PRECISIONS = ("fp32", "fp16", *CALIBRATED)


class About(BaseModel, frozen=True):
    """What the metadata says of the graph itself."""

    precision: str
    weights: int
    sizes: dict[str, Sizes]
    """For each free dimension of the inputs."""


class Portable(NamedTuple):
    content: bytes
    metadata: dict[str, Any]
    """As in the model's safetensors file."""
    about: About
    shapes: dict[str, list[int | str]]
    """Of each input. A free dimension has a name."""


def read_portable(path: Path) -> Portable:
    """A file that `export` wrote."""
    require("onnx")
    try:
        return parse_portable(path.read_bytes(), path)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error


def parse_portable(content: bytes, path: Path) -> Portable:
    """The same for a file's bytes."""
    try:
        session = start_session(content, [(CPU, {})], optimise=False)
    except Exception as error:  # ONNX Runtime's errors have no base of their own.
        if "INVALID_PROTOBUF" in str(error):
            raise FileError(f"{path} is not a pointwright model, or is cut off") from error
        raise FileError(
            f"{path} is cut off, not a pointwright model, or needs a newer ONNX Runtime "
            f"({one_line(error)})"
        ) from error
    try:
        metadata = decoded(session.get_modelmeta().custom_metadata_map, path)
        about = About.model_validate(metadata.pop(GRAPH_KEY))
    except (KeyError, ValueError) as error:
        raise FileError(
            f"{path} is an ONNX file that `pointwright export` did not write, or is cut off"
        ) from error
    return Portable(content, metadata, about, {i.name: i.shape for i in session.get_inputs()})

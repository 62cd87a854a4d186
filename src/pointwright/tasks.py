"""TODO: describe."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union, cast

import numpy as np
from pydantic import ValidationError

from pointwright.errors import FileError, PointwrightError, UsageError
from pointwright.extras import explain_install, is_installed, require_extra
from pointwright.io.formats import StrPath
from pointwright.learn.model_file import SUFFIX, is_onnx, locate_model, read_model, serialise_model
from pointwright.segment.classes import Classes
from pointwright.segment.model import SegmentModel
from pointwright.segment.spec import SegmentSpec

if TYPE_CHECKING:
    from torch import nn

    from pointwright.complete.model import CompleteModel
    from pointwright.complete.spec import CompleteSpec
    from pointwright.learn.onnx.runtime import OnnxModel
    from pointwright.learn.onnx.signature import GraphFunction


Model = Union[SegmentModel, "CompleteModel"]
AnySpec = Union[SegmentSpec, "CompleteSpec"]
Weights = dict[str, np.ndarray]

FOR_LABELLED_SCANS = "is for labelled scans, and this model completes shapes"
_PURPOSES = {"segment": "labels points", "complete": "completes shapes"}


@dataclass(frozen=True)
class ModelSource:
    """The spec and weights that training, pruning or an export starts from."""

    spec: AnySpec
    weights: Weights
    path: Path | None
    """The model's file, or None for a model that was given already loaded."""

    @classmethod
    def open(cls, model: StrPath | Model, task: str | None = None) -> "ModelSource":
        """Read a model's file, or copy a loaded model. ONNX and other tasks are refused."""
        if isinstance(model, str | PathLike):
            path = locate_model(model)
            spec, weights = read_any_spec(path)
            _check_task(spec, task, model)
            return cls(spec, weights, path)
        network = getattr(open_model(model, "auto", task).predictor, "network", None)
        if network is None:
            raise UsageError(
                "this model was loaded from an ONNX file, which can only be run; "
                f"this needs the {SUFFIX} model that it was exported from"
            )
        state = network.state_dict()
        return cls(model.spec, {name: state[name].cpu().numpy().copy() for name in state}, None)

    @property
    def name(self) -> str:
        """The file's name without its folder, for messages and for a new model's record."""
        return "a loaded model" if self.path is None else self.path.name

    def count_bytes(self) -> int:
        """Return the size of the model's file, or of the file that it would make."""
        if self.path is not None:
            return self.path.stat().st_size
        return len(serialise_model(self.weights, self.spec.model_dump()))

    def compute_digest(self) -> str:
        """Return a SHA-256 hash that tells this model from any other."""
        if self.path is not None:
            return hashlib.sha256(self.path.read_bytes()).hexdigest()
        weights = b"".join(array.tobytes() for array in self.weights.values())
        return hashlib.sha256(self.spec.model_dump_json().encode() + weights).hexdigest()

    def load(self, device: str) -> Model:
        """Return a new model with these weights, run by PyTorch on the device."""
        require_extra("torch")
        return _torch_model(self.spec, self.weights, device, self.path or self.name)


def segment_model(model: StrPath | Model, device: str = "auto") -> SegmentModel:
    """The model, opened if need be. One that does not label points is refused."""
    return cast(SegmentModel, open_model(model, device, "segment"))


def complete_model(model: StrPath | Model, device: str = "auto") -> "CompleteModel":
    """The model, opened if need be. One that does not complete shapes is refused."""
    return cast("CompleteModel", open_model(model, device, "complete"))


def model_classes(model: StrPath | Model) -> Classes:
    """The classes of a model in either format, which is not started."""
    if not isinstance(model, str | PathLike):
        return segment_model(model).classes
    spec = read_any_model(locate_model(model))[0]
    _check_task(spec, "segment", model)
    return cast(SegmentSpec, spec).classes


def read_any_spec(path: Path) -> tuple[AnySpec, Weights]:
    """The spec and weights of a model for either task. An ONNX file is refused."""
    weights, metadata = read_model(path)
    return _spec(metadata, path), weights


def read_any_model(path: Path) -> "tuple[AnySpec, Weights | OnnxModel]":
    """The same, but an ONNX file gives its graph."""
    if not is_onnx(path):
        return read_any_spec(path)
    from pointwright.learn.onnx.runtime import read_onnx_model

    onnx_model = read_onnx_model(path)
    return _spec(onnx_model.metadata, path), onnx_model


def exported_model(spec: AnySpec, run: "GraphFunction") -> Model:
    """A model whose network is an ONNX graph."""
    if isinstance(spec, SegmentSpec):
        from pointwright.segment import onnx as labels

        return SegmentModel(spec, labels.SegmentOnnxPredictor(run))
    from pointwright.complete import onnx as shapes
    from pointwright.complete.model import CompleteModel

    return CompleteModel(spec, shapes.CompleteOnnxPredictor(run))


def open_model(model: StrPath | Model, device: str, task: str | None = None) -> Model:
    """The model, opened if need be. One that is not for `task` is refused."""
    if not isinstance(model, str | PathLike):
        if not hasattr(model, "predictor"):
            raise UsageError(
                "a model is a file, a shipped model's name or what `load_model` returned, "
                f"not {type(model).__name__}"
            )
        if task is not None:
            _check_task(model.spec, task, "this")
        if device != "auto":
            raise UsageError("a model that is already open has its device from `load_model`")
        return model
    path = locate_model(model)
    spec, network = read_any_model(path)
    _check_task(spec, task, model)
    if not isinstance(network, dict):
        from pointwright.learn.onnx.runtime import OnnxSession

        return exported_model(spec, OnnxSession(network, device))
    if not is_installed("torch"):
        raise PointwrightError(
            f"{model} needs PyTorch, the extra `torch`. To do without, make an ONNX file on "
            f"another machine by `pointwright export {model} --out model.onnx` and give that; "
            f"or {explain_install('torch')}"
        )
    return _torch_model(spec, network, device, path)


def _torch_model(spec: AnySpec, weights: Weights, device: str, path: StrPath) -> Model:
    from pointwright.learn.devices import keep_random_state

    def built(build: Callable[[Any, Weights], "nn.Module"]) -> "nn.Module":
        try:
            with keep_random_state():  # Each layer draws random weights before it gets its own.
                return build(spec, weights)
        except RuntimeError as error:
            raise FileError(f"{path} is damaged: its weights do not fit its network") from error

    if isinstance(spec, SegmentSpec):
        from pointwright.segment.networks import predictor as labels

        return SegmentModel(spec, labels.SegmentTorchPredictor(built(labels.build_network), device))
    from pointwright.complete.model import CompleteModel
    from pointwright.complete.networks import predictor as shapes

    return CompleteModel(spec, shapes.CompleteTorchPredictor(built(shapes.build_network), device))


def _spec(metadata: dict[str, Any], path: Path) -> AnySpec:
    try:
        if metadata.get("task") != "complete":
            return SegmentSpec.model_validate(metadata)
        from pointwright.complete.spec import CompleteSpec

        return CompleteSpec.model_validate(metadata)
    except ValidationError as error:
        raise FileError(f"{path} is not a model that this release can run") from error


def _check_task(spec: AnySpec, task: str | None, name: StrPath) -> None:
    if task not in (None, spec.task):
        raise UsageError(
            f"{name} is a model that {_PURPOSES[spec.task]}; "
            f"here one that {_PURPOSES[str(task)]} is needed"
        )

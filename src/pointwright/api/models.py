"""Opening models."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union, cast

import numpy as np
from pydantic import ValidationError

from pointwright.errors import FileError, PointwrightError, UsageError
from pointwright.extras import is_installed, remedy
from pointwright.io.formats import StrPath
from pointwright.learn.model_file import is_onnx, locate, read_model
from pointwright.segment.classes import Classes
from pointwright.segment.model import SegmentModel
from pointwright.segment.spec import Spec

# Completion and ONNX are imported by the files that need them, so that others open sooner.
if TYPE_CHECKING:
    from torch import nn

    from pointwright.complete.model import CompleteModel
    from pointwright.complete.spec import CompleteSpec
    from pointwright.learn.portable.file import Portable
    from pointwright.learn.portable.signature import Run

Model = Union[SegmentModel, "CompleteModel"]
AnySpec = Union[Spec, "CompleteSpec"]
Weights = dict[str, np.ndarray]

_PURPOSES = {"segment": "labels points", "complete": "completes shapes"}


def load_model(model: StrPath, device: str = "auto") -> Model:
    """Open a model file, an exported ONNX file, or a shipped model by its name, such as "aerial".

    `device` is cpu, cuda, mps, or auto for a CUDA GPU if there is one and else the CPU. An ONNX
    file also takes tensorrt, with settings as in "tensorrt:workspace=3,cache=DIR,points=N".
    """
    return opened(model, device)


def segment_model(model: StrPath | Model, device: str = "auto") -> SegmentModel:
    """The model, opened if need be. One that does not label points is refused."""
    return cast(SegmentModel, opened(model, device, "segment"))


def complete_model(model: StrPath | Model, device: str = "auto") -> "CompleteModel":
    """The model, opened if need be. One that does not complete shapes is refused."""
    return cast("CompleteModel", opened(model, device, "complete"))


def model_classes(model: StrPath) -> Classes:
    """The classes of a model in either format, which is not started."""
    spec = read_any_model(locate(model))[0]
    _check_task(spec, "segment", model)
    return cast(Spec, spec).classes


def read_any_spec(path: Path) -> tuple[AnySpec, Weights]:
    """The spec and weights of a model for either task. An ONNX file is refused."""
    weights, metadata = read_model(path)
    return _spec(metadata, path), weights


def read_any_model(path: Path) -> "tuple[AnySpec, Weights | Portable]":
    """The same, but an ONNX file gives its graph."""
    if not is_onnx(path):
        return read_any_spec(path)
    from pointwright.learn.portable.file import read_portable

    portable = read_portable(path)
    return _spec(portable.metadata, path), portable


def exported_model(spec: AnySpec, run: "Run") -> Model:
    """A model whose network is an ONNX graph."""
    if isinstance(spec, Spec):
        from pointwright.segment import portable as labels

        return SegmentModel(spec, labels.OnnxPredictor(run))
    from pointwright.complete import portable as shapes
    from pointwright.complete.model import CompleteModel

    return CompleteModel(spec, shapes.OnnxPredictor(run))


def opened(model: StrPath | Model, device: str, task: str | None = None) -> Model:
    """The model, opened if need be. One that is not for `task` is refused."""
    if not isinstance(model, str | PathLike):
        if task is not None:
            _check_task(model.spec, task, "this")
        if device != "auto":
            raise UsageError("a model that is already open has its device from `load_model`")
        return model
    path = locate(model)
    spec, network = read_any_model(path)
    _check_task(spec, task, model)
    if not isinstance(network, dict):
        from pointwright.learn.portable.runner import Runner

        return exported_model(spec, Runner(network, device))
    if not is_installed("torch"):
        raise PointwrightError(
            f"{model} needs PyTorch, the extra `torch`. To do without, make an ONNX file on "
            f"another machine by `pointwright export {model} --out model.onnx` and give that; "
            f"or {remedy('torch')}"
        )
    return _torch_model(spec, network, device, path)


def _torch_model(spec: AnySpec, weights: Weights, device: str, path: Path) -> Model:
    def built(build: Callable[[Any, Weights], "nn.Module"]) -> "nn.Module":
        try:
            return build(spec, weights)
        except RuntimeError as error:
            raise FileError(f"{path} is damaged: its weights do not fit its network") from error

    if isinstance(spec, Spec):
        from pointwright.segment.networks import predictor as labels

        return SegmentModel(spec, labels.TorchPredictor(built(labels.build_network), device))
    from pointwright.complete.model import CompleteModel
    from pointwright.complete.networks import predictor as shapes

    return CompleteModel(spec, shapes.TorchPredictor(built(shapes.build_network), device))


def _spec(metadata: dict[str, Any], path: Path) -> AnySpec:
    try:
        if metadata.get("task") != "complete":
            return Spec.model_validate(metadata)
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

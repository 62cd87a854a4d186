"""The table of tasks, and opening a model of any task in either file format.

A task's code, PyTorch and ONNX Runtime are each imported only when a model needs them.
"""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

from pointwright.errors import FileError, UsageError
from pointwright.io.formats import StrPath
from pointwright.learn.model_file import (
    ModelInfo,
    Weights,
    explain_onnx_refusal,
    is_onnx,
    locate_model,
    read_model,
)
from pointwright.learn.task import Model, ModelSource, ModelSpec, Task

if TYPE_CHECKING:
    from pointwright.complete.model import CompleteModel
    from pointwright.complete.spec import CompleteSpec
    from pointwright.learn.onnx.runtime import OnnxModel
    from pointwright.segment.model import SegmentModel
    from pointwright.segment.spec import SegmentSpec


def _import_segment() -> "Task[SegmentSpec, SegmentModel]":
    from pointwright.segment.task import SegmentTask

    return SegmentTask()


def _import_complete() -> "Task[CompleteSpec, CompleteModel]":
    from pointwright.complete.task import CompleteTask

    return CompleteTask()


_TASKS: dict[str, Callable[[], Task[Any, Any]]] = {
    "segment": _import_segment,
    "complete": _import_complete,
}


def get_task(name: str) -> Task[Any, Model]:
    """Return the task that a spec names."""
    return _TASKS[name]()


@overload
def open_model(model: StrPath | Model, device: str, task: Literal["segment"]) -> "SegmentModel": ...
@overload
def open_model(
    model: StrPath | Model, device: str, task: Literal["complete"]
) -> "CompleteModel": ...
@overload
def open_model(model: StrPath | Model, device: str = "auto", task: None = None) -> Model: ...
def open_model(model: StrPath | Model, device: str = "auto", task: str | None = None) -> Model:
    """Return the model in a file or of a shipped name, ready to run. A loaded one is passed on.

    Raises:
        UsageError: if `task` is given, and the model is for another.
        FileError: if the file is missing, damaged, or from a newer release.
    """
    if not isinstance(model, str | PathLike):
        _check_loaded_model(model, task)
        if device != "auto":
            raise UsageError("a model that is already open has its device from `load_model`")
        return model
    path, spec, network = _read_model_file(model, task)
    own_task = get_task(spec.task)
    if not isinstance(network, dict):
        from pointwright.learn.onnx.runtime import OnnxSession

        return own_task.wrap_graph(spec, OnnxSession(network, device))
    return ModelSource(own_task, spec, network, path).build_model(device)


def read_model_source(model: StrPath | Model, task: str | None = None) -> ModelSource[Any]:
    """Return the spec and a copy of the weights, to train, prune or export. ONNX is refused."""
    if isinstance(model, str | PathLike):
        path = locate_model(model)
        weights, metadata = read_model(path)
        spec = _parse_spec(metadata, path)
        _check_task(spec, task, model)
        return ModelSource(get_task(spec.task), spec, weights, path)
    _check_loaded_model(model, task)
    get_weights = getattr(model.predictor, "get_weights", None)
    if get_weights is None:
        raise UsageError(explain_onnx_refusal("this model's source"))
    weights = {name: array.copy() for name, array in get_weights().items()}
    return ModelSource(get_task(model.spec.task), model.spec, weights, None)


@overload
def read_model_spec(model: StrPath | Model, task: Literal["segment"]) -> "SegmentSpec": ...
@overload
def read_model_spec(model: StrPath | Model, task: None = None) -> ModelSpec: ...
def read_model_spec(model: StrPath | Model, task: str | None = None) -> ModelSpec:
    """Return the spec of a model in either format, without starting its network."""
    if isinstance(model, str | PathLike):
        return _read_model_file(model, task).spec
    _check_loaded_model(model, task)
    return model.spec


def describe_model(model: StrPath) -> ModelInfo:
    """Return what `pointwright.info` reports about a model's file or a shipped model."""
    path, spec, network = _read_model_file(model)
    if isinstance(network, dict):
        file_format, precision = "safetensors", "fp32"
        count = sum(array.size for array in network.values())
    else:
        file_format, precision, count = "ONNX", network.info.precision, network.info.weights
    return ModelInfo(
        path=path,
        task=spec.task,
        network=spec.network.model_dump(),
        weights=count,
        **get_task(spec.task).summarise_spec(spec)._asdict(),
        training=spec.training,
        format=file_format,
        precision=precision,
    )


class _ModelFile(NamedTuple):
    path: Path
    spec: ModelSpec
    network: "Weights | OnnxModel"


def _read_model_file(model: StrPath, task: str | None = None) -> _ModelFile:
    path = locate_model(model)
    network: Weights | OnnxModel
    if is_onnx(path):
        from pointwright.learn.onnx.runtime import read_onnx_model

        network = read_onnx_model(path)
        metadata = network.metadata
    else:
        network, metadata = read_model(path)
    spec = _parse_spec(metadata, path)
    _check_task(spec, task, model)
    return _ModelFile(path, spec, network)


def _parse_spec(metadata: Mapping[str, Any], path: Path) -> ModelSpec:
    try:
        task = get_task(metadata.get("task", "segment"))
        return task.parse_spec(task.migrate_metadata(metadata))
    except (KeyError, TypeError, ValueError) as error:
        raise FileError(f"{path} is not a model that this release can run") from error


def _check_loaded_model(model: Model, task: str | None) -> None:
    if not hasattr(model, "predictor"):
        raise UsageError(
            "a model is a file, a shipped model's name or what `load_model` returned, "
            f"not {type(model).__name__}"
        )
    _check_task(model.spec, task, "this")


def _check_task(spec: ModelSpec, task: str | None, name: StrPath) -> None:
    if task is not None and task != spec.task:
        raise UsageError(
            f"{name} is a model that {get_task(spec.task).purpose}; "
            f"here one that {get_task(task).purpose} is needed"
        )

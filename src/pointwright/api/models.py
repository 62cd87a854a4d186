"""Opening models."""

from pathlib import Path
from typing import TypeVar

import numpy as np

from pointwright.complete.model import CompleteModel
from pointwright.complete.spec import CompleteSpec, read_complete_spec
from pointwright.errors import FileError, UsageError
from pointwright.extras import require
from pointwright.io.formats import StrPath
from pointwright.learn.model_file import locate, read_model
from pointwright.segment.model import SegmentModel
from pointwright.segment.spec import Spec, read_spec

Model = SegmentModel | CompleteModel
Wanted = TypeVar("Wanted", SegmentModel, CompleteModel)

_PURPOSES = {"segment": "labels points", "complete": "completes shapes"}


def load_model(model: StrPath, device: str = "auto") -> Model:
    """Open a model file, or a shipped model by its name, such as "aerial" or "objects".

    `device` is cpu, cuda, mps, or auto for a CUDA GPU if there is one and else the CPU.
    """
    path = locate(model)
    spec, weights = read_any_spec(path)
    require("torch")
    try:
        if isinstance(spec, CompleteSpec):
            from pointwright.complete.networks import predictor as shapes

            network = shapes.build_network(spec, weights)
            return CompleteModel(spec, shapes.TorchPredictor(network, device))
        from pointwright.segment.networks import predictor as labels

        return SegmentModel(
            spec, labels.TorchPredictor(labels.build_network(spec, weights), device)
        )
    except RuntimeError as error:
        raise FileError(f"{path} is damaged: its weights do not fit its network") from error


def segment_model(model: StrPath | Model, device: str = "auto") -> SegmentModel:
    """The model, opened if need be. One that does not label points is refused."""
    return _model_for(model, SegmentModel, "segment", device)


def complete_model(model: StrPath | Model, device: str = "auto") -> CompleteModel:
    """The model, opened if need be. One that does not complete shapes is refused."""
    return _model_for(model, CompleteModel, "complete", device)


def read_any_spec(path: Path) -> tuple[Spec | CompleteSpec, dict[str, np.ndarray]]:
    """The spec and weights of a model for either task."""
    completes = read_model(path)[1].get("task") == "complete"
    return read_complete_spec(path) if completes else read_spec(path)


def _model_for(model: StrPath | Model, kind: type[Wanted], task: str, device: str) -> Wanted:
    loaded = model if isinstance(model, Model) else load_model(model, device)
    if isinstance(loaded, kind):
        return loaded
    name = "this" if loaded is model else model
    raise UsageError(
        f"{name} is a model that {_PURPOSES[loaded.spec.task]}; "
        f"here one that {_PURPOSES[task]} is needed"
    )

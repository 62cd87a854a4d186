"""Loading a model."""

from typing import TYPE_CHECKING, Any, Literal, overload

from pointwright.io.formats import StrPath
from pointwright.learn.task import Model
from pointwright.runtime.guards import guard_pools
from pointwright.tasks import open_model

if TYPE_CHECKING:
    from pointwright.complete.model import CompleteModel
    from pointwright.segment.model import SegmentModel


@overload
def load_model(
    model: Literal["aerial", "general", "street", "supports"], device: str = "auto"
) -> "SegmentModel": ...
@overload
def load_model(model: Literal["objects"], device: str = "auto") -> "CompleteModel": ...
@overload  # Only the file knows its task, so a type checker must allow the methods of either.
def load_model(model: StrPath, device: str = "auto") -> Any: ...
@guard_pools
def load_model(model: StrPath, device: str = "auto") -> Model:
    """Open a model, and return a `SegmentModel` or a `CompleteModel`, whichever it is.

    Args:
        model: a model file, an exported ONNX file, or a shipped model's name, such as "aerial".
        device: cpu, cuda, mps, or auto for a CUDA GPU if there is one and else the CPU. An ONNX
            file also takes tensorrt, with settings as in "tensorrt:workspace=3,cache=DIR,points=N".

    Raises:
        FileError: if the file is missing, damaged, or from a newer release.
    """
    return open_model(model, device)

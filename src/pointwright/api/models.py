"""Opening models."""

from pointwright.io.formats import StrPath
from pointwright.runtime.guards import guard_pools
from pointwright.tasks import Model, open_model


@guard_pools
def load_model(model: StrPath, device: str = "auto") -> Model:
    """Open a model file, an exported ONNX file, or a shipped model by its name, such as "aerial".

    `device` is cpu, cuda, mps, or auto for a CUDA GPU if there is one and else the CPU. An ONNX
    file also takes tensorrt, with settings as in "tensorrt:workspace=3,cache=DIR,points=N".
    """
    return open_model(model, device)

"""Opening models."""

from pointwright.errors import FileError
from pointwright.extras import require
from pointwright.io.formats import StrPath
from pointwright.learn.model_file import locate
from pointwright.segment.model import SegmentModel
from pointwright.segment.spec import read_spec


def load_model(model: StrPath) -> SegmentModel:
    """Open a model file, or a shipped model by its name, such as "aerial"."""
    path = locate(model)
    spec, weights = read_spec(path)
    require("torch")
    from pointwright.segment.networks.predictor import TorchPredictor, build_network

    try:
        return SegmentModel(spec, TorchPredictor(build_network(spec, weights)))
    except RuntimeError as error:
        raise FileError(f"{path} is damaged: its weights do not fit its network") from error

import onnx_ir as ir
import pytest

import pointwright as pw
from pointwright.learn.onnx import export
from tests.onnx_export.models import SWIFT, write_untrained
from tests.segment.conftest import make_yard


@pytest.fixture(scope="session", autouse=True)
def _trace_each_network_once():
    traced, trace = {}, export.trace_network

    def remembered(wrapper):
        key = b"".join(weight.detach().numpy().tobytes() for weight in wrapper.parameters())
        if key not in traced:
            traced[key] = ir.to_proto(trace(wrapper))
        return ir.from_proto(type(traced[key]).FromString(traced[key].SerializeToString()))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export, "trace_network", remembered)
        patch.setattr("pointwright.api.export._TIMING_SECONDS", 0)
        yield


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exported")


@pytest.fixture(scope="session")
def yards(folder):
    """Two labelled scans."""
    for seed in range(2):
        pw.write(make_yard(seed, side=20, density=12), folder / "yards" / f"{seed}.ply")
    return folder / "yards"


@pytest.fixture(scope="session")
def swift(folder):
    return write_untrained(folder / "swift.safetensors", SWIFT)


@pytest.fixture(scope="session")
def labeller(folder, swift):
    return pw.export(swift, folder / "swift.onnx").path


@pytest.fixture(scope="session")
def completer(folder):
    return pw.export(pw.load_model("objects"), folder / "objects.onnx").path

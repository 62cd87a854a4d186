"""Networks on arrays, against the same networks in PyTorch."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import pointwright as pw
from pointwright.complete.spec import AnchorSettings, CompleteSpec
from pointwright.learn import array_predictor
from pointwright.learn.devices import get_weights
from pointwright.learn.kernels.linear import apply_layer, pack_layer
from pointwright.learn.task import ModelSource
from pointwright.segment.networks.swift_settings import SwiftSettings, SwiftStageSettings
from pointwright.tasks import get_task, read_model_source


def assert_same_outputs(spec, network):
    task = get_task(spec.task)
    example = task.make_example(spec)
    found = (
        ModelSource(task, spec, get_weights(network), None).build_model("cpu").predictor(*example)
    )
    wanted = task.wrap_network(spec, network, "cpu").predictor(*example)
    if spec.task == "segment":
        np.testing.assert_allclose(found, wanted, atol=1e-4)
        return
    for one, other in zip(found, wanted, strict=True):
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        assert np.abs(one - other).mean() < 1e-3  # Neighbours at one distance may change places.


def build_with_trained_norms(spec):
    torch.manual_seed(0)
    network = get_task(spec.task).build_network(spec)
    for part in network.state_dict().values():
        if part.ndim == 1:
            part.add_(0.2 * torch.rand_like(part))
    return network


@pytest.mark.parametrize("name", ["aerial", "general", "objects", "street", "supports"])
def test_a_shipped_model_gives_what_pytorch_gives(name):
    source = read_model_source(name)
    assert_same_outputs(source.spec, source.build_network())


@pytest.mark.parametrize("width", [5, 8, 27])
def test_swift_gives_it_at_any_width_and_with_a_readout(width):
    stage = SwiftStageSettings(width=width, neighbours=8, hidden=(0, 9), smoothing=(3,))
    network = SwiftSettings(stages=(stage,) * 3, summed=width + 1, head=7, readout=width)
    spec = read_model_source("supports").spec.model_copy(update={"network": network})
    assert_same_outputs(spec, build_with_trained_norms(spec))


def test_anchor_gives_it_without_its_optional_parts():
    pruned = {"heads.0": 0, "seed_blocks.1": 0, "group_blocks.0": 0}
    network = AnchorSettings(pooling="max", box=False, refinement=False, channels=pruned)
    spec = CompleteSpec(network=network)
    assert_same_outputs(spec, build_with_trained_norms(spec))


@pytest.mark.parametrize("rows", [1, 5, 6, 49, 4001])
@pytest.mark.parametrize(("inputs", "outputs"), [(2, 1), (7, 8), (30, 24), (51, 50)])
def test_the_linear_kernel_is_a_matrix_product(rows, inputs, outputs):
    rng = np.random.default_rng(rows)
    shapes = (outputs, inputs), (outputs,), (rows, inputs), (rows, outputs)
    weight, bias, values, base = (rng.standard_normal(shape, np.float32) for shape in shapes)
    layer, wanted = pack_layer(weight, bias), values.astype(float) @ weight.T + bias
    np.testing.assert_allclose(apply_layer(layer, values), wanted, atol=1e-4)
    fused = apply_layer(layer, values[:, :1].copy(), values[:, 1:].copy(), base, relu=True)
    np.testing.assert_allclose(fused, np.maximum(wanted + base, 0), atol=1e-4)


def test_a_model_on_arrays_survives_pickling():
    model = pw.load_model("supports", "cpu")
    example = get_task("segment").make_example(model.spec)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predictor(*example), model.predictor(*example))


def test_auto_still_takes_a_gpu_that_pytorch_finds(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for has_gpu in (False, True):
        monkeypatch.setattr(torch.cuda, "is_available", lambda has_gpu=has_gpu: has_gpu)
        assert array_predictor.means_cpu("auto") != has_gpu


WITHOUT_TORCH = """
import sys
import numpy as np
import pointwright as pw

cloud = pw.PointCloud(np.random.default_rng(0).random((2000, 3)) * (20, 20, 0.1) + 1)
assert (pw.load_model("aerial", "cpu").segment(cloud).labels > 0).all()
assert len(pw.load_model("objects", "cpu").complete(pw.PointCloud(cloud.xyz / 100))) >= 16_384
assert "torch" not in sys.modules
"""


def test_labelling_and_completing_do_not_import_torch():
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH], check=True)

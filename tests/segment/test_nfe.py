"""`nfe` against the method's steps, written out point by point."""

import copy
import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from pointwright.segment.graph import Level
from pointwright.segment.networks.nfe import NfeAggregation
from pointwright.segment.networks.randla import Randla
from pointwright.segment.networks.randla_ops.edge_features import (
    compute_similarity_gate,
    encode_bearings,
    gather_gated_max,
    plain_compute_similarity_gate,
    plain_encode_bearings,
)
from pointwright.segment.networks.randla_settings import NfeSettings, build_randla_graph


def levels(count, settings, dtype=torch.float32):
    rng = np.random.default_rng(0)
    graph = build_randla_graph(rng.normal(size=(count, 3)), rng.random((count, 1)), settings, rng)
    parts = [map(torch.from_numpy, level) for level in graph]
    return [Level(*(t.to(dtype) if t.is_floating_point() else t for t in ts)) for ts in parts]


@pytest.mark.parametrize("describe", [encode_bearings, plain_encode_bearings])
def test_bearings_count_from_the_centroid_and_wrap(describe):
    # The centroid lies due west and 45° up, so the two neighbours are on either side of ±π.
    xyz = torch.tensor([[0.0, 0, 0], [-1, 1, 0], [-1, -1, 2]]) + 5
    found = describe(xyz, torch.tensor([[0, 1, 2]] * 3, dtype=torch.int32))[0]
    eighth = math.pi / 4
    assert found[1].tolist() == pytest.approx([-eighth, -eighth, -1, 1, 0, 2**0.5], abs=1e-6)
    assert found[2, :2].tolist() == pytest.approx([eighth, math.atan(2**0.5) - eighth], abs=1e-6)


@pytest.mark.parametrize("gate", [compute_similarity_gate, plain_compute_similarity_gate])
def test_the_gate_shuts_out_neighbours_beyond_the_mean_distance(gate):
    features = torch.tensor([[0.0, 0], [3, 4], [0, 6], [9, 0]])
    index = torch.tensor([[0, 1, 2, 3], [1, 1, 1, 1], [2, 0, 1, 3], [3, 0, 1, 2]]).int()
    assert gate(features, index)[:2].tolist() == [[1, 1, 0, 0], [1, 1, 1, 1]]


def test_a_shut_neighbour_counts_as_zero_in_the_maximum():
    torch.manual_seed(0)
    values, index = torch.randn(50, 8) - 1, torch.randint(50, (200, 4), dtype=torch.int32)
    gate = (torch.rand(200, 4) < 0.7).float().index_fill(1, torch.tensor(0), 1)
    assert torch.equal(
        gather_gated_max(values, index, gate), (values[index] * gate[..., None]).amax(1)
    )


def mlp(layer, rows):
    return functional.leaky_relu(layer.norm(layer.linear(rows)), 0.2)


def test_the_aggregation_follows_the_method():
    torch.manual_seed(0)
    level, rows = levels(40, NfeSettings())[0], torch.randn(40, 8)
    aggregation = NfeAggregation(NfeSettings(), (8, 8, 16), (8, 8), [1, 1, 1]).eval()
    expected, geometry = rows, plain_encode_bearings(level.xyz, level.neighbours)
    for step in aggregation.steps:
        pooled = []
        for point, others in enumerate(level.neighbours):
            edges = torch.cat([expected[others], mlp(step.encode, geometry[point])], dim=1)
            distances = (expected[others] - expected[point]).norm(dim=1)
            gated = edges * (distances <= distances.mean())[:, None]
            attended = (step.score(edges).softmax(dim=0) * gated).sum(dim=0)
            pooled.append(torch.cat([attended, gated.amax(dim=0)]))
        expected = mlp(step.mix, torch.stack(pooled))
    assert len(aggregation.steps) == 2
    torch.testing.assert_close(aggregation(rows, level), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("step", [1, 2, 3, 4, 5])
def test_kernels_give_the_definitions_results_and_gradients(step):
    torch.manual_seed(0)
    settings = NfeSettings.for_ablation(step)
    fused = NfeAggregation(settings, [8] * (1 + settings.dilation) + [16], (8, 8), [0.1, 0.1, 0.5])
    plain = copy.deepcopy(fused).double()
    rows, pull, results = torch.randn(60, 8), torch.randn(60, 16), []
    for module, dtype in ((fused, torch.float32), (plain, torch.float64)):
        given = rows.to(dtype, copy=True).requires_grad_()
        out = module(given, levels(60, settings, dtype)[0])
        (out * pull).sum().backward()
        results.append([out, given.grad, *(weight.grad for weight in module.parameters())])
    torch.testing.assert_close(*results, atol=2e-3, rtol=2e-3, check_dtype=False)


def test_the_network_has_the_published_shape():
    network, graph = Randla(NfeSettings(), 1, 4), levels(1280, NfeSettings())
    assert [block.widen.linear.out_features for block in network.encoder] == [32, 64, 128, 256]
    assert [block.narrow.linear.out_features for block in network.encoder] == [8, 16, 32, 64]
    assert len(graph[-1].xyz) == 1280 // 128
    assert network(graph).isfinite().all()

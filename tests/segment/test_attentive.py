"""RandLA-Net's fused operations against their definitions in float64."""

import pytest
import torch
from torch.nn import functional

from pointwright.learn.layers import Dense
from pointwright.segment.networks.randla_ops.attentive_pooling import (
    attentive_pool,
    encode_and_pool,
    plain_attentive_pool,
)
from pointwright.segment.networks.randla_ops.edge_features import (
    encode_relative_positions,
    plain_encode_relative_positions,
)
from pointwright.segment.networks.randla_ops.narrow_dense import NarrowDense


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def links(points, count, among):
    return torch.randint(among, (points, count), dtype=torch.int32)


def assert_near(found, expected):
    tolerance = 5e-5 * max(float(expected.detach().abs().max()), 1e-3)
    torch.testing.assert_close(found.double(), expected, rtol=0, atol=tolerance)


def pooled_with_gradients(pool, features, codes, index, weight, gradient):
    leaves = [part.to(gradient.dtype).requires_grad_() for part in (features, codes, weight)]
    out = pool(leaves[0], leaves[1], index, leaves[2])
    return out, *torch.autograd.grad(out, leaves, gradient)


def pooling_inputs(points, count, width, code_width):
    both = width + code_width
    features, codes = torch.randn(50, width), torch.randn(points, count, code_width)
    return features, codes, links(points, count, 50), torch.randn(both, both) / both**0.5


@pytest.mark.parametrize(
    "shape", [(70, 16, 8, 8), (33, 16, 32, 32), (1, 5, 8, 16), (9, 2, 16, 8), (20, 7, 3, 13)]
)
def test_pooling_and_its_gradients_match_the_definition(shape):
    inputs, gradient = pooling_inputs(*shape), torch.randn(shape[0], shape[2] + shape[3])
    found = pooled_with_gradients(attentive_pool, *inputs, gradient)
    expected = pooled_with_gradients(plain_attentive_pool, *inputs, gradient.double())
    for pair in zip(found, expected, strict=True):
        assert_near(*pair)


def test_equal_scores_give_the_mean_of_the_edges():
    features, codes, index, weight = pooling_inputs(10, 16, 8, 8)
    means = torch.cat([features[index].mean(dim=1), codes.mean(dim=1)], dim=1)
    assert_near(attentive_pool(features, codes, index, 0 * weight), means.double())


def test_huge_scores_give_the_maximum_of_the_edges():
    features, codes, index, _ = pooling_inputs(10, 16, 8, 8)
    maxima = torch.cat([features[index].amax(dim=1), codes.amax(dim=1)], dim=1)
    assert_near(attentive_pool(features, codes, index, 1e8 * torch.eye(16)), maxima.double())


def test_gradients_repeat_to_the_bit_when_many_points_share_neighbours():
    inputs, gradient = pooling_inputs(4000, 16, 8, 8), torch.randn(4000, 16)
    first, second = (pooled_with_gradients(attentive_pool, *inputs, gradient) for _ in range(2))
    assert all(map(torch.equal, first, second))


def test_relative_positions_are_distance_offset_point_and_neighbour():
    xyz = torch.tensor([[1.0, 2, 3], [1, 5, 7]])
    index = torch.tensor([[0, 1], [1, 0]], dtype=torch.int32)
    found = encode_relative_positions(xyz, index)
    assert found[0].tolist() == [[0, 0, 0, 0, 1, 2, 3, 1, 2, 3], [5, 0, -3, -4, 1, 2, 3, 1, 5, 7]]
    assert torch.equal(found, plain_encode_relative_positions(xyz, index))


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize(("points", "count", "width"), [(70, 16, 8), (1, 6, 24), (9, 16, 5)])
def test_encoding_while_pooling_matches_the_separate_steps(points, count, width, depth):
    features, xyz = torch.randn(points, width), torch.randn(points, 3)
    index, weight = links(points, count, points), torch.randn(2 * width, 2 * width) / width
    sizes = [10, width, width][:depth]
    layers = [(torch.randn(width, size) / size**0.5, torch.randn(width)) for size in sizes]
    codes = plain_encode_relative_positions(xyz.double(), index)
    for matrix, bias in layers:
        codes = functional.leaky_relu(codes @ matrix.double().T + bias, 0.2)
    with torch.no_grad():
        found = encode_and_pool(features, xyz, index, layers, 0.2, weight)
    assert_near(found, plain_attentive_pool(features.double(), codes, index, weight.double()))


@pytest.mark.parametrize(
    ("training", "momentum", "slope"), [(True, 0.1, 0.2), (True, None, None), (False, 0.1, 0.0)]
)
@pytest.mark.parametrize(
    ("count", "inputs", "outputs"), [(1001, 10, 8), (300, 8, 8), (130, 32, 24), (40, 5, 5)]
)
def test_a_narrow_layer_matches_the_plain_one(count, inputs, outputs, training, momentum, slope):
    layer, plain = NarrowDense(inputs, outputs, slope), Dense(inputs, outputs, slope).double()
    for module in (layer, plain):
        module.train(training).norm.momentum = momentum
    for parameter in layer.norm.parameters():
        torch.nn.init.normal_(parameter)
    plain.load_state_dict(layer.state_dict())
    rows = (torch.randn(count, inputs) + 10).requires_grad_(inputs != 10)
    gradient = torch.randn(count, outputs)

    def results(module, out):
        leaves = [leaf for leaf in (rows, *module.parameters()) if leaf.requires_grad]
        return out, *torch.autograd.grad(out, leaves, gradient.to(out.dtype)), *module.buffers()

    found = results(layer, layer(rows))
    for ours, expected in zip(found, results(plain, plain(rows.double())), strict=True):
        assert_near(ours, expected.double())

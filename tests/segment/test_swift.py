import numpy as np
import pytest
import torch

from pointwright.geometry.voxels import voxelise
from pointwright.segment import graph
from pointwright.segment.networks.predictor import to_tensors
from pointwright.segment.networks.swift_settings import SwiftSettings, build_swift_graph


@pytest.fixture
def network():
    torch.manual_seed(0)
    return SwiftSettings().build(features=1, classes=3)


def graph_of(cloud):
    voxels, _ = voxelise(cloud.xyz, cloud.intensity[:, None], np.full(3, 0.4))
    return build_swift_graph(voxels, SwiftSettings())


def test_kernels_give_the_logits_and_gradients_of_plain_pytorch(network, yard):
    levels, results = to_tensors(graph_of(yard(0))), []
    for dtype in (torch.float32, torch.float64):  # Doubles take the plain definitions.
        cast = [
            level._replace(xyz=level.xyz.to(dtype), features=level.features.to(dtype))
            for level in levels
        ]
        logits = network.to(dtype)(cast)
        gradients = torch.autograd.grad(logits.square().mean(), list(network.parameters()))
        results.append((logits.float(), torch.cat([g.flatten() for g in gradients]).float()))
    (logits, gradient), (plain_logits, plain_gradient) = results
    torch.testing.assert_close(logits, plain_logits, atol=1e-3, rtol=1e-3)
    assert (gradient - plain_gradient).norm() < 0.01 * plain_gradient.norm()


@torch.no_grad()
def test_only_offsets_between_points_matter(network, yard):
    levels = to_tensors(graph_of(yard(0)))
    moved = [level._replace(xyz=level.xyz + torch.tensor([90, -40, 25])) for level in levels]
    torch.testing.assert_close(network.eval()(moved), network(levels), atol=1e-3, rtol=0)


@torch.no_grad()
def test_crops_in_a_batch_do_not_see_each_other(network, yard):
    graphs = [graph_of(yard(seed, side=10.0 + seed)) for seed in range(3)]
    apart = torch.cat([network.eval()(to_tensors(one)) for one in graphs])
    torch.testing.assert_close(
        network(to_tensors(graph.batch_graphs(graphs))), apart, atol=1e-4, rtol=0
    )

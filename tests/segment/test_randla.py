"""RandLA-Net against the paper's steps, written out edge by edge."""

import copy

import numpy as np
import pytest
import torch
from torch.nn import functional

from pointwright.segment.graph import Level, batch_graphs
from pointwright.segment.networks.randla import MaxAggregation, Randla
from pointwright.segment.networks.randla_settings import (
    COMPACT,
    INDOOR,
    OUTDOOR,
    RandlaSettings,
    build_randla_graph,
)

SMALL = {"widths": (16, 32), "ratios": (4, 4)}
VARIANTS = {
    "paper": RandlaSettings(**SMALL),
    "sparse": RandlaSettings(**SMALL, sampling="sparse"),
    "normals": RandlaSettings(**SMALL, sampling="normals"),
    "max": RandlaSettings(**SMALL, pooling="max"),
    "three": RandlaSettings(**SMALL, upsampling="three"),
    "rescaled": RandlaSettings(**SMALL, rescaled=True),
    "odd widths": RandlaSettings(widths=(7, 20), ratios=(3, 2), neighbours=5, head_widths=(9,)),
}


def patch(settings, count, seed=0, features=2):
    rng = np.random.default_rng(seed)
    return build_randla_graph(
        rng.normal(size=(count, 3)), rng.random((count, features)), settings, rng
    )


def tensors(graph, dtype=torch.float32):
    levels = [[torch.from_numpy(part) for part in level] for level in graph]
    return [Level(*(t.to(dtype) if t.is_floating_point() else t for t in ts)) for ts in levels]


def network(settings, features=2):
    """With norms unlike their defaults, as after training."""
    torch.manual_seed(0)
    model = Randla(settings.model_copy(update={"dropout": 0}), features, classes=5)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            for values in (module.weight, module.running_var):
                torch.nn.init.uniform_(values, 0.5, 1.5)
            for values in (module.bias, module.running_mean):
                torch.nn.init.normal_(values, std=0.2)
    return model


def mlp(layer, values, slope=0.2):
    rows = layer.norm(layer.linear(values.flatten(0, -2)))
    return functional.leaky_relu(rows, slope).unflatten(0, values.shape[:-1])


def aggregate(module, rows, level):
    others = level.xyz[level.neighbours]
    own = level.xyz[:, None].expand_as(others)
    if isinstance(module, MaxAggregation):
        for step in (module.first, module.second):
            edges = step.offset(others - own) + step.feature(rows[level.neighbours])
            rows = functional.leaky_relu(step.norm(edges.amax(dim=1)), 0.2)
        return rows
    places = (part * module.scale[-3:] for part in (own, others))
    code = torch.cat([(own - others).norm(dim=2, keepdim=True), own - others, *places], dim=2)
    for step in range(2):
        code = mlp(module.encode[step], code)
        edges = torch.cat([rows[level.neighbours], code], dim=2)
        rows = mlp(module.mix[step], (module.score[step](edges).softmax(dim=1) * edges).sum(dim=1))
    return rows


def reference(model, levels):
    rows = mlp(
        model.stem, torch.cat([levels[0].xyz * model.position_scale, levels[0].features], dim=1)
    )
    skips = []
    for depth, block in enumerate(model.encoder):
        gathered = aggregate(block.aggregation, mlp(block.narrow, rows), levels[depth])
        rows = mlp(block.widen, gathered, slope=1) + mlp(block.shortcut, rows, slope=1)
        rows = functional.leaky_relu(rows, 0.01)
        if depth == 0:
            skips.append(rows)
        rows = rows[levels[depth + 1].finer].amax(dim=1)
        skips.append(rows)
    rows = mlp(model.bottleneck, skips.pop())
    for level, layer in zip(levels[-2::-1], model.decoder[::-1], strict=True):
        upsampled = (rows[level.coarser] * level.coarser_weights[..., None]).sum(dim=1)
        rows = mlp(layer, torch.cat([skips.pop(), upsampled], dim=1))
    for layer in model.head[:-1]:
        rows = mlp(layer, rows)
    return model.classifier(rows)


@pytest.mark.parametrize("settings", [*VARIANTS.values(), INDOOR], ids=[*VARIANTS, "indoor"])
def test_inference_matches_the_reference_with_kernels_and_without(settings):
    model, graph = network(settings).eval(), patch(settings, 300)
    precise, levels = copy.deepcopy(model).double(), tensors(graph, torch.float64)
    with torch.no_grad():
        expected = reference(precise, levels)
        torch.testing.assert_close(precise(levels), expected)
        torch.testing.assert_close(model(tensors(graph)), expected.float(), rtol=0, atol=2e-5)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_training_step_matches_the_reference(name):
    model, graph = network(VARIANTS[name]), patch(VARIANTS[name], 200)
    precise, labels = copy.deepcopy(model).double(), torch.randint(5, (200,))
    functional.cross_entropy(model(tensors(graph)), labels).backward()
    functional.cross_entropy(reference(precise, tensors(graph, torch.float64)), labels).backward()
    for ours, expected in zip(model.parameters(), precise.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, expected.grad.float(), rtol=1e-3, atol=1e-4)
    for ours, expected in zip(model.buffers(), precise.buffers(), strict=True):
        torch.testing.assert_close(ours, expected.to(ours.dtype), rtol=1e-4, atol=1e-5)


def test_rescaling_gives_offsets_of_one_size_and_the_same_positions_at_every_level():
    ground = np.random.default_rng(0).random((10_000, 3)) * (100, 100, 0.1)
    graph = build_randla_graph(ground, ground[:, :0], OUTDOOR, np.random.default_rng(0))
    for depth, level in enumerate(graph[:-1]):
        offsets = level.xyz[level.neighbours] - level.xyz[:, None]
        assert np.linalg.norm(offsets, axis=2).mean() == pytest.approx(1.5, rel=0.15)
        far_side = level.xyz[:, 0].max() * OUTDOOR.compute_position_scale(depth)[0]
        assert far_side == pytest.approx(100 / 512, rel=0.05)


def test_the_paper_sized_network_has_the_published_number_of_weights():
    weights = sum(parameter.numel() for parameter in Randla(OUTDOOR, 0, 19).parameters())
    assert round(weights / 1e6, 2) == 1.24


def test_patches_in_a_batch_do_not_affect_each_other():
    model, graphs = network(OUTDOOR).eval(), [patch(OUTDOOR, 90, 1), patch(OUTDOOR, 40, 2)]
    with torch.no_grad():
        apart = torch.cat([model(tensors(graph)) for graph in graphs])
        torch.testing.assert_close(model(tensors(batch_graphs(graphs))), apart)


@pytest.mark.parametrize("settings", [OUTDOOR, COMPACT], ids=["outdoor", "compact"])
@pytest.mark.parametrize("count", [1, 2, 15])
def test_tiny_clouds_without_features_get_the_reference_logits(settings, count):
    model, levels = network(settings, 0).eval(), tensors(patch(settings, count, features=0))
    with torch.no_grad():
        torch.testing.assert_close(model(levels), reference(model, levels))


@pytest.mark.parametrize("settings", [OUTDOOR, COMPACT], ids=["outdoor", "compact"])
def test_identical_points_train_to_finite_gradients(settings):
    graph = build_randla_graph(
        np.ones((40, 3)), np.ones((40, 2)), settings, np.random.default_rng(0)
    )
    model = network(settings)
    functional.cross_entropy(model(tensors(graph)), torch.randint(5, (40,))).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())

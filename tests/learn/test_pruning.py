import numpy as np
import pytest
import torch
from torch import nn

from pointwright.complete.spec import AnchorSettings, PcnSettings
from pointwright.geometry.voxels import voxelise
from pointwright.learn.layers import Dense
from pointwright.learn.pruning.channel_graph import (
    CostModel,
    choose_counts,
    list_allowed_counts,
    list_layers,
)
from pointwright.learn.pruning.sensitivity import (
    append_bias,
    estimate_curvatures,
    rank_channels,
    refit_weight,
)
from pointwright.learn.pruning.shrink import copy_kept_weights, recalibrate_batch_norms
from pointwright.learn.widths import PrunableSettings
from pointwright.segment.networks.predictor import to_tensors
from pointwright.segment.networks.randla import Randla
from pointwright.segment.networks.randla_settings import (
    COMPACT,
    NfeSettings,
    RandlaSettings,
    build_randla_graph,
)
from pointwright.segment.networks.swift_settings import SwiftSettings, build_swift_graph

SMALL = {"widths": (32, 48), "ratios": (4, 4)}
NETWORKS = {
    "swift": SwiftSettings(),
    "randla": RandlaSettings(**SMALL),
    "randla-compact": COMPACT.model_copy(update=SMALL),
    "nfe": NfeSettings(**SMALL),
    "nfe-1": NfeSettings.for_ablation(1).model_copy(update=SMALL),
    "anchor": AnchorSettings(),
    "anchor-bare": AnchorSettings(pooling="max", box=False, refinement=False),
    "pcn": PcnSettings(first=(16, 24), second=(32, 40), coarse=(24, 16), folding=(16, 24)),
}


def build(settings):
    """The network, and a function that runs it on a fixed input."""
    rng = np.random.default_rng(0)
    xyz, values = rng.random((256, 3)), rng.random((256, 2), np.float32)
    if isinstance(settings, AnchorSettings | PcnSettings):
        network = settings.build()
        points = torch.tensor(np.hstack([xyz - 0.5, values])[None], dtype=torch.float32)
        return network.eval(), lambda net: torch.cat(
            [part.flatten() for part in net(points, torch.ones(1, 5))]
        )
    if isinstance(settings, SwiftSettings):
        graph = build_swift_graph(voxelise(xyz, values, np.full(3, 0.03))[0], settings)
        return settings.build(2, 3).eval(), lambda net: net(to_tensors(graph))
    graph = build_randla_graph(xyz, values, settings, rng)
    return Randla(settings, 2, 3).eval(), lambda net: net(to_tensors(graph))


@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_shuffling_each_groups_channels_changes_no_result(name):
    torch.manual_seed(0)
    network, run = build(NETWORKS[name])
    for part in network.state_dict().values():
        if part.ndim == 1:
            part.add_(0.2 * torch.rand_like(part))
    before, rng = run(network), np.random.default_rng(0)
    groups = [group for group in CostModel(network, run).groups if not group.ordered]
    shuffled = {(g, a): (g, b) for g in groups for a, b in enumerate(rng.permutation(g.count))}
    for _, module, *sides in list_layers(network):
        for axis, members in enumerate(sides):
            rows = {}
            for row, member in enumerate(members):
                rows.setdefault(member, []).append(row)
            order = [rows[shuffled.get(member, member)].pop(0) for member in members]
            for part in module.state_dict().values():
                if part.ndim > axis:
                    part.copy_(part.index_select(axis, torch.tensor(order)))
    assert len(groups) >= 8
    torch.testing.assert_close(run(network), before, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_runs_and_learns_at_any_widths_and_weighs_no_more_than_foreseen(name):
    wide, run = build(NETWORKS[name])
    costs, rng = CostModel(wide, run), np.random.default_rng(1)
    for pick in (rng.choice, min):
        counts = {group: int(pick(list_allowed_counts(group))) for group in costs.groups}
        narrow, _ = build(NETWORKS[name].with_channels({g.name: n for g, n in counts.items()}))
        gone = {(g, place) for g, n in counts.items() for place in range(n, g.count)}
        copy_kept_weights(wide, narrow, gone, {})
        run(narrow.train()).square().mean().backward()
        assert all(part.grad.isfinite().all() for part in narrow.parameters())
        assert run(narrow.eval()).shape == run(wide).shape
        weighs = sum(4 * part.numel() for part in narrow.state_dict().values() if part.ndim)
        assert 0 <= costs(np.array([*counts.values()]))[0] - weighs < 16_000


def perceptron(channels=None, hidden=24):
    width = PrunableSettings(channels=channels or {}).width("hidden", hidden)
    return nn.Sequential(nn.Linear(32, width), nn.ReLU(), nn.Linear(width, 4))


def curvature_of(network):
    rows = torch.randn(100, 8, 32)
    return estimate_curvatures(network, ((network(x) * torch.randn(8, 4)).mean() for x in rows))


def test_copies_and_idle_channels_go_first_and_their_loss_is_made_good():
    torch.manual_seed(0)
    wide = perceptron()
    with torch.no_grad():
        wide[0].weight[16:20], wide[0].bias[16:20] = wide[0].weight[:4], wide[0].bias[:4]
        wide[0].weight[20:], wide[0].bias[20:] = 0, torch.tensor([-1.0, -1, 0.2, 0.4])
        wide[2].weight.copy_(wide[2].weight.sign())  # So that size tells nothing.
    found = curvature_of(wide)
    group = list_layers(wide)[0].outputs[0][0]
    first = rank_channels(group, found.values()).order[:8]
    assert sorted(place if place >= 20 else place % 16 for place in first) == [
        0,
        1,
        2,
        3,
        20,
        21,
        22,
        23,
    ]

    errors, rows = [], torch.randn(200, 32)
    for given in (found, {}):
        narrow = perceptron({"hidden": 16})
        copy_kept_weights(wide, narrow, {(group, place) for place in first}, given)
        errors.append((narrow(rows) - wide(rows)).square().mean().item())
    assert errors[0] < 0.01 * errors[1]


def test_the_harm_is_the_error_that_least_squares_leaves():
    torch.manual_seed(0)
    network = perceptron()
    (curvature,) = curvature_of(network).values()
    weight = append_bias(network[2].weight, network[2].bias).double()
    curvature = curvature._replace(effects=weight.T @ weight)  # Every output counts alike.
    order, harm = rank_channels(curvature.layer.inputs[0][0], [curvature])
    for count in (1, 7, 20):
        kept, change = [*sorted(order[count:]), 24], weight.clone()
        change[:, kept] -= refit_weight(curvature, weight, kept)
        assert harm[count] == pytest.approx(
            (change @ curvature.moments @ change.T).trace().item(), 1e-4
        )


def test_the_cuts_fall_where_they_do_least_harm():
    first, second = PrunableSettings().each_width("hidden", (32, 32))
    network = nn.Sequential(nn.Linear(8, first), nn.Linear(first, second), nn.Linear(second, 8))
    costs = CostModel(network, lambda net: net(torch.ones(1, 8)))
    limits = costs(np.array([16, 32]))
    cheap, dear = np.arange(33.0), 100 * np.arange(33.0)
    assert choose_counts(costs, [cheap, dear], limits).tolist() == [16, 32]
    assert choose_counts(costs, [dear, cheap], limits).tolist() == [32, 16]


def test_batch_norm_gets_the_statistics_of_the_new_batches():
    torch.manual_seed(0)
    layer, batches = Dense(4, 8), 3 * torch.randn(5, 400, 4) + 2
    recalibrate_batch_norms(layer, (layer(rows) for rows in batches))
    sums = layer.linear(batches.flatten(0, 1))
    torch.testing.assert_close(layer.norm.running_mean, sums.mean(dim=0))
    torch.testing.assert_close(layer.norm.running_var, sums.var(dim=0), atol=0, rtol=0.01)
    assert layer.norm.momentum == 0.1


@pytest.mark.parametrize("settings", NETWORKS.values())
def test_only_pruned_settings_are_stored_with_channels(settings):
    assert "channels" not in settings.model_dump(mode="json")
    pruned = settings.with_channels({"a": 8}).with_channels({"b": 0})
    assert type(settings)(**pruned.model_dump(mode="json")).channels == {"a": 8, "b": 0}

import operator

import pytest
import torch
from torch import nn

from pointwright.learn.pruning.channel_graph import CostModel, check_channel_graph
from pointwright.learn.widths import PrunableSettings
from tests.learn.test_pruning import NETWORKS, build


def list_indices(width):
    return [channel and channel[1] for channel in width.channels]


def test_sums_and_products_keep_the_order_of_the_channels():
    width = PrunableSettings().width("a", 2)
    assert list_indices(1 + width + 1) == [None, 0, 1, None]
    assert list_indices(2 * width) == [0, 1, 0, 1]
    assert list_indices(width * 2) == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "operation", [operator.floordiv, operator.truediv, operator.sub, lambda a, _: a * a]
)
def test_arithmetic_that_would_lose_the_channels_is_refused(operation):
    with pytest.raises(TypeError, match="lose the channels"):
        operation(PrunableSettings().width("a", 16), 2)


def check_perceptron(convert):
    def build_perceptron(channels):
        hidden = PrunableSettings(channels=channels).width("hidden", 24)
        return nn.Sequential(nn.Linear(4, hidden), nn.Linear(convert(hidden), 2))

    network = build_perceptron({})
    costs = CostModel(network, lambda network: network(torch.ones(1, 4)))
    check_channel_graph(network, costs.groups, build_perceptron)


def test_a_layer_that_was_given_a_plain_integer_is_named():
    check_perceptron(lambda width: width)
    with pytest.raises(TypeError, match="layer 1 of Sequential has lost track"):
        check_perceptron(int)


@pytest.mark.parametrize("name", NETWORKS)
def test_no_network_of_the_package_loses_a_width(name):
    settings = NETWORKS[name]
    network, run = build(settings)
    groups = CostModel(network, run).groups
    check_channel_graph(network, groups, lambda counts: build(settings.with_channels(counts))[0])

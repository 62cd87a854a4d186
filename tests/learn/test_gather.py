import pytest
import torch

from pointwright.learn.layers import Dense
from pointwright.learn.ops import gather


def inputs(width, seed=0, rows=90, outputs=60, count=7):
    torch.manual_seed(seed)
    index = torch.randint(rows, (outputs, count), dtype=torch.int32)
    return torch.randn(rows, width, requires_grad=True), index


def assert_same_with_gradients(fused, plain, *leaves):
    torch.testing.assert_close(fused, plain, atol=1e-5, rtol=1e-5)
    upstream = torch.randn_like(plain)
    gradients = [torch.autograd.grad(out, leaves, upstream) for out in (fused, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("width", [1, 7, 8, 9, 16, 27, 48, 130])
@pytest.mark.parametrize("relative", [False, True])
def test_gather_max_is_its_definition(width, relative):
    values, index = inputs(width, outputs=90 if relative else 60)
    plain = gather.plain_gather_max(values, index, relative)
    assert_same_with_gradients(gather.gather_max(values, index, relative), plain, values)
    assert torch.equal(gather.gather_max(values.detach(), index, relative), plain)


@pytest.mark.parametrize("width", [1, 8, 27])
@pytest.mark.parametrize("count", [1, 3])
def test_gather_sum_is_its_definition(width, count):
    values, index = inputs(width, count=count)
    weights = torch.rand(index.shape)
    plain = gather.plain_gather_sum(values, index, weights)
    assert_same_with_gradients(gather.gather_sum(values, index, weights), plain, values)


def test_strided_and_double_tensors_give_the_same():
    values, index = inputs(32)
    expected = gather.plain_gather_max(values[:, ::2], index[:, ::2])
    assert torch.equal(gather.gather_max(values[:, ::2], index[:, ::2]), expected)
    assert torch.equal(gather.gather_max(values.double()[:, ::2], index[:, ::2]).float(), expected)


def test_a_trained_dense_layer_is_linear_then_batch_norm_then_relu():
    torch.manual_seed(0)
    layer, rows = Dense(5, 9), torch.randn(40, 5) * 3 + 1
    layer(rows)
    layer.eval()
    torch.testing.assert_close(layer(rows), layer.norm(layer.linear(rows)).relu())

import numpy as np
import pytest
import torch

from benchmarks.plain_pcn import run_plain_pcn
from pointwright.complete.inference import ShapePrediction, prepare_input
from pointwright.complete.networks.discs import Discs, make_fill_matrix, make_sunflower_pattern
from pointwright.complete.networks.losses import TrainingBatch
from pointwright.complete.networks.pcn import Pcn
from pointwright.complete.onnx import make_example
from pointwright.complete.partial import PartialCloud
from pointwright.complete.spec import NETWORKS, AnchorSettings, CompleteSpec, PcnSettings
from pointwright.learn.ops.nearest import (
    chamfer_distance,
    find_nearest,
    plain_find_nearest,
    take_rows,
)
from pointwright.tasks import read_model_source


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("count", "k"), [(16, 16), (300, 1), (300, 2), (700, 16), (5000, 3)])
@pytest.mark.parametrize("search", [find_nearest, plain_find_nearest])
def test_neighbours_are_as_near_as_brute_force_finds(search, count, k):
    points, queries = torch.rand(2, count, 3), torch.rand(2, 270, 3)
    found = (take_rows(points, search(points, queries, k)) - queries[:, :, None]).norm(dim=3)
    expected = torch.cdist(queries.double(), points.double()).topk(k, largest=False).values
    torch.testing.assert_close(found, expected.float(), rtol=1e-3, atol=1e-4)


def test_chamfer_and_its_gradient_match_the_full_matrix():
    one, other = torch.rand(2, 40, 3, requires_grad=True), torch.rand(2, 70, 3, requires_grad=True)
    matrix = (one[:, :, None] - other[:, None]).norm(dim=3)
    expected = (matrix.amin(dim=1).mean(dim=1) + matrix.amin(dim=2).mean(dim=1)) / 2
    found = chamfer_distance(one, other)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.sum(), (one, other)) for x in (found, expected))
    )


def test_chamfer_takes_clouds_whose_matrix_would_need_40_gigabytes():
    one = torch.rand(1, 100_000, 3, requires_grad=True)
    distance = chamfer_distance(one, one.detach() + torch.tensor([1e-4, 0, 0]))
    distance.backward()
    assert distance.item() == pytest.approx(1e-4, rel=0.01)
    assert one.grad[..., 0].sum() == pytest.approx(-1, rel=0.01)


SMALL_PCN = {"first": (8, 16), "second": (16, 24), "coarse": (8, 8), "folding": (64, 32)}


@pytest.mark.parametrize("rescaled", [False, True])
@pytest.mark.parametrize("training", [False, True])
def test_pcn_gives_what_the_plain_network_does(training, rescaled):
    network = Pcn(PcnSettings(**SMALL_PCN, rescaled=rescaled)).eval()
    xyz = torch.rand(2, 50, 3)
    with torch.set_grad_enabled(training):
        torch.testing.assert_close(network(xyz, None)[0], run_plain_pcn(network, xyz))


@pytest.mark.parametrize("views", [1, 5])
def test_pcn_has_the_gradients_of_the_plain_network(views):
    network, xyz = Pcn(PcnSettings(**SMALL_PCN, rescaled=True)), torch.rand(views, 50, 3)
    results = network(xyz, None)[0], run_plain_pcn(network, xyz)
    weights = list(network.parameters())
    gradients = (torch.autograd.grad(one.square().mean(), weights) for one in results)
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_pcn_has_the_published_number_of_weights():
    layers = [(3, 128), (128, 256), (512, 512), (512, 1024), (1024, 1024), (1024, 1024)]
    layers += [(1024, 3072), (1029, 512), (512, 512), (512, 3)]
    weights = sum(part.numel() for part in Pcn(PcnSettings()).parameters())
    assert weights == sum((inputs + 1) * outputs for inputs, outputs in layers)


def test_anchor_gives_the_same_shape_by_its_plain_definitions(model, seen, monkeypatch):
    # The search's kernel has its own test. It may swap near ties, which the later layers spread.
    def search(points, queries, k):
        return plain_find_nearest(torch.tensor(points), torch.tensor(queries), k).numpy()

    monkeypatch.setattr("pointwright.learn.backends.arrays.find_nearest", search)
    given = prepare_input(PartialCloud.from_points(seen, np.zeros(3)), model.spec)
    plain = read_model_source(model).build_network().double()  # Kernels take only float32.
    xyz = plain(*(torch.from_numpy(part)[None].double() for part in given.arrays))[0][0]
    apart = np.linalg.norm(xyz.detach().numpy() - model.predictor(*given.arrays).xyz, axis=1)
    assert np.quantile(apart, 0.9) < 1e-3


@pytest.mark.parametrize("count", [64, 777])
def test_anchor_keeps_its_groups_in_its_box_for_any_number_of_points(count):
    discs = AnchorSettings().build().predict_discs(torch.rand(2, count, 5) - 0.5, torch.rand(2, 5))
    centre, half = discs.box.mean(dim=1, keepdim=True), discs.box.diff(dim=1) / 2
    assert ((discs.groups - centre).abs() <= 1.1 * half + 0.005).all()


def test_discs_are_filled_flat_and_within_their_radius():
    centres, normals = torch.randn(2, 2, 1024, 3)
    normals, radii = normals / normals.norm(dim=2, keepdim=True), torch.rand(2, 1024, 1)
    discs = Discs(None, None, centres, normals, radii, None, None)
    pattern = torch.tensor(make_sunflower_pattern()).float()
    spread = torch.tensor(make_fill_matrix(pattern.numpy())).float()
    offsets = discs.fill(spread)[0].unflatten(1, (1024, 16)) - centres[:, :, None]
    assert (offsets * normals[:, :, None]).sum(dim=3).abs().max() < 1e-5
    torch.testing.assert_close(offsets.norm(dim=3), radii * pattern.norm(dim=1))


@pytest.mark.parametrize("name", NETWORKS)
def test_settings_agree_with_the_network_that_they_build(name):
    settings = NETWORKS[name].from_options(pooling=None, without=())
    network, truth = settings.build(), torch.rand(1, 1024, 3)
    inputs = [
        torch.from_numpy(one)[None] for one in make_example(CompleteSpec(network=settings), 64)
    ]
    with torch.no_grad():
        assert settings.outputs == ShapePrediction._fields[: len(network(*inputs))]
    assert {*settings.decoder_layers} < {layer for layer, _ in network.named_children()}
    box = torch.stack(truth.aminmax(dim=1), dim=1)
    settings.loss(network, TrainingBatch(inputs, truth, truth, box)).backward()
    assert all(weights.grad.isfinite().all() for weights in network.parameters())

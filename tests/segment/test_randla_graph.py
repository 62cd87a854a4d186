"""The levels that RandLA-Net takes, against distances found by brute force."""

from itertools import pairwise

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.spatial.distance import cdist

from pointwright.segment.networks.randla_settings import (
    COMPACT,
    INDOOR,
    OUTDOOR,
    RandlaSettings,
    build_randla_graph,
)

SAMPLINGS = ["random", "sparse", "normals"]


def cloud(count):
    return np.random.default_rng(1).normal(size=(count, 3)).astype(np.float32)


def graph_of(xyz, settings=OUTDOOR, seed=0):
    return build_randla_graph(xyz, xyz[:, :0], settings, np.random.default_rng(seed))


def sheet():
    """A 40 x 40 grid, 1 m apart, on z = 0."""
    return np.mgrid[:40, :40, :1].reshape(3, -1).T.astype(np.float32)


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_links_are_the_nearest_points_and_levels_keep_their_order(sampling):
    xyz = cloud(1100)
    graph = graph_of(xyz, RandlaSettings(sampling=sampling))
    np.testing.assert_array_equal(graph[0].xyz, xyz)
    for level, below in pairwise(graph):
        nearest = cdist(level.xyz, level.xyz).argsort(axis=1)[:, :16]
        np.testing.assert_array_equal(level.neighbours, nearest)
        np.testing.assert_array_equal(level.coarser[:, 0], cdist(level.xyz, below.xyz).argmin(1))
        assert (level.coarser_weights == 1).all()
        kept = cdist(below.xyz, level.xyz).argmin(axis=1)
        assert (np.diff(kept) > 0).all()
        np.testing.assert_array_equal(below.finer, nearest[kept])


@pytest.mark.parametrize(
    ("settings", "counts"),
    [(COMPACT, [4096, 1024, 256, 64, 16]), (INDOOR, [4096, 1024, 256, 64, 16, 8])],
)
def test_presets_thin_by_their_ratios(settings, counts):
    assert [len(level.xyz) for level in graph_of(cloud(4096), settings)] == counts


def test_three_point_upsampling_weighs_by_inverse_distance():
    level, below, *_ = graph_of(cloud(400), RandlaSettings(upsampling="three"))
    distances = cdist(level.xyz, below.xyz)
    np.testing.assert_array_equal(level.coarser, distances.argsort(axis=1)[:, :3])
    inverse = 1 / np.sort(distances, axis=1)[:, :3].clip(min=1e-30)
    expected = inverse / inverse.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(level.coarser_weights, expected, atol=1e-5)


def test_sparse_sampling_keeps_the_most_isolated_points():
    xyz = cloud(400)
    gaps = np.sort(cdist(xyz, xyz), axis=1)[:, 1]
    kept = graph_of(xyz, RandlaSettings(sampling="sparse"))[1].finer[:, 0]
    np.testing.assert_allclose(np.sort(gaps[kept]), np.sort(gaps)[-100:], rtol=1e-5)


def test_sparse_sampling_of_a_regular_grid_covers_all_of_it():
    kept = graph_of(sheet(), RandlaSettings(sampling="sparse"))[1].xyz
    assert cdist(sheet(), kept).min(axis=1).max() < 5


def test_sampling_by_normals_keeps_the_ridge_of_a_roof():
    roof = sheet()
    roof[:, 2] = -np.abs(roof[:, 0] - 20)
    settings = RandlaSettings(sampling="normals", widths=(16,), ratios=(16,))
    assert np.abs(graph_of(roof, settings)[1].xyz[:, 0] - 20).max() <= 2


def test_a_seed_fixes_the_random_subset():
    first, again, other = (graph_of(cloud(400), seed=seed)[1].xyz for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_positions_are_divided_by_the_unit():
    np.testing.assert_array_equal(graph_of(cloud(9), RandlaSettings(unit=4))[0].xyz, cloud(9) / 4)


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("xyz", [cloud(1), cloud(2), cloud(15), np.ones((100, 3), np.float32)])
def test_tiny_and_degenerate_clouds_give_valid_links(xyz, sampling):
    graph = graph_of(xyz, RandlaSettings(sampling=sampling, upsampling="three"))
    for level, below in pairwise(graph):
        count = len(level.xyz)
        np.testing.assert_array_equal(level.neighbours[:, 0], np.arange(count))
        assert level.neighbours.shape == (count, 16)
        assert {len(set(rows)) for rows in level.neighbours} == {min(count, 16)}
        assert 0 <= level.neighbours.min() <= level.neighbours.max() < count
        assert 0 <= level.coarser.min() <= level.coarser.max() < len(below.xyz)
        np.testing.assert_allclose(level.coarser_weights.sum(axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize("wrong", [{"widths": (16,)}, {"pooling": "mean"}, {"depth": 3}])
def test_settings_that_describe_no_network_are_refused(wrong):
    with pytest.raises(ValidationError):
        RandlaSettings(**wrong)

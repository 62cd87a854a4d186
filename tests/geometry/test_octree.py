from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial import cKDTree

from pointwright.geometry.octree import REACH, build_octree
from pointwright.geometry.voxels import voxelise


def tiers_of(xyz, neighbours=(8, 12, 12, 16)):
    voxels, _ = voxelise(xyz, np.empty((len(xyz), 0), np.float32), np.ones(3))
    return build_octree(voxels.keys, voxels.xyz.astype(np.float32), neighbours)


def wavy_sheet(seed, count=20_000):
    xy = np.random.default_rng(seed).normal(0, 25, (count, 2)).clip(-50, 50)
    return np.column_stack([xy, 6 * np.sin(xy[:, 0] / 7)])


@pytest.mark.parametrize("seed", range(3))
def test_nearly_all_neighbours_are_those_of_a_kd_tree(seed):
    for tier in tiers_of(wavy_sheet(seed)):
        exact = cKDTree(tier.xyz).query(tier.xyz, tier.neighbours.shape[1])[1]
        assert (exact[:, :, None] == tier.neighbours[:, None]).any(axis=2).mean() > 0.97


@pytest.mark.parametrize("spread", [0.1, 3, 30, 1000])
@pytest.mark.parametrize("count", [1, 2, 15, 5000])
def test_neighbours_start_with_the_point_and_grow_farther_within_reach(count, spread):
    xyz = np.random.default_rng(count).uniform(0, spread, (count, 3))
    for depth, tier in enumerate(tiers_of(xyz, (8, 24, 12))):
        rows = np.arange(len(tier.xyz))
        np.testing.assert_array_equal(tier.neighbours[:, 0], rows)
        gaps = np.linalg.norm(tier.xyz[tier.neighbours] - tier.xyz[:, None], axis=2)
        found = tier.neighbours[:, 1:] != rows[:, None]
        assert gaps.max() <= REACH * 2**depth
        assert (np.diff(gaps, axis=1)[found] > -1e-3).all()
        assert all(
            len(set(row)) == 1 + n for row, n in zip(tier.neighbours, found.sum(1), strict=True)
        )


def test_parents_and_children_agree():
    tiers = tiers_of(wavy_sheet(0, 3000))
    for below, above in pairwise(tiers):
        for parent, children in enumerate(above.children):
            members = np.flatnonzero(below.parents == parent)
            assert set(children) == set(members)
            np.testing.assert_allclose(above.xyz[parent], below.xyz[members].mean(0), atol=1e-4)


@pytest.mark.parametrize("scale", [2, 8])
def test_a_scale_keeps_the_finest_cells_and_enlarges_all_others(scale):
    xyz = wavy_sheet(0, 3000) * scale
    voxels, _ = voxelise(xyz, np.empty((len(xyz), 0), np.float32), np.ones(3))
    finest, second, _ = build_octree(voxels.keys, voxels.xyz.astype(np.float32), (8, 12, 12), scale)
    cells, parents = np.unique(voxels.keys // (2 * scale) ** 3, return_inverse=True)
    np.testing.assert_array_equal(finest.parents, parents)
    assert (parents[second.children] == np.arange(len(cells))[:, None]).all()
    exact = cKDTree(finest.xyz).query(finest.xyz, 8)[1]
    assert (exact[:, :, None] == finest.neighbours[:, None]).any(axis=2).mean() > 0.95

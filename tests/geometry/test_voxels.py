import numpy as np
import pytest

from pointwright.geometry.boxes import bounds
from pointwright.geometry.voxels import MAX_CELLS, voxelise


@pytest.mark.parametrize("seed", range(8))
def test_voxels_are_the_groups_that_numpy_finds(seed):
    rng = np.random.default_rng(seed)
    count, size = rng.integers(1, 3000), rng.uniform(0.05, 2, 3)
    xyz = rng.normal(size=(count, 3)) * rng.uniform(0.1, 5) + rng.uniform(-1e6, 1e6, 3)
    values = rng.random((count, 2), np.float32)
    voxels, voxel_of_point = voxelise(xyz, values, size)

    in_cells = (xyz - (xyz.min(axis=0) - size / np.pi)) / size
    cells, expected = np.unique(in_cells.astype(int), axis=0, return_inverse=True)
    assert len(voxels.keys) == len(cells) == len(set(zip(expected, voxel_of_point, strict=True)))
    assert (np.diff(voxels.keys) > 0).all()
    for voxel in rng.integers(len(cells), size=20):
        members = voxel_of_point == voxel
        assert voxels.counts[voxel] == members.sum()
        np.testing.assert_allclose(voxels.xyz[voxel], in_cells[members].mean(axis=0), atol=1e-6)
        np.testing.assert_allclose(voxels.values[voxel], values[members].mean(axis=0), atol=1e-5)
        assert voxels.heights[voxel] == pytest.approx(np.ptp(in_cells[members, 2]), abs=1e-5)


def test_a_key_without_its_last_three_bits_is_the_cell_twice_the_size():
    xyz = np.random.default_rng(0).uniform(0, 20, (2000, 3))
    voxels, _ = voxelise(xyz, np.empty((2000, 0), np.float32), np.ones(3))
    doubled = voxels.xyz.astype(int) // 2
    np.testing.assert_array_equal(np.diff(voxels.keys >> 3) > 0, np.diff(doubled, axis=0).any(1))


def test_the_widest_grid_keeps_its_corners_apart():
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * float(MAX_CELLS)
    xyz = np.ascontiguousarray(corners[::-1])
    _, voxel_of_point = voxelise(xyz, np.empty((8, 0), np.float32), np.ones(3))
    assert voxel_of_point.tolist() == list(range(7, -1, -1))


def test_bounds_are_numpys():
    xyz = np.random.default_rng(0).normal(size=(101, 3))
    np.testing.assert_array_equal(bounds(xyz), [xyz.min(axis=0), xyz.max(axis=0)])

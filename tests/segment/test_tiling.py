import numpy as np
import pytest

from pointwright.segment.tiling import Tile, cube_tiles, split_tiles


@pytest.mark.parametrize("seed", range(6))
def test_every_point_has_its_whole_margin_in_some_tile(seed):
    rng = np.random.default_rng(seed)
    xyz = rng.uniform(0, 1, (20_000, 3)) * (*rng.uniform(300, 9000, 2), 30)
    clearance = np.full(len(xyz), -np.inf)
    for tile in split_tiles(xyz, 3000, 10):
        inside = np.flatnonzero(((xyz >= tile.low) & (xyz < tile.high)).all(axis=1))
        np.testing.assert_array_equal(tile.rows, inside)
        assert len(inside) <= 3000
        edge = np.minimum(xyz[inside] - tile.low, tile.high - xyz[inside]).min(axis=1)
        clearance[inside] = np.maximum(clearance[inside], edge)
    assert clearance.min() >= 10 - 1e-9


def test_weights_fall_linearly_to_the_edge():
    tile = Tile(np.arange(4), np.array([0, -np.inf, -np.inf]), np.full(3, np.inf), 8)
    xyz = np.array([[0.0, 0, 0], [2, 0, 0], [4, 0, 0], [90, 0, 0]])
    np.testing.assert_allclose(tile.weights(xyz), [0, 0.25, 0.5, 1], atol=1e-3)


def test_cubes_overlap_by_half_and_their_weights_sum_to_one():
    xyz = np.vstack([np.zeros(3), np.random.default_rng(0).uniform(0, 1, (4000, 3)) * (9, 6, 6)])
    tiles, total = list(cube_tiles(xyz, 3)), np.zeros(len(xyz))
    for tile in tiles:
        total[tile.rows] += tile.weights(xyz[tile.rows])
    assert len(tiles) == 5 * 3 * 3
    assert total.min() > 0
    inner = ((xyz > 1.5) & (xyz < (7.5, 4.5, 4.5))).all(axis=1)
    np.testing.assert_allclose(total[inner], 1, atol=1e-3)

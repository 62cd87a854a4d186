import numpy as np
import pytest

from pointwright.geometry.relief import CELL_M, LEVEL_COUNT
from pointwright.segment import terrain

OWN_HEIGHT, CHORDS = 1, slice(2, 1 + LEVEL_COUNT)
NEAR_WALLS, FAR_WALLS, OPPOSITE_WALLS = (1 + LEVEL_COUNT + k for k in (0, 2, 3))


def field(side, density=1.0, seed=0):
    count = int(side**2 * density)
    return np.random.default_rng(seed).uniform(0, side, (count, 3)) * (1, 1, 0)


def describe(xyz):
    return terrain.measure_scan_terrain(xyz, np.ones(3)).to_columns()


def near(xyz, x, y, reach=5):
    return (np.abs(xyz[:, :2] - (x, y)) < reach).all(axis=1)


@pytest.mark.parametrize("density", [0.15, 1, 4])
def test_the_middle_of_a_wide_roof_has_far_walls_on_all_sides(density):
    xyz = field(300, density)
    roof = near(xyz, 150, 150, 100)
    xyz[roof, 2] = 8
    columns, middle = describe(xyz), near(xyz, 150, 150)
    assert columns[middle, OPPOSITE_WALLS].min() > 1.8
    assert columns[middle, NEAR_WALLS].max() == 0
    assert np.mean(columns[~roof, FAR_WALLS] == 0) > 0.99


def test_a_bench_has_walls_but_never_on_opposite_sides():
    xyz = field(150)
    xyz[xyz[:, 0] > 60, 2] = 6
    columns, top = describe(xyz), near(xyz, 80, 75)
    assert columns[top, FAR_WALLS].min() > 0.5
    assert columns[np.abs(xyz[:, 0] - 60) > 2 * CELL_M, OPPOSITE_WALLS].max() == 0


def test_points_of_a_steep_plane_lie_on_their_chords():
    x, y = np.mgrid[0:200:CELL_M, 0:200:CELL_M].reshape(2, -1)
    xyz = np.column_stack([x, y, 0.6 * x - 0.3 * y])
    assert np.abs(describe(xyz)[near(xyz, 100, 100, 30), CHORDS]).max() < 1e-3


@pytest.mark.parametrize("count", [10, 200])
def test_low_outliers_do_not_raise_the_field_around_them(count):
    xyz = field(100, 4)
    xyz[:count, 2] = -np.linspace(15, 200, count)
    columns = describe(xyz)
    assert columns[:count, OWN_HEIGHT].max() < -1.5
    assert np.abs(columns[count:, [OWN_HEIGHT, FAR_WALLS]]).max() == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_part_with_the_lowest_points_in_reach_gets_the_columns_of_the_whole(seed):
    rng = np.random.default_rng(seed)
    xyz = rng.uniform(0, 1, (60_000, 3)) * (3000, 60, 0)
    xyz[:, 2] = rng.exponential(3, 100)[(xyz[:, 0] // 30).astype(int)] + rng.random(len(xyz))
    lowest = terrain.find_lowest_points(xyz)
    part = np.abs(xyz[:, 0] - 2000) < 100
    around = lowest[np.abs(lowest[:, 0] - 2000) < 100 + terrain.REACH_M]
    whole = terrain.measure_terrain(xyz, lowest, 4).to_columns()
    found = terrain.measure_terrain(xyz[part], around, 4).to_columns()
    assert (np.abs(found - whole[part]).max(axis=1) < 1e-3).mean() > 0.999


def test_the_lowest_points_are_those_that_sorting_finds():
    xyz = np.random.default_rng(0).uniform(-40, 40, (20_000, 3))
    ordered = xyz[np.argsort(xyz[:, 2])]
    _, first = np.unique((ordered[:, :2] + CELL_M / np.pi) // CELL_M, axis=0, return_index=True)
    assert sorted(terrain.find_lowest_points(xyz)[:, 2]) == sorted(ordered[first, 2])


@pytest.mark.parametrize(("density", "scale"), [(10, 1), (1, 2), (0.25, 4), (0.07, 8)])
def test_a_sparser_scan_has_a_larger_scale(density, scale):
    assert terrain.read_scale(describe(field(100, density))[0]) == scale


def test_feet_and_far_outliers_change_nothing_for_the_other_points():
    xyz = field(80)
    xyz[near(xyz, 40, 40, 15), 2] = 5
    expected = describe(xyz)
    in_feet = terrain.measure_scan_terrain(xyz / 0.3048, np.full(3, 0.3048)).to_columns()
    np.testing.assert_allclose(in_feet, expected, atol=1e-4)
    columns = describe(np.vstack([xyz, [[1e300, -1e300, 1e300], [-1e9, 0, -1e30]]]))
    assert np.isfinite(columns).all()
    assert columns[:-2][near(xyz, 40, 40), OPPOSITE_WALLS].min() > 1.5


@pytest.mark.parametrize("count", [0, 1, 2])
def test_next_to_no_points_are_described(count):
    columns = describe(np.zeros((count, 3)))
    assert columns.shape == (count, terrain.TERRAIN_COLUMNS)
    assert np.isfinite(columns).all()

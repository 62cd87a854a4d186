import numpy as np
import pytest
from scipy.interpolate import LinearNDInterpolator

from pointwright.geometry.surface import TerrainSurface, choose_square_rows

EAST = np.array([-700_000.0, 6_600_000.0, 0.0])


def test_heights_are_those_of_qhulls_triangulation_far_from_the_origin():
    rng = np.random.default_rng(0)
    xyz = rng.uniform(0, (100, 100, 5), (600, 3)).round(2)
    xyz = xyz[np.hypot(*(xyz[:, :2] - 50).T) > 20]
    places = rng.uniform(-5, 105, (2000, 2)).round(2)
    expected = LinearNDInterpolator(xyz[:, :2], xyz[:, 2])(places)
    found = TerrainSurface(xyz + EAST).interpolate(places + EAST[:2])
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_regular_grid_with_repeated_points_gives_the_plane_of_the_lowest():
    xy = np.mgrid[:30, :30].reshape(2, -1).T.astype(float)
    plane = np.column_stack([xy, xy @ (1, 2)])
    places = np.mgrid[:117, :117].reshape(2, -1).T / 4
    surface = TerrainSurface(np.concatenate([plane + np.array([0, 0, 1]), plane]))
    np.testing.assert_allclose(surface.interpolate(places), places @ (1, 2), atol=1e-9)


@pytest.mark.parametrize("count", [1, 2, 50])
def test_beside_ground_along_one_line_the_nearest_point_gives_the_height(count):
    line = np.arange(count)[:, None] * np.array([1.0, 0, 1])
    points = np.array([[-3, 5, 10], [1000, -5, 100.0]])
    assert TerrainSurface(line).measure_heights_above(points).tolist() == [10, 101 - count]


def test_without_ground_there_is_no_height():
    assert np.isnan(TerrainSurface(np.empty((0, 3))).measure_heights_above(np.ones((2, 3)))).all()


def test_thinning_in_parts_keeps_the_same_point_of_each_square():
    xyz = np.random.default_rng(0).uniform(-5, 5, (5000, 3))
    whole = xyz[choose_square_rows(xyz, 1.0)]
    parts = np.concatenate([one[choose_square_rows(one, 1.0)] for one in np.split(xyz[::-1], 5)])
    assert len(whole) == len(np.unique(np.floor(whole[:, :2]), axis=0)) == 100
    np.testing.assert_array_equal(parts[choose_square_rows(parts, 1.0)], whole)

import numpy as np
import pytest

from pointwright.geometry import planes
from pointwright.geometry.cylinders import fit_cylinder
from pointwright.geometry.least_squares import median
from pointwright.geometry.transforms import axes_from_z, normalise


def slab(rng, count, coefficients, noise=0.01):
    xy = rng.uniform(-1, 1, (count, 2))
    return np.column_stack(
        [xy, coefficients[0] + xy @ coefficients[1:] + rng.normal(0, noise, count)]
    )


def ram(rng, frame, centre, count=1500, arc=2.0):
    along, turn = rng.uniform(-1, 1, count), rng.uniform(-arc, arc, count)
    radius = np.where(along < 0.2, 0.2, 0.15) + rng.normal(0, 0.01, count)
    return centre + np.column_stack([radius * np.cos(turn), radius * np.sin(turn), along]) @ frame


def test_a_plane_without_outliers_agrees_with_least_squares():
    points = slab(np.random.default_rng(0), 2000, [0.3, 0.1, -0.05])
    plain = np.linalg.lstsq(np.column_stack([np.ones(2000), points[:, :2]]), points[:, 2])[0]
    assert planes.fit_plane(points, plain + 0.005, 0.02).coefficients == pytest.approx(
        plain, abs=1e-3
    )


def test_a_planes_errors_are_as_large_as_it_says():
    rng, true = np.random.default_rng(1), np.array([0.0, 0.1, 0.2])
    fitted = [planes.fit_plane(slab(rng, 300, true), true, 0.01) for _ in range(100)]
    scores = [(plane.coefficients - true) / np.sqrt(np.diag(plane.covariance)) for plane in fitted]
    assert 0.6 < np.std(scores) < 1.1


def test_the_top_plane_is_the_plate_though_its_ribs_show_more():
    rng = np.random.default_rng(2)
    points = np.vstack([slab(rng, 600, [0, 0.1, 0]), slab(rng, 1000, [-0.08, 0.1, 0])])
    assert planes.find_top_plane(points, (0.3, 0.3)) == pytest.approx([0, 0.1, 0], abs=0.012)


def test_the_bottom_plane_ignores_what_stands_on_it():
    rng = np.random.default_rng(3)
    points = slab(rng, 1000, [-1, 0.05, -0.03], noise=0.002)
    points[:700, 2] += rng.uniform(0.1, 1, 700)
    found = planes.find_bottom_plane(points, (0.2, 0.2), np.zeros(2), 0.03)
    assert found == pytest.approx([-1, 0.05, -0.03], abs=0.01)


def test_too_few_points_give_no_plane():
    assert planes.fit_plane(np.eye(3), np.zeros(3), 0.01) is None
    assert planes.find_plane(np.eye(3), 1, 0.01) is None


@pytest.mark.parametrize("seed", range(5))
def test_a_stepped_cylinder_is_found_from_one_side_among_outliers(seed):
    rng = np.random.default_rng(seed)
    frame, centre = axes_from_z(rng.normal(size=3), rng.normal(size=3)), rng.normal(size=3)
    points = np.vstack([ram(rng, frame, centre), centre + rng.uniform(-0.4, 0.4, (150, 3))])
    found = fit_cylinder(points, normalise(frame[2] + 0.05 * frame[0]), (0.1, 0.22), 0.03)
    assert np.degrees(np.arccos(found.axis @ frame[2])) < 0.25
    assert np.linalg.norm(frame[:2] @ (found.centre - centre)) < 0.004
    assert found.radii[[0, -1]] == pytest.approx([0.2, 0.15], abs=0.004)
    assert found.facing @ frame[0] > 0.3


@pytest.mark.parametrize("shape", [(1,), (2,), (7,), (3, 8), (2, 3, 5)])
def test_the_median_is_numpys(shape):
    values = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_array_equal(median(values), np.median(values, axis=-1))


def ground_with_a_box(rng):
    """Return 4,000 points of a sloping ground, and then 1,000 of a box 1 m above it."""
    ground = slab(rng, 4000, np.array([0.0, 0.05, -0.02]), noise=0.001) * 10
    return np.vstack([ground, rng.uniform((0, 0, 1), (2, 2, 3), (1000, 3))])


def test_the_ground_of_a_sweep_is_the_band_around_its_plane():
    is_ground = planes.find_ground_by_band(ground_with_a_box(np.random.default_rng(0)))
    assert np.array_equal(is_ground, np.arange(5000) < 4000)


def test_the_ground_of_a_scene_comes_with_its_noise():
    plane, noise = planes.find_ground_by_noise(ground_with_a_box(np.random.default_rng(0)), 0.05)
    assert plane == pytest.approx([0, 0.05, -0.02], abs=0.002)
    assert noise == pytest.approx(0.01, rel=0.15)


def test_a_wall_is_no_ground():
    wall = slab(np.random.default_rng(0), 2000, np.zeros(3), noise=0)[:, ::-1]
    assert planes.find_ground_by_band(wall) is None
    assert planes.find_ground_by_noise(wall, 0.05) is None

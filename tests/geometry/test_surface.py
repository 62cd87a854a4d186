import numpy as np
import pytest
from scipy.ndimage import grey_opening
from scipy.spatial import cKDTree

from pointwright.geometry.features import SHAPE_FEATURE_COUNT, compute_shape_features
from pointwright.geometry.ground import ground_height

CORNER = np.zeros(2, np.float32)


def raster_points(levels):
    i, j = np.indices(levels.shape).reshape(2, -1)
    return np.column_stack([i + 0.5, j + 0.5, levels.ravel()]).astype(np.float32)


def shape_of(xyz):
    xyz, out = xyz.astype(np.float32), np.empty((len(xyz), SHAPE_FEATURE_COUNT), np.float32)
    compute_shape_features(xyz, cKDTree(xyz).query(xyz, 12)[1].astype(np.int32), 1.0, out)
    return out


@pytest.mark.parametrize("radius", [1, 2, 3])
def test_ground_is_scipys_opening(radius):
    levels = np.random.default_rng(radius).normal(size=(20, 31)).astype(np.float32)
    found = ground_height(raster_points(levels), CORNER, 1.0, radius)
    expected = grey_opening(levels, 2 * radius + 1, mode="nearest")
    np.testing.assert_array_equal(found, expected.ravel())


def test_ground_follows_a_slope_passes_under_a_house_and_keeps_a_pit_small():
    slope = np.indices((40, 40))[0] * 0.3
    levels = slope.copy()
    levels[10:14, 10:14] += 8
    levels[30, 30] -= 50
    found = ground_height(raster_points(levels), CORNER, 1.0, 3).reshape(40, 40)
    # Windows that miss the pit from its downhill side lie lower on the slope.
    wrong = np.argwhere(np.abs(found - slope)[:36] > 1.3)
    assert wrong.tolist() == [[28, 30], [29, 30], [30, 30]]


@pytest.mark.parametrize("degrees", [0, 30, 60, 90])
def test_steepness_is_the_sine_of_a_planes_tilt(degrees):
    u, v = np.random.default_rng(0).uniform(0, 20, (2, 400))
    tilt = np.radians(degrees)
    shape = shape_of(np.column_stack([u * np.cos(tilt), v, u * np.sin(tilt)]))
    np.testing.assert_allclose(shape[:, 6], np.sin(tilt), atol=0.05)


def test_shape_does_not_change_with_heading_and_thickness_is_the_eigenvalues():
    xyz = np.random.default_rng(0).uniform(0, 8, (500, 3))
    turned = xyz @ np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]])
    np.testing.assert_allclose(shape_of(turned), shape_of(xyz), atol=1e-3)
    near = xyz[cKDTree(xyz).query(xyz, 12)[1]]
    eigenvalues = np.linalg.eigvalsh([np.cov(points.T, bias=True) for points in near])
    expected = 2 * (1 / eigenvalues).sum(axis=1) ** -0.25
    np.testing.assert_allclose(shape_of(xyz)[:, 5], expected, atol=5e-3)

import numpy as np
import pytest

from pointwright.segment.ground_refinement import (
    suppress_roofs,
    suppress_spikes,
    weigh_ground_by_height,
)

GROUND, BUILDING, VEGETATION = range(3)


def doubtful_ground(count):
    return np.tile(np.float32([0.8, 0, 0.2]), (count, 1))


def terrain_voxels(height):
    x, y = np.mgrid[0:120:2, 0:120:2].reshape(2, -1) + 0.5
    return np.column_stack([x, y, height(x, y)])


@pytest.mark.parametrize(
    "height",
    [lambda x, y: 0.8 * x, lambda x, y: -np.abs(x - 60) / 2, lambda x, y: 15.0 * (x > 60)],
    ids=["slope", "ridge", "step"],
)
def test_a_spike_leaves_the_ground_and_the_terrain_stays(height):
    xyz = terrain_voxels(height)
    spike = 20 * 60 + 30
    xyz[spike, 2] += 10
    probabilities = doubtful_ground(len(xyz))
    suppress_spikes(probabilities, xyz, [GROUND], 0.4, 1)
    assert np.flatnonzero(probabilities.argmax(axis=1) != GROUND).tolist() == [spike]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)


def test_ground_must_be_twice_as_likely_as_a_roof_but_only_likelier_than_a_bush():
    probabilities = np.float32([[0.6, 0.4, 0], [0.7, 0.3, 0], [0.6, 0, 0.4], [1, 0, 0]])
    suppress_roofs(probabilities, [GROUND], [BUILDING])
    assert probabilities.argmax(axis=1).tolist() == [BUILDING, GROUND, GROUND, GROUND]


def test_in_a_mixed_voxel_the_low_points_are_the_ground():
    probabilities = np.float32([[0.5, 0, 0.5], [1, 0, 0]])
    voxel_of_point, feet = np.array([0, 0, 1, 1, 0]), np.array([0, 1, 0, 1, 0.05]) + 900
    rows, own = weigh_ground_by_height(probabilities, GROUND, voxel_of_point, feet, 0.3048)
    assert rows.tolist() == [0, 1, 4]
    assert own.argmax(axis=1).tolist() == [GROUND, VEGETATION, GROUND]

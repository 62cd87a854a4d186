import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from pointwright.geometry.boxes import footprint_heading
from pointwright.geometry.clusters import cluster_ids
from pointwright.geometry.icp import icp_point_to_point
from pointwright.geometry.mesh import centred_box, sample_surface
from pointwright.geometry.spatial_sampling import farthest_point_sample
from pointwright.geometry.transforms import rotation_about_z, transform_points


@pytest.mark.parametrize("seed", range(3))
def test_each_farthest_point_is_farthest_from_those_before(seed):
    xyz = np.random.default_rng(seed).random((300, 3), np.float32)
    rows, owners = farthest_point_sample(xyz, 40)
    distances = cdist(xyz, xyz[rows])
    assert [distances[:, :n].min(axis=1).argmax() for n in range(1, 40)] == rows[1:].tolist()
    assert (owners == distances.argmin(axis=1)).all()


def test_farthest_points_never_repeat_a_place():
    assert len(farthest_point_sample(np.tile(np.eye(3, dtype=np.float32), (5, 1)), 10)[0]) == 3


@pytest.mark.parametrize("seed", range(3))
def test_clusters_are_the_components_of_touching_cells(seed):
    xyz = np.random.default_rng(seed).integers(-9, 9, (400, 3)) + 1e6
    expected = connected_components(cdist(xyz, xyz, "chebyshev") <= 1)[1]
    ids = cluster_ids(xyz, 1.0)
    assert ((ids[:, None] == ids) == (expected[:, None] == expected)).all()
    assert (np.diff(np.bincount(ids)) <= 0).all()


@pytest.mark.parametrize("degrees", [0, 20, 75, 130])
def test_two_walls_give_the_heading_of_the_longer(degrees):
    along = np.linspace(0, 1, 50)[:, None]
    walls = (
        np.vstack([along * [1, 0, 0], along * [0, 0.8, 0]])
        @ rotation_about_z(np.radians(degrees)).T
    )
    assert np.degrees(footprint_heading(np.float32(walls))) == pytest.approx(degrees, abs=1)


def test_icp_undoes_a_known_motion():
    box = centred_box((0, 0, 0), (0.3, 0.2, 0.15))
    truth = sample_surface(box, 2000, np.random.default_rng(0))[0]
    target, motion = truth - truth.mean(axis=0), np.eye(4)
    motion[:3, :3], motion[:3, 3] = Rotation.from_rotvec([0.05, -0.03, 0.08]).as_matrix(), 0.004
    source = transform_points(target[:300], np.linalg.inv(motion))
    found = icp_point_to_point(source, target, np.eye(4)[None], 100)
    np.testing.assert_allclose(found.target_from_source[0], motion, atol=1e-9)

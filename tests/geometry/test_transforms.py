import numpy as np
import pytest
from pykdtree.kdtree import KDTree
from scipy.spatial.transform import Rotation

from pointwright.geometry import transforms
from pointwright.geometry.icp import icp_point_to_plane


def test_quaternions_agree_with_scipy_in_both_directions():
    rng = np.random.default_rng(0)
    positions, quaternions = rng.normal(size=(20, 3)), rng.normal(size=(20, 4))
    matrices = transforms.transforms_from_quaternions(positions, quaternions)
    assert matrices[:, :3, :3] == pytest.approx(Rotation.from_quat(quaternions).as_matrix())
    rows = transforms.transforms_to_quaternions(matrices)
    assert rows[:, :3] == pytest.approx(positions)
    assert np.abs((rows[:, 3:] * transforms.normalise(quaternions)).sum(axis=1)) == pytest.approx(1)


def test_a_rotation_holds_its_axes_as_columns_and_axes_are_rows():
    rotation = transforms.rotation_about_z(np.pi / 2)
    assert rotation[:, 0] == pytest.approx([0, 1, 0])
    assert transforms.transform_from_euler(yaw=90)[:3, :3] == pytest.approx(rotation)
    assert transforms.axes_from_z(rotation[:, 2], rotation[:, 0]) == pytest.approx(rotation.T)


@pytest.mark.parametrize(("up", "tilt"), [((0, 0, 2), 0), ((3, 0, 3), 45), ((0, 0, -1), 180)])
def test_levelling_turns_up_onto_z(up, tilt):
    up = np.array(up, float)
    level = transforms.transform_points(up, transforms.levelling_transform(up))
    assert level == pytest.approx([0, 0, np.linalg.norm(up)])
    assert transforms.tilt_degrees(up) == pytest.approx(tilt)


def test_point_to_plane_icp_recovers_a_small_motion_in_a_corner():
    normals = np.eye(3).repeat(2000, axis=0)
    corner = np.random.default_rng(0).uniform(0, 5, normals.shape) * (1 - normals)
    motion = transforms.transform_from_euler((0.1, -0.05, 0.08), yaw=1, roll=-0.5)
    tree = KDTree(transforms.transform_points(corner, motion))
    found = icp_point_to_plane(corner, normals, tree, np.eye(4), voxel=0.2)
    assert found == pytest.approx(motion, abs=1e-3)

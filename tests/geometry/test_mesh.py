import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from pointwright.geometry.mesh import centred_box, ellipsoid, extrude_profile, join_meshes, tube
from pointwright.geometry.transforms import transform_from_euler


@pytest.mark.parametrize(
    ("mesh", "volume"),
    [
        (centred_box((1, 2, 3), (2, 3, 4)), 24),
        (extrude_profile([0, 1, 3], 0, [1, 1, 0.5], (0, 2)), 5),
        (tube([(0, 0, 0), (1, 2, 2)], 0.5, 128), 3 * np.pi / 4),
        (tube([(0, 0, 0), (0, 0, 1), (0, 0, 2)], [1, 0.75, 0.5], 128), np.pi * 2 / 3 * 1.75),
        (ellipsoid((5, 0, 0), (1, 2, 3), 128), 8 * np.pi),
    ],
)
def test_solids_are_closed_and_have_their_volume(mesh, volume):
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert solid.is_watertight
    assert abs(solid.volume) == pytest.approx(volume, rel=0.003)


def test_a_rigid_transform_turns_as_euler_angles_do_with_pitch_raising_the_front():
    expected = Rotation.from_euler("ZYX", (70, -20, 10), degrees=True).as_matrix()
    transform = transform_from_euler((1, 2, 3), yaw=70, pitch=20, roll=10)
    np.testing.assert_allclose(transform[:3], np.c_[expected, (1, 2, 3)], atol=1e-12)


def test_joining_keeps_each_triangle_and_gives_the_material_only_to_those_without():
    first, second = (
        join_meshes([centred_box((0, 0, 0), (1, 1, 1))], 4),
        centred_box((9, 0, 0), (1, 1, 1)),
    )
    both = join_meshes([first, join_meshes([]), second], 2)
    corners = [mesh.vertices[mesh.faces] for mesh in (first, second)]
    np.testing.assert_array_equal(both.vertices[both.faces], np.concatenate(corners))
    assert both.materials.tolist() == [4] * 12 + [2] * 12
    assert (second.materials == -1).all()

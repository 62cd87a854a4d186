import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from pointwright.simulate.solids import ball, block, join, placement, slab, tube


@pytest.mark.parametrize(
    ("mesh", "volume"),
    [
        (block((1, 2, 3), (2, 3, 4)), 24),
        (slab([0, 1, 3], 0, [1, 1, 0.5], (0, 2)), 5),
        (tube([(0, 0, 0), (1, 2, 2)], 0.5, 128), 3 * np.pi / 4),
        (tube([(0, 0, 0), (0, 0, 1), (0, 0, 2)], [1, 0.75, 0.5], 128), np.pi * 2 / 3 * 1.75),
        (ball((5, 0, 0), (1, 2, 3), 128), 8 * np.pi),
    ],
)
def test_solids_are_closed_and_have_their_volume(mesh, volume):
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert solid.is_watertight
    assert abs(solid.volume) == pytest.approx(volume, rel=0.003)


def test_a_placement_turns_as_euler_angles_do_with_pitch_raising_the_front():
    expected = Rotation.from_euler("ZYX", (70, -20, 10), degrees=True).as_matrix()
    transform = placement((1, 2, 3), yaw=70, pitch=20, roll=10)
    np.testing.assert_allclose(transform[:3], np.c_[expected, (1, 2, 3)], atol=1e-12)


def test_joining_keeps_each_triangle_and_paints_only_the_bare_ones():
    first, second = join([block((0, 0, 0), (1, 1, 1))], 4), block((9, 0, 0), (1, 1, 1))
    both = join([first, join([]), second], 2)
    corners = [mesh.vertices[mesh.faces] for mesh in (first, second)]
    np.testing.assert_array_equal(both.vertices[both.faces], np.concatenate(corners))
    assert both.surfaces.tolist() == [4] * 12 + [2] * 12
    assert (second.surfaces == -1).all()

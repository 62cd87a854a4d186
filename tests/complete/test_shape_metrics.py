import numpy as np
import pytest
import trimesh

from pointwright.complete.meshes import sample_outer_surface
from pointwright.complete.metrics import ShapeScores
from pointwright.geometry.mesh import Mesh
from pointwright.simulate.rays import RayCaster


def test_scores_of_a_known_case():
    truth = np.array([[0, 0, 0], [2.0, 0, 0]])
    scores = ShapeScores.compare(np.array([[0, 0, 0], [0, 0.01, 0], [2, 0.2, 0]]), truth)
    assert scores.cd_l1_mm == pytest.approx((70 + 100) / 2)
    assert scores.cd_l1 == pytest.approx(85 / 2)
    assert scores.cd_l2 == pytest.approx(1000 * (0.0401 / 3 + 0.04 / 2) / 4)
    assert scores.f_score == pytest.approx(4 / 7)


def test_only_the_outside_of_nested_inverted_parts_is_sampled():
    outer = trimesh.creation.box((2, 2, 2))
    outer.invert()
    both = outer + trimesh.creation.box((1, 1, 1))
    mesh = Mesh.from_triangles(np.array(both.vertices), np.array(both.faces))
    caster = RayCaster(mesh.vertices, mesh.faces)
    xyz, normals = sample_outer_surface(mesh, caster, 500, np.random.default_rng(0))
    np.testing.assert_allclose((xyz * normals).sum(axis=1), 1)

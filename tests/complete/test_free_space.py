import numpy as np
import pytest
import trimesh

from pointwright.complete.depth_image import IMAGE_PIXELS
from pointwright.complete.evaluation.stress import put_on_table
from pointwright.complete.free_space import FreeSpace, measure_evidence, move_out
from pointwright.complete.inference import infer_shape, prepare_input
from pointwright.complete.metrics import ShapeScores
from pointwright.complete.partial import PartialCloud, Surroundings
from pointwright.complete.tilt import find_natural_up
from pointwright.complete.training.furniture import make_table
from pointwright.complete.training.scenery import Solid, cast_at_solids
from pointwright.complete.training.sources import ScannedMesh
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.transforms import transforms_from_quaternions
from pointwright.simulate.rays import RayCaster

ORIGIN = np.zeros(3)
FLOOR = -0.675  # Under the carton.


def draw_rotation(seed):
    quaternion = np.random.default_rng(seed).normal(size=(1, 4))
    return transforms_from_quaternions(ORIGIN[None], quaternion)[0, :3, :3]


@pytest.fixture(scope="module")
def on_table(carton, scan):
    """The carton's points, with the whole scene around them, and the scene's mesh."""
    table = carton((0.9, 0.9, 0.02), (1.5, 0.2, FLOOR - 0.01), 0)
    returns = scan(carton(), table, rays=260)
    own = returns[returns[:, 2] > FLOOR + 0.004]
    partial = PartialCloud.from_points(own, ORIGIN)._replace(
        surroundings=Surroundings(returns, FLOOR)
    )
    return partial, trimesh.util.concatenate([carton(), table])


def cast_depths_in_front(mesh, xyz):
    ranges = np.linalg.norm(xyz, axis=1)
    return RayCaster(mesh.vertices, mesh.faces).cast(ORIGIN, xyz / ranges[:, None]).ranges - ranges


def test_free_space_is_what_rays_cast_at_the_true_scene_find(on_table):
    partial, mesh = on_table
    places = np.random.default_rng(0).uniform((1.3, 0, -0.7), (1.7, 0.4, -0.5), (3000, 3))
    found = FreeSpace(ORIGIN, partial.surroundings.returns, partial.xyz).depth_in_front(places)
    exact = cast_depths_in_front(mesh, places)
    hit = np.isfinite(exact)
    assert (np.abs(found - exact)[hit] < 0.02).mean() > 0.95


def test_nothing_is_known_without_rays_or_behind_the_sensor(seen):
    assert np.isnan(FreeSpace(ORIGIN, seen[:0], seen).depth_in_front(seen)).all()
    assert np.isnan(FreeSpace(ORIGIN, seen, seen).depth_in_front(-seen)).all()


def test_a_face_that_is_a_little_too_far_out_steps_in_and_stays_whole(carton):
    cube = carton((1, 1, 1), ORIGIN, 0)
    xyz, faces = trimesh.sample.sample_surface(cube, 3000, seed=0)
    moved = move_out(np.array(xyz), 100, lambda at: at[:, 0] > 0.48, cube.face_normals[faces])
    np.testing.assert_array_equal(moved[:100], xyz[:100])
    assert moved[100:, 0].max() <= 0.48
    assert np.linalg.norm(moved - xyz, axis=1).max() < 0.12


def test_a_shape_that_is_too_large_is_evidence_against_it(on_table, truth):
    middle = truth.mean(axis=0)
    assert measure_evidence(truth, None, on_table[0]).free_share < 0.002
    assert measure_evidence(middle + 1.3 * (truth - middle), None, on_table[0]).free_share > 0.5


def test_a_completion_in_a_scene_stays_out_of_free_space_and_above_the_table(model, on_table):
    partial, mesh = on_table
    inferred = infer_shape(partial, model.spec, model.predictor)
    xyz = inferred.shape.xyz[inferred.shape.measured_count :]
    to_surface = k_nearest(partial.xyz, xyz, 1)[0][:, 0]
    assert ((cast_depths_in_front(mesh, xyz) > 0.01) & (to_surface > 0.005)).mean() < 0.005
    assert xyz[:, 2].min() >= FLOOR - 1e-9
    assert max(inferred.evidence) < 0.05


def test_a_board_in_view_tells_a_cut_from_an_edge(model, seen, truth):
    behind = put_on_table(PartialCloud.from_points(seen, ORIGIN), FLOOR, 0.35, 0)
    image = prepare_input(behind, model.spec).arrays[2].reshape(IMAGE_PIXELS, IMAGE_PIXELS, 3)
    assert sorted(np.sign(image[IMAGE_PIXELS // 3, [2, -3], 2]))[0] == -1
    with_board, without = (
        infer_shape(one, model.spec, model.predictor)
        for one in (behind, behind._replace(surroundings=None))
    )
    errors = [ShapeScores.compare(one.shape.xyz, truth).cd_l1 for one in (with_board, without)]
    assert errors[0] < errors[1]
    assert with_board.evidence.hidden_share > 0.1


@pytest.mark.parametrize("seed", range(3))
def test_a_tilted_can_stands_on_its_axis(scan, seed):
    can, turn = trimesh.creation.cylinder(0.05, 0.16), draw_rotation(seed)
    can.vertices += (1, 0, -0.6)
    xyz = np.random.default_rng(0).permutation(scan(can, rays=30))
    assert find_natural_up(xyz, -xyz[0]) is None
    assert find_natural_up(xyz @ turn.T, -turn @ xyz[0]) @ turn[:, 2] > np.cos(np.radians(4))


@pytest.mark.parametrize("seed", range(3))
def test_a_tilted_carton_is_completed_nearly_as_well(model, seen, truth, seed):
    errors = []
    for turn in (np.eye(3), draw_rotation(seed)):
        partial = PartialCloud.from_points(seen @ turn, ORIGIN)
        shape = infer_shape(partial, model.spec, model.predictor).shape
        errors.append(ShapeScores.compare(shape.xyz @ turn.T, truth).cd_l1)
    assert errors[1] < 1.2 * errors[0]


def test_the_space_under_a_table_stays_open(model, carton, scan):
    legs = [
        carton((0.05, 0.05, 0.7), (2.5 + x, y, -1.05), 0) for x in (-0.3, 0.3) for y in (0.3, 1.3)
    ]
    table = [carton((0.7, 1.1, 0.04), (2.5, 0.8, -0.68), 0), *legs]
    partial = PartialCloud.from_points(scan(*table, rays=110), ORIGIN)
    xyz = infer_shape(partial, model.spec, model.predictor).shape.xyz
    whole = np.array(
        trimesh.sample.sample_surface(trimesh.util.concatenate(table), 8000, seed=0)[0]
    )
    assert (k_nearest(whole, xyz, 1)[0] > 0.1).mean() < 0.01


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        (0, lambda: trimesh.creation.box((2, 2, 2))),
        (2, lambda: trimesh.creation.cylinder(1, 2, sections=128)),
        (3, lambda: trimesh.creation.icosphere(4)),
    ],
)
def test_rays_meet_a_solid_where_they_meet_its_mesh(kind, make):
    solid, mesh = (
        Solid(kind, np.array([3.0, 0, 0]), np.array([1, 0.7, 0.4]), draw_rotation(1)),
        make(),
    )
    rays = np.random.default_rng(0).normal((1, 0, 0), 0.2, (500, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    caster = RayCaster(mesh.vertices * solid.half @ solid.axes + solid.centre, mesh.faces)
    exact = caster.cast(ORIGIN, rays).ranges
    assert 0.2 < np.isfinite(exact).mean() < 0.9
    assert np.isclose(cast_at_solids(ORIGIN, rays, [solid]), exact, atol=0.01).mean() > 0.98


@pytest.mark.parametrize("kind", ["object", "furniture"])
def test_a_training_scene_leaves_its_true_shape_out_of_free_space(kind):
    rng = np.random.default_rng(0)
    source = ScannedMesh(make_table(rng), kind)
    examples = [source.draw_augmented(rng) for _ in range(30)]
    shares = [
        measure_evidence(truth.xyz, truth.normals, seen).free_share
        for seen, truth in examples
        if seen.surroundings and seen.sensor.any()
    ]
    assert len(shares) > 4
    assert np.mean(shares) < 0.01

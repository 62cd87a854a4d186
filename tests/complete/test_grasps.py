"""The grasp planner on exact shapes, its trial in PyBullet, and grasps from a simulated camera."""

import json

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import pointwright as pw
from pointwright.complete.evaluation.physics import simulate_grasps
from pointwright.complete.grasping.planner import plan_grasps
from pointwright.complete.grasping.stored import load_grasps
from pointwright.complete.result import CompletedShape, UprightBox
from pointwright.extras import is_installed
from pointwright.geometry.mesh import Mesh, box, extrude_profile, sample_surface, tube
from pointwright.geometry.transforms import transform_points
from tests.complete.test_table_scenes import ROOM, look_at

needs_bullet = pytest.mark.skipif(not is_installed("grasp"), reason="needs the extra grasp")

GRIPPER = pw.Gripper()
SMALL = pw.Gripper(opening=0.08, finger_length=0.045, palm_length=0.2, palm_depth=0.07)
NOTHING = np.zeros((0, 3))
BLOCK = box((-0.08, 0.08), (-0.03, 0.03), (0, 0.1))
CAN = tube([(0, 0, 0), (0, 0, 0.11)], 0.03, sides=48)
DOWN = np.diag([1.0, -1, -1])  # From above, closing along y.


def surface(mesh, count=16384):
    return sample_surface(mesh, count, np.random.default_rng(0))


def as_trimesh(mesh):
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces)
    solid.fix_normals()
    return solid


def plan(*meshes, gripper=GRIPPER, count=5, others=NOTHING, reliable=True):
    """The plan for each mesh, which is known exactly and stands on a table at z = 0."""
    shapes = []
    for solid in map(as_trimesh, meshes):
        xyz, normals = surface(Mesh.from_triangles(np.array(solid.vertices), solid.faces))
        shapes.append(CompletedShape(xyz, normals, len(xyz), UprightBox.around(xyz, 0)))
    return plan_grasps(shapes, [reliable] * len(shapes), others, 0.0, gripper, count)


def to_gripper(xyz, grasp):
    return Rotation.from_quat(grasp.quaternion).apply(xyz - grasp.position, inverse=True)


def count_swept(xyz, grasp, gripper):
    """How many points the open fingers or the palm pass through on the way in."""
    x, y, z = to_gripper(xyz, grasp).T
    beyond = np.abs(y) - grasp.width / 2
    fingers = (np.abs(x) < gripper.finger_width / 2) & (z < 0)
    fingers &= (beyond > 0) & (beyond < gripper.finger_thickness)
    length = gripper.palm_length or gripper.opening + 2 * gripper.finger_thickness
    palm = (np.abs(x) < gripper.palm_width / 2) & (np.abs(y) < length / 2)
    return np.count_nonzero(fingers | palm & (z < -gripper.finger_length))


def table_points():
    return np.random.default_rng(0).uniform((-0.3, -0.3, 0), (0.3, 0.3, 0), (40_000, 3))


def test_a_block_is_taken_across_its_narrow_side_from_above_its_middle():
    ((grasps, reason),) = plan(BLOCK)
    assert (len(grasps), reason) == (5, None)
    assert [one.score for one in grasps] == sorted((one.score for one in grasps), reverse=True)
    for one in grasps:
        assert abs(one.closing[1]) > 0.98
        assert one.object_width == pytest.approx(0.06, abs=0.005)
        assert one.object_width + 0.007 < one.width <= GRIPPER.opening
        axes = Rotation.from_quat(one.quaternion).as_matrix()
        np.testing.assert_allclose(axes[:, 1:].T, [one.closing, one.approach], atol=1e-9)
        np.testing.assert_allclose(one.pose[:3], np.column_stack([axes, one.position]), atol=1e-9)
    assert grasps[0].approach[2] < -0.9
    assert np.hypot(*grasps[0].position[:2]) < 0.015
    assert [str(one) for one in plan(BLOCK)[0].grasps] == [str(one) for one in grasps]


def test_an_unreliable_shape_gives_grasps_that_say_so_and_rank_lower():
    sure, unsure = (plan(BLOCK, reliable=flag)[0].grasps[0] for flag in (True, False))
    assert sure.reliable
    assert not unsure.reliable
    assert unsure.score < sure.score


@pytest.mark.parametrize("gripper", [GRIPPER, SMALL])
def test_every_grasp_is_clear_of_the_table_the_neighbours_and_a_wall(gripper):
    meshes = [
        CAN,
        box((0.035, 0.09), (-0.08, 0.08), (0, 0.09)),
        box((-0.15, -0.04), (-0.02, 0.02), (0, 0.015)),
    ]
    wall = surface(box((-0.3, 0.3), (0.11, 0.12), (0, 0.3)), 60_000)[0]
    surfaces = [surface(mesh)[0] for mesh in meshes]
    everything = np.concatenate([*surfaces, wall, table_points()])
    plans = plan(*meshes, gripper=gripper, count=20, others=wall)
    for own, (grasps, _) in enumerate(plans):
        assert grasps
        for one in grasps:
            assert one.width <= gripper.opening + 1e-9
            assert count_swept(everything, one, gripper) == 0
            pad = gripper.finger_width / 2, one.width / 2, gripper.finger_length / 2
            between = [
                (np.abs(to_gripper(xyz, one) + np.array([0, 0, pad[2]])) < pad).all(axis=1).any()
                for xyz in surfaces
            ]
            assert between == [number == own for number in range(3)]


def test_a_bowl_that_is_wider_than_the_gripper_is_taken_by_its_rim():
    profile = [(0, 0), (0.08, 0), (0.1, 0.08), (0.096, 0.08), (0.077, 0.004), (0, 0.004)]
    bowl = trimesh.creation.revolve(profile, sections=48)
    best = plan(bowl)[0].grasps[0]
    assert best.object_width < 0.012
    assert 0.08 < np.hypot(*best.position[:2]) < 0.1
    assert count_swept(surface(bowl)[0], best, GRIPPER) == 0


def test_an_object_without_a_grasp_says_why():
    top = box((-0.02, 0.02), (-0.02, 0.02), (0.1, 0.15))
    below, above = plan(BLOCK, top)
    assert below == ([], "it lies under object 2")
    assert above.grasps
    assert "too wide" in plan(BLOCK, gripper=pw.Gripper(opening=0.05))[0].reason
    assert "too flat" in plan(box((0, 0.2), (0, 0.2), (0, 0.02)))[0].reason
    assert "too large" in plan(box((0, 4), (0, 0.05), (0, 1)))[0].reason
    cage = surface(tube([(0, 0, 0), (0, 0, 0.3)], 0.04, sides=48), 40_000)[0]
    assert "no room" in plan(CAN, others=cage)[0].reason


@pytest.mark.parametrize(
    "size", [{"opening": 85}, {"opening": 0.005}, {"palm_depth": np.nan}, {"finger_width": "1"}]
)
def test_a_gripper_that_is_not_in_metres_is_refused(size):
    with pytest.raises(pw.UsageError, match="is in metres"):
        pw.Gripper(**size)


@needs_bullet
def test_planned_grasps_hold_in_the_simulation_and_each_bad_one_fails_in_its_own_way():
    neighbour = box((0.04, 0.09), (0.04, 0.1), (0, 0.1))
    planned = plan(BLOCK, neighbour, count=3)[0].grasps
    assert simulate_grasps(BLOCK, planned, GRIPPER, 0, [neighbour]) == ["held"] * 3
    bad = {
        "hit the object": ((0, 0, 0.06), 0.055),
        "dropped": ((0, 0, 0.11), 0.09),
        "hit a neighbour": ((0.06, 0, 0.06), 0.09),
        "hit the table": ((-0.2, 0, -0.002), 0.09),
    }
    grasps = [pw.Grasp.from_rotation(np.array(at), DOWN, width, 0.06) for at, width in bad.values()]
    assert simulate_grasps(BLOCK, grasps, GRIPPER, 0, [neighbour]) == list(bad)


@needs_bullet
@pytest.mark.parametrize(("slope_deg", "outcome"), [(15, "held"), (45, "dropped")])
def test_the_simulation_obeys_the_friction_cone_of_31_degrees(slope_deg, outcome):
    foot = 0.01 + 0.04 * np.tan(np.radians(slope_deg))
    ridge = extrude_profile([-foot, -0.01, 0.01, foot], 0, [1e-4, 0.04, 0.04, 1e-4], (-0.05, 0.05))
    across = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1.0]])
    pinch = pw.Grasp.from_rotation(np.array([0, 0, 0.015]), across, 0.1, 0.06)
    assert simulate_grasps(ridge, [pinch], GRIPPER, 0) == [outcome]


THINGS = [CAN, box((-0.07, 0.09), (0.09, 0.14), (0, 0.07))]


@pytest.fixture(scope="module")
def view():
    return look_at([ROOM, *THINGS])


def test_a_cameras_view_gives_grasps_in_its_own_frame_and_units(model, view):
    xyz, _, table_from_camera = view
    truth = np.concatenate([*(surface(mesh)[0] for mesh in THINGS), table_points()])
    for units, metres in ((None, 1), ("mm", 0.001)):
        result = model.complete(pw.PointCloud(xyz / metres), grasps=3, units=units)
        best = [
            one.convert(
                transform_points(one.position * metres, table_from_camera),
                table_from_camera[:3, :3],
                1 / metres,
            )
            for one in (found.grasps[0] for found in result.objects)
        ]
        can, carton = sorted(best, key=lambda one: one.position[1])
        assert (can.object_width, carton.object_width) == pytest.approx((0.06, 0.05), abs=0.008)
        np.testing.assert_allclose(can.position[:2], 0, atol=0.02)
        np.testing.assert_allclose(carton.position[:2], (0.01, 0.115), atol=0.02)
        assert [count_swept(truth, one, GRIPPER) for one in best] == [0, 0]
    with pytest.raises(pw.DataError, match='units="mm"'):
        model.complete(pw.PointCloud(xyz * 1000), grasps=1)


def test_a_cut_out_in_a_cameras_frame_gets_no_grasp_from_behind(model, view):
    xyz, parts, _ = view
    (can,) = model.complete(pw.PointCloud(xyz[parts == 1]), grasps=1).objects
    assert not can.grasps
    assert "which way is up" in can.no_grasp_reason
    (can,) = model.complete(pw.PointCloud(xyz), instances=parts == 1, grasps=1).objects
    assert can.grasps


@pytest.mark.parametrize("name", ["out.ply", "out.pcd"])
def test_the_commands_grasps_are_in_its_json_its_file_and_the_view(run, tmp_path, view, name):
    scan, out, page = tmp_path / "scan.pcd", tmp_path / name, tmp_path / "page.html"
    pw.write(pw.PointCloud(view[0]), scan)
    size = "--opening", 0.085, "--finger", 0.05, 0.02, 0.01
    done = run("complete", scan, "--model", "objects", "--out", out, "--grasps", 2, *size, "--json")
    objects = json.loads(done.stdout)["files"][0]["objects"]
    stored = load_grasps(pw.read(out))
    assert stored.gripper == pw.Gripper(
        opening=0.085, finger_length=0.05, finger_width=0.02, finger_thickness=0.01
    )
    np.testing.assert_allclose(view[2][:3, :3] @ stored.up, (0, 0, 1), atol=0.01)
    assert run("view", scan, "--beside", out, "--out", page).code == 0
    assert [len(one["grasps"]) for one in objects] == [2, 2]
    for one in objects:
        assert f"{one['id']}: {one['grasps'][0]['score']:.2f}" in page.read_text("utf-8")
        for printed, kept in zip(one["grasps"], stored.grasps[one["id"]], strict=True):
            assert printed["width"] <= 0.085 + 1e-9
            for key, value in printed.items():
                np.testing.assert_allclose(value, getattr(kept, key), atol=1e-6)


def test_damaged_grasps_in_a_header_are_left_out_of_the_view(model, seen, tmp_path, caplog):
    whole = model.complete(pw.PointCloud(seen), grasps=1)
    whole.metadata["comments"] += ("pointwright grasp 1 0 0 nan",)
    assert "best grasp" not in pw.view(whole, tmp_path / "page.html").read_text("utf-8")
    assert "are damaged" in caplog.text

import json

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import pointwright as pw
from pointwright.complete.evaluation.clutter import match_objects, simulate_clutter
from pointwright.complete.ground import cluster_sweep
from pointwright.complete.model import read_scene
from pointwright.complete.options import CompleteOptions
from pointwright.complete.shadows import join_shaded_pieces
from pointwright.complete.viewpoint import locate_sensor
from pointwright.geometry.mesh import box, join_meshes, tube
from pointwright.geometry.transforms import axes_from_z, transform_points
from pointwright.io.units import Coordinates
from pointwright.simulate.depth_camera import DepthCamera
from pointwright.simulate.rays import RayCaster

CAMERA = DepthCamera(width=320, height=240, view_deg=45)
ROOM = join_meshes(
    [
        box((-0.3, 0.3), (-0.45, 0.45), (-0.03, 0)),
        box((-3, 3), (-3, 3), (-0.8, -0.75)),
        box((0.5, 0.6), (-3, 3), (-0.75, 2)),
    ]
)
# A flat box lies behind a can, which hides its middle. A small box lies on a larger one.
BOXES = {
    1: ((0.06, 0.14), (-0.22, 0.02), (0, 0.05)),
    3: ((-0.1, 0.06), (0.07, 0.21), (0, 0.06)),
    4: ((-0.06, 0.02), (0.1, 0.17), (0.06, 0.12)),
}
CAN = tube([(0.01, -0.09, 0), (0.01, -0.09, 0.2)], 0.033, sides=32)
THINGS = [box(*BOXES[1]), CAN, box(*BOXES[3]), box(*BOXES[4])]


def look_at(parts, eye=(-0.62, 0, 0.55), target=(0, 0, 0.04), camera=CAMERA):
    """The points in the camera's frame, the part that each is on, and the camera's pose."""
    ahead, pose, whole = np.subtract(target, eye), np.eye(4), join_meshes(parts)
    pose[:3, :3], pose[:3, 3] = axes_from_z(ahead, np.cross(ahead, (0, 0, 1))).T, eye
    caster = RayCaster(whole.vertices, whole.faces)
    depths, triangles = camera.capture(caster, pose, np.random.default_rng(0))
    owners = np.repeat(np.arange(len(parts)), [len(part.faces) for part in parts])
    xyz = (camera.rays * depths[..., None]).reshape(-1, 3).astype(float)
    return xyz, np.where(triangles < 0, 0, owners[triangles]).ravel(), pose


def find_alone(cloud, truth, **options):
    """The true objects that are found alone, without the network, and the scene."""
    scene = read_scene([cloud], CompleteOptions(**options), Coordinates())
    matches = match_objects(scene.find_object_ids(), truth[scene.frames.rows])
    return sorted(match.instance * match.is_found_alone for match in matches), scene


def write_pcd(path, xyz, height, viewpoint):
    header = (
        "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
        f"WIDTH {len(xyz) // height}\nHEIGHT {height}\nVIEWPOINT {viewpoint}\n"
        f"POINTS {len(xyz)}\nDATA binary\n"
    )
    path.write_bytes(header.encode() + xyz.astype("<f4").tobytes())
    return pw.read(path)


@pytest.fixture(scope="module")
def view():
    return look_at([ROOM, *THINGS])


@pytest.fixture(scope="module")
def completed(model, view):
    """The completion, and each of its objects by the true one."""
    whole = model.complete(pw.PointCloud(view[0]))
    matches = match_objects(whole.object_ids, view[1])
    assert all(match.is_found_alone for match in matches)
    return whole, {m.instance: one for m, one in zip(matches, whole.objects, strict=True)}


def test_stacked_and_half_hidden_things_come_back_alone_in_the_cameras_frame(completed, view):
    (whole, objects), pose = completed, view[2]
    assert sorted(objects) == [1, 2, 3, 4]
    assert whole.is_scene
    assert whole.table.normal == pytest.approx(pose[2, :3], abs=0.01)
    assert transform_points(whole.table.point, pose)[2] == pytest.approx(0, abs=0.002)
    for number in (3, 4):
        found, sides = objects[number].box, np.array(BOXES[number])
        assert transform_points(found.centre, pose) == pytest.approx(sides.mean(axis=1), abs=0.012)
        assert np.abs(pose[:3, :3] @ found.axes.T) @ found.size == pytest.approx(
            np.ptp(sides, axis=1), abs=0.022
        )
        assert Rotation.from_quat(found.quaternion).as_matrix() == pytest.approx(found.axes.T)


def test_what_is_in_full_view_is_reliable_and_what_is_hidden_is_not(completed):
    objects = completed[1]
    assert objects[4].reliable
    assert "hid" in objects[1].reason


def test_nothing_inferred_is_in_free_space_under_the_table_or_in_a_neighbour(completed, view):
    (whole, objects), (xyz, _, pose) = completed, view
    inferred = whole.take(whole.fields["seen"] == 0)
    pixels = inferred.xyz[:, :2] / inferred.xyz[:, 2:] * CAMERA.focal_length + (159.5, 119.5)
    columns, rows = np.rint(pixels).astype(int).clip(0, (319, 239)).T
    assert np.mean(xyz[rows * 320 + columns, 2] - inferred.xyz[:, 2] > 0.01) < 0.005
    world = transform_points(inferred.xyz, pose)
    assert world[:, 2].min() > -0.003
    for number, sides in BOXES.items():
        others = world[inferred.fields["object_id"] != objects[number].id]
        low, high = np.transpose(sides)
        assert ((others > low + 0.008) & (others < high - 0.008)).all(axis=1).mean() < 0.001


@pytest.mark.parametrize("seed", range(3))
def test_any_tilt_order_and_millimetres_give_the_same_objects(view, seed):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(np.isfinite(view[0][:, 0])))
    xyz = Rotation.random(random_state=rng).apply(view[0][rows]) * (1000 if seed else 1)
    assert find_alone(pw.PointCloud(xyz), view[1][rows])[0] == [1, 2, 3, 4]


def test_a_scene_in_a_robots_frame_is_split_but_gets_no_free_space(view):
    xyz, truth, pose = view
    found, scene = find_alone(
        pw.PointCloud(transform_points(xyz, pose) + np.array([0.5, 0, 0])), truth
    )
    assert {2, 3, 4} <= set(found)
    assert not any(len(one.partial.surroundings.returns) for one in scene.objects)


def test_the_points_decide_whether_a_viewpoint_applies(view, tmp_path):
    xyz, _, pose = view
    moved, path, stated = transform_points(xyz, pose), tmp_path / "a.pcd", "-0.62 0 0.55 1 0 0 0"
    for points, height, viewpoint, sensor in (
        (moved, 1, stated, pose[:3, 3]),
        (moved, 240, "0 0 0 1 0 0 0", pose[:3, 3]),
        (xyz, 240, stated, (0, 0, 0)),
        (xyz, 1, stated, (0, 0, 0)),
        (xyz, 240, "0 0 0 0 1 0 0", (0, 0, 0)),
    ):
        found = locate_sensor(write_pcd(path, points, height, viewpoint))
        assert found == pytest.approx(sensor, abs=0.001)


def make_table(half, height):
    corners = [(x, y) for x in (0.04 - half, half - 0.04) for y in (0.04 - half, half - 0.04)]
    legs = [tube([(x, y, 0), (x, y, height)], 0.025) for x, y in corners]
    return [box((-half, half), (-half, half), (height, height + 0.04)), *legs]


@pytest.mark.parametrize(
    "parts",
    [
        make_table(0.5, 0.7),
        make_table(0.26, 0.38),
        [*make_table(0.23, 0.42), box((0.19, 0.23), (-0.23, 0.23), (0.46, 0.9))],
    ],
    ids=["table", "coffee table", "chair"],
)
def test_furniture_stays_one_object_with_or_without_its_floor(parts):
    floor = box((-0.9, 0.9), (-0.9, 0.9), (-0.1, 0))
    xyz, truth, pose = look_at([floor, join_meshes(parts)], (-2, 0.8, 1.6), (0, 0, 0.4))
    for points in (xyz, transform_points(xyz, pose)):
        for rows in (truth > 0, truth >= 0):
            found, scene = find_alone(pw.PointCloud(points[rows]), truth[rows])
            assert (found, scene.is_lone) == ([1], True)


def test_small_things_beside_a_tall_one_are_still_told_apart():
    floor, post = box((-3, 3), (-3, 3), (-0.1, 0)), box((0.3, 0.4), (-0.4, -0.1), (0, 0.8))
    camera = DepthCamera(view_deg=70)
    xyz, truth, _ = look_at([floor, post, *THINGS[2:]], (-0.6, 0.1, 0.7), (0.1, 0, 0.3), camera)
    assert find_alone(pw.PointCloud(xyz), truth, scene=True)[0] == [1, 2, 3]


def test_a_table_is_found_when_the_view_is_mostly_of_the_room():
    room = join_meshes([ROOM, box((-3, 3), (0.9, 1), (-0.75, 2))])
    camera = DepthCamera(view_deg=105, noise=0.0004, step=0)
    xyz, truth, _ = look_at([room, CAN, THINGS[2]], (-0.7, 0, 0.4), (0, 0, 0.15), camera)
    assert find_alone(pw.PointCloud(xyz), truth)[0] == [1, 2]


def test_one_flat_thing_is_found_and_a_bare_table_is_no_reliable_object(model):
    table, coaster = box((-2, 2), (-2, 2), (-0.03, 0)), box((0, 0.08), (0, 0.08), (0, 0.012))
    xyz, truth, _ = look_at([table, coaster])
    assert find_alone(pw.PointCloud(xyz), truth)[0] == [1]
    (found,) = model.complete(pw.PointCloud(look_at([ROOM])[0]), max_error=1).objects
    assert not found.reliable


def test_what_stands_behind_the_table_is_no_reliable_object(model):
    chair_back = box((0.305, 0.33), (-0.1, 0.15), (-0.75, 0.15))
    xyz, truth, _ = look_at([ROOM, chair_back, THINGS[2]])
    whole = model.complete(pw.PointCloud(xyz))
    matches = match_objects(whole.object_ids, truth)
    assert [m.instance for m, one in zip(matches, whole.objects, strict=True) if one.reliable] == [
        2
    ]


def test_a_pile_without_its_table_is_not_one_reliable_object(view):
    pile = pw.PointCloud(view[0][view[1] > 1])
    (found,) = read_scene([pile], CompleteOptions(), Coordinates()).objects
    assert "several objects" in found.group.caveat
    (found,) = read_scene([pile], CompleteOptions(one_object=True), Coordinates()).objects
    assert found.group.caveat is None


def test_the_users_masks_give_the_objects_and_a_mask_of_the_table_gives_none(view, run, tmp_path):
    xyz, truth, pose = view
    masks = np.select([truth >= 3, np.abs(transform_points(xyz, pose)[:, 2]) < 0.004], [70, 1], 0)
    pw.write(pw.PointCloud(xyz, {"mask": masks}), tmp_path / "in.ply")
    command = "complete", tmp_path / "in.ply", "--model", "objects", "--out", tmp_path / "out.ply"
    assert "has no field 'part'" in run(*command, "--instances", "part").stderr
    (file,) = json.loads(run(*command, "--instances", "mask", "--json").stdout)["files"]
    assert [one["instance"] for one in file["objects"]] == [70]
    assert file["objects"][0]["box"]["size"][2] == pytest.approx(0.12, abs=0.01)


def test_a_part_of_a_can_does_not_become_a_reliable_can(model, tmp_path):
    trimesh.creation.cylinder(0.04, 0.12).export(tmp_path / "can.stl")
    can = tube([(0, 0, 0), (0, 0, 0.12)], 0.04, sides=32)
    xyz, truth, pose = look_at([ROOM, can])
    world = transform_points(xyz, pose)
    options = {"sensor": pose[:3, 3], "templates": pw.Templates(tmp_path), "max_error": 1e-4}
    for rows, is_reliable in ((truth > 0, True), ((truth > 0) & (world[:, 1] > 0), False)):
        (found,) = model.complete(pw.PointCloud(world[rows]), **options).objects
        assert found.reliable == is_reliable


def test_far_cars_stay_whole_and_near_ones_stay_apart():
    def side(x, y, step):
        along, up = np.mgrid[0:4.2:step, -1.4:-0.3:0.25].reshape(2, -1)
        return np.column_stack([x + along, np.full(len(along), y), up])

    parts = [side(3, 3, 0.05), side(8, 3, 0.05), side(36, -3, 0.7)]
    ids = cluster_sweep(np.vstack(parts), np.zeros(3))
    own = [set(part) for part in np.split(ids, np.cumsum([len(part) for part in parts[:2]]))]
    assert [len(one) for one in own] == [1, 1, 1]
    assert len(set.union(*own)) == 3


def test_simulated_things_rest_on_the_table_or_each_other_and_the_noise_grows_with_range():
    meshes = [box((0, 0.2), (0, 0.15), (0, 0.05)), box((0, 0.08), (0, 0.06), (0, 0.05))]
    scene = simulate_clutter(meshes, np.random.default_rng(1), 6, stacked=0.8, camera=CAMERA)
    assert any(scene.rests_on)
    solids = [trimesh.Trimesh(mesh.vertices, mesh.faces).convex_hull for mesh in scene.meshes]
    world = transform_points(scene.cloud.xyz, scene.world_from_camera)

    def measure_depths(solid, points):
        offsets = (solid.triangles[:, 0] * solid.face_normals).sum(axis=1)
        return (offsets - points @ solid.face_normals.T).min(axis=1)

    for number, (solid, below) in enumerate(zip(solids, scene.rests_on, strict=True), 1):
        assert below or solid.bounds[0, 2] == pytest.approx(0, abs=0.002)
        assert np.all(np.abs(measure_depths(solid, world[scene.instances == number])) < 0.03)
        surface = trimesh.sample.sample_surface(solid, 500, seed=0)[0]
        assert all(measure_depths(one, surface).max() < 0.005 for one in solids)
    errors = [
        look_at([box((x, 9), (-9, 9), (-9, 9))], (0, 0, 0), (1, 0, 0))[0][:, 2] for x in (1, 3)
    ]
    assert np.nanstd(errors[1]) / np.nanstd(errors[0]) == pytest.approx(9, rel=0.15)


def test_real_tables_give_each_object_alone(data):
    for name, count in (("learn23", 3), ("learn28", 2), ("learn35", 3)):
        cloud = pw.read(data / "tables" / f"{name}.pcd")
        truth = (cloud.fields.pop("label").astype(int) // 10 - 1).clip(0)
        assert find_alone(cloud, truth)[0] == list(range(1, count + 1))
    mug = pw.read(data / "tables" / "mug.pcd")
    assert len(read_scene([mug], CompleteOptions(), Coordinates()).objects) == 1


@pytest.mark.parametrize("heading", [0.3, np.pi])
@pytest.mark.parametrize(("between_m", "objects"), [(8, 1), (40, 2)])
def test_pieces_are_joined_across_a_shadow_but_not_across_a_gap(heading, between_m, objects):
    bearings, slopes = np.mgrid[-0.1:0.1:0.003, -0.07:-0.015:0.007].reshape(2, -1)
    is_car = np.abs(bearings) > 0.02
    rays = np.column_stack([np.cos(heading + bearings), np.sin(heading + bearings), slopes])
    returns = rays * np.where(is_car, 20, between_m)[:, None]
    ids = cluster_sweep(returns[is_car], np.zeros(3))
    assert len(set(ids)) == 2
    assert len(set(join_shaded_pieces(returns[is_car], ids, returns))) == objects

"""Boxes and grasps, as a planner on Fast DDS gets them."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import pointwright as pw
from pointwright.complete.grasping.gripper import Gripper
from pointwright.live import messages
from pointwright.live.step import LiveSweep
from pointwright.simulate.rays import RayCaster
from tests.live.fastdds import CLOUD
from tests.sensor.bags import Bag, table

BOXES = [((0.10, 0.05, 0.12), (0.0, 0.12), 0.5), ((0.08, 0.06, 0.09), (0.05, -0.13), -0.6)]
"""The size, place and heading of each, on a table at z = 0."""
WIDTH, HEIGHT, FRAME = 240, 180, "camera_depth_optical_frame"
BASE = "/camera/points/completed"
TYPES = {
    "/boxes": "vision_msgs/Detection3DArray",
    "/grasps": "geometry_msgs/PoseArray",
    "/grasp_details": "vision_msgs/Detection3DArray",
    "/markers": "visualization_msgs/MarkerArray",
    "": CLOUD,
}


def to_matrix(pose):
    place, turn = pose.position, pose.orientation
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    matrix[:3, 3] = place.x, place.y, place.z
    return matrix


@pytest.fixture(scope="module")
def view():
    """The organised points of a depth camera that looks down at 45°, and its pose."""
    table_from_camera = np.eye(4)
    table_from_camera[:3, :3] = Rotation.from_euler("ZX", [-90, -135], degrees=True).as_matrix()
    table_from_camera[:3, 3] = -0.5, 0, 0.55
    meshes = [trimesh.creation.box((0.8, 0.8, 0.02)).apply_translation((0, 0, -0.01))]
    for size, (x, y), heading in BOXES:
        turned = trimesh.transformations.rotation_matrix(heading, (0, 0, 1))
        meshes.append(trimesh.creation.box(size, turned).apply_translation((x, y, size[2] / 2)))
    scene = trimesh.util.concatenate(meshes).apply_transform(np.linalg.inv(table_from_camera))
    v, u = np.mgrid[-0.3 : 0.3 : HEIGHT * 1j, -0.4 : 0.4 : WIDTH * 1j].reshape(2, -1)
    rays = np.column_stack([u, v, np.ones_like(u)])
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    ranges = RayCaster(scene.vertices, scene.faces).cast(np.zeros(3), rays).ranges
    ranges = np.where(np.isfinite(ranges), ranges, np.nan)
    xyz = rays * (ranges + np.random.default_rng(0).normal(0, 0.0005, len(ranges)))[:, None]
    return xyz, table_from_camera


def check_boxes(detections, table_from_sensor):
    assert [one.id for one in detections] == ["1", "2"]
    for one, (size, place, heading) in zip(detections, BOXES, strict=True):
        pose, found = table_from_sensor @ to_matrix(one.bbox.center), one.bbox.size
        assert np.allclose(pose[:3, 3], [*place, size[2] / 2], atol=0.015)
        assert pose[2, 2] > 0.999
        true_axes = Rotation.from_euler("Z", heading).as_matrix()
        along_true_axes = np.abs(true_axes.T @ pose[:3, :3]) @ [found.x, found.y, found.z]
        assert np.allclose(along_true_axes, size, atol=0.025)


def check_grasps(details, table_from_sensor):
    assert {one.results[0].hypothesis.class_id for one in details} == {"1", "2"}
    scores = [one.results[0].hypothesis.score for one in details]
    assert scores == sorted(scores, reverse=True)
    for one in details:
        size, place, heading = BOXES[int(one.results[0].hypothesis.class_id) - 1]
        pose = table_from_sensor @ to_matrix(one.bbox.center)
        axes = Rotation.from_euler("Z", heading).as_matrix()
        assert (np.abs((pose[:3, 3] - [*place, size[2] / 2]) @ axes) < np.array(size) / 2).all()
        across = np.abs(pose[:3, 1] @ axes)  # The fingers close on two opposite faces.
        assert across.max() > 0.95
        assert size[across.argmax()] < one.bbox.size.y <= 0.09


def test_a_camera_s_cloud_gives_boxes_and_grasps_in_its_optical_frame(bench, view):
    xyz, table_from_camera = view
    sent = Bag().cloud(0, table(xyz), frame=FRAME, height=HEIGHT)

    def script():
        peer = bench.start_peer()
        bench.connect(peer, "publish", "/camera/points", CLOUD)
        for name, kind in TYPES.items():
            bench.connect(peer, "subscribe", BASE + name, kind)
        peer.send("rt/camera/points", sent.messages[0][-1])
        assert peer.wait(lambda: all(peer.files[f"rt{BASE}{name}"] for name in TYPES))

    gripper = Gripper(opening=0.09)
    done = bench.run(script, "objects", "/camera/points", grasps=3, gripper=gripper, max_error=1)
    got = {
        name: messages.load_types().deserialize_cdr(
            bench.peers[0].read(f"rt{BASE}{name}")[0], messages.expand_type_name(kind)
        )
        for name, kind in TYPES.items()
    }
    details = got["/grasp_details"].detections
    check_boxes(got["/boxes"].detections, table_from_camera)
    check_grasps(details, table_from_camera)
    assert got["/grasps"].poses == [one.bbox.center for one in details]
    for name in "/boxes", "/grasps", "":
        assert (got[name].header.frame_id, got[name].header.stamp.sec) == (FRAME, sent.epoch)
    assert got[""].width == 2 * 16384
    clear, *markers = got["/markers"].markers
    assert clear.action == 3
    assert len({(one.ns, one.id) for one in markers}) == len(markers) == 4 + len(details)
    assert (done.summary["objects"], done.summary["grasps"], done.notices) == (2, len(details), [])


def make_step(monkeypatch, **options):
    """Return the step that `run_live` would run with these options."""
    steps = []

    def interrupt(step):
        steps.append(step)
        raise KeyboardInterrupt

    monkeypatch.setattr("pointwright.api.live._warm_up", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pw.run_live("objects", "/points", **options)
    return steps[0]


def test_a_sweep_that_tf_levels_is_answered_in_the_sensor_s_own_axes(monkeypatch, view):
    xyz, table_from_camera = view
    step = make_step(monkeypatch, grasps=2, gripper=Gripper(opening=0.09), max_error=1)
    got = step.process(LiveSweep.from_cloud(pw.PointCloud(xyz), 0, "lidar", table_from_camera))
    check_boxes(got["boxes"].detections, table_from_camera)
    check_grasps(got["grasp_details"].detections, table_from_camera)


def test_grasps_on_unreliable_objects_are_drawn_and_counted_but_not_offered(monkeypatch, view):
    step = make_step(monkeypatch, grasps=2, max_error=1e-6, crop=(-1, -1, 0, 0, 1, 2))
    got = step.process(LiveSweep.from_cloud(pw.PointCloud(view[0]), 0, FRAME))
    assert [one.results[0].hypothesis.score for one in got["boxes"].detections] == [0]
    assert got["grasps"].poses == got["grasp_details"].detections == []
    assert sum("grasps" in one.ns for one in got["markers"].markers) == 2
    (status,) = got["status"].status
    assert (status.name, status.level, status.message[:11]) == ("1", 1, "unreliable:")
    assert step.summarise()["grasps_withheld"] == 2

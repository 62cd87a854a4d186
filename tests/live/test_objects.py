"""Boxes and grasps, as a planner on Fast DDS gets them."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import pointwright as pw
from pointwright.complete.grasping.gripper import Gripper
from pointwright.complete.model import CompleteModel
from pointwright.live import messages
from pointwright.live.step import LiveSweep
from pointwright.simulate.rays import RayCaster
from tests.live.fastdds import CLOUD
from tests.sensor.bags import Bag, table

BOXES = [((0.10, 0.05, 0.12), (0.0, 0.12), 0.5), ((0.08, 0.06, 0.09), (0.05, -0.13), -0.6)]
"""The size, place and heading of each, on a table at z = 0."""
WIDTH, HEIGHT, FRAME = 240, 180, "camera_depth_optical_frame"
BASE, GRIPPER = "/camera/points/completed", Gripper(opening=0.12)
TYPES = {
    "/boxes": "vision_msgs/Detection3DArray",
    "/status": "diagnostic_msgs/DiagnosticArray",
    "/grasps": "geometry_msgs/PoseArray",
    "/grasp_details": "vision_msgs/Detection3DArray",
    "/markers": "visualization_msgs/MarkerArray",
    "": CLOUD,
}


class Judged(CompleteModel):
    """The shipped model with a fixed verdict on each object of a scene. It keeps its last ones."""

    def __init__(self, reliable=True):
        shipped = pw.load_model("objects")
        super().__init__(shipped.spec, shipped.predictor)
        self.reliable, self.objects = reliable, []

    def complete_scene(self, cloud, **options):
        whole = super().complete_scene(cloud, **options)
        self.objects = whole.objects = [
            replace(
                one,
                reliable=self.reliable,
                reason=None if self.reliable else "see `max_error=`",
                grasps=[replace(grasp, reliable=self.reliable) for grasp in one.grasps],
            )
            for one in whole.objects
        ]
        return whole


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
    for one, (size, place, _) in zip(detections, BOXES, strict=True):
        pose = table_from_sensor @ to_matrix(one.bbox.center)
        assert np.allclose(pose[:3, 3], [*place, size[2] / 2], atol=0.04)
        assert pose[2, 2] > 0.999
        assert one.bbox.size.z == pytest.approx(size[2], abs=0.03)


def check_same(boxes, details, objects, model_from_sensor):
    """Check that the messages hold just what the model gave, which had its own (4, 4) axes."""
    for sent, one in zip(boxes, objects, strict=True):
        pose, size = model_from_sensor @ to_matrix(sent.bbox.center), sent.bbox.size
        assert np.allclose(pose[:3], np.column_stack([*one.box.axes, one.box.centre]), atol=1e-6)
        assert np.allclose([size.x, size.y, size.z], one.box.size)
    planned = {f"{one.id}/{n}": grasp for one in objects for n, grasp in enumerate(one.grasps, 1)}
    assert {one.id for one in details} == planned.keys() != set()
    scores = [one.results[0].hypothesis.score for one in details]
    assert scores == sorted((grasp.score for grasp in planned.values()), reverse=True)
    for sent in details:
        grasp, pose = planned[sent.id], model_from_sensor @ to_matrix(sent.bbox.center)
        assert np.allclose(
            pose[:3, 1:].T, [grasp.closing, grasp.approach, grasp.position], atol=1e-6
        )
        assert sent.bbox.size.y == grasp.width <= GRIPPER.opening
        assert sent.results[0].hypothesis.class_id == sent.id[0]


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

    model = Judged()
    done = bench.run(script, model, "/camera/points", grasps=3, gripper=GRIPPER)
    got = {
        name: messages.load_types().deserialize_cdr(
            bench.peers[0].read(f"rt{BASE}{name}")[0], messages.expand_type_name(kind)
        )
        for name, kind in TYPES.items()
    }
    details = got["/grasp_details"].detections
    check_boxes(got["/boxes"].detections, table_from_camera)
    check_same(got["/boxes"].detections, details, model.objects, np.eye(4))
    assert [(one.name, one.level) for one in got["/status"].status] == [("1", 0), ("2", 0)]
    assert got["/grasps"].poses == [one.bbox.center for one in details]
    for name in "/boxes", "/grasps", "":
        assert (got[name].header.frame_id, got[name].header.stamp.sec) == (FRAME, sent.epoch)
    assert got[""].width == 2 * 16384
    clear, *markers = got["/markers"].markers
    assert clear.action == 3
    assert len({(one.ns, one.id) for one in markers}) == len(markers) == 4 + len(details)
    assert (done.summary["objects"], done.summary["grasps"], done.notices) == (2, len(details), [])


def make_step(monkeypatch, model, **options):
    """Return the step that `run_live` would run with these options."""
    steps = []

    def interrupt(step):
        steps.append(step)
        raise KeyboardInterrupt

    monkeypatch.setattr("pointwright.api.live._warm_up", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pw.run_live(model, "/points", **options)
    return steps[0]


@pytest.mark.parametrize("is_true", [True, False])
def test_a_sweep_that_tf_levels_rightly_or_not_is_answered_in_its_own_axes(
    monkeypatch, view, is_true
):
    (xyz, table_from_camera), model, map_from_camera = view, Judged(), np.eye(4)
    looking_ahead = [[0, 0, 1], [-1, 0, 0], [0, -1, 0]]
    map_from_camera[:3, :3] = table_from_camera[:3, :3] if is_true else looking_ahead
    step = make_step(monkeypatch, model, grasps=2, gripper=GRIPPER)
    got = step.process(LiveSweep.from_cloud(pw.PointCloud(xyz), 0, FRAME, map_from_camera))
    boxes, details = got["boxes"].detections, got["grasp_details"].detections
    check_boxes(boxes, table_from_camera)
    check_same(boxes, details, model.objects, map_from_camera)


@pytest.mark.parametrize(
    "options",
    [
        {"crop": (-0.25, -0.2, 0.5, 0, 0.15, 0.9)},
        {"instances": "kind"},
        {"label": "3", "label_field": "kind"},
    ],
)
def test_the_options_of_complete_choose_one_object(monkeypatch, view, options):
    xyz, table_from_camera = view
    _, y, z = (xyz @ table_from_camera[:3, :3].T + table_from_camera[:3, 3]).T
    cloud = pw.PointCloud(xyz, {"kind": 3 * ((y > 0) & (z > 0.005)).astype(np.uint8)})
    step = make_step(monkeypatch, Judged(), **options)
    (box,) = step.process(LiveSweep.from_cloud(cloud, 0, FRAME))["boxes"].detections
    place = (table_from_camera @ to_matrix(box.bbox.center))[:2, 3]
    assert np.allclose(place, BOXES[0][1], atol=0.04)


def test_grasps_on_unreliable_objects_are_drawn_and_counted_but_not_offered(monkeypatch, view):
    model = Judged(reliable=False)
    step = make_step(monkeypatch, model, grasps=2, gripper=GRIPPER, max_objects=1)
    got = step.process(LiveSweep.from_cloud(pw.PointCloud(view[0]), 0, FRAME))
    assert [one.results[0].hypothesis.score for one in got["boxes"].detections] == [0]
    assert got["grasps"].poses == got["grasp_details"].detections == []
    assert sum("grasps" in one.ns for one in got["markers"].markers) == 2
    (status,) = got["status"].status
    assert (status.name, status.level, status.message) == ("1", 1, "unreliable: see --max-error")
    assert step.summarise()["grasps_withheld"] == 2

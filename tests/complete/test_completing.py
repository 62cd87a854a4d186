import re
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

import pointwright as pw
from pointwright.complete.ground import find_ground
from pointwright.complete.metrics import ShapeScores
from pointwright.complete.templates import Templates
from pointwright.geometry.transforms import rotation_about_z
from pointwright.sensor.bag_writer import write_bag


def error(xyz, truth):
    return ShapeScores.compare(xyz, truth).cd_l1


def test_a_carton_comes_back_whole_with_its_box(model, seen, truth):
    whole = model.complete(pw.PointCloud(seen))
    (found,) = whole.objects
    assert len(whole) == 16384
    assert error(whole.xyz, truth) < 8 < 25 < error(seen, truth)
    assert found.reliable
    assert 0.002 < found.predicted_error < 0.012
    np.testing.assert_allclose(found.box.size, (0.3, 0.2, 0.15), atol=0.012)
    np.testing.assert_allclose(found.box.centre, (1.5, 0.2, -0.6), atol=0.008)
    assert found.box.heading_deg == pytest.approx(np.degrees(0.6), abs=2)
    normals = np.column_stack([whole.fields[name] for name in ("nx", "ny", "nz")])
    assert (((whole.xyz - found.box.centre) * normals).sum(axis=1) > 0).mean() > 0.98


def test_measured_points_are_kept_and_marked_and_bad_rows_skipped(model, seen):
    whole = model.complete(
        pw.PointCloud(np.vstack([[np.nan, 0, 1], seen, [0, 0, 0], [np.inf] * 3]))
    )
    assert np.array_equal(whole.xyz[whole.fields["seen"] == 1], seen)
    assert np.array_equal(whole.xyz, model.complete(pw.PointCloud(seen)).xyz)


@pytest.mark.parametrize(
    ("angle", "shift", "units", "scale"),
    [(2.1, 0, None, 1), (0, 1e6, None, 1), (4.0, -50, "mm", 1000), (0, 0, None, 1000)],
)
def test_the_result_turns_moves_and_scales_with_the_scan(model, seen, angle, shift, units, scale):
    turn = rotation_about_z(angle)
    moved = pw.PointCloud(seen @ turn * scale + shift)
    back = (model.complete(moved, sensor=[shift] * 3, units=units).xyz - shift) @ turn.T / scale
    assert error(back, model.complete(pw.PointCloud(seen)).xyz) < 0.5


@pytest.mark.parametrize("full_scale", [1, 255, 65535])
def test_bright_mirror_images_are_ignored(model, seen, truth, full_scale):
    images = seen[::4] * [1, 1, -1] - [0, 0, 1.35]
    intensity = np.repeat([0.3, 0.9], [len(seen), len(images)]) * full_scale
    whole = model.complete(pw.PointCloud(np.vstack([seen, images]), {"intensity": intensity}))
    assert whole.objects[0].points_ignored == len(images)
    assert error(whole.xyz, truth) < 8


def test_a_bright_object_is_not_taken_for_a_ghost(model, seen):
    intensity = np.random.default_rng(0).normal(175, 15, len(seen))
    assert (
        model.complete(pw.PointCloud(seen, {"intensity": intensity})).objects[0].points_ignored == 0
    )


def test_far_strays_do_not_change_the_size(model, seen, truth):
    strays = [[9, 9, 9], [1.5, 0.2, 3], [-1e9, 0, 0]]
    assert error(model.complete(pw.PointCloud(np.vstack([strays, seen]))).xyz, truth) < 8


def test_earlier_frames_fill_what_is_hidden_now_unless_they_lie_elsewhere(
    model, seen, truth, caplog
):
    now, before = pw.PointCloud(seen[seen[:, 1] > 0.24]), pw.PointCloud(seen[::2])
    alone = model.complete(now).xyz
    assert error(model.complete(now, previous=[before]).xyz, truth) < 0.7 * error(alone, truth)
    assert np.array_equal(model.complete(now, previous=[pw.PointCloud(seen + 0.3)]).xyz, alone)
    assert "earlier frame does not lie on the latest" in caplog.text


def test_a_centred_cloud_is_completed_with_a_warning(model, seen, truth, caplog):
    middle = seen.mean(axis=0)
    assert error(model.complete(pw.PointCloud(seen - middle)).xyz + middle, truth) < 12
    assert "`sensor=(X, Y, Z)`" in caplog.text


@pytest.mark.parametrize(
    ("count", "spread", "reason"),
    [(900, (1, 1, 0), "plane"), (900, (0, 1, 0), "line"), (2, 1, "only 2"), (49, 1, "only 49")],
)
def test_flat_straight_and_sparse_clouds_are_marked_unreliable(model, count, spread, reason):
    whole = model.complete(pw.PointCloud(np.random.default_rng(0).random((count, 3)) * spread + 3))
    assert reason in whole.objects[0].reason
    assert not whole.fields["reliable"].any()
    assert np.isfinite(whole.xyz).all()


@pytest.mark.parametrize(
    ("xyz", "line"),
    [(np.empty((0, 3)), "no points"), ([[np.nan] * 3], "no points"), ([[1, 2, 3]] * 2, "single")],
)
def test_clouds_without_a_size_are_refused(model, xyz, line):
    with pytest.raises(pw.DataError, match=line):
        model.complete(pw.PointCloud(xyz))


def test_the_right_template_stands_in_when_points_are_few(model, seen, truth, tmp_path):
    trimesh.creation.box((150, 300, 200)).export(tmp_path / "right-in-mm.stl")
    trimesh.creation.box((0.4, 0.3, 0.2)).export(tmp_path / "larger.stl")
    trimesh.creation.cylinder(0.15, 0.15).export(tmp_path / "drum.obj")
    templates = Templates(tmp_path)
    whole = model.complete(pw.PointCloud(seen[::13]), templates=templates, max_error=1e-4)
    assert (whole.objects[0].template, whole.objects[0].reliable) == ("right-in-mm.stl", True)
    assert error(whole.xyz, truth) < 5.5
    assert model.complete(pw.PointCloud(seen), templates=templates).objects[0].template is None
    doubted = model.complete(pw.PointCloud(seen), templates=templates, max_error=1e-4)
    assert doubted.objects[0].template == "right-in-mm.stl"


def test_a_template_that_does_not_fit_is_not_used(model, seen, tmp_path):
    trimesh.creation.icosphere(2, 0.15).export(tmp_path / "ball.ply")
    cloud = pw.PointCloud(seen[::13])
    (found,) = model.complete(cloud, templates=Templates(tmp_path), max_error=1e-4).objects
    assert (found.template, found.reliable) == (None, False)
    assert "no template fits" in found.reason


@pytest.fixture(scope="module")
def scene(scan, carton):
    floor = carton((1.4, 1.6, 0.01), (1.7, 0, -0.68), 0)
    return scan(floor, carton(), carton((0.2, 0.15, 0.25), (1.9, -0.35, -0.55), -0.5), rays=330)


def test_each_object_on_the_ground_is_completed_nearest_first(model, scene, truth):
    whole = model.complete_scene(pw.PointCloud(scene))
    centres = [one.box.centre for one in whole.objects]
    np.testing.assert_allclose(centres, [(1.5, 0.2, -0.6), (1.9, -0.35, -0.55)], atol=0.015)
    assert np.bincount(whole.fields["object_id"]).tolist() == [0, 16384, 16384]
    assert error(whole.xyz[:16384], truth) < 10
    assert len(model.complete_scene(pw.PointCloud(scene), max_objects=1).objects) == 1


def test_a_crop_leaves_out_the_ground_but_not_an_objects_own_top(model, scene, seen, truth):
    crop = (1.25, -0.05, -0.8, 1.75, 0.45, 0)
    assert error(model.complete(pw.PointCloud(scene), crop=crop).xyz, truth) < 10
    assert model.complete(pw.PointCloud(seen), crop=crop).objects[0].points_seen == len(seen)


def test_a_scene_without_ground_keeps_its_objects_whole(model, seen):
    whole = model.complete_scene(pw.PointCloud(np.vstack([seen, seen * [1, -1, 1] - [0, 0.3, 0]])))
    assert len(whole.objects) == 2
    assert KDTree(whole.xyz).query(seen)[0].max() == 0


def test_a_scene_whose_ground_faces_along_y_is_levelled_with_or_without_up(model, scene):
    cloud = pw.PointCloud(scene[:, [0, 2, 1]] * (1, 1, -1))
    for up in (None, "y"):
        whole = model.complete(cloud, up=up)
        assert len(whole.objects) == 2
        assert whole.table.normal == pytest.approx((0, 1, 0), abs=0.002)
    assert len(model.complete(cloud, one_object=True).objects) == 1


def test_bare_ground_gives_no_objects(model):
    xyz = np.random.default_rng(0).normal(size=(5000, 3)) * [1, 1, 0.002] - [0, 0, 1]
    assert len(model.complete_scene(pw.PointCloud(xyz))) == 0


def test_a_carton_that_an_occluder_cuts_across_is_mostly_marked_unreliable(model, seen):
    reasons = []
    for angle in np.radians(range(0, 360, 30)):
        across = seen[:, 1:] @ (np.cos(angle), np.sin(angle)) / seen[:, 0]
        shown = pw.PointCloud(seen[across < np.quantile(across, 0.7)])
        reasons.append(model.complete(shown, max_error=1).objects[0].reason)
    assert sum("cut off" in str(reason) for reason in reasons) >= 9


def test_a_whole_sweep_is_not_a_reliable_object(model):
    rays = np.random.default_rng(0).normal(size=(3000, 3))
    room = rays / np.abs(rays / (9, 6, 2)).max(axis=1, keepdims=True)
    assert "`scene=True`" in model.complete(pw.PointCloud(room), max_error=1).objects[0].reason


def test_the_noise_of_a_dense_floor_is_no_object():
    rng = np.random.default_rng(0)
    floor = rng.random((40_000, 3)) * (2, 2, 0)
    floor[:, 2] = rng.normal(0, np.where(floor[:, 0] < 0.5, 0.0014, 0.001))
    post = rng.random((500, 3)) * (0.05, 0, 0.2) + (1, 1, 0)
    ground = find_ground(np.vstack([floor, post]))
    assert np.count_nonzero(~ground[:40_000]) < 3
    assert not ground[40_000:][post[:, 2] > 0.005].any()


def test_a_recording_is_a_scene_seen_from_where_its_sensor_stood(model, scene, tmp_path):
    pytest.importorskip("rosbags")
    sweep = pw.PointCloud(scene[::3], {"time": np.zeros(len(scene[::3]))})
    map_from_sensor = np.diag([-1.0, -1, 1, 1])  # It looks back towards the map's origin.
    map_from_sensor[0, 3] = 10
    write_bag(tmp_path / "run.mcap", [(sweep, np.array([0, 0.1]), np.array([map_from_sensor] * 2))])
    for out, frame in (("map.ply", None), ("sweeps", "map")):
        (done,) = pw.complete_files(tmp_path / "run.mcap", model, tmp_path / out, frame=frame).files
        centres = [one.box.centre for one in done.objects]
        np.testing.assert_allclose(centres, [(8.5, -0.2, -0.6), (8.1, 0.35, -0.55)], atol=0.015)


def test_a_scan_with_y_up_comes_back_in_its_own_axes(model, seen):
    def y_up(xyz):
        return np.asarray(xyz)[..., [0, 2, 1]] * (1, 1, -1)

    def normals(cloud):
        return np.column_stack([cloud.fields[name] for name in ("nx", "ny", "nz")])

    sensor, corners = (0.1, 0.2, 0.3), np.array([[1, -1, -1], [2, 1, 0]])
    upright = model.complete(pw.PointCloud(seen), sensor=sensor, crop=corners.ravel())
    crop = np.sort(y_up(corners), axis=0).ravel()
    turned = model.complete(pw.PointCloud(y_up(seen)), sensor=y_up(sensor), crop=crop, up="y")
    assert np.array_equal(turned.xyz, y_up(upright.xyz))
    assert np.array_equal(normals(turned), y_up(normals(upright)))
    assert np.array_equal(turned.objects[0].box.centre, y_up(upright.objects[0].box.centre))


def test_millimetres_give_the_same_shape_and_degrees_are_refused(model, seen):
    in_metres, in_mm = (model.complete(pw.PointCloud(seen * scale)) for scale in (1, 1000))
    assert in_mm.objects[0].box.size / 1000 == pytest.approx(in_metres.objects[0].box.size, 0.01)
    assert in_mm.metres_assumed
    with pytest.raises(pw.DataError, match="degrees"):
        model.complete(pw.PointCloud(seen / (75_000, 111_000, 1) + (2.3, 47.1, 0)))


def test_withheld_points_steer_nothing_and_are_counted(model, seen):
    withheld = np.repeat([0, 1], len(seen))
    result = model.complete(pw.PointCloud(np.vstack([seen, seen + 0.05]), {"withheld": withheld}))
    assert np.array_equal(result.xyz, model.complete(pw.PointCloud(seen)).xyz)
    assert result.unused_points == {"withheld_or_noise": len(seen), "no_position": 0}


def test_templates_may_be_a_path_or_an_object_for_clouds_and_for_files(model, seen, tmp_path):
    trimesh.creation.box((0.3, 0.2, 0.15)).export(tmp_path / "box.stl")
    pw.write(pw.PointCloud(seen[::53]), tmp_path / "in.ply")
    templates = Templates(tmp_path / "box.stl")
    whole = model.complete(pw.read(tmp_path / "in.ply"), templates=tmp_path / "box.stl")
    done = pw.complete_files(tmp_path / "in.ply", model, tmp_path / "out.ply", templates=templates)
    assert whole.objects[0].template == done.files[0].objects[0].template == "box.stl"
    assert repr(templates).endswith("box.stl', meshes=1)")


def test_a_model_and_its_results_describe_themselves_in_one_short_line(model, seen):
    whole = model.complete(pw.PointCloud(seen[:40]))
    assert repr(model) == "CompleteModel(network='anchor', inputs=['intensity', 'frames'])"
    assert repr(whole).startswith("Completion(objects=1, unreliable=1, points=16384, ")
    box = r"[\d.]+ x [\d.]+ x [\d.]+ at \(.*\), heading -?\d+ deg"
    assert re.fullmatch(f"<CompletedObject 1: {box}; unreliable: only .*>", repr(whole.objects[0]))


def test_the_shipped_model_has_the_scores_that_the_manual_gives(model, data):
    manual = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
    (row,) = re.findall(r"^\| `objects` \|(.*)\|$", manual, re.MULTILINE)
    cd_l1, cd_l1_mm, _, f_score = map(float, row.split("|"))
    found = pw.evaluate_complete(data / "objects" / "pairs", model)
    assert (len(found.views), found.failed) == (48, {})
    assert found.scores.completed.cd_l1 == pytest.approx(cd_l1, rel=0.03)
    assert found.scores.completed.cd_l1_mm == pytest.approx(cd_l1_mm, rel=0.03)
    assert found.scores.completed.f_score == pytest.approx(f_score, abs=0.01)

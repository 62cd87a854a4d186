import json
import re
from functools import partial

import numpy as np
import onnx
import pytest
import trimesh
from onnx.reference import ReferenceEvaluator

import pointwright as pw
from pointwright.io.options import ReadOptions
from pointwright.segment import export_sample
from pointwright.segment.onnx import make_example
from pointwright.segment.task import SegmentTask
from tests.onnx_export.models import carton


@pytest.fixture(scope="module")
def lowered(folder, swift, yards):
    return {
        name: pw.export(swift, folder / f"{name}.onnx", precision=name, data=yards)
        for name in ("fp16", "int8", "mixed")
    }


@pytest.fixture(scope="module")
def pairs(folder):
    for seed in range(8):
        for half, cloud in zip(("partial", "complete"), carton(seed), strict=True):
            pw.write(cloud, folder / "pairs" / half / f"{seed}.ply")
    return folder / "pairs"


def stored(path):
    """The graph, and its constants by name."""
    graph = onnx.load(path).graph
    return graph, {one.name: onnx.numpy_helper.to_array(one) for one in graph.initializer}


def weight_types(path):
    """Each product's weight type, by its shape in ascending order."""
    types = {}
    for array in stored(path)[1].values():
        if array.ndim == 2 and array.dtype not in (np.int32, np.int64):
            types.setdefault(tuple(sorted(array.shape)), set()).add(array.dtype.name)
    return types


@pytest.mark.parametrize(
    ("precision", "encoder", "decoder"),
    [("fp16", "float16", "float16"), ("int8", "int8", "int8"), ("mixed", "float16", "int8")],
)
def test_only_layers_that_touch_no_coordinate_are_lowered(lowered, precision, encoder, decoder):
    types = weight_types(lowered[precision].path)
    assert types[27, 27] == {encoder}
    assert types[13, 24] == {decoder}
    assert types[3, 24] == types[3, 27] == {"float32"}  # Positions.
    assert types[14, 24] == types[27, 36] == {"float32"}  # Heights.
    assert types[3, 13] == {"float32"}  # The outputs.
    model = onnx.load(lowered[precision].path)
    onnx.checker.check_model(model, full_check=True)
    kinds = {one.type.tensor_type.elem_type for one in [*model.graph.input, *model.graph.output]}
    assert kinds == {onnx.TensorProto.FLOAT, onnx.TensorProto.INT32}
    assert pw.info(lowered[precision].path).precision == precision


def test_quantise_nodes_are_signed_and_symmetric_as_tensorrt_needs(lowered):
    graph, constants = stored(lowered["int8"].path)
    nodes = [node for node in graph.node if node.op_type.endswith("uantizeLinear")]
    assert nodes
    for node in nodes:
        scale, zero = (constants[name] for name in node.input[1:])
        assert zero.dtype == np.int8
        assert not zero.any()
        assert (scale > 0).all()
        assert scale.ndim == (node.input[0] in constants)


def test_real_half_floats_hold_far_from_a_tile_s_centre(swift, lowered):
    """ONNX Runtime computes FP16 in float32 on the CPU, and the reference evaluator does not."""
    model, exact = pw.load_model(swift), ReferenceEvaluator(str(lowered["fp16"].path))
    graph = [level._replace(xyz=level.xyz + 2000) for level in make_example(model.spec, 300)]
    found = SegmentTask().wrap_graph(model.spec, partial(exact.run, None)).predictor(graph)
    assert 1e-5 < np.abs(found - model.predictor(graph)).max() < 0.01


def test_the_scores_are_those_of_the_scan_that_was_not_calibrated_on(lowered, labeller, yards):
    done, cloud = lowered["int8"], pw.read(yards / "1.ply")
    before, after = pw.load_model(labeller), pw.load_model(done.path)
    assert done.comparison.before.score == pytest.approx(before.score(cloud).miou)
    assert done.comparison.after.score == pytest.approx(after.score(cloud).miou)
    alike = before.segment(cloud).labels == after.segment(cloud).labels
    assert done.labels_alike == pytest.approx(100 * alike.mean())
    assert (
        0 < np.abs(before.segment(cloud).confidence - after.segment(cloud).confidence).mean() < 0.01
    )
    assert done.comparison.after.file_bytes == done.path.stat().st_size


def test_scans_with_other_ids_score_alike_with_a_classes_file(swift, yards, tmp_path):
    cloud, model = pw.read(yards / "0.ply"), pw.load_model(swift)
    pw.write(
        pw.PointCloud(cloud.xyz, cloud.fields | {"label": cloud.labels + 50}), tmp_path / "a.ply"
    )
    named = zip(model.classes.names, model.classes.written_ids, strict=True)
    (own := tmp_path / "own.yaml").write_text(
        "".join(f"{k}: [{v + 50}]\n" for k, v in named), "utf-8"
    )
    done = pw.export(swift, tmp_path / "m.onnx", data=tmp_path / "a.ply", classes=own)
    assert done.comparison.before.score == pytest.approx(model.score(cloud).miou)


def test_a_lone_scan_without_labels_is_halved_and_gives_agreement(run, swift, yards, tmp_path):
    pw.write(pw.PointCloud(xyz := pw.read(yards / "0.ply").xyz), scan := tmp_path / "bare.ply")
    outcome = run("export", swift, "--precision=int8", "--data", scan, "--out", tmp_path / "m.onnx")
    assert outcome.code == 0
    parts = [int(n.replace(",", "")) for n in re.findall(r"([\d,]+) points", outcome.stdout)]
    assert sum(parts) == len(xyz)
    assert parts[0] == pytest.approx(parts[1], rel=0.05)
    assert "of the labels are the same" in outcome.stdout
    assert "Network, ms" in outcome.stdout
    assert "mIoU" not in outcome.stdout


def test_a_large_scan_is_cut_to_a_square_at_its_full_density(yards, monkeypatch):
    monkeypatch.setattr(export_sample, "MOST_POINTS", 2000)
    whole = pw.read(yards / "0.ply")
    piece = export_sample.read_square(yards / "0.ply", ReadOptions(), ())
    low, high = piece.xyz.min(axis=0), piece.xyz.max(axis=0)
    inside = ((whole.xyz > low) & (whole.xyz < high))[:, :2].all(axis=1)
    assert inside.sum() <= len(piece) == 2000


def test_withheld_points_and_noise_are_not_in_the_sample(tmp_path):
    fields = {"classification": [2, 7, 18, 2], "withheld": [0, 0, 0, 1]}
    pw.write(pw.PointCloud(np.arange(12.0).reshape(4, 3), fields), tmp_path / "a.las")
    piece = export_sample.read_square(tmp_path / "a.las", ReadOptions(), [18])
    assert piece.labels.tolist() == [2, 18]


def test_int8_completion_costs_under_three_percent(run, pairs, tmp_path):
    out = tmp_path / "m.onnx"
    outcome = run("export", "objects", "--precision=int8", "--data", pairs, "--out", out, "--json")
    done = json.loads(outcome.stdout)
    before, after = done["comparison"]["before"], done["comparison"]["after"]
    assert done["calibrated_on"] == done["scored_on"] == "4 views"
    assert after["score"] != before["score"] == pytest.approx(after["score"], rel=0.03)
    assert after["file_bytes"] < before["file_bytes"] / 2
    coordinates = [types for shape, types in weight_types(out).items() if shape[0] < 16]
    assert set.union(*coordinates) == {"float32"}


def test_completion_is_scored_on_meshes_and_compared_on_bare_views(pairs, tmp_path):
    trimesh.creation.box((0.3, 0.2, 0.1)).export(tmp_path / "box.ply")
    on_mesh = pw.export("objects", tmp_path / "m.onnx", data=tmp_path / "box.ply")
    assert on_mesh.comparison.after.score == pytest.approx(on_mesh.comparison.before.score, 0.005)
    bare = pairs / "partial" / "0.ply"
    on_view = pw.export("objects", tmp_path / "half.onnx", precision="fp16", data=bare)
    assert on_view.comparison.after.score is None
    assert 0 < on_view.shapes_apart < 2


def test_too_little_or_no_data_gets_one_line(run, swift, pairs, tmp_path):
    out, view = tmp_path / "m.onnx", pairs / "partial" / "0.ply"
    for model in (swift, "objects"):
        outcome = run("export", model, "--precision", "mixed", "--data", view, "--out", out)
        assert (outcome.code, outcome.stderr.count("\n")) == (1, 1)
        assert "too little to calibrate on" in outcome.stderr
    for precision, words in (("int8", "needs --data"), ("int4", "must be one of")):
        outcome = run("export", swift, "--precision", precision, "--out", out)
        assert outcome.code == 2
        assert words in outcome.stderr
    assert not out.exists()

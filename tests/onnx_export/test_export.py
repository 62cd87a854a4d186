import json

import numpy as np
import onnx
import pytest
import torch

import pointwright as pw
from pointwright.complete.metrics import ShapeScores
from pointwright.complete.spec import AnchorSettings, PcnSettings
from pointwright.complete.task import CompleteTask
from pointwright.learn.model_file import FORMAT_VERSION
from pointwright.learn.onnx import export
from pointwright.segment.networks.randla_settings import NfeSettings, RandlaSettings
from pointwright.segment.onnx import make_example
from tests.onnx_export.models import carton, write_untrained

ONE_LEVEL = {"widths": (16,), "ratios": (4,), "head_widths": (8,), "neighbours": 8}


def assert_labels_agree(source, exported, cloud):
    wanted, found = (pw.load_model(path).segment(cloud) for path in (source, exported))
    assert np.bincount(wanted.labels).max() < 0.95 * len(cloud)
    assert (found.labels == wanted.labels).mean() >= 0.999
    assert (np.abs(found.confidence - wanted.confidence) < 1e-3).mean() >= 0.995


def assert_shapes_agree(source, exported):
    (seen, whole), models = carton(0), [pw.load_model(path) for path in (source, exported)]
    wanted, found = (ShapeScores.compare(model.complete(seen).xyz, whole.xyz) for model in models)
    assert found.cd_l1 == pytest.approx(wanted.cd_l1, rel=0.005)


def test_a_pruned_swift_labels_as_it_does_in_pytorch(swift, labeller, yards):
    assert_labels_agree(swift, labeller, pw.read(yards / "0.ply"))


@pytest.mark.parametrize(
    "settings",
    [
        RandlaSettings(**ONE_LEVEL, sampling="normals"),
        RandlaSettings(**ONE_LEVEL, sampling="sparse", pooling="max", upsampling="three"),
        NfeSettings(**ONE_LEVEL, dilation=False),
    ],
    ids=["randla", "randla-compact", "nfe"],
)
def test_the_sampled_networks_label_as_they_do_in_pytorch(settings, yards, tmp_path):
    source = write_untrained(tmp_path / "m.safetensors", settings)
    exported = pw.export(source, tmp_path / "m.onnx").path
    assert_labels_agree(source, exported, pw.read(yards / "0.ply"))


def test_the_shipped_completion_model_scores_as_it_does_in_pytorch(completer):
    assert_shapes_agree("objects", completer)


@pytest.mark.parametrize(
    "settings",
    [
        PcnSettings(first=(8, 16), second=(16, 24), coarse=(16, 16), folding=(17, 9)),
        AnchorSettings(pooling="max", box=False, refinement=False, seed_blocks=(), group_blocks=()),
    ],
    ids=["pcn", "anchor without its parts"],
)
def test_other_completion_networks_score_as_they_do_in_pytorch(settings, tmp_path):
    source = write_untrained(tmp_path / "m.safetensors", settings)
    for precision in ("fp32", "fp16"):
        exported = pw.export(source, tmp_path / f"{precision}.onnx", precision=precision).path
        assert_shapes_agree(source, exported)


@pytest.mark.parametrize("points", [1, 2, 3, 17, 999])
def test_any_number_of_voxels_is_taken(swift, labeller, points):
    wanted, found = pw.load_model(swift), pw.load_model(labeller)
    graph = make_example(wanted.spec, points)
    np.testing.assert_allclose(found.predictor(graph), wanted.predictor(graph), atol=1e-4)


def test_any_number_of_points_is_completed(completer):
    wanted, found = pw.load_model("objects"), pw.load_model(completer)
    given = CompleteTask().make_example(wanted.spec.model_copy(update={"points": 777}))
    assert np.median(np.abs(found.predictor(*given).xyz - wanted.predictor(*given).xyz)) < 1e-3


def test_a_file_has_standard_operators_and_no_word_of_this_machine(labeller, completer):
    for path in (labeller, completer):
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        assert {node.domain for node in model.graph.node} == {""}
        assert not model.functions
        for word in (".py", str(path.parent), torch.__path__[0], pw.__path__[0]):
            assert word.encode() not in path.read_bytes()


def test_no_array_holds_the_edges_of_a_whole_tile(labeller):
    graph = onnx.load(labeller).graph
    assert not any(n.op_type == "Gather" and "neighbours_0" in n.input for n in graph.node)
    assert any("neighbours_0" in node.input for node in graph.node)


def test_info_describes_it_as_the_model_that_it_came_from(run, swift, labeller):
    wanted, found = (json.loads(run("info", path, "--json").stdout) for path in (swift, labeller))
    assert found == wanted | {"path": str(labeller), "format": "ONNX"}


def test_the_command_says_one_line(run, swift, tmp_path):
    code, stdout, stderr = run("export", swift, "--out", tmp_path / "m.onnx")
    assert (code, stderr) == (0, "")
    assert stdout.startswith(f"Wrote {tmp_path / 'm.onnx'}: fp32")
    assert stdout.count("\n") == 1


def test_a_graph_that_differs_from_pytorch_is_not_written(run, swift, tmp_path, monkeypatch):
    def faulty(flat, trace=export.trace_network):
        model = trace(flat)
        next(node for node in model.graph if node.op_type == "Relu").op_type = "Abs"
        return model

    monkeypatch.setattr(export, "trace_network", faulty)
    (out := tmp_path / "m.onnx").write_text("before")
    outcome = run("export", swift, "--out", out, "--overwrite")
    assert outcome.code == 1
    assert "differs from PyTorch" in outcome.stderr
    assert out.read_text() == "before"


def with_metadata(path, change):
    model = onnx.load(path)
    onnx.helper.set_model_props(model, change({p.key: p.value for p in model.metadata_props}))
    return model.SerializeToString()


NEWER = {"format_version": str(FORMAT_VERSION + 1), "network": "anything"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda path: with_metadata(path, lambda _: {"author": "else"}), "did not write"),
        (lambda path: with_metadata(path, lambda own: own | NEWER), "newer release"),
        (lambda path: with_metadata(path, lambda own: own | {"voxel": "-1"}), "is not a model"),
        (lambda path: path.read_bytes()[:5000], "cut off"),
        (lambda path: path.read_bytes()[:-3], "cut off"),
        (lambda _: b"", "cut off"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "not a pointwright model"),
    ],
)
def test_a_bad_file_gets_one_line(run, labeller, yards, tmp_path, content, words):
    (bad := tmp_path / "bad.onnx").write_bytes(content(labeller))
    outcome = run("segment", yards / "0.ply", "--model", bad, "--out", tmp_path / "out.ply")
    assert (outcome.code, outcome.stderr.count("\n")) == (1, 1)
    assert words in outcome.stderr
    assert str(bad) in outcome.stderr


def test_a_model_for_the_other_task_gets_one_line(run, labeller, completer, yards, tmp_path):
    for command, model in (("segment", completer), ("complete", labeller)):
        outcome = run(command, yards / "0.ply", "--model", model, "--out", tmp_path / "out.ply")
        assert (outcome.code, outcome.stderr.count("\n")) == (2, 1)
        assert "labels points" in outcome.stderr
        assert "completes shapes" in outcome.stderr


def test_what_needs_weights_asks_for_the_model_that_was_exported(run, labeller, yards, tmp_path):
    out = tmp_path / "m.safetensors"
    for arguments in (
        ("export", labeller, "--out", tmp_path / "m.onnx"),
        ("train", "segment", yards, "--init", labeller, "--out", out),
        ("prune", labeller, "--data", yards, "--out", out),
    ):
        outcome = run(*arguments)
        assert (outcome.code, outcome.stderr.count("\n")) == (1, 1)
        assert "that it was exported from" in outcome.stderr


def test_a_file_is_known_by_its_content_and_is_never_overwritten(run, swift, labeller, tmp_path):
    (nameless := tmp_path / "model").write_bytes(labeller.read_bytes())
    (misnamed := tmp_path / "m.onnx").write_bytes(swift.read_bytes())
    assert (pw.info(nameless).format, pw.info(misnamed).format) == ("ONNX", "safetensors")
    assert run("export", misnamed, "--out", misnamed).code == 2
    assert run("export", swift, "--out", tmp_path / "m.safetensors").code == 2
    assert misnamed.read_bytes() == swift.read_bytes()


def test_a_graph_with_nan_weights_is_refused_when_it_is_opened(labeller, completer, tmp_path):
    for exported in (labeller, completer):
        graph = onnx.load(exported)
        for weight in graph.graph.initializer:
            if weight.data_type == onnx.TensorProto.FLOAT and len(weight.dims) == 2:
                damaged = np.full(weight.dims, np.nan, np.float32)
                weight.CopyFrom(onnx.numpy_helper.from_array(damaged, weight.name))
        onnx.save(graph, tmp_path / exported.name)
        with pytest.raises(pw.FileError, match="weights are NaN"):
            pw.load_model(tmp_path / exported.name)

"""Reading and running ONNX files, on graphs of one layer that are built by hand."""

import builtins
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import pointwright as pw
from pointwright.learn.model_file import encode_metadata
from pointwright.learn.onnx import providers
from pointwright.learn.onnx.runtime import OnnxSession, parse_onnx_model

onnxruntime = providers.import_onnxruntime()
ROWS = {"rows": np.array([[1, 2]], np.float32)}


def build_model(weight):
    """The model of `max(rows @ weight, -inf)`."""
    graph = helper.make_graph(
        [
            helper.make_node("Cast", ["weight"], ["floats"], to=TensorProto.FLOAT),
            helper.make_node("MatMul", ["rows", "floats"], ["product"]),
            helper.make_node("Max", ["product", "floor"], ["out"]),
        ],
        "layer",
        [helper.make_tensor_value_info("rows", TensorProto.FLOAT, ["points", 2])],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, ["points", 2])],
        [
            numpy_helper.from_array(weight, "weight"),
            numpy_helper.from_array(np.array(-np.inf, np.float32), "floor"),
        ],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    info = {"precision": "fp32", "weights": 4, "sizes": {"points": [1, 8, 64]}}
    helper.set_model_props(model, encode_metadata({"graph": info}))
    return parse_onnx_model(model.SerializeToString(), Path("layer.onnx"))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_weight_that_is_not_finite_gets_one_line(dtype, value):
    with pytest.raises(pw.FileError, match=r"^layer\.onnx is damaged: [^\n]*NaN[^\n]*$"):
        build_model(np.array([[1, 0], [0, value]], dtype))


def test_a_result_that_is_not_finite_gets_one_line():
    session = OnnxSession(build_model(4 * np.eye(2, dtype=np.float32)), "cpu")
    assert session(ROWS)[0].tolist() == [[4, 8]]
    with pytest.raises(pw.DataError, match=r"^[^\n]*gives NaN or infinity[^\n]*$"):
        session({"rows": np.full((1, 2), 3e38, np.float32)})


@pytest.mark.parametrize(("own", "during"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_telemetry_is_turned_off_for_the_import_only(monkeypatch, own, during):
    seen, real_import = [], builtins.__import__

    def record_import(name, *arguments):
        if name == "onnxruntime":
            seen.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
        return real_import(name, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", dict(own))
        patch.setattr(builtins, "__import__", record_import)
        providers._import_without_telemetry.cache_clear()
        providers.import_onnxruntime()
        assert (seen, os.environ) == ([during], own)


def test_tf32_is_off_only_while_tensorrt_starts_or_runs(monkeypatch, tmp_path):
    model, seen = build_model(np.eye(2, dtype=np.float32)), []

    def record(*_, **__):
        seen.append(os.environ.get("NVIDIA_TF32_OVERRIDE"))
        return []

    def start_stand_in(*_, **__):
        record()
        return SimpleNamespace(run=record, disable_fallback=list, get_providers=list_providers)

    def list_providers():
        return [providers.TENSORRT, providers.CPU]

    monkeypatch.delenv("NVIDIA_TF32_OVERRIDE", raising=False)
    monkeypatch.setattr(onnxruntime, "InferenceSession", start_stand_in)
    monkeypatch.setattr(onnxruntime, "get_available_providers", list_providers)
    before = dict(os.environ)
    OnnxSession(model, f"tensorrt:cache={tmp_path}")(ROWS)
    assert seen == ["0", "0"]
    assert os.environ == before


def test_tensorrt_drops_its_profiles_if_it_rejects_an_inner_node(monkeypatch, tmp_path, caplog):
    model, tried = build_model(np.eye(2, dtype=np.float32)), []
    names = [providers.TENSORRT, providers.CUDA[0], providers.CPU]

    def start_stand_in(_content, _options, chosen, **_):
        tried.append(chosen)
        if "trt_profile_max_shapes" in chosen[0][1]:
            raise RuntimeError("Following input(s) has no associated shape profiles provided: a")
        return SimpleNamespace(run=lambda *_: [], disable_fallback=list, get_providers=names.copy)

    monkeypatch.setattr(onnxruntime, "InferenceSession", start_stand_in)
    monkeypatch.setattr(onnxruntime, "get_available_providers", names.copy)
    monkeypatch.setattr(onnxruntime, "preload_dlls", list)
    OnnxSession(model, f"tensorrt:cache={tmp_path},points=1")(ROWS)
    assert [[name for name, _ in chosen] for chosen in tried] == [names, names]
    assert "left some operators to CUDA" in caplog.text

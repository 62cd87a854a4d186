"""No GPU is used here: a stand-in session records what ONNX Runtime would be given."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pointwright as pw
from pointwright.learn.onnx.providers import import_onnxruntime
from pointwright.segment.model import fingerprint_model
from pointwright.segment.onnx import make_example
from tests.onnx_export.models import carton

onnxruntime = import_onnxruntime()

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
TENSORRT, CORE_ML = "TensorrtExecutionProvider", "CoreMLExecutionProvider"

WITHOUT_TORCH = """
import json, os, sys
sys.modules.update(torch=None, onnx=None, onnx_ir=None, onnxscript=None)
from pointwright.cli.app import main
codes = [main(arguments) for arguments in json.loads(sys.argv[1])]
print(codes, os.environ.get("ORT_DISABLE_TELEMETRY"))
"""


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """Every provider is installed. Those in `dropped` or `failing` do not start."""
    state, real = SimpleNamespace(started=[], dropped=[], failing=[]), onnxruntime.InferenceSession

    def session(content, options, providers, **others):
        names = [name for name, _ in providers]
        if set(names) & set(state.failing):
            raise RuntimeError("CUDA failure 100:\nno CUDA-capable device is detected")
        state.started.append(dict(providers))
        on_cpu = real(content, options, [CPU], **others)
        on_cpu.get_providers = lambda: [name for name in names if name not in state.dropped]
        return on_cpu

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(
        onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, CORE_ML, CPU]
    )
    monkeypatch.setattr(os, "environ", os.environ | {"XDG_CACHE_HOME": str(tmp_path)})
    return state


def profile(options, end):
    pairs = (entry.split(":") for entry in options[f"trt_profile_{end}_shapes"].split(","))
    return {name: [int(size) for size in shape.split("x")] for name, shape in pairs}


def test_commands_run_without_torch(swift, labeller, completer, yards, tmp_path):
    scan, view = yards / "0.ply", tmp_path / "view.ply"
    pw.write(carton(0)[0], view)
    commands = [
        ["segment", scan, "--model", labeller, "--out", "labelled.ply"],
        ["evaluate", "segment", yards, "--model", labeller],
        ["complete", view, "--model", completer, "--out", "whole.ply"],
        ["complete", scan, "--model", completer, "--out", "bushes.ply", "--max-objects=1",
         "--label=bush", "--classes", labeller],
        ["info", labeller],
        ["segment", scan, "--model", "aerial", "--out", "shipped.ply"],
        ["segment", scan, "--model", "aerial", "--out", "never.ply", "--device", "cuda"],
    ]  # fmt: skip
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, json.dumps(commands, default=str)],
        cwd=tmp_path,
        env={key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.endswith("[0, 0, 0, 0, 0, 0, 1] None\n"), done.stderr
    assert "`pointwright export`" in done.stderr.splitlines()[-1]
    wanted = pw.load_model(swift).segment(pw.read(scan)).labels
    assert (pw.read(tmp_path / "labelled.ply").labels == wanted).mean() >= 0.999


def test_a_worker_gets_the_model_by_pickle_and_starts_it_once(labeller, gpu):
    model = pw.load_model(labeller, "cpu")
    sent, gpu.started[:] = pickle.dumps(model), []
    assert {fingerprint_model(pickle.loads(sent)) for _ in range(3)} == {fingerprint_model(model)}
    assert len(gpu.started) == 1


def test_the_thread_pool_keeps_to_the_user_s_limit_and_rests_between_calls(labeller, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    options = pw.load_model(labeller, "cpu").predictor.run._session.get_session_options()
    assert options.intra_op_num_threads == 3
    assert options.get_session_config_entry("session.force_spinning_stop") == "1"


@pytest.mark.parametrize("device", ["cuda", "tensorrt", "mps"])
def test_a_missing_provider_is_an_error(run, labeller, yards, tmp_path, monkeypatch, device):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CPU])
    out = tmp_path / "out.ply"
    outcome = run("segment", yards / "0.ply", "--model", labeller, "--out", out, "--device", device)
    assert (outcome.code, outcome.stderr.count("\n")) == (1, 1)
    assert f"--device {device} was asked for" in outcome.stderr
    assert not out.exists()


@pytest.mark.parametrize("fault", ["dropped", "failing"])
@pytest.mark.parametrize(("device", "provider"), [("cuda", CUDA), ("tensorrt", TENSORRT)])
def test_a_provider_that_does_not_start_is_an_error(labeller, gpu, device, provider, fault):
    getattr(gpu, fault).append(provider)
    with pytest.raises(pw.PointwrightError, match=rf"^{provider} did not start[^\n]*$"):
        pw.load_model(labeller, device)


def test_auto_takes_cuda_without_tf32_and_says_when_it_cannot(labeller, gpu, caplog):
    pw.load_model(labeller)
    assert gpu.started[-1] == {CUDA: {"use_tf32": "0"}, CPU: {}}
    gpu.failing.append(CUDA)
    pw.load_model(labeller)
    assert gpu.started[-1] == {CPU: {}}
    assert "runs on the CPU" in caplog.text


def test_mps_is_core_ml_in_the_format_that_keeps_float32(labeller, gpu):
    pw.load_model(labeller, "mps")
    assert gpu.started[-1][CORE_ML]["ModelFormat"] == "MLProgram"


def test_tensorrt_gets_a_profile_a_workspace_and_a_cache(labeller, completer, gpu, tmp_path):
    pw.load_model(completer, f"tensorrt:workspace=1.5,cache={tmp_path / 'engines'}")
    assert list(gpu.started[-1]) == [TENSORRT, CUDA, CPU]
    options = gpu.started[-1][TENSORRT]
    assert [profile(options, end) for end in ("min", "opt", "max")] == [
        {"points": [count, 5], "view": [5], "image": [2304, 3], "context": [13]}
        for count in (64, 512, 4096)
    ]
    assert options["trt_max_workspace_size"] == str(3 << 29)
    assert options["trt_engine_cache_enable"] == "True"
    assert not {"trt_fp16_enable", "trt_int8_enable"} & set(options)
    pw.load_model(labeller, f"tensorrt:cache={tmp_path / 'engines'}")
    caches = {Path(one["trt_engine_cache_path"]) for one in (options, gpu.started[-1][TENSORRT])}
    assert caches == set((tmp_path / "engines").iterdir())
    assert len(caches) == 2


def test_a_tile_beyond_the_profile_gets_a_larger_engine(labeller, gpu):
    model = pw.load_model(labeller, "tensorrt:points=100")
    assert profile(gpu.started[-1][TENSORRT], "max")["neighbours_0"] == [100, 8]
    graph, before = make_example(model.spec, 300), len(gpu.started)
    np.testing.assert_array_equal(model.predictor(graph), model.predictor(graph))
    assert len(gpu.started) == before + 1
    least, usual, most = (profile(gpu.started[-1][TENSORRT], end) for end in ("min", "opt", "max"))
    assert most["xyz_0"][0] >= len(graph[0].xyz)
    assert all(
        least[name] <= usual[name] <= most[name] for name in model.predictor.run.model.shapes
    )


@pytest.mark.parametrize(
    "device", ["gpu", "cuda:points=5", "tensorrt:workspace=-1", "tensorrt:cache", "tensorrt:a=1"]
)
def test_a_mistyped_device_is_wrong_usage(labeller, device):
    with pytest.raises(pw.UsageError, match="`device="):
        pw.load_model(labeller, device)


def test_doctor_lists_the_providers(run, gpu):
    assert json.loads(run("doctor", "--json").stdout)["providers"] == [TENSORRT, CUDA, CORE_ML, CPU]

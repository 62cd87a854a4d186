import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh

import pointwright as pw
from pointwright.complete.metrics import ShapeScores
from pointwright.complete.networks import losses
from pointwright.complete.spec import CompleteSpec, PcnSettings
from pointwright.complete.task import CompleteTask
from pointwright.complete.training.sources import ScannedMesh
from pointwright.complete.training.task import CompleteTrainingTask
from pointwright.geometry.mesh import Mesh
from pointwright.geometry.voxels import voxelise
from pointwright.learn import devices
from pointwright.learn.run import build_starting_network
from pointwright.segment.inputs import count_columns
from pointwright.segment.networks.predictor import to_tensors
from pointwright.segment.networks.randla_settings import COMPACT, NfeSettings, RandlaSettings
from pointwright.tasks import read_model_source

NO_GPU = not (torch.cuda.is_available() or torch.backends.mps.is_available())


def village(side, count):
    """Ground with flat roofs over a quarter of it."""
    xyz = np.random.default_rng(0).random((count, 3)) * (side, side, 0.05)
    roofed = (xyz[:, :2] % 16 < 8).all(axis=1)
    xyz[roofed, 2] += 5
    return pw.PointCloud(xyz + 1, {"label": np.where(roofed, 6, 2)})


@pytest.fixture
def scan(tmp_path):
    pw.write(village(20, 3000), tmp_path / "village.ply")
    return tmp_path / "village.ply"


def test_every_network_trains_and_runs_on_another_device(scan, tmp_path):
    carton = trimesh.creation.box((0.3, 0.2, 0.1)).apply_translation((1.5, 0.4, -0.6))
    truth, faces = map(np.array, trimesh.sample.sample_surface(carton, 4000, seed=0))
    facing = (carton.face_normals[faces] * truth).sum(axis=1) < 0
    pw.write(pw.PointCloud(truth[facing]), tmp_path / "seen.ply")
    carton.export(tmp_path / "carton.stl")
    commands = [
        "segment village.ply --model aerial --out labelled.ply",
        "complete seen.ply --model objects --out whole.ply",
        *(
            f"train segment village.ply --network {name} --epochs 1 --out {name}"
            for name in ("swift", "randla", "randla-compact", "nfe")
        ),
        *(
            f"train complete carton.stl --network {name} --epochs 1 --batch 1 --out {name}"
            for name in ("anchor", "pcn")
        ),
    ]
    script = Path(__file__).with_name("simulated_gpu.py")
    arguments = [sys.executable, script, json.dumps([command.split() for command in commands])]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert min(json.loads(done.stdout)) > 100

    on_cpu = pw.load_model("aerial", "cpu").segment(pw.read(scan))
    assert np.mean(pw.read(tmp_path / "labelled.ply").labels == on_cpu.labels) >= 0.999
    whole = pw.load_model("objects", "cpu").complete(pw.read(tmp_path / "seen.ply"))
    scores = [
        ShapeScores.compare(one.xyz, truth) for one in (pw.read(tmp_path / "whole.ply"), whole)
    ]
    assert scores[0].cd_l1 == pytest.approx(scores[1].cd_l1, rel=0.005)
    assert len(pw.load_model(tmp_path / "nfe", "cpu").segment(pw.read(scan))) == 3000


@pytest.mark.skipif(NO_GPU, reason="there is no GPU")
def test_a_real_gpu_gives_the_labels_of_the_cpu():
    cloud, gpu = village(100, 100_000), "cuda" if torch.cuda.is_available() else "mps"
    one, other = (pw.load_model("aerial", name).segment(cloud).labels for name in ("cpu", gpu))
    assert np.mean(one == other) >= 0.999


@pytest.mark.parametrize("settings", [None, RandlaSettings(), COMPACT, NfeSettings()])
def test_mixed_precision_keeps_the_labels_far_from_the_centre_of_a_tile(settings):
    model = pw.load_model("aerial", "cpu")
    spec, network = model.spec, read_model_source(model).build_network().eval()
    if settings is not None:
        spec = spec.model_copy(update={"network": settings})
        network = spec.build_network().eval()
    xyz = village(16, 1000).xyz
    xyz = np.concatenate([xyz, xyz + np.array([400, 400, 0])])
    features = np.zeros((len(xyz), count_columns(spec.inputs)), np.float32)
    voxels, _ = voxelise(xyz, features, np.full(3, spec.voxel))
    levels = to_tensors(spec.graph(voxels, np.random.default_rng(0)))
    exact = network(levels)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = network(levels)
    mixed.sum().backward()
    assert mixed.dtype == torch.bfloat16
    assert (mixed - exact).norm() < 0.03 * exact.norm()


@pytest.mark.parametrize("small_pcn", [False, True])
def test_mixed_precision_keeps_the_loss_of_a_completion(small_pcn, monkeypatch):
    model = pw.load_model("objects", "cpu")
    spec, network = model.spec, read_model_source(model).build_network().eval()
    if small_pcn:
        widths = dict.fromkeys(["first", "second", "coarse", "folding"], (16, 16))
        spec = CompleteSpec(network=PcnSettings(**widths))
        network = build_starting_network(CompleteTask(), spec, seed=0)
    box = trimesh.creation.box((0.3, 0.2, 0.1))
    mesh = Mesh.from_triangles(box.vertices, box.faces)
    task = CompleteTrainingTask([ScannedMesh(mesh)], [], spec, 2)

    def loss():
        torch.manual_seed(0)
        return task.run_batch(network, np.random.default_rng(0)).loss

    monkeypatch.setattr(losses, "mixed_precision", lambda *_: torch.autocast("cpu", enabled=False))
    exact = loss()
    monkeypatch.setattr(losses, "mixed_precision", lambda *_: torch.autocast("cpu", torch.bfloat16))
    mixed = loss()
    mixed.backward()
    assert mixed != exact
    assert mixed.item() == pytest.approx(exact.item(), rel=0.02)


@pytest.mark.skipif(not NO_GPU, reason="there is a GPU")
@pytest.mark.parametrize(("device", "code"), [("cuda", 1), ("mps", 1), ("quantum", 2)])
@pytest.mark.parametrize("command", ["segment {} --model aerial", "train segment {}"])
def test_a_missing_device_gets_one_line_and_no_result(run, scan, command, device, code):
    out = scan.with_name("out")
    words = [word.format(scan) for word in command.split()]
    done = run(*words, "--out", out, "--device", device)
    assert (done.code, done.stderr.count("\n")) == (code, 1)
    assert device in done.stderr
    assert not out.exists()


def test_auto_takes_cuda_and_the_processes_of_torchrun_take_turns(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert devices.pick_device("auto") == torch.device("cuda", 0)
    assert devices.pick_device("cpu") == torch.device("cpu")
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert devices.pick_device("cuda") == torch.device("cuda", 1)


def test_a_worker_picks_its_own_device(monkeypatch):
    sent = pickle.dumps(pw.load_model("aerial"))
    monkeypatch.setattr(devices, "pick_device", {"auto": torch.device("meta")}.get)
    assert pickle.loads(sent).predictor.device.type == "meta"


def test_a_device_for_a_model_that_is_already_open_is_refused_and_not_passed_over(scan):
    with pytest.raises(pw.UsageError, match="load_model"):
        pw.evaluate_segment(scan, pw.load_model("aerial", "cpu"), device="cuda")


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory."),
        RuntimeError("MPS backend out of memory (MPS allocated: 8.9 GB, max allowed: 9.07 GB)."),
    ],
)
def test_a_full_gpu_gets_one_line(run, scan, monkeypatch, error):
    def full(*_):
        raise error

    monkeypatch.setattr("pointwright.learn.array_predictor.means_cpu", lambda _: False)
    monkeypatch.setattr("pointwright.segment.networks.swift.Swift.forward", full)
    done = run("segment", scan, "--model", "aerial", "--out", scan.with_name("out.ply"))
    assert done.code == 1
    assert done.stderr == "Error: the GPU has too little free memory; try --device cpu\n"

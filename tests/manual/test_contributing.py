"""The modules that CONTRIBUTING.md has the reader write."""

import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch

import pointwright as pw
from pointwright.geometry.voxels import voxelise
from pointwright.io.formats import FORMATS, FileFormat
from pointwright.segment.networks.predictor import to_tensors
from pointwright.segment.networks.swift_settings import build_swift_graph
from tests.manual.pages import ROOT, blocks

XYZ = np.random.default_rng(0).uniform(0, 9, (300, 3))


@pytest.fixture
def added(monkeypatch):
    modules = {}
    for block in blocks(ROOT / "CONTRIBUTING.md"):
        if block.title:
            path = Path(block.title).with_suffix("")
            module = modules[path.name] = ModuleType(".".join(path.parts[1:]))
            monkeypatch.setitem(sys.modules, module.__name__, module)
            exec(block.code, vars(module))
    return modules


@pytest.mark.usefixtures("added")
def test_the_new_format_reads_what_it_wrote(monkeypatch, tmp_path):
    monkeypatch.setitem(FORMATS, ".f64", FileFormat("doubles"))
    pw.write(pw.PointCloud(XYZ), tmp_path / "a.f64")
    assert (tmp_path / "a.f64").read_bytes() == XYZ.tobytes()
    assert np.array_equal(pw.read(tmp_path / "a.f64").xyz, XYZ)


def test_every_weight_of_the_new_network_learns_from_a_scan(added):
    settings = added["plain_settings"].PlainSettings()
    network = settings.build(0, 2)
    voxels, _ = voxelise(XYZ, np.empty((len(XYZ), 0), np.float32), np.ones(3))
    logits = network(to_tensors(build_swift_graph(voxels, settings)))
    torch.nn.functional.cross_entropy(
        logits, torch.from_numpy(voxels.xyz[:, 2] > 4).long()
    ).backward()
    assert all(weight.grad.any() for weight in network.parameters())

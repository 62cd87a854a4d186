"""The time to complete an object and a scene, and our PCN against a plain one."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.plain_pcn import run_plain_pcn
from benchmarks.table import Row
from benchmarks.timing import time_median


def run(bench: Bench) -> Iterator[Row]:
    model, scan = pw.load_model("objects"), bench.list_scans("objects/pairs/partial")[0]
    cloud = pw.read(scan)
    for copies in (1, 10, 500):
        noise = np.random.default_rng(0).normal(
            0, 5e-4 if copies > 1 else 0, (copies, len(cloud), 3)
        )
        dense = pw.PointCloud((cloud.xyz + noise).reshape(-1, 3))
        taken = time_median(model.complete, dense, runs=5 if copies > 10 else 30, warm=3)
        yield Row(f"one object of {len(dense):,} points", "ms", 1000 * taken)

    sweep = pw.read(bench.list_scans("street/test")[0])
    note = f"{len(sweep):,} points, {len(model.complete_scene(sweep).objects)} objects"
    yield Row(
        "a street scene",
        "s",
        time_median(model.complete_scene, sweep, runs=1, warm=0),
        note=note,
    )
    command = [sys.executable, "-m", "pointwright", "complete", scan, "--model", "objects", "--out"]
    process = partial(subprocess.run, check=True, capture_output=True)
    taken = time_median(process, [*command, bench.scratch / "whole.ply"], runs=1, warm=0)
    yield Row("the command, one object", "s", taken)
    yield from _time_pcn(bench, cloud)


def _time_pcn(bench: Bench, cloud: pw.PointCloud) -> Iterator[Row]:
    path = bench.scratch / "pcn.safetensors"
    if not path.exists():
        pw.train_complete(bench.data / "objects" / "train", path, network="pcn", minutes=0.75)
    network = pw.load_model(path).predictor.network
    xyz = (cloud.xyz - cloud.xyz.mean(axis=0)) / np.linalg.norm(np.ptp(cloud.xyz, axis=0))
    points = torch.tensor(xyz[None], dtype=torch.float32)
    with torch.no_grad():
        plain = time_median(run_plain_pcn, network, points, runs=5, warm=1)
        for name in ("pcn, trained weights", "pcn, worst weights"):
            ours = time_median(network, points, None, runs=5, warm=1)
            note = f"{len(cloud):,} points; the peer is plain PyTorch"
            yield Row(name, "ms", 1000 * ours, 1000 * plain, note)
            # Without the code's share, nearly every folding channel switches within a shape.
            network.fold.weight[:, 5:] = network.fold.bias[:] = 0

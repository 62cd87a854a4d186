"""A whole scan, from arrays in memory to a label for each point."""

import statistics
from collections.abc import Iterator
from typing import Any

import pointwright as pw
from benchmarks.bench import GRIDS, Bench
from benchmarks.table import Row
from benchmarks.timing import time_median


def run(bench: Bench) -> Iterator[Row]:
    for name, grid in GRIDS.items():
        model = pw.load_model(name)
        clouds = [pw.read(path) for path in bench.list_scans(f"{name}/test")[: bench.scans]]
        files = [bench.peer.save(f"{name}-{n}", cloud) for n, cloud in enumerate(clouds)]
        peer = bench.peer.run(
            "time_scans", files=files, classes=len(model.classes.names), grid=grid
        )
        bench.peer_batch_sizes[name] = peer["batch_size"]
        rate = statistics.median(
            len(cloud) / time_median(_label, model, cloud, runs=9, warm=2) for cloud in clouds
        )
        note = f"{len(clouds)} scans; peer's batch size {peer['batch_size']}"
        yield Row(name, "points/s", rate, peer["rate"], note)


def _label(model: Any, cloud: pw.PointCloud) -> object:
    return model.segment(pw.PointCloud(cloud.xyz, cloud.fields)).labels

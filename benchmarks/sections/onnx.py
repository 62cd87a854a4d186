"""ONNX Runtime beside PyTorch with our kernels, on the CPU. The peer column is the latter."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pointwright as pw
from benchmarks.bench import GRIDS, Bench
from benchmarks.process import measure_segment_command
from benchmarks.table import Row
from pointwright.learn.comparison import time_interleaved


def run(bench: Bench) -> Iterator[Row]:
    for name in GRIDS:
        source, scan = bench.get_model(name), bench.list_scans(f"{name}/test")[0]
        exported, cloud = _export(bench, source, name), pw.read(scan)
        labellers = [_load_on_cpu(model).segment for model in (exported, source)]
        times = time_interleaved(labellers, [[pw.PointCloud(cloud.xyz, cloud.fields)]], seconds=2)
        yield Row(f"a whole {name} scan", "ms", *times, note=f"{len(cloud):,} points")
        out = bench.scratch / "labelled.ply"
        ours, tuned = (
            measure_segment_command(scan, str(model), out) for model in (exported, source)
        )
        yield Row(f"the command, {name}", "s", ours.seconds, tuned.seconds)
        yield Row(f"its memory, {name}", "MB", ours.peak_bytes / 1e6, tuned.peak_bytes / 1e6)

    exported = _export(bench, "objects", "objects")
    views = [[pw.read(path)] for path in bench.list_scans("objects/pairs/partial")[::6]]
    completers = [_load_on_cpu(model).complete for model in (exported, "objects")]
    yield Row("one object, all steps", "ms", *time_interleaved(completers, views, seconds=2))


def _export(bench: Bench, source: str, name: str) -> Path:
    return pw.export(source, bench.scratch / f"{name}.onnx", device="cpu", overwrite=True).path


def _load_on_cpu(model: str | Path) -> Any:
    return pw.load_model(model, "cpu")

"""ONNX Runtime and PyTorch on the CPU. The peer column is the model on arrays, without either."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pointwright as pw
from benchmarks.bench import GRIDS, Bench
from benchmarks.process import measure_segment_command
from benchmarks.table import Row
from pointwright.learn.comparison import time_interleaved
from pointwright.tasks import read_model_source


def run(bench: Bench) -> Iterator[Row]:
    for name in GRIDS:
        scan = bench.list_scans(f"{name}/test")[0]
        exported, cloud = _export(bench, name), pw.read(scan)
        labellers = [model.segment for model in _load_three_ways(name, exported)]
        calls = [[pw.PointCloud(cloud.xyz, cloud.fields)]]
        yield from _time_three_ways(f"{name}, {len(cloud):,} points", labellers, calls)
        out = bench.scratch / "labelled.ply"
        ours, tuned = (measure_segment_command(scan, str(model), out) for model in (exported, name))
        yield Row(f"the command, {name}", "s", ours.seconds, tuned.seconds)
        yield Row(f"its memory, {name}", "MB", ours.peak_bytes / 1e6, tuned.peak_bytes / 1e6)

    exported = _export(bench, "objects")
    views = [[pw.read(path)] for path in bench.list_scans("objects/pairs/partial")[::6]]
    completers = [model.complete for model in _load_three_ways("objects", exported)]
    yield from _time_three_ways("one object, all steps", completers, views)


def _export(bench: Bench, name: str) -> Path:
    return pw.export(name, bench.scratch / f"{name}.onnx", device="cpu", overwrite=True).path


def _load_three_ways(name: str, exported: Path) -> list[Any]:
    """Return a shipped model in ONNX Runtime, in PyTorch, and on arrays."""
    source = read_model_source(name)
    in_torch = source.task.wrap_network(source.spec, source.build_network(), "cpu")
    return [pw.load_model(exported, "cpu"), in_torch, pw.load_model(name, "cpu")]


def _time_three_ways(title: str, works: list[Any], calls: list[Any]) -> Iterator[Row]:
    *others, own = time_interleaved(works, calls, seconds=3)
    for name, taken in zip(["ONNX Runtime", "PyTorch"], others, strict=True):
        yield Row(f"{title}, {name}", "ms", taken, own)

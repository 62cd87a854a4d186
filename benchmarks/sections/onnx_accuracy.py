"""What each precision scores on test data, when calibrated on training data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import pointwright as pw
from benchmarks.bench import GRIDS, Bench
from benchmarks.table import Row
from pointwright.learn.onnx.runtime import CALIBRATED_PRECISIONS, PRECISIONS


def run(bench: Bench) -> Iterator[Row]:
    for name in GRIDS:
        source, test = bench.get_model(name), bench.data / name / "test"
        clouds = [pw.read(path) for path in bench.list_scans(f"{name}/test")]
        wanted = _predict_labels(source, clouds)
        yield Row(f"{name}, PyTorch", "mIoU", pw.evaluate_segment(test, source).scores.miou)
        for precision, done in _export_each_precision(bench, source, name):
            alike = (_predict_labels(done.path, clouds) == wanted).mean()
            note = f"{alike:.4%} of labels as in PyTorch; {_describe_size_and_time(done)}"
            score = pw.evaluate_segment(test, done.path).scores.miou
            yield Row(f"{name}, {precision}", "mIoU", score, note=note)

    def measure_distance(model: Any) -> float:
        return pw.evaluate_complete(bench.data / "objects" / "pairs", model).scores.completed.cd_l1

    yield Row("objects, PyTorch", "CD-L1", measure_distance("objects"))
    for precision, done in _export_each_precision(bench, "objects", "objects"):
        yield Row(
            f"objects, {precision}",
            "CD-L1",
            measure_distance(done.path),
            note=_describe_size_and_time(done),
        )


def _export_each_precision(bench: Bench, source: str, name: str) -> Iterator[tuple[str, Any]]:
    for precision in PRECISIONS:
        data = bench.data / name / "train" if precision in CALIBRATED_PRECISIONS else None
        out = bench.scratch / "m.onnx"
        yield precision, pw.export(source, out, precision=precision, data=data, overwrite=True)


def _predict_labels(model: Any, clouds: list[pw.PointCloud]) -> np.ndarray:
    loaded: Any = pw.load_model(model)
    return np.concatenate([loaded.segment(cloud, relabel_all=True).labels for cloud in clouds])


def _describe_size_and_time(done: Any) -> str:
    size = f"{done.file_bytes / 1e6:.2f} MB"
    if done.comparison is None:
        return size
    change = done.comparison.after.network_ms / done.comparison.before.network_ms - 1
    return f"{size}; network time {change:+.0%} of fp32's"

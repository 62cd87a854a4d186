"""The published networks, each trained from nothing on its own kind of data, and then scored."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.sections.ablation import simulate_sweeps
from benchmarks.table import Row
from shipped.objects.meshes import write_meshes


def run(bench: Bench) -> Iterator[Row]:
    for name in bench.runs or RUNS:
        yield RUNS[name](bench, bench.scratch / f"{name}.safetensors")


def _run_street(bench: Bench, model: Path) -> Row:
    note = _train(bench.train_street, model, network="randla", epochs=bench.epochs or 100)
    scores = pw.evaluate_segment(bench.data / "street" / "test", model).scores
    return Row("randla, street scans", "mIoU", scores.miou, note=note)


def _run_faces(network: str, epochs: int, bench: Bench, model: Path) -> Row:
    folder = bench.scratch / "sweeps"
    if not folder.exists():
        simulate_sweeps(folder)
    note = _train(
        pw.train_segment,
        folder / "train",
        model,
        classes=folder / "faces" / "classes.yaml",
        network=network,
        recipe="longwall",
        batch=2,
        voxel=pw.info("supports").voxel,
        epochs=bench.epochs or epochs,
        seed=bench.seed,
    )
    scores = pw.evaluate_segment(folder / "test", model).scores
    shipped = pw.evaluate_segment(folder / "test", "supports").scores
    note += f"; mAcc {scores.macc:.1f}; the shipped model has {shipped.miou:.1f} mIoU"
    return Row(f"{network}, simulated sweeps", "mIoU", scores.miou, note=note)


def _run_pcn(bench: Bench, model: Path) -> Row:
    folder, objects = bench.scratch / "meshes", bench.data / "objects"
    write_meshes([objects / "train", objects / "more"], folder, hundreds=4, large=False)
    options = {"network": "pcn", "batch": 16, "epochs": bench.epochs or 100, "seed": bench.seed}
    note = _train(pw.train_complete, folder / "train", model, val=folder / "val", **options)
    scores = pw.evaluate_complete(objects / "pairs", model).scores.completed
    return Row(
        "pcn, simulated views", "CD-L1", scores.cd_l1, note=f"{note}; F {scores.f_score:.2f}"
    )


def _train(train: Callable, *arguments, **options) -> str:
    """Train, and return a note of how long that took."""
    started = time.process_time()
    trained = train(*arguments, **options)
    return f"{trained.steps:,} steps in {(time.process_time() - started) / 60:.0f} core minutes"


# On the sweeps, `randla` gets the time of 70 epochs of `nfe`.
RUNS = {
    "randla-street": _run_street,
    "nfe-faces": partial(_run_faces, "nfe", 140),
    "randla-faces": partial(_run_faces, "randla", 36),
    "pcn": _run_pcn,
}

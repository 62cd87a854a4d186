"""Models pruned with the defaults: their size, their speed and their score on the test sets."""

from collections.abc import Iterator

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row

MODELS = ("objects", "aerial", "supports", "street")
FACES = 12
FIRST_SEED = 4_000_000
"""The shipped model was trained, validated and scored on other seeds."""


def run(bench: Bench) -> Iterator[Row]:
    for name in MODELS:
        yield from prune_one(bench, name)


def prune_one(bench: Bench, name: str) -> Iterator[Row]:
    model = bench.get_model(name) if name == "street" else name
    data, test = bench.data / name / "train", bench.data / name / "test"
    if name == "objects":
        test = bench.data / "objects" / "pairs"
    elif name == "supports":
        data, test = bench.scratch / "faces to prune on", bench.data / "faces"
        pw.simulate_face(data, seed=FIRST_SEED, faces=FACES)
    done = pw.prune(model, data, bench.scratch / f"pruned-{name}.safetensors", seed=bench.seed)

    before, after = done.before, done.after
    note = f"of {before.file_bytes / 1e6:.2f}; {done.steps} steps in {done.seconds:.0f} s"
    yield Row(f"{name}, pruned file", "MB", after.file_bytes / 1e6, note=note)
    note = "the peer is the original"
    yield Row(f"{name}, pruned network", "ms", after.network_ms, before.network_ms, note)
    if name == "objects":
        old, new = (
            pw.evaluate_complete(test, m).scores.completed.cd_l1 for m in (model, done.model)
        )
    else:
        old, new = (pw.evaluate_segment(test, m).scores.miou for m in (model, done.model))
    note = f"{new:.2f} from {old:.2f}; on validation, {after.score:.2f} from {before.score:.2f}"
    yield Row(f"{name}, pruned, on the test set", done.score_name, new, note=note)

"""Makes `files/` with the releases themselves, so it calls their internals and not today's.

    PYTHONPATH=CHECKOUT_OF_1f10601/src python -m tests.released.make_files 0.1.0
    PYTHONPATH=CHECKOUT_OF_82ba9bf/src python -m tests.released.make_files 0.2.0

Stored files are never made again. A later release adds its own.
"""

import contextlib
import io
import json
import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np

import pointwright as pw
from tests.released import inputs
from tests.released.commands import COMMANDS, key_paths
from tests.released.inputs import FILES


def internal(module, name):
    return getattr(import_module(f"pointwright.{module}"), name)


def keep_results(**arrays):
    path = FILES / "results.npz"
    earlier = dict(np.load(path)) if path.exists() else {}
    np.savez_compressed(path, **earlier | {k: np.float32(v) for k, v in arrays.items()})


def make_first_models():
    """Train a tiny network of each task."""
    stage = internal("segment.swift_graph", "Stage")
    stages = tuple(stage(width=16, neighbours=8, hidden=(hidden,)) for hidden in (0, 32))
    swift = internal("segment.swift_graph", "SwiftSettings")(stages=stages, summed=16, head=16)
    with mock.patch("pointwright.segment.training.options.SwiftSettings", return_value=swift):
        pw.train_segment("yard.npy", "segment-1.safetensors", epochs=10)
    widths = {"patch": (8, 8), "seed": 8, "heads": 1, "seed_blocks": (16,), "code": 8, "group": 8}
    anchor = internal("complete.spec", "AnchorSettings")(
        **widths, group_blocks=(16,), growth=(8, 8), judge=8
    )
    with mock.patch("pointwright.complete.training.options.AnchorSettings", return_value=anchor):
        pw.train_complete("pairs", "complete-1.safetensors", epochs=4, batch=2)
    store("segment-1.safetensors", "complete-1.safetensors")


def store(*names):
    for name in names:
        shutil.copy(name, FILES)
        keep_results(**{name: inputs.predict(name)})


def make_checkpoint(task):
    """Interrupt a run after its sixth step, and keep what the resumed run comes to."""
    step = internal("learn.loop", "_step")

    def dying(state, *others):
        if state.history.steps == 6:
            raise KeyboardInterrupt
        return step(state, *others)

    with mock.patch("pointwright.learn.loop._step", dying), contextlib.suppress(KeyboardInterrupt):
        inputs.train(task, f"{task}.safetensors")
    shutil.copy(f"{task}.checkpoint", FILES)
    resumed = inputs.train(task, f"{task}.safetensors", resume=True)
    keep_results(**{f"{task}.checkpoint": inputs.predict(resumed.model)})


def make_second_files():
    first = FILES / "segment-1.safetensors"
    pw.prune(first, "yard.npy", "segment-2.safetensors", keep=0.85, epochs=2)
    pw.export(first, "segment.onnx")
    store("segment-2.safetensors", "segment.onnx")
    make_checkpoint("segment")
    make_checkpoint("complete")
    inputs.write_face()
    pw.measure("face/face.laz", "face/support.yaml", "monday")
    shutil.copy("monday/supports.csv", FILES)
    keys = {}
    for name, words in COMMANDS.items():
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            internal("cli.app", "main")([*words, "--json"])
        keys[name] = " ".join(sorted(key_paths(json.loads(printed.getvalue()))))
    Path(FILES, "json_keys.json").write_text(json.dumps(keys, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        inputs.write_training_data()
        {"0.1.0": make_first_models, "0.2.0": make_second_files}[sys.argv[1]]()

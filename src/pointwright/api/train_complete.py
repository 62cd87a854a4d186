"""Training a model that completes shapes."""

import hashlib
import logging
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from pointwright.api.each import each_scan
from pointwright.api.runs import Run
from pointwright.complete.meshes import read_mesh
from pointwright.complete.pairs import find_examples, holds_pairs, split_of
from pointwright.complete.spec import read_complete_spec
from pointwright.complete.training.options import DEFAULT_MINUTES, OPTIMISATION, Options
from pointwright.complete.training.sources import ScannedMesh, Source
from pointwright.complete.training.stored import StoredPair
from pointwright.errors import DataError, UsageError
from pointwright.extras import require
from pointwright.io.formats import StrPath
from pointwright.learn.history import Budget
from pointwright.learn.model_file import locate

log = logging.getLogger("pointwright")

_MOST_HELD_OUT = 32


@dataclass(frozen=True)
class CompletionTraining:
    model: Path
    curves: Path
    validation_f_score: float  # Of the weights that were kept, from 0 to 1.
    epochs: float
    steps: int
    seconds: float
    views_per_second: float  # With scanning and preparation included.
    failed: dict[Path, str]  # Files that could not be used, with the reason for each.


def train_complete(
    data: StrPath,
    out: StrPath,
    *,
    network: str | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    val: StrPath | None = None,
    init: StrPath | None = None,
    resume: bool = False,
    seed: int = 0,
    batch: int = 8,
    pooling: str | None = None,
    without: Sequence[str] = (),
    credit: str | None = None,
    device: str = "auto",
) -> CompletionTraining:
    """Train on meshes or on pairs, and write the best model to `out`.

    Args:
        data: a folder of meshes, one with `partial` and `complete`, or the PCN benchmark.
        network: anchor (the default) or pcn.
        minutes: the time that this call may take, preparation included.
        epochs: passes over the meshes or pairs. With `minutes` too, whichever ends first.
        val: meshes or pairs to validate on. Without them, a tenth of the shapes is held out.
        init: a model to fine-tune.
        resume: go on from the checkpoint that an interrupted run left beside `out`.
        batch: views in a step.
        pooling: attention (the default) or max.
        without: parts of anchor to leave out: box, refinement, intensity or frames.
        credit: a line on the data's source, which the model file keeps.
        device: as for `load_model`.
    """
    started = time.monotonic()
    options = Options.checked(
        network=network, minutes=minutes, epochs=epochs, seed=seed, batch=batch, pooling=pooling,
        without=without,
    )  # fmt: skip
    require("torch")
    from pointwright.learn.devices import pick_device

    place = pick_device(device)
    folder = split_of(Path(data), "train")
    if val is None and folder != Path(data) and holds_pairs(Path(data, "val")):
        val = Path(data, "val")
    base, weights = (None, None) if init is None else read_complete_spec(locate(init))
    spec = options.spec(base, scanned=not holds_pairs(folder))
    shapes, lone = find_examples(folder)
    held, lone_held = ({}, {}) if val is None else find_examples(Path(val))
    files = {**shapes, **held}
    inputs = [*files, *files.values(), *([locate(init)] if init else [])]
    run = Run.checked(Path(out), inputs, resume)

    scanned = cache(lambda path: ScannedMesh(read_mesh(path)))

    def source(path: Path) -> Source:
        return scanned(path.resolve()) if files[path] == path else StoredPair(path, files[path])

    sources, _, failed = each_scan("Preparing", list(files), source)
    usable = {path: shape for path, shape in shapes.items() if path in sources}
    training, validation = _split(usable, [path for path in held if path in sources], val, data)
    log.info(f"Training {spec.network.network} on {len(training):,} shapes or pairs.")

    from pointwright.complete.training.task import CompleteTask, starting_network
    from pointwright.learn.checkpoint import RunState

    taught, judged = ([sources[path] for path in part] for part in (training, validation))
    task = CompleteTask(taught, judged, spec, batch)
    recipe = OPTIMISATION[spec.network.network]
    identity = {"data": _stamp(list(sources)), "seed": seed, "batch": batch}
    state = RunState(
        starting_network(spec, seed, weights).to(place),
        recipe,
        {**identity, **spec.model_dump(mode="json")},
    )
    allowed = DEFAULT_MINUTES if minutes is None and epochs is None else minutes
    run.train(state, task, recipe, Budget(epochs, allowed and 60 * allowed, started), seed)

    history = state.history
    record = {
        **options.model_dump(include={"seed", "minutes", "batch"}),
        "shapes": len({files[path].resolve() for path in training}),
        "validation_f_score": round(history.best.score / 100, 3),
        "init": init and Path(init).name,
        "credit": credit,
    }
    run.finish(state, task, spec.model_dump(), record)
    return CompletionTraining(
        run.model, run.curves, history.best.score / 100, history.rounds[-1].epoch, history.steps,
        time.monotonic() - started, history.voxels / spec.points / (history.step_seconds or 1),
        {**lone, **lone_held, **failed},
    )  # fmt: skip


def _split(
    shapes: dict[Path, Path], held: list[Path], val: StrPath | None, data: StrPath
) -> tuple[list[Path], list[Path]]:
    """The examples to train and to validate on. No shape is in both, unless it is the only one."""
    if not shapes or (val is not None and not held):
        raise DataError(f"{val if shapes else data} holds no mesh or pair that can be used")
    if held:
        taken = {path.resolve() for path in held}
        training = [path for path in shapes if path.resolve() not in taken]
        if not training:
            raise UsageError("--val takes every shape, and leaves none to train on")
        return training, held
    groups = {path: str(shape.resolve().with_suffix("")) for path, shape in shapes.items()}
    # Pairs such as mug-0 and mug-1 are views of one thing.
    things = {path: re.sub(r"[-_]\d+$", "", name) for path, name in groups.items()}
    if len(set(things.values())) >= 5 and any(path != shape for path, shape in shapes.items()):
        groups = things
    names = np.random.default_rng(0).permutation(sorted(set(groups.values()))).tolist()
    if len(names) < 5:
        log.warning("With so few shapes none is held out, so validation is on new views of them.")
        return list(shapes), list(shapes)
    chosen = set(names[: min(max(len(names) // 10, 1), _MOST_HELD_OUT)])
    return [p for p in shapes if groups[p] not in chosen], [
        p for p in shapes if groups[p] in chosen
    ]


def _stamp(files: list[Path]) -> str:
    """What a resumed run's data must share with that of the one that was interrupted."""
    listing = "".join(f"{file.name} {file.stat().st_size}\n" for file in files)
    return hashlib.sha256(listing.encode(errors="replace")).hexdigest()

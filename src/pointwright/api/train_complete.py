"""Training a model that completes shapes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from pointwright.complete.spec import CompleteSpec
from pointwright.complete.training.dataset import TrainingShapes
from pointwright.complete.training.options import BATCH, CompleteTrainingOptions
from pointwright.io.formats import StrPath
from pointwright.learn.run import TrainingRun
from pointwright.options import validate_options
from pointwright.runtime.guards import guard_kernels
from pointwright.tasks import Model, ModelSource

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class CompleteTrainingResult:
    model: Path
    curves: Path
    validation_f_score: float  # Of the weights that were kept, from 0 to 1.
    epochs: float
    steps: int
    seconds: float
    views_per_second: float  # With scanning and preparation included.
    failed: dict[Path, str]  # Files that could not be used, with the reason for each.


@guard_kernels
def train_complete(
    data: StrPath,
    out: StrPath,
    *,
    network: str | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    val: StrPath | None = None,
    init: StrPath | Model | None = None,
    resume: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    batch: int = BATCH,
    pooling: str | None = None,
    without: Sequence[str] = (),
    credit: str | None = None,
    device: str = "auto",
) -> CompleteTrainingResult:
    """Train on meshes or on pairs, and write the best model to `out`.

    Args:
        data: a folder of meshes, one with `partial` and `complete`, or the PCN benchmark.
        network: anchor (the default) or pcn.
        minutes: the time that this call may take, preparation included.
        epochs: passes over the meshes or pairs. With `minutes` too, whichever ends first.
        val: meshes or pairs to validate on. Without them, a tenth of the shapes is held out.
        init: a model to fine-tune.
        resume: go on from the checkpoint that an interrupted run left beside `out`.
        overwrite: replace the model and its curves if they exist.
        batch: views in a step.
        pooling: attention (the default) or max.
        without: parts of anchor to leave out: box, refinement, intensity or frames.
        credit: a line on the data's source, which the model file keeps.
        device: as for `load_model`.
    """
    options = validate_options(CompleteTrainingOptions,
        network=network, minutes=minutes, epochs=epochs, seed=seed, batch=batch, pooling=pooling,
        without=without, resume=resume, overwrite=overwrite, device=device,
    )  # fmt: skip
    base = None if init is None else ModelSource.open(init, "complete")
    found = TrainingShapes(data, val)
    spec = options.spec(cast(CompleteSpec | None, base and base.spec), scanned=found.are_meshes)
    run = TrainingRun.checked(out, [*found.files, base.path if base else None], options)

    from pointwright.complete.training.task import CompleteTrainingTask, starting_network

    shapes = found.prepare()
    task = CompleteTrainingTask(shapes.training, shapes.validation, spec, batch)
    log.info(f"Training {spec.network.network} on {len(shapes.training):,} shapes or pairs.")

    identity = {"data": shapes.stamp, "batch": batch, **spec.model_dump(mode="json")}
    state = run.train(starting_network(spec, seed, base.weights if base else None), task, identity)
    start = Path(init).name if isinstance(init, str) else base and base.name
    run.finish(state, task, spec, shapes=shapes.shapes, init=start, credit=credit)

    history = state.history
    return CompleteTrainingResult(
        run.model, run.curves, history.best.score / 100, history.epochs, history.steps,
        run.seconds, history.rate(history.voxels / spec.points), shapes.failed,
    )  # fmt: skip

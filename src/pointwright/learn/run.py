"""One run of training, whatever the task: its options, its files, resuming, and its record.

PyTorch is imported only once the options and the output files have been checked.
"""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field

import pointwright
from pointwright.errors import DataError, FileError, UsageError
from pointwright.extras import require_extra
from pointwright.io.atomic import atomic_write_all, refuse_existing
from pointwright.io.formats import StrPath, can_write, check_output_path
from pointwright.io.outputs import check_outputs
from pointwright.learn.model_file import ONNX_SUFFIX, SUFFIX, read_model, write_model
from pointwright.learn.schedule import Budget, History
from pointwright.learn.task import (
    Dataset,
    ModelSource,
    SpecT,
    Task,
    TrainingPlan,
    TrainingT,
)
from pointwright.runtime.threads import get_world_size

if TYPE_CHECKING:
    import torch
    from torch import nn

    from pointwright.learn.checkpoint import RunState

log = logging.getLogger("pointwright")

DEFAULT_MINUTES = 5

DrawCurves = Callable[[History, str, Path], None]
"""Draws a run's history, with the name of its score, into a picture file."""

# How a refusal to resume names the entries of a run's identity. The others are keywords.
_NAME_OF_ENTRY = {
    "data": "the data",
    "task": "the task",
    "model": "the model to prune",
    "network": "the network",
    "points": "the network",
    "channels": "the pruned widths",
    "inputs": "the input fields",
    "patch": "the size of the crops",
    "cube": "the size of the crops",
    "classes files": "the ids in the classes files",
    "shipped start": "the model to start from",
    "scans to validate on": "`val=`",
    "number of processes": "the number of processes",
}
# An entry that an older checkpoint lacks is not compared. These tell training from pruning.
_REQUIRED_ENTRIES = ("task", "model")


class RunOptions(BaseModel, frozen=True, allow_inf_nan=False):
    """The length, seed and device of a training run. Each task adds its own options."""

    minutes: Annotated[float, Field(gt=0)] | None
    epochs: Annotated[int, Field(gt=0)] | None
    seed: int = Field(ge=0)
    resume: bool
    overwrite: bool = False
    device: str
    started: float = Field(default_factory=time.monotonic)

    def make_budget(self, usual_epochs: float | None) -> Budget:
        """Return the length that was asked for, or else the usual epochs, or `DEFAULT_MINUTES`."""
        if self.minutes is None and self.epochs is None:
            seconds = None if usual_epochs else 60 * DEFAULT_MINUTES
            return Budget(usual_epochs, seconds, self.started)
        return Budget(self.epochs, self.minutes and 60 * self.minutes, self.started)


@dataclass(frozen=True, kw_only=True)
class TrainingRun:
    """The files and the device of a run that is allowed to start.

    Attributes:
        interrupted: the identity of the run that is resumed, and otherwise empty.
    """

    task: Task[Any, Any]
    options: RunOptions
    model: Path
    curves: Path
    checkpoint: Path
    device: "torch.device"
    interrupted: dict[str, Any]
    draw_curves: DrawCurves

    @classmethod
    def start(
        cls,
        task: Task[Any, Any],
        options: RunOptions,
        out: StrPath,
        inputs: Iterable[StrPath | None],
        draw_curves: DrawCurves,
    ) -> "TrainingRun":
        """Return a run that writes the model `out`, once it is certain that nothing is lost."""
        model, curves, checkpoint = _choose_files(Path(out))
        check_outputs([model, curves, checkpoint], inputs, overwrite=True)
        if checkpoint.exists() and not options.resume:
            raise FileError(
                f"{checkpoint} holds an interrupted run: "
                "add `resume=True` to go on with it, or delete it to start again"
            )
        if options.resume and not checkpoint.exists():
            if model.exists():
                raise FileError(f"there is nothing to resume: {model} is finished")
            log.info("There is no checkpoint yet, so training starts from the beginning.")
        # The run that left a checkpoint was already allowed to replace these.
        refuse_existing([model, curves], options.overwrite or checkpoint.exists())
        require_extra("torch")
        from pointwright.learn.devices import pick_device

        stored = read_model(checkpoint)[1].get("run", {}) if checkpoint.exists() else {}
        return cls(
            task=task,
            options=options,
            model=model,
            curves=curves,
            checkpoint=checkpoint,
            device=pick_device(options.device),
            interrupted=task.migrate_metadata(stored),
            draw_curves=draw_curves,
        )

    @property
    def seconds(self) -> float:
        """The time since the public function was called."""
        return time.monotonic() - self.options.started

    def train(self, network: "nn.Module", plan: TrainingPlan[Any, Any]) -> "RunState":
        """Train the network until the budget is spent, and write the best weights and the curves.

        Raises:
            DataError: if the checkpoint to resume is of a run with other data or settings.
        """
        from pointwright.learn.checkpoint import RunState
        from pointwright.learn.loop import fit

        seed, training_task = self.options.seed, plan.training_task
        identity = {**plan.identity, "seed": seed, "number of processes": get_world_size()}
        state = RunState(network.to(self.device), training_task.optimisation, identity)
        if self.checkpoint.exists():
            self._check_identity(identity)
            state.restore(self.checkpoint)
            log.info("Resuming at %.0f%%.", 100 * state.history.progress)
        budget = self.options.make_budget(training_task.usual_epochs)
        fit(state, training_task, training_task.optimisation, budget, seed, self.checkpoint)
        self._write_results(state, plan)
        return state

    def _check_identity(self, identity: Mapping[str, Any]) -> None:
        earlier = {**dict.fromkeys(_REQUIRED_ENTRIES), "number of processes": 1, **self.interrupted}
        changed = {
            _NAME_OF_ENTRY.get(key, f"`{key}=`"): None
            for key, value in identity.items()
            if earlier.get(key, value) != value
        }
        if changed:
            raise DataError(
                f"this run differs from the interrupted one in {', '.join(changed)}: repeat its "
                f"command with `resume=True`, or delete {self.checkpoint} to start again"
            )

    def _write_results(self, state: "RunState", plan: TrainingPlan[Any, Any]) -> None:
        from pointwright.learn.devices import get_weights
        from pointwright.learn.distributed import ProcessGroup

        history = state.history
        record = {
            "release": pointwright.__version__,
            "epochs": round(history.epochs, 2),
            "steps": history.steps,
            **self.options.model_dump(include={"seed", "minutes"}),
            **plan.training_task.record(history.best.score),
            **plan.record,
        }
        training = {key: value for key, value in record.items() if value is not None}
        metadata = plan.spec.model_dump() | {"training": training}

        def write() -> None:
            with atomic_write_all([self.model, self.curves]) as (model, curves):
                write_model(model, get_weights(state.best), metadata)
                self.draw_curves(history, plan.training_task.score_name, curves)
            self.checkpoint.unlink(missing_ok=True)

        ProcessGroup().run_on_rank0(write)


def train_model(
    run: TrainingRun,
    dataset: Dataset[SpecT, Any, TrainingT],
    base: ModelSource[SpecT] | None,
    origin: Mapping[str, Any],
) -> tuple[TrainingPlan[SpecT, TrainingT], History]:
    """Prepare the data, train a new model or fine-tune `base`, and write the run's files.

    `origin` has the entries "init" and "credit" for the model's record.
    """
    plan = dataset.plan_training(run.options, base, run.interrupted)
    plan.record.update({key: value for key, value in origin.items() if value is not None})
    network = plan.network or build_starting_network(run.task, plan.spec, run.options.seed, base)
    return plan, run.train(network, plan).history


def build_starting_network(
    task: Task[SpecT, Any], spec: SpecT, seed: int, base: ModelSource[SpecT] | None = None
) -> "nn.Module":
    """Return a network with random weights from the seed, or with those of a model to fine-tune."""
    from pointwright.learn.devices import (
        CPU,
        get_weights,
        keep_random_state,
        load_weights,
        seed_draws,
    )

    with keep_random_state():
        seed_draws(CPU, seed)
        network = task.build_network(spec)
    if base is None:
        return network
    return load_weights(network, task.adapt_weights(base, spec, get_weights(network)))


def _choose_files(out: Path) -> tuple[Path, Path, Path]:
    """Return the paths of the model, its curves and its checkpoint."""
    if can_write(out):
        raise UsageError(f"`out=` names a scan's file; try {out.stem}{SUFFIX}")
    if out.suffix.lower() == ONNX_SUFFIX:
        raise UsageError(f"`out=` names an ONNX file; write {out.stem}{SUFFIX}, then export it")
    check_output_path(out)
    stem = out.name.removesuffix(SUFFIX)
    return out, out.with_name(f"{stem}.curves.png"), out.with_name(f"{stem}.checkpoint")

"""Users' options, checked before any work starts.

TODO merged: The files, the budget and the record of a training run, whatever it trains.
"""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field

import pointwright
from pointwright.errors import FileError, UsageError
from pointwright.extras import require_extra
from pointwright.io import refuse_overwrite
from pointwright.io.atomic import atomic_write_all, refuse_existing
from pointwright.io.formats import MODULE_OF_SUFFIX, StrPath, check_output_path
from pointwright.learn.model_file import ONNX_SUFFIX, SUFFIX, read_model, write_model
from pointwright.learn.schedule import Budget
from pointwright.report.plots import draw_curves

if TYPE_CHECKING:
    import torch

    from pointwright.learn.checkpoint import RunState
    from pointwright.learn.loop import TrainingTask

DEFAULT_MINUTES = 5


class RunOptions(BaseModel, frozen=True, allow_inf_nan=False):
    """The length, seed and device of a training run. Each task adds its own."""

    minutes: Annotated[float, Field(gt=0)] | None
    epochs: Annotated[int, Field(gt=0)] | None
    seed: int = Field(ge=0)
    resume: bool
    overwrite: bool = False
    device: str
    started: float = Field(default_factory=time.monotonic)

    def budget(self, usual_epochs: float | None) -> Budget:
        """What was asked for, or else the usual epochs, or else `DEFAULT_MINUTES`."""
        if self.minutes is None and self.epochs is None:
            seconds = None if usual_epochs else 60 * DEFAULT_MINUTES
            return Budget(usual_epochs, seconds, self.started)
        return Budget(self.epochs, self.minutes and 60 * self.minutes, self.started)


log = logging.getLogger("pointwright")

CACHE_NAME = ".pointwright-cache"


@dataclass(frozen=True)
class TrainingRun:
    """Where a run keeps its work, and where and for how long it trains."""

    model: Path
    curves: Path
    checkpoint: Path
    options: RunOptions
    device: "torch.device"

    @classmethod
    def checked(
        cls, out: StrPath, inputs: Sequence[StrPath | None], options: RunOptions
    ) -> "TrainingRun":
        """A run for the model `out`, once it is certain that its files overwrite no input."""
        model, curves, checkpoint = files = _files(Path(out))
        refuse_overwrite(files, filter(None, inputs))
        if checkpoint.exists() and not options.resume:
            raise FileError(
                f"{checkpoint} holds an interrupted run: "
                "add --resume to go on with it, or delete it to start again"
            )
        if options.resume and not checkpoint.exists():
            if model.exists():
                raise FileError(f"there is nothing to resume: {model} is finished")
            log.info("There is no checkpoint yet, so training starts from the beginning.")
        # The run that left a checkpoint was already allowed to replace these.
        refuse_existing([model, curves], options.overwrite or checkpoint.exists())
        require_extra("torch")
        from pointwright.learn.devices import pick_device

        return cls(model, curves, checkpoint, options, pick_device(options.device))

    @property
    def seconds(self) -> float:
        """Since the call began."""
        return time.monotonic() - self.options.started

    def interrupted(self) -> dict[str, Any]:
        """The identity of the run that left a checkpoint, if one did."""
        return read_model(self.checkpoint)[1].get("run", {}) if self.checkpoint.exists() else {}

    def train(
        self, network: "torch.nn.Module", lesson: "TrainingTask", identity: Mapping[str, Any]
    ) -> "RunState":
        """Spend the budget, going on from a checkpoint if its run had this `identity` and seed."""
        from pointwright.learn.checkpoint import RunState
        from pointwright.learn.loop import fit

        seed, recipe = self.options.seed, lesson.optimisation
        state = RunState(network.to(self.device), recipe, {**identity, "seed": seed})
        if self.checkpoint.exists():
            state.restore(self.checkpoint)
            log.info("Resuming at %.0f%%.", 100 * state.history.progress)
        fit(state, lesson, recipe, self.options.budget(lesson.usual_epochs), seed, self.checkpoint)
        return state

    def finish(
        self, state: "RunState", lesson: "TrainingTask", spec: BaseModel, **record: Any
    ) -> None:
        """Write the best weights and the curves. Models are passed on: put no path in `record`."""
        from pointwright.learn.checkpoint import get_weights
        from pointwright.learn.distributed import ProcessGroup

        history = state.history
        record = {
            "release": pointwright.__version__,
            "epochs": round(history.epochs, 2),
            "steps": history.steps,
            **self.options.model_dump(include={"seed", "minutes"}),
            **lesson.record(history.best.score),
            **record,
        }
        known = {key: value for key, value in record.items() if value is not None}

        def write() -> None:
            with atomic_write_all([self.model, self.curves]) as (model, curves):
                write_model(model, get_weights(state.best), spec.model_dump() | {"training": known})
                draw_curves(history, lesson.score_name, curves)
            self.checkpoint.unlink(missing_ok=True)

        ProcessGroup().first(write)


def _files(out: Path) -> tuple[Path, Path, Path]:
    """The model, its curves and its checkpoint."""
    if out.suffix.lower() in MODULE_OF_SUFFIX:
        raise UsageError(f"--out names a scan's file; try {out.stem}{SUFFIX}")
    if out.suffix.lower() == ONNX_SUFFIX:
        raise UsageError(f"--out names an ONNX file; write {out.stem}{SUFFIX}, then export it")
    check_output_path(out)
    stem = out.name.removesuffix(SUFFIX)
    return out, out.with_name(f"{stem}.curves.png"), out.with_name(f"{stem}.checkpoint")

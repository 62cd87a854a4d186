"""The files, the budget and the record of a training run, whatever it trains."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

import pointwright
from pointwright.errors import FileError, UsageError
from pointwright.extras import require
from pointwright.io import refuse_overwrite
from pointwright.io.atomic import refuse_existing, replacing_all
from pointwright.io.formats import MODULE_OF_SUFFIX, StrPath, check_place
from pointwright.learn.model_file import ONNX_SUFFIX, SUFFIX, read_model, write_model
from pointwright.learn.options import RunOptions
from pointwright.report.curves import draw_curves

if TYPE_CHECKING:
    import torch

    from pointwright.learn.checkpoint import RunState
    from pointwright.learn.loop import Lesson

log = logging.getLogger("pointwright")

CACHE_NAME = ".pointwright-cache"


@dataclass(frozen=True)
class Run:
    """Where a run keeps its work, and where and for how long it trains."""

    model: Path
    curves: Path
    checkpoint: Path
    options: RunOptions
    device: "torch.device"

    @classmethod
    def checked(cls, out: StrPath, inputs: Sequence[StrPath | None], options: RunOptions) -> "Run":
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
        require("torch")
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
        self, network: "torch.nn.Module", lesson: "Lesson", identity: Mapping[str, Any]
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

    def finish(self, state: "RunState", lesson: "Lesson", spec: BaseModel, **record: Any) -> None:
        """Write the best weights and the curves. Models are passed on: put no path in `record`."""
        from pointwright.learn.checkpoint import weights_of
        from pointwright.learn.team import Team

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
            with replacing_all([self.model, self.curves]) as (model, curves):
                write_model(model, weights_of(state.best), spec.model_dump() | {"training": known})
                draw_curves(history, lesson.score_name, curves)
            self.checkpoint.unlink(missing_ok=True)

        Team().first(write)


def _files(out: Path) -> tuple[Path, Path, Path]:
    """The model, its curves and its checkpoint."""
    if out.suffix.lower() in MODULE_OF_SUFFIX:
        raise UsageError(f"--out names a scan's file; try {out.stem}{SUFFIX}")
    if out.suffix.lower() == ONNX_SUFFIX:
        raise UsageError(f"--out names an ONNX file; write {out.stem}{SUFFIX}, then export it")
    check_place(out)
    stem = out.name.removesuffix(SUFFIX)
    return out, out.with_name(f"{stem}.curves.png"), out.with_name(f"{stem}.checkpoint")

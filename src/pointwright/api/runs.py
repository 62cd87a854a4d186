"""The files and the record of a training run, whatever it trains."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pointwright
from pointwright.errors import FileError, UsageError
from pointwright.io import refuse_overwrite
from pointwright.io.formats import MODULE_OF_SUFFIX, StrPath, check_place
from pointwright.learn.history import Budget
from pointwright.learn.model_file import write_model
from pointwright.learn.recipes import Optimisation
from pointwright.report.curves import draw_curves
from pointwright.threads import team_rank

if TYPE_CHECKING:
    from pointwright.learn.checkpoint import RunState
    from pointwright.learn.loop import Task

log = logging.getLogger("pointwright")

CACHE_NAME = ".pointwright-cache"


@dataclass(frozen=True)
class Run:
    """Where a run keeps its work."""

    model: Path
    curves: Path
    checkpoint: Path

    @classmethod
    def checked(cls, out: Path, inputs: Sequence[StrPath], resume: bool) -> "Run":
        """The files for the model `out`, once it is certain that writing them loses nothing."""
        if team_rank() > 0:
            log.setLevel(logging.CRITICAL)  # The first process of torchrun's speaks for all.
        if out.suffix.lower() in MODULE_OF_SUFFIX:
            raise UsageError(f"--out names a scan's file; try {out.stem}.safetensors")
        check_place(out)
        stem = out.name.removesuffix(".safetensors")
        run = cls(out, out.with_name(f"{stem}.curves.png"), out.with_name(f"{stem}.checkpoint"))
        refuse_overwrite([run.model, run.curves, run.checkpoint], inputs)
        if run.checkpoint.exists() and not resume:
            raise FileError(
                f"{run.checkpoint} holds an interrupted run: "
                "add --resume to go on with it, or delete it to start again"
            )
        if resume and not run.checkpoint.exists():
            if out.exists():
                raise FileError(f"there is nothing to resume: {out} is finished")
            log.info("There is no checkpoint yet, so training starts from the beginning.")
        return run

    def train(
        self, state: "RunState", task: "Task", recipe: Optimisation, budget: Budget, seed: int
    ) -> None:
        """Spend the budget, going on from the checkpoint if there is one."""
        from pointwright.learn.loop import fit

        if self.checkpoint.exists():
            state.restore(self.checkpoint)
            log.info("Resuming at %.0f%%.", 100 * state.history.progress)
        fit(state, task, recipe, budget, seed, self.checkpoint)

    def finish(
        self, state: "RunState", task: "Task", spec: dict[str, Any], record: dict[str, Any]
    ) -> None:
        """Write the best weights and the curves. Models are passed on: put no path in `record`."""
        from pointwright.learn.checkpoint import weights_of
        from pointwright.learn.team import Team

        history = state.history
        record = {
            "release": pointwright.__version__,
            "epochs": round(history.rounds[-1].epoch, 2),
            "steps": history.steps,
            **{key: value for key, value in record.items() if value is not None},
        }

        def write() -> None:
            write_model(self.model, weights_of(state.best), {**spec, "training": record})
            self.checkpoint.unlink(missing_ok=True)
            draw_curves(history, task.score_name, self.curves)

        Team().first(write)

"""What the commands that train share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pointwright.cli.options import option
from pointwright.cli.output import print_json
from pointwright.runtime.threads import get_rank

if TYPE_CHECKING:
    from pointwright.api.prune import Pruning
    from pointwright.api.train import Training
    from pointwright.api.train_complete import CompletionTraining

Cache = Annotated[
    Path | None,
    option("DIR", "For prepared scans. Default: .pointwright-cache beside the model.", "--cache"),
]


def end_run(
    done: "Training | CompletionTraining | Pruning",
    as_json: bool,
    outcome: str,
    print_details: Callable[[], None] = lambda: None,
) -> None:
    """Report the run, with an exit status of 1 if a file could not be used."""
    if get_rank() > 0:
        return
    if as_json:
        print_json(done)
    else:
        length = f"{done.epochs:.1f} epochs in {done.seconds:.0f} s"
        print(f"Wrote {done.model} and {done.curves}: {outcome} after {length}")
        print_details()
    raise typer.Exit(1 if done.failed else 0)

"""The options of pruning. They import no torch, so they are checked before any work starts."""

from typing import Annotated

from pydantic import Field

from pointwright.learn.run import RunOptions


class PruneOptions(RunOptions, frozen=True):
    """The options of `pointwright.prune`, which documents them."""

    keep: Annotated[float, Field(gt=0, lt=1)]
    speedup: Annotated[float, Field(ge=1)] | None

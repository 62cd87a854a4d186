"""What a user may choose for pruning, checked before any work starts."""

from typing import Annotated

from pydantic import Field

from pointwright.learn.options import RunOptions


class Options(RunOptions, frozen=True):
    """`pointwright.prune` says what each means."""

    keep: Annotated[float, Field(gt=0, lt=1)]
    speedup: Annotated[float, Field(ge=1)] | None

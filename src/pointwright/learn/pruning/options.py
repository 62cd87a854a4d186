"""The options of pruning, and the checks of its data. They import no PyTorch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from pointwright.errors import DataError, FileError
from pointwright.io.formats import StrPath
from pointwright.learn.run import RunOptions


class PruneOptions(RunOptions, frozen=True):
    """The options of `pointwright.prune`, which documents them."""

    keep: Annotated[float, Field(gt=0, lt=1)]
    speedup: Annotated[float, Field(ge=1)] | None


def require_usable_file(files: Sequence[Path], read: Callable[[Path], object], need: str) -> None:
    """Raise one `DataError` if no file can be read, as when the data are for another task."""
    for file in files:
        try:
            read(file)
        except (DataError, FileError) as error:
            reason = error
        else:
            return
    raise DataError(f"this model {need}, but no file is one: {reason}")


def require_enough(count: int, fewest: int, unit: str, data: StrPath) -> None:
    """Raise `DataError` if the data are too few to fine-tune on."""
    if count < fewest:
        raise DataError(f"pruning needs at least {fewest:,} {unit}, and {data} holds {count:,}")

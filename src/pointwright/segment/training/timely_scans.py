"""Leaving out scans where preparing them all would use up the minutes of a run."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from pointwright.errors import PointwrightError
from pointwright.learn.run import RunOptions
from pointwright.progress import track_progress
from pointwright.runtime.threads import get_world_size

COUNT_ENTRY = "scans prepared in time"
"""The key of `PreparationLimit.count` in a run's identity."""
_PREPARING_SHARE = 0.4
_ALWAYS_PREPARED = 32


@dataclass
class PreparationLimit:
    """When the preparation of scans must end, and how many it had reached by then."""

    deadline: float = math.inf
    count: int | None = None

    @classmethod
    def for_run(cls, options: RunOptions, interrupted: Mapping[str, Any]) -> Self:
        """Return a run's limit. A resumed one has the scans that it had, and `torchrun` has all."""
        if interrupted or options.minutes is None or get_world_size() > 1:
            return cls(count=interrupted.get(COUNT_ENTRY))
        return cls(deadline=options.started + 60 * options.minutes * _PREPARING_SHARE)

    def find_late_scans(
        self, sets: Sequence[Sequence[Path]], prepare: Callable[[Path], object]
    ) -> list[Path]:
        """Prepare a like share of each set in a random order, and return the other scans."""
        rank_of: dict[Path, float] = {}
        for files in filter(None, sets):
            ranks = np.random.default_rng(0).permutation(len(files)) / len(files)
            rank_of |= zip(files, ranks, strict=True)
        order = sorted(rank_of, key=rank_of.__getitem__)
        if self.deadline < math.inf and len(order) > _ALWAYS_PREPARED:
            for count, file in enumerate(track_progress("Preparing", order)):
                if count >= _ALWAYS_PREPARED and time.monotonic() > self.deadline:
                    self.count = count
                    break
                with suppress(PointwrightError):  # It is reported when the scans are collected.
                    prepare(file)
        return [] if self.count is None else order[self.count :]

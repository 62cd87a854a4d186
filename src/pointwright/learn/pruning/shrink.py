"""Pruning as its steps: measure, rank, choose, remove, and settle the batch norms."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, Protocol

import numpy as np
from torch import Tensor, nn

from pointwright.errors import UsageError
from pointwright.learn.devices import device_of, repeatable, seed_draws, within_memory
from pointwright.learn.loop import Lesson
from pointwright.learn.pruning.choice import allowed_counts, choose_counts
from pointwright.learn.pruning.options import Options
from pointwright.learn.pruning.removal import recalibrate, transplant
from pointwright.learn.pruning.sensitivity import curvatures, rank
from pointwright.learn.pruning.wiring import Costs
from pointwright.learn.team import Team
from pointwright.learn.widths import Member
from pointwright.progress import progress

log = logging.getLogger("pointwright")

_RANKING_BATCHES = 48
_NORM_BATCHES = 12
# Once this share of `--minutes` is spent, both stop at the fewest batches.
_TIME_SHARE = 0.25
_FEWEST_BATCHES = 6
# What a pruned file's metadata may grow by.
_SPARE_BYTES = 2000
# Of the time that pruning could save, this share always stays, or nothing would work.
_LEAST_TIME = 0.15


class Distillation(Lesson, Protocol):
    """A lesson for a narrower copy of `teacher`."""

    teacher: nn.Module

    @property
    def samples(self) -> Sequence[tuple[Any, ...]]:
        """A few arguments for a predictor."""

    def predictor(self, network: nn.Module) -> Callable[..., Any]: ...

    def narrowed(self, channels: Mapping[str, int]) -> nn.Module:
        """The teacher's network at these widths, with random weights."""

    def reported_score(self, network: nn.Module) -> float:
        """The figure that users know the task by, on validation data."""


@within_memory("try --device cpu")
def shrink(
    lesson: Distillation, file_bytes: int, options: Options, speedup: float
) -> tuple[dict[str, int], nn.Module]:
    """The widths that change, and the narrower network, ready to be fine-tuned."""
    wide, device = deepcopy(lesson.teacher), device_of(lesson.teacher)
    costs = Costs(wide, lambda network: lesson.predictor(network)(*lesson.samples[0]))
    limits = _limits(costs, file_bytes, options.keep, speedup)
    deadline = options.started + _TIME_SHARE * 60 * (options.minutes or math.inf)
    rng, team = np.random.default_rng(options.seed), Team()
    seed_draws(device, options.seed)

    def losses(title: str, network: nn.Module, count: int) -> Iterator[Tensor]:
        with progress(title, count) as report:
            for done in range(count):
                if done >= _FEWEST_BATCHES and team.first(lambda: time.monotonic() > deadline):
                    break
                yield lesson.run_batch(network.train(), rng).loss
                report(done + 1)

    with repeatable(device):
        found = curvatures(wide, losses("Ranking channels", wide, _RANKING_BATCHES))
        rankings = [rank(group, found.values()) for group in costs.groups]
        counts = choose_counts(costs, [ranking.harm for ranking in rankings], limits)
        channels: dict[str, int] = {}
        gone: set[Member] = set()
        for group, ranking, count in zip(costs.groups, rankings, counts.tolist(), strict=True):
            if count < group.count:
                channels[group.name] = count
                gone.update((group, place) for place in ranking.order[: group.count - count])
        narrow = lesson.narrowed(channels).to(device)
        transplant(wide, narrow, gone, found)
        recalibrate(narrow, losses("Settling batch norm", narrow, _NORM_BATCHES))
    return channels, narrow


def _limits(costs: Costs, file_bytes: int, keep: float, speedup: float) -> np.ndarray:
    """The most bytes of weights, and the most time."""
    counts = [allowed_counts(group)[[0, -1]] for group in costs.groups]
    (least_bytes, least_time), (whole_bytes, whole_time) = costs(np.transpose(counts))
    header = file_bytes - whole_bytes + _SPARE_BYTES
    if (least := (least_bytes + header) / file_bytes) > keep:
        raise UsageError(
            f"--keep {keep:g} is too little: this model cannot go below {least + 0.005:.2f}"
        )
    most = whole_time / (least_time + _LEAST_TIME * (whole_time - least_time))
    if speedup > most:
        log.warning("This network can be made only about %.1f times as fast.", most)
    return np.array([keep * file_bytes - header, whole_time / min(speedup, most)])

"""The steps of pruning: rank the channels, choose how many to keep, and copy their weights."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from pointwright.errors import UsageError
from pointwright.learn.devices import (
    device_of,
    seed_draws,
    translate_oom,
    use_deterministic_kernels,
)
from pointwright.learn.distributed import ProcessGroup
from pointwright.learn.loop import TrainingTask
from pointwright.learn.pruning.channel_graph import (
    CostModel,
    check_channel_graph,
    choose_counts,
    list_allowed_counts,
    list_kept_indices,
    list_layers,
)
from pointwright.learn.pruning.options import PruneOptions
from pointwright.learn.pruning.sensitivity import (
    LayerCurvature,
    append_bias,
    estimate_curvatures,
    rank_channels,
    refit_weight,
)
from pointwright.learn.widths import ChannelRef
from pointwright.progress import show_progress

log = logging.getLogger("pointwright")

_RANKING_BATCHES = 48
_NORM_BATCHES = 12
# After this share of the run's minutes, ranking and recalibration stop at the fewest batches.
_TIME_SHARE = 0.25
_FEWEST_BATCHES = 6
# The metadata of a pruned file may grow by this much.
_SPARE_BYTES = 2000
# This share of the time that pruning could save is always kept, or the network would be useless.
_LEAST_TIME = 0.15


class Distillation(TrainingTask, Protocol):
    """A training task in which a narrower student network learns from `teacher`."""

    teacher: nn.Module

    @property
    def samples(self) -> Sequence[tuple[Any, ...]]:
        """A few sets of arguments for the network's predictor."""

    def predictor(self, network: nn.Module) -> Callable[..., Any]: ...

    def score_network(self, network: nn.Module) -> float:
        """Return the task's usual score, such as mIoU, on the validation data."""


@translate_oom()
def shrink_network(
    distillation: Distillation,
    build_student: Callable[[Mapping[str, int]], nn.Module],
    file_bytes: int,
    options: PruneOptions,
    speedup: float,
) -> tuple[dict[str, int], nn.Module]:
    """Prune the teacher, whose file has `file_bytes`, to `options.keep` of its size and `speedup`.

    `build_student` returns the teacher's network with some group widths and random weights.
    Returns the new width of each group that changes, and the narrower network, which is ready to be
    fine-tuned.
    """
    wide, device = deepcopy(distillation.teacher), device_of(distillation.teacher)
    costs = CostModel(
        wide, lambda network: distillation.predictor(network)(*distillation.samples[0])
    )
    check_channel_graph(wide, costs.groups, build_student)
    limits = _compute_limits(costs, file_bytes, options.keep, speedup)
    deadline = options.started + _TIME_SHARE * 60 * (options.minutes or math.inf)
    rng, processes = np.random.default_rng(options.seed), ProcessGroup()
    seed_draws(device, options.seed)

    def compute_losses(title: str, network: nn.Module, count: int) -> Iterator[Tensor]:
        with show_progress(title, count) as report:
            for done in range(count):
                if done >= _FEWEST_BATCHES and processes.run_on_rank0(
                    lambda: time.monotonic() > deadline
                ):
                    break
                yield distillation.run_batch(network.train(), rng).loss
                report(done + 1)

    with use_deterministic_kernels(device):
        losses = compute_losses("Ranking channels", wide, _RANKING_BATCHES)
        curvatures = estimate_curvatures(wide, losses)
        rankings = [rank_channels(group, curvatures.values()) for group in costs.groups]
        counts = choose_counts(costs, [ranking.loss_increase for ranking in rankings], limits)
        channels: dict[str, int] = {}
        removed: set[ChannelRef] = set()
        for group, ranking, count in zip(costs.groups, rankings, counts.tolist(), strict=True):
            if count < group.count:
                channels[group.name] = count
                removed.update((group, index) for index in ranking.order[: group.count - count])
        narrow = build_student(channels).to(device)
        copy_kept_weights(wide, narrow, removed, curvatures)
        recalibrate_batch_norms(
            narrow, compute_losses("Settling batch norm", narrow, _NORM_BATCHES)
        )
    return channels, narrow


def _compute_limits(costs: CostModel, file_bytes: int, keep: float, speedup: float) -> np.ndarray:
    """Return the most bytes of weights, and the most time, that the pruned network may have."""
    counts = [list_allowed_counts(group)[[0, -1]] for group in costs.groups]
    (least_bytes, least_time), (whole_bytes, whole_time) = costs(np.transpose(counts))
    header = file_bytes - whole_bytes + _SPARE_BYTES
    if (least := (least_bytes + header) / file_bytes) > keep:
        raise UsageError(
            f"`keep={keep:g}` is too little: this model cannot go below {least + 0.005:.2f}"
        )
    most = whole_time / (least_time + _LEAST_TIME * (whole_time - least_time))
    if speedup > most:
        log.warning("This network can be made only about %.1f times as fast.", most)
    return np.array([keep * file_bytes - header, whole_time / min(speedup, most)])


@torch.no_grad()
def copy_kept_weights(
    wide: nn.Module,
    narrow: nn.Module,
    removed: set[ChannelRef],
    curvatures: Mapping[str, LayerCurvature],
) -> None:
    """Copy the weights of `wide` into `narrow`, without the `removed` channels.

    A layer that loses inputs is refitted to the remaining ones, if its curvature is given.
    """
    targets = dict(narrow.named_modules())
    for layer in list_layers(wide):
        name, module = layer.name, layer.module
        if name not in targets:
            continue
        rows, columns = list_kept_indices(layer, removed)
        state = {k: v.cpu()[rows] if v.ndim else v for k, v in module.state_dict().items()}
        if isinstance(module, nn.Linear):
            weight = append_bias(state["weight"], state.get("bias"))
            kept = [*columns, *range(module.in_features, weight.shape[1])]
            refit = name in curvatures and len(kept) < weight.shape[1]
            weight = refit_weight(curvatures[name], weight, kept) if refit else weight[:, kept]
            state["weight"] = weight[:, : len(columns)]
            if "bias" in state:
                state["bias"] = weight[:, -1]
        targets[name].load_state_dict(state)


@torch.no_grad()
def recalibrate_batch_norms(network: nn.Module, losses: Iterable[Tensor]) -> None:
    """Estimate each batch norm's statistics again, as the mean over the batches of `losses`."""
    norms = {part: part.momentum for part in network.modules() if isinstance(part, nn.BatchNorm1d)}
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = None
    for _ in losses if norms else ():
        pass
    for norm, momentum in norms.items():
        norm.momentum = momentum

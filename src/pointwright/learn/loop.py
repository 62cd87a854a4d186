"""The one training loop. It knows a task only as a `TrainingTask`."""

import math
import time
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from pointwright.errors import DataError
from pointwright.learn.checkpoint import RunState
from pointwright.learn.devices import (
    device_of,
    keep_random_state,
    seed_draws,
    translate_oom,
    use_deterministic_kernels,
)
from pointwright.learn.distributed import ProcessGroup
from pointwright.learn.schedule import Budget, Optimisation, Round
from pointwright.progress import show_progress

_ROUNDS = 10
_NORM_STEPS = 10  # Batch norm's statistics cover about this many, as by PyTorch's default.
_CHECKPOINT_SECONDS = 10.0
# A large model is saved less often, so that saving takes no more than this share of the time.
_CHECKPOINT_SHARE = 0.01
# This much of a time budget is kept for writing the model and drawing its curves.
_CLOSING_SECONDS = 2.0
# With a time budget, validations are skipped if they would take more than this share of it.
_VALIDATION_SHARE = 0.05


class Batch(NamedTuple):
    """The loss of a batch, and its size."""

    loss: Tensor
    points: int
    """The scan points that it covered."""
    samples: int
    """What the network was shown: voxels for labelling, and views for completion."""


class TrainingTask(Protocol):
    """The data, the loss and the optimiser settings with which a network is trained."""

    steps_per_epoch: int
    score_name: str
    optimisation: Optimisation
    usual_epochs: float | None
    """The length of a run for which none is given, or None if that is a time."""

    def run_batch(self, network: nn.Module, rng: np.random.Generator) -> Batch:
        """Draw a training batch, with `rng` as the only source of chance, and return its loss."""

    def validate(self, network: nn.Module) -> float:
        """Return the score on the validation data. Higher is better, and NaN is no score."""

    def record(self, score: float) -> dict[str, Any]:
        """Return entries for the model's record of training, given the best validation score."""


@translate_oom('try a smaller `batch=`, or `device="cpu"`')
def fit(
    state: RunState,
    task: TrainingTask,
    optimisation: Optimisation,
    budget: Budget,
    seed: int,
    checkpoint: Path,
) -> None:
    """Train until the budget is spent. `state.best` then holds the weights that scored best.

    Under `torchrun`, each process draws its own batches and all take the mean of their steps.
    """
    history, group = state.history, ProcessGroup()
    epoch_steps = math.ceil(task.steps_per_epoch / group.size)

    def read_clock() -> float:
        """Return the first process's time, so that all validate and stop at the same step."""
        return group.run_on_rank0(time.monotonic)

    started = group.run_on_rank0(lambda: budget.started) - history.seconds
    last_step = math.inf if budget.epochs is None else budget.epochs * epoch_steps
    deadline = started + (budget.seconds or math.inf) - _CLOSING_SECONDS
    save_at = validated_at = -math.inf
    validation_seconds, first_step, note = 0.0, history.steps, ""

    device = device_of(state.live)
    with (
        show_progress("Training", 1.0) as report,
        use_deterministic_kernels(device),
        keep_random_state(device),
    ):
        while history.progress < 1:
            before, round_before = read_clock(), int(history.progress * _ROUNDS)
            batch = _take_step(state, task, optimisation, seed, group, history.steps // epoch_steps)
            now = read_clock()
            if history.steps > first_step + 1:
                history.step_seconds += now - before
                history.points += batch.points
                history.samples += batch.samples
                # What is left of the schedule is spread over what is left of the time, so
                # start-up and validation shorten it evenly rather than cut off its end.
                left = max(deadline - validation_seconds - before, now - before)
                history.progress += (1 - history.progress) * (now - before) / left
            history.progress = max(history.progress, history.steps / last_step)
            finished = history.progress > 1 - 1e-9

            is_affordable = (now - validated_at) * _VALIDATION_SHARE >= validation_seconds
            is_new_round = int(history.progress * _ROUNDS) > round_before
            due = is_new_round and (is_affordable or not budget.seconds)
            if due or finished:
                score = group.run_on_rank0(lambda: task.validate(state.average))
                _end_round(state, history.steps / epoch_steps, now - started, score)
                validated_at = read_clock()
                validation_seconds = validated_at - now
                last = history.rounds[-1]
                note = f"loss {last.loss:.3f}"
                if not math.isnan(last.score):
                    note += f", validation {task.score_name} {last.score:.1f}"
            history.seconds = time.monotonic() - started
            if finished:
                history.progress = 1.0
            elif due or now > save_at:
                saving_from = read_clock()
                group.run_on_rank0(lambda: state.save(checkpoint))
                wait = (read_clock() - saving_from) / _CHECKPOINT_SHARE
                save_at = now + max(wait, _CHECKPOINT_SECONDS)
            report(history.progress, note)


def _take_step(
    state: RunState,
    task: TrainingTask,
    optimisation: Optimisation,
    seed: int,
    group: ProcessGroup,
    epoch: int,
) -> Batch:
    history = state.history
    # Seeded by the step, so a resumed run draws what an unbroken one would.
    rng = np.random.default_rng([seed, history.steps, group.rank])
    seed_draws(device_of(state.live), int(rng.integers(2**63)))
    if history.steps < _NORM_STEPS:
        # A new norm's made-up statistics would otherwise linger through a short run.
        for norm in state.norms:
            norm.momentum = 1 / min(int(norm.get_buffer("num_batches_tracked")) + 1, _NORM_STEPS)
    if history.progress >= optimisation.settle:
        for norm in state.norms:
            norm.training = False
    batch = task.run_batch(state.live, rng)
    batch.loss.backward()
    if group.size > 1:
        batch = _average_over_processes(batch, state.live, group)
    if not batch.loss.isfinite():
        raise DataError(f"training diverged at step {history.steps}; try another `recipe=`")
    if optimisation.gradient_norm is not None:
        nn.utils.clip_grad_norm_(state.live.parameters(), optimisation.gradient_norm)
    for optimiser in state.optimisers:
        for settings in optimiser.param_groups:
            settings["lr"] = optimisation.rate_at(history.progress, epoch)
        optimiser.step()
        optimiser.zero_grad()
    history.steps += 1
    history.losses.append(batch.loss.item())
    state.update_average(1 / optimisation.count_averaged_steps(history.steps))
    return batch


@torch.no_grad()
def _average_over_processes(batch: Batch, network: nn.Module, group: ProcessGroup) -> Batch:
    """Average the gradients and batch norm's statistics, and return the batch of all processes."""
    totals = torch.tensor([batch.loss.item(), batch.points, batch.samples])
    tensors = [totals, *(part for part in network.buffers() if part.is_floating_point())]
    for parameter in network.parameters():
        if parameter.grad is None:  # Another process's batch may have used it.
            parameter.grad = torch.zeros_like(parameter)
        tensors.append(parameter.grad)
    group.average(tensors)
    return Batch(totals[0], *(round(mean * group.size) for mean in totals[1:].tolist()))


def _end_round(state: RunState, epoch: float, seconds: float, score: float) -> None:
    history = state.history
    latest = Round(epoch, seconds, fmean(history.losses), score)
    history.rounds.append(latest)
    history.losses.clear()
    if history.best is latest:
        state.best.load_state_dict(state.average.state_dict())

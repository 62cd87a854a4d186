"""One run of pruning, whatever the task: shrink the network, fine-tune it, and compare the two."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from pointwright.learn.comparison import Comparison, ModelStats, time_interleaved
from pointwright.learn.devices import TorchPredictor, keep_random_state
from pointwright.learn.pruning.options import PruneOptions
from pointwright.learn.pruning.shrink import Distillation, shrink_network
from pointwright.learn.run import TrainingRun
from pointwright.learn.schedule import History
from pointwright.learn.task import Dataset, ModelSource, SpecT, TrainingPlan

_TIMING_SECONDS = 2.0


def prune_model(
    run: TrainingRun,
    dataset: Dataset[SpecT, Any, Any],
    source: ModelSource[SpecT],
    options: PruneOptions,
) -> tuple[TrainingPlan[SpecT, Distillation], History, Comparison]:
    """Prune `source`, fine-tune it with the original as its teacher, and write the run's files."""
    task, spec = source.task, source.spec
    teacher = TorchPredictor(source.build_network(), options.device).network
    plan = dataset.plan_distillation(spec, teacher)
    distillation, original_bytes = plan.training_task, source.count_bytes()
    speedup = options.speedup or task.choose_speedup(spec, options.keep)

    def build_spec(channels: Mapping[str, int]) -> SpecT:
        return spec.model_copy(update={"network": spec.network.with_channels(channels)})

    def build_student(channels: Mapping[str, int]) -> nn.Module:
        return task.build_network(build_spec(channels))

    with keep_random_state(run.device):
        if (channels := run.interrupted.get("channels")) is None:
            channels, student = shrink_network(
                distillation, build_student, original_bytes, options, speedup
            )
        else:
            student = build_student(channels)
    identity = {"model": source.compute_digest(), "keep": options.keep, "speedup": speedup}
    plan = replace(
        plan,
        spec=build_spec(channels),
        identity={**plan.identity, **identity, "channels": channels},
        record={"pruned_from": source.name, "keep": options.keep, **plan.record},
    )
    state = run.train(student, plan)
    sizes = original_bytes, run.model.stat().st_size
    before, after = _measure_networks(distillation, [teacher, state.best], sizes)
    return plan, state.history, Comparison(task.score_name, before, after)


def _measure_networks(
    distillation: Distillation, networks: Sequence[nn.Module], file_sizes: Sequence[int]
) -> list[ModelStats]:
    predictors = [distillation.predictor(network) for network in networks]
    times = time_interleaved(predictors, distillation.samples, _TIMING_SECONDS)
    return [
        ModelStats(
            file_bytes=size,
            parameters=sum(part.numel() for part in network.parameters()),
            network_ms=ms,
            score=distillation.score_network(network),
        )
        for network, size, ms in zip(networks, file_sizes, times, strict=True)
    ]

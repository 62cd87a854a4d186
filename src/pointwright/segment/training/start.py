"""How a run starts: from nothing, from the model of `init`, or from a shipped model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pointwright.learn.distributed import ProcessGroup
from pointwright.learn.run import build_starting_network
from pointwright.learn.task import ModelSource
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.task import SegmentTask
from pointwright.segment.training.crops import count_labels, has_sparse_labels
from pointwright.segment.training.fine_tuning import (
    SegmentFineTuning,
    fit_to_labels,
    sample_features,
    soften_recipe,
)
from pointwright.segment.training.options import SegmentTrainingOptions
from pointwright.segment.training.shipped_start import (
    GENERAL_MODEL,
    has_own_classes,
    list_shipped_starts,
    score_features,
)
from pointwright.segment.training.task import SegmentTrainingTask
from pointwright.segment.training.validation import ValidationSplit

if TYPE_CHECKING:
    from torch import nn

log = logging.getLogger("pointwright")

START_ENTRY = "shipped start"
"""The entry of a run's identity that names its shipped start. Older checkpoints lack it."""

# A class with fewer labels than this would be forgotten.
_MIN_LABELS_TO_RELEARN = 100
# With less data or time than this, choosing a start would take much of the run.
_MIN_POINTS_TO_CHOOSE = 100_000
_MIN_MINUTES_TO_CHOOSE = 0.5
_SHIPPED_START_RATE = 0.005


@dataclass(frozen=True)
class TrainingStart:
    """A network before its first step, and the task that trains it."""

    network: "nn.Module"
    task: SegmentTrainingTask
    source: ModelSource[SegmentSpec] | None
    """The model whose weights the network has, if any."""
    shipped: str | None = None
    """The name of that model, if it was chosen and not given."""
    kept: Sequence[str] = ()
    """The classes that have no labels, and that the source keeps working."""


def start_training(
    split: ValidationSplit,
    spec: SegmentSpec,
    options: SegmentTrainingOptions,
    base: ModelSource[SegmentSpec] | None,
    interrupted: Mapping[str, Any],
) -> TrainingStart:
    """Return the network to train and its task. A resumed run starts as the interrupted one did."""
    scans, recipe = (split.training, split.validation), options.choose_recipe()
    counts = count_labels(split.training)
    is_older_run = bool(interrupted) and START_ENTRY not in interrupted
    is_sparse = has_sparse_labels(split.training) and not is_older_run
    if is_sparse:  # A piece to paste would be a few lone points.
        recipe = replace(recipe, augmentation=replace(recipe.augmentation, mix=0.0, pastes=0))

    if base is None:
        task = SegmentTrainingTask(*scans, spec, recipe)
        starts = _list_candidates(spec, options, interrupted, task.points, is_sparse)
        if starts:
            return _start_from_shipped(task, starts, is_sparse, is_resumed=bool(interrupted))
        return TrainingStart(build_starting_network(SegmentTask(), spec, options.seed), task, None)

    network = build_starting_network(base.task, spec, options.seed, base)
    old_names = base.spec.classes.names if has_own_classes(base) else ()
    old = {name: counts[i] for i, name in enumerate(spec.classes.names) if name in old_names}
    if old and (is_sparse or min(old.values()) < _MIN_LABELS_TO_RELEARN) and not is_older_run:
        tuning = SegmentFineTuning(*scans, spec, recipe, base.build_network(), old_names)
        if not interrupted:
            tuning.fit_new_classes(network)
        return TrainingStart(network, tuning, base, kept=[n for n in old if not old[n]])
    task = SegmentTrainingTask(*scans, spec, soften_recipe(recipe) if is_sparse else recipe)
    if is_sparse and not interrupted:
        fit_to_labels(network, sample_features(network, task.sampler, spec, recipe), task)
    return TrainingStart(network, task, base)


def _list_candidates(
    spec: SegmentSpec,
    options: SegmentTrainingOptions,
    interrupted: Mapping[str, Any],
    points: int,
    is_sparse: bool,
) -> dict[str, ModelSource[SegmentSpec]]:
    """Return the shipped models from which this run may start."""
    if not options.allows_shipped_start:
        return {}
    if interrupted:
        taken = interrupted.get(START_ENTRY)
        return {name: one for name, one in list_shipped_starts(spec).items() if name == taken}
    if is_sparse:  # Few labels cannot tell the models apart, and are too few to start from nothing.
        return {
            name: one for name, one in list_shipped_starts(spec).items() if name == GENERAL_MODEL
        }
    is_brief = options.minutes is not None and options.minutes < _MIN_MINUTES_TO_CHOOSE
    return {} if is_brief or points < _MIN_POINTS_TO_CHOOSE else list_shipped_starts(spec)


def _start_from_shipped(
    task: SegmentTrainingTask,
    starts: Mapping[str, ModelSource[SegmentSpec]],
    is_sparse: bool,
    is_resumed: bool,
) -> TrainingStart:
    """Start from the model whose features give the best linear probe, and keep that probe."""
    names = list(starts)
    specs = [task.spec.model_copy(update={"network": starts[n].spec.network}) for n in names]
    networks = [
        build_starting_network(starts[name].task, spec, 0, starts[name])
        for name, spec in zip(names, specs, strict=True)
    ]
    best = 0
    if not is_resumed:
        samples = [
            sample_features(network, task.sampler, spec, task.recipe)
            for network, spec in zip(networks, specs, strict=True)
        ]
        if len(names) > 1:
            scores = [score_features(*pair, task) for pair in zip(networks, samples, strict=True)]
            best = int(ProcessGroup().run_on_rank0(lambda: float(np.argmax(scores))))
            log.debug("The linear probes of %s score %s.", names, scores)
        fit_to_labels(networks[best], samples[best], task)
    log.info('Starting from the shipped model %s; `init="none"` starts from nothing.', names[best])
    recipe = replace(task.recipe, optimisation=replace(task.optimisation, rate=_SHIPPED_START_RATE))
    task.spec, task.recipe = specs[best], soften_recipe(recipe) if is_sparse else recipe
    task.optimisation = task.recipe.optimisation
    return TrainingStart(networks[best], task, starts[names[best]], shipped=names[best])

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
from pointwright.segment.training.auto_config import change_voxel
from pointwright.segment.training.crops import LabelledScan, count_labels, has_sparse_labels
from pointwright.segment.training.fine_tuning import (
    SegmentFineTuning,
    fit_to_labels,
    sample_features,
    soften_recipe,
)
from pointwright.segment.training.options import SegmentTrainingOptions
from pointwright.segment.training.recipes import SegmentRecipe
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
        starts = _list_candidates(spec, options, interrupted, split.training, is_sparse)
        if starts:
            rate = replace(recipe.optimisation, rate=_SHIPPED_START_RATE)
            recipe = soften_recipe(recipe) if is_sparse else replace(recipe, optimisation=rate)
            candidates = [
                _build_candidate(name, source, split, spec, recipe, options)
                for name, source in starts.items()
            ]
            start = candidates[0] if interrupted else _choose_by_probe(candidates)
            log.info(
                'Starting from the shipped model %s; `init="none"` starts from nothing.',
                start.shipped,
            )
            return start
        task = SegmentTrainingTask(*scans, spec, recipe)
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
    scans: Sequence[LabelledScan],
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
    points = sum(len(scan.prepared) for scan in scans)
    is_brief = options.minutes is not None and options.minutes < _MIN_MINUTES_TO_CHOOSE
    return {} if is_brief or points < _MIN_POINTS_TO_CHOOSE else list_shipped_starts(spec)


def _build_candidate(
    name: str,
    source: ModelSource[SegmentSpec],
    split: ValidationSplit,
    spec: SegmentSpec,
    recipe: SegmentRecipe,
    options: SegmentTrainingOptions,
) -> TrainingStart:
    """Return the start from a shipped model. It brings its network, and its voxels if finer."""
    training, voxel = split.training, spec.voxel
    if options.voxel is None and name != GENERAL_MODEL and source.spec.voxel < voxel:
        voxel = source.spec.voxel
        training = change_voxel(training, voxel)
    spec = spec.model_copy(update={"network": source.spec.network, "voxel": voxel})
    network = build_starting_network(source.task, spec, options.seed, source)
    task = SegmentTrainingTask(training, split.validation, spec, recipe)
    return TrainingStart(network, task, source, shipped=name)


def _choose_by_probe(candidates: Sequence[TrainingStart]) -> TrainingStart:
    """Return the start whose features give the best linear probe. The probe is its classifier."""
    samples = [
        sample_features(one.network, one.task.sampler, one.task.spec, one.task.recipe)
        for one in candidates
    ]
    best = 0
    if len(candidates) > 1:
        pairs = zip(candidates, samples, strict=True)
        scores = [score_features(one.network, own, one.task) for one, own in pairs]
        log.debug("The probes of %s score %s.", [one.shipped for one in candidates], scores)
        best = int(ProcessGroup().run_on_rank0(lambda: float(np.argmax(scores))))
    fit_to_labels(candidates[best].network, samples[best], candidates[best].task)
    return candidates[best]

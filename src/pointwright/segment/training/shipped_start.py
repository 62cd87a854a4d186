"""Choosing the shipped model from which a run with default options starts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pointwright.learn.model_file import Weights, list_shipped_models, read_model
from pointwright.learn.task import ModelSource
from pointwright.segment.inputs import COLUMNS, InputField, count_columns
from pointwright.segment.metrics import Scores
from pointwright.segment.networks.swift_settings import SwiftSettings
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.task import SegmentTask

if TYPE_CHECKING:
    from torch import nn

    from pointwright.segment.training.fine_tuning import VoxelFeatures
    from pointwright.segment.training.task import SegmentTrainingTask

GENERAL_MODEL = "general"
"""The shipped model that suits any voxel size. Its classes only served to shape its features."""
_MAX_VOXEL_RATIO = 1.7
_ENTRY_WEIGHT = "stages.0.entry.linear.weight"
_ENTRY_MEAN = "stages.0.entry.norm.running_mean"


def has_own_classes(model: ModelSource[SegmentSpec]) -> bool:
    """Return whether a model's classes are for use, so that fine-tuning keeps them."""
    return model.path is None or model.path != list_shipped_models().get(GENERAL_MODEL)


def list_shipped_starts(spec: SegmentSpec) -> dict[str, ModelSource[SegmentSpec]]:
    """Return the shipped models that suit a new model's voxels and fields, by name.

    Each is converted to read exactly the new model's fields.
    """
    task, starts = SegmentTask(), {}
    scalings = {item.name: item.scaling for item in spec.inputs}
    for name, path in list_shipped_models().items():
        weights, metadata = read_model(path)
        if metadata.get("task", "segment") != "segment":
            continue
        own = task.parse_spec(task.migrate_metadata(metadata))
        ratio = max(own.voxel / spec.voxel, spec.voxel / own.voxel)
        has_fields = all(
            scalings[item.name] == item.scaling if item.name in scalings else item.optional
            for item in own.inputs
        )
        suits_voxel = name == GENERAL_MODEL or ratio <= _MAX_VOXEL_RATIO
        if isinstance(own.network, SwiftSettings) and has_fields and suits_voxel:
            converted = convert_inputs(weights, own.inputs, spec.inputs)
            own = own.model_copy(update={"inputs": spec.inputs})
            starts[name] = ModelSource(task, own, converted, path)
    return starts


def convert_inputs(
    weights: Weights, old: Sequence[InputField], new: Sequence[InputField]
) -> Weights:
    """Return a `swift` network's weights for other fields, with the same result where it can be.

    A field that is new gets weights of zero, and one that is gone counts as absent. The column
    that says that a field is present is folded into batch norm if the field becomes required.
    """
    matrix, mean = weights[_ENTRY_WEIGHT], weights[_ENTRY_MEAN]
    starts = matrix.shape[1] - count_columns(old) + np.cumsum([0, *(item.width for item in old)])
    geometry, *blocks, _ = np.split(matrix, starts, axis=1)
    block_of_field = {item.name: block for item, block in zip(old, blocks, strict=True)}
    parts = [geometry]
    for item in new:
        block = np.zeros((len(matrix), COLUMNS[item.name] + 1), matrix.dtype)
        known = block_of_field.get(item.name, block)
        block[:, : known.shape[1]] = known
        parts.append(block[:, : item.width])
        if not item.optional:
            mean = mean - block[:, -1]
    return {**weights, _ENTRY_WEIGHT: np.concatenate(parts, axis=1), _ENTRY_MEAN: mean}


def score_features(
    network: "nn.Module", samples: Sequence["VoxelFeatures"], task: "SegmentTrainingTask"
) -> float:
    """Return the mIoU of a linear probe that is fitted to half of the crops, on the others."""
    from pointwright.segment.training.fine_tuning import fit_to_labels

    fit_to_labels(network, samples[::2], task)
    classifier, parts = network.get_submodule("classifier"), []
    for features, targets in samples[1::2]:
        predicted = classifier(features).argmax(dim=1).numpy()
        names = task.spec.classes.names
        parts.append(Scores.from_indices(names, targets.numpy(), predicted, task.sets))
    return Scores.pool(parts).miou

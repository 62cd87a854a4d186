"""Making an ordinary model from a session, by knowledge distillation.

The session's labels are the targets for a readout: one hidden layer on the backbone's features.
The backbone's own weights stay as they are.
"""

from collections.abc import Sequence

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.geometry.sampling import random_subsample
from pointwright.io.units import Coordinates
from pointwright.learn.model_file import Weights
from pointwright.segment.classes import Classes
from pointwright.segment.marks import ClassEntry, RowMarks
from pointwright.segment.spec import SegmentSpec
from pointwright.teaching.backbone import Backbone
from pointwright.teaching.features import SessionFeatures, build_grid
from pointwright.teaching.learner import Learner

_UNITS = 64


def distil_model(
    scans: Sequence[PointCloud],
    coordinates: Coordinates,
    backbone: Backbone,
    features: SessionFeatures,
    learner: Learner,
    entries: Sequence[ClassEntry],
    marks: Sequence[RowMarks],
) -> tuple[SegmentSpec, Weights]:
    """Return the spec and the weights of a model that labels as the session does."""
    from pointwright.teaching.networks import fit_readout

    inputs, logits, targets = [], [], []
    for cloud, scan in zip(scans, features.scans, strict=True):
        rows = random_subsample(np.flatnonzero(scan.is_usable), 40_000 // len(scans))
        grid = build_grid(cloud, backbone, coordinates)
        for tile in grid.tiles:
            result = tile.run(backbone)
            own = np.flatnonzero(np.isin(tile.voxels, grid.voxel_of_row[rows]))
            inputs.append(result.gather(tile.own[own]))
            logits.append(result.logits[tile.own[own]])
            targets.append(learner.predict(scan, tile.voxels[own]))
    sample, is_old = np.concatenate(inputs), learner.columns >= 0
    mean, scale = sample.mean(axis=0), 1 / (sample.std(axis=0) + 0.05)
    offsets = np.concatenate(logits)[:, learner.columns] * is_old
    readout = fit_readout((sample - mean) * scale, offsets, np.concatenate(targets), _UNITS)
    weights = dict(backbone.source.weights)
    hidden = readout.hidden_weight * scale
    ends = np.cumsum([level.shape[1] for level in result.levels])
    added = {f"readout.{n}.weight": w for n, w in enumerate(np.split(hidden, ends[:-1], axis=1))}
    added["readout.0.bias"] = readout.hidden_bias - hidden @ mean
    for key, array in added.items():
        weights[key] = np.concatenate([weights.get(key, array[:0]), array]).copy()
    old = weights["classifier.weight"][learner.columns] * is_old[:, None]
    weights["classifier.weight"] = np.concatenate([old, readout.output_weight], axis=1).copy()
    weights["classifier.bias"] = (
        weights["classifier.bias"][learner.columns] * is_old + readout.output_bias
    )
    names, ids, _ = zip(*(entries[index] for index in learner.classes), strict=True)
    network = backbone.spec.network.model_copy(update={"readout": len(weights["readout.0.bias"])})
    update = {"network": network, "classes": Classes(names=names, ids=ids)}
    return backbone.spec.model_copy(update=update), weights

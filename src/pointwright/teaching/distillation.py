"""Making an ordinary model from a session, by knowledge distillation.

The session's labels are the targets for a readout: one hidden layer on the backbone's features.
The backbone's own weights stay as they are, so a starting model forgets nothing.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import pointwright
from pointwright.learn.model_file import Weights
from pointwright.progress import show_progress
from pointwright.segment.classes import Classes
from pointwright.segment.networks.swift_settings import SwiftSettings
from pointwright.segment.scan_check import PROFILE_KEY, summarise_profiles
from pointwright.segment.spec import SegmentSpec
from pointwright.teaching.backbone import Backbone
from pointwright.teaching.features import ScanFeatures
from pointwright.teaching.learner import Learner
from pointwright.teaching.views import VIEWS, ScanView

_SAMPLES_PER_VIEW, _SAMPLED_SHARE = 4000, 0.25
_CLASS_BALANCE = 0.5
_UNITS = 64
_DEVIATION_FLOOR = 0.05


def distil_weights(
    views: Iterable[ScanView], scans: Sequence[ScanFeatures], backbone: Backbone, learner: Learner
) -> Weights:
    """Return the backbone's weights, with a classifier and a readout that label as the learner."""
    weights, is_old = dict(backbone.source.weights), learner.columns >= 0
    weights["classifier.weight"] = weights["classifier.weight"][learner.columns] * is_old[:, None]
    weights["classifier.bias"] = weights["classifier.bias"][learner.columns] * is_old
    if not len(learner.scored):  # The marks change nothing.
        return weights
    from pointwright.teaching.networks import fit_readout

    rng, samples = np.random.default_rng(0), []
    with show_progress("Making the model", 2 * VIEWS) as report:
        for view in views:
            # With the view's own logits, the readout has no work where the marks change nothing.
            tile = backbone.read_features(view.graph)
            wanted = learner.predict(scans[view.scan], view.scan, view.cells, tile.logits)
            rows = _sample_voxels(wanted.argmax(axis=0), view.counts, rng)
            logits = tile.logits[rows][:, learner.columns] * is_old
            samples.append((tile.gather(rows), logits, wanted.T[rows]))
            report(len(samples))
        features, offsets, targets = map(np.concatenate, zip(*samples, strict=True))
        samples.clear()
        mean, scale = features.mean(axis=0), 1 / (features.std(axis=0) + _DEVIATION_FLOOR)
        features -= mean
        features *= scale
        readout = fit_readout(features, offsets, targets, _UNITS)

    # The standardisation is folded into the layer, which is then cut up by level.
    hidden = readout.hidden_weight * scale
    ends = np.cumsum([sum(part.shape[1] for part in level) for level in tile.levels])
    added = {f"readout.{n}.weight": w for n, w in enumerate(np.split(hidden, ends[:-1], axis=1))}
    added["readout.0.bias"] = readout.hidden_bias - hidden @ mean
    for key, array in added.items():  # A model that was taught before has a readout already.
        weights[key] = np.concatenate([weights.get(key, array[:0]), array])
    weights["classifier.weight"] = np.hstack([weights["classifier.weight"], readout.output_weight])
    weights["classifier.bias"] = weights["classifier.bias"] + readout.output_bias
    return {key: array.copy(order="C") for key, array in weights.items()}


def build_spec(
    backbone: Backbone, weights: Weights, classes: Classes, marks: dict[str, int]
) -> SegmentSpec:
    """Return the spec for the result of `distil_weights`. `marks` counts them for each class."""
    spec = backbone.spec
    assert isinstance(spec.network, SwiftSettings)
    channels = {name: count for name, count in spec.network.channels.items() if name != "readout"}
    units = len(weights.get("readout.0.bias", ()))
    record: dict[str, Any] = {
        "release": pointwright.__version__,
        "init": backbone.name,
        "scans": len(backbone.checks),
        "marks": marks,
    }
    inherited = ["credit", "recipe", PROFILE_KEY] if backbone.usual_classes else ["credit"]
    record |= {key: spec.training[key] for key in inherited if key in spec.training}
    if backbone.usual_classes is None:
        record[PROFILE_KEY] = summarise_profiles([check.profile for check in backbone.checks])
    supplied = {
        label for name in spec.supplier_classes for label in spec.classes.id_lists.get(name, ())
    }
    return spec.model_copy(
        update={
            "network": spec.network.model_copy(update={"readout": units, "channels": channels}),
            "classes": classes,
            "supplier_classes": tuple(
                name
                for name, ids in classes.id_lists.items()
                if backbone.is_start and ids[0] in supplied
            ),
            "training": record,
        }
    )


def _sample_voxels(classes: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return random rows of voxels with these classes and point counts. Rare classes get more."""
    points = np.sqrt(counts)
    weights = points / np.bincount(classes, points)[classes] ** _CLASS_BALANCE
    count = min(_SAMPLES_PER_VIEW, int(len(classes) * _SAMPLED_SHARE) + 1)
    return rng.choice(len(classes), count, p=weights / weights.sum())

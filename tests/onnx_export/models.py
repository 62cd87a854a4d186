"""Small untrained models, whose outputs still depend on every layer."""

import numpy as np
import torch

import pointwright as pw
from pointwright.complete.spec import AnchorSettings, CompleteSpec, PcnSettings
from pointwright.learn.model_file import write_model
from pointwright.segment.classes import Classes
from pointwright.segment.networks.predictor import to_tensors
from pointwright.segment.networks.swift_settings import SwiftSettings, SwiftStageSettings
from pointwright.segment.onnx import make_example
from pointwright.segment.spec import SegmentSpec

CLASSES = Classes(names=("ground", "wall", "bush"), ids=((4,), (12, 13), (14,)))
# Pruned, to odd widths.
SWIFT = SwiftSettings(
    stages=(
        SwiftStageSettings(width=24, neighbours=8, hidden=(0,)),
        SwiftStageSettings(width=32, neighbours=8, hidden=(16,), smoothing=(0,)),
    ),
    summed=24,
    head=16,
    channels={"stages.1": 27, "head": 13},
)


def write_untrained(path, settings):
    torch.manual_seed(0)
    if isinstance(settings, AnchorSettings | PcnSettings):
        spec = CompleteSpec(network=settings, points=256)
        network = settings.build()
    else:
        spec = SegmentSpec(network=settings, classes=CLASSES, inputs=(), voxel=0.3, patch=1500)
        network = spec.build_network()
        for name, values in network.state_dict().items():
            if "norm" in name and values.is_floating_point():
                values.add_(0.3 * torch.rand_like(values))
        with torch.no_grad():  # So that every class wins somewhere.
            logits = network.eval()(to_tensors(make_example(spec, 1500)))
            spread = 2 * logits.std(dim=0).mean()
            network.classifier.bias.sub_(logits.mean(dim=0)).div_(spread)
            network.classifier.weight.div_(spread)
    weights = {name: values.numpy() for name, values in network.state_dict().items()}
    write_model(path, weights, spec.model_dump(mode="json"))
    return path


def carton(seed):
    """The faces of a box that a sensor at the origin sees, and all six."""
    rng = np.random.default_rng(seed)
    whole = rng.uniform(-1, 1, (3000, 3))
    whole /= np.abs(whole).max(axis=1, keepdims=True)
    seen = (whole[:, 0] == -1) | (whole[:, 1] == -1) | (whole[:, 2] == 1)
    whole = whole * rng.uniform(0.06, 0.15, 3) + (1.2, 0.8, -0.6)
    return pw.PointCloud(whole[seen] + rng.normal(0, 5e-4, (seen.sum(), 3))), pw.PointCloud(whole)

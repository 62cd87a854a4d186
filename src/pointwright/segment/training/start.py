"""The network that a run starts from."""

import numpy as np
import torch
from torch import nn

from pointwright.learn.devices import CPU, keep_random_state, seed_draws
from pointwright.segment.networks.predictor import build_network
from pointwright.segment.spec import SegmentSpec


def starting_network(
    spec: SegmentSpec, seed: int, base: tuple[SegmentSpec, dict[str, np.ndarray]] | None
) -> nn.Module:
    """Random weights, or a base model's. Classes that the base does not name start afresh."""
    with keep_random_state():
        seed_draws(CPU, seed)
        network = build_network(spec)
    if base is None:
        return network
    base_spec, weights = base
    state = {name: torch.from_numpy(array) for name, array in weights.items()}
    for name in ("classifier.weight", "classifier.bias"):
        rows = network.state_dict()[name]
        for row, class_name in enumerate(spec.classes.names):
            if class_name in base_spec.classes.names:
                rows[row] = state[name][base_spec.classes.names.index(class_name)]
        state[name] = rows
    network.load_state_dict(state)
    return network

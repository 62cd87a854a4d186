"""The state of a run, and the checkpoint from which it resumes. Nothing is pickled."""

from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from pointwright.learn.devices import get_weights, load_weights
from pointwright.learn.model_file import read_model, write_model
from pointwright.learn.optimiser import build_optimisers
from pointwright.learn.schedule import History, Optimisation, Round


class RunState:
    """The network in training, its moving average, the best average so far, and the history.

    `identity` holds the run's data and settings. It is stored with each checkpoint.
    """

    def __init__(
        self, network: nn.Module, optimisation: Optimisation, identity: dict[str, Any]
    ) -> None:
        self.live = network.train()
        self.average, self.best = deepcopy(network).eval(), deepcopy(network).eval()
        self.optimisers = build_optimisers(network, optimisation)
        self.history = History()
        self.norms = [part for part in network.modules() if isinstance(part, nn.BatchNorm1d)]
        self._identity = identity
        self._networks = nn.ModuleDict(
            {"live": network, "average": self.average, "best": self.best}
        )
        self._average_tensors, self._live_tensors = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (self.average, network)
        )

    def update_average(self, share: float) -> None:
        """Move the average this share of the way to the live weights."""
        # PyTorch takes 1 - share and subtracts it from 1 again, which is exact for a float32.
        update = get_ema_multi_avg_fn(decay=1 - float(np.float32(share)))
        update(self._average_tensors, self._live_tensors, None)

    def save(self, path: Path) -> None:
        """Write a checkpoint. An optimiser's arrays are named "optimiser/parameter/slot"."""
        arrays = get_weights(self._networks)
        for which, optimiser in enumerate(self.optimisers):
            for parameter, slots in optimiser.state_dict()["state"].items():
                for slot, tensor in slots.items():
                    arrays[f"{which}/{parameter}/{slot}"] = tensor.cpu().numpy()
        write_model(path, arrays, {"run": self._identity, "history": asdict(self.history)})

    def restore(self, path: Path) -> None:
        """Take the weights, the optimisers' state and the history from a checkpoint."""
        arrays, metadata = read_model(path)
        load_weights(self._networks, {name: arrays[name] for name in arrays if "/" not in name})
        states = [optimiser.state_dict() for optimiser in self.optimisers]
        for name, array in arrays.items():
            if "/" in name:
                which, parameter, slot = name.split("/")
                slots = states[int(which)]["state"].setdefault(int(parameter), {})
                slots[slot] = torch.from_numpy(array)
        for optimiser, state in zip(self.optimisers, states, strict=True):
            optimiser.load_state_dict(state)
        self.history = _parse_history(metadata)


def _parse_history(metadata: dict[str, Any]) -> History:
    stored = dict(metadata["history"])
    if "voxels" in stored:  # Before format 3, each view of completion counted as its points.
        stored["samples"] = stored.pop("voxels") // metadata["run"].get("points", 1)
    stored["rounds"] = [Round(*values) for values in stored["rounds"]]
    return History(**stored)

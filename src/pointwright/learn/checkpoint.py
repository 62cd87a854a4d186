"""All that a run needs to go on after a kill, without pickling."""

from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from pointwright.errors import DataError
from pointwright.learn.model_file import read_model, write_model
from pointwright.learn.optimiser import build_optimisers
from pointwright.learn.schedule import History, Optimisation, Round
from pointwright.runtime.threads import get_world_size


def get_weights(network: nn.Module) -> dict[str, np.ndarray]:
    """A network's state as arrays."""
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


class RunState:
    """The network in training, its running average, the best average so far and the history."""

    def __init__(self, network: nn.Module, recipe: Optimisation, settings: dict[str, Any]) -> None:
        self.live = network.train()
        self.average, self.best = deepcopy(network).eval(), deepcopy(network).eval()
        self.optimisers = build_optimisers(network, recipe)
        self.history = History()
        self.norms = [part for part in network.modules() if isinstance(part, nn.BatchNorm1d)]
        self._settings = {**settings, "number of processes": get_world_size()}
        self._networks = nn.ModuleDict(
            {"live": network, "average": self.average, "best": self.best}
        )
        self._averaged, self._trained = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (self.average, network)
        )

    def update_average(self, share: float) -> None:
        """Move the average this share of the way to the live weights."""
        torch._foreach_lerp_(self._averaged, self._trained, share)

    def save(self, path: Path) -> None:
        """Write a checkpoint."""
        tensors = get_weights(self._networks)
        for which, optimiser in enumerate(self.optimisers):
            for parameter, slots in optimiser.state_dict()["state"].items():
                for slot, tensor in slots.items():
                    tensors[f"{which}/{parameter}/{slot}"] = tensor.cpu().numpy()
        write_model(path, tensors, {"run": self._settings, "history": asdict(self.history)})

    def restore(self, path: Path) -> None:
        """Take up a checkpoint, if it was made with the same data and settings."""
        arrays, metadata = read_model(path)
        earlier = {"number of processes": 1, **metadata.get("run", {})}
        changed = [key for key, value in self._settings.items() if earlier.get(key) != value]
        if changed:
            raise DataError(
                f"the interrupted run had other {', '.join(changed)}: repeat its command "
                f"with --resume, or delete {path} to start again"
            )
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        self._networks.load_state_dict({k: v for k, v in tensors.items() if "/" not in k})
        states = [optimiser.state_dict() for optimiser in self.optimisers]
        for name, tensor in tensors.items():
            if "/" in name:
                which, parameter, slot = name.split("/")
                states[int(which)]["state"].setdefault(int(parameter), {})[slot] = tensor
        for optimiser, state in zip(self.optimisers, states, strict=True):
            optimiser.load_state_dict(state)
        self.history = History(**metadata["history"])
        self.history.rounds = [Round(*values) for values in self.history.rounds]

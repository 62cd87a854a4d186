"""From a network to a narrower one that does nearly the same."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from pointwright.learn.pruning.sensitivity import Curvature, joined, repaired
from pointwright.learn.pruning.wiring import layers_of
from pointwright.learn.widths import Member


@torch.no_grad()
def transplant(
    wide: nn.Module, narrow: nn.Module, gone: set[Member], curvatures: Mapping[str, Curvature]
) -> None:
    """Give `narrow` the weights of `wide`, less the channels that are gone.

    A layer that loses inputs is refitted to those that stay, if its curvature is given.
    """
    targets = dict(narrow.named_modules())
    for name, module, *sides in layers_of(wide):
        if name not in targets:
            continue
        rows, columns = ([i for i, m in enumerate(side) if m not in gone] for side in sides)
        state = {k: v.cpu()[rows] if v.ndim else v for k, v in module.state_dict().items()}
        if isinstance(module, nn.Linear):
            weight = joined(state["weight"], state.get("bias"))
            kept = [*columns, *range(module.in_features, weight.shape[1])]
            refit = name in curvatures and len(kept) < weight.shape[1]
            weight = repaired(curvatures[name], weight, kept) if refit else weight[:, kept]
            state["weight"] = weight[:, : len(columns)]
            if "bias" in state:
                state["bias"] = weight[:, -1]
        targets[name].load_state_dict(state)


@torch.no_grad()
def recalibrate(network: nn.Module, losses: Iterable[Tensor]) -> None:
    """Estimate each batch norm's statistics anew, as the mean over the batches of `losses`."""
    norms = {part: part.momentum for part in network.modules() if isinstance(part, nn.BatchNorm1d)}
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = None
    for _ in losses if norms else ():
        pass
    for norm, momentum in norms.items():
        norm.momentum = momentum

"""PCN as the paper draws it, with the weights of ours: the reference for its speed and results."""

import torch
from torch import Tensor

from pointwright.complete.networks.pcn import Pcn


def run_plain_pcn(network: Pcn, xyz: Tensor) -> Tensor:
    """Return (B, 16384, 3) points for (B, N, 3). Each code is concatenated to every point."""
    gains = network.gains
    local = network.first(gains.points * xyz)
    whole = local.max(dim=1, keepdim=True).values.expand_as(local)
    joined = network.join(torch.cat([local, whole], dim=2)).relu()
    code = network.second(joined).max(dim=1).values
    code = code if network.norm is None else network.norm(code)
    coarse = gains.output * network.coarse(code).unflatten(1, (-1, 3))
    centres = coarse.repeat_interleave(len(network.grid), dim=1)
    grid = network.grid.repeat(len(xyz), coarse.shape[1], 1)
    codes = code[:, None].expand(-1, centres.shape[1], -1)
    rows = torch.cat([gains.grid * grid, gains.coarse * centres, gains.code * codes], dim=2)
    return centres + gains.output * network.offset(network.bend(network.fold(rows).relu()).relu())

"""Data-parallel training under `torchrun`. Without it, the group has one process."""

import atexit
import os
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import torch
import torch.distributed as dist
from torch import Tensor

from pointwright.runtime.threads import get_rank, get_world_size, set_default_variable

_LOOPBACK = "127.0.0.1"
_LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"


class ProcessGroup:
    """The processes that train one network. Each must make the same calls in the same order."""

    def __init__(self) -> None:
        self.size, self.rank = get_world_size(), get_rank()
        if self.size > 1 and not dist.is_initialized():
            _init_process_group(self.size, self.rank)

    def run_on_rank0(self, work: Callable[[], float | None]) -> float:
        """Run `work` in the first process only, and return its result in all. None becomes 0."""
        result = (work() if self.rank == 0 else None) or 0.0
        if self.size == 1:
            return result
        shared = torch.tensor(result, dtype=torch.float64)
        dist.broadcast(shared, 0)
        return shared.item()

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the processes, in one exchange."""
        flat = torch.cat([tensor.flatten().cpu() for tensor in tensors])
        dist.all_reduce(flat)
        means = flat.div_(self.size).split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view_as(tensor))


def _init_process_group(size: int, rank: int) -> None:
    """Join the other processes. On one machine, listen on loopback only, unlike PyTorch."""
    store = None
    with ExitStack() as stack:
        if os.environ.get("LOCAL_WORLD_SIZE") == str(size):
            stack.enter_context(set_default_variable("GLOO_SOCKET_IFNAME", _LOOPBACK_INTERFACE))
            if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":  # Then torchrun has none.
                port = int(os.environ["MASTER_PORT"])
                listener = socket.create_server((_LOOPBACK, port)).detach() if rank == 0 else None
                store = dist.TCPStore(_LOOPBACK, port, size, rank == 0, master_listen_fd=listener)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size)
    atexit.register(dist.destroy_process_group)

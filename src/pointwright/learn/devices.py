"""Running a network in PyTorch: its device, its precision, its random numbers and its weights."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pointwright.errors import PointwrightError
from pointwright.options import check_choice
from pointwright.runtime.threads import set_default_variable

DEVICES = ("auto", "cpu", "cuda", "mps")
CPU = torch.device("cpu")
_FULL_MPS = "MPS backend out of memory"


def pick_device(name: str) -> torch.device:
    """Return the device of this name. `auto` never takes MPS, where training does not repeat."""
    check_choice("device", name, DEVICES)
    if name in ("auto", "cuda") and torch.cuda.is_available():
        # Under torchrun, a machine's processes take its GPUs in turn.
        return torch.device(
            "cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
        )
    if name == "mps" and torch.backends.mps.is_available():
        return torch.device("mps")
    if name in ("auto", "cpu"):
        return CPU
    raise PointwrightError(
        f'`device="{name}"` was asked for, but PyTorch {torch.__version__} finds no such GPU'
    )


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def tensor_on(device: torch.device, array: np.ndarray) -> Tensor:
    """Return the array as a tensor on the device. On the CPU, it shares the array's memory."""
    return torch.from_numpy(array).to(device)


def mixed_precision(device: torch.device, on_cpu: bool = False) -> AbstractContextManager[Any]:
    """Return a context that autocasts to bfloat16, on the GPUs that have it.

    bfloat16 has the range of float32, so the loss needs no scaling. With `on_cpu`, a processor
    that multiplies in bfloat16 does so too, which pays only for a network of wide layers.
    """
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.autocast("cuda", torch.bfloat16)
    if on_cpu and device == CPU and torch.cpu.get_capabilities().get("avx512_bf16"):
        return torch.autocast("cpu", torch.bfloat16)
    return nullcontext()


def full_precision(device: torch.device) -> AbstractContextManager[Any]:
    """Return a context that suspends `mixed_precision`."""
    if torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


def call_in_float32(work: Callable[..., Tensor], first: Tensor, *others: Any) -> Tensor:
    """Return `work(first, *others)` in float32, even inside `mixed_precision`.

    It is for work on coordinates, which bfloat16 would round.
    """
    if not torch.is_autocast_enabled(first.device.type):
        return work(first, *others)
    with torch.autocast(first.device.type, enabled=False):
        return work(first.float(), *others)


def seed_draws(device: torch.device, seed: int) -> None:
    """Seed the generators that a network on this device draws from."""
    # `torch.manual_seed` seeds every kind of device, which is too slow for a step on the CPU.
    (torch.default_generator if device == CPU else torch).manual_seed(seed)


def keep_random_state(device: torch.device = CPU) -> AbstractContextManager[None]:
    """Return a context that restores the host program's generators, which `seed_draws` changes."""
    if device.type == "cuda":
        return torch.random.fork_rng(range(torch.cuda.device_count()))
    if device.type == "mps":
        return torch.random.fork_rng([0], device_type="mps")
    return torch.random.fork_rng([], device_type="cpu")


@contextmanager
def use_deterministic_kernels(device: torch.device) -> Iterator[None]:
    """Make CUDA repeatable. It otherwise sums gradients in the order that its threads finish."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with set_default_variable("CUBLAS_WORKSPACE_CONFIG", ":4096:8"):
            yield
    finally:
        torch.use_deterministic_algorithms(False)


@contextmanager
def translate_oom(remedy: str = 'try `device="cpu"`') -> Iterator[None]:
    """Turn PyTorch's out-of-memory error into a `PointwrightError` that names the remedy."""
    try:
        yield
    except RuntimeError as error:
        # MPS has no class of error for it.
        if not isinstance(error, torch.OutOfMemoryError) and _FULL_MPS not in str(error):
            raise
        raise PointwrightError(f"the GPU has too little free memory; {remedy}") from error


class TorchPredictor:
    """A trained network on a device. Each task's subclass calls it on arrays.

    Without a device's name, the network stays where it is.
    """

    @translate_oom()
    def __init__(self, network: nn.Module, device: str | None = None) -> None:
        self._requested_device = device
        self.network = (network if device is None else network.to(pick_device(device))).eval()
        self.device = device_of(self.network)

    def get_weights(self) -> dict[str, np.ndarray]:
        return get_weights(self.network)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the requested device, so that a worker picks from those of its own machine."""
        return type(self), (deepcopy(self.network).cpu(), self._requested_device)


def get_weights(network: nn.Module) -> dict[str, np.ndarray]:
    """Return a network's state as arrays. On the CPU, they share its memory."""
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, weights: dict[str, np.ndarray]) -> nn.Module:
    """Copy arrays into a network, and return it. Raises `RuntimeError` if they do not fit."""
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return network

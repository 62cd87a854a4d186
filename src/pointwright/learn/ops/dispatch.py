"""The choice between an operation's fused CPU kernel and its plain PyTorch definition."""

import numpy as np
import torch
from torch import Tensor


def can_fuse(values: Tensor) -> bool:
    """Return whether a fused kernel may run on this tensor.

    Kernels take float32 on the CPU. Other devices, autocast and exporters need the definition.
    """
    return (
        values.device.type == "cpu"
        and values.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()
    )


def to_numpy(values: Tensor) -> np.ndarray:
    """Return a tensor as a C-contiguous array, which shares its memory if it is contiguous."""
    return values.detach().contiguous().numpy()

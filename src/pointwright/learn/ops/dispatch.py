"""The choice between an operation's fused kernel and its plain definition."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def fusable(values: Tensor) -> bool:
    """Kernels take float32 on the CPU; other devices and exporters get the definition."""
    return (
        values.device.type == "cpu"
        and values.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()
    )


def array(values: Tensor) -> np.ndarray:
    """A contiguous NumPy view of a tensor, for a kernel."""
    return values.detach().contiguous().numpy()


def rows_at(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]` of (N, C) values, in the form that ONNX has as one quick operator."""
    return functional.embedding(index, values)


def offsets_at(values: Tensor, index: Tensor) -> Tensor:
    """`values[index] - values[:, None]`. ONNX Runtime is slow to broadcast short rows."""
    return rows_at(values, index) - values.repeat(1, index.shape[1]).view(*index.shape, -1)

"""Runs commands on a device that is not the CPU, though the CPU does its sums.

Like a GPU, it gets each operation's plain definition, has no NumPy view, and refuses tensors of
the CPU. A device cannot be unregistered, so this is a process of its own. It takes commands as
JSON, and prints how many operations each of them ran on the device.
"""

import json
import sys
from contextlib import redirect_stdout

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from pointwright.cli.app import main
from pointwright.complete.training import task as completing
from pointwright.learn import devices, loop
from pointwright.segment.training import task as labelling

_setup_privateuseone_for_python_backend("gpu")
GPU = torch.device("gpu", 0)
COPIES = (torch.ops.aten.copy_.default, torch.ops.aten._to_copy.default)


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        with torch.inference_mode(held.is_inference()):
            layout = held.shape, held.stride(), held.storage_offset()
            tensor = cls._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=GPU)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise AssertionError("the mode answers first")


class Simulation(TorchDispatchMode):
    operations = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd):
            with self:  # In inference mode, `to` and its like arrive undivided.
                return operation.decompose(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        there = any(isinstance(tensor, OnGpu) for tensor in tensors)
        if there and operation not in COPIES:
            assert all(isinstance(t, OnGpu) or t.ndim == 0 for t in tensors), (
                f"mixed in {operation}"
            )
        if kwargs.get("device") is not None:
            there = kwargs["device"].type == GPU.type
        plain_args, plain_kwargs = tree_map(_on_cpu, (args, kwargs))
        result = operation(*plain_args, **plain_kwargs)
        if not there:
            return result
        self.operations += 1
        if operation._schema.is_mutable and operation._schema.name.endswith("_"):
            return None if result is None else args[0]
        return tree_map_only(torch.Tensor, OnGpu, result)


def _on_cpu(value):
    if isinstance(value, torch.device):
        return devices.CPU
    return value.held if isinstance(value, OnGpu) else value


if __name__ == "__main__":
    devices.pick_device = lambda name: GPU
    labelling._FEWEST_STEPS = completing._FEWEST_STEPS = loop._ROUNDS = 2
    completing._VIEWS_TO_VALIDATE = 1
    counts = []
    for command in json.loads(sys.argv[1]):
        with Simulation() as simulation, redirect_stdout(sys.stderr):
            assert main(command) == 0
        counts.append(simulation.operations)
    print(json.dumps(counts))

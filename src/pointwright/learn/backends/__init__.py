"""Networks that are written once, and run in PyTorch or on NumPy arrays.

A network is made of `Block`s. They take their layers and operations from `ops`, which is one of two
modules with the same public names. `pytorch` defines each, and is what trains, exports and runs on
a GPU. `arrays` runs trained weights on the CPU, and does not import PyTorch.

`ops.xp` is `torch` or `numpy`. A block uses only the functions and methods that the two share.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

Array = Any
"""A tensor or a NumPy array."""
Backend = Literal["pytorch", "arrays"]


def get_ops(backend: Backend) -> Any:
    """Return a backend's module."""
    return import_module(f"{__name__}.{backend}")


def get_ops_of(array: Array) -> Any:
    """Return the module of the backend that works on this array."""
    return get_ops("arrays" if isinstance(array, np.ndarray) else "pytorch")


class Block:
    """A part of a network. One that `build` made is also its backend's `Module`."""

    backend: Backend
    ops: Any

    if TYPE_CHECKING:

        def __call__(self, *inputs: Any) -> Any: ...

    @classmethod
    def build(cls, backend: Backend, *arguments: Any) -> Any:
        """Return a new block. In PyTorch it has random weights, and on arrays none yet."""
        definition: type = cls
        return _specialise(definition, backend)(*arguments)

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        """Pickle the class that was written, since the one that `build` made cannot be imported."""
        return _make_blank, (type(self).__bases__[0], self.backend), vars(self)


@cache
def _specialise(definition: type, backend: Backend) -> Any:
    ops = get_ops(backend)
    return type(definition.__name__, (definition, ops.Module), {"backend": backend, "ops": ops})


def _make_blank(definition: type, backend: Backend) -> Block:
    block: Block = object.__new__(_specialise(definition, backend))
    return block

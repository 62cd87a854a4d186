"""How Numba kernels are compiled: cached on disk, with arithmetic that may be vectorised."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"cache": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile for one thread. The inputs must be finite."""
    return cast(Function, numba.njit(fastmath=True, **_OPTIONS)(function))


def parallel_kernel(function: Function) -> Function:
    """Compile with `prange` loops spread over the threads. The inputs must be finite."""
    return cast(Function, numba.njit(fastmath=True, parallel=True, **_OPTIONS)(function))


class _CompileNotice(event.Listener):
    """Says once why a first run is slow. Loading from the cache raises no event."""

    told = False

    def on_start(self, compiling: event.Event) -> None:
        ours = str(compiling.data["dispatcher"].py_func.__module__).startswith("pointwright.")
        if ours and not self.told:
            self.told = True
            logging.getLogger("pointwright").info("Compiling kernels, which later runs reuse.")

    def on_end(self, compiling: event.Event) -> None:
        """Nothing is said at the end."""


event.register("numba:compile", _CompileNotice())

"""How Numba kernels are compiled: cached on disk, with arithmetic that may be vectorised."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"cache": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile for one thread. The inputs must be finite."""
    return cast(Function, numba.njit(fastmath=True, **_OPTIONS)(function))


def parallel_kernel(function: Function) -> Function:
    """Compile with `prange` loops spread over the threads. The inputs must be finite."""
    return cast(Function, numba.njit(fastmath=True, parallel=True, **_OPTIONS)(function))

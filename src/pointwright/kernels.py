"""How Numba kernels are compiled: cached on disk, with arithmetic that may be vectorised."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from pointwright.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile for one thread. The inputs must be finite."""
    return _cached(function, _OPTIONS)


def parallel_kernel(function: Function) -> Function:
    """Compile with `prange` loops spread over the threads. The inputs must be finite."""
    return _cached(function, _OPTIONS | {"parallel": True})


def _cached(function: Function, options: dict[str, Any]) -> Function:
    compiled = numba.njit(**options)(function)
    compiled._cache = KernelCache(function, options)  # What `cache=True` sets.
    return cast(Function, compiled)

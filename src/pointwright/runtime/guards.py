"""Protection for the public functions that run compiled code, against forks and Ctrl-C."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial, wraps
from typing import ParamSpec, TypeVar

from pointwright.errors import PointwrightError
from pointwright.runtime.signals import is_interrupt

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# The one thread that a fork copies. OpenMP would wait for its pool, which was not copied.
_forked_thread_id: int | None = None
_is_numba_pool_lost = False


def guard_pools(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a public function that uses OpenMP threads, as torch and pykdtree do.

    In a forked process it runs on a new thread, for which OpenMP starts a new pool. Ctrl-C comes
    out as `KeyboardInterrupt`, also where Numba has wrapped it in a `SystemError`.
    """

    @wraps(function)
    def wrapper(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            if threading.get_ident() == _forked_thread_id:
                return _call_on_new_thread(partial(function, *arguments, **keywords))
            return function(*arguments, **keywords)
        except SystemError as error:
            if is_interrupt(error):
                raise KeyboardInterrupt from None
            raise

    return wrapper


def guard_kernels(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Like `guard_pools`, for a function that also runs parallel Numba kernels, as models do.

    Numba would kill a forked process whose parent had started its pool, so the call is refused.
    """

    @wraps(function)
    def wrapper(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if _is_numba_pool_lost:
            raise PointwrightError(
                "this process was forked after its parent had run a model, and Numba's threads "
                'do not survive a fork; start workers with multiprocessing.get_context("spawn"), '
                'or give a DataLoader multiprocessing_context="spawn"'
            )
        return function(*arguments, **keywords)

    return guard_pools(wrapper)


def _call_on_new_thread(work: Callable[[], Result]) -> Result:
    future: Future[Result] = Future()

    def call() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    # A daemon, unlike an executor's thread, does not keep an interrupted process alive.
    threading.Thread(target=call, daemon=True).start()
    return future.result()


def _record_fork() -> None:
    """Run in a forked child, and record which of its parent's thread pools it cannot use."""
    global _forked_thread_id, _is_numba_pool_lost
    _forked_thread_id = threading.get_ident()
    # Only GNU's OpenMP, which Numba uses on Linux, has this limit.
    with suppress(KeyError, AttributeError, ValueError):  # Numba has started no pool.
        layer = sys.modules["numba"].threading_layer()
        _is_numba_pool_lost = sys.platform == "linux" and layer == "omp"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_record_fork)

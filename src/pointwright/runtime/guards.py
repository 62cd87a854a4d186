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

# The thread that a fork copied. It alone believes that it has OpenMP threads, which are gone.
_copied_thread: int | None = None
_is_numba_pool_lost = False


def guard_pools(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a public function that uses OpenMP threads, as torch and pykdtree do.

    In a forked process it runs on a new thread, for which OpenMP starts a new pool. Ctrl-C comes
    out as `KeyboardInterrupt`, also where Numba has wrapped it in a `SystemError`.
    """

    @wraps(function)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            if threading.get_ident() == _copied_thread:
                return _call_on_new_thread(partial(function, *arguments, **keywords))
            return function(*arguments, **keywords)
        except SystemError as error:
            if is_interrupt(error):
                raise KeyboardInterrupt from None
            raise

    return guarded


def guard_kernels(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Like `guard_pools`, for a function that also runs parallel Numba kernels, as models do.

    Numba would kill a forked process whose parent had started its pool, so the call is refused.
    """

    @wraps(function)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if _is_numba_pool_lost:
            raise PointwrightError(
                "this process was forked after its parent had run a model, and Numba's threads "
                'do not survive a fork; start workers with multiprocessing.get_context("spawn"), '
                'or give a DataLoader multiprocessing_context="spawn"'
            )
        return function(*arguments, **keywords)

    return guard_pools(guarded)


def _call_on_new_thread(work: Callable[[], Result]) -> Result:
    outcome: Future[Result] = Future()

    def call() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # A daemon, unlike an executor's thread, does not keep an interrupted process alive.
    threading.Thread(target=call, daemon=True).start()
    return outcome.result()


def _note_fork() -> None:
    global _copied_thread, _is_numba_pool_lost
    _copied_thread = threading.get_ident()
    # Only GNU's OpenMP, which Numba uses on Linux, has this limit.
    with suppress(KeyError, AttributeError, ValueError):  # Numba has started no pool.
        layer = sys.modules["numba"].threading_layer()
        _is_numba_pool_lost = sys.platform == "linux" and layer == "omp"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)

"""Settings of the whole process: thread counts, the memory allocator, and the torchrun rank."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_THREAD_LIMIT_VARIABLES = ("NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS")
_MALLOC_OPTIONS = {
    "MALLOC_MMAP_THRESHOLD_": (-3, 32 << 20),
    "MALLOC_TRIM_THRESHOLD_": (-1, 256 << 20),
    "MALLOC_ARENA_MAX": (-8, 1),  # Another thread's own arena would give its memory back at once.
}
_IMPORTING_PROCESS = os.getpid()
_joins_torchrun = False


def is_forked() -> bool:
    """Return whether this process was forked from one that had imported pointwright.

    A fork copies no threads, so work given to a pool of the parent's would wait for ever.
    """
    return os.getpid() != _IMPORTING_PROCESS


def tune_process(*, join_torchrun: bool = False) -> None:
    """Set up this whole process for speed, as the command does. Call it before NumPy is imported.

    Idle threads then spin only briefly, `OMP_NUM_THREADS` also limits Numba, polars and lazrs,
    and glibc keeps up to 256 MB of freed memory for reuse. This sets environment variables, which
    child processes inherit. Variables that are already set stay as they are.

    Args:
        join_torchrun: train one model together with the other processes that `torchrun` started.
    """
    global _joins_torchrun
    _joins_torchrun = _joins_torchrun or join_torchrun
    # Idle threads spin for milliseconds by default, and take cores from the pool that has work.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
        os.environ.setdefault("KMP_BLOCKTIME", "1")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # 2 ** 18 cycles.
    # Numba, polars and lazrs would otherwise ignore the variable by which users limit the others.
    if (limit := _get_thread_limit()) and "numba" not in sys.modules:
        for variable in _THREAD_LIMIT_VARIABLES:
            os.environ.setdefault(variable, str(limit))
    _reuse_freed_memory()


@contextmanager
def set_default_variable(name: str, value: str) -> Iterator[None]:
    """Set an environment variable inside the block only, unless it already has a value."""
    was_set = name in os.environ
    os.environ.setdefault(name, value)
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop(name, None)


def _reuse_freed_memory() -> None:
    """Make glibc reuse freed memory, which is faster than asking the system for new pages."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        for variable, (option, size) in _MALLOC_OPTIONS.items():
            if variable not in os.environ:
                libc.mallopt(option, size)


def _get_thread_limit() -> int:
    """Return the user's `OMP_NUM_THREADS`, or 0 if it is not a number."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdigit() else 0


def count_usable_cores() -> int:
    """Return how many cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def get_pool_size() -> int:
    """Return how many threads a pool may have: the user's limit, or else the usable cores."""
    return _get_thread_limit() or count_usable_cores()


def make_worker_environment(processes: int) -> dict[str, str]:
    """Return environment variables that give each of these processes its share of the cores."""
    share = str(max(get_pool_size() // processes, 1))
    return os.environ | dict.fromkeys(["OMP_NUM_THREADS", *_THREAD_LIMIT_VARIABLES], share)


def get_world_size() -> int:
    """Return how many processes `torchrun` has started to train together, or 1 without it."""
    # In a host program, these variables may describe a job of the host's own.
    if not _joins_torchrun or "MASTER_PORT" not in os.environ:
        return 1
    return int(os.environ.get("WORLD_SIZE", 1))


def get_rank() -> int:
    """Return this process's rank under `torchrun`, or 0. Only rank 0 writes files and reports."""
    return int(os.environ.get("RANK", 0)) if get_world_size() > 1 else 0

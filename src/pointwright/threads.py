"""The one owner of thread pools. It must run before NumPy, torch, Numba or pykdtree load.

Each brings a pool, whose idle threads spin for milliseconds by default and take the
cores from the pool, or the other program, that has work. Settings of the user's own stand.
"""

import ctypes
import os
import sys

_OTHER_LIMITS = ("NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS")
_MALLOC_OPTIONS = {
    "MALLOC_MMAP_THRESHOLD_": (-3, 32 << 20),
    "MALLOC_TRIM_THRESHOLD_": (-1, 256 << 20),
}


def share_cores() -> None:
    """Let idle threads spin just long enough to bridge the gap between two layers."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
        os.environ.setdefault("KMP_BLOCKTIME", "1")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # 2 ** 18 cycles.
    # Numba, polars and lazrs would otherwise ignore the variable by which users limit the others.
    if (limit := _users_limit()) and "numba" not in sys.modules:
        for variable in _OTHER_LIMITS:
            os.environ.setdefault(variable, str(limit))
    _reuse_freed_memory()


def _reuse_freed_memory() -> None:
    """Have glibc keep what one layer or tile frees for the next, and not zero fresh pages."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        for variable, (option, size) in _MALLOC_OPTIONS.items():
            if variable not in os.environ:
                libc.mallopt(option, size)


def _users_limit() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdigit() else 0


def usable_cores() -> int:
    """How many cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def pool_size() -> int:
    """How many threads a pool may have."""
    return _users_limit() or usable_cores()


def sharing_environment(processes: int) -> dict[str, str]:
    """The environment for each of this many worker processes, with its share of the cores."""
    share = str(max(pool_size() // processes, 1))
    return os.environ | dict.fromkeys(["OMP_NUM_THREADS", *_OTHER_LIMITS], share)


def team_size() -> int:
    """How many processes `torchrun` has started to train together; without it, 1."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "MASTER_PORT" in os.environ else 1


def team_rank() -> int:
    """This process's place among them. The first, 0, writes and reports."""
    return int(os.environ.get("RANK", 0)) if team_size() > 1 else 0

"""Sharing the rows of a kernel, or items such as the tiles of a scan, among threads.

Numba's `prange` would do the first, but takes three times as long to compile, and its pool cannot
be used by two threads at once, or after a fork. Kernels release the GIL, so plain threads serve.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, islice, pairwise
from typing import Any

import numba

from pointwright.runtime.threads import get_pool_size

# Two tiles at once keep the cores busy during each other's serial steps. More only take memory.
_LANES = 2
_local = threading.local()


def share_rows(kernel: Callable[..., None], count: int, least: int, *arguments: Any) -> None:
    """Call `kernel(first, last, *arguments)` on ranges that cover `count` rows, one to a thread.

    A thread gets at least `least` rows. They should take 0.07 ms, which is what waking it costs.
    """
    parts = max(min(count // least, _count_threads()), 1)
    own, *others = pairwise(count * part // parts for part in range(parts + 1))
    futures = [_submit(_get_pool(os.getpid()), kernel, *rows, *arguments) for rows in others]
    kernel(*own, *arguments)
    for future in futures:
        future.result()


def map_in_lanes(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Like `map`, but work on two items at a time, each with half of the threads."""
    threads, items = _count_threads(), iter(items)
    first = list(islice(items, _LANES))
    items, count = chain(first, items), len(first)
    del first
    if min(threads, count) < _LANES:
        yield from map(work, items)
        return
    pending: deque[Future[Any]] = deque()
    share = _local, "threads", -(-threads // _LANES)
    lanes = ThreadPoolExecutor(_LANES, initializer=setattr, initargs=share)
    try:
        for item in items:
            pending.append(_submit(lanes, work, item))
            if len(pending) > _LANES:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        lanes.shutdown(cancel_futures=True)


def _submit(pool: ThreadPoolExecutor, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """Return the future result of the call. Once the main thread has ended, it is made here."""
    try:
        return pool.submit(work, *arguments)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    future: Future[Any] = Future()
    future.set_result(work(*arguments))
    return future


def _count_threads() -> int:
    """Return how many threads the calling one may keep busy, itself included."""
    return getattr(_local, "threads", 0) or min(get_pool_size(), numba.config.NUMBA_NUM_THREADS)


@cache
def _get_pool(_process: int) -> ThreadPoolExecutor:
    """Return the pool of a process. A forked one has none of its parent's threads."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "pointwright")

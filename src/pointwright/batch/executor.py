"""Running a job on many files or tiles: in this process, in local workers, or on a Dask cluster.

`open_executor` gives a function like the built-in `map`. `map_files` uses one to process scans,
so that a bad scan does not stop the others.

The local pool is our own, because the libraries fail at what is needed here:

- With `concurrent.futures` or `multiprocessing`, one killed worker breaks or hangs the pool, and
  each worker runs the user's script again.
- With loky 3.7, one killed worker fails every pending item, so the item that caused it is unknown.
  Its two resource trackers outlive the pool, and they and the workers outlive a parent that is
  killed. It also took about three times as long to start two workers.
"""

import heapq
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from pointwright.errors import PointwrightError, UnlabelledError, UsageError
from pointwright.extras import require_extra
from pointwright.io.paths import stamp_input
from pointwright.options import check_range
from pointwright.progress import show_progress
from pointwright.runtime.threads import (
    count_usable_cores,
    get_pool_size,
    make_worker_environment,
    tune_process,
)

log = logging.getLogger("pointwright")

Result = TypeVar("Result")
Work = Callable[[Any], Any]
Executor = Callable[[Work, Iterable[Any]], Iterator[Any]]
"""A function like `map`: results come in order, and the iterator goes on after an item raises."""

MAX_JOBS = 256
_STARTING_POINTS = 600_000  # One process labels as many in the time that workers take to start.
_BUSY_SHARE = 0.85  # Of the cores, under one process. Workers can gain no more than the rest.
_BYTES_IN_LAZ, _BYTES_ELSEWHERE = 5, 28  # For a point.
_WORKER_BYTES, _WORKER_BYTES_PER_POINT, _AUTOMATIC_BYTES = 250e6, 300, 2e9
_MAX_ATTEMPTS = 3
_CONNECT_SECONDS = 15
# Enough to keep a worker busy, and few enough to bound the memory.
_PENDING_PER_WORKER = 4
# A Dask worker may have many threads, and kernels must be called from one.
_KERNEL_THREAD = ThreadPoolExecutor(1)
# Ctrl-C is for the parent, which then ends its workers.
_WORKER_PROGRAM = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    f"from {__name__} import serve_requests; serve_requests()"
)


class WorkerLostError(PointwrightError):
    """Each worker that tried this item was killed before it finished."""

    def __init__(self) -> None:
        super().__init__("each worker that took this on was killed; is there enough memory?")


class BatchResults(NamedTuple, Generic[Result]):
    """What became of each scan.

    Attributes:
        done: the result of each scan that succeeded.
        unlabelled: the scans that were skipped because they have no labels.
        failed: the error message of each other scan.
    """

    done: dict[Path, Result]
    unlabelled: list[Path]
    failed: dict[Path, str]


def map_files(
    title: str, scans: Sequence[Path], work: Callable[[Path], Result], executor: Executor = map
) -> BatchResults[Result]:
    """Call `work` on each scan under a progress bar, and log the scans that fail.

    Raises:
        PointwrightError: the error of a single scan, or a `UsageError` from any scan.
    """
    return collect_results(title, scans, executor(work, scans))


def collect_results(
    title: str, scans: Sequence[Path], pending: Iterator[Result]
) -> BatchResults[Result]:
    """Take each scan's result or error from `pending`, as `map_files` describes."""
    results: BatchResults[Result] = BatchResults({}, [], {})
    with show_progress(title, len(scans)) as report:
        for count, scan in enumerate(scans, 1):
            try:
                results.done[scan] = next(pending)
            except PointwrightError as error:
                if len(scans) == 1 or isinstance(error, UsageError):
                    raise
                if isinstance(error, UnlabelledError):
                    log.warning("Left out: %s", error)
                    results.unlabelled.append(scan)
                else:
                    is_lost = isinstance(error, WorkerLostError)
                    results.failed[scan] = f"{scan}: {error}" if is_lost else str(error)
                    log.error("Error: %s", results.failed[scan])
            if len(scans) > 1:
                report(count, scan.name)
    return results


def map_files_parallel(
    title: str, scans: Sequence[Path], work: Callable[..., Result], executor: Executor
) -> BatchResults[Result]:
    """Like `map_files`, but keep the workers busy also when there is only one scan.

    A single scan is processed here as `work(scan, executor)`, so that `work` can share its tiles.
    """
    if len(scans) > 1:
        return map_files(title, scans, work, executor)
    return map_files(title, scans, lambda scan: work(scan, executor))


@contextmanager
def open_executor(jobs: int | None, scheduler: str | None) -> Iterator[Executor]:
    """Yield an executor for `jobs` local processes, or for the Dask cluster at `scheduler`.

    With one job, it is the built-in `map`. Local workers are ended when the block ends.
    None stands for one on each core, as far as `fit_executor` finds that they take little memory.
    """
    is_automatic, jobs = jobs is None, min(get_pool_size(), MAX_JOBS) if jobs is None else jobs
    check_range("jobs", jobs, 1, MAX_JOBS)
    if scheduler is not None and jobs > 1 and not is_automatic:
        raise UsageError("give either `jobs=` or `scheduler=`; a cluster has its own workers")
    with ExitStack() as stack:
        if scheduler is not None:
            try:
                yield partial(_map_on_cluster, stack.enter_context(_connect_to_cluster(scheduler)))
            except _ClusterError as error:
                raise PointwrightError(f"the Dask cluster failed: {error}") from error
        elif jobs > 1:
            yield _LocalWorkers(stack, jobs, is_automatic)
        else:
            yield map


def fit_executor(executor: Executor, points: Sequence[float], is_light: bool = True) -> Executor:
    """Return an executor for items of these sizes: no more local workers than would be faster.

    One process already keeps the cores mostly busy, so few, small or unequal items stay in it.
    Workers that nobody asked for need a model that `is_light`: quick to start, and on the CPU.
    """
    if not isinstance(executor, _LocalWorkers):
        return executor
    workers = min(executor.jobs, count_usable_cores(), len(points))
    if executor.is_automatic and workers > 1:
        each = _WORKER_BYTES + _WORKER_BYTES_PER_POINT * max(points)
        workers = max(min(workers, int(_AUTOMATIC_BYTES / each)), 1) if is_light else 1
    ends = [0.0] * workers
    for size in points:
        heapq.heapreplace(ends, ends[0] + size)
    slowdown = max(_BUSY_SHARE * min(workers, get_pool_size()), 1)
    if workers > 1 and _STARTING_POINTS + slowdown * max(ends) < sum(points):
        return replace(executor, jobs=workers)
    return map


def estimate_points(path: Path) -> float:
    """Return about how many points a scan or a recording has, from its size on disk."""
    size = sum(size for size, _ in stamp_input(path))
    return size / (_BYTES_IN_LAZ if path.suffix.lower() == ".laz" else _BYTES_ELSEWHERE)


class _Reply(NamedTuple):
    """What a worker sends back for one item. Each notice is a log level and a message."""

    result: Any
    error: Exception | None
    notices: list[tuple[int, str]]


class _NoticeCollector(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.notices: list[tuple[int, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.notices.append((record.levelno, record.getMessage()))


def _run_item(work: Work, item: Any) -> _Reply:
    """Call `work` on a worker, and keep its log messages and expected errors for the parent."""
    collector, level, propagate = _NoticeCollector(), log.level, log.propagate
    log.addHandler(collector)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        return _Reply(work(item), None, collector.notices)
    except (PointwrightError, OSError, MemoryError) as error:
        return _Reply(None, error, collector.notices)
    finally:
        log.removeHandler(collector)
        log.setLevel(level)
        log.propagate = propagate


def _unpack_reply(reply: _Reply) -> Any:
    """Log a worker's messages in this process, and return its result or raise its error."""
    for level, message in reply.notices:
        log.log(level, "%s", message)
    if reply.error is not None:
        raise reply.error
    return reply.result


def _prefetch(futures: Iterator[Any], count_workers: Callable[[], int]) -> Iterator[Any]:
    """Yield the futures in order. Taking one from `futures` submits it, so a few are kept ahead."""
    pending: deque[Any] = deque()
    while True:
        room = _PENDING_PER_WORKER * count_workers() - len(pending)
        pending.extend(islice(futures, max(room, 0)))
        if not pending:
            return
        yield pending.popleft()


@dataclass(frozen=True)
class _LocalWorkers:
    """An executor that starts `jobs` processes for each call, and leaves them to `stack` to end."""

    stack: ExitStack
    jobs: int
    is_automatic: bool

    def __call__(self, work: Work, items: Iterable[Any]) -> Iterator[Any]:
        pool = self.stack.enter_context(closing(ProcessPool(self.jobs, partial(_run_item, work))))

        def iter_futures() -> Iterator[Future[Any]]:
            yield from _prefetch(map(pool.submit, items), lambda: self.jobs)
            pool.close()  # Idle workers would hold their memory while a later pool works.

        return map(_unpack_reply, map(Future.result, iter_futures()))


class ProcessPool:
    """Up to `count` new interpreters that each call `work`. A worker that dies is replaced.

    Items and results travel as pickles through pipes, so nothing listens on a port.
    """

    def __init__(self, count: int, work: Work) -> None:
        self._pickled_work = pickle.dumps(work)
        self._environment = make_worker_environment(count) | {
            "PYTHONPATH": os.pathsep.join(sys.path)
        }
        # Each thread waits on a process of its own.
        self._threads = ThreadPoolExecutor(count, initializer=_block_ctrl_c)
        self._process_of_thread: dict[int, subprocess.Popen[bytes]] = {}
        self._lock, self._is_closed = threading.Lock(), False

    def submit(self, item: Any) -> Future[Any]:
        """Return the future result of `work(item)`, which may raise `WorkerLostError`."""
        return self._threads.submit(self._send_request, item)

    def close(self) -> None:
        """End the processes, whatever they are doing."""
        with self._lock:
            self._is_closed = True
            for process in self._process_of_thread.values():
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._process_of_thread.values():
            _kill_and_wait(process)

    def _send_request(self, item: Any) -> Any:
        """Return the reply of this thread's process. If it dies, try again with a new one."""
        thread = threading.get_ident()
        for _ in range(_MAX_ATTEMPTS):
            with self._lock:
                if self._is_closed:
                    break
                if is_new := thread not in self._process_of_thread:
                    self._process_of_thread[thread] = self._start_process()
                process: Any = self._process_of_thread[thread]
            try:
                if is_new:
                    process.stdin.write(self._pickled_work)
                process.stdin.write(pickle.dumps(item))
                process.stdin.flush()
                return pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                with self._lock:
                    _kill_and_wait(self._process_of_thread.pop(thread))
        raise WorkerLostError

    def _start_process(self) -> subprocess.Popen[bytes]:
        command, pipe = [sys.executable, "-P", "-c", _WORKER_PROGRAM], subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=self._environment)


def _block_ctrl_c() -> None:
    """Block SIGINT in this thread. Its process inherits that, and is safe while Python loads."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _kill_and_wait(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:  # Leaving the block closes its pipes and waits for it.
        process.kill()
    process.wait()


def serve_requests() -> None:
    """Run a worker process: read `work`, then reply to each item until the parent is gone."""
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    tune_process()
    os.dup2(2, 1)  # What a library prints must not get among the replies.
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        work = pickle.load(requests)
        while True:
            pickle.dump(work(pickle.load(requests)), replies)
            replies.flush()
    os._exit(0)


class _ClusterError(Exception):
    """The cluster is gone or cannot run this release, which ends the work on every scan."""


def _connect_to_cluster(address: str) -> Any:
    """Return a Dask client for the scheduler at this address."""
    require_extra("dask")
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise UsageError(
            f"`scheduler=` takes an address such as tcp://host:8786 ({error})"
        ) from error
    except OSError as error:
        raise PointwrightError(f"no Dask scheduler answers at {address}") from error
    if not client.nthreads():
        log.warning("The cluster at %s has no workers yet; waiting for them.", address)
    return client


@contextmanager
def _translate_dask_errors() -> Iterator[None]:
    """Turn an error of Dask's into `WorkerLostError` for one item, or `_ClusterError` for all."""
    from distributed import KilledWorker

    try:
        # Dask would rather have large items scattered, but they are then lost with a worker.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            yield
    except KilledWorker as error:
        raise WorkerLostError from error
    except Exception as error:
        raise _ClusterError(" ".join(repr(error).split())[:200]) from error


def _map_on_cluster(client: Any, work: Work, items: Iterable[Any]) -> Iterator[Any]:
    guard = _translate_dask_errors()
    submit, get_reply = guard(client.submit), guard(lambda future: future.result())
    count_workers = guard(lambda: len(client.nthreads()) or 1)
    # As a task's result, the model is sent once and not with every item.
    pickled_work = submit(bytes, pickle.dumps(work), pure=False)
    futures = (submit(_run_item_on_dask, pickled_work, item, pure=False) for item in items)
    return map(_unpack_reply, map(get_reply, _prefetch(futures, count_workers)))


def _run_item_on_dask(pickled_work: bytes, item: Any) -> _Reply:
    return _KERNEL_THREAD.submit(lambda: _run_item(pickle.loads(pickled_work), item)).result()

"""Work on many scans, of which a bad one does not stop the rest.

TODO merged: Where work is done: in this process, in local ones, or on a Dask cluster.

TODO merged: Local worker processes, which talk through pipes and so listen on no port.

The standard library's pool is of no use here: one killed worker breaks it, or hangs it in the
middle of a reply, and its workers run the user's script again.
"""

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
from functools import partial
from itertools import islice
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from pointwright.errors import PointwrightError, UnlabelledError, UsageError
from pointwright.extras import require_extra
from pointwright.progress import show_progress
from pointwright.runtime.threads import make_worker_environment, tune_process

if TYPE_CHECKING:
    from pointwright.segment.inference import Map

log = logging.getLogger("pointwright")
Result = TypeVar("Result")


class BatchResults(NamedTuple, Generic[Result]):
    done: dict[Path, Result]
    unlabelled: list[Path]
    failed: dict[Path, str]


def map_files(
    title: str,
    scans: Sequence[Path],
    work: Callable[[Path], Result],
    run: Callable[[Callable[[Path], Result], Iterable[Path]], Iterator[Result]] = map,
) -> BatchResults[Result]:
    """Do the work on every scan, and log those that it fails on. A lone scan's error is raised.

    `run` is `map`, or one that shares the scans among workers.
    """
    results = run(work, scans)
    outcomes: BatchResults[Result] = BatchResults({}, [], {})
    with show_progress(title, len(scans)) as report:
        for count, scan in enumerate(scans, 1):
            try:
                outcomes.done[scan] = next(results)
            except PointwrightError as error:
                if len(scans) == 1 or isinstance(error, UsageError):
                    raise
                if isinstance(error, UnlabelledError):
                    log.warning("Left out: %s", error)
                    outcomes.unlabelled.append(scan)
                else:
                    lost = isinstance(error, WorkerLostError)
                    outcomes.failed[scan] = f"{scan}: {error}" if lost else str(error)
                    log.error("Error: %s", outcomes.failed[scan])
            if len(scans) > 1:
                report(count, scan.name)
    return outcomes


def map_files_parallel(
    title: str,
    scans: Sequence[Path],
    work: Callable[..., Result],
    run: Callable[..., Iterator[Any]],
) -> BatchResults[Result]:
    """`map_files` on workers. They get the scans, or a lone scan's tiles through `work(run=)`."""
    if len(scans) > 1:
        return map_files(title, scans, work, run)
    return map_files(title, scans, partial(work, run=run))


MAX_JOBS = 256
_CONNECT_SECONDS = 15
# Items in hand for each worker: enough to keep it busy, and few enough to bound the memory.
_AHEAD = 4
# A Dask worker may have many threads, and kernels must be called from one.
_ONE_THREAD = ThreadPoolExecutor(1)


class _ClusterError(Exception):
    """The cluster is gone or cannot run this release, which ends the work on every scan."""


class _Answer(NamedTuple):
    result: Any
    error: Exception | None
    notices: list[tuple[int, str]]


@contextmanager
def open_executor(jobs: int, scheduler: str | None) -> Iterator["Map"]:
    """A `map` that runs on the workers. Like the built-in one, it goes on after an item fails."""
    if not 1 <= jobs <= MAX_JOBS:
        raise UsageError(f"--jobs must be from 1 to {MAX_JOBS}, not {jobs}")
    if scheduler is not None and jobs > 1:
        raise UsageError("give either --jobs or --scheduler; a cluster has its own workers")
    with ExitStack() as stack:
        if scheduler is not None:
            try:
                yield partial(_on_cluster, stack.enter_context(_connected(scheduler)))
            except _ClusterError as error:
                raise PointwrightError(f"the Dask cluster failed: {error}") from error
        else:
            yield map if jobs == 1 else partial(_on_processes, stack, jobs)


def _on_processes(
    stack: ExitStack, jobs: int, work: Callable[[Any], Any], items: Iterable[Any]
) -> Iterator[Any]:
    processes = stack.enter_context(closing(ProcessPool(jobs, partial(_answer, work))))
    futures = _ahead(map(processes.submit, items), lambda: jobs)
    return map(_result, map(Future.result, futures))


def _connected(address: str) -> Any:
    require_extra("dask")
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise UsageError(
            f"--scheduler takes an address such as tcp://host:8786 ({error})"
        ) from error
    except OSError as error:
        raise PointwrightError(f"no Dask scheduler answers at {address}") from error
    if not client.nthreads():
        log.warning("The cluster at %s has no workers yet; waiting for them.", address)
    return client


def _on_cluster(client: Any, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    from distributed import KilledWorker

    @contextmanager
    def asking() -> Iterator[None]:
        try:
            # Dask would rather have large items scattered, but they are then lost with a worker.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                yield
        except KilledWorker as error:
            raise WorkerLostError from error
        except Exception as error:
            raise _ClusterError(" ".join(repr(error).split())[:200]) from error

    submit, worker_count = asking()(client.submit), asking()(lambda: len(client.nthreads()) or 1)
    answer_of = asking()(lambda future: future.result())
    shared = submit(bytes, pickle.dumps(work), pure=False)
    futures = (submit(_answer_on_dask, shared, item, pure=False) for item in items)
    return map(_result, map(answer_of, _ahead(futures, worker_count)))


def _ahead(futures: Iterator[Any], worker_count: Callable[[], int]) -> Iterator[Any]:
    """The futures in order, while some later ones are already submitted."""
    waiting: deque[Any] = deque()
    while True:
        waiting.extend(islice(futures, max(_AHEAD * worker_count() - len(waiting), 0)))
        if not waiting:
            return
        yield waiting.popleft()


def _answer_on_dask(work: bytes, item: Any) -> _Answer:
    return _ONE_THREAD.submit(lambda: _answer(pickle.loads(work), item)).result()


def _answer(work: Callable[[Any], Any], item: Any) -> _Answer:
    """Runs on a worker. The user sees its notices where the command runs."""
    result, failure = None, None
    notices, level, propagate = BufferingHandler(capacity=2**31), log.level, log.propagate
    log.addHandler(notices)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        result = work(item)
    except (PointwrightError, OSError, MemoryError) as error:
        failure = error
    finally:
        log.removeHandler(notices)
        log.setLevel(level)
        log.propagate = propagate
    return _Answer(result, failure, [(n.levelno, n.getMessage()) for n in notices.buffer])


def _result(answer: _Answer) -> Any:
    for level, message in answer.notices:
        log.log(level, "%s", message)
    if answer.error is not None:
        raise answer.error
    return answer.result


_TRIES = 3
# Ctrl-C is for the parent, which then ends its workers.
_PROGRAM = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "from pointwright.api.processes import serve; serve()"
)


class WorkerLostError(PointwrightError):
    """Worker after worker ended in the middle of the same item."""

    def __init__(self) -> None:
        super().__init__("each worker that took this on was killed; is there enough memory?")


class ProcessPool:
    """Up to `count` fresh interpreters that each call `work`. One that dies is replaced."""

    def __init__(self, count: int, work: Callable[[Any], Any]) -> None:
        self._work = pickle.dumps(work)
        self._environment = make_worker_environment(count) | {
            "PYTHONPATH": os.pathsep.join(sys.path)
        }
        # Each thread waits on a process of its own.
        self._threads = ThreadPoolExecutor(count, initializer=_block_ctrl_c)
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._lock, self._closed = threading.Lock(), False

    def submit(self, item: Any) -> Future[Any]:
        return self._threads.submit(self._ask, item)

    def close(self) -> None:
        """End the processes, whatever they are doing."""
        with self._lock:
            self._closed = True
            for process in self._processes.values():
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes.values():
            _bury(process)

    def _ask(self, item: Any) -> Any:
        own = threading.get_ident()
        for _ in range(_TRIES):
            with self._lock:
                if self._closed:
                    break
                if fresh := own not in self._processes:
                    self._processes[own] = self._start()
                process: Any = self._processes[own]
            try:
                process.stdin.write(self._work * fresh + pickle.dumps(item))
                process.stdin.flush()
                return pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                with self._lock:
                    _bury(self._processes.pop(own))
        raise WorkerLostError

    def _start(self) -> subprocess.Popen[bytes]:
        command, pipe = [sys.executable, "-P", "-c", _PROGRAM], subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=self._environment)


def _block_ctrl_c() -> None:
    """A process inherits this from the thread that starts it, and so is safe while Python loads."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _bury(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:  # Leaving the block closes its pipes and waits for it.
        process.kill()
    process.wait()


def serve() -> None:
    """A worker's life: answer each item, until the parent is gone."""
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    tune_process()
    os.dup2(2, 1)  # What a library prints must not get among the replies.
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        work = pickle.load(requests)
        while True:
            pickle.dump(work(pickle.load(requests)), replies)
            replies.flush()
    os._exit(0)

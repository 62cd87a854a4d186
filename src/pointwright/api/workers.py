"""Where work is done: in this process, in local ones, or on a Dask cluster."""

import logging
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice
from logging.handlers import BufferingHandler
from typing import TYPE_CHECKING, Any, NamedTuple

from pointwright.api.processes import Processes, WorkerLostError
from pointwright.errors import PointwrightError, UsageError
from pointwright.extras import require

if TYPE_CHECKING:
    from pointwright.segment.inference import Map

log = logging.getLogger("pointwright")

MOST_JOBS = 256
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
def workers(jobs: int, scheduler: str | None) -> Iterator["Map"]:
    """A `map` that runs on the workers. Like the built-in one, it goes on after an item fails."""
    if not 1 <= jobs <= MOST_JOBS:
        raise UsageError(f"--jobs must be from 1 to {MOST_JOBS}, not {jobs}")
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
    processes = stack.enter_context(closing(Processes(jobs, partial(_answer, work))))
    futures = _ahead(map(processes.submit, items), lambda: jobs)
    return map(_result, map(Future.result, futures))


def _connected(address: str) -> Any:
    require("dask")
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

"""Local worker processes, which talk through pipes and so listen on no port.

The standard library's pool is of no use here: one killed worker breaks it, or hangs it in the
middle of a reply, and its workers run the user's script again.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from pointwright.errors import PointwrightError
from pointwright.runtime.threads import make_worker_environment, tune_process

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


class Processes:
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

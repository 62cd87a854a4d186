import logging
import os
import signal
from functools import partial
from operator import call

import pytest

from pointwright.batch.executor import WorkerLostError, open_executor


def dying_once(marker):
    """A call that kills the worker that first makes it. It needs no import of this file."""
    return partial(os.system, f"test -e '{marker}' || (touch '{marker}'; kill -9 $PPID)")


def test_local_processes_keep_order_and_outlast_a_kill(tmp_path, caplog):
    notice = partial(logging.getLogger("pointwright").warning, "From afar.")
    calls = [partial(pow, 2, 5), dying_once(tmp_path / "died"), notice, os.getpid]
    with open_executor(2, None) as run:
        *results, worker = run(call, calls)
    assert results == [32, 0, None]
    assert (tmp_path / "died").exists()
    assert caplog.messages == ["From afar."]
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def test_an_item_that_kills_every_worker_fails_alone():
    with open_executor(2, None) as run:
        results = run(call, [partial(signal.raise_signal, signal.SIGKILL), partial(abs, -3)])
        with pytest.raises(WorkerLostError):
            next(results)
        assert next(results) == 3


@pytest.mark.parametrize(
    "options", [["--jobs", 0], ["--jobs", 2, "--scheduler", "tcp://127.0.0.1:1"]]
)
def test_wrong_options_exit_2(run, tmp_path, options):
    command = ["segment", tmp_path / "a.ply", "--model", "aerial", "--out", tmp_path / "b.ply"]
    assert run(*command, *options).code == 2

import logging
import os
import signal
import subprocess
import sys
from functools import partial
from operator import call

import pytest

from pointwright.batch.executor import WorkerLostError, fit_executor, open_executor


def make_fatal_call(marker):
    """Return a call that kills the first worker to make it. It needs no import of this file."""
    return partial(os.system, f"test -e '{marker}' || (touch '{marker}'; kill -9 $PPID)")


def test_local_processes_keep_order_and_outlast_a_kill(tmp_path, caplog):
    notice = partial(logging.getLogger("pointwright").warning, "From afar.")
    calls = [partial(pow, 2, 5), make_fatal_call(tmp_path / "died"), notice, os.getpid]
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


SCRIPT_WITHOUT_MAIN_GUARD = """
import os
from pointwright.batch.executor import open_executor

print("started", flush=True)
before = dict(os.environ)
with open_executor(2, None) as executor:
    print(*executor(abs, [-1, -2, -3]), os.environ == before, flush=True)
    os._exit(0)
"""


def test_workers_do_not_run_the_script_again_and_end_with_their_parent(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT_WITHOUT_MAIN_GUARD, "utf-8")
    # The workers share the parent's stderr, so this returns only when all of them have ended.
    done = subprocess.run(
        [sys.executable, script], capture_output=True, encoding="utf-8", timeout=60
    )
    assert (done.stdout, done.stderr) == ("started\n1 2 3 True\n", "")


@pytest.mark.parametrize(
    "options", [["--jobs", 0], ["--jobs", 2, "--scheduler", "tcp://127.0.0.1:1"]]
)
def test_wrong_options_exit_2(run, tmp_path, options):
    command = ["segment", tmp_path / "a.ply", "--model", "aerial", "--out", tmp_path / "b.ply"]
    assert run(*command, *options).code == 2


@pytest.mark.parametrize(
    ("jobs", "points", "is_light", "workers"),
    [
        (8, [1e9], True, None),
        (8, [1e5] * 8, True, None),
        (8, [1e8, 1e6, 1e6], True, None),
        (8, [1e7] * 5, True, None),
        (8, [1e7] * 2, False, 2),
        (8, [1e5] * 200, True, 4),
        (None, [1e5] * 200, True, 4),
        (None, [1e5] * 200, False, None),
        (None, [2e6] * 200, True, 2),
        (None, [1e7] * 200, True, None),
    ],
)
def test_workers_start_only_where_they_save_time(monkeypatch, jobs, points, is_light, workers):
    for name in ("count_usable_cores", "get_pool_size"):
        monkeypatch.setattr(f"pointwright.batch.executor.{name}", lambda: 4)
    with open_executor(jobs, None) as executor:
        fitted = fit_executor(executor, points, is_light)
    assert (None if fitted is map else fitted.jobs) == workers

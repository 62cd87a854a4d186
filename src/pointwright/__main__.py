"""The entry point of the command. It tunes the process, so that it starts and ends quickly."""

import atexit
import gc
import os
import sys
from contextlib import suppress

from pointwright.cli.stopping import run_until_stopped
from pointwright.runtime.threads import tune_process


def run() -> int:
    """Run the command in `sys.argv`, and return its exit status."""
    tune_process(join_torchrun=True)
    # Importing torch and Numba makes half a million objects that live to the end. Searching them
    # for cycles on the way in, and freeing them on the way out, would add a second to a command.
    gc.set_threshold(1_000_000)
    statuses: list[int] = []
    # Registered first, so that the libraries' own handlers run before it.
    atexit.register(_exit_at_once, statuses)
    statuses.append(run_until_stopped(_import_and_run))
    return statuses[0]


def _import_and_run() -> int:
    from pointwright.cli.app import main  # Late, so that Ctrl-C is also handled during imports.

    return main()


def _exit_at_once(statuses: list[int]) -> None:
    """End the process without freeing its objects, if the command has returned a status."""
    with suppress(OSError):  # Python's own exit then reports what could not be written.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        for status in statuses:
            os._exit(status)


if __name__ == "__main__":
    raise SystemExit(run())

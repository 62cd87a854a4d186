"""The command as a process of its own."""

import gc

from pointwright.cli.app import main


def run() -> int:
    # Importing torch and Numba makes a million objects that live to the end. Searching them for
    # cycles, on the way in and again on the way out, would add a second to every command.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())

"""The time and peak memory of a whole process.

A process starts with its parent's peak memory, so this file also runs as a small go-between.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float


def command_cost(*arguments: object) -> Cost:
    """Run `pointwright` with these arguments."""
    return python_cost("-m", "pointwright", *arguments)


def python_cost(*arguments: object) -> Cost:
    """Run Python with these arguments, from the environment that the benchmark was given."""
    from benchmarks import STARTING_ENVIRONMENT  # The go-between cannot import it.

    command = [sys.executable, "-I", __file__, sys.executable, *map(str, arguments)]
    printed = subprocess.check_output(command, env=STARTING_ENVIRONMENT)
    return Cost(*map(float, printed.split()))


def segment_command(scan: Path, model: str, out: Path) -> Cost:
    """Run `pointwright segment`, and remove its result."""
    cost = command_cost("segment", scan, "--model", model, "--out", out)
    out.unlink()
    return cost


if __name__ == "__main__":
    start = time.perf_counter()
    finished = subprocess.run(sys.argv[1:], capture_output=True, errors="replace")
    if finished.returncode not in (0, 3):  # 3: measured, and a limit is broken.
        sys.exit(finished.stderr)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(time.perf_counter() - start, peak if sys.platform == "darwin" else peak * 1024)

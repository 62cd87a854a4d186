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


def segment_command(scan: Path, model: str, out: Path) -> Cost:
    """Run `pointwright segment`, and remove its result."""
    command = [sys.executable, "-m", "pointwright", "segment", scan, "--model", model, "--out", out]
    printed = subprocess.check_output([sys.executable, "-I", __file__, *map(str, command)])
    out.unlink()
    return Cost(*map(float, printed.split()))


if __name__ == "__main__":
    start = time.perf_counter()
    finished = subprocess.run(sys.argv[1:], capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(time.perf_counter() - start, peak if sys.platform == "darwin" else peak * 1024)

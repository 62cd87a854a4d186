"""Runs a command, and prints its seconds and its peak memory in bytes.

A process inherits its parent's peak memory, so the command is started from this small process.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    finished = subprocess.run(sys.argv[1:], capture_output=True, errors="replace")
    if finished.returncode not in (0, 3):  # 3: measured, and a limit is broken.
        sys.exit(finished.stderr)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(time.perf_counter() - start, peak if sys.platform == "darwin" else peak * 1024)

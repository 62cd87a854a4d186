"""The one owner of thread pools. It must run before torch, Numba or pykdtree load.

Each brings an OpenMP pool, whose idle threads spin for milliseconds by default and take the
cores from the pool, or the other program, that has work. Settings of the user's own stand.
"""

import os
import sys


def share_cores() -> None:
    """Let idle threads spin just long enough to bridge the gap between two layers."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
        os.environ.setdefault("KMP_BLOCKTIME", "1")
    # Numba would otherwise ignore the variable by which users limit the other two.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and int(limit) > 0 and "numba" not in sys.modules:
        os.environ.setdefault("NUMBA_NUM_THREADS", limit)

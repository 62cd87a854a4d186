"""Ending the command's process on Ctrl-C or SIGTERM, after it has removed its partial files."""

import _thread
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from pointwright.runtime.signals import STOP_SIGNALS

SIGNAL_STATUS = 128
"""A shell reports a process that a signal ended by this status plus the signal's number."""
_REPEAT_SECONDS = 0.05
_CLEANING_SECONDS = 30.0

_received: int | None = None
_has_ended = False


def is_stopping() -> bool:
    """Return whether a signal has come. Errors that follow are its effects, and are not shown."""
    return _received is not None


def run_until_stopped(command: Callable[[], int]) -> int:
    """Run the command, and return its exit status or that of the signal that stopped it."""
    global _has_ended
    report_unraisable = sys.unraisablehook
    sys.unraisablehook = lambda error: None if is_stopping() else report_unraisable(error)
    try:
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, _interrupt)
        status = command()
        _has_ended = True
    except BaseException:  # Numba, pybind11 and PyO3 each wrap the interrupt in another error.
        _has_ended = True
        if _received is None:
            raise
    if _received is None:
        return status
    with suppress(OSError):
        print(f"Stopped by {signal.Signals(_received).name}.", file=sys.stderr)
    return SIGNAL_STATUS + _received


def _interrupt(number: int, _frame: FrameType | None) -> None:
    global _received
    # A later signal must not cut short a `finally` block that is cleaning up after the first.
    if _has_ended or (_received is not None and sys.exception() is not None):
        return
    if _received is None:
        _received = number
        threading.Thread(target=_repeat_signal, args=[number], daemon=True).start()
    raise KeyboardInterrupt


def _repeat_signal(number: signal.Signals) -> None:
    """Interrupt again until the command ends: callbacks from LLVM or Rust drop the exception."""
    deadline = time.monotonic() + _CLEANING_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_REPEAT_SECONDS)
        if not _has_ended:
            _thread.interrupt_main(number)
    os._exit(SIGNAL_STATUS + number)

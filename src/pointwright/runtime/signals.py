"""Handling Ctrl-C and SIGTERM, and delaying them during a step that must not be interrupted."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def handle_stop_signals(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Give Ctrl-C and SIGTERM to `handler` inside the block, and restore the old handlers after.

    A signal that is ignored stays so. Outside the main thread, this does nothing.
    """
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                # None stands for a handler written in C, which Python could not put back.
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def defer_stop_signals() -> Iterator[None]:
    """Let the block finish before Ctrl-C or SIGTERM takes its usual effect."""
    received: list[int] = []
    try:
        with handle_stop_signals(lambda number, _: received.append(number)):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


def is_interrupt(error: BaseException | None) -> bool:
    """Return whether the error is a `KeyboardInterrupt`, or was raised because of one."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None

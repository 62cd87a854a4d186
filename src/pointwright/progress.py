"""Progress bars on stderr, for work that turns out to be long."""

import logging
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from pointwright.runtime.threads import get_rank

Item = TypeVar("Item")

_QUIET_SECONDS = 0.5
_LOG_SECONDS = 30.0
_log = logging.getLogger("pointwright")
_shown: list[str] = []


@contextmanager
def show_progress(title: str, total: float) -> Iterator[Callable[..., None]]:
    """Yield `report(done, note="")`. Off a terminal, the bar becomes a line now and then.

    Only one bar shows at a time: whichever first outlasts the quiet start.
    """
    draw: Callable[[float, str], None] | None = None
    started = time.monotonic()
    with ExitStack() as stack:

        def report(done: float, note: str = "") -> None:
            nonlocal draw
            due = draw is None and not _shown and time.monotonic() - started > _QUIET_SECONDS
            if due and get_rank() == 0:
                _shown.append(title)
                stack.callback(_shown.clear)
                draw = stack.enter_context(_display(title))
            if draw is not None:
                draw(done / total, note)

        yield report


def track_progress(title: str, items: Sequence[Item]) -> Iterator[Item]:
    """The items, with a bar that moves as each is done."""
    with show_progress(title, len(items)) as report:
        for done, item in enumerate(items, 1):
            yield item
            report(done)


@contextmanager
def _display(title: str) -> Iterator[Callable[[float, str], None]]:
    hosts_state = random.getstate()  # Importing rich draws from this generator.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    random.setstate(hosts_state)
    console = Console(stderr=True)
    if not console.is_terminal and not console.is_jupyter:
        logged = time.monotonic()

        def log(share: float, note: str) -> None:
            nonlocal logged
            if time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                _log.info(f"{title}: {share:.0%} {note}".rstrip())

        yield log
        return
    text = TextColumn("{task.percentage:3.0f}% {task.fields[note]}", markup=False)
    columns = TextColumn("{task.description}"), BarColumn(), TimeRemainingColumn(), text
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=2, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=1, note="")
        yield lambda share, note: bar.update(task, completed=share, note=note)

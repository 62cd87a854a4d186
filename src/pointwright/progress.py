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
_visible_titles: list[str] = []


@contextmanager
def show_progress(title: str, total: float) -> Iterator[Callable[..., None]]:
    """Yield a function `report(done, note="")` that moves a progress bar towards `total`.

    The bar appears only after half a second, and only if no other bar is visible. If stderr is not
    a terminal, a line is logged every 30 seconds instead.
    """
    draw: Callable[[float, str], None] | None = None
    started = time.monotonic()
    with ExitStack() as stack:

        def report(done: float, note: str = "") -> None:
            nonlocal draw
            can_show = draw is None and not _visible_titles
            if can_show and time.monotonic() - started > _QUIET_SECONDS and get_rank() == 0:
                _visible_titles.append(title)
                stack.callback(_visible_titles.clear)
                draw = stack.enter_context(_open_display(title))
            if draw is not None:
                draw(done / total, note)

        yield report


def track_progress(title: str, items: Sequence[Item]) -> Iterator[Item]:
    """Yield the items, and move a progress bar after each."""
    with show_progress(title, len(items)) as report:
        for done, item in enumerate(items, 1):
            yield item
            report(done)


@contextmanager
def _open_display(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yield a function `draw(fraction, note)` that updates the bar, or logs a line."""
    random_state = random.getstate()  # Importing rich draws from this generator.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    random.setstate(random_state)
    console = Console(stderr=True)
    if not console.is_terminal and not console.is_jupyter:
        logged = time.monotonic()

        def log(fraction: float, note: str) -> None:
            nonlocal logged
            if time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                _log.info(f"{title}: {fraction:.0%} {note}".rstrip())

        yield log
        return
    text = TextColumn("{task.percentage:3.0f}% {task.fields[note]}", markup=False)
    columns = TextColumn("{task.description}"), BarColumn(), TimeRemainingColumn(), text
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=2, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=1, note="")
        yield lambda fraction, note: bar.update(task, completed=fraction, note=note)

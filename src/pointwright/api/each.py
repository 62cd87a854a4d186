"""Work on many scans, of which a bad one does not stop the rest."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from pointwright.api.processes import WorkerLostError
from pointwright.errors import PointwrightError, UnlabelledError, UsageError
from pointwright.progress import progress

log = logging.getLogger("pointwright")
Result = TypeVar("Result")


class Outcomes(NamedTuple, Generic[Result]):
    done: dict[Path, Result]
    unlabelled: list[Path]
    failed: dict[Path, str]


def each_scan(
    title: str,
    scans: Sequence[Path],
    work: Callable[[Path], Result],
    run: Callable[[Callable[[Path], Result], Iterable[Path]], Iterator[Result]] = map,
) -> Outcomes[Result]:
    """Do the work on every scan, and log those that it fails on. A lone scan's error is raised.

    `run` is `map`, or one that shares the scans among workers.
    """
    results = run(work, scans)
    outcomes: Outcomes[Result] = Outcomes({}, [], {})
    with progress(title, len(scans)) as report:
        for count, scan in enumerate(scans, 1):
            try:
                outcomes.done[scan] = next(results)
            except PointwrightError as error:
                if len(scans) == 1 or isinstance(error, UsageError):
                    raise
                if isinstance(error, UnlabelledError):
                    log.warning("Left out: %s", error)
                    outcomes.unlabelled.append(scan)
                else:
                    lost = isinstance(error, WorkerLostError)
                    outcomes.failed[scan] = f"{scan}: {error}" if lost else str(error)
                    log.error("Error: %s", outcomes.failed[scan])
            if len(scans) > 1:
                report(count, scan.name)
    return outcomes


def share_scans(
    title: str,
    scans: Sequence[Path],
    work: Callable[..., Result],
    run: Callable[..., Iterator[Any]],
) -> Outcomes[Result]:
    """`each_scan` on workers. They get the scans, or a lone scan's tiles through `work(run=)`."""
    if len(scans) > 1:
        return each_scan(title, scans, work, run)
    return each_scan(title, scans, partial(work, run=run))

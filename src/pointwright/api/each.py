"""Work on many scans, of which a bad one does not stop the rest."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from pointwright.errors import PointwrightError, UnlabelledError, UsageError
from pointwright.progress import progress

log = logging.getLogger("pointwright")
Result = TypeVar("Result")


class Outcomes(NamedTuple, Generic[Result]):
    done: dict[Path, Result]
    unlabelled: list[Path]
    failed: dict[Path, str]


def each_scan(
    title: str, scans: Sequence[Path], work: Callable[[Path], Result]
) -> Outcomes[Result]:
    """Do the work on every scan, and log those that it fails on. A lone scan's error is raised."""
    outcomes: Outcomes[Result] = Outcomes({}, [], {})
    with progress(title, len(scans)) as report:
        for count, scan in enumerate(scans, 1):
            try:
                outcomes.done[scan] = work(scan)
            except PointwrightError as error:
                if len(scans) == 1 or isinstance(error, UsageError):
                    raise
                if isinstance(error, UnlabelledError):
                    log.warning("Left out: %s", error)
                    outcomes.unlabelled.append(scan)
                else:
                    log.error("Error: %s", error)
                    outcomes.failed[scan] = str(error)
            if len(scans) > 1:
                report(count, scan.name)
    return outcomes

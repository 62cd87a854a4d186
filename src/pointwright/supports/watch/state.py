"""What a watch knows of each support, and the changes that it reports."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np

from pointwright.supports.measurement import Measurement, Status

WatchStatus = Literal["pass", "fail", "unknown", "stale"]


class SupportOutline(NamedTuple):
    """The fitted parts of a support in the reference frame, for drawing."""

    legs: np.ndarray
    """(L, 2, 3) the lower and the upper end of each leg."""
    leg_diameter: float
    reference_from_canopy: np.ndarray | None
    """(4, 4) the middle of a box on the part of the canopy that shows, with x to its tip."""
    canopy_size: np.ndarray
    """(3,) of that box."""


@dataclass(frozen=True)
class WatchedSupport:
    """One roof support in a `WatchSurvey`.

    Attributes:
        number: the mine's number for it.
        status: "stale" if it has not been in view for three seconds. Otherwise "fail" if it has
            a fault, else "unknown" if anything is unknown, else "pass".
        faults: the checks that are confirmed to fail. They stay until a fit shows them mended.
        unknown: the checks that are not settled, which includes a fault that is not yet confirmed.
        not_checked: the checks that do not apply, or of which the sweeps show nothing. They
            include "tipping" if its canopy is not followed.
        message: the status in words.
        figures: its latest measurements, by the names of the columns of `supports.csv`.
        time: the stamp of the sweep at which they were measured.
        passed_at: the stamp at which it last passed, or None.
        outline: its fitted parts, or None if its legs are hidden.
    """

    number: int
    status: WatchStatus
    faults: list[str]
    unknown: list[str]
    not_checked: list[str] = field(repr=False)
    message: str = field(repr=False)
    figures: dict[str, Measurement] = field(repr=False)
    time: float = field(repr=False)
    passed_at: float | None = field(repr=False)
    outline: SupportOutline | None = field(repr=False, compare=False)


@dataclass(frozen=True)
class WatchSurvey:
    """The supports that a `SupportWatch` has seen, as it knows them now.

    Attributes:
        time: the stamp of the latest sweep, or None before the first.
        verdict: "fail" if any support has a fault, even a stale one. It is "pass" only if some
            supports are in view, and all of those pass. Otherwise it is "unknown".
        notes: sentences on what is assumed, and on why nothing is measured.
        supports: in the order of their numbers.
    """

    time: float | None
    verdict: Status
    notes: list[str]
    supports: list[WatchedSupport]

    def __repr__(self) -> str:
        return f"WatchSurvey(verdict={self.verdict!r}, supports: {self.describe_counts()})"

    def numbers(self, status: WatchStatus) -> list[int]:
        """Return the numbers of the supports that are "pass", "fail", "unknown" or "stale"."""
        return [support.number for support in self.supports if support.status == status]

    def describe_counts(self) -> str:
        """Return how many supports have each status, in words."""
        return ", ".join(f"{len(self.numbers(one))} {one}" for one in get_args(WatchStatus))


@dataclass(frozen=True)
class WatchEvent:
    """A change that a `SupportWatch` reports.

    Attributes:
        time: the stamp of the latest sweep.
        kind: "fault" or "cleared" for a check; "advanced" for a move towards the coal; "status"
            for a new status that has held for five seconds; "note" for a new note.
        support: the support's number, or None for a note.
        check: the name of the check that was raised or cleared, or else None.
        message: the change in words.
    """

    time: float
    kind: Literal["fault", "cleared", "advanced", "status", "note"]
    support: int | None
    check: str | None
    message: str

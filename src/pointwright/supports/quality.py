"""Where a scan of a face is wrong or too thin, and by how much it may misplace things there."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from pointwright.geometry.cylinders import Cylinder

DefectKind = Literal["doubled", "drift", "thin"]

# A support is judged by its neighbours, so drift among them counts as its own.
_DRIFT_REACH_M = 3.5
_DOUBLED_WEIGHT = 1.3


@dataclass(frozen=True)
class ScanDefect:
    """A stretch of a `Survey` over which the scan is at fault, and not the supports.

    Attributes:
        kind: "doubled" surfaces, "drift" of the sensor's poses, or "thin" cover.
        first: the least number of a support in it.
        last: the greatest.
        start_m: where it starts, in metres along the face from the survey's first support.
        end_m: where it ends.
        size_mm: the distance between the doubled surfaces, or the drift over the whole stretch.
            None for thin cover, and where the scan does not show it.
        note: the sentence about it in the survey's notes.
    """

    kind: DefectKind
    first: int
    last: int
    start_m: float
    end_m: float
    size_mm: float | None
    note: str


class Slip(NamedTuple):
    """The metres by which drift has lengthened the face between two places on the scan's axis."""

    start: float
    end: float
    metres: float


class Stretch(NamedTuple):
    """A defect before the supports are numbered. Lengths are in metres."""

    kind: DefectKind
    start: float
    """Along the axis of its `ScanQuality`."""
    end: float
    error: float
    """One standard deviation of where the scan puts things in it."""
    size: float | None = None
    slips: tuple[Slip, ...] = ()


class ScanQuality(NamedTuple):
    """The defects of a scan, in the coordinates of the fits. The default is a clean scan."""

    axis: np.ndarray = np.zeros(3)
    """(3,) the direction of the face, of either sign."""
    defects: tuple[Stretch, ...] = ()
    legs: list[Cylinder] | None = None
    """The result of `find_legs`, if the scan was judged. The fit need not find them again."""

    def with_defects(self, added: Iterable[Stretch]) -> "ScanQuality":
        """Return the quality with more defects, in their order along the axis.

        Doubled and drifting stretches that overlap become one, of the kind that moves points more.
        """
        defects = sorted([*self.defects, *added], key=lambda one: one.start)
        joined: list[Stretch] = []
        for one in (one for one in defects if one.kind != "thin"):
            if joined and one.start < joined[-1].end:
                last = joined.pop()
                lead = max(last, one, key=_weigh_evidence)
                end, error = max(last.end, one.end), max(last.error, one.error)
                slips = last.slips + one.slips
                if lead.kind == "drift":
                    lead = lead._replace(size=sum(abs(slip.metres) for slip in slips))
                joined.append(lead._replace(start=last.start, end=end, error=error, slips=slips))
            else:
                joined.append(one)
        joined += [one for one in defects if one.kind == "thin"]
        return self._replace(defects=tuple(sorted(joined, key=lambda one: one.start)))

    def error_at(self, point: np.ndarray) -> float:
        """Return the standard deviation in metres that the defects add at a (3,) point."""
        return float(np.linalg.norm([one.error for one in self._find_defects(point)]))

    def kinds_at(self, point: np.ndarray) -> set[str]:
        """Return the kinds of defect at a (3,) point."""
        return {one.kind for one in self._find_defects(point)}

    def undo_drift(self, point: np.ndarray) -> np.ndarray:
        """Return about where a (3,) point would lie without drift: good enough to count by."""
        slips = (slip for one in self.defects for slip in one.slips)
        along = point @ self.axis
        metres = sum(np.interp(along, (one.start, one.end), (0, one.metres)) for one in slips)
        return np.asarray(point - metres * self.axis)

    def _find_defects(self, point: np.ndarray) -> list[Stretch]:
        along = point @ self.axis
        return [
            one
            for one in self.defects
            if max(one.start - along, along - one.end) <= _DRIFT_REACH_M * (one.kind == "drift")
        ]


def _weigh_evidence(stretch: Stretch) -> float:
    """Return a defect's size, as a measure of how well its kind explains what was seen."""
    # A doubled stretch can seem to drift by its offset, but hardly by more.
    return (stretch.size or 0) * (_DOUBLED_WEIGHT if stretch.kind == "doubled" else 1)

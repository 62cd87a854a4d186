"""The scene: coloured points, legends and a camera, which a page or a picture then shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pointwright.report.palette import hex_to_rgb


class LegendEntry(NamedTuple):
    """A line of a legend."""

    name: str
    colour: str
    """As #RRGGBB."""
    ids: tuple[int, ...] = ()
    """The label ids that it stands for."""
    shown: bool = True

    @property
    def caption(self) -> str:
        """The name, with the label ids that it stands for."""
        ids = ", ".join(map(str, self.ids[:4])) + (", …" if len(self.ids) > 4 else "")
        return self.name if ids in ("", self.name) else f"{self.name} ({ids})"


class ColourBar(NamedTuple):
    """A colour bar."""

    ramp: Sequence[str]
    ticks: list[str]
    """Evenly spaced, from end to end."""
    ends: tuple[float, float] | None = None
    """The values of the first and the last colour, if the colours stand for numbers."""


class Colouring(NamedTuple):
    """One way to colour the points."""

    key: str
    title: str
    codes: np.ndarray
    """(N,) uint8 rows of `table`, and of `entries` if there are any."""
    table: np.ndarray
    """(K, 3) uint8."""
    entries: Sequence[LegendEntry] = ()
    bar: ColourBar | None = None
    note: str = ""

    @classmethod
    def from_legend(
        cls, key: str, title: str, codes: np.ndarray, entries: Sequence[LegendEntry], note: str = ""
    ) -> "Colouring":
        """Return a colouring whose legend has those `entries` that some of the (N,) codes use."""
        used = np.bincount(codes, minlength=len(entries)) > 0
        kept = [entry for entry, is_used in zip(entries, used, strict=True) if is_used]
        codes = (used.cumsum() - 1).astype(np.uint8)[codes]
        return cls(key, title, codes, hex_to_rgb([entry.colour for entry in kept]), kept, note=note)

    def take(self, rows: np.ndarray) -> "Colouring":
        """Return a colouring with a legend for these points alone, without the unused entries."""
        return self.from_legend(self.key, self.title, self.codes[rows], self.entries, self.note)


class Panel(NamedTuple):
    """One of the views that stand side by side."""

    title: str
    rows: np.ndarray
    """(N,) whether each point is in this panel."""


class Camera(NamedTuple):
    """The first view of a scene. Angles are in degrees."""

    azimuth: float
    """From x towards y, of the camera as seen from its target."""
    elevation: float
    target: np.ndarray | None = None
    distance: float | None = None
    """In metres. Without a target and a distance, the camera shows the scene's whole box."""
    plan_azimuth: float = -90
    """For the view from above, which by default has y at its top."""


class Lines(NamedTuple):
    """Line segments of one colour, which are `pixels` wide."""

    entry: LegendEntry
    ends: np.ndarray
    """(2 M, 3): each two rows are the ends of a line."""
    pixels: int


class Marker(NamedTuple):
    """A label at a position."""

    text: str
    colour: str
    xyz: np.ndarray


class SceneTransform(NamedTuple):
    """Leads from a scene's points to the scan's own: `(origin + xyz / metres) @ rotation`."""

    origin: np.ndarray
    metres: np.ndarray
    rotation: np.ndarray = np.eye(3)
    """From the scan's axes to those with z up. A plan needs one that only swaps axes."""

    @property
    def height_of_origin(self) -> float:
        """The scan's own height at the scene's z of 0, in metres."""
        return float(self.origin[2] * self.metres[2])

    def to_scene(self, xyz: np.ndarray) -> np.ndarray:
        """Return the scene's positions for (N, 3) of the scan's own."""
        return np.asarray((xyz @ self.rotation.T - self.origin) * self.metres)

    def to_plan(self, xy: np.ndarray) -> np.ndarray:
        """Return the scan's own two level coordinates for (N, 2) places in the scene."""
        return np.asarray((self.origin[:2] + xy / self.metres[:2]) * self.rotation[:2].sum(axis=1))

    def from_plan(self, xy: np.ndarray) -> np.ndarray:
        """Return the inverse of `to_plan`."""
        return np.asarray((xy * self.rotation[:2].sum(axis=1) - self.origin[:2]) * self.metres[:2])


@dataclass(frozen=True)
class Scene:
    """Everything that a page or a picture shows of some points."""

    xyz: np.ndarray
    """(N, 3) in metres, near the origin, with z up. N > 0."""
    box: np.ndarray
    """(2, 3) corners around all points but the far outliers."""
    colourings: Sequence[Colouring]
    """In a page, points that any one's legend hides stay hidden in the others."""
    chosen: Colouring
    panels: Sequence[Panel]
    camera: Camera
    title: str = ""
    notes: Sequence[str] = ()
    coordinates: SceneTransform | None = None
    lines: Sequence[Lines] = ()
    marks: Sequence[Marker] = ()

    def format_shares(self, colouring: Colouring) -> list[list[str]]:
        """Return, for each entry of the legend, its percentage of each panel's points."""
        size = len(colouring.entries)
        counts = [np.bincount(colouring.codes[one.rows], minlength=size) for one in self.panels]
        return [[format_percent(own[row], own.sum()) for own in counts] for row in range(size)]


def format_percent(part: int, whole: int) -> str:
    """Return a share as a percentage, which is never rounded to 0% or to 100%."""
    share = part / whole
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"

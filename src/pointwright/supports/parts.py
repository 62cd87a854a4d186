"""The labelled points of a face."""

from typing import NamedTuple

import numpy as np

from pointwright.segment.classes import Classes

PART_IDS = Classes(names=("leg", "canopy", "shield", "other"), ids=((0,), (1,), (2,), (3,)))
LEG, CANOPY, SHIELD, OTHER = range(4)
UP = np.array([0.0, 0.0, 1.0])


def parts_of(labels: np.ndarray, classes: Classes) -> np.ndarray:
    """The (N,) part of each label id. All that is not a leg, a canopy or a shield is `OTHER`."""
    parts = np.full(len(labels), OTHER, np.uint8)
    for part in (LEG, CANOPY, SHIELD):
        parts[np.isin(labels, classes.ids[classes.names.index(PART_IDS.names[part])])] = part
    return parts


class Patch(NamedTuple):
    xyz: np.ndarray
    parts: np.ndarray
    noise: float
    """The most that a surface's points scatter, in metres."""

    def where(self, kept: np.ndarray) -> "Patch":
        return Patch(self.xyz[kept], self.parts[kept], self.noise)

    def within(self, half_width: float, back: float, front: float) -> "Patch":
        """The points of a strip about the x axis."""
        x, y = self.xyz[:, 0], self.xyz[:, 1]
        return self.where((np.abs(y) < half_width) & (x > back) & (x < front))

    def of(self, part: int) -> np.ndarray:
        return self.xyz[self.parts == part]


class FacePoints:
    """Points sorted along the face, so that those of one support are a slice."""

    MOST_IN_A_PATCH = 60_000

    def __init__(self, xyz: np.ndarray, parts: np.ndarray, left: np.ndarray, noise: float) -> None:
        self._left, self.noise = left, noise
        along = xyz @ left
        order = np.argsort(along)
        self._along, self._xyz, self._parts = along[order], xyz[order], parts[order]

    def around(self, origin: np.ndarray, frame: np.ndarray, reach: float) -> Patch:
        """The points within `reach` of `origin` along the face, in the (3, 3) frame's rows."""
        first, last = np.searchsorted(self._along, origin @ self._left + np.array([-reach, reach]))
        rows = slice(first, last, (last - first) // self.MOST_IN_A_PATCH + 1)
        return Patch((self._xyz[rows] - origin) @ frame.T, self._parts[rows], self.noise)

"""The two measures by which surveyors judge a ground class: ground error and terrain off."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass

import numpy as np

SQUARE_M = 0.5
"""A terrain is triangulated from one point of each square of this size."""
TOLERANCE_M = 0.5
"""A 1 m cell is off if its two heights differ by more than this."""


@dataclass(frozen=True, repr=False)
class TerrainScores:
    """How far the ground that was found is from the true ground.

    Attributes:
        points: the scored points that are not water.
        wrong_points: those that are ground taken for an object, or an object taken for ground.
        cells: the 1 m cells in which the two terrains were compared.
        wrong_cells: those in which they differ by over 0.5 m.
    """

    points: int = 0
    wrong_points: int = 0
    cells: int = 0
    wrong_cells: int = 0

    @classmethod
    def from_points(cls, is_ground: np.ndarray, found_ground: np.ndarray) -> "TerrainScores":
        """Return the ground error of two (N,) masks."""
        return cls(len(is_ground), int(np.count_nonzero(is_ground != found_ground)))

    @classmethod
    def from_heights(cls, true: np.ndarray, found: np.ndarray) -> "TerrainScores":
        """Return the terrain off of two arrays of heights, in the cells where neither is NaN."""
        differences = np.abs(found - true)
        cells, wrong = (~np.isnan(differences)).sum(), (differences > TOLERANCE_M).sum()
        return cls(cells=int(cells), wrong_cells=int(wrong))

    @classmethod
    def pool(cls, parts: Sequence["TerrainScores"]) -> "TerrainScores":
        """Return the scores of all the parts' points and cells together."""
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))

    @property
    def ground_error(self) -> float:
        """The percentage of the points that are wrong, or NaN if there are none."""
        return 100 * self.wrong_points / self.points if self.points else float("nan")

    @property
    def terrain_off(self) -> float:
        """The percentage of the cells that are wrong, or NaN if there are none."""
        return 100 * self.wrong_cells / self.cells if self.cells else float("nan")

    def __repr__(self) -> str:
        return (
            f"TerrainScores(ground_error={self.ground_error:.1f}, "
            f"terrain_off={self.terrain_off:.1f}, points={self.points}, cells={self.cells})"
        )

    def as_dict(self) -> dict[str, float | None]:
        """Return plain values for JSON, with None for NaN."""
        return {
            "ground_error": self.ground_error if self.points else None,
            "terrain_off": self.terrain_off if self.cells else None,
            **asdict(self),
        }

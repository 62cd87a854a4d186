"""A square of land as rasters: ground, one solid layer above it, and one layer of foliage."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, zoom

OTHER, GROUND, VEGETATION, BUILDING = 1, 2, 5, 6
SIDE = 50.0
CELL = 0.1
CELLS = round(SIDE / CELL)


def draw_smooth_noise(rng: np.random.Generator, metres: float) -> np.ndarray:
    """Return a random raster with a standard deviation of 1, whose bumps are about this wide."""
    coarse = min(int(3 * SIDE / metres) + 3, CELLS)
    noise = gaussian_filter(rng.normal(size=(coarse, coarse)), 1.2)
    return zoom((noise - noise.mean()) / noise.std(), CELLS / coarse, order=1)


def locate_cells(xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the raster index of (N, 2) positions."""
    across, along = (xy / CELL).astype(int).clip(0, CELLS - 1).T
    return across, along


@dataclass(frozen=True)
class Plot:
    """The cells in a rotated rectangle, with their offsets along and across it in metres."""

    cells: tuple[np.ndarray, np.ndarray]
    along: np.ndarray
    across: np.ndarray

    @classmethod
    def at(cls, centre: np.ndarray, heading: float, length: float, width: float) -> "Plot":
        reach = np.hypot(length, width) / 2
        first, last = np.array(locate_cells(np.array([centre - reach, centre + reach]))).T
        i, j = np.mgrid[first[0] : last[0] + 1, first[1] : last[1] + 1]
        x, y = (i + 0.5) * CELL - centre[0], (j + 0.5) * CELL - centre[1]
        along = x * np.cos(heading) + y * np.sin(heading)
        across = y * np.cos(heading) - x * np.sin(heading)
        return cls((i, j), along, across).where(
            (np.abs(along) <= length / 2) & (np.abs(across) <= width / 2)
        )

    def where(self, kept: np.ndarray) -> "Plot":
        return Plot((self.cells[0][kept], self.cells[1][kept]), self.along[kept], self.across[kept])

    def __len__(self) -> int:
        return len(self.along)


class Site:
    """Heights are metres. A layer is absent where its top is minus infinity."""

    def __init__(self, ground: np.ndarray, albedo: np.ndarray) -> None:
        self.ground, self.ground_albedo = ground, albedo
        self.top, self.bottom, self.leaf_top, self.leaf_bottom = np.full((4, CELLS, CELLS), -np.inf)
        self.albedo, self.opacity, self.leaf_density = np.zeros((3, CELLS, CELLS))
        self.label = np.zeros((CELLS, CELLS), np.uint8)

    def is_free(self, plot: Plot) -> bool:
        return len(plot) > 0 and not self.label[plot.cells].any()

    def find_highest_ground(self, plot: Plot) -> float:
        return float(self.ground[plot.cells].max())

    def build(
        self,
        plot: Plot,
        top: np.ndarray | float,
        label: int,
        albedo: np.ndarray | float,
        bottom: np.ndarray | float = -np.inf,
        opacity: float = 1.0,
    ) -> None:
        """Put a solid on the plot wherever it is higher than what stands there."""
        higher = top > self.top[plot.cells]
        cells = plot.where(higher).cells
        bottom = np.where(self.label[plot.cells] == BUILDING, -np.inf, bottom)
        rasters = self.top, self.bottom, self.albedo, self.opacity, self.label
        for raster, value in zip(rasters, (top, bottom, albedo, opacity, label), strict=True):
            raster[cells] = np.broadcast_to(value, higher.shape)[higher]

    def plant(self, plot: Plot, top: np.ndarray, bottom: np.ndarray, density: float) -> None:
        """Add foliage, which stops a beam `density` times a metre."""
        higher = top > self.leaf_top[plot.cells]
        cells = plot.where(higher).cells
        self.leaf_top[cells], self.leaf_bottom[cells] = top[higher], bottom[higher]
        self.leaf_density[cells] = density

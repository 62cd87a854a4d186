"""A square of land as rasters: ground, one solid layer, low plants and tree crowns."""

import numpy as np
from numpy.random import Generator

from shipped.aerial.grid import Frame, Grid, Plot

OTHER, GROUND, VEGETATION, BUILDING, LOW_NOISE = 1, 2, 5, 6, 7
WATER, WIRE, BRIDGE, HIGH_NOISE = 9, 14, 17, 18
# What the ground is used for. Anything may be put on the uses up to GARDEN.
WILD, GARDEN, YARD, STREET, HIGHWAY, FLOODED = range(6)
ABSENT = -1e6


def draw_albedo(rng: Generator) -> float:
    """Return the brightness of a man-made surface, where that of usual ground is 1."""
    return float(np.exp(rng.normal(-0.25, 0.5)))


class Site(Grid):
    """Heights are in metres. The top of a missing layer is `ABSENT`.

    The ground raster holds the level of the water where the use is `FLOODED`. Foliage stops a
    beam `density` times a metre. Things that are thinner than a cell are kept as strands.
    """

    def __init__(self, side: float, cell: float) -> None:
        super().__init__(side, cell)
        self.ground, self.ground_albedo = self.fill(0), self.fill(1)
        self.top, self.bottom = self.fill(ABSENT), self.fill(ABSENT)
        self.albedo, self.opacity = self.fill(0), self.fill(0)
        self.leaf_top, self.leaf_bottom = self.fill(ABSENT), self.fill(ABSENT)
        self.leaf_density = self.fill(0)
        self.shrub_height, self.shrub_density = self.fill(0), self.fill(0)
        self.label, self.use = np.zeros((2, self.size**2), np.uint8)
        self.strands: list[np.ndarray] = []

    def is_free(self, plot: Plot, up_to: int = YARD) -> bool:
        """Tell whether the plot is empty, and has no use beyond `up_to`."""
        cells = plot.cells
        return len(cells) > 0 and not self.label[cells].any() and self.use[cells].max() <= up_to

    def select_free(self, plot: Plot, up_to: int = YARD) -> Plot:
        return plot.where((self.label[plot.cells] == 0) & (self.use[plot.cells] <= up_to))

    def find_ground(self, frame: Frame) -> float:
        return float(self.ground[self.find_cells(np.array([frame.x, frame.y]))])

    def build(
        self,
        plot: Plot,
        top: np.ndarray | float,
        label: int,
        albedo: float,
        thickness: float = -ABSENT,
        opacity: float = 1.0,
    ) -> None:
        """Put a solid on the plot wherever it is higher than the ground and what stands there."""
        top = np.full(len(plot), top, np.float32)
        higher = (top > self.top[plot.cells]) & (top > self.ground[plot.cells])
        cells, top = plot.cells[higher], top[higher]
        is_bare = self.label[cells] == 0
        self.bottom[cells[is_bare]] = top[is_bare] - thickness
        self.opacity[cells] = np.where(is_bare, opacity, 1)
        self.top[cells], self.albedo[cells], self.label[cells] = top, albedo, label

    def add_strands(self, starts: np.ndarray, ends: np.ndarray, width: float, label: int) -> None:
        """Add straight segments between (N, 3) points. Beams within `width` metres see them."""
        self.strands.append(
            np.column_stack([starts, ends, np.tile((width, label), (len(ends), 1))])
        )

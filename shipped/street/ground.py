"""The ground of a street scene: rasters of heights and surfaces, which rays are marched over.

The rasters are laid out with the main road straight along x. The scene is then bent, so that a
point (x, y) of the layout lies at (x, y + bend * x ** 2).
"""

from functools import cache, cached_property

import numpy as np
from scipy.ndimage import gaussian_filter

from pointwright.runtime.jit import kernel
from shipped.street.scene import NO_SURFACE, Echoes, Label, Scene

CELL_M = 0.125
HALF_LENGTH_M, HALF_WIDTH_M = 64.0, 44.0
X = np.arange(-HALF_LENGTH_M, HALF_LENGTH_M, CELL_M, dtype=np.float32)[:, None]
Y = np.arange(-HALF_WIDTH_M, HALF_WIDTH_M, CELL_M, dtype=np.float32)[None]

_NOISE_CELLS = 1536
# A marching ray assumes that the ground has no higher step and no steeper slope than these.
_MAX_STEP_M, _MAX_SLOPE = 0.2, 0.35
_MAX_RANGE_M = 90.0
_MIN_GRAZING_SINE = 0.06


@cache
def _make_noise(width: float) -> np.ndarray:
    white = np.random.default_rng(0).standard_normal((_NOISE_CELLS,) * 2, np.float32)
    smooth = gaussian_filter(white, width / CELL_M)
    return smooth / smooth.std()


def draw_noise(width: float, rng: np.random.Generator) -> np.ndarray:
    """Return a raster of Gaussian noise of deviation 1, with bumps of about `width` metres."""
    row, column = rng.integers(_NOISE_CELLS - np.array([X.size, Y.size]))
    return _make_noise(width)[row : row + X.size, column : column + Y.size]


def locate_cells(xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the cells that are nearest to (..., 2) layout positions."""
    cells = (np.add(xy, (HALF_LENGTH_M, HALF_WIDTH_M)) / CELL_M + 0.5).astype(int)
    return cells[..., 0].clip(0, X.size - 1), cells[..., 1].clip(0, Y.size - 1)


class OutdoorScene(Scene):
    """A scene whose objects stand on a ground.

    Attributes:
        relief: the smooth part of the ground's height.
        steps: what kerbs and terraces add to it.
        cover: the index of each cell's surface.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__()
        self.bend = rng.laplace(0, 0.003) if rng.random() < 0.6 else 0.0
        self.relief = np.zeros((X.size, Y.size), np.float32)
        self.steps = np.zeros_like(self.relief)
        self.cover = np.zeros(self.relief.shape, np.int32)
        self._fine, self._coarse = draw_noise(0.15, rng), draw_noise(0.8, rng)
        self._patches = draw_noise(0.8, rng)
        self._paving_roughness = rng.uniform(0.001, 0.006)
        self._soil_roughness = rng.uniform(0.005, 0.03)

    def bend_points(self, xyz: np.ndarray) -> np.ndarray:
        """Move (..., 3) points from the layout to the scene, in place, and return them."""
        xyz[..., 1] += self.bend * xyz[..., 0] ** 2
        return xyz

    @cached_property
    def heights(self) -> np.ndarray:
        """The ground's height in each cell, with the bumps of its surface."""
        is_soil = self.properties["label"] == Label.TERRAIN
        roughness = np.where(is_soil, self._soil_roughness, self._paving_roughness)
        bumps = roughness.astype(np.float32)[self.cover] * (self._coarse + self._fine / 2)
        return self.relief + self.steps + bumps

    def trace_background(
        self, origin: np.ndarray, directions: np.ndarray, rng: np.random.Generator
    ) -> Echoes:
        """Return where the rays meet the ground, or the grass on it."""
        ranges, cells = _march_rays(self.heights, self.bend, origin, directions)
        surfaces = np.where(cells < 0, NO_SURFACE, self.cover.ravel()[cells])
        sines = np.maximum(np.abs(directions[:, 2]), _MIN_GRAZING_SINE)
        grass = self.properties["depth"][surfaces] * np.exp(self._patches.ravel()[cells] / 2)
        shortening = grass * rng.triangular(0, 0.7, 2, len(ranges)) / sines
        ranges = np.where(cells < 0, np.inf, np.maximum(ranges - shortening, 0.7 * ranges))
        # Grass faces the sensor whatever the slope of the ground beneath it.
        return Echoes(ranges, surfaces, np.where(grass > 0.01, 0.6, sines))


@kernel
def _march_rays(
    heights: np.ndarray, bend: float, origin: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each ray's range to the bilinear height raster, and the flat cell index or -1."""
    ranges, cells = np.zeros(len(directions)), np.full(len(directions), -1)
    rows, columns = heights.shape
    for ray in range(len(directions)):
        dx, dy, dz = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        distance, step, last_gap = 0.0, 0.0, 1.0
        while distance < _MAX_RANGE_M:
            x = origin[0] + dx * distance
            u = (x + HALF_LENGTH_M) / CELL_M
            v = (origin[1] + dy * distance - bend * x * x + HALF_WIDTH_M) / CELL_M
            if not (0 <= u < rows - 1 and 0 <= v < columns - 1):
                break
            i, j = int(u), int(v)
            near = heights[i, j] + (v - j) * (heights[i, j + 1] - heights[i, j])
            far = heights[i + 1, j] + (v - j) * (heights[i + 1, j + 1] - heights[i + 1, j])
            gap = origin[2] + dz * distance - near - (u - i) * (far - near)
            if gap < 0:
                ranges[ray] = distance - step * gap / (gap - last_gap)
                cells[ray] = int(u + 0.5) * columns + int(v + 0.5)
                break
            safe = (gap - _MAX_STEP_M) / max(_MAX_SLOPE - dz, 0.05)
            step, last_gap = max(safe, 0.06 + 0.006 * distance), gap
            distance += step
    return ranges, cells

"""A square raster, smooth noise on it, and the cells that rectangles and curves cover."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numba
import numpy as np
from numpy.random import Generator

# Noise with more knots than this on a side is made as a patch and mirrored, to save time.
_MAX_KNOTS = 150
T = TypeVar("T")


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def draw_option(rng: Generator, weights: dict[T, float]) -> T:
    """Return one key, with a probability in proportion to its value."""
    totals = np.cumsum(list(weights.values()))
    return list(weights)[int(np.searchsorted(totals, rng.random() * totals[-1]))]


def smooth_step(share: np.ndarray) -> np.ndarray:
    """Rise from 0 to 1 along an S-shaped curve as `share` goes from 0 to 1."""
    share = share.clip(0, 1)
    return share * share * (3 - 2 * share)


@dataclass(frozen=True)
class Frame:
    """A position and a heading, from which offsets are measured along and across."""

    x: float
    y: float
    heading: float

    def locate(self, along: np.ndarray | float, across: np.ndarray | float) -> np.ndarray:
        """Return the x and the y of the offsets, stacked on the first axis."""
        cos, sin = np.cos(self.heading), np.sin(self.heading)
        return np.array([self.x + along * cos - across * sin, self.y + along * sin + across * cos])

    def move(self, along: float, across: float, turn: float = 0.0) -> "Frame":
        x, y = self.locate(along, across).tolist()
        return Frame(x, y, self.heading + turn)


@dataclass(frozen=True)
class Plot:
    """Raster cells, with their offsets in metres along and across a frame."""

    cells: np.ndarray
    along: np.ndarray
    across: np.ndarray

    def where(self, kept: np.ndarray) -> "Plot":
        return Plot(self.cells[kept], self.along[kept], self.across[kept])

    def measure_inset(self, length: float, width: float) -> np.ndarray:
        """Return each cell's distance inside a centred rectangle, negative outside it."""
        return np.minimum(length / 2 - np.abs(self.along), width / 2 - np.abs(self.across))

    def __len__(self) -> int:
        return len(self.cells)


class Grid:
    """Rasters on a grid are flat float32 arrays. Cell (i, j) is at index i * size + j."""

    def __init__(self, side: float, cell: float) -> None:
        self.side, self.size = side, round(side / cell)
        self.cell = side / self.size
        self.centres = (np.arange(self.size, dtype=np.float32) + 0.5) * self.cell

    def fill(self, value: float) -> np.ndarray:
        return np.full(self.size**2, value, np.float32)

    def to_square(self, raster: np.ndarray) -> np.ndarray:
        return raster.reshape(self.size, self.size)

    def find_cells(self, xy: np.ndarray) -> np.ndarray:
        """Return the cells nearest to positions whose x and y are stacked on the first axis."""
        i, j = np.minimum(np.maximum(xy / self.cell, 0), self.size - 1).astype(int)
        return i * self.size + j

    def contains(self, frame: Frame, margin: float = 0.0) -> bool:
        return max(abs(frame.x - self.side / 2), abs(frame.y - self.side / 2)) < (
            self.side / 2 + margin
        )

    def draw_frame(self, rng: Generator, spread: float = 1.0) -> Frame:
        """Return a random frame in the central square that is `spread` of the side wide."""
        x, y = (self.side * (0.5 + spread * rng.uniform(-0.5, 0.5, 2))).tolist()
        return Frame(x, y, rng.uniform(0, 2 * np.pi))

    def measure_offsets(self, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """Return the rasters of offsets along and across the frame."""
        x, y = self.centres[:, None] - frame.x, self.centres - frame.y
        cos, sin = float(np.cos(frame.heading)), float(np.sin(frame.heading))
        return (x * cos + y * sin).ravel(), (y * cos - x * sin).ravel()

    def cover(self, frame: Frame, length: float, width: float) -> Plot:
        """Return the cells in a rectangle that is centred on the frame."""
        halves = length / 2, width / 2
        return Plot(*_list_cells(frame.x, frame.y, frame.heading, *halves, self.cell, self.size))

    def draw_noise(self, rng: Generator, metres: float) -> np.ndarray:
        """Return Gaussian noise with a deviation of 1 and slopes of about 3 / `metres`."""
        step = max(metres / 3, self.cell * 0.7)
        places = self.centres[self.centres < _MAX_KNOTS * step] / np.float32(step)
        knots = np.arange(-3, float(places[-1]) + 4, dtype=np.float32)
        weights = np.exp(-0.5 * np.minimum((places[:, None] - knots) ** 2, 30)) / np.pi**0.25
        patch = weights @ rng.standard_normal((len(knots),) * 2, np.float32) @ weights.T
        return np.pad(patch, (0, self.size - len(patch)), "reflect").ravel()

    def draw_outline_noise(self, rng: Generator, metres: float) -> np.ndarray:
        """Return shifts in metres that give a line bends of this size, and smaller ones."""
        shifts = self.draw_noise(rng, metres) * (metres * rng.uniform(0.03, 0.16))
        return shifts + self.draw_noise(rng, metres / 5) * (metres * rng.uniform(0, 0.025))


@dataclass(frozen=True)
class Course:
    """The centre line of a road, river or dike: a sine wave along a frame."""

    frame: Frame
    length: float
    amplitude: float = 0.0
    wavelength: float = 1.0

    @classmethod
    def draw(cls, grid: Grid, rng: Generator, frame: Frame, bend: float = 0.06) -> "Course":
        """Return a course that crosses the whole grid."""
        wavelength = draw_log_uniform(rng, 120, 900)
        amplitude = rng.uniform(-bend, bend) * wavelength if rng.random() < 0.7 else 0.0
        return cls(frame, grid.side * 2.4, amplitude, wavelength)

    def measure_swing(self, along: np.ndarray) -> np.ndarray:
        return self.amplitude * np.sin(along * (2 * np.pi / self.wavelength))

    def locate(self, along: np.ndarray, across: float = 0.0) -> np.ndarray:
        return self.frame.locate(along, across + self.measure_swing(along))

    def find_frame(self, along: float, across: float = 0.0) -> Frame:
        """Return the frame that points along the course at this place."""
        here, ahead = self.measure_swing(np.array([along, along + 1])).tolist()
        return self.frame.move(along, across + here, float(np.arctan(ahead - here)))

    def cover(self, grid: Grid, width: float) -> Plot:
        plot = grid.cover(self.frame, self.length, width + 2 * abs(self.amplitude))
        if not self.amplitude:
            return plot
        plot = replace(plot, across=plot.across - self.measure_swing(plot.along))
        return plot.where(np.abs(plot.across) < width / 2)


@numba.njit(cache=True)
def _list_cells(
    x: float,
    y: float,
    heading: float,
    half_length: float,
    half_width: float,
    cell: float,
    size: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rasterise a rotated rectangle row by row."""
    cos, sin = np.cos(heading) + 1e-9, np.sin(heading) + 1e-9
    reach = half_length * abs(cos) + half_width * abs(sin)
    most = int(min((2 * half_length / cell + 3) * (2 * half_width / cell + 3), size * size))
    cells, offsets = np.empty(most, np.int64), np.empty((2, most), np.float32)
    count = 0
    for i in range(max(int((x - reach) / cell), 0), min(int((x + reach) / cell) + 1, size)):
        dx = (i + 0.5) * cell - x
        low = max(-dx * cos / sin - half_length / abs(sin), dx * sin / cos - half_width / abs(cos))
        high = min(-dx * cos / sin + half_length / abs(sin), dx * sin / cos + half_width / abs(cos))
        first, last = np.ceil((y + low) / cell - 0.5), np.floor((y + high) / cell - 0.5)
        for j in range(max(int(first), 0), min(int(last) + 1, size)):
            dy = (j + 0.5) * cell - y
            cells[count] = i * size + j
            offsets[0, count], offsets[1, count] = dx * cos + dy * sin, dy * cos - dx * sin
            count += 1
    return cells[:count], offsets[0, :count], offsets[1, :count]

"""New sites from real scans: thinned, draped over other terrain, or set into a simulated site.

The real scans are few and mostly flat. These variants put their houses and trees on hills and
cliffs, at every density. With real land beside simulated halls, water and wires, a network also
cannot tell the classes apart by telling simulation from reality.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial import KDTree

from shipped.aerial import tiles
from shipped.aerial.tiles import BUILDING, GROUND, LABEL, RETURN_COUNT, RETURN_NUMBER

Surface = Callable[[np.ndarray], np.ndarray]
"""Returns the heights at (N, 2) positions."""

_POINTS = 100_000
_MAX_SIDE_M = 700
_MAX_REPEATS = 5
_CELL_M = 2.0
_LEVEL_IDS = (tiles.WATER, tiles.BRIDGE, tiles.VIRTUAL)


class RealLand:
    """A real table, with its density and the smoothed height of its ground under each point."""

    def __init__(self, table: np.ndarray) -> None:
        self.table = table.copy()
        self.table[:, :2] -= table[:, :2].min(axis=0)
        self.size = self.table[:, :2].max(axis=0)
        self.density = len(table) / (len(np.unique(table[:, :2] // 8 @ [1, 1e4])) * 64)
        ground = self.table[table[:, LABEL] == GROUND]
        self.floor = _fit_surface(ground, smoothing_m=8)(self.table[:, :2])

    def spread(self, side: float, density: float, is_flat: bool, rng: Generator) -> np.ndarray:
        """Return a square of this land, turned and thinned, and mirrored as often as it takes."""
        share = min(density / self.density, 1)
        turn, centre = rng.uniform(0, 2 * np.pi), self.table[rng.integers(len(self.table)), :2]
        rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
        first, last = ((centre + sign * side * 0.71) // self.size for sign in (-1, 1))
        parts = []
        for copy in np.mgrid[first[0] : last[0] + 1, first[1] : last[1] + 1].reshape(2, -1).T:
            rows = self._thin(share, rng)
            xy = self.table[rows, :2]
            xy = (np.where(copy % 2, self.size - xy, xy) + copy * self.size - centre) @ rotation
            is_inside = (np.abs(xy) < side / 2).all(axis=1)
            part = self.table[rows[is_inside]]
            part[:, :2] = xy[is_inside] + side / 2
            if is_flat:
                part[:, 2] -= self.floor[rows[is_inside]]
            parts.append(part)
        land = np.concatenate(parts)
        # Water and decks are level, which they would not be on other terrain.
        return land[~np.isin(land[:, LABEL], _LEVEL_IDS)] if is_flat else land

    def _thin(self, share: float, rng: Generator) -> np.ndarray:
        return np.sort(rng.choice(len(self.table), int(share * len(self.table)), replace=False))


def vary_land(
    land: RealLand, draw_relief: Callable[[float], Surface], rng: Generator
) -> np.ndarray:
    """Return real land as another scanner would see it, mostly on the terrain of `draw_relief`."""
    density = min(land.density, np.exp(rng.uniform(np.log(0.1), np.log(rng.choice([2, 40])))))
    side = min((_POINTS / density) ** 0.5 * rng.uniform(0.6, 1.1), _MAX_SIDE_M)
    side = min(side, _MAX_REPEATS * land.size.prod() ** 0.5)
    has_water = (land.table[:, LABEL] == tiles.WATER).mean() > 0.02
    is_draped = not has_water and rng.random() < 0.75
    table = land.spread(side, density, is_draped, rng)
    if is_draped:
        table = _drape(table, draw_relief(side), rng)
    if not has_water and rng.random() < 0.15:
        table[:, 2] += table[:, :2] @ rng.normal(0, 0.2, 2)
    return _add_outliers(_degrade(table, density, rng), rng)


def graft_land(site: np.ndarray, land: RealLand, rng: Generator) -> np.ndarray:
    """Return a simulated site in which real land replaces patches of ground and vegetation."""
    side, labels = site[:, :2].max(), site[:, LABEL]
    cells = _locate_cells(site)
    shape = cells[0].max() + 2, cells[1].max() + 2

    def mark_cells(rows: np.ndarray, grown: int) -> np.ndarray:
        marked = np.zeros(shape, bool)
        marked[cells[0][rows], cells[1][rows]] = True
        return ndimage.maximum_filter(marked, grown)

    patches = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(8, 25))
    is_real = patches > np.quantile(patches, rng.uniform(0, 0.5))
    is_real &= mark_cells(labels == GROUND, 7)
    is_real &= ~mark_cells(np.isin(labels, (BUILDING, tiles.WATER, tiles.BRIDGE)), 5)
    real = land.spread(side, len(site) / side**2, True, rng)
    real = real[(real[:, :2] < site[:, :2].max(axis=0)).all(axis=1)]
    real = real[is_real[_locate_cells(real)]]
    real = _drape(real, _fit_surface(site[labels == GROUND], smoothing_m=1.5), rng)
    stays = ~is_real[cells] | np.isin(labels, (tiles.WIRE, tiles.LOW_NOISE, tiles.HIGH_NOISE))
    return np.concatenate([site[stays], real])


def add_strays(table: np.ndarray, rng: Generator) -> np.ndarray:
    """Return the table with up to 1% of stray points far above and below, as in a noisy survey."""
    strays = table[rng.integers(len(table), size=int(len(table) * rng.uniform(0.001, 0.01)))]
    floor = _fit_surface(table[table[:, LABEL] == GROUND], smoothing_m=4)(strays[:, :2])
    rise = rng.uniform(4, rng.uniform(30, 250), len(strays)) * rng.choice([-1, 1], len(strays))
    strays[:, 2] = floor + rise
    kinds = [tiles.LOW_NOISE, tiles.HIGH_NOISE]
    strays[:, LABEL] = np.select([rise < 0, rise > 45], kinds, tiles.ARTEFACT)
    return np.concatenate([table, strays])


def make_surface(heights: np.ndarray, cell: float) -> Surface:
    """Return the bilinear surface through the centres of a raster's cells."""
    return lambda xy: ndimage.map_coordinates(heights, xy.T / cell - 0.5, order=1, mode="nearest")


def _locate_cells(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    across, along = (table[:, :2].clip(0) / _CELL_M).astype(int).T
    return across, along


def _fit_surface(points: np.ndarray, smoothing_m: float) -> Surface:
    """Return a smooth surface through points, whose gaps take the nearest height."""
    cells = _locate_cells(points)
    sums, counts = np.zeros((2, cells[0].max() + 1, cells[1].max() + 1))
    np.add.at(sums, cells, points[:, 2])
    np.add.at(counts, cells, 1)
    _, nearest = ndimage.distance_transform_edt(counts == 0, return_indices=True)
    heights = (sums / counts.clip(1))[*nearest]
    return make_surface(ndimage.gaussian_filter(heights, smoothing_m / _CELL_M), _CELL_M)


def _drape(table: np.ndarray, surface: Surface, rng: Generator) -> np.ndarray:
    """Return flat land lifted onto a surface. Buildings stay level, and step along a slope."""
    lift = surface(table[:, :2])
    rows = np.flatnonzero(table[:, LABEL] == BUILDING)
    if len(rows):
        cells = _locate_cells(table[rows])
        is_built = np.zeros((cells[0].max() + 1, cells[1].max() + 1), bool)
        is_built[cells] = True
        blocks, _ = ndimage.label(ndimage.maximum_filter(is_built, 2))
        span = np.ptp(table[:, :2], axis=0).max()
        plots = rng.uniform(0, span, (int((span / rng.uniform(15, 40)) ** 2) + 1, 2))
        keys = blocks[cells] * len(plots) + KDTree(plots).query(table[rows, :2])[1]
        parts = np.unique(keys, return_inverse=True)[1]
        numbers = np.arange(parts.max() + 1)
        highest = ndimage.maximum(lift[rows], parts, numbers)
        fall = highest - ndimage.minimum(lift[rows], parts, numbers)
        # Houses are cut into a slope, by less than their own height.
        cut = np.minimum(fall, 0.6 * ndimage.median(table[rows, 2], parts, numbers))
        floors = (highest - cut * rng.random(len(numbers)))[parts]
        is_buried = table[rows, 2] + floors < lift[rows] + 0.3
        lift[rows] = floors
        lift[rows[is_buried]] = np.nan
    table[:, 2] += lift
    return table[np.isfinite(lift)]


def _degrade(table: np.ndarray, density: float, rng: Generator) -> np.ndarray:
    """Return the table with the fewer returns and the greater noise of an older scanner."""
    number, count = table[:, RETURN_NUMBER], table[:, RETURN_COUNT]
    if (kind := rng.random()) < 0.3:
        table = table[(number >= count) | ((number == 1) & (kind < 0.15))]
        table[:, 4:6] = table[:, 4:6].clip(max=2 if kind < 0.15 else 1)
    across = rng.uniform(0, min(0.3, 0.15 / density**0.5))
    noise = rng.uniform(0, min(0.1, 0.07 / density**0.5)) * (rng.random() < 0.6)
    table[:, :3] += rng.normal(0, (across, across, noise), (len(table), 3))
    if noise > 0.03:
        table[table[:, LABEL] == tiles.LOW_VEGETATION, LABEL] = tiles.GROUND_OR_VEGETATION
    return table


def _add_outliers(table: np.ndarray, rng: Generator) -> np.ndarray:
    """Return the table, half of the time with some points far below the ground or above all."""
    ground = table[table[:, LABEL] == GROUND]
    if rng.random() < 0.5 or not len(ground):
        return table
    most = rng.choice([20, 80, 400])
    low = ground[rng.integers(len(ground), size=rng.integers(3, most))]
    low[:, 2] -= np.exp(rng.uniform(np.log(2), np.log(50), len(low)))
    low[:, LABEL] = tiles.LOW_NOISE
    high = ground[rng.integers(len(ground), size=rng.integers(most))]
    rise = rng.uniform(10, 250, len(high))
    high[:, 2] += rise
    high[:, LABEL] = np.where(rise > 45, tiles.HIGH_NOISE, tiles.ARTEFACT)
    return np.concatenate([table, low, high])

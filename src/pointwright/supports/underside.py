"""Where a canopy's underside is its main plane, learnt from all supports at once.

They are built alike, so together they show ribs, sockets and the rise to the tip, which noise
hides in any one of them.
"""

import numpy as np

from pointwright.geometry.fits import cell_keys, evenly

CORE = (-1.0, 0.8)
"""Metres behind and ahead of the legs within which most of the underside is the main one."""
_CELL = np.array([0.12, 0.05, np.inf])
_FLATNESS = 0.006
_LEAST_LENGTH = 1.3


def surest_range(points: np.ndarray) -> tuple[float, float]:
    """The core, carried on ahead if (N, 3) canopy points show too little behind the legs."""
    x = np.floor(points[_in_core(points[:, 0]), 0] / _CELL[0])
    rows, counts = np.unique(x, return_counts=True)
    shown = rows[counts >= 4] * _CELL[0]
    short_by = max(_LEAST_LENGTH - len(shown) * _CELL[0], 0) if len(shown) >= 3 else 0
    return CORE[0], CORE[1] + short_by


class MainUnderside:
    """From the (N, 3) canopy points of some supports, each in the pose of its own underside."""

    def __init__(self, lanes: list[np.ndarray], noise: float) -> None:
        points = np.concatenate([np.empty((0, 3)), *(evenly(lane, 8000) for lane in lanes)])
        points = points[np.abs(points[:, 2]) < 0.25]
        keys = _keys(points)
        points = points[np.lexsort((points[:, 2], keys))]
        cells, first, counts = np.unique(np.sort(keys), return_index=True, return_counts=True)
        x, _, z = points[first + counts // 2].T
        x = (np.floor(x / _CELL[0]) + 0.5) * _CELL[0]
        spread = points[first + counts * 3 // 4, 2] - points[first + counts // 4, 2]
        telling = counts >= 8
        mixed = telling & (spread > 2 * noise)  # The edge of a rib runs through it.
        core = (x > CORE[0]) & (x < np.median([surest_range(lane)[1] for lane in lanes] or [0]))
        core &= ~mixed
        z -= np.polyval(_line_through_most(x[core], z[core]), x)
        off = np.abs(z - _level_between_ribs(x[~mixed], z[~mixed]))
        flat = telling & ~mixed & (off < _FLATNESS)
        self._flat = cells[flat & _unbroken(x, flat, telling & ~mixed)]
        self._other = cells[mixed | (off > _FLATNESS + 2 * noise / np.sqrt(counts))]

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Which of a lane's (N, 3) points lie over or under it."""
        keys = _keys(points)
        return np.isin(keys, self._flat) | (_in_core(points[:, 0]) & ~np.isin(keys, self._other))


def _keys(points: np.ndarray) -> np.ndarray:
    """A canopy's two sides mirror each other, so they share their cells."""
    return cell_keys(np.column_stack([points[:, 0], np.abs(points[:, 1:])]), _CELL)


def _in_core(x: np.ndarray) -> np.ndarray:
    return (x > CORE[0]) & (x < CORE[1])


def _line_through_most(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The slope and intercept, both small, that pass nearest most points."""
    slopes, levels = np.meshgrid(np.linspace(-0.04, 0.04, 41), np.linspace(-0.03, 0.03, 31))
    off = (z - slopes.reshape(-1, 1) * x - levels.reshape(-1, 1)) / _FLATNESS
    best = np.exp(-(off**2) / 2).sum(axis=1).argmax()
    return np.array([slopes.flat[best], levels.flat[best]])


def _level_between_ribs(x: np.ndarray, z: np.ndarray) -> float:
    """Wide ribs can pass for the plate. The plate is then the level that shows between them."""
    on_level = np.abs(z) < _FLATNESS
    rows, cells = np.unique(x[on_level], return_counts=True)
    between = z[np.isin(x, rows[cells >= 3]) & (z > 4 * _FLATNESS)]
    alike = (np.abs(between - between[:, None]) < _FLATNESS).sum(axis=1)
    return between[alike.argmax()] if alike.max(initial=0) > max(0.15 * on_level.sum(), 8) else 0.0


def _unbroken(x: np.ndarray, flat: np.ndarray, telling: np.ndarray) -> np.ndarray:
    """The cells short of where the plane ends. Farther on, a face guard may cross it by chance."""
    rows, row = np.unique(x, return_inverse=True)
    ends = rows[~_in_core(rows) & (np.bincount(row, flat) < 0.2 * np.bincount(row, telling))]
    return (x > ends[ends < 0].max(initial=-np.inf)) & (x < ends[ends > 0].min(initial=np.inf))

"""A height map of the canopy's underside, made from all supports of a face at once.

The supports are built alike. Together they show the ribs, the sockets and the rise to the tip,
which noise hides in any one of them. A "strip" is all the map's cells at one x.
"""

import numpy as np

from pointwright.geometry.sampling import uniform_subsample, voxel_keys

# Between these distances ahead of the legs, most of any canopy's underside is its main plane.
CORE_M = (-1.0, 0.8)
_MIN_CORE_LENGTH_M = 1.3  # If the scan shows less of the core, the pitch needs more points ahead.
_MIN_STRIP_POINTS = 4  # For a strip of one canopy to count as seen.
_MIN_SEEN_STRIPS = 3  # With fewer, the core is hidden, and what lies ahead cannot stand for it.

_CELL_M = np.array([0.12, 0.05, np.inf])  # Long and narrow, like the ribs.
_MAX_CANOPY_POINTS = 8000  # Of each support, so that the nearest does not outvote the others.
_BAND_M = 0.25  # Above and below the first estimate; deeper than any rib.
_MIN_CELL_POINTS = 8  # For the median and quartiles of a cell to be trusted.
_MAX_QUARTILE_RANGE_SDS = 2  # A cell whose heights spread more holds the edge of a rib.
_FLATNESS_M = 0.006  # A cell this near the main plane is part of it.
_OFF_PLANE_SDS = 2  # Beyond the flatness, in standard errors, for a cell to be surely off it.

# The main plane is searched for on this grid, close about the first estimates.
_TRIAL_SLOPES = np.linspace(-0.04, 0.04, 41)
_TRIAL_LEVELS_M = np.linspace(-0.03, 0.03, 31)

# When a level that shows between wide ribs is taken for the plate.
_MIN_RIB_CELLS = 3  # In a strip, for it to be looked at.
_MIN_RIB_DEPTH_M = 4 * _FLATNESS_M
_MIN_PLATE_SHARE = 0.15  # Of the cells on the ribs' level.
_MIN_PLATE_CELLS = 8

_MIN_FLAT_SHARE = 0.2  # The main plane ends at the first strip with fewer flat cells.


class UndersideMap:
    """Tells which cells of a canopy's underside are its main plane, and how far off the rest is."""

    def __init__(self, canopies: list[np.ndarray], noise: float) -> None:
        """Overlay the (N, 3) points of some canopies, each in the frame of its own underside."""
        samples = (uniform_subsample(canopy, _MAX_CANOPY_POINTS) for canopy in canopies)
        points = np.concatenate([np.empty((0, 3)), *samples])
        points = points[np.abs(points[:, 2]) < _BAND_M]

        # Sorting by cell and then by height gives each cell's median and quartiles.
        keys = _mirrored_keys(points)
        points = points[np.lexsort((points[:, 2], keys))]
        cells, first, counts = np.unique(np.sort(keys), return_index=True, return_counts=True)
        x, _, z = points[first + counts // 2].T
        x = (np.floor(x / _CELL_M[0]) + 0.5) * _CELL_M[0]
        quartile_range = points[first + counts * 3 // 4, 2] - points[first + counts // 4, 2]
        well_seen = counts >= _MIN_CELL_POINTS
        on_edge = well_seen & (quartile_range > _MAX_QUARTILE_RANGE_SDS * noise)

        core_end = np.median([find_core_range(canopy)[1] for canopy in canopies] or [0])
        in_core = (x > CORE_M[0]) & (x < core_end) & ~on_edge
        z -= np.polyval(_fit_line_by_grid_search(x[in_core], z[in_core]), x)
        z -= _find_plate_level(x[~on_edge], z[~on_edge])
        distances = np.abs(z)

        usable = well_seen & ~on_edge
        flat = usable & (distances < _FLATNESS_M)
        off_plane = distances > _FLATNESS_M + _OFF_PLANE_SDS * noise / np.sqrt(counts)
        self._flat_cells = cells[flat & _is_joined_to_core(x, flat, usable)]
        self._uneven_cells = cells[on_edge | off_plane]
        self._even_cells, self._reliefs = cells[usable], z[usable]

    def find_relief(self, points: np.ndarray) -> np.ndarray:
        """Return how far the underside is over its main plane at (N, 3) points, or NaN."""
        keys = _mirrored_keys(points)
        reliefs = np.full(len(keys), np.nan)
        is_mapped = np.isin(keys, self._even_cells)
        reliefs[is_mapped] = self._reliefs[np.searchsorted(self._even_cells, keys[is_mapped])]
        return reliefs

    def is_main_plane(self, points: np.ndarray) -> np.ndarray:
        """Return which (N, 3) points, in a canopy's frame, have the main plane at their x and y.

        A cell in the core counts unless it is known to be uneven. Any other must be known as flat.
        """
        keys = _mirrored_keys(points)
        flat_by_default = _is_in_core(points[:, 0]) & ~np.isin(keys, self._uneven_cells)
        return np.isin(keys, self._flat_cells) | flat_by_default


def find_core_range(points: np.ndarray) -> tuple[float, float]:
    """Return `CORE_M`, lengthened ahead if a canopy's (N, 3) points show too little of it."""
    strips = np.floor(points[_is_in_core(points[:, 0]), 0] / _CELL_M[0])
    counts = np.unique(strips, return_counts=True)[1]
    seen = np.count_nonzero(counts >= _MIN_STRIP_POINTS)
    if seen < _MIN_SEEN_STRIPS:
        return CORE_M
    return CORE_M[0], CORE_M[1] + max(_MIN_CORE_LENGTH_M - seen * _CELL_M[0], 0)


def _mirrored_keys(points: np.ndarray) -> np.ndarray:
    """Return each point's cell. A canopy is symmetric, so its two sides share their cells."""
    return voxel_keys(np.column_stack([points[:, 0], np.abs(points[:, 1:])]), _CELL_M)


def _is_in_core(x: np.ndarray) -> np.ndarray:
    return (x > CORE_M[0]) & (x < CORE_M[1])


def _fit_line_by_grid_search(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return the slope and intercept of the trial line that passes near the most cells."""
    slopes, levels = np.meshgrid(_TRIAL_SLOPES, _TRIAL_LEVELS_M)
    residuals = (z - slopes.reshape(-1, 1) * x - levels.reshape(-1, 1)) / _FLATNESS_M
    best = np.exp(-(residuals**2) / 2).sum(axis=1).argmax()
    return np.array([slopes.flat[best], levels.flat[best]])


def _find_plate_level(x: np.ndarray, z: np.ndarray) -> float:
    """Return the plate's z: 0, unless wide ribs are at 0 and a higher level shows between them."""
    at_zero = np.abs(z) < _FLATNESS_M
    strips, counts = np.unique(x[at_zero], return_counts=True)
    higher = z[np.isin(x, strips[counts >= _MIN_RIB_CELLS]) & (z > _MIN_RIB_DEPTH_M)]
    votes = (np.abs(higher - higher[:, None]) < _FLATNESS_M).sum(axis=1)
    if votes.max(initial=0) > max(_MIN_PLATE_SHARE * at_zero.sum(), _MIN_PLATE_CELLS):
        return higher[votes.argmax()]
    return 0.0


def _is_joined_to_core(x: np.ndarray, flat: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return which cells lie between the two strips at which the main plane ends.

    Farther out, a face guard may cross the plane by chance.
    """
    strips, strip_of_cell = np.unique(x, return_inverse=True)
    uneven = np.bincount(strip_of_cell, flat) < _MIN_FLAT_SHARE * np.bincount(strip_of_cell, usable)
    ends = strips[~_is_in_core(strips) & uneven]
    return (x > ends[ends < 0].max(initial=-np.inf)) & (x < ends[ends > 0].min(initial=np.inf))

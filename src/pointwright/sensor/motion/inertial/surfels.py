"""A map of surfels: the plane through all the points that each cell of a few grids has gathered.

A plane of many sweeps has no trace of the beams' rings, which would hold a slow sensor in place.
"""

from typing import NamedTuple

import numpy as np

from pointwright.runtime.jit import kernel

_GRIDS = np.array([[0.2, 0.0], [0.2, 0.5], [0.45, 0.25]])
"""The side of a cell in metres, and the grid's shift in cells. The first with a plane is used."""
_FEWEST_POINTS, _MOST_POINTS = 8, 4000
_REFIT_GROWTH = 1.15
_LEAST_WIDTH = 0.19
"""The standard deviation across a plane, in cells. One beam's trace is narrower."""
_MOST_THICKNESS = 0.62
"""As a share of that width."""
_MOST_OFF_CENTRE = 0.36
"""In cells. Nearer to a cell's wall, a noisy surface is cut in two."""
_GRAZING_COSINE = 0.15
_MOST_SDS = 1.6
"""From the middle of a plane's points. Farther out, a curved leg would drag a narrow view back."""

# The columns of a cell. Positions count in cells from its centre.
_COUNT, _SUM, _PRODUCTS, _RAYS, _MEAN, _NORMAL = 0, 1, 4, 10, 13, 16
_VARIANCE, _FITTED_AT, _SEEN, _COLUMNS = 19, 20, 21, 22


class PlaneMatches(NamedTuple):
    """The M points that lie in a cell with a plane, and that see the side which the map saw."""

    rows: np.ndarray
    normals: np.ndarray
    """(M, 3), towards the sensor."""
    distances: np.ndarray
    """(M,) metres along the normal."""
    variances: np.ndarray
    """(M,) of the plane's own points along the normal, in square metres."""


class SurfelMap:
    """Cells in a hash table with open addressing. The map may span 100 km."""

    def __init__(self) -> None:
        self._keys = np.zeros(0, np.int64)
        self._cells = np.zeros((0, _COLUMNS), np.float32)
        self._table = np.full(1, -1, np.int32)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, xyz: np.ndarray, sensor: np.ndarray, time: float) -> None:
        """Add (N, 3) points that were seen from (3,) `sensor`, `time` seconds into the run."""
        if (needed := self._count + len(_GRIDS) * len(xyz)) > len(self._keys):
            self._rebuild(np.arange(self._count), needed * 3 // 2)
        xyz, sensor = np.ascontiguousarray(xyz), np.ascontiguousarray(sensor)
        self._count = _add_points(
            self._table, self._keys, self._cells, self._count, _GRIDS, xyz, sensor, time
        )

    def forget(self, before: float) -> None:
        """Remove the cells that have had no point since that time."""
        self._rebuild(np.flatnonzero(self._cells[: self._count, _SEEN] >= before), len(self._keys))

    def match(self, xyz: np.ndarray, sensor: np.ndarray) -> PlaneMatches:
        """Return the planes at (N, 3) points that are seen from (3,) `sensor`."""
        xyz, sensor = np.ascontiguousarray(xyz), np.ascontiguousarray(sensor)
        found = _match_points(self._table, self._keys, self._cells, _GRIDS, xyz, sensor)
        rows = np.flatnonzero(found[:, 4])
        found = found[rows]
        return PlaneMatches(rows, found[:, :3], found[:, 3], found[:, 4])

    def _rebuild(self, rows: np.ndarray, capacity: int) -> None:
        """Keep only these cells, with room for `capacity`."""
        keys, cells = np.zeros(capacity, np.int64), np.zeros((capacity, _COLUMNS), np.float32)
        self._count = len(rows)
        keys[: self._count], cells[: self._count] = self._keys[rows], self._cells[rows]
        self._keys, self._cells = keys, cells
        self._table = np.full(2 << capacity.bit_length(), -1, np.int32)
        _index_cells(self._table, keys, self._count)


@kernel
def _find_slot(table: np.ndarray, keys: np.ndarray, key: int) -> int:
    """Return the slot of the table that holds this key's row, or the free one where it belongs."""
    mask = len(table) - 1
    slot = ((key ^ (key >> 29)) * 0x2545F4914F6CDD1D >> 31) & mask
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@kernel
def _index_cells(table: np.ndarray, keys: np.ndarray, count: int) -> None:
    for row in range(count):
        table[_find_slot(table, keys, keys[row])] = row


@kernel
def _locate(
    x: float, y: float, z: float, size: float, shift: float, grid: int
) -> tuple[int, float, float, float]:
    """Return the key of a point's cell, and the point in cells from its centre."""
    x, y, z = x / size + shift, y / size + shift, z / size + shift
    i, j, k = np.floor(x), np.floor(y), np.floor(z)
    key = (((int(i) << 20) + int(j) << 20) + int(k) << 2) + grid
    return key, x - i - 0.5, y - j - 0.5, z - k - 0.5


@kernel
def _add_points(
    table: np.ndarray,
    keys: np.ndarray,
    cells: np.ndarray,
    count: int,
    grids: np.ndarray,
    xyz: np.ndarray,
    sensor: np.ndarray,
    time: float,
) -> int:
    """Add each point to the sums of its cells, and return the new number of cells."""
    for i in range(len(xyz)):
        dx, dy, dz = sensor[0] - xyz[i, 0], sensor[1] - xyz[i, 1], sensor[2] - xyz[i, 2]
        reach = np.sqrt(dx * dx + dy * dy + dz * dz)
        dx, dy, dz = dx / reach, dy / reach, dz / reach
        for grid in range(len(grids)):
            size, shift = grids[grid, 0], grids[grid, 1]
            key, x, y, z = _locate(xyz[i, 0], xyz[i, 1], xyz[i, 2], size, shift, grid)
            slot = _find_slot(table, keys, key)
            if table[slot] < 0:
                table[slot], keys[count] = count, key
                count += 1
            row = table[slot]
            terms = (1.0, x, y, z, x * x, x * y, x * z, y * y, y * z, z * z, dx, dy, dz)
            kept = 0.5 if cells[row, _COUNT] >= _MOST_POINTS else 1.0
            for column in range(_MEAN):
                cells[row, column] = kept * cells[row, column] + terms[column]
            cells[row, _FITTED_AT] *= kept
            cells[row, _SEEN] = time
    return count


@kernel
def _find_covariance(cell: np.ndarray) -> tuple[float, float, float, float, float, float]:
    """Return xx, xy, xz, yy, yz and zz of the cell's points."""
    n = np.float64(cell[_COUNT])
    x, y, z = cell[_SUM] / n, cell[_SUM + 1] / n, cell[_SUM + 2] / n
    xx, xy = cell[_PRODUCTS] / n - x * x, cell[_PRODUCTS + 1] / n - x * y
    xz, yy = cell[_PRODUCTS + 2] / n - x * z, cell[_PRODUCTS + 3] / n - y * y
    yz, zz = cell[_PRODUCTS + 4] / n - y * z, cell[_PRODUCTS + 5] / n - z * z
    return xx, xy, xz, yy, yz, zz


@kernel
def _is_among_points(cell: np.ndarray, x: float, y: float, z: float) -> bool:
    """Return whether an offset from the cell's mean is near, by Mahalanobis within its plane."""
    xx, xy, xz, yy, yz, zz = _find_covariance(cell)
    nx, ny, nz = cell[_NORMAL], cell[_NORMAL + 1], cell[_NORMAL + 2]
    xx, xy, xz = xx + nx * nx, xy + nx * ny, xz + nx * nz  # So the normal hardly counts.
    yy, yz, zz = yy + ny * ny, yz + ny * nz, zz + nz * nz
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    form = a * x * x + d * y * y + f * z * z + 2 * (b * x * y + c * x * z + e * y * z)
    return form < _MOST_SDS**2 * (xx * a + xy * b + xz * c)


@kernel
def _fit_plane(cell: np.ndarray) -> None:
    """Set the cell's mean, normal and variance by PCA. The variance is 0 if it holds no plane."""
    n = np.float64(cell[_COUNT])
    cell[_FITTED_AT], cell[_VARIANCE] = n, 0
    x, y, z = cell[_SUM] / n, cell[_SUM + 1] / n, cell[_SUM + 2] / n
    xx, xy, xz, yy, yz, zz = _find_covariance(cell)
    # The eigenvalues of a symmetric 3 x 3 matrix, by the trigonometric solution of the cubic.
    third = (xx + yy + zz) / 3
    a, b, c = xx - third, yy - third, zz - third
    spread = np.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6) + 1e-12
    determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
    angle = np.arccos(min(max(determinant / (2 * spread * spread * spread), -1.0), 1.0)) / 3
    thickness = third + 2 * spread * np.cos(angle + 2 * np.pi / 3)
    width = 2 * third - 2 * spread * np.cos(angle) - thickness
    if width < _LEAST_WIDTH**2 or thickness > _MOST_THICKNESS**2 * width:
        return
    # Each column of the adjugate of (covariance - thickness) lies along the normal.
    a, b, c = xx - thickness, yy - thickness, zz - thickness
    nx, ny, nz = b * c - yz * yz, xz * yz - xy * c, xy * yz - xz * b
    if a * c - xz * xz > max(nx, a * b - xy * xy):
        nx, ny, nz = ny, a * c - xz * xz, xy * xz - a * yz
    elif a * b - xy * xy > nx:
        nx, ny, nz = nz, xy * xz - a * yz, a * b - xy * xy
    facing = (nx * cell[_RAYS] + ny * cell[_RAYS + 1] + nz * cell[_RAYS + 2]) / n
    scale = (1.0 if facing > 0 else -1.0) / np.sqrt(nx * nx + ny * ny + nz * nz)
    nx, ny, nz = nx * scale, ny * scale, nz * scale
    # Range noise spreads one beam's trace into a plane that holds the sensor. And the rays on the
    # two sides of a thin plate cancel, so that a plane between them is not used either.
    if facing * scale < _GRAZING_COSINE or abs(nx * x + ny * y + nz * z) > _MOST_OFF_CENTRE:
        return
    cell[_MEAN], cell[_MEAN + 1], cell[_MEAN + 2] = x, y, z
    cell[_NORMAL], cell[_NORMAL + 1], cell[_NORMAL + 2] = nx, ny, nz
    cell[_VARIANCE] = max(thickness, 1e-6) * n / (n - 3)


@kernel
def _match_points(
    table: np.ndarray,
    keys: np.ndarray,
    cells: np.ndarray,
    grids: np.ndarray,
    xyz: np.ndarray,
    sensor: np.ndarray,
) -> np.ndarray:
    """Return the (N, 5) normal, distance and variance of each point's plane, or zeros."""
    found = np.zeros((len(xyz), 5))
    for i in range(len(xyz)):
        dx, dy, dz = sensor[0] - xyz[i, 0], sensor[1] - xyz[i, 1], sensor[2] - xyz[i, 2]
        for grid in range(len(grids)):
            size, shift = grids[grid, 0], grids[grid, 1]
            key, x, y, z = _locate(xyz[i, 0], xyz[i, 1], xyz[i, 2], size, shift, grid)
            row = table[_find_slot(table, keys, key)]
            if row < 0 or cells[row, _COUNT] < _FEWEST_POINTS:
                continue
            cell = cells[row]
            if cell[_COUNT] > _REFIT_GROWTH * cell[_FITTED_AT]:
                _fit_plane(cell)
            nx, ny, nz = cell[_NORMAL], cell[_NORMAL + 1], cell[_NORMAL + 2]
            x, y, z = x - cell[_MEAN], y - cell[_MEAN + 1], z - cell[_MEAN + 2]
            is_seen = cell[_VARIANCE] > 0 and nx * dx + ny * dy + nz * dz > 0
            if is_seen and _is_among_points(cell, x, y, z):
                found[i, 0], found[i, 1], found[i, 2] = nx, ny, nz
                found[i, 3] = size * (nx * x + ny * y + nz * z)
                found[i, 4] = size * size * cell[_VARIANCE]
                break
    return found

"""The points of one view as an image of depths, with a normal for each cell on an object."""

from typing import NamedTuple

import numpy as np

from pointwright.complete.partial import view_axes
from pointwright.geometry.transforms import normalise
from pointwright.runtime.jit import kernel

NO_RETURN, BACKGROUND = -1, -2

# A cell's width as a slope. The usual one is two pixels of a Kinect, or 3 mm at 0.8 m.
_USUAL_CELL = 1 / 262
_COARSEST_CELL = 1 / 70
_CELLS_ACROSS = (100, 420)  # Along the diagonal of the objects' window, if the points allow it.
_MIN_POINTS_PER_CELL = 2.3
_MIN_FILL = 0.8  # Of the cells in occupied blocks of 2 x 2. Scan lines leave more empty.
_MAX_SLOPE = 2.5
_MARGIN = 4
_LAYER_CELLS = 4.0  # Points this near behind a cell's nearest one are on the same surface.
_WINDOW = 2  # Cells to each side that give a normal.


class RangeImage(NamedTuple):
    """An image of H x W cells, C of which show objects. The unit of length is a cell's width."""

    depths: np.ndarray
    """(H, W) float32; 0 without a return."""
    cells: np.ndarray
    """(H, W) int32 the index among the C cells, or else `NO_RETURN` or `BACKGROUND`."""
    pixels: np.ndarray
    """(C, 3) float32 the column, row and depth of the mean point."""
    xyz: np.ndarray
    """(C, 3) float32, with z up from the table."""
    normals: np.ndarray
    """(C, 3) float32, towards the sensor."""
    roughness: np.ndarray
    """(C,) the RMS distance of the cells around from their plane."""
    origin: np.ndarray
    unit: float
    """A point of the scene is `origin + unit * xyz`."""
    places: np.ndarray
    """For each point of an object, its place in the flattened image, or -1."""

    def find_cells(self, xyz: np.ndarray) -> np.ndarray:
        """Return the cell of each of the objects' points, or -1 if no cell is near it.

        A point at a jump in depth belongs to the cell beside its own.
        """
        local = ((xyz - self.origin) / self.unit).astype(np.float32)
        flat, centres = self.cells.ravel(), np.vstack([self.xyz, np.full((2, 3), 1e9, np.float32)])
        cells = flat.take(self.places)
        offsets = centres.take(cells, axis=0) - local
        astray = np.flatnonzero(np.einsum("ij,ij->i", offsets, offsets) > _LAYER_CELLS)
        steps = (np.arange(-1, 2)[:, None] * self.cells.shape[1] + np.arange(-1, 2)).ravel()
        around = flat.take(self.places[astray, None] + steps, mode="clip")
        offsets = centres.take(around, axis=0) - local[astray, None]
        distances = np.einsum("ijk,ijk->ij", offsets, offsets)
        nearest = around[np.arange(len(astray)), distances.argmin(axis=1)]
        cells[astray] = np.where(distances.min(axis=1) < (1.5 * _LAYER_CELLS) ** 2, nearest, -1)
        return cells


def render_range_image(
    returns: np.ndarray, rows: np.ndarray, sensor: np.ndarray, table_height: float
) -> RangeImage | None:
    """Return the image around the `rows` of a levelled view's (N, 3) returns that are on objects.

    The result is None if the points are too sparse for an image, or lie all around the sensor.
    """
    sample = returns[rows[:: len(rows) // 2000 + 1]] - sensor
    axes = view_axes(normalise(sample).mean(axis=0))[[1, 2, 0]]
    local = sample @ axes.T
    if not (np.abs(local[:, :2]) < _MAX_SLOPE * local[:, 2:]).all():
        return None
    slopes = local[:, :2] / local[:, 2:]
    low, high = slopes.min(axis=0), slopes.max(axis=0)
    low, high = low - 0.04 * (high - low), high + 0.04 * (high - low)
    diagonal = float(np.linalg.norm(high - low))
    cell = float(np.clip(_USUAL_CELL, diagonal / _CELLS_ACROSS[1], diagonal / _CELLS_ACROSS[0]))
    is_object = np.zeros(len(returns), bool)
    is_object[rows] = True
    while 0 < cell < _COARSEST_CELL:
        corner = low / cell - 2 * _MARGIN
        width, height = 2 * ((high - low) / cell / 2 + 2 * _MARGIN).astype(int)
        sums, places = _sum_cells(returns, is_object, sensor, axes, 1 / cell, corner, height, width)
        filled = sums[..., 3] > 0
        blocks = filled[::2, ::2] | filled[1::2, ::2] | filled[::2, 1::2] | filled[1::2, 1::2]
        count = int(np.count_nonzero(filled))
        density = np.count_nonzero(places >= 0) / max(count, 1)
        if density >= _MIN_POINTS_PER_CELL and count >= _MIN_FILL * 4 * np.count_nonzero(blocks):
            break
        cell *= 1.25
    else:
        return None

    unit = cell * float(np.median(local[:, 2]))
    means = sums[..., :3] / np.maximum(sums[..., 3:4], 1) * np.array([1, 1, 1 / unit], np.float32)
    shows_object = 2 * sums[..., 4] > sums[..., 3]
    if not shows_object.any():
        return None
    cells = np.where(filled, np.int32(BACKGROUND), np.int32(NO_RETURN))
    cells[shows_object] = np.arange(np.count_nonzero(shows_object))
    pixels = means[shows_object]
    rays = np.column_stack([(pixels[:, :2] + corner) * cell, np.ones(len(pixels))])
    planes = _fit_planes(means, cells, len(pixels), cell)
    gradients = planes[:, :2] / (cell * pixels[:, 2:])
    normals = np.column_stack([gradients, -1 - (gradients * rays[:, :2]).sum(axis=1)])
    lengths = np.sqrt(np.einsum("ij,ij->i", normals, normals))
    origin = np.array([*(sensor + sample.mean(axis=0))[:2], table_height])
    return RangeImage(
        depths=np.ascontiguousarray(means[..., 2]),
        cells=cells,
        pixels=pixels,
        xyz=(rays * pixels[:, 2:] @ axes + (sensor - origin) / unit).astype(np.float32),
        normals=(normals / lengths[:, None] @ axes).astype(np.float32),
        roughness=(planes[:, 2] / lengths).astype(np.float32),
        origin=origin,
        unit=unit,
        places=places[rows],
    )


@kernel
def _sum_cells(
    xyz: np.ndarray,
    is_object: np.ndarray,
    sensor: np.ndarray,
    axes: np.ndarray,
    focal: float,
    corner: np.ndarray,
    height: int,
    width: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return sums over the nearest surface in each cell, and the (N,) place of each point, or -1.

    The (H, W, 5) sums are of the column, the row, the depth, 1 and `is_object`.
    """
    sums = np.zeros((height, width, 5), np.float32)
    nearest = np.zeros((height, width), np.float32)
    places, pixels = np.empty(len(xyz), np.int32), np.empty((len(xyz), 3), np.float32)
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0] - sensor[0], xyz[i, 1] - sensor[1], xyz[i, 2] - sensor[2]
        depth = x * axes[2, 0] + y * axes[2, 1] + z * axes[2, 2]
        places[i] = -1
        if depth > 0:
            u = (x * axes[0, 0] + y * axes[0, 1] + z * axes[0, 2]) * focal / depth - corner[0]
            v = (x * axes[1, 0] + y * axes[1, 1] + z * axes[1, 2]) * focal / depth - corner[1]
            if _MARGIN <= u < width - _MARGIN and _MARGIN <= v < height - _MARGIN:
                places[i] = int(v) * width + int(u)
                pixels[i, 0], pixels[i, 1], pixels[i, 2] = u, v, depth
                if not 0 < nearest[int(v), int(u)] < depth:
                    nearest[int(v), int(u)] = depth
    for i in range(len(xyz)):
        if places[i] >= 0:
            row, column = places[i] // width, places[i] % width
            if pixels[i, 2] < nearest[row, column] * (1 + _LAYER_CELLS / focal):
                for k in range(3):
                    sums[row, column, k] += pixels[i, k]
                sums[row, column, 3] += 1
                sums[row, column, 4] += is_object[i]
    return sums, places


@kernel
def _fit_planes(means: np.ndarray, cells: np.ndarray, count: int, cell: float) -> np.ndarray:
    """Return (C, 3) the slopes of depth by column and by row around each cell, and the residual."""
    planes = np.empty((count, 3))
    for row in range(cells.shape[0]):
        for column in range(cells.shape[1]):
            if cells[row, column] < 0:
                continue
            depth = means[row, column, 2]
            n = su = sv = sd = uu = uv = vv = ud = vd = dd = 0.0
            for i in range(row - _WINDOW, row + _WINDOW + 1):
                for j in range(column - _WINDOW, column + _WINDOW + 1):
                    u, v = means[i, j, 0] - column, means[i, j, 1] - row
                    d = means[i, j, 2] - depth
                    steps = max(abs(i - row), abs(j - column))
                    if cells[i, j] >= 0 and abs(d) < (1.5 + 2 * steps) * cell * depth:
                        n, su, sv, sd = n + 1, su + u, sv + v, sd + d
                        uu, uv, vv = uu + u * u, uv + u * v, vv + v * v
                        ud, vd, dd = ud + u * d, vd + v * d, dd + d * d
            uu, uv, vv = uu - su * su / n + 0.2, uv - su * sv / n, vv - sv * sv / n + 0.2
            ud, vd, dd = ud - su * sd / n, vd - sv * sd / n, dd - sd * sd / n
            a, b = (
                (ud * vv - vd * uv) / (uu * vv - uv * uv),
                (vd * uu - ud * uv) / (uu * vv - uv * uv),
            )
            index = cells[row, column]
            planes[index, 0], planes[index, 1] = a, b
            planes[index, 2] = np.sqrt((max(dd - a * ud - b * vd, 0.0) + 0.1) / max(n - 3, 0.5))
    return planes

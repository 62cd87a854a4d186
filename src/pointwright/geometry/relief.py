"""What lies around each cell of a height raster: walls, level ground and convexity.

Rays leave each cell in eight directions. A roof meets a wall down on every side, a quarry bench on
one side, a dike or a bridge on two opposite sides, and open ground on none. The rays have a fixed
length, so a part of a raster with a margin gives what the whole raster would.

All lengths are metres. Stored models were trained on these numbers, so none may change.
"""

import numpy as np

from pointwright.runtime.jit import kernel
from pointwright.runtime.sharing import share_rows
from pointwright.runtime.simd import WIDTH, SimdVector, broadcast, load, store, where_greater

CELL_M = 2.0
RAY_CELLS = 128
EMPTY = np.float32(1e6)
"""The height of a cell without a point."""
LEVEL_COUNT = 7
"""How many of the measures are heights to compare points with. They come first."""
MEASURE_COUNT = LEVEL_COUNT + 12

_KNOWN = np.float32(1e5)
_NEAR_CELLS = 12
_CHORD_CELLS = (4, 12, 32)
# The first four are the axes, and the last four their opposites.
_DIRECTIONS = ((1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1))

# A cell is a pit unless this many cells around it are about as low.
_PIT_SUPPORT = 3
_PIT_DEPTH_M, _PIT_SLOPE = 1.0, 0.25
# Behind a gap or an object higher than this, the ground may have fallen at this slope unseen.
_OBJECT_M, _HIDDEN_SLOPE = 2.5, 0.15
# This share of the descent before a wall is taken off its height, so a hill has no walls.
_DESCENT_PENALTY = 0.3
_WALL_M = 2.0
_LEVEL_M, _LOWER_M = 0.12, 0.3

_NEAR_WALL, _WALL, _RUN, _NEAR_SEEN, _NEAR_LEVEL, _NEAR_LOWER, _SEEN, _LEVEL, _LOWER = range(9)
_RAY_VALUES = 9


@kernel
def remove_pits(heights: np.ndarray, radius: int) -> np.ndarray:
    """Return a float32 raster with its low outliers made empty, judged within `radius` cells."""
    cleaned = heights.copy()
    for i in range(radius, heights.shape[0] - radius):
        for j in range(radius, heights.shape[1] - radius):
            if heights[i, j] < _KNOWN and _is_pit(heights, i, j, radius):
                cleaned[i, j] = EMPTY
    return cleaned


@kernel
def _is_pit(heights: np.ndarray, i: int, j: int, radius: int) -> bool:
    """Return whether hardly any cell around is about as low, and more are higher than lower."""
    alike = higher = lower = 0
    for ring in range(1, radius + 1):
        limit = _PIT_DEPTH_M + _PIT_SLOPE * CELL_M * ring
        for k in range(-ring, ring):
            for across, along in ((k, -ring), (ring, k), (-k, ring), (-ring, -k)):
                rise = heights[i + across, j + along] - heights[i, j]
                alike += abs(rise) < limit
                lower += rise <= -limit
                higher += limit <= rise < _KNOWN
        if alike >= _PIT_SUPPORT:
            return False
    # Deeper outliers are no support, but a crown that stands over the ground is no pit.
    return alike + lower < _PIT_SUPPORT or lower < higher


@kernel
def fill_holes(heights: np.ndarray) -> np.ndarray:
    """Return a raster in which each empty cell has the lowest height of its eight neighbours."""
    filled = heights.copy()
    for i in range(1, heights.shape[0] - 1):
        for j in range(1, heights.shape[1] - 1):
            if heights[i, j] >= _KNOWN:
                for across in range(i - 1, i + 2):
                    for along in range(j - 1, j + 2):
                        filled[i, j] = min(filled[i, j], heights[across, along])
    return filled


def measure_relief(heights: np.ndarray, cells: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Return (C, `MEASURE_COUNT`) float32 measures for sorted flat indices `cells` of a raster.

    No cell may lie within `RAY_CELLS + WIDTH` of the raster's edge. A cell that is empty has its
    (C,) `fallback` height.

    The first `LEVEL_COUNT` are heights: the cell's own, and for three ranges the mean and the
    highest, over four axes, of the lowest chord between opposite cells. The rest lie in 0..1:
    near walls, on all sides and on opposite sides; far walls, likewise; their distance; how far
    the rays without a wall run, on average and at most; the shares of near and of far cells that
    are level with this one, and that are lower; and the share of near cells that are empty.
    """
    measures = np.empty((len(cells), MEASURE_COUNT), np.float32)
    share_rows(_measure_cells, len(cells), 100, heights, cells, fallback, measures)
    return measures


@kernel
def _measure_cells(
    first: int,
    last: int,
    heights: np.ndarray,
    cells: np.ndarray,
    fallback: np.ndarray,
    measures: np.ndarray,
) -> None:
    """Fill some rows of `measures`. Neighbouring cells of a raster row share one SIMD vector."""
    rays = np.empty((len(_DIRECTIONS), _RAY_VALUES, WIDTH), np.float32)
    chords = np.empty((len(_DIRECTIONS) // 2, len(_CHORD_CELLS), WIDTH), np.float32)
    start = -WIDTH
    for row in range(first, last):
        if cells[row] >= start + WIDTH:
            start = cells[row]
            for ray, (across, along) in enumerate(_DIRECTIONS):
                stride = across * heights.shape[1] + along
                cells_per_step = np.sqrt(across * across + along * along)
                _trace_rays(heights, start, stride, cells_per_step, rays[ray])
                if ray < len(chords):
                    _find_chords(heights, start, stride, cells_per_step, chords[ray])
        own = heights[cells[row] // heights.shape[1], cells[row] % heights.shape[1]]
        own = own if own < _KNOWN else fallback[row]
        _summarise_chords(chords, cells[row] - start, own, measures[row])
        _summarise_rays(rays, cells[row] - start, measures[row, LEVEL_COUNT:])


@kernel
def _trace_rays(
    heights: np.ndarray, start: int, stride: int, cells_per_step: float, out: np.ndarray
) -> None:
    """Follow one direction from `WIDTH` cells, and write `_RAY_VALUES` rows of results.

    A wall is a sudden fall below everything that the ray has met, so trees do not make one.
    """
    zero, one = _splat(0.0), _splat(1.0)
    own = lowest = load(heights, start)
    wall = run = allowance = seen = level = lower = zero
    steps, near_steps = int(RAY_CELLS / cells_per_step), int(_NEAR_CELLS / cells_per_step)
    for step in range(1, steps + 1):
        z = load(heights, start + step * stride)
        allowance = allowance + _splat(_HIDDEN_SLOPE * CELL_M * cells_per_step)
        fall = lowest - z - allowance - _splat(_DESCENT_PENALTY) * (own - lowest)
        wall = where_greater(fall, wall, fall, wall)
        allowance = where_greater(z, lowest + _splat(_OBJECT_M), allowance, zero)
        lowest = where_greater(z, lowest, lowest, z)
        reached = where_greater(z, _splat(_KNOWN), run, _splat(step / steps))
        run = where_greater(wall, _splat(_WALL_M), run, reached)
        rise = z - own
        seen = seen + where_greater(z, _splat(_KNOWN), zero, one)
        level = level + where_greater(rise * rise, _splat(_LEVEL_M**2), zero, one)
        lower = lower + where_greater(rise, _splat(-_LOWER_M), zero, one)
        if step == near_steps:
            store(out, _NEAR_WALL * WIDTH, wall)
            store(out, _NEAR_SEEN * WIDTH, seen)
            store(out, _NEAR_LEVEL * WIDTH, level)
            store(out, _NEAR_LOWER * WIDTH, lower)
    store(out, _WALL * WIDTH, wall)
    store(out, _RUN * WIDTH, run)
    store(out, _SEEN * WIDTH, seen)
    store(out, _LEVEL * WIDTH, level)
    store(out, _LOWER * WIDTH, lower)


@kernel
def _find_chords(
    heights: np.ndarray, start: int, stride: int, cells_per_step: float, out: np.ndarray
) -> None:
    """Write, for each range, the lowest mean of two opposite cells. A slope does not change it."""
    lowest, step = _splat(EMPTY), 1
    for row, cells in enumerate(_CHORD_CELLS):
        while step * cells_per_step <= cells + 0.5:
            ahead, behind = (
                load(heights, start + step * stride),
                load(heights, start - step * stride),
            )
            middle = (ahead + behind) * _splat(0.5)
            lowest = where_greater(middle, lowest, lowest, middle)
            step += 1
        store(out, row * WIDTH, lowest)


@kernel
def _summarise_chords(chords: np.ndarray, lane: int, own: float, out: np.ndarray) -> None:
    out[0] = own
    for row in range(len(_CHORD_CELLS)):
        total = count = np.float32(0)
        highest = -EMPTY
        for axis in range(len(chords)):
            chord = chords[axis, row, lane]
            if chord < _KNOWN:
                total += chord
                count += np.float32(1)
                highest = max(highest, chord)
        out[1 + 2 * row] = total / count if count else own
        out[2 + 2 * row] = highest if count else own


@kernel
def _summarise_rays(rays: np.ndarray, lane: int, out: np.ndarray) -> None:
    count, axes = len(rays), len(rays) // 2
    near = near_pairs = far = far_pairs = distance = open_mean = open_most = 0.0
    near_seen = near_level = near_lower = seen = level = lower = 0.0
    for ray in range(count):
        wall, opposite = _saturate(rays[ray, _WALL, lane]), (ray + axes) % count
        near_wall, run = _saturate(rays[ray, _NEAR_WALL, lane]), np.sqrt(rays[ray, _RUN, lane])
        near, far, distance = near + near_wall, far + wall, distance + wall * run
        near_pairs += min(near_wall, _saturate(rays[opposite, _NEAR_WALL, lane]))
        far_pairs += min(wall, _saturate(rays[opposite, _WALL, lane]))
        open_mean, open_most = open_mean + (1 - wall) * run, max(open_most, (1 - wall) * run)
        near_seen, seen = near_seen + rays[ray, _NEAR_SEEN, lane], seen + rays[ray, _SEEN, lane]
        near_level += rays[ray, _NEAR_LEVEL, lane]
        near_lower += rays[ray, _NEAR_LOWER, lane]
        level, lower = level + rays[ray, _LEVEL, lane], lower + rays[ray, _LOWER, lane]
    near_cells = axes * (_NEAR_CELLS + int(_NEAR_CELLS / np.sqrt(2)))
    out[0], out[1] = near / count, np.sqrt(near_pairs / count)
    out[2], out[3], out[4] = far / count, np.sqrt(far_pairs / count), distance / (far + 0.5)
    out[5], out[6] = open_mean / count, open_most
    out[7], out[8] = near_level / (near_seen + 1), np.sqrt(level / (seen + 1))
    out[9], out[10] = np.sqrt(near_lower / (near_seen + 1)), np.sqrt(lower / (seen + 1))
    out[11] = 1 - near_seen / near_cells


@kernel
def _saturate(wall: float) -> float:
    """Return 0 for no wall, a half for one of `_WALL_M`, and nearly 1 for a high one."""
    return wall * wall / (wall * wall + _WALL_M**2)


@kernel
def _splat(value: float | np.float32) -> SimdVector:
    return broadcast(np.float32(value))

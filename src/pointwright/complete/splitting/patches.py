"""Cutting a range image into small flat patches, and measuring how neighbouring ones meet."""

from typing import NamedTuple

import numpy as np

from pointwright.complete.splitting.range_image import NO_RETURN, RangeImage
from pointwright.runtime.jit import kernel

PLAN_DIRECTIONS = 24

_RADIUS = 8.0
_MIN_COSINE = np.cos(np.radians(25))
_MAX_OFFSET = 0.8  # From the plane of a patch's seed.
_MAX_STEP = 4.0  # Neighbouring cells that lie farther apart are at a jump in depth.
_FEWEST_CELLS = 8  # A smaller patch gives its cells to its neighbours, if they fit there.
_MAX_SHADOW = 16  # Cells without a return that may lie between two neighbours.

_ANGLES = np.arange(PLAN_DIRECTIONS) * 2 * np.pi / PLAN_DIRECTIONS
_DIRECTIONS = np.vstack(
    [np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES]), [(0, 0, 1), (0, 0, -1)]]
).astype(np.float32)


class Patches(NamedTuple):
    """P patches, and L ordered pairs of neighbours. Each table adds up when patches are joined."""

    of_cell: np.ndarray
    """(C,) int32 the patch of each cell."""
    moments: np.ndarray
    """(P, 32) sums over the cells; see `_sum_moments`."""
    extents: np.ndarray
    """(P, 26) how far it reaches in each direction of the plan, and then up and down."""
    outline: np.ndarray
    """(P, 4) how many cells border on no return, the table, what lies behind, what lies before."""
    pairs: np.ndarray
    """(L, 2) patches. Each pair comes in both orders."""
    borders: np.ndarray
    """(L, 18) sums along the pair's border; see `_describe_borders`."""


def find_patches(image: RangeImage) -> Patches:
    """Grow patches from the flattest cells, and give each cell to the plane that fits it best."""
    xyz, normals = image.xyz, image.normals
    places, width = np.flatnonzero(image.cells >= 0), image.cells.shape[1]
    neighbours = image.cells.ravel()[places[:, None] + (1, -1, width, -width)]
    steps = image.pixels[:, 2].take(neighbours, mode="clip") - image.pixels[:, 2:]
    neighbours[np.abs(steps) > _MAX_STEP] = -1
    of_cell = _grow_patches(xyz, normals, neighbours, np.argsort(image.roughness))
    sizes, centres, facings = _fit_patches(image, of_cell)
    _settle_cells(of_cell, xyz, normals, neighbours, centres, facings, sizes < _FEWEST_CELLS)
    of_cell = (np.cumsum(np.bincount(of_cell) > 0, dtype=np.int32) - 1)[of_cell]
    sizes, centres, facings = _fit_patches(image, of_cell)

    order, starts = sort_groups(of_cell)
    extents = np.maximum.reduceat(_DIRECTIONS @ xyz.take(order, axis=0).T, starts, axis=1).T
    first, second, gaps = _find_border_cells(image, of_cell)
    inner = second >= 0
    ends = image.cells.ravel()[first[inner]], image.cells.ravel()[second[inner]]
    on_object = ends[1] >= 0
    one, other = ends[0][on_object], ends[1][on_object]
    borders = _describe_borders(
        image, one, other, gaps[inner][on_object], of_cell, centres, facings
    )
    pairs, borders = sum_by_pair(np.column_stack([of_cell[one], of_cell[other]]), borders)

    rise = image.depths.ravel()[second] - image.depths.ravel()[first]
    kinds = np.select([~inner, rise > _MAX_STEP, rise < -_MAX_STEP], [0, 2, 3], 1)
    is_outer = ~inner | (image.cells.ravel()[second] < 0)
    keys = 4 * of_cell[image.cells.ravel()[first[is_outer]]] + kinds[is_outer]
    outline = np.bincount(keys, minlength=4 * len(sizes)).reshape(-1, 4).astype(float)
    moments = _sum_moments(xyz, normals, image.roughness, of_cell, len(sizes))
    return Patches(of_cell, moments, np.ascontiguousarray(extents), outline, pairs, borders)


def sort_groups(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order that sorts (N,) groups, numbered from 0 without a gap, and their starts."""
    sizes = np.bincount(groups)
    # NumPy sorts 16-bit numbers by radix, which is several times quicker.
    order = np.argsort(groups.astype(np.uint16) if len(sizes) < 2**16 else groups, kind="stable")
    return order, sizes.cumsum() - sizes


def sum_by_pair(pairs: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the different ones of (L, 2) pairs in order, and the sum of each one's `values`."""
    if not len(pairs):
        return pairs, values
    keys = pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return pairs[order[starts]], np.add.reduceat(values.take(order, axis=0), starts)


def _fit_patches(image: RangeImage, of_cell: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each patch's number of cells, its centre and its normal."""
    sizes, weights = np.bincount(of_cell), image.roughness**-2
    centres = np.column_stack([np.bincount(of_cell, axis) / sizes for axis in image.xyz.T])
    facings = np.column_stack([np.bincount(of_cell, axis * weights) for axis in image.normals.T])
    lengths = np.linalg.norm(facings, axis=1, keepdims=True) + 1e-9
    return sizes, centres.astype(np.float32), (facings / lengths).astype(np.float32)


def _find_border_cells(image: RangeImage, of_cell: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the places where a patch ends, those of the next returns, or -1, and the gaps."""
    labels = np.append(of_cell, [-1, -1])[image.cells]
    places = np.arange(labels.size).reshape(labels.shape)
    parts = []
    for line, stride in ((places, 1), (places.T, labels.shape[1])):
        returned = line.ravel()[image.cells.ravel()[line.ravel()] != NO_RETURN]
        owners, steps = labels.ravel()[returned], np.diff(returned)
        breaks = np.flatnonzero((owners[1:] != owners[:-1]) | (steps != stride))
        first, second = returned[breaks], returned[breaks + 1]
        gaps = steps[breaks] // stride - 1
        far = (gaps < 0) | (gaps > _MAX_SHADOW) | (steps[breaks] % stride > 0)
        if stride == 1:
            far |= first // labels.shape[1] != second // labels.shape[1]
        ends = far | (owners[breaks] != owners[breaks + 1])
        for own, other in ((first, second), (second, first)):
            wanted = ends & (labels.ravel()[own] >= 0)
            parts.append(np.stack([own, np.where(far, -1, other), gaps])[:, wanted])
    return tuple(np.hstack(parts))


def _describe_borders(
    image: RangeImage,
    one: np.ndarray,
    other: np.ndarray,
    gaps: np.ndarray,
    of_cell: np.ndarray,
    centres: np.ndarray,
    facings: np.ndarray,
) -> np.ndarray:
    """Return (B, 18) numbers for each cell `one` at a border, about the way to the cell `other`.

    The first 9 hold for any border. The others are 0 unless the two cells touch.
    """

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("ij,ij->i", a, b))

    here, there = image.xyz.take(one, axis=0), image.xyz.take(other, axis=0)
    centre, far_centre = (centres.take(of_cell[cells], axis=0) for cells in (one, other))
    facing, far_facing = (facings.take(of_cell[cells], axis=0) for cells in (one, other))
    step, across = there - here, far_centre - centre
    length = np.sqrt(dot(step, step))
    touches = (length < _MAX_STEP + gaps.clip(0, 2)).astype(np.float32)
    bend = dot(far_facing - facing, across) / np.sqrt(dot(across, across) + 1e-6)  # Convex above 0.
    turn = image.normals.take(other, axis=0) - image.normals.take(one, axis=0)
    always = [
        np.ones(len(one)),
        touches,
        here[:, 2],
        np.log1p(gaps),
        image.pixels[other, 2] - image.pixels[one, 2] > _MAX_STEP,
        np.log1p(length),
        np.arcsinh(dot(there - centre, facing)),
        np.arcsinh(step[:, 2]),
        facing[:, 2],
    ]
    touching = [
        bend.clip(0, 0.7),
        bend.clip(-0.7, 0),
        bend < -0.3,
        dot(facing, far_facing),
        np.abs(dot(there - centre, facing)).clip(0, 3),
        dot(here - centre, facing).clip(-2, 2),
        3 * dot(turn, step) / (length + 1e-6),
        image.roughness[one],
        np.arcsinh(dot(across, facing)),
    ]
    return np.array([*always, *(touches * column for column in touching)], np.float32).T.copy()


@kernel
def _grow_patches(
    xyz: np.ndarray, normals: np.ndarray, neighbours: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    """Return the patch of each cell. Each seed takes the free cells around that share its plane."""
    of_cell, queue, count = np.empty(len(xyz), np.int32), np.empty(len(xyz), np.int32), 0
    for i in range(len(xyz)):
        of_cell[i] = -1
    for seed in seeds:
        if of_cell[seed] >= 0:
            continue
        of_cell[seed], queue[0], done, queued = count, seed, 0, 1
        while done < queued:
            for side in range(4):
                cell = neighbours[queue[done], side]
                if cell < 0 or of_cell[cell] >= 0:
                    continue
                distance = offset = cosine = 0.0
                for k in range(3):
                    step = xyz[cell, k] - xyz[seed, k]
                    distance, offset = distance + step * step, offset + step * normals[seed, k]
                    cosine += normals[cell, k] * normals[seed, k]
                if distance < _RADIUS**2 and abs(offset) < _MAX_OFFSET and cosine > _MIN_COSINE:
                    of_cell[cell], queue[queued] = count, cell
                    queued += 1
            done += 1
        count += 1
    return of_cell


@kernel
def _settle_cells(
    of_cell: np.ndarray,
    xyz: np.ndarray,
    normals: np.ndarray,
    neighbours: np.ndarray,
    centres: np.ndarray,
    facings: np.ndarray,
    is_tiny: np.ndarray,
) -> None:
    """Move each cell at a border to the neighbouring patch that fits it best, in place."""
    for sweep in range(4):
        for i in range(len(xyz)):
            cell = len(xyz) - 1 - i if sweep % 2 else i
            own, least = of_cell[cell], 1e30
            for side in range(5):
                other = neighbours[cell, side] if side < 4 else cell
                if other < 0 or (side < 4 and of_cell[other] == own):
                    continue
                if side == 4 and least == 1e30:
                    break
                patch = of_cell[other] if side < 4 else own
                distance = offset = cosine = 0.0
                for k in range(3):
                    step = xyz[cell, k] - centres[patch, k]
                    distance, offset = distance + step * step, offset + step * facings[patch, k]
                    cosine += normals[cell, k] * facings[patch, k]
                cost = 2 * offset**2 + 3 * (1 - cosine) + distance / _RADIUS**2 + 9 * is_tiny[patch]
                if cost < least:
                    of_cell[cell], least = patch, cost


@kernel
def _sum_moments(
    xyz: np.ndarray, normals: np.ndarray, roughness: np.ndarray, of_cell: np.ndarray, count: int
) -> np.ndarray:
    """Return (P, 32) sums over each patch's cells, in the order that `regions` unpacks them."""
    sums = np.zeros((count, 32))
    for i in range(len(xyz)):
        x, y, z = np.float64(xyz[i, 0]), np.float64(xyz[i, 1]), np.float64(xyz[i, 2])
        a, b, c = np.float64(normals[i, 0]), np.float64(normals[i, 1]), np.float64(normals[i, 2])
        twist, square = a * y - b * x, x * x + y * y
        terms = (
            1.0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z,
            a, b, c, a * a, b * b, a * b, a * c, b * c,
            a * x + b * y, c * z, twist * a, twist * b, twist * twist,
            square * x, square * y, square * square,
            a**4 - 6 * a * a * b * b + b**4, 4 * a * b * (a * a - b * b), (a * a + b * b) ** 2,
            1.0 * (c > 0.95), 1.0 * (abs(c) < 0.2), np.float64(roughness[i]),
        )  # fmt: skip
        for k in range(32):
            sums[of_cell[i], k] += terms[k]
    return sums

"""An octree of voxels, with approximate nearest neighbours that are found from the top down.

A point's candidates are the children of its parent's neighbours. So the search adapts to the
density as that of a k-d tree does, but has no tree to walk.
"""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.voxels import run_starts
from pointwright.runtime.jit import kernel
from pointwright.runtime.sharing import share_rows
from pointwright.runtime.simd import (
    WIDTH,
    SimdVector,
    broadcast,
    load,
    pack_index,
    store,
    where_greater,
)

REACH = 8.0
"""The distance of the farthest neighbour, in cells of its level. It limits the receptive field."""


class OctreeLevel(NamedTuple):
    """The N occupied cells of one size."""

    xyz: np.ndarray
    """(N, 3) float32 mean positions of the children, in finest cells."""
    neighbours: np.ndarray
    """(N, K) int32, nearest first. A point with too few in reach repeats itself."""
    children: np.ndarray
    """(N, 8) int32 rows of the level below, the last repeated. The finest level has no columns."""
    parents: np.ndarray
    """(N,) int32 rows of the level above."""


def build_octree(
    keys: np.ndarray, xyz: np.ndarray, neighbours: tuple[int, ...], scale: int = 1
) -> list[OctreeLevel]:
    """Return one level for each count of neighbours (32 at most), the finest first.

    `keys` are the sorted Morton keys of the finest cells, and `xyz` their float32 positions.
    A `scale`, which is a power of two, multiplies the reach, and the cells of all other levels.
    """
    skipped = scale.bit_length() - 1
    neighbours = neighbours[:1] * (1 + skipped) + neighbours[1:]
    positions, children = [xyz], [np.empty((len(xyz), 0), np.int32)]
    runs: list[np.ndarray] = []
    parents: list[np.ndarray] = []
    while len(runs) < len(neighbours) or len(keys) > 1:
        keys = keys >> 3
        runs.append(run_starts(keys))
        keys = keys[runs[-1][:-1]]
        merged = _merge_children(positions[-1], runs[-1])
        for parts, part in zip((positions, children, parents), merged, strict=True):
            parts.append(part)

    levels = []
    near = np.zeros((1, 1), np.int32)
    for depth in reversed(range(len(runs))):
        count = neighbours[min(depth, len(neighbours) - 1)]
        reach = REACH * max(2**depth, scale)
        near = _find_neighbours(positions[depth], runs[depth], near, count, reach)
        levels.append(OctreeLevel(positions[depth], near, children[depth], parents[depth]))
    return _skip_levels(levels[::-1][: len(neighbours)], skipped)


def _skip_levels(levels: list[OctreeLevel], count: int) -> list[OctreeLevel]:
    """Return the levels without `count` of them above the finest, which is linked past them."""
    finest, kept = levels[0], levels[1 + count :]
    if not count or not kept:
        return [finest, *kept]
    parents = finest.parents
    for level in levels[1 : 1 + count]:
        parents = level.parents.take(parents)
    # Of over eight children, eight are taken at even steps.
    starts = run_starts(parents.astype(np.int64))
    children = starts[:-1, None] + np.diff(starts)[:, None] * np.arange(8, dtype=np.int32) // 8
    return [finest._replace(parents=parents), kept[0]._replace(children=children), *kept[1:]]


@kernel
def _merge_children(
    xyz: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the parents' centres and children, and each child's parent, for runs of siblings."""
    centres = np.empty((len(starts) - 1, 3), np.float32)
    children = np.empty((len(centres), 8), np.int32)
    parents = np.empty(len(xyz), np.int32)
    for parent in range(len(centres)):
        first, last = starts[parent], starts[parent + 1]
        x = y = z = 0.0
        for i in range(first, last):
            parents[i] = parent
            x, y, z = x + xyz[i, 0], y + xyz[i, 1], z + xyz[i, 2]
        share = 1 / (last - first)
        centres[parent, 0], centres[parent, 1], centres[parent, 2] = x * share, y * share, z * share
        for slot in range(8):
            children[parent, slot] = min(first + slot, last - 1)
    return centres, children, parents


def _find_neighbours(
    xyz: np.ndarray, starts: np.ndarray, above: np.ndarray, count: int, reach: float
) -> np.ndarray:
    """Return each point's (N, count) neighbours, given the neighbours `above` of the parents."""
    near = np.empty((len(xyz), count), np.int32)
    share_rows(_search_children, len(above), 120, xyz, starts, above, np.float32(reach**2), near)
    return near


@kernel
def _search_children(
    first_parent: int,
    last_parent: int,
    xyz: np.ndarray,
    starts: np.ndarray,
    above: np.ndarray,
    reach_squared: np.float32,
    near: np.ndarray,
) -> None:
    """Fill `near` for a range of parents. The children of a parent share one SIMD vector."""
    rows = np.empty(8 * above.shape[1] + WIDTH, np.int32)
    siblings = np.zeros((3, WIDTH), np.float32)
    keys = np.empty((len(rows), WIDTH), np.int32)
    best = np.empty((near.shape[1] + 3, WIDTH), np.int32)
    too_far = pack_index(broadcast(reach_squared), broadcast(np.int32(0)))
    for parent in range(first_parent, last_parent):
        first, last = starts[parent], starts[parent + 1]
        candidates = 0
        for k in range(above.shape[1]):
            other = above[parent, k]
            if k and other == parent:
                break
            for slot in range(8):
                rows[candidates + slot] = starts[other] + slot
            candidates += starts[other + 1] - starts[other]

        for i in range(first, last):
            for axis in range(3):
                siblings[axis, i - first] = xyz[i, axis]
        x, y, z = load(siblings, 0), load(siblings, WIDTH), load(siblings, 2 * WIDTH)
        for slot in range(candidates):
            j = np.uint32(rows[slot])
            dx, dy, dz = (
                x - broadcast(xyz[j, 0]),
                y - broadcast(xyz[j, 1]),
                z - broadcast(xyz[j, 2]),
            )
            store(
                keys,
                slot * WIDTH,
                pack_index(dx * dx + dy * dy + dz * dz, broadcast(np.int32(slot))),
            )

        # Each pass keeps the four least keys and leaves the rest for the next, with no branch.
        for k in range(0, near.shape[1], 4):
            a = b = c = d = too_far
            for slot in range(candidates):
                a, key = _sort_pair(a, load(keys, slot * WIDTH))
                b, key = _sort_pair(b, key)
                c, key = _sort_pair(c, key)
                d, key = _sort_pair(d, key)
                store(keys, slot * WIDTH, key)
            store(best, k * WIDTH, a)
            store(best, (k + 1) * WIDTH, b)
            store(best, (k + 2) * WIDTH, c)
            store(best, (k + 3) * WIDTH, d)

        limit = np.float32(reach_squared).view(np.int32) & -256
        for i in range(first, last):
            for k in range(near.shape[1]):
                found = best[k, i - first]
                near[i, k] = rows[found & 255] if found < limit else i


@kernel
def _sort_pair(one: SimdVector, other: SimdVector) -> tuple[SimdVector, SimdVector]:
    """Return the minimum and the maximum in each lane."""
    return where_greater(one, other, other, one), where_greater(one, other, one, other)

"""Keeping the first point that falls in each voxel, however many sweeps they come in."""

import numpy as np

from pointwright.runtime.jit import kernel


class VoxelSet:
    """The occupied cells of an endless grid, as 64-bit hashes in an open table."""

    def __init__(self, size: float) -> None:
        self._per_metre = 1 / size
        self._table = np.zeros(1, np.uint64)
        self._count = 0

    def add(self, xyz: np.ndarray) -> np.ndarray:
        """(N,) True for those of the (N, 3) finite points that are the first in their cell."""
        needed = 2 * (self._count + len(xyz))
        if needed > len(self._table):
            known = self._table[self._table != 0]
            self._table = np.zeros(1 << needed.bit_length(), np.uint64)
            _insert(self._table, known)
        new = _insert(self._table, _hashes(xyz, self._per_metre))
        self._count += int(np.count_nonzero(new))
        return new


@kernel
def _hashes(xyz: np.ndarray, per_metre: float) -> np.ndarray:
    hashes = np.empty(len(xyz), np.uint64)
    for i in range(len(xyz)):
        mixed = np.uint64(0x9E3779B97F4A7C15)
        for axis in range(3):
            mixed += np.uint64(np.int64(np.floor(xyz[i, axis] * per_metre)))
            mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            mixed ^= mixed >> np.uint64(31)
        hashes[i] = max(mixed, np.uint64(1))  # 0 marks a free slot.
    return hashes


@kernel
def _insert(table: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    new, last = np.empty(len(hashes), np.bool_), np.uint64(len(table) - 1)
    for i in range(len(hashes)):
        slot = hashes[i] & last
        while table[slot] != 0 and table[slot] != hashes[i]:
            slot = (slot + np.uint64(1)) & last
        new[i] = table[slot] == 0
        table[slot] = hashes[i]
    return new

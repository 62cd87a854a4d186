"""Training examples from stored pairs. They are read when drawn, so a set need not fit memory."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from pointwright.complete.meshes import Surface
from pointwright.complete.pairs import read_pair, read_partial, read_truth
from pointwright.complete.training.sources import TRUE_POINTS, Example, with_faults
from pointwright.geometry.normals import normals_towards


class StoredPair:
    """A partial cloud, seen from the origin, and its complete shape in the same frame."""

    def __init__(self, partial: Path, complete: Path) -> None:
        self.partial, self.complete = partial, complete
        read_pair(partial, complete)  # A bad pair is named before training starts.

    def plain(self, rng: np.random.Generator, count: int) -> Example:
        return Example(read_partial(self.partial), _surface(self.complete, count))

    def draw(self, rng: np.random.Generator) -> Example:
        seen = with_faults(read_partial(self.partial), rng)
        return Example(seen, _surface(self.complete, TRUE_POINTS))


def _surface(path: Path, count: int) -> Surface:
    return _cached_surface(path, path.stat().st_mtime_ns, count)


@lru_cache(maxsize=4096)
def _cached_surface(path: Path, _modified: int, count: int) -> Surface:
    xyz = read_truth(path)
    chosen = xyz[np.resize(np.random.default_rng(0).permutation(len(xyz)), count)]
    # A cloud has no inside, so away from its middle stands for outward.
    return Surface(chosen, normals_towards(xyz, chosen, chosen - xyz.mean(axis=0)))

"""The meshes or pairs of a run: finding them, preparing them, and holding some out."""

import hashlib
import logging
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from pointwright.batch.executor import map_files
from pointwright.complete.meshes import read_mesh
from pointwright.complete.pairs import find_examples, find_split, holds_pairs
from pointwright.complete.training.sources import ExampleSource, ScannedMesh, StoredPair
from pointwright.errors import DataError, UsageError
from pointwright.io.formats import StrPath
from pointwright.io.paths import exclude_paths

log = logging.getLogger("pointwright")

FEWEST_TO_HOLD_OUT = 5
_MOST_HELD_OUT = 32


@dataclass(frozen=True)
class PreparedShapes:
    training: list[ExampleSource]
    validation: list[ExampleSource]
    shapes: int  # How many different ones `training` shows.
    stamp: str  # What a resumed run's data must share with that of the one that was interrupted.
    failed: dict[Path, str]


class TrainingShapes:
    """The files to train and to validate on: meshes, or partial clouds with their true shapes."""

    def __init__(self, data: StrPath, val: StrPath | None) -> None:
        folder = find_split(Path(data), "train")
        if val is None and folder != Path(data) and holds_pairs(Path(data, "val")):
            val = Path(data, "val")
        self.data, self.val, self.are_meshes = data, val, not holds_pairs(folder)
        found, lone = find_examples(folder)
        held, lone_held = ({}, {}) if val is None else find_examples(Path(val))
        self.training, self.held = list(found), list(held)
        self._truth_of, self._lone = found | held, lone | lone_held
        self._scanned = cache(lambda path: ScannedMesh(read_mesh(path)))

    @property
    def files(self) -> list[Path]:
        return [*self._truth_of, *self._truth_of.values()]

    def prepare_one(self, path: Path) -> ExampleSource:
        truth = self._truth_of[path]
        return self._scanned(path.resolve()) if truth == path else StoredPair(path, truth)

    def prepare(self) -> PreparedShapes:
        """Those that cannot be used are named and left out."""
        done, _, failed = map_files("Preparing", list(self._truth_of), self.prepare_one)
        usable, held = ([p for p in part if p in done] for part in (self.training, self.held))
        if not usable or (self.held and not held):
            place = self.val if usable else self.data
            raise DataError(f"{place} holds no mesh or pair that can be used")
        training, validation = (exclude_paths(usable, held), held) if held else self._split(usable)
        if not training:
            raise UsageError("--val takes every shape, and leaves none to train on")
        listing = "".join(f"{file.name} {file.stat().st_size}\n" for file in done)
        return PreparedShapes(
            [done[path] for path in training],
            [done[path] for path in validation],
            self.count_shapes(training),
            hashlib.sha256(listing.encode(errors="replace")).hexdigest(),
            self._lone | failed,
        )

    def count_shapes(self, paths: list[Path]) -> int:
        return len({self._truth_of[path].resolve() for path in paths})

    def _split(self, paths: list[Path]) -> tuple[list[Path], list[Path]]:
        """The examples to train and to validate on. No shape is in both, unless there are few."""
        groups = {path: str(self._truth_of[path].resolve().with_suffix("")) for path in paths}
        # Pairs such as mug-0 and mug-1 are views of one thing.
        things = {path: re.sub(r"[-_]\d+$", "", name) for path, name in groups.items()}
        if len(set(things.values())) >= FEWEST_TO_HOLD_OUT and not self.are_meshes:
            groups = things
        names = np.random.default_rng(0).permutation(sorted(set(groups.values()))).tolist()
        if len(names) < FEWEST_TO_HOLD_OUT:
            log.warning(
                "With so few shapes none is held out, so validation is on new views of them."
            )
            return paths, paths
        chosen = set(names[: min(max(len(names) // 10, 1), _MOST_HELD_OUT)])
        held = [path for path in paths if groups[path] in chosen]
        return [path for path in paths if groups[path] not in chosen], held

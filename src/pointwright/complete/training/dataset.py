"""The meshes or pairs of a run: finding them, holding some out, and planning what is trained."""

import hashlib
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pointwright.batch.executor import map_files
from pointwright.complete.meshes import read_mesh
from pointwright.complete.pairs import find_examples, find_split, holds_pairs
from pointwright.complete.spec import CompleteSpec
from pointwright.complete.training.options import CompleteTrainingOptions
from pointwright.complete.training.sources import ExampleSource, ScannedMesh, StoredPair
from pointwright.complete.training.viewpoints import get_mesh_kind
from pointwright.errors import DataError, UsageError
from pointwright.extras import require_extra
from pointwright.io.formats import StrPath
from pointwright.io.paths import exclude_paths, stamp_input
from pointwright.learn.pruning.options import require_enough, require_usable_file
from pointwright.learn.task import DataReport, ModelSource, TrainingPlan

if TYPE_CHECKING:
    from torch import nn

    from pointwright.complete.training.distillation import CompleteDistillation
    from pointwright.complete.training.task import CompleteTrainingTask

log = logging.getLogger("pointwright")

_FEWEST_TO_HOLD_OUT = 5
_MOST_HELD_OUT = 32


@dataclass(frozen=True)
class PreparedShapes:
    """The meshes or pairs that could be read."""

    training: list[ExampleSource]
    validation: list[ExampleSource]
    shapes: int
    """The number of different shapes in `training`."""
    stamp: str
    """A hash by which a resumed run knows that it has the same data."""
    report: DataReport


class ShapeDataset:
    """The files to train and to validate on: meshes, or partial clouds with their true shapes."""

    def __init__(self, data: StrPath, val: StrPath | None) -> None:
        folder = find_split(Path(data), "train")
        if val is None and folder != Path(data) and holds_pairs(Path(data, "val")):
            val = Path(data, "val")
        self.data, self.val, self.are_meshes = data, val, not holds_pairs(folder)
        training, unpaired = find_examples(folder)
        validation, more_unpaired = ({}, {}) if val is None else find_examples(Path(val))
        self.training_files, self.validation_files = list(training), list(validation)
        self._truth_of, self._unpaired = training | validation, unpaired | more_unpaired
        self._read_mesh = cache(lambda path, kind: ScannedMesh(read_mesh(path), kind))

    @property
    def files(self) -> list[Path]:
        return [*self._truth_of, *self._truth_of.values()]

    def plan_training(
        self,
        options: CompleteTrainingOptions,
        base: ModelSource[CompleteSpec] | None,
        interrupted: Mapping[str, Any],
    ) -> "TrainingPlan[CompleteSpec, CompleteTrainingTask]":
        """Read the shapes, and choose the model from the options."""
        from pointwright.complete.training.task import CompleteTrainingTask

        spec = options.build_spec(base.spec if base else None, self.are_meshes)
        stored = interrupted.get("network", {})
        if stored.get("network") == spec.network.network == "pcn" and not stored.get("rescaled"):
            # The weights of a run without the setting suit no other.
            network = spec.network.model_copy(update={"rescaled": False})
            spec = spec.model_copy(update={"network": network, "points": interrupted["points"]})
        prepared, batch = self.prepare(), options.batch
        training_task = CompleteTrainingTask(prepared.training, prepared.validation, spec, batch)
        log.info(f"Training {spec.network.network} on {len(prepared.training):,} shapes or pairs.")
        return TrainingPlan(
            spec=spec,
            training_task=training_task,
            identity={"data": prepared.stamp, "batch": batch, **spec.model_dump(mode="json")},
            record={"shapes": prepared.shapes},
            report=prepared.report,
        )

    def plan_distillation(
        self, spec: CompleteSpec, teacher: "nn.Module"
    ) -> "TrainingPlan[CompleteSpec, CompleteDistillation]":
        """Check that there are enough different shapes, and read them."""
        from pointwright.complete.training.distillation import CompleteDistillation

        require_extra("meshes")
        need = "completes shapes, and needs meshes or pairs"
        require_usable_file(self.training_files, self._open_example, need)
        # A model that was made for fewer shapes needs no more.
        fewest = min(_FEWEST_TO_HOLD_OUT, spec.training.get("shapes", _FEWEST_TO_HOLD_OUT))
        count = self._count_shapes(self.training_files)
        require_enough(count, fewest, "different shapes", self.data)
        prepared = self.prepare()
        distillation = CompleteDistillation(prepared.training, prepared.validation, spec, teacher)
        return TrainingPlan(
            spec=spec,
            training_task=distillation,
            identity={"data": prepared.stamp},
            record={key: spec.training.get(key) for key in ("shapes", "credit")},
            report=prepared.report,
        )

    def prepare(self) -> PreparedShapes:
        """Read the meshes or check the pairs. Those that cannot be used are logged and left out."""
        done, _, failed = map_files("Preparing", list(self._truth_of), self._open_example)
        usable = [path for path in self.training_files if path in done]
        validation = [path for path in self.validation_files if path in done]
        if not usable or (self.validation_files and not validation):
            place = self.val if usable else self.data
            raise DataError(f"{place} holds no mesh or pair that can be used")
        if validation:
            training = exclude_paths(usable, validation)
        else:
            training, validation = self._hold_out_shapes(usable)
        if not training:
            raise UsageError("`val=` takes every shape, and leaves none to train on")
        listing = "".join(f"{file.name} {stamp_input(file)[0][0]}\n" for file in done)
        return PreparedShapes(
            training=[done[path] for path in training],
            validation=[done[path] for path in validation],
            shapes=self._count_shapes(training),
            stamp=hashlib.sha256(listing.encode(errors="replace")).hexdigest(),
            report=DataReport(failed=self._unpaired | failed),
        )

    def _open_example(self, path: Path) -> ExampleSource:
        truth = self._truth_of[path]
        if truth != path:
            return StoredPair(path, truth)
        return self._read_mesh(path.resolve(), get_mesh_kind(path))

    def _count_shapes(self, paths: list[Path]) -> int:
        return len({self._truth_of[path].resolve() for path in paths})

    def _hold_out_shapes(self, paths: list[Path]) -> tuple[list[Path], list[Path]]:
        """Return the files to train on, and those of a tenth of the shapes to validate on.

        No shape is in both, unless there are too few to hold any out.
        """
        shape_of = {path: str(self._truth_of[path].resolve().with_suffix("")) for path in paths}
        # Pairs such as mug-0 and mug-1 are views of one object.
        object_of = {path: re.sub(r"[-_]\d+$", "", name) for path, name in shape_of.items()}
        if len(set(object_of.values())) >= _FEWEST_TO_HOLD_OUT and not self.are_meshes:
            shape_of = object_of
        names = np.random.default_rng(0).permutation(sorted(set(shape_of.values()))).tolist()
        if len(names) < _FEWEST_TO_HOLD_OUT:
            log.warning(
                "With so few shapes none is held out, so validation is on new views of them."
            )
            return paths, paths
        held_out = set(names[: min(max(len(names) // 10, 1), _MOST_HELD_OUT)])
        validation = [path for path in paths if shape_of[path] in held_out]
        return [path for path in paths if shape_of[path] not in held_out], validation

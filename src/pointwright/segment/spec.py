"""Everything that defines a segmentation model apart from its weights."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from pointwright.geometry.voxels import Voxels
from pointwright.learn.backends import Backend
from pointwright.segment.classes import Classes
from pointwright.segment.graph import Graph
from pointwright.segment.ground_class import find_ground_classes
from pointwright.segment.inputs import InputField, count_columns, find_scale
from pointwright.segment.networks.settings import GridSettings
from pointwright.segment.networks.table import AnySegmentNetwork
from pointwright.segment.tiling import Tile, cube_tiles, split_tiles


class SegmentSpec(BaseModel, frozen=True, extra="forbid"):
    """The metadata of a model file."""

    task: Literal["segment"] = "segment"
    network: AnySegmentNetwork = Field(discriminator="network")
    classes: Classes
    inputs: tuple[InputField, ...]
    voxel: PositiveFloat
    """The size of a voxel in metres."""
    patch: PositiveInt
    """The number of voxels in one training crop."""
    cube: PositiveFloat | None = None
    """The side in metres of the cubes that replace crops and tiles, if the recipe uses cubes."""
    # Left out when empty, since checkpoints store a hash of the spec of the model they began from.
    supplier_classes: tuple[str, ...] = Field(default=(), exclude_if=lambda names: not names)
    """The classes in which a LAS file's own labels are kept, although the model can predict them.

    They are named, so that a fine-tuned model inherits the rule only for classes that it retains.
    """
    training: dict[str, Any] = {}
    """A record of how the model was trained."""

    @property
    def supplier_ids(self) -> list[int]:
        """The ids of the `supplier_classes`."""
        ids = self.classes.id_lists
        return [label for name in self.supplier_classes for label in ids.get(name, ())]

    @property
    def has_terrain(self) -> bool:
        """Whether the model reads the computed field `terrain`."""
        return any(item.name == "terrain" for item in self.inputs)

    @property
    def read_inputs(self) -> list[InputField]:
        """The inputs that are read from a file, which are all but the terrain."""
        return [item for item in self.inputs if item.name != "terrain"]

    def find_terrain_classes(self) -> list[int]:
        """Return the indices of the ground and any water, if the model reads `terrain`."""
        found = find_ground_classes(self.classes.id_lists, True) if self.has_terrain else None
        return [self.classes.names.index(name) for name in found or () if name is not None]

    def build_network(self, backend: Backend = "pytorch") -> Any:
        """Return the network, which in PyTorch has random weights."""
        return self.network.build(count_columns(self.inputs), len(self.classes), backend)

    def graph(self, voxels: Voxels, rng: np.random.Generator) -> Graph:
        """Return the network's input for one crop or tile."""
        scale = find_scale(voxels.values, self.inputs)
        return self.network.graph(
            voxels, rng, GridSettings(self.voxel, self.cube is not None, scale)
        )

    def split_tiles(self, voxels: Voxels, tile_voxels: int) -> Iterator[Tile]:
        """Yield the tiles in which the network labels these voxels."""
        if self.cube is not None:
            return cube_tiles(voxels.xyz, self.cube / self.voxel)
        max_voxels, margin = self.network.tiling(tile_voxels, self.patch)
        return split_tiles(voxels.xyz, max_voxels, margin * find_scale(voxels.values, self.inputs))

    def tile_sizes(self) -> tuple[int, int]:
        """Return the usual and the largest number of voxels in one call of the network."""
        if self.cube is not None:
            return self.patch, 2 * self.patch
        return self.network.tile_sizes(self.patch)


# Formats 1 and 2 described each scaling in a sentence, and the code held these numbers.
# They must stay as they are, even if new models get other defaults.
_SCALING_BEFORE_FORMAT_3: dict[str, dict[str, Any]] = {
    "intensity": {"low_percentile": 1.0, "high_percentile": 90.0, "clip": 2.5},
    "returns": {},
    "colour": {"full_scales": [1, 255, 65535]},
}


def migrate_spec(dump: Mapping[str, Any]) -> dict[str, Any]:
    """Return a dump of a spec in format 3, which stores the scaling of inputs as numbers.

    `dump` is the metadata of a model or ONNX file, or the `run` of a checkpoint. Anything else in
    it is returned unchanged, and so is a dump that is already in format 3.
    """
    inputs = dump.get("inputs")
    if not isinstance(inputs, list):
        return dict(dump)
    return {**dump, "inputs": [_migrate_input(item) for item in inputs]}


def _migrate_input(item: Any) -> Any:
    if not isinstance(item, dict) or not isinstance(item.get("scaling"), str):
        return item
    return {**item, "scaling": _SCALING_BEFORE_FORMAT_3.get(str(item.get("name")))}

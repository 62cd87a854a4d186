"""What the settings of every segmentation network must supply."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pointwright.geometry.voxels import Voxels
from pointwright.learn.backends import Backend
from pointwright.learn.widths import PrunableSettings
from pointwright.segment.graph import Graph
from pointwright.segment.tiling import Tiling


class GridSettings(NamedTuple):
    """What a network must know about the voxels that it is given."""

    voxel: float
    """The size of a voxel in metres."""
    is_cube: bool
    """Whether the voxels are a cube of the scan, and not an upright column."""
    scale: int
    """How many times wider than usual the network should look, because the scan is sparse."""


class SegmentNetworkSettings(PrunableSettings, frozen=True):
    """The shape of a network, as a model file stores it.

    A subclass has a field `network`, whose `Literal` value names it in model files.
    """

    decoder_layers: ClassVar[tuple[str, ...]] = ("classifier",)
    """The layers that an export in mixed precision treats as the decoder."""
    option_names: ClassVar[tuple[str, ...]] = ()
    """The fields that `train_segment` may set by keywords of the same names."""

    @abstractmethod
    def build(self, features: int, classes: int, backend: Backend = "pytorch") -> Any:
        """Return the network, which in PyTorch has random weights. Import it only in here.

        The network takes the levels of `graph`, and returns (N, classes) logits. Its last layer
        is named `classifier`, so that fine-tuning can change the classes.
        """

    @abstractmethod
    def graph(self, voxels: Voxels, rng: np.random.Generator, grid: GridSettings) -> Graph:
        """Return the network's input for one crop or tile.

        Args:
            voxels: at least one voxel, with positions in voxels.
            rng: the source of any random subsampling.
            grid: the size of the voxels, and what they were cut from.
        """

    @abstractmethod
    def tiling(self, tile_voxels: int, patch: int) -> Tiling:
        """Return how a scan is cut, given the user's limit and the voxels in a training crop."""

    def tile_sizes(self, patch: int) -> tuple[int, int]:
        """Return the usual and the largest number of voxels in a tile, for TensorRT's profiles."""
        return patch, 2 * patch

    @classmethod
    def presets(cls, cube: float | None) -> dict[str, "NetworkPreset"]:
        """Return the variants that `network=` offers, by name.

        `cube` is the side in metres of the recipe's cubes, if it trains on cubes.
        """
        return {cls.model_fields["network"].default: NetworkPreset(cls())}


class NetworkPreset(NamedTuple):
    """One choice of `network=` in training."""

    settings: SegmentNetworkSettings
    patch: int | None = None
    """The voxels in a training crop, if the network needs another number than the recipe's."""

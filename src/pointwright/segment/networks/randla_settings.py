"""The settings of RandLA-Net and of `nfe`, and the subsampled levels of points that both take."""

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from pointwright.geometry.boxes import bounds
from pointwright.geometry.ground import floor_height
from pointwright.geometry.neighbours import inverse_distance_weights, k_nearest, neighbourhoods
from pointwright.geometry.sampling import random_indices
from pointwright.geometry.spatial_sampling import most_curved_indices, sparsest_indices
from pointwright.geometry.voxels import Voxels
from pointwright.learn.backends import Backend
from pointwright.learn.widths import Width
from pointwright.segment.graph import Graph, Level
from pointwright.segment.networks.settings import (
    GridSettings,
    NetworkPreset,
    SegmentNetworkSettings,
)
from pointwright.segment.tiling import Tiling

if TYPE_CHECKING:
    from torch import nn

_TwoOrMore = Annotated[int, Field(ge=2)]
# Batch norm cannot train on one row.
_MIN_LEVEL_POINTS = 2
_MARGIN_VOXELS = 6
# These networks are slow for each voxel, so they gain more from many steps than from large crops.
_PATCH, _COMPACT_PATCH = 10_240, 4096
_USUAL_EXTENT_VOXELS = (512, 512, 16)


class RandlaBaseSettings(SegmentNetworkSettings, frozen=True):
    """RandLA-Net apart from its aggregation. The defaults are the paper's for outdoor scans."""

    widths: tuple[_TwoOrMore, ...] = Field(default=(16, 64, 128, 256), min_length=1)
    """Each level's width d. Its block gives 2d channels, and the decoder mirrors the blocks."""
    ratios: tuple[PositiveInt, ...] = (4, 4, 4, 4)
    """After each block, one point in this many is kept."""
    neighbours: _TwoOrMore = 16
    stem_width: PositiveInt = 8
    head_widths: tuple[PositiveInt, ...] = (64, 32)
    dropout: float = Field(default=0.5, ge=0, lt=1)
    sampling: Literal["random", "sparse", "normals"] = "random"
    """Keep random points, the most isolated, or those where the normal changes most."""
    upsampling: Literal["nearest", "three"] = "nearest"
    unit: PositiveFloat = 1.0
    """The length in metres of one unit of the positions that the network sees."""
    rescaled: bool = False
    """Whether offsets and positions are each scaled to about 1, in place of `unit`.

    In metres a position is a hundred times an offset, and one layer reads both. Batch norm then
    leaves the offsets too small to learn from. The scales change no more than the size of weights.
    """

    omitted_if_empty: ClassVar[tuple[str, ...]] = ("channels", "rescaled")
    decoder_layers: ClassVar[tuple[str, ...]] = ("decoder", "head", "classifier")

    @model_validator(mode="after")
    def _check_ratios(self) -> Self:
        if len(self.ratios) != len(self.widths):
            raise ValueError(f"{len(self.widths)} widths need as many ratios")
        return self

    def build(self, features: int, classes: int, backend: Backend = "pytorch") -> "nn.Module":
        from pointwright.segment.networks.randla import Randla

        return Randla(self, features, classes)

    @abstractmethod
    def build_aggregation(self, depth: int) -> "tuple[nn.Module, list[Width]]":
        """Return the neighbourhood aggregation of a level's block, and its widths.

        The widths are those before and after each of its steps, from d / 2 to d.
        """

    def graph(self, voxels: Voxels, rng: np.random.Generator, grid: GridSettings) -> Graph:
        centre = bounds(voxels.xyz).mean(axis=0)
        if not grid.is_cube:
            # The network takes height from the position, so z must count from the floor.
            centre[2] = floor_height(voxels.xyz[:, 2])
        xyz = (voxels.xyz - centre) * (1 if self.rescaled else grid.voxel)
        return build_randla_graph(xyz, voxels.values, self, rng)

    def compute_spacing(self, depth: int) -> float:
        """Return the unit of a level's positions, in units of the first level's."""
        # Points lie on surfaces, so their spacing grows with the root of the subsampling.
        return math.prod(self.ratios[:depth]) ** 0.5 if self.rescaled else 1.0

    def compute_position_scale(self, depth: int) -> list[float]:
        """Return the factors by which a level's x, y and z enter a layer as absolute positions."""
        extent = _USUAL_EXTENT_VOXELS if self.rescaled else (1, 1, 1)
        return [self.compute_spacing(depth) / length for length in extent]

    def tiling(self, tile_voxels: int, patch: int) -> Tiling:
        # The network sees absolute positions, so its tiles must be about as large as its crops.
        return Tiling(min(tile_voxels, patch * 4 // 3), _MARGIN_VOXELS)


class RandlaSettings(RandlaBaseSettings, frozen=True):
    """The shape of a RandLA-Net."""

    network: Literal["randla"] = "randla"
    pooling: Literal["attentive", "max"] = "attentive"

    option_names: ClassVar[tuple[str, ...]] = ("sampling", "pooling", "upsampling")

    def build_aggregation(self, depth: int) -> "tuple[nn.Module, list[Width]]":
        from pointwright.segment.networks.randla import AttentiveAggregation, MaxAggregation

        name, width = f"encoder.{depth}", self.widths[depth]
        widths = self.each_width(f"{name}.features", [width // 2, width // 2, width])
        if self.pooling == "max":
            return MaxAggregation(widths), widths
        codes = self.width(f"{name}.codes", width // 2)
        return AttentiveAggregation(widths, codes, self.compute_position_scale(depth)), widths

    @classmethod
    def presets(cls, cube: float | None) -> dict[str, NetworkPreset]:
        return {
            "randla": NetworkPreset(INDOOR if cube else OUTDOOR, _PATCH),
            "randla-compact": NetworkPreset(COMPACT, _COMPACT_PATCH),
        }


OUTDOOR = RandlaSettings(rescaled=True)
INDOOR = RandlaSettings(widths=(*OUTDOOR.widths, 512), ratios=(*OUTDOOR.ratios, 2), rescaled=True)
COMPACT = RandlaSettings(
    widths=(32, 64, 128, 256), sampling="sparse", pooling="max", upsampling="three", rescaled=True
)


class NfeSettings(RandlaBaseSettings, frozen=True):
    """The shape of `nfe`. With all four parts off, it is RandLA-Net with one pooling per block."""

    network: Literal["nfe"] = "nfe"
    widths: tuple[_TwoOrMore, ...] = Field(default=(16, 32, 64, 128), min_length=1)
    ratios: tuple[PositiveInt, ...] = (4, 4, 4, 2)
    encoding: bool = True
    gate: bool = True
    hybrid: bool = True
    dilation: bool = True

    def build_aggregation(self, depth: int) -> "tuple[nn.Module, list[Width]]":
        from pointwright.segment.networks.nfe import NfeAggregation

        name, width = f"encoder.{depth}", self.widths[depth]
        halves = [width // 2] * (2 if self.dilation else 1)
        widths = self.each_width(f"{name}.features", [*halves, width])
        codes = self.each_width(f"{name}.codes", halves)
        return NfeAggregation(self, widths, codes, self.compute_position_scale(depth)), widths

    @classmethod
    def for_ablation(cls, step: int) -> Self:
        """Return the settings for step 1 to 5 of the paper's ablation. Each step adds one part."""
        return cls(
            encoding=step > 1, gate=step > 2, hybrid=step > 3, dilation=step > 4, rescaled=True
        )

    @classmethod
    def presets(cls, cube: float | None) -> dict[str, NetworkPreset]:
        steps = {"nfe": 5, **{f"nfe-{step}": step for step in range(1, 5)}}
        return {name: NetworkPreset(cls.for_ablation(step), _PATCH) for name, step in steps.items()}


def build_randla_graph(
    xyz: np.ndarray, features: np.ndarray, settings: RandlaBaseSettings, rng: np.random.Generator
) -> Graph:
    """Return one level for each encoder block and one for the bottleneck, by subsampling.

    `xyz` is (N, 3) metres from the crop's centre, or voxels if the settings are `rescaled`, with N
    at least 1. `features` is (N, F). The first level has these rows, and all keep their order.
    """
    level = _make_unlinked_level(np.asarray(xyz / settings.unit, np.float32))
    level = level._replace(features=np.asarray(features, np.float32))
    graph = []
    for ratio in settings.ratios:
        distances, neighbours = neighbourhoods(level.xyz, settings.neighbours)
        count = min(len(neighbours), max(len(neighbours) // ratio, _MIN_LEVEL_POINTS))
        if settings.sampling == "sparse":
            kept = sparsest_indices(distances, count, rng)
        elif settings.sampling == "normals":
            kept = most_curved_indices(level.xyz, neighbours, count, rng)
        else:
            kept = random_indices(len(neighbours), count, rng)
        below = _make_unlinked_level(level.xyz[kept])._replace(finer=neighbours[kept])
        gaps, coarser = k_nearest(below.xyz, level.xyz, 3 if settings.upsampling == "three" else 1)
        weights = inverse_distance_weights(gaps)
        graph.append(
            level._replace(neighbours=neighbours, coarser=coarser, coarser_weights=weights)
        )
        level = below
    return [
        one._replace(xyz=one.xyz / np.float32(settings.compute_spacing(depth)))
        for depth, one in enumerate([*graph, level])
    ]


def _make_unlinked_level(xyz: np.ndarray) -> Level[np.ndarray]:
    no_values, no_rows = np.empty((len(xyz), 0), np.float32), np.empty((len(xyz), 0), np.int32)
    return Level(xyz, no_values, no_rows, no_rows, no_rows, no_values)

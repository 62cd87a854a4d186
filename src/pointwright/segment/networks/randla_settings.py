"""The settings of RandLA-Net and of `nfe`, and the levels of points that both take."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from pointwright.geometry.neighbours import inverse_distance_weights, k_nearest, neighbourhoods
from pointwright.geometry.sampling import random_indices
from pointwright.geometry.spatial_sampling import most_curved_indices, sparsest_indices
from pointwright.learn.widths import PrunableSettings
from pointwright.segment.graph import Graph, Level

_TwoOrMore = Annotated[int, Field(ge=2)]
# Batch norm cannot train on one row.
_FEWEST_POINTS = 2


class SampledSettings(PrunableSettings, frozen=True):
    """RandLA-Net's frame. The defaults are the paper's for outdoor scans."""

    widths: tuple[_TwoOrMore, ...] = Field(default=(16, 64, 128, 256), min_length=1)
    """Each level's width d. Its block gives 2d channels, and the decoder mirrors the blocks."""
    ratios: tuple[PositiveInt, ...] = (4, 4, 4, 4)
    """After each block, one point in this many is kept."""
    neighbours: _TwoOrMore = 16
    stem_width: PositiveInt = 8
    head_widths: tuple[PositiveInt, ...] = (64, 32)
    dropout: float = Field(default=0.5, ge=0, lt=1)
    sampling: Literal["random", "sparse", "normals"] = "random"
    """Keep any points, the most isolated, or those where the normal changes most."""
    upsampling: Literal["nearest", "three"] = "nearest"
    unit: PositiveFloat = 1.0
    """Metres to one unit of the positions that the network sees."""

    @model_validator(mode="after")
    def _has_a_ratio_for_each_width(self) -> Self:
        if len(self.ratios) != len(self.widths):
            raise ValueError(f"{len(self.widths)} widths need as many ratios")
        return self


class RandlaSettings(SampledSettings, frozen=True):
    """The shape of a RandLA-Net."""

    network: Literal["randla"] = "randla"
    pooling: Literal["attentive", "max"] = "attentive"


class NfeSettings(SampledSettings, frozen=True):
    """The shape of `nfe`. With all four parts off, it is a RandLA-Net with one pooling a block."""

    network: Literal["nfe"] = "nfe"
    widths: tuple[_TwoOrMore, ...] = Field(default=(16, 32, 64, 128), min_length=1)
    ratios: tuple[PositiveInt, ...] = (4, 4, 4, 2)
    encoding: bool = True
    gate: bool = True
    hybrid: bool = True
    dilation: bool = True

    @classmethod
    def ablated(cls, step: int) -> Self:
        """Step 1 to 5 of the ablation, each of which adds a part."""
        return cls(encoding=step > 1, gate=step > 2, hybrid=step > 3, dilation=step > 4)


OUTDOOR = RandlaSettings()
INDOOR = RandlaSettings(widths=(*OUTDOOR.widths, 512), ratios=(*OUTDOOR.ratios, 2))
COMPACT = RandlaSettings(
    widths=(32, 64, 128, 256), sampling="sparse", pooling="max", upsampling="three"
)


def build_randla_graph(
    xyz: np.ndarray, features: np.ndarray, settings: SampledSettings, rng: np.random.Generator
) -> Graph:
    """One level for each block and one below them, from a patch of at least one point.

    `xyz` is (N, 3) metres from the patch's centre and `features` is (N, F). The first level has
    the patch's rows, and every level keeps their order.
    """
    level = _unlinked(np.asarray(xyz / settings.unit, np.float32))
    level = level._replace(features=np.asarray(features, np.float32))
    graph = []
    for ratio in settings.ratios:
        distances, neighbours = neighbourhoods(level.xyz, settings.neighbours)
        count = min(len(neighbours), max(len(neighbours) // ratio, _FEWEST_POINTS))
        if settings.sampling == "sparse":
            kept = sparsest_indices(distances, count, rng)
        elif settings.sampling == "normals":
            kept = most_curved_indices(level.xyz, neighbours, count, rng)
        else:
            kept = random_indices(len(neighbours), count, rng)
        below = _unlinked(level.xyz[kept])._replace(finer=neighbours[kept])
        gaps, coarser = k_nearest(below.xyz, level.xyz, 3 if settings.upsampling == "three" else 1)
        weights = inverse_distance_weights(gaps)
        graph.append(
            level._replace(neighbours=neighbours, coarser=coarser, coarser_weights=weights)
        )
        level = below
    return [*graph, level]


def _unlinked(xyz: np.ndarray) -> Level[np.ndarray]:
    no_values, no_rows = np.empty((len(xyz), 0), np.float32), np.empty((len(xyz), 0), np.int32)
    return Level(xyz, no_values, no_rows, no_rows, no_rows, no_values)

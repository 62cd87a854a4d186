"""All that a segmentation model is, apart from its weights."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from pointwright.geometry.boxes import bounds
from pointwright.geometry.ground import floor_height
from pointwright.geometry.voxels import Voxels
from pointwright.segment.classes import Classes
from pointwright.segment.graph import Graph
from pointwright.segment.inputs import InputField
from pointwright.segment.networks.randla_settings import (
    NfeSettings,
    RandlaSettings,
    build_randla_graph,
)
from pointwright.segment.networks.swift_settings import SwiftSettings, build_swift_graph

AnySegmentNetwork = SwiftSettings | RandlaSettings | NfeSettings


class SegmentSpec(BaseModel, frozen=True, extra="forbid"):
    """A model file's metadata."""

    task: Literal["segment"] = "segment"
    network: AnySegmentNetwork = Field(discriminator="network")
    classes: Classes
    inputs: tuple[InputField, ...]
    voxel: PositiveFloat
    """Metres."""
    patch: PositiveInt
    """Voxels in one training crop."""
    cube: PositiveFloat | None = None
    """The side in metres of the cubes that stand in for crops and tiles, if any do."""
    training: dict[str, Any] = {}

    def graph(self, voxels: Voxels, rng: np.random.Generator) -> Graph:
        """The network's input for one crop or tile."""
        if isinstance(self.network, SwiftSettings):
            return build_swift_graph(voxels, self.network)
        centre = bounds(voxels.xyz).mean(axis=0)
        if self.cube is None:
            # RandLA-Net reads height from position, so it counts from the floor.
            centre[2] = floor_height(voxels.xyz[:, 2])
        return build_randla_graph(
            (voxels.xyz - centre) * self.voxel, voxels.values, self.network, rng
        )

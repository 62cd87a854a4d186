"""All that a completion model is, apart from its weights."""

from typing import Any, Literal

from pydantic import BaseModel, Field, PositiveInt

from pointwright.learn.widths import PrunableSettings

COARSE_POINTS = 1024
GROWTH = 16
POINTS = COARSE_POINTS * GROWTH
"""In a completed object."""
EARLIER_FRAMES = 3


class AnchorSettings(PrunableSettings, frozen=True):
    """The parts and widths of `anchor`."""

    network: Literal["anchor"] = "anchor"
    pooling: Literal["attention", "max"] = "attention"
    box: bool = True
    refinement: bool = True
    patch: tuple[PositiveInt, PositiveInt] = (32, 64)
    """The PointNet that describes the points around a seed."""
    seed: PositiveInt = 96
    heads: PositiveInt = 3
    seed_blocks: tuple[PositiveInt, ...] = (192, 192, 192, 192)
    """The hidden width of each block in which seeds attend to each other."""
    code: PositiveInt = 128
    group: PositiveInt = 48
    group_blocks: tuple[PositiveInt, ...] = (96, 96)
    growth: tuple[PositiveInt, PositiveInt] = (32, 32)
    judge: PositiveInt = 64


class PcnSettings(PrunableSettings, frozen=True):
    """The widths of `pcn`, as published."""

    network: Literal["pcn"] = "pcn"
    first: tuple[PositiveInt, PositiveInt] = (128, 256)
    second: tuple[PositiveInt, PositiveInt] = (512, 1024)
    coarse: tuple[PositiveInt, PositiveInt] = (1024, 1024)
    folding: tuple[PositiveInt, PositiveInt] = (512, 512)


class CompleteSpec(BaseModel, frozen=True, extra="forbid"):
    """A model file's metadata."""

    task: Literal["complete"] = "complete"
    network: AnchorSettings | PcnSettings = Field(discriminator="network")
    points: int = Field(default=512, ge=64, le=4096)
    """A cloud is averaged down, or repeated up, to this many for the network."""
    inputs: tuple[Literal["intensity", "frames"], ...] = ()
    """What the network was taught to read beside positions. A scan need not have them."""
    training: dict[str, Any] = {}

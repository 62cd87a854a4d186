"""The cross-section of a simulated face, and the sensor's path through it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pointwright.supports.simulation.design import SupportDesign
from pointwright.supports.simulation.layout import PlacedSupport

_SENSOR_CLEARANCE_M = 0.18


@dataclass(frozen=True)
class Roadway:
    """The cross-section of a face, which rock, machines, people and the sensor all follow.

    Its x is counted from the heads of the legs, and its z from the floor.
    """

    positions: np.ndarray
    """(S,) the y of each support."""
    origins: np.ndarray
    """(S, 2) the x and z of the cross-section's origin at each support, in the seam's frame."""
    headroom: float
    """The height under the lowest canopy."""
    walkway: float
    """The x at which the legs end and the walkway begins."""
    spill_plate: float
    """The x of the plate on the conveyor's walkway side."""
    spill_height: float
    pan_edge: float
    """The x of the conveyor's coal side."""
    coal: float
    """The x of the coal wall."""
    sensor: tuple[float, float]
    """The x and z of the sensor's path."""
    ends: tuple[float, float]
    """The y at which the rock stops."""

    def to_seam(self, x: ArrayLike, y: ArrayLike, z: ArrayLike = 0.0) -> np.ndarray:
        """Return the (..., 3) points of the seam's frame for coordinates in the cross-section."""
        across, along, up = np.broadcast_arrays(x, y, z)
        advance, floor = (np.interp(along, self.positions, column) for column in self.origins.T)
        return np.stack([across + advance, along, up + floor], axis=-1)

    def clears_sensor(self, x: float, z: float) -> bool:
        """Return whether a pipe at this x and z stays clear of the sensor's path."""
        return math.dist((x, z), self.sensor) > _SENSOR_CLEARANCE_M


def draw_roadway(
    design: SupportDesign, supports: list[PlacedSupport], rng: np.random.Generator
) -> Roadway:
    """Draw a cross-section that fits the supports, with the sensor's path in its free space."""
    uniform = rng.uniform
    heads = np.array([support.seam_from_canopy[:3, 3] for support in supports])
    floor = np.array([support.seam_from_base[2, 3] for support in supports])
    # The conveyor lies ahead of every support, also of one that was pushed on.
    advance = np.array([support.advance for support in supports])
    is_ahead = [support.state == "ahead" for support in supports]
    bow = np.array([support.bow for support in supports])
    advance[is_ahead] = (heads[:, 0] - bow)[is_ahead]
    # The conveyor bends forward over several pans, and is clear of every support that has moved.
    apart = np.abs(heads[:, 1] - heads[:, 1, None])
    conveyor_advance = (advance * np.clip(1.15 - apart / uniform(5, 12), 0, 1)).max(axis=1)
    headroom = float((heads[:, 2] - floor).min())
    head = next(one for one in supports if one.state != "gate").joints.canopy[0, 3]
    walkway = max(design.leg_feet[0] - head, 0) + design.leg_diameter / 2
    coal = design.tip + uniform(0.15, 0.9)
    clear_of_supports = max(design.toe - head + uniform(0.1, 1.0), walkway + uniform(0.45, 1.1))
    spill_plate = min(clear_of_supports, coal - 1.1)
    spill_height = min(uniform(0.5, 1.5) * design.size_factor, 0.5 * headroom)
    pan_edge = min(spill_plate + uniform(1.0, 1.7), coal - 0.05)

    if rng.random() < 0.2:  # The sensor runs over the conveyor, and not over the walkway.
        span = spill_plate, (pan_edge + spill_plate) / 2
    else:
        span = walkway + 0.35, spill_plate
    x = max(span[0] + (span[1] - span[0]) * rng.random(), walkway + 0.35)
    lowest = spill_height + 0.2
    highest = headroom - 0.3
    z = min(lowest + (highest - lowest) * rng.beta(1.1, 1.4), highest)
    beyond = design.centre_distance / 2 + uniform(0.1, 7, 2) * uniform(0.2, 1)
    return Roadway(
        positions=heads[:, 1],
        origins=np.column_stack([conveyor_advance + bow, floor]),
        headroom=headroom,
        walkway=walkway,
        spill_plate=spill_plate,
        spill_height=spill_height,
        pan_edge=pan_edge,
        coal=coal,
        sensor=(x, z),
        ends=(heads[0, 1] - beyond[0], heads[-1, 1] + beyond[1]),
    )

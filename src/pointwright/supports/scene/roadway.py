"""The cross-section of a face, which rock, machines, people and the sensor all keep to."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pointwright.supports.scene.design import Design
from pointwright.supports.scene.line import Standing

_CLEARANCE = 0.18


@dataclass(frozen=True)
class Roadway:
    """x is counted from the legs' heads, and z from the floor."""

    places: np.ndarray
    """(S,) y of each support."""
    origins: np.ndarray
    """(S, 2) x and z in the seam's frame from which this cross-section counts at each support."""
    headroom: float
    """Below the lowest canopy."""
    walkway: float
    """The x at which the legs end."""
    spill_plate: float
    spill_height: float
    pan_edge: float
    """The x of the conveyor's coal side."""
    coal: float
    sensor: tuple[float, float]
    """The x and z of its path."""
    ends: tuple[float, float]
    """The y at which the rock stops."""

    def at(self, x: ArrayLike, y: ArrayLike, z: ArrayLike = 0.0) -> np.ndarray:
        """(..., 3) in the seam's frame."""
        across, along, up = np.broadcast_arrays(x, y, z)
        advance, floor = (np.interp(along, self.places, column) for column in self.origins.T)
        return np.stack([across + advance, along, up + floor], axis=-1)

    def clears_sensor(self, x: float, z: float) -> bool:
        """Whether something may run along the face here without blinding the sensor."""
        return math.dist((x, z), self.sensor) > _CLEARANCE


def draw_roadway(design: Design, line: list[Standing], rng: np.random.Generator) -> Roadway:
    u = rng.uniform
    heads = np.array([standing.seam_from_canopy[:3, 3] for standing in line])
    floor = np.array([standing.seam_from_base[2, 3] for standing in line])
    advance = np.array([standing.advance for standing in line])
    # The conveyor bends forward over several pans, and is clear of every support that has moved.
    apart = np.abs(heads[:, 1] - heads[:, 1, None])
    snake = (advance * np.clip(1.15 - apart / u(5, 12), 0, 1)).max(axis=1)
    headroom = float((heads[:, 2] - floor).min())
    head = line[0].stance.canopy[0, 3]
    walkway = max(design.leg_feet[0] - head, 0) + design.leg_diameter / 2
    coal = design.tip + u(0.15, 0.9)
    spill_plate = min(max(design.toe - head + u(0.1, 1.0), walkway + u(0.45, 1.1)), coal - 1.1)
    spill_height = min(u(0.5, 1.5) * design.bulk, 0.5 * headroom)
    pan_edge = min(spill_plate + u(1.0, 1.7), coal - 0.05)

    over_the_pan = rng.random() < 0.2
    span = (
        (spill_plate, (pan_edge + spill_plate) / 2)
        if over_the_pan
        else (walkway + 0.35, spill_plate)
    )
    x = max(span[0] + (span[1] - span[0]) * rng.random(), walkway + 0.35)
    lowest, highest = spill_height + 0.2, headroom - 0.3
    z = min(lowest + (highest - lowest) * rng.beta(1.1, 1.4), highest)
    beyond = design.centre_distance / 2 + u(0.1, 7, 2) * u(0.2, 1)
    return Roadway(
        places=heads[:, 1],
        origins=np.column_stack([snake, floor]),
        headroom=headroom,
        walkway=walkway,
        spill_plate=spill_plate,
        spill_height=spill_height,
        pan_edge=pan_edge,
        coal=coal,
        sensor=(x, z),
        ends=(heads[0, 1] - beyond[0], heads[-1, 1] + beyond[1]),
    )

"""Where everything stands on a simulated face: the supports with their faults, and the roadway."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pointwright.geometry.transforms import transform_from_euler, transform_points
from pointwright.supports.simulation.design import JointPoses, SupportDesign
from pointwright.supports.simulation.options import (
    FAULTS,
    MIN_STEPPED_SUPPORTS,
    FaceOptions,
    max_faults,
    override,
)

# Sound supports stay well under each default limit, and faulty ones are well over it.
# Straightness and spacing are in metres, and pitch and lean in degrees.
_SOUND_ERRORS = {"straightness": 0.02, "spacing": 0.025, "pitch": 4.0, "lean": 2.5}
_FAULT_RANGES = {
    "straightness": (0.1, 0.22),
    "spacing": (0.15, 0.26),
    "pitch": (9, 12),
    "lean": (6.5, 8),
}


class PlacedSupport(NamedTuple):
    """The pose of one support on the face."""

    seam_from_base: np.ndarray
    joints: JointPoses
    height: float
    advance: float
    """The x of the line to which it belongs."""
    fault: str
    """The name of its fault, or an empty string."""

    @property
    def seam_from_canopy(self) -> np.ndarray:
        return self.seam_from_base @ self.joints.canopy


class TruePosture(NamedTuple):
    """The true posture of one support, which is a row of truth.csv."""

    support: int
    x: float
    y: float
    z: float
    height_m: float
    canopy_pitch_deg: float
    canopy_roll_deg: float
    leg_angle_deg: float
    shield_angle_deg: float
    faults: str


def draw_supports(
    design: SupportDesign, options: FaceOptions, rng: np.random.Generator
) -> list[PlacedSupport]:
    """Draw the pose of each support, from right to left, with small errors and the faults.

    The row is centred on y = 0, and the heads of the rear line's legs are at x = 0.
    """
    count = override(options.supports, max(int(rng.integers(10, 21)), options.min_supports))
    pose_rng, fault_rng = rng.spawn(2)
    advance, faults = _draw_advances_and_faults(count, options, fault_rng)
    error_scale = pose_rng.uniform(0.3, 1)
    errors = {
        name: error_scale * pose_rng.uniform(-limit, limit, count)
        for name, limit in _SOUND_ERRORS.items()
    }
    positions = design.centre_distance * np.arange(count) + errors["spacing"]
    for row, fault in faults.items():
        size = fault_rng.uniform(*_FAULT_RANGES[fault])
        if fault == "spacing":
            positions[row:] += design.centre_distance + size - (positions[row] - positions[row - 1])
            continue
        errors[fault][row] = size * fault_rng.choice([-1, 1])
        if fault == "lean":  # It pushes its neighbours part of the way.
            errors[fault][[row - 1, row + 1]] = np.sign(errors[fault][row]) * _SOUND_ERRORS[fault]
    positions -= (positions[0] + positions[-1]) / 2

    def draw_wave(amplitude: float) -> np.ndarray:
        """Return a slow sine wave along the face, of up to this amplitude."""
        phase = positions / pose_rng.uniform(25, 70) + pose_rng.random()
        return pose_rng.uniform(0, amplitude) * np.sin(2 * np.pi * phase)

    floor = draw_wave(0.05)
    highest = design.height_range[1]
    heights = design.working_height + draw_wave(0.035 * highest)
    heights += error_scale * pose_rng.uniform(-0.15, 0.15, count) * design.side_plate
    tilts, yaws = error_scale * pose_rng.uniform(-1, 1, (2, count))

    supports = []
    for row in range(count):
        joints = design.pose_joints(heights[row], errors["pitch"][row] - tilts[row])
        base = transform_from_euler(yaw=yaws[row], pitch=tilts[row], roll=errors["lean"][row])
        # The limits are judged at the legs' heads, so the errors are applied there.
        head = transform_points(joints.canopy[:3, 3], base)
        x = advance[row] + errors["straightness"][row]
        base[:3, 3] = x - head[0], positions[row] - head[1], floor[row]
        fault = faults.get(row, "")
        supports.append(PlacedSupport(base, joints, heights[row], advance[row], fault))
    return supports


def _draw_advances_and_faults(
    count: int, options: FaceOptions, rng: np.random.Generator
) -> tuple[np.ndarray, dict[int, str]]:
    """Return how far each support has advanced, and the faults by the index of their support."""
    faults_fit = len(options.faults or ()) <= max_faults(count, stepped=True)
    has_room_for_step = count >= MIN_STEPPED_SUPPORTS and faults_fit
    stepped = override(options.stepped, rng.random() < 0.4 and has_room_for_step)
    step = rng.uniform(0.6, 0.9)
    first = rng.integers(3, max(count - 2, 4))
    side = rng.integers(2)
    has_advanced = (np.arange(count) >= first) == side
    advance = np.where(has_advanced, step if stepped else 0.0, 0.0)
    rows = [row for row in range(1, count - 1, 2) if advance[row - 1] == advance[row + 1]]
    drawn = rng.choice(FAULTS, min(int(rng.integers(count // 5 + 2)), len(rows), 8)).tolist()
    faults = override(options.faults, drawn)
    return advance, dict(zip(rng.permutation(rows).tolist(), faults, strict=False))


def compute_true_postures(
    design: SupportDesign, supports: list[PlacedSupport], map_from_seam: np.ndarray
) -> list[TruePosture]:
    """Return the posture of each support in the map's frame, as `measure` defines it."""
    postures = []
    for number, support in enumerate(supports, 1):
        base = map_from_seam @ support.seam_from_base
        canopy = base @ support.joints.canopy
        shield = base @ support.joints.shield
        leg = canopy[:3, 3] - transform_points((design.leg_feet[0], 0, design.base_height), base)
        pitch, roll = np.degrees(np.arcsin(canopy[2, :2]))
        leg_angle, shield_angle = np.degrees(
            np.arccos([leg[2] / np.linalg.norm(leg), shield[2, 2]])
        )
        values = *canopy[:3, 3], support.height, pitch, roll, leg_angle, shield_angle
        postures.append(TruePosture._make([number, *map(float, values), support.fault]))
    return postures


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
    advance = np.array([support.advance for support in supports])
    # The conveyor bends forward over several pans, and is clear of every support that has moved.
    apart = np.abs(heads[:, 1] - heads[:, 1, None])
    conveyor_advance = (advance * np.clip(1.15 - apart / uniform(5, 12), 0, 1)).max(axis=1)
    headroom = float((heads[:, 2] - floor).min())
    head = supports[0].joints.canopy[0, 3]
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
        origins=np.column_stack([conveyor_advance, floor]),
        headroom=headroom,
        walkway=walkway,
        spill_plate=spill_plate,
        spill_height=spill_height,
        pan_edge=pan_edge,
        coal=coal,
        sensor=(x, z),
        ends=(heads[0, 1] - beyond[0], heads[-1, 1] + beyond[1]),
    )

"""Where each support of a simulated face stands, with its small errors and its faults."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointwright.geometry.transforms import transform_from_euler, transform_points
from pointwright.supports.simulation.design import JointPoses, SupportDesign, draw_gate_design
from pointwright.supports.simulation.options import FaceOptions, override
from pointwright.supports.simulation.plan import RowPlan, draw_plan

# Sound supports stay well under each default limit, and faulty ones are well over it.
# Straightness and spacing are in metres, and pitch and lean in degrees.
_SOUND_ERRORS = {"straightness": 0.02, "spacing": 0.025, "pitch": 4.0, "lean": 2.5}
_FAULT_RANGES = {
    "straightness": (0.1, 0.22),
    "spacing": (0.15, 0.26),
    "pitch": (9, 12),
    "lean": (6.5, 8),
    "skew": (7, 11),
    "contact": (0.23, 0.7),
}
_BOW_M = (0.15, 0.6)  # On 30 m of face. It grows with the root of the length.
_MAX_BOW_SLOPE_DEG = 4.5
_MAX_SOUND_SKEW_DEG = 2  # By which supports fail to turn with a bow.
_ADVANCING_DROP_M = 0.05  # Supports advance while they still brush the roof.
_STATE_FAULTS = {"lagging": "straightness", "ahead": "straightness", "missing": "missing"}


class PlacedSupport(NamedTuple):
    """The pose of one support on the face."""

    seam_from_base: np.ndarray
    joints: JointPoses
    height: float
    advance: float
    """The x of the run to which it belongs, or its own x if it is in mid-advance."""
    fault: str
    """The names of its faults, with spaces between them."""
    design: SupportDesign
    state: str = "set"
    """Or as in `RowPlan.states`."""
    bow: float = 0.0
    """The x by which the face's bow moves it."""
    heading: float = 0.0
    """The yaw in degrees that is square to the face here."""
    drop: float = 0.0
    """How far its canopy has been lowered from the roof."""
    set_back: float = 0.0
    """How far its type stands behind the line by design."""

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
    design: SupportDesign,
    options: FaceOptions,
    rng: np.random.Generator,
    situations: tuple[str, ...] = (),
) -> list[PlacedSupport]:
    """Draw the pose of each support, from right to left, with small errors and the faults.

    The row is centred on y = 0, and the heads of the rearmost run's legs are at x = 0.
    """
    count = override(options.supports, max(int(rng.integers(10, 21)), options.min_supports))
    pose_rng, fault_rng, bow_rng, gate_rng = rng.spawn(4)
    plan = draw_plan(count, situations, options, fault_rng)
    count = len(plan.advance)
    error_scale = pose_rng.uniform(0.3, 1)
    errors = {
        name: error_scale * pose_rng.uniform(-limit, limit, count)
        for name, limit in _SOUND_ERRORS.items()
    }
    positions = design.centre_distance * np.arange(count) + errors["spacing"]
    if "flat-roof" in situations:  # It leaves the canopies less play.
        errors["pitch"] /= 2
    if "pitched" in situations:
        errors["pitch"] = errors["pitch"] / 5 + bow_rng.uniform(9.5, 11) * bow_rng.choice([-1, 1])
    errors |= {"skew": np.zeros(count), "contact": np.zeros(count)}
    _plant_faults(plan, errors, positions, design.centre_distance, fault_rng)
    positions -= (positions[0] + positions[-1]) / 2

    def draw_wave(amplitude: float) -> np.ndarray:
        """Return a slow sine wave along the face, of up to this amplitude."""
        phase = positions / pose_rng.uniform(25, 70) + pose_rng.random()
        return pose_rng.uniform(0, amplitude) * np.sin(2 * np.pi * phase)

    floor = draw_wave(0.05)
    highest = design.height_range[1]
    heights = design.working_height + draw_wave(0.035 * highest)
    unevenness = error_scale * pose_rng.uniform(-0.15, 0.15, count) * design.side_plate
    tilts, yaws = error_scale * pose_rng.uniform(-1, 1, (2, count))
    if "flat-roof" in situations:  # Each canopy touches it with its tip or its tail.
        rises = np.outer(np.sin(np.radians(errors["pitch"])), (design.tail, design.tip)).max(axis=1)
        unevenness = np.minimum(unevenness / 5 + np.median(rises) - rises, 0.98 * highest - heights)
    heights += unevenness

    bow, headings = np.zeros((2, count))
    if "bow" in situations:
        bow, headings = _draw_bow(positions, bow_rng)
        unturned = bow_rng.integers(2) * headings.clip(-_MAX_SOUND_SKEW_DEG, _MAX_SOUND_SKEW_DEG)
        yaws += headings - unturned
    gate = draw_gate_design(design, options, gate_rng) if "gate-ends" in situations else design
    set_back = (gate.tip - design.tip) * gate_rng.uniform(0.9, 1.2)
    offsets = {"lagging": -plan.web, "ahead": plan.web, "gate": -set_back}

    supports = []
    for row in range(count):
        state = plan.states.get(row, "set")
        own = gate if state == "gate" else design
        pitch = errors["pitch"][row] - tilts[row]
        least = own.find_least_height(pitch) if situations else 0.0
        height = max(heights[row], least)
        # A leg is never shorter than its barrel.
        travel = min(height - least, 0.33 * (height - own.thickness - own.base_height))
        drop = min(errors["contact"][row], travel)
        joints = own.pose_joints(height - drop, pitch)
        yaw = yaws[row] + errors["skew"][row]
        base = transform_from_euler(yaw=yaw, pitch=tilts[row], roll=errors["lean"][row])
        # The limits are judged at the legs' heads, so the errors are applied there.
        head = transform_points(joints.canopy[:3, 3], base)
        x = plan.advance[row] + errors["straightness"][row] + bow[row] + offsets.get(state, 0)
        base[:3, 3] = x - head[0], positions[row] - head[1], floor[row]
        faults = {plan.faults.get(row, ""), _STATE_FAULTS.get(state, "")}
        if "pitched" in situations and state != "missing":
            faults.add("pitch")
        names = " ".join(sorted(faults)).strip()
        place = state, bow[row], headings[row], drop, float(set_back) * (state == "gate")
        supports.append(
            PlacedSupport(base, joints, height - drop, plan.advance[row], names, own, *place)
        )
    return supports


def _plant_faults(
    plan: RowPlan,
    errors: dict[str, np.ndarray],
    positions: np.ndarray,
    centre_distance: float,
    rng: np.random.Generator,
) -> None:
    """Change the (S,) errors of each check, and the (S,) positions, to those of the plan."""
    for row, fault in plan.faults.items():
        size = rng.uniform(*_FAULT_RANGES[fault])
        if fault == "spacing":
            positions[row:] += centre_distance + size - (positions[row] - positions[row - 1])
            continue
        errors[fault][row] = size if fault == "contact" else size * rng.choice([-1, 1])
        if fault == "lean":  # It pushes its neighbours part of the way.
            pushed = [side for side in (row - 1, row + 1) if plan.faults.get(side) != fault]
            errors[fault][pushed] = np.sign(errors[fault][row]) * _SOUND_ERRORS[fault]
    for row, state in plan.states.items():
        if state == "advancing":
            errors["contact"][row] = rng.uniform(0, _ADVANCING_DROP_M)


def _draw_bow(positions: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the x of a smooth bow at the (S,) y, and the yaw in degrees that is square to it.

    It is an arc whose crown may lie off the middle. On a long face it may also wave.
    """
    if len(positions) < 3:
        return np.zeros(len(positions)), np.zeros(len(positions))
    length = np.ptp(positions)
    share = (positions - positions[0]) / length
    arc = np.sin(np.pi * share) if rng.random() < 0.5 else 4 * share * (1 - share)
    waves = rng.uniform(-1, 1, 2) * np.minimum(length / np.array([100, 300]), (0.6, 0.3))
    shape = arc + waves @ np.sin(np.pi * np.outer((2, 3), share))
    size = rng.uniform(*_BOW_M) * max(np.sqrt(length / 30), 1)
    slopes = np.gradient(shape, positions, edge_order=2)
    size = min(size, np.radians(_MAX_BOW_SLOPE_DEG) / np.abs(slopes).max()) * rng.choice([-1, 1])
    return size * shape, -np.degrees(np.arctan(size * slopes))


def compute_true_postures(
    supports: Sequence[PlacedSupport], map_from_seam: np.ndarray
) -> list[TruePosture]:
    """Return the posture of each support in the map's frame, as `measure` defines it.

    The values of a missing support are NaN.
    """
    postures = []
    for number, support in enumerate(supports, 1):
        design = support.design
        base = map_from_seam @ support.seam_from_base
        canopy = base @ support.joints.canopy
        shield = base @ support.joints.shield
        leg = canopy[:3, 3] - transform_points((design.leg_feet[0], 0, design.base_height), base)
        pitch, roll = np.degrees(np.arcsin(canopy[2, :2]))
        leg_angle, shield_angle = np.degrees(
            np.arccos([leg[2] / np.linalg.norm(leg), shield[2, 2]])
        )
        values = *canopy[:3, 3], support.height, pitch, roll, leg_angle, shield_angle
        if support.state == "missing":
            values = (math.nan,) * len(values)
        postures.append(TruePosture._make([number, *map(float, values), support.fault]))
    return postures

"""Where each support of a face stands, with the faults planted, and its true posture."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.registration import transformed
from pointwright.simulate.solids import placement
from pointwright.supports.scene.design import Design, Stance
from pointwright.supports.scene.options import (
    FAULTS,
    FEWEST_STEPPED,
    FaceOptions,
    given,
    room_for_faults,
)

# Sound supports stay well under each default limit, and faulty ones are well over it.
_SOUND = {"straightness": 0.02, "spacing": 0.025, "pitch": 4.0, "lean": 2.5}
_FAULTY = {"straightness": (0.1, 0.22), "spacing": (0.15, 0.26), "pitch": (9, 12), "lean": (6.5, 8)}


class Standing(NamedTuple):
    """One support in its place."""

    seam_from_base: np.ndarray
    stance: Stance
    height: float
    advance: float
    """The x of the line to which it belongs."""
    fault: str

    @property
    def seam_from_canopy(self) -> np.ndarray:
        return self.seam_from_base @ self.stance.canopy


class Posture(NamedTuple):
    """A row of truth.csv."""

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


def draw_line(design: Design, options: FaceOptions, rng: np.random.Generator) -> list[Standing]:
    """The supports from right to left, centred on y = 0, with the rear line's legs at x = 0."""
    count = given(options.supports, max(int(rng.integers(10, 21)), options.fewest_supports))
    own, plan = rng.spawn(2)
    advance, faults = _draw_plan(count, options, plan)
    unrest = own.uniform(0.3, 1)
    errors = {name: unrest * own.uniform(-most, most, count) for name, most in _SOUND.items()}
    places = design.centre_distance * np.arange(count) + errors["spacing"]
    for row, fault in faults.items():
        size = plan.uniform(*_FAULTY[fault])
        if fault == "spacing":
            places[row:] += design.centre_distance + size - (places[row] - places[row - 1])
            continue
        errors[fault][row] = size * plan.choice([-1, 1])
        if fault == "lean":  # It pushes its neighbours part of the way.
            errors[fault][[row - 1, row + 1]] = np.sign(errors[fault][row]) * _SOUND[fault]
    places -= (places[0] + places[-1]) / 2

    def wave(amplitude: float) -> np.ndarray:
        turns = places / own.uniform(25, 70) + own.random()
        return own.uniform(0, amplitude) * np.sin(2 * np.pi * turns)

    floor, highest = wave(0.05), design.height_range[1]
    heights = design.working_height + wave(0.035 * highest)
    heights += unrest * own.uniform(-0.15, 0.15, count) * design.side_plate
    tilts, yaws = unrest * own.uniform(-1, 1, (2, count))
    line = []
    for row in range(count):
        stance = design.stance(heights[row], errors["pitch"][row] - tilts[row])
        base = placement(yaw=yaws[row], pitch=tilts[row], roll=errors["lean"][row])
        # The limits are judged at the legs' heads, so it is those that are put in place.
        head = transformed(stance.canopy[:3, 3], base)
        x = advance[row] + errors["straightness"][row]
        base[:3, 3] = x - head[0], places[row] - head[1], floor[row]
        line.append(Standing(base, stance, heights[row], advance[row], faults.get(row, "")))
    return line


def _draw_plan(
    count: int, options: FaceOptions, rng: np.random.Generator
) -> tuple[np.ndarray, dict[int, str]]:
    """Each support's line, and the fault of some rows."""
    fits = count >= FEWEST_STEPPED and len(options.faults or ()) <= room_for_faults(count, True)
    stepped = given(options.stepped, rng.random() < 0.4 and fits)
    step, first, side = rng.uniform(0.6, 0.9), rng.integers(3, max(count - 2, 4)), rng.integers(2)
    advance = step * stepped * ((np.arange(count) >= first) == side)
    rows = [row for row in range(1, count - 1, 2) if advance[row - 1] == advance[row + 1]]
    drawn = rng.choice(FAULTS, min(int(rng.integers(count // 5 + 2)), len(rows), 8)).tolist()
    faults = given(options.faults, drawn)
    return advance, dict(zip(rng.permutation(rows).tolist(), faults, strict=False))


def true_postures(design: Design, line: list[Standing], map_from_seam: np.ndarray) -> list[Posture]:
    postures = []
    for number, standing in enumerate(line, 1):
        base = map_from_seam @ standing.seam_from_base
        canopy, shield = base @ standing.stance.canopy, base @ standing.stance.shield
        leg = canopy[:3, 3] - transformed((design.leg_feet[0], 0, design.base_height), base)
        pitch, roll = np.degrees(np.arcsin(canopy[2, :2]))
        leg_angle, shield_angle = np.degrees(
            np.arccos([leg[2] / np.linalg.norm(leg), shield[2, 2]])
        )
        figures = *canopy[:3, 3], standing.height, pitch, roll, leg_angle, shield_angle
        postures.append(Posture._make([number, *map(float, figures), standing.fault]))
    return postures

"""The meshes of the rigid parts of a support, each in its own frame (see `JointPoses`).

Each function draws the details of its part, such as ribs and sockets, at random.
"""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.mesh import (
    Interval,
    Mesh,
    box,
    centred_box,
    extrude_profile,
    join_meshes,
    tube,
)
from pointwright.geometry.transforms import transform_from_euler
from pointwright.supports.simulation.design import SupportDesign
from pointwright.supports.simulation.materials import CANOPY, SHIELD, STEEL
from pointwright.supports.simulation.options import keep_with_chance


class CanopyPart(NamedTuple):
    """The mesh of a canopy, and the profile of its underside."""

    mesh: Mesh
    stations: np.ndarray
    """(S,) rising x."""
    underside: np.ndarray
    """(S,) z at the stations."""

    def point_below(self, x: float, y: float = 0.0, drop: float = 0.0) -> np.ndarray:
        """Return the point that lies `drop` below the underside at this x and y."""
        return np.array([x, y, np.interp(x, self.stations, self.underside) - drop])


def _mirror_interval(offset: float, width: float) -> list[Interval]:
    """Return the y intervals of two parts of this width, centred `offset` to each side."""
    return [(side * offset - width / 2, side * offset + width / 2) for side in (-1, 1)]


def _draw_ribs(width: float, rng: np.random.Generator) -> list[Interval]:
    """Return the y intervals of evenly spaced ribs under a plate of this width."""
    thickness = rng.uniform(0.025, 0.12)
    positions = np.linspace(-1, 1, rng.integers(2, 7)) * width * rng.uniform(0.25, 0.45)
    return [(y - thickness / 2, y + thickness / 2) for y in positions]


def build_canopy(design: SupportDesign, rng: np.random.Generator) -> CanopyPart:
    """Return a canopy that is flat around the legs and thins towards a tip that curves up."""
    uniform = rng.uniform
    thickness = design.thickness
    tip = design.tip
    half = design.width / 2
    knee = tip * uniform(0.25, 0.75)
    x = np.array([design.tail, knee, knee + 0.03, *np.linspace(knee + 0.1, tip, 6)])
    thinning = thickness * (uniform(0.35, 0.8) if rng.random() < 0.8 else 0.0)
    # Some canopies carry a thinner front beam, which begins with a ledge.
    ledge = np.where(x > knee, keep_with_chance(uniform(0.3, 1), 0.25, rng), 0)
    tip_rise = uniform(0.03, 0.05)
    curve_length = min(uniform(0.6, 1.5), tip - knee)
    curve = tip_rise * np.clip(1 - (tip - x) / curve_length, 0, 1) ** 2
    low = thinning * np.maximum(ledge, np.clip((x - knee) / (tip - knee), 0, 1)) + curve
    high = thickness + curve
    parts = [extrude_profile(x, low, high, (-half, half))]

    end = tip * uniform(0.3, 1)
    plate_x = np.append(x[x < end], end)
    plate_low = np.full(len(plate_x), thickness - design.side_plate)
    if rng.random() < 0.6:  # The side plates rise with the underside.
        plate_low += np.interp(plate_x, x, low)
    plates = _mirror_interval(half, uniform(0.02, 0.05))[: 1 if rng.random() < 0.15 else 2]
    parts += [extrude_profile(plate_x, plate_low, thickness, y) for y in plates]
    if rng.random() < design.detail:  # Ribs along the canopy.
        first = rng.choice([0, 1, 1])
        depth = uniform(0.03, 0.14)
        parts += [
            extrude_profile(x[first:], low[first:] - depth, high[first:], y)
            for y in _draw_ribs(2 * half, rng)
        ]
    if rng.random() < 0.6 * design.detail:  # Ribs across it.
        width = uniform(0.03, 0.15)
        depth = uniform(0.03, 0.1)
        for at in np.linspace(uniform(design.tail, knee), tip - 0.2, rng.integers(2, 7)):
            z = np.interp(at, x, low)
            parts.append(box((at, at + width), (-half, half), (z - depth, z + 0.02)))
    if rng.random() < design.detail:  # Sockets for the heads of the legs.
        across = design.leg_diameter * uniform(0.95, 1.4)
        depth = uniform(0.04, 0.2)
        is_round = rng.random() < 0.4
        for head in design.leg_heads:
            for y in (-design.leg_spacing / 2, design.leg_spacing / 2):
                at = head - design.leg_heads[0]
                parts.append(
                    tube([(at, y, -depth), (at, y, 0.02)], across / 2, 16)
                    if is_round
                    else centred_box((at, y, 0), (across * 1.15, across, 2 * depth))
                )
    if rng.random() < 0.5 * design.detail:  # The lugs of the hinge.
        lugs = design.tail + np.array([0, 0.2, 0.5])
        depth = np.array([0.3, 1, 0]) * uniform(0.08, 0.25)
        parts += [
            extrude_profile(lugs, -depth, 0.02, y)
            for y in _mirror_interval(half * uniform(0.3, 0.8), uniform(0.06, 0.2))
        ]
    return CanopyPart(join_meshes(parts, CANOPY), x, low)


def build_guard_plate(length: float, width: float, detail: float, rng: np.random.Generator) -> Mesh:
    """Return one leaf of a face guard, which reaches along +x from its hinge."""
    thickness = rng.uniform(0.03, 0.14)
    bend = keep_with_chance(rng.uniform(0, 0.12), 0.3, rng)
    x = np.array([0, 0.7, 1]) * length
    z = np.array([0, 0, -bend])
    parts = [extrude_profile(x, z - thickness / 2, z + thickness / 2, (-width / 2, width / 2))]
    if rng.random() < detail:
        depth = np.array([1, 0.7, 0.2]) * rng.uniform(0.04, 0.14)
        parts += [
            extrude_profile(x, z - thickness / 2 - depth, z, y) for y in _draw_ribs(width, rng)
        ]
    return join_meshes(parts, CANOPY)


class ShieldPart(NamedTuple):
    """The mesh of a shield, and where its faces lie."""

    mesh: Mesh
    inside: float
    """The z of the plate that faces the legs."""
    outside: float
    """The z of the plate that faces the goaf."""
    heel: float
    """The x of its lower end."""


def build_shield(design: SupportDesign, rng: np.random.Generator) -> ShieldPart:
    """Return a shield: a thick plate that may have side plates and ribs."""
    uniform = rng.uniform
    half = design.width / 2 - rng.uniform(0, 0.05)
    thickness = uniform(0.1, 0.48) * design.size_factor
    outside = min(thickness * uniform(0.3, 1), design.thickness * 0.6)
    inside = outside - thickness
    ends = (-uniform(0.05, 0.45), design.linkage.shield + uniform(-0.1, 0.08))
    parts = [box(ends, (-half, half), (inside, outside))]
    if rng.random() < 0.4 + 0.6 * design.detail:  # Side plates.
        z = inside - uniform(0.02, 0.3), outside
        reach = ends[0] + uniform(0, 0.3), ends[1] - uniform(0, 0.3)
        parts += [box(reach, y, z) for y in _mirror_interval(design.width / 2, uniform(0.02, 0.05))]
    if rng.random() < design.detail:  # Ribs along the shield.
        z = inside - uniform(0.04, 0.2), inside
        parts += [box((ends[0], ends[1] - 0.1), y, z) for y in _draw_ribs(2 * half, rng)]
    if rng.random() < 0.6 * design.detail:  # Ribs across it.
        width = uniform(0.03, 0.2)
        z = (inside - uniform(0.03, 0.14), inside)
        positions = np.linspace(uniform(0, 0.8), ends[1] - uniform(0.3, 0.7), rng.integers(2, 6))
        parts += [box((at, at + width), (-half, half), z) for at in positions]
    return ShieldPart(join_meshes(parts, SHIELD), inside, outside, ends[0])


def build_link(length: float, design: SupportDesign, rng: np.random.Generator) -> Mesh:
    """Return one wide link or two narrow ones, which reach along +x from the base's pin."""
    uniform = rng.uniform
    along = np.array([-0.06, 0.05, 0.3, 0.5, 0.7, 0.95, 1.03])
    arch = np.sin(np.pi * along.clip(0, 1))
    end_depth = uniform(0.06, 0.17) * design.size_factor
    depth = end_depth * (1 + arch * keep_with_chance(uniform(-0.3, 0.7), design.detail, rng))
    bow = arch * keep_with_chance(uniform(-0.15, 0.15), 0.3, rng)
    spans = _mirror_interval(design.width * uniform(0.18, 0.34), uniform(0.08, 0.38))
    if rng.random() < 0.3:
        spans = [(spans[0][0], spans[1][1])]
    return join_meshes(
        [extrude_profile(along * length, bow - depth, bow + depth, y) for y in spans], STEEL
    )


def build_base(design: SupportDesign, rng: np.random.Generator) -> Mesh:
    """Return a base: two skids, with the brackets, sockets and rams that it may have."""
    uniform = rng.uniform
    top = design.base_height
    toe = design.toe
    half = design.width / 2 * uniform(0.82, 0.98)
    heel = -uniform(0.15, 0.5)
    channel = keep_with_chance(uniform(0.1, 0.25), 0.7, rng)
    x = [heel, design.leg_feet[0] + design.leg_diameter / 2, toe]
    heights = [top, top, top * min(uniform(0.3, 1.3), 1)]
    parts = [
        extrude_profile(x, 0, heights, y)
        for y in _mirror_interval((half + channel) / 2, half - channel)
    ]
    pin_x, pin_z = design.linkage.front_base
    if rng.random() < 0.8:  # Brackets for the front link.
        peak = max(design.pin_height + pin_z + uniform(0, 0.2), top)
        x = [uniform(heel, pin_x - 0.25), pin_x - 0.15, pin_x + 0.15, pin_x + uniform(0.25, 0.8)]
        cheeks = _mirror_interval(half * uniform(0.45, 0.8), uniform(0.06, 0.4))
        parts += [extrude_profile(x, 0.1, [top, peak, peak, top], y) for y in cheeks]
    if rng.random() < 0.6 * design.detail:  # Sockets for the feet of the legs.
        z = (0, top + uniform(0.04, 0.25))
        across = design.leg_diameter * uniform(1.1, 1.35)
        for foot in design.leg_feet:
            x_span = foot - across / 2, foot + across / 2
            parts += [box(x_span, y, z) for y in _mirror_interval(design.leg_spacing / 2, across)]
    if rng.random() < design.detail:  # A bridge between the two skids.
        at = uniform(design.leg_feet[0], toe)
        parts.append(
            box((at - uniform(0.1, 0.4), at), (-half / 2, half / 2), (0.1, top + uniform(0, 0.25)))
        )
    if rng.random() < 0.5 * design.detail:  # The ram that lifts the base.
        seat = transform_from_euler(
            (design.leg_feet[0] + uniform(0.25, 0.55), 0, 0.1), pitch=uniform(-10, 15)
        )
        parts.append(
            tube([(0, 0, 0), (0, 0, top + uniform(0.15, 0.7))], uniform(0.06, 0.12), 12).transform(
                seat
            )
        )
    if rng.random() < 0.85:  # The relay bar, which pushes the conveyor.
        width = uniform(0.07, 0.17)
        parts.append(
            box((0.5, toe + uniform(0.5, 1.3)), (-width, width), (0.04, uniform(0.15, 0.3)))
        )
    if rng.random() < 0.3 * design.detail:  # A plate to walk on.
        parts.append(
            box(
                (toe - uniform(0.1, 0.3), toe + uniform(0.1, 0.5)), (-half, half), (top, top + 0.04)
            )
        )
    return join_meshes(parts, STEEL)

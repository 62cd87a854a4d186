"""The rigid parts of a support, each in its own frame (see `Stance`)."""

from typing import NamedTuple

import numpy as np

from pointwright.simulate.solids import Mesh, Span, block, box, join, placement, slab, tube
from pointwright.supports.scene.design import Design
from pointwright.supports.scene.surfaces import CANOPY, SHIELD, STEEL


class Canopy(NamedTuple):
    mesh: Mesh
    stations: np.ndarray
    """(S,) rising x."""
    underside: np.ndarray
    """(S,) z at the stations."""

    def under(self, x: float, y: float = 0.0, drop: float = 0.0) -> np.ndarray:
        """The point that far below the underside."""
        return np.array([x, y, np.interp(x, self.stations, self.underside) - drop])


def pair(offset: float, width: float) -> list[Span]:
    """The y of two parts of this width, whose middles are `offset` to either side."""
    return [(side * offset - width / 2, side * offset + width / 2) for side in (-1, 1)]


def _ribs(width: float, rng: np.random.Generator) -> list[Span]:
    thickness = rng.uniform(0.025, 0.12)
    places = np.linspace(-1, 1, rng.integers(2, 7)) * width * rng.uniform(0.25, 0.45)
    return [(y - thickness / 2, y + thickness / 2) for y in places]


def canopy(design: Design, rng: np.random.Generator) -> Canopy:
    """Flat around the legs, then thinning towards a tip that curves up."""
    u, thick, tip, half = rng.uniform, design.thickness, design.tip, design.width / 2
    knee = tip * u(0.25, 0.75)
    x = np.array([design.tail, knee, knee + 0.03, *np.linspace(knee + 0.1, tip, 6)])
    thinning = thick * (u(0.35, 0.8) if rng.random() < 0.8 else 0.0)
    # Some canopies carry a thinner front beam, which begins with a ledge.
    ledge = u(0.3, 1) * (rng.random() < 0.25) * (x > knee)
    curve = u(0.03, 0.05) * np.clip(1 - (tip - x) / min(u(0.6, 1.5), tip - knee), 0, 1) ** 2
    low = thinning * np.maximum(ledge, np.clip((x - knee) / (tip - knee), 0, 1)) + curve
    high = thick + curve
    parts = [slab(x, low, high, (-half, half))]

    end = tip * u(0.3, 1)
    plate_x = np.append(x[x < end], end)
    follows = rng.random() < 0.6
    plate_low = thick - design.side_plate + follows * np.interp(plate_x, x, low)
    plates = pair(half, u(0.02, 0.05))[: 1 if rng.random() < 0.15 else 2]
    parts += [slab(plate_x, plate_low, thick, y) for y in plates]
    if rng.random() < design.detail:
        first, depth = rng.choice([0, 1, 1]), u(0.03, 0.14)
        parts += [
            slab(x[first:], low[first:] - depth, high[first:], y) for y in _ribs(2 * half, rng)
        ]
    if rng.random() < 0.6 * design.detail:
        width, depth = u(0.03, 0.15), u(0.03, 0.1)
        for at in np.linspace(u(design.tail, knee), tip - 0.2, rng.integers(2, 7)):
            z = np.interp(at, x, low)
            parts.append(box((at, at + width), (-half, half), (z - depth, z + 0.02)))
    if rng.random() < design.detail:
        across, depth, is_round = (
            design.leg_diameter * u(0.95, 1.4),
            u(0.04, 0.2),
            rng.random() < 0.4,
        )
        for head in design.leg_heads:
            for y in (-design.leg_spacing / 2, design.leg_spacing / 2):
                at = head - design.leg_heads[0]
                parts.append(
                    tube([(at, y, -depth), (at, y, 0.02)], across / 2, 16)
                    if is_round
                    else block((at, y, 0), (across * 1.15, across, 2 * depth))
                )
    if rng.random() < 0.5 * design.detail:
        lugs = design.tail + np.array([0, 0.2, 0.5])
        depth = np.array([0.3, 1, 0]) * u(0.08, 0.25)
        parts += [slab(lugs, -depth, 0.02, y) for y in pair(half * u(0.3, 0.8), u(0.06, 0.2))]
    return Canopy(join(parts, CANOPY), x, low)


def guard_plate(length: float, width: float, detail: float, rng: np.random.Generator) -> Mesh:
    """One leaf of a face guard, reaching along +x from its hinge."""
    thick, bend = rng.uniform(0.03, 0.14), rng.uniform(0, 0.12) * (rng.random() < 0.3)
    x, z = np.array([0, 0.7, 1]) * length, np.array([0, 0, -bend])
    parts = [slab(x, z - thick / 2, z + thick / 2, (-width / 2, width / 2))]
    if rng.random() < detail:
        depth = np.array([1, 0.7, 0.2]) * rng.uniform(0.04, 0.14)
        parts += [slab(x, z - thick / 2 - depth, z, y) for y in _ribs(width, rng)]
    return join(parts, CANOPY)


class Shield(NamedTuple):
    mesh: Mesh
    inside: float
    """The z of the plate that faces the legs."""
    outside: float
    heel: float
    """The x of its lower end."""


def shield(design: Design, rng: np.random.Generator) -> Shield:
    u, half = rng.uniform, design.width / 2 - rng.uniform(0, 0.05)
    thick = u(0.1, 0.48) * design.bulk
    outside = min(thick * u(0.3, 1), design.thickness * 0.6)
    inside, ends = outside - thick, (-u(0.05, 0.45), design.linkage.shield + u(-0.1, 0.08))
    parts = [box(ends, (-half, half), (inside, outside))]
    if rng.random() < 0.4 + 0.6 * design.detail:
        z = inside - u(0.02, 0.3), outside
        reach = ends[0] + u(0, 0.3), ends[1] - u(0, 0.3)
        parts += [box(reach, y, z) for y in pair(design.width / 2, u(0.02, 0.05))]
    if rng.random() < design.detail:
        z = inside - u(0.04, 0.2), inside
        parts += [box((ends[0], ends[1] - 0.1), y, z) for y in _ribs(2 * half, rng)]
    if rng.random() < 0.6 * design.detail:
        width, z = u(0.03, 0.2), (inside - u(0.03, 0.14), inside)
        places = np.linspace(u(0, 0.8), ends[1] - u(0.3, 0.7), rng.integers(2, 6))
        parts += [box((at, at + width), (-half, half), z) for at in places]
    return Shield(join(parts, SHIELD), inside, outside, ends[0])


def link(length: float, design: Design, rng: np.random.Generator) -> Mesh:
    """One wide link or a pair, reaching along +x from the base's pin."""
    u = rng.uniform
    along = np.array([-0.06, 0.05, 0.3, 0.5, 0.7, 0.95, 1.03])
    arch = np.sin(np.pi * along.clip(0, 1))
    depth = u(0.06, 0.17) * design.bulk * (1 + arch * u(-0.3, 0.7) * (rng.random() < design.detail))
    bow = arch * u(-0.15, 0.15) * (rng.random() < 0.3)
    spans = pair(design.width * u(0.18, 0.34), u(0.08, 0.38))
    if rng.random() < 0.3:
        spans = [(spans[0][0], spans[1][1])]
    return join([slab(along * length, bow - depth, bow + depth, y) for y in spans], STEEL)


def base(design: Design, rng: np.random.Generator) -> Mesh:
    u, top, toe = rng.uniform, design.base_height, design.toe
    half, heel = design.width / 2 * u(0.82, 0.98), -u(0.15, 0.5)
    channel = u(0.1, 0.25) * (rng.random() < 0.7)
    x = [heel, design.leg_feet[0] + design.leg_diameter / 2, toe]
    heights = [top, top, top * min(u(0.3, 1.3), 1)]
    parts = [slab(x, 0, heights, y) for y in pair((half + channel) / 2, half - channel)]
    pin_x, pin_z = design.linkage.front_base
    if rng.random() < 0.8:
        peak = max(design.pin_height + pin_z + u(0, 0.2), top)
        x = [u(heel, pin_x - 0.25), pin_x - 0.15, pin_x + 0.15, pin_x + u(0.25, 0.8)]
        cheeks = pair(half * u(0.45, 0.8), u(0.06, 0.4))
        parts += [slab(x, 0.1, [top, peak, peak, top], y) for y in cheeks]
    if rng.random() < 0.6 * design.detail:
        z, across = (0, top + u(0.04, 0.25)), design.leg_diameter * u(1.1, 1.35)
        for foot in design.leg_feet:
            x_span = foot - across / 2, foot + across / 2
            parts += [box(x_span, y, z) for y in pair(design.leg_spacing / 2, across)]
    if rng.random() < design.detail:  # A bridge between the two skids.
        at = u(design.leg_feet[0], toe)
        parts.append(box((at - u(0.1, 0.4), at), (-half / 2, half / 2), (0.1, top + u(0, 0.25))))
    if rng.random() < 0.5 * design.detail:  # The ram that lifts the base.
        seat = placement((design.leg_feet[0] + u(0.25, 0.55), 0, 0.1), pitch=u(-10, 15))
        parts.append(tube([(0, 0, 0), (0, 0, top + u(0.15, 0.7))], u(0.06, 0.12), 12).moved(seat))
    if rng.random() < 0.85:  # The relay bar, which pushes the conveyor.
        width = u(0.07, 0.17)
        parts.append(box((0.5, toe + u(0.5, 1.3)), (-width, width), (0.04, u(0.15, 0.3))))
    if rng.random() < 0.3 * design.detail:  # A plate to walk on.
        parts.append(box((toe - u(0.1, 0.3), toe + u(0.1, 0.5)), (-half, half), (top, top + 0.04)))
    return join(parts, STEEL)

"""What is bolted to or hung from a support: valves, controls, lamps, signs and hoses."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pointwright.geometry.registration import transformed
from pointwright.simulate.solids import Mesh, block, join, tube
from pointwright.supports.scene.design import Design, Stance
from pointwright.supports.scene.steelwork import Canopy
from pointwright.supports.scene.surfaces import REFLECTOR, RUBBER, STEEL

_ALONG_A_HOSE = np.linspace(0, 1, 9)[:, None]


class Leg(NamedTuple):
    """The axis of a leg, from the base's top to the canopy's underside."""

    foot: np.ndarray
    head: np.ndarray

    @property
    def length(self) -> float:
        return float(np.linalg.norm(self.head - self.foot))

    def at(self, metres: float) -> np.ndarray:
        return self.foot + metres / self.length * (self.head - self.foot)


def hose(start: np.ndarray, end: np.ndarray, sag: np.ndarray, radius: float) -> Mesh:
    """A parabola whose middle lies by the (3,) `sag` off the straight line."""
    t = _ALONG_A_HOSE
    return tube((1 - t) * start + t * end + 4 * t * (1 - t) * sag, radius, 5)


def fittings(
    design: Design,
    canopy: Canopy,
    stance: Stance,
    legs: list[Leg],
    maker: np.random.Generator,
    rng: np.random.Generator,
) -> Mesh:
    """In the base's frame. `maker` draws alike for each support of a design, and `rng` does not."""
    u, radius = maker.uniform, design.leg_diameter / 2
    parts, ports = [], []

    # The control block hangs ahead of the legs, or between them, or stands on the base.
    size, drop = u([0.12, 0.2, 0.15], [0.35, 0.55, 0.5]), u(0, 0.22) * design.working_height
    mount = transformed(
        canopy.under(u(-0.5, 0.9), u(-0.3, 0.3) * (maker.random() < 0.6)), stance.canopy
    )
    control = mount - (0, 0, drop + size[2] / 2)
    if maker.random() < 0.25:
        mount = (legs[0].foot + legs[1].foot) / 2 + (u(-0.6, 0.4), 0, 0)
        control = mount + np.array([0, 0, drop + size[2] / 2])
    stem = u(0.02, 0.05)
    if maker.random() < 0.15 + design.detail:
        parts += [block(control, size), tube([mount, control], stem, 4)]

    bearing, size = u(-np.pi, np.pi) * u(0.2, 1), u([0.07, 0.07, 0.1], [0.18, 0.2, 0.35])
    up = u(0.1, 0.35)
    has_valve, has_pipe = maker.random() < design.detail, maker.random() < 0.4 * design.detail
    for leg in legs:
        out = np.array([np.cos(bearing), np.sin(bearing) * np.sign(leg.foot[1]), 0])
        ports.append(leg.at(up * leg.length) + (radius + size[0] / 3) * out)
        if has_valve:
            parts.append(block(ports[-1], size))
        if has_pipe:
            ends = [leg.at(share * leg.length) + (radius + 0.025) * out for share in (0.03, 0.4)]
            parts.append(tube(ends, 0.016, 5))

    parts += [part.moved(stance.canopy) for part in _under_canopy(design, canopy, maker, rng)]
    ports += [
        transformed(canopy.under(x, y), stance.canopy)
        for x, y in u((-0.7, -0.6), (1.8, 0.6), (3, 2))
    ]
    ports.append(transformed((design.linkage.shield * 0.7, u(-0.4, 0.4), -0.2), stance.shield))
    parts.append(join(_hoses(design, control, ports, maker, rng), RUBBER))
    return join(parts, STEEL)


def _under_canopy(
    design: Design, canopy: Canopy, maker: np.random.Generator, rng: np.random.Generator
) -> Iterator[Mesh]:
    """Lamps, sprays, boxes and a number plate, each on all supports or on some."""
    u = maker.uniform
    for kind in ("lamp", "box", "sign", "box", "pipe"):
        top = canopy.under(u(0.3, 0.7 * design.tip), u(-0.35, 0.35) * design.width)
        size, drop = u(0.08, 0.35, 3), u(0, 0.25) * (maker.random() < 0.6)
        centre = top - (0, 0, drop + size[2] / 2)
        fitted, share = maker.random() < 0.65 * design.detail, min(u(0.2, 1.6), 1)
        reach = np.eye(3)[maker.integers(2)] * u(0.15, 0.4)
        if not fitted or rng.random() > share:
            continue
        yield tube([top, centre], 0.015, 4)
        if kind == "lamp":
            yield tube([centre - reach, centre + reach], 0.03 + size[0] / 7)
        elif kind == "box":
            yield block(centre, size)
        elif kind == "sign":
            yield join([block(centre, np.where(reach, 0.01, size + 0.05))], REFLECTOR)
        else:
            ends = [canopy.under(x, top[1], 0.05) for x in (0.3, 0.85 * design.tip)]
            yield tube(ends, 0.015 + size[0] / 15, 6)


def _hoses(
    design: Design,
    control: np.ndarray,
    ports: list[np.ndarray],
    maker: np.random.Generator,
    rng: np.random.Generator,
) -> Iterator[Mesh]:
    """From the control block to what it feeds, and in bundles on to the next support."""
    u, height = maker.uniform, design.working_height
    radius, slack = u(0.009, 0.024), u(0.03, 0.16) * height
    for _ in range(int(u(0, 16) * design.detail + 0.4)):
        port = ports[maker.integers(len(ports))] + rng.normal(0, 0.03, 3)
        sag = rng.normal(0, 0.09, 3) - (0, 0, slack * rng.uniform(0.3, 1.4))
        yield hose(control + rng.normal(0, 0.05, 3), port, sag, radius)

    onward = np.array([0, design.centre_distance, 0])
    behind = design.leg_feet[-1] - design.leg_diameter / 2 - u(0, 0.35)
    ahead = design.leg_feet[0] + design.leg_diameter / 2 + u(0.1, 0.5)
    starts = control, *((x, 0, design.base_height + u(0.1, 0.3) * height) for x in (behind, ahead))
    for start, chance in zip(starts, (0.8, 0.8, 0.25), strict=True):
        count, radius, slack = maker.integers(1, 6), u(0.012, 0.035), u(0.05, 0.45)
        spread = u(-0.1, 0.1, (count, 3)) * (0.5, 0, 1.5)
        for offset in spread if maker.random() < chance * design.detail else ():
            sag = rng.normal(0, 0.03, 3) - (0, 0, slack * rng.uniform(0.6, 1.4))
            yield hose(start + offset, start + offset + onward, sag, radius)

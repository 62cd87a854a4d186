"""The mesh of a whole support: the posed steelwork, with legs, rams, face guard and fittings.

Two random generators are used. `design_rng` starts from the same seed for each support, so its
draws are the same on all supports of a design. `rng` draws what differs between them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pointwright.geometry.mesh import Mesh, centred_box, join_meshes, tube
from pointwright.geometry.transforms import transform_from_euler, transform_points
from pointwright.supports.simulation import steelwork
from pointwright.supports.simulation.design import JointPoses, SupportDesign
from pointwright.supports.simulation.materials import LEG, REFLECTOR, RUBBER, STEEL
from pointwright.supports.simulation.options import keep_with_chance
from pointwright.supports.simulation.steelwork import CanopyPart

_LEG_SIDES = 32
_HOSE_STEPS = np.linspace(0, 1, 9)[:, None]


class LegAxis(NamedTuple):
    """The axis of a leg, from the base's top to the canopy's underside."""

    foot: np.ndarray
    head: np.ndarray

    @property
    def length(self) -> float:
        return float(np.linalg.norm(self.head - self.foot))

    def point_at(self, metres: float) -> np.ndarray:
        """Return the point of the axis at this distance from the foot."""
        return self.foot + metres / self.length * (self.head - self.foot)


class SupportBuilder:
    """Builds the supports of one design, from rigid parts that it draws once."""

    def __init__(self, design: SupportDesign, rng: np.random.Generator) -> None:
        self.design = design
        self._seed = rng.integers(2**62)
        self.canopy = steelwork.build_canopy(design, rng)
        self.shield = steelwork.build_shield(design, rng)
        self._base = steelwork.build_base(design, rng)
        lengths = design.linkage.rear_link, design.linkage.front_link
        self._links = [steelwork.build_link(length, design, rng) for length in lengths]
        is_tall = design.height_range[1] > 2.5
        has_guard = rng.random() < (0.9 if is_tall else 0.3)
        leaf_shares = (1, 0.6) if rng.random() < 0.3 else (1,)
        self._leaf_length = min(
            rng.uniform(0.6, 1.5) * design.size_factor, 0.42 * design.working_height
        )
        width = design.width * rng.uniform(0.6, 0.98)
        self._guard = [
            steelwork.build_guard_plate(
                self._leaf_length * share, width * share**0.3, design.detail, rng
            )
            for share in (leaf_shares if has_guard else ())
        ]
        self._guard_pose_chances = rng.dirichlet([0.8, 1.2, 0.3, 0.1])

    def build(self, joints: JointPoses, rng: np.random.Generator) -> Mesh:
        """Return the mesh of one support in the frame of its base."""
        design_rng = np.random.default_rng(self._seed)
        legs = list(self._locate_legs(joints))
        return join_meshes(
            [
                self._base,
                self.canopy.mesh.transform(joints.canopy),
                self.shield.mesh.transform(joints.shield),
                *self._pose_links(joints),
                join_meshes(self._build_legs(legs, design_rng), LEG),
                *self._build_balance_rams(joints, design_rng),
                join_meshes(self._build_face_guard(design_rng, rng)).transform(joints.canopy),
                _build_fittings(self.design, self.canopy, joints, legs, design_rng, rng),
            ],
            STEEL,
        )

    def _pose_links(self, joints: JointPoses) -> Iterator[Mesh]:
        """Yield the two links, each turned from its base pin to its pin on the shield."""
        linkage = self.design.linkage
        ends = ((0, 0), 0), (linkage.front_base, linkage.gap)
        for mesh, ((x, z), along) in zip(self._links, ends, strict=True):
            pin = np.array([x, 0, z + self.design.pin_height])
            run, _, rise = transform_points((along, 0, 0), joints.shield) - pin
            yield mesh.transform(transform_from_euler(pin, pitch=np.degrees(np.arctan2(rise, run))))

    def _locate_legs(self, joints: JointPoses) -> Iterator[LegAxis]:
        """Yield the axis of each leg, the front pair first."""
        design = self.design
        for head, foot in zip(design.leg_heads, design.leg_feet, strict=True):
            for y in (-design.leg_spacing / 2, design.leg_spacing / 2):
                top = transform_points((head - design.leg_heads[0], y, 0), joints.canopy)
                yield LegAxis(np.array([foot, y, design.base_height]), top)

    def _build_legs(self, legs: list[LegAxis], design_rng: np.random.Generator) -> Iterator[Mesh]:
        """Yield the legs: a barrel of fixed length, and one to three thinner sliding stages."""
        design = self.design
        uniform = design_rng.uniform
        clear_height = design.working_height - design.thickness - design.base_height
        barrel = uniform(0.3, 0.62) * clear_height
        stages = design_rng.choice([1, 2, 3], p=[0.25, 0.65, 0.1])
        radii = design.leg_diameter / 2 * np.cumprod([1, *uniform(0.68, 0.88, stages)])
        shares = np.cumsum([0, *uniform(0.3, 1, stages)])
        collar = keep_with_chance(uniform(0.008, 0.03), 0.7 * design.detail, design_rng)
        collar_length = uniform(0.05, 0.16)
        has_bellows = design_rng.random() < 0.08 * design.detail
        for leg in legs:
            ends = barrel + (leg.length + 0.06 - barrel) * shares / shares[-1]
            for start, end, radius in zip([-0.15, *ends], ends, radii, strict=False):
                yield tube([leg.point_at(start), leg.point_at(end)], radius, _LEG_SIDES)
                if collar and end < leg.length:
                    path = [leg.point_at(end - collar_length), leg.point_at(end)]
                    yield tube(path, radius + collar, sides=20)
            if has_bellows:  # Bellows keep dust off the stages.
                folds = np.linspace(barrel, leg.length, 21)
                ripple = radii[1] + 0.01 + 0.02 * (np.arange(len(folds)) % 2)
                yield tube([leg.point_at(fold) for fold in folds], ripple, 16)

    def _build_balance_rams(
        self, joints: JointPoses, design_rng: np.random.Generator
    ) -> Iterator[Mesh]:
        """Yield the rams between shield and canopy, if the design has them."""
        design = self.design
        uniform = design_rng.uniform
        along = design.linkage.shield * uniform(0.45, 0.8)
        ahead = design.leg_heads[-1] * uniform(0.4, 0.95)
        radius = uniform(0.06, 0.13) * design.size_factor
        drop = uniform(0.02, 0.16)
        apart = uniform(0.12, 0.3)
        positions = (0,) if design_rng.random() < 0.55 else (-apart, apart)
        if design_rng.random() < 0.35 + 0.7 * design.detail:
            for y in positions:
                lower = transform_points((along, y, self.shield.inside - drop), joints.shield)
                upper = transform_points((ahead - design.leg_heads[0], y, -drop), joints.canopy)
                yield from _build_ram(lower, upper, radius)

    def _build_face_guard(
        self, design_rng: np.random.Generator, rng: np.random.Generator
    ) -> Iterator[Mesh]:
        """Yield the face guard and its rams in the canopy's frame, if the design has one.

        It is folded back, set against the coal, half open, or held straight out.
        """
        design = self.design
        uniform = design_rng.uniform
        hinge = self.canopy.point_below(design.tip - uniform(0, 0.2), drop=uniform(0.0, 0.15))
        anchor = design.tip - uniform(0.8, 1.7)
        radius = uniform(0.035, 0.08)
        apart = uniform(0.15, 0.45)
        positions = (0,) if design_rng.random() < 0.5 else (-apart, apart)
        has_ram = design_rng.random() < 0.3 + design.detail
        drop = uniform(0.04, 0.14)
        lever = uniform(0.15, 0.5)
        run, _, rise = hinge - self.canopy.point_below(hinge[0] - self._leaf_length)
        slope = np.degrees(np.arctan2(rise, run))
        folded = 180 - max(slope, 0) - uniform(0, 12)
        angles = folded, rng.uniform(68, 100), rng.uniform(30, folded), rng.uniform(0, 15)
        angle = angles[rng.choice(4, p=self._guard_pose_chances)]
        if not self._guard:
            return
        leaf = transform_from_euler(hinge, pitch=-angle)
        yield self._guard[0].transform(leaf)
        if len(self._guard) > 1:
            bend = rng.uniform(-5, 25) if 60 < angle < 110 else 172
            second_hinge = transform_from_euler((self._leaf_length, 0, -0.05), pitch=-bend)
            yield self._guard[1].transform(leaf @ second_hinge)
        for y in positions if has_ram else ():
            end = transform_points((lever * self._leaf_length, y, -0.05), leaf)
            yield from _build_ram(self.canopy.point_below(anchor, y, drop), end, radius)


def _build_ram(start: np.ndarray, end: np.ndarray, radius: float) -> list[Mesh]:
    """Return a hydraulic ram as its barrel and its rod."""
    middle = start + 0.6 * (end - start)
    return [tube([start, middle], radius, 12), tube([middle, end], 0.6 * radius)]


def _build_hose(start: np.ndarray, end: np.ndarray, sag: np.ndarray, radius: float) -> Mesh:
    """Return a hose along a parabola whose middle lies the (3,) `sag` off the straight line."""
    t = _HOSE_STEPS
    return tube((1 - t) * start + t * end + 4 * t * (1 - t) * sag, radius, 5)


def _build_fittings(
    design: SupportDesign,
    canopy: CanopyPart,
    joints: JointPoses,
    legs: list[LegAxis],
    design_rng: np.random.Generator,
    rng: np.random.Generator,
) -> Mesh:
    """Return the controls, valves, lamps, signs and hoses of a support, in its base's frame."""
    uniform = design_rng.uniform
    radius = design.leg_diameter / 2
    parts = []
    ports = []

    # The control block hangs ahead of the legs, or between them, or stands on the base.
    size = uniform([0.12, 0.2, 0.15], [0.35, 0.55, 0.5])
    drop = uniform(0, 0.22) * design.working_height
    ahead = uniform(-0.5, 0.9)
    aside = keep_with_chance(uniform(-0.3, 0.3), 0.6, design_rng)
    mount = transform_points(canopy.point_below(ahead, aside), joints.canopy)
    control = mount - (0, 0, drop + size[2] / 2)
    if design_rng.random() < 0.25:
        mount = (legs[0].foot + legs[1].foot) / 2 + (uniform(-0.6, 0.4), 0, 0)
        control = mount + np.array([0, 0, drop + size[2] / 2])
    stem = uniform(0.02, 0.05)
    if design_rng.random() < 0.15 + design.detail:
        parts += [centred_box(control, size), tube([mount, control], stem, 4)]

    # Each leg has a port for a hose, and may have a valve and a pipe there.
    bearing = uniform(-np.pi, np.pi) * uniform(0.2, 1)
    size = uniform([0.07, 0.07, 0.1], [0.18, 0.2, 0.35])
    up = uniform(0.1, 0.35)
    has_valve = design_rng.random() < design.detail
    has_pipe = design_rng.random() < 0.4 * design.detail
    for leg in legs:
        out = np.array([np.cos(bearing), np.sin(bearing) * np.sign(leg.foot[1]), 0])
        ports.append(leg.point_at(up * leg.length) + (radius + size[0] / 3) * out)
        if has_valve:
            parts.append(centred_box(ports[-1], size))
        if has_pipe:
            ends = [
                leg.point_at(share * leg.length) + (radius + 0.025) * out for share in (0.03, 0.4)
            ]
            parts.append(tube(ends, 0.016, 5))

    parts += [
        part.transform(joints.canopy)
        for part in _build_canopy_fittings(design, canopy, design_rng, rng)
    ]
    ports += [
        transform_points(canopy.point_below(x, y), joints.canopy)
        for x, y in uniform((-0.7, -0.6), (1.8, 0.6), (3, 2))
    ]
    on_shield = design.linkage.shield * 0.7, uniform(-0.4, 0.4), -0.2
    ports.append(transform_points(on_shield, joints.shield))
    parts.append(join_meshes(_build_hoses(design, control, ports, design_rng, rng), RUBBER))
    return join_meshes(parts, STEEL)


def _build_canopy_fittings(
    design: SupportDesign,
    canopy: CanopyPart,
    design_rng: np.random.Generator,
    rng: np.random.Generator,
) -> Iterator[Mesh]:
    """Yield lamps, boxes, a number plate and a spray pipe, each on all supports or on some."""
    uniform = design_rng.uniform
    for kind in ("lamp", "box", "sign", "box", "pipe"):
        top = canopy.point_below(
            uniform(0.3, 0.7 * design.tip), uniform(-0.35, 0.35) * design.width
        )
        size = uniform(0.08, 0.35, 3)
        drop = keep_with_chance(uniform(0, 0.25), 0.6, design_rng)
        centre = top - (0, 0, drop + size[2] / 2)
        is_fitted = design_rng.random() < 0.65 * design.detail
        share = min(uniform(0.2, 1.6), 1)
        reach = np.eye(3)[design_rng.integers(2)] * uniform(0.15, 0.4)
        if not is_fitted or rng.random() > share:
            continue
        yield tube([top, centre], 0.015, 4)
        if kind == "lamp":
            yield tube([centre - reach, centre + reach], 0.03 + size[0] / 7)
        elif kind == "box":
            yield centred_box(centre, size)
        elif kind == "sign":
            yield join_meshes([centred_box(centre, np.where(reach, 0.01, size + 0.05))], REFLECTOR)
        else:
            ends = [canopy.point_below(x, top[1], 0.05) for x in (0.3, 0.85 * design.tip)]
            yield tube(ends, 0.015 + size[0] / 15, 6)


def _build_hoses(
    design: SupportDesign,
    control: np.ndarray,
    ports: list[np.ndarray],
    design_rng: np.random.Generator,
    rng: np.random.Generator,
) -> Iterator[Mesh]:
    """Yield the hoses from the control block to its ports, and the bundles to the next support."""
    uniform = design_rng.uniform
    height = design.working_height
    radius = uniform(0.009, 0.024)
    slack = uniform(0.03, 0.16) * height
    for _ in range(int(uniform(0, 16) * design.detail + 0.4)):
        port = ports[design_rng.integers(len(ports))] + rng.normal(0, 0.03, 3)
        sag = rng.normal(0, 0.09, 3) - (0, 0, slack * rng.uniform(0.3, 1.4))
        yield _build_hose(control + rng.normal(0, 0.05, 3), port, sag, radius)

    onward = np.array([0, design.centre_distance, 0])
    behind = design.leg_feet[-1] - design.leg_diameter / 2 - uniform(0, 0.35)
    ahead = design.leg_feet[0] + design.leg_diameter / 2 + uniform(0.1, 0.5)
    starts = (
        control,
        *((x, 0, design.base_height + uniform(0.1, 0.3) * height) for x in (behind, ahead)),
    )
    for start, chance in zip(starts, (0.8, 0.8, 0.25), strict=True):
        count = design_rng.integers(1, 6)
        radius = uniform(0.012, 0.035)
        slack = uniform(0.05, 0.45)
        spread = uniform(-0.1, 0.1, (count, 3)) * (0.5, 0, 1.5)
        for offset in spread if design_rng.random() < chance * design.detail else ():
            sag = rng.normal(0, 0.03, 3) - (0, 0, slack * rng.uniform(0.6, 1.4))
            yield _build_hose(start + offset, start + offset + onward, sag, radius)

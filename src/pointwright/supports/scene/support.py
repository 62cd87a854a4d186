"""Whole supports: the steelwork in its stance, with legs, rams and face guard."""

from collections.abc import Iterator

import numpy as np

from pointwright.geometry.registration import transformed
from pointwright.simulate.solids import Mesh, join, placement, tube
from pointwright.supports.scene import steelwork
from pointwright.supports.scene.design import Design, Stance
from pointwright.supports.scene.fittings import Leg, fittings
from pointwright.supports.scene.surfaces import LEG, STEEL

_LEG_SIDES = 32


class Factory:
    """Builds the supports of one design.

    Choices of the maker come from a generator that starts afresh for each support, so that they
    fall alike on all. What differs from one support to the next comes from another.
    """

    def __init__(self, design: Design, rng: np.random.Generator) -> None:
        self.design, self._seed = design, rng.integers(2**62)
        self.canopy, self.shield = steelwork.canopy(design, rng), steelwork.shield(design, rng)
        self._base = steelwork.base(design, rng)
        lengths = design.linkage.rear_link, design.linkage.front_link
        self._links = [steelwork.link(length, design, rng) for length in lengths]
        usual = design.height_range[1] > 2.5
        leaves = (rng.random() < (0.9 if usual else 0.3)) * (1 + (rng.random() < 0.3))
        self._leaf = min(rng.uniform(0.6, 1.5) * design.bulk, 0.42 * design.working_height)
        width = design.width * rng.uniform(0.6, 0.98)
        self._guard = [
            steelwork.guard_plate(self._leaf * share, width * share**0.3, design.detail, rng)
            for share in (1, 0.6)[:leaves]
        ]
        self._guard_habits = rng.dirichlet([0.8, 1.2, 0.3, 0.1])

    def build(self, stance: Stance, rng: np.random.Generator) -> Mesh:
        """One support in the frame of its base."""
        maker = np.random.default_rng(self._seed)
        legs = list(self._leg_axes(stance))
        return join(
            [
                self._base,
                self.canopy.mesh.moved(stance.canopy),
                self.shield.mesh.moved(stance.shield),
                *self._posed_links(stance),
                join(self._legs(legs, maker), LEG),
                *self._balance_rams(stance, maker),
                join(self._face_guard(maker, rng)).moved(stance.canopy),
                fittings(self.design, self.canopy, stance, legs, maker, rng),
            ],
            STEEL,
        )

    def _posed_links(self, stance: Stance) -> Iterator[Mesh]:
        linkage = self.design.linkage
        ends = ((0, 0), 0), (linkage.front_base, linkage.gap)
        for mesh, ((x, z), along) in zip(self._links, ends, strict=True):
            pin = np.array([x, 0, z + self.design.pin_height])
            run, _, rise = transformed((along, 0, 0), stance.shield) - pin
            yield mesh.moved(placement(pin, pitch=np.degrees(np.arctan2(rise, run))))

    def _leg_axes(self, stance: Stance) -> Iterator[Leg]:
        design = self.design
        for head, foot in zip(design.leg_heads, design.leg_feet, strict=True):
            for y in (-design.leg_spacing / 2, design.leg_spacing / 2):
                top = transformed((head - design.leg_heads[0], y, 0), stance.canopy)
                yield Leg(np.array([foot, y, design.base_height]), top)

    def _legs(self, legs: list[Leg], maker: np.random.Generator) -> Iterator[Mesh]:
        """A barrel of fixed length, out of which one to three thinner stages slide."""
        design, u = self.design, maker.uniform
        barrel = u(0.3, 0.62) * (design.working_height - design.thickness - design.base_height)
        stages = maker.choice([1, 2, 3], p=[0.25, 0.65, 0.1])
        radii = design.leg_diameter / 2 * np.cumprod([1, *u(0.68, 0.88, stages)])
        shares = np.cumsum([0, *u(0.3, 1, stages)])
        collar = u(0.008, 0.03) * (maker.random() < 0.7 * design.detail)
        collar_length, sleeve = u(0.05, 0.16), maker.random() < 0.08 * design.detail
        for leg in legs:
            ends = barrel + (leg.length + 0.06 - barrel) * shares / shares[-1]
            for start, end, radius in zip([-0.15, *ends], ends, radii, strict=False):
                yield tube([leg.at(start), leg.at(end)], radius, _LEG_SIDES)
                if collar and end < leg.length:
                    yield tube([leg.at(end - collar_length), leg.at(end)], radius + collar, 20)
            if sleeve:  # Bellows keep dust off the stages.
                folds = np.linspace(barrel, leg.length, 21)
                ripple = radii[1] + 0.01 + 0.02 * (np.arange(len(folds)) % 2)
                yield tube([leg.at(fold) for fold in folds], ripple, 16)

    def _balance_rams(self, stance: Stance, maker: np.random.Generator) -> Iterator[Mesh]:
        design, u = self.design, maker.uniform
        along, ahead = design.linkage.shield * u(0.45, 0.8), design.leg_heads[-1] * u(0.4, 0.95)
        radius, drop, apart = u(0.06, 0.13) * design.bulk, u(0.02, 0.16), u(0.12, 0.3)
        places = (0,) if maker.random() < 0.55 else (-apart, apart)
        if maker.random() < 0.35 + 0.7 * design.detail:
            for y in places:
                lower = transformed((along, y, self.shield.inside - drop), stance.shield)
                upper = transformed((ahead - design.leg_heads[0], y, -drop), stance.canopy)
                yield from _ram(lower, upper, radius)

    def _face_guard(self, maker: np.random.Generator, rng: np.random.Generator) -> Iterator[Mesh]:
        """In the canopy's frame: folded back, against the coal, on its way, or held out."""
        design, u = self.design, maker.uniform
        hinge = self.canopy.under(design.tip - u(0, 0.2), drop=u(0.0, 0.15))
        anchor, radius, apart = design.tip - u(0.8, 1.7), u(0.035, 0.08), u(0.15, 0.45)
        places = (0,) if maker.random() < 0.5 else (-apart, apart)
        has_ram, drop, lever = maker.random() < 0.3 + design.detail, u(0.04, 0.14), u(0.15, 0.5)
        slope = np.degrees(np.arctan2(*(hinge - self.canopy.under(hinge[0] - self._leaf))[[2, 0]]))
        folded = 180 - max(slope, 0) - u(0, 12)
        angles = folded, rng.uniform(68, 100), rng.uniform(30, folded), rng.uniform(0, 15)
        angle = angles[rng.choice(4, p=self._guard_habits)]
        if not self._guard:
            return
        leaf = placement(hinge, pitch=-angle)
        yield self._guard[0].moved(leaf)
        if len(self._guard) > 1:
            bend = rng.uniform(-5, 25) if 60 < angle < 110 else 172
            yield self._guard[1].moved(leaf @ placement((self._leaf, 0, -0.05), pitch=-bend))
        for y in places * has_ram:
            end = transformed((lever * self._leaf, y, -0.05), leaf)
            yield from _ram(self.canopy.under(anchor, y, drop), end, radius)


def _ram(start: np.ndarray, end: np.ndarray, radius: float) -> list[Mesh]:
    middle = start + 0.6 * (end - start)
    return [tube([start, middle], radius, 12), tube([middle, end], 0.6 * radius)]

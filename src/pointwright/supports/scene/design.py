"""One maker's support: its main dimensions, and how it stands at a given height."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pointwright.geometry.registration import transformed
from pointwright.simulate.solids import placement
from pointwright.supports.kinematics import LINKAGES, Linkage
from pointwright.supports.scene.options import FaceOptions, given

_YIELD_PRESSURE_KPA = 42_000
_BORE_OF_BARREL = 0.85


class Stance(NamedTuple):
    """A support's moving parts, in a frame on the base's underside below the rear link's pin."""

    canopy: np.ndarray
    """(4, 4). Its origin is where the front legs meet the main underside, with x to the tip."""
    shield: np.ndarray
    """(4, 4). Its origin is the rear link's pin, with x to the hinge."""


@dataclass(frozen=True)
class Design:
    """Lengths are in metres."""

    height_range: tuple[float, float]
    working_height: float
    centre_distance: float
    linkage: Linkage
    pin_height: float
    """Of the rear link's base pin."""
    base_height: float
    length: float
    """Of the canopy, as are the next four."""
    width: float
    thickness: float
    side_plate: float
    overhang: float
    """Behind the hinge."""
    leg_diameter: float
    leg_spacing: float
    leg_heads: tuple[float, ...]
    """How far each pair of legs meets the canopy ahead of the hinge, the front pair first."""
    leg_feet: tuple[float, ...]
    """The x at which each pair's axis meets the base's top."""
    toe: float
    """The x of the base's front end."""
    detail: float
    """The chance of each part that a support may lack."""

    @property
    def bulk(self) -> float:
        """Sizes the steelwork: 1 for a support of 4 m."""
        return float(np.sqrt(self.height_range[1] / 4))

    @property
    def tail(self) -> float:
        """The x of the canopy's rear end, in its own frame."""
        return -self.leg_heads[0] - self.overhang

    @property
    def tip(self) -> float:
        return self.tail + self.length

    def stance(self, height: float, pitch: float) -> Stance:
        """With the canopy's top this high above the front legs, and pitched against the base."""
        canopy = placement(pitch=pitch)
        to_hinge = transformed((-self.leg_heads[0], 0, self.thickness / 2), canopy)
        underside = height - self.thickness / np.cos(np.radians(pitch))
        pins = self.linkage.raised_to(underside + to_hinge[2] - self.pin_height)
        canopy[:3, 3] = pins.hinge[0] - to_hinge[0], 0, underside
        run, rise = pins.hinge - pins.rear
        origin = pins.rear[0], 0, pins.rear[1] + self.pin_height
        return Stance(canopy, placement(origin, pitch=np.degrees(np.arctan2(rise, run))))

    def sheet(self) -> dict[str, object]:
        """What a mine knows from the maker."""
        legs, (low, high) = 2 * len(self.leg_heads), self.height_range
        load = legs * _YIELD_PRESSURE_KPA * np.pi / 4 * (_BORE_OF_BARREL * self.leg_diameter) ** 2
        kind = "ZY" if legs == 2 else "ZZ"
        return {
            "name": f"{kind}{round(load, -2):.0f}/{10 * low:g}/{10 * high:g}",
            "legs": legs,
            "centre_distance_m": self.centre_distance,
            "height_range_m": [low, high],
            "canopy_length_m": self.length,
            "canopy_width_m": self.width,
            "canopy_thickness_m": self.thickness,
            "side_plate_height_m": self.side_plate,
            "leg_diameter_m": self.leg_diameter,
            "leg_spacing_m": self.leg_spacing,
        }


def draw_design(options: FaceOptions, rng: np.random.Generator) -> Design:
    def cm(low: float, high: float, times: float = 1.0) -> float:
        return round(float(times * rng.uniform(low, high)), 2)

    drawn = round(float(rng.triangular(2.0, 3.4, 7.0)), 1)
    low, high = given(options.height_range, (round(drawn * cm(0.44, 0.54), 1), drawn))
    four = given(options.legs, 4 if rng.random() < 0.25 else 2) == 4
    bulk = float(np.sqrt(high / 4))
    centres = (1.5, 1.75, 2.05)[np.digitize(high + rng.uniform(-0.9, 0.9), (3.6, 5.6))]
    thickness, pin_height = cm(0.26, 0.5, bulk), cm(0.15, 0.35, bulk)
    base_height = cm(0.25, 0.6, bulk)
    # The margins leave room for the seam's thickness to vary, and for pitched canopies.
    working = rng.uniform(max(low + 0.1 * high, 0.66 * high), 0.92 * high)
    linkage = list(LINKAGES.values())[rng.integers(len(LINKAGES))]
    linkage = linkage.scaled((high - thickness / 2) * cm(1.0, 1.08) / linkage.hinge_heights[1])
    # A canopy whose tip is pitched far up takes the hinge below its rated range.
    linkage = replace(linkage, rear_angles=(linkage.rear_angles[0] - 2, linkage.rear_angles[1]))
    hinge = linkage.raised_to(working - thickness / 2 - pin_height).hinge[0]

    diameter = cm(0.24, 0.36, bulk) if four else cm(0.3, 0.5, bulk)
    diameter = min(diameter, round(0.3 * centres, 2))
    rear, between, single = cm(0.35, 0.7, bulk), cm(0.8, 1.3), cm(0.7, 1.4, bulk)
    heads = (rear + max(between, 2.2 * diameter), rear) if four else (single,)
    leans = np.radians([rng.uniform(0, 9) if four else rng.uniform(2, 16), rng.uniform(-7, 3)])
    rise = working - thickness - base_height
    feet = hinge + np.array(heads) - rise * np.tan(leans[: len(heads)])
    feet = np.maximum(feet, linkage.front_base[0] + 0.15 + diameter / 2)
    feet[0] = max(feet[0], feet[-1] + 1.3 * diameter * four)
    return Design(
        height_range=(low, high),
        working_height=working,
        centre_distance=centres,
        linkage=linkage,
        pin_height=pin_height,
        base_height=base_height,
        length=round(max(cm(3.5, 4.8, bulk**0.5), heads[0] + 2.6), 2),
        width=round(centres - cm(0.05, 0.16), 2),
        thickness=thickness,
        side_plate=round(thickness + max(cm(-0.03, 0.16), 0), 2),
        overhang=cm(0.0, 0.3),
        leg_diameter=diameter,
        leg_spacing=cm(0.43, 0.58, centres),
        leg_heads=heads,
        leg_feet=tuple(feet),
        toe=feet[0] + diameter / 2 + cm(0.15, 0.9),
        detail=given(options.detail, float(np.clip(rng.uniform(0, 1.15), 0.05, 0.9))),
    )

"""One type of support: its main dimensions, and the kinematics that pose it at a given height.

A four-bar linkage of base, two links and shield guides the canopy almost straight up. The linkage
is solved in the side view, in metres. Its origin is the rear link's base pin, x points towards the
coal and z up.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pointwright.errors import UsageError
from pointwright.geometry.transforms import transform_from_euler, transform_points
from pointwright.supports.simulation.options import FaceOptions, override


class ShieldPins(NamedTuple):
    """The (..., 2) positions of the shield's three pins, which lie on one line."""

    rear: np.ndarray
    front: np.ndarray
    hinge: np.ndarray
    """Where the shield carries the canopy."""


@dataclass(frozen=True)
class Linkage:
    """The lengths of a four-bar linkage."""

    shield: float
    """From the rear link's pin to the hinge."""
    rear_link: float
    front_link: float
    gap: float
    """Along the shield, between the links' pins."""
    front_base: tuple[float, float]
    """The x and z of the front link's base pin."""
    rear_angles: tuple[float, float]
    """The degrees by which the rear link rises towards the goaf, when lowered and when raised."""

    def scale(self, factor: float) -> "Linkage":
        """Return the same linkage with every length multiplied by `factor`."""
        lengths = self.shield, self.rear_link, self.front_link, self.gap, *self.front_base
        shield, rear, front, gap, x, z = (factor * length for length in lengths)
        return Linkage(shield, rear, front, gap, (x, z), self.rear_angles)

    def solve_for_angle(self, rear_angle: ArrayLike) -> ShieldPins:
        """Return the pins for these degrees of the rear link, by the law of cosines.

        Points of the side view are complex numbers here.
        """
        rear = -self.rear_link * np.exp(-1j * np.radians(rear_angle))
        to_base = complex(*self.front_base) - rear
        span = np.abs(to_base)
        opening = np.arccos((self.gap**2 + span**2 - self.front_link**2) / (2 * self.gap * span))
        along = to_base / span * np.exp(1j * opening)
        pins = rear, rear + self.gap * along, rear + self.shield * along
        return ShieldPins(*(np.stack([pin.real, pin.imag], axis=-1) for pin in pins))

    @property
    def hinge_heights(self) -> tuple[float, float]:
        """The least and the greatest height of the hinge."""
        low, high = self.solve_for_angle(self.rear_angles).hinge[:, 1]
        return float(low), float(high)

    def solve_for_height(self, hinge_height: float) -> ShieldPins:
        """Return the pins for a height of the hinge, by interpolating in a table of angles."""
        angles = np.linspace(*self.rear_angles, 400)
        heights = self.solve_for_angle(angles).hinge[:, 1]
        if not heights[0] <= hinge_height <= heights[-1]:
            raise UsageError(
                f"the linkage holds its hinge between {heights[0]:.2f} and {heights[-1]:.2f} m, "
                f"not at {hinge_height:.2f} m"
            )
        return self.solve_for_angle(np.interp(hinge_height, heights, angles))


# No maker publishes link lengths. These keep the tip within the 80 mm that MT/T 556 allows.
LINKAGES = {
    "17/35": Linkage(2.202, 1.460, 1.483, 0.454, (0.683, 0.506), (37, 75)),
    "20/40": Linkage(2.464, 1.707, 1.700, 0.526, (0.783, 0.626), (38, 75)),
    "28/64": Linkage(4.013, 2.701, 2.881, 0.835, (1.308, 0.837), (33, 76)),
}


# These two give the rated load, which is only used in the name of a design.
_YIELD_PRESSURE_KPA = 42_000
_BORE_OF_BARREL = 0.85


class JointPoses(NamedTuple):
    """The poses of canopy and shield, in a frame on the base's underside below the rear pin."""

    canopy: np.ndarray
    """(4, 4). Its origin is where the front legs meet the main underside, with x to the tip."""
    shield: np.ndarray
    """(4, 4). Its origin is the rear link's pin, with x to the hinge."""


@dataclass(frozen=True)
class SupportDesign:
    """The dimensions of one type of support, in metres."""

    height_range: tuple[float, float]
    working_height: float
    centre_distance: float
    linkage: Linkage
    pin_height: float
    """The height of the rear link's base pin."""
    base_height: float
    length: float
    """The canopy's length. The next four fields also describe the canopy."""
    width: float
    thickness: float
    side_plate: float
    overhang: float
    """How far the canopy reaches behind the hinge."""
    leg_diameter: float
    leg_spacing: float
    leg_heads: tuple[float, ...]
    """How far each pair of legs meets the canopy ahead of the hinge, the front pair first."""
    leg_feet: tuple[float, ...]
    """The x at which each pair's axis meets the base's top."""
    toe: float
    """The x of the base's front end."""
    detail: float
    """The probability that the design has each optional part."""

    @property
    def size_factor(self) -> float:
        """A factor for the sizes of the steelwork, which is 1 for a support 4 m high."""
        return float(np.sqrt(self.height_range[1] / 4))

    @property
    def tail(self) -> float:
        """The x of the canopy's rear end, in its own frame."""
        return -self.leg_heads[0] - self.overhang

    @property
    def tip(self) -> float:
        """The x of the canopy's front end, in its own frame."""
        return self.tail + self.length

    def find_least_height(self, pitch: float) -> float:
        """Return the height under which the linkage cannot go, with a small margin."""
        drop_to_hinge = self.leg_heads[0] * max(np.sin(np.radians(pitch)), 0)
        hinge = self.linkage.hinge_heights[0] + self.pin_height
        return hinge + self.thickness / 2 + drop_to_hinge + 0.03

    def pose_joints(self, height: float, pitch: float) -> JointPoses:
        """Return the poses for a height above the front legs, and a pitch against the base."""
        canopy = transform_from_euler(pitch=pitch)
        to_hinge = transform_points((-self.leg_heads[0], 0, self.thickness / 2), canopy)
        underside = height - self.thickness / np.cos(np.radians(pitch))
        pins = self.linkage.solve_for_height(underside + to_hinge[2] - self.pin_height)
        canopy[:3, 3] = pins.hinge[0] - to_hinge[0], 0, underside
        run, rise = pins.hinge - pins.rear
        origin = pins.rear[0], 0, pins.rear[1] + self.pin_height
        return JointPoses(
            canopy, transform_from_euler(origin, pitch=np.degrees(np.arctan2(rise, run)))
        )

    def to_sheet(self) -> dict[str, object]:
        """Return the maker's sheet of this design, as the fields of a `Sheet`."""
        legs = 2 * len(self.leg_heads)
        low, high = self.height_range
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


def draw_design(
    options: FaceOptions, rng: np.random.Generator, beside: SupportDesign | None = None
) -> SupportDesign:
    """Draw a design whose parts fit together, within what the options fix.

    It has the heights and the centre distance of the design that it is to stand `beside`.
    """

    def draw_cm(low: float, high: float, factor: float = 1.0) -> float:
        """Return a uniform draw times a factor, in metres rounded to the centimetre."""
        return round(float(factor * rng.uniform(low, high)), 2)

    drawn_height = round(float(rng.triangular(2.0, 3.4, 7.0)), 1)
    drawn_range = round(drawn_height * draw_cm(0.44, 0.54), 1), drawn_height
    low, high = beside.height_range if beside else override(options.height_range, drawn_range)
    has_four_legs = override(options.legs, 4 if rng.random() < 0.25 else 2) == 4
    size_factor = float(np.sqrt(high / 4))
    centre_distance = (1.5, 1.75, 2.05)[np.digitize(high + rng.uniform(-0.9, 0.9), (3.6, 5.6))]
    thickness = draw_cm(0.26, 0.5, size_factor)
    pin_height = draw_cm(0.15, 0.35, size_factor)
    base_height = draw_cm(0.25, 0.6, size_factor)
    # The margins leave room for the seam's thickness to vary, and for pitched canopies.
    working_height = rng.uniform(max(low + 0.1 * high, 0.66 * high), 0.92 * high)
    if beside:
        centre_distance, working_height = beside.centre_distance, beside.working_height

    linkage = list(LINKAGES.values())[rng.integers(len(LINKAGES))]
    linkage = linkage.scale((high - thickness / 2) * draw_cm(1.0, 1.08) / linkage.hinge_heights[1])
    # A canopy whose tip is pitched far up takes the hinge below its rated range.
    linkage = replace(linkage, rear_angles=(linkage.rear_angles[0] - 2, linkage.rear_angles[1]))
    hinge = linkage.solve_for_height(working_height - thickness / 2 - pin_height).hinge[0]

    diameter = draw_cm(0.24, 0.36, size_factor) if has_four_legs else draw_cm(0.3, 0.5, size_factor)
    diameter = min(diameter, round(0.3 * centre_distance, 2))
    rear = draw_cm(0.35, 0.7, size_factor)
    between = draw_cm(0.8, 1.3)
    single = draw_cm(0.7, 1.4, size_factor)
    heads = (rear + max(between, 2.2 * diameter), rear) if has_four_legs else (single,)
    front_lean = rng.uniform(0, 9) if has_four_legs else rng.uniform(2, 16)
    leans = np.radians([front_lean, rng.uniform(-7, 3)])
    rise = working_height - thickness - base_height
    feet = hinge + np.array(heads) - rise * np.tan(leans[: len(heads)])
    feet = np.maximum(feet, linkage.front_base[0] + 0.15 + diameter / 2)
    if has_four_legs:
        feet[0] = max(feet[0], feet[-1] + 1.3 * diameter)
    return SupportDesign(
        height_range=(low, high),
        working_height=working_height,
        centre_distance=centre_distance,
        linkage=linkage,
        pin_height=pin_height,
        base_height=base_height,
        length=round(max(draw_cm(3.5, 4.8, size_factor**0.5), heads[0] + 2.6), 2),
        width=round(centre_distance - draw_cm(0.05, 0.16), 2),
        thickness=thickness,
        side_plate=round(thickness + max(draw_cm(-0.03, 0.16), 0), 2),
        overhang=draw_cm(0.0, 0.3),
        leg_diameter=diameter,
        leg_spacing=draw_cm(0.43, 0.58, centre_distance),
        leg_heads=heads,
        leg_feet=tuple(feet),
        toe=feet[0] + diameter / 2 + draw_cm(0.15, 0.9),
        detail=override(options.detail, float(np.clip(rng.uniform(0, 1.15), 0.05, 0.9))),
    )


def draw_gate_design(
    line: SupportDesign, options: FaceOptions, rng: np.random.Generator
) -> SupportDesign:
    """Draw the type at the gate ends, whose canopy reaches further ahead of its legs.

    It is the line's own type with a longer canopy, or a design of its own.
    """
    other = draw_design(replace(options, legs=None), rng, beside=line)
    fits_seam = other.find_least_height(5) < line.working_height - 0.08 * line.height_range[1]
    gate = other if rng.random() < 0.65 and fits_seam else line
    tip = line.tip + rng.uniform(0.35, 1.1)
    length = round(max(tip - gate.tail, line.length + 0.35), 2)
    return replace(gate, length=length, overhang=length - tip - gate.leg_heads[0])

"""The four-bar linkage of base, two links and shield, which guides a canopy straight up.

All is in the side view, in metres, with the origin at the rear link's base pin, x towards the coal
and z up.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pointwright.errors import UsageError


class Pins(NamedTuple):
    """The (..., 2) places of the shield's three pins, which lie on one line."""

    rear: np.ndarray
    front: np.ndarray
    hinge: np.ndarray
    """Where the shield carries the canopy."""


@dataclass(frozen=True)
class Linkage:
    """The lengths of one design."""

    shield: float
    """From the rear link's pin to the hinge."""
    rear_link: float
    front_link: float
    gap: float
    """Along the shield, between the links' pins."""
    front_base: tuple[float, float]
    rear_angles: tuple[float, float]
    """Degrees by which the rear link rises towards the goaf, lowered and raised."""

    def scaled(self, factor: float) -> "Linkage":
        lengths = self.shield, self.rear_link, self.front_link, self.gap, *self.front_base
        shield, rear, front, gap, x, z = (factor * length for length in lengths)
        return Linkage(shield, rear, front, gap, (x, z), self.rear_angles)

    def pins(self, rear_angle: ArrayLike) -> Pins:
        """Where the shield is with the rear link at these degrees."""
        rear = -self.rear_link * np.exp(-1j * np.radians(rear_angle))
        to_base = complex(*self.front_base) - rear
        span = np.abs(to_base)
        opening = np.arccos((self.gap**2 + span**2 - self.front_link**2) / (2 * self.gap * span))
        along = to_base / span * np.exp(1j * opening)
        places = rear, rear + self.gap * along, rear + self.shield * along
        return Pins(*(np.stack([place.real, place.imag], axis=-1) for place in places))

    @property
    def hinge_heights(self) -> tuple[float, float]:
        """The lowest and the highest that the hinge goes."""
        low, high = self.pins(self.rear_angles).hinge[:, 1]
        return float(low), float(high)

    def raised_to(self, hinge_height: float) -> Pins:
        """Where the shield is with the hinge this high."""
        angles = np.linspace(*self.rear_angles, 400)
        heights = self.pins(angles).hinge[:, 1]
        if not heights[0] <= hinge_height <= heights[-1]:
            raise UsageError(
                f"the linkage holds its hinge between {heights[0]:.2f} and {heights[-1]:.2f} m, "
                f"not at {hinge_height:.2f} m"
            )
        return self.pins(np.interp(hinge_height, heights, angles))


# No maker publishes link lengths. These keep the tip within the 80 mm that MT/T 556 allows.
LINKAGES = {
    "17/35": Linkage(2.202, 1.460, 1.483, 0.454, (0.683, 0.506), (37, 75)),
    "20/40": Linkage(2.464, 1.707, 1.700, 0.526, (0.783, 0.626), (38, 75)),
    "28/64": Linkage(4.013, 2.701, 2.881, 0.835, (1.308, 0.837), (33, 76)),
}

"""What goes wrong with real sightings, simulated for training and for stress tests."""

import numpy as np

from pointwright.complete.sighting import Sighting
from pointwright.geometry.fits import unit


def view_axes(sight: np.ndarray) -> np.ndarray:
    """(3, 3) rows for one who looks along `sight`: ahead, left and up."""
    ahead = unit(sight)
    level = np.hypot(ahead[0], ahead[1])
    x, y = ahead[:2] / level if level else (1.0, 0.0)
    return np.array([ahead, [-y, x, 0], [-ahead[2] * x, -ahead[2] * y, level]])


def occluded(seen: Sighting, share: float, start: float, angle: float) -> Sighting:
    """Without the `share` of the points behind a bar that crosses the view at `angle` radians.

    `start` moves the bar from one edge of the object, at 0, to the other, at 1.
    """
    _, left, up = view_axes(seen.xyz.mean(axis=0) - seen.sensor)
    order = np.argsort(unit(seen.xyz - seen.sensor) @ (np.cos(angle) * left + np.sin(angle) * up))
    hidden = int(share * len(order))
    first = round(start * (len(order) - hidden))
    return seen.take(np.sort(np.delete(order, slice(first, first + hidden))))


def thinned(seen: Sighting, count: int, rng: np.random.Generator) -> Sighting:
    """At most `count` of the points."""
    return seen.take(np.sort(rng.permutation(len(seen.xyz))[:count]))


def with_ghosts(seen: Sighting, share: float, rng: np.random.Generator) -> Sighting:
    """With a `share` of the points seen again in a mirror beside or under the object.

    The images have an intensity above 200 of 255. A sighting without intensity gets a plain one.
    """
    angle = rng.uniform(0, 2 * np.pi)
    normal = np.array([0, 0, -1.0] if rng.random() < 1 / 3 else [np.cos(angle), np.sin(angle), 0])
    depths = seen.xyz @ normal
    mirror = depths.max() + rng.uniform(0, 0.3) * np.linalg.norm(np.ptp(seen.xyz, axis=0))
    rows = rng.permutation(len(depths))[: int(share * len(depths))]
    images = seen.xyz[rows] + 2 * (mirror - depths[rows, None]) * normal
    plain = seen.intensity if seen.intensity.any() else rng.uniform(20, 160, len(depths)) / 255
    return Sighting(
        np.concatenate([seen.xyz, images]),
        seen.sensor,
        np.concatenate([plain, rng.uniform(201, 255, len(rows)) / 255]),
        np.concatenate([seen.age, seen.age[rows]]),
    )


def with_strays(seen: Sighting, share: float, rng: np.random.Generator) -> Sighting:
    """With a `share` of the returns far off along their rays, as at edges and in dust."""
    size, xyz = np.linalg.norm(np.ptp(seen.xyz, axis=0)), seen.xyz.copy()
    rows = np.flatnonzero(rng.random(len(xyz)) < share)
    xyz[rows] += unit(xyz[rows] - seen.sensor) * rng.normal(0.1, 0.3, (len(rows), 1)) * size
    return seen._replace(xyz=xyz)

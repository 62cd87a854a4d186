"""What goes wrong with real sightings, simulated for training and for stress tests."""

import numpy as np

from pointwright.complete.partial import PartialCloud, view_axes
from pointwright.geometry.transforms import normalise


def occlude(seen: PartialCloud, share: float, start: float, angle: float) -> PartialCloud:
    """Without the `share` of the points behind a bar that crosses the view at `angle` radians.

    `start` moves the bar from one edge of the object, at 0, to the other, at 1.
    """
    _, left, up = view_axes(seen.xyz.mean(axis=0) - seen.sensor)
    order = np.argsort(
        normalise(seen.xyz - seen.sensor) @ (np.cos(angle) * left + np.sin(angle) * up)
    )
    hidden = int(share * len(order))
    first = round(start * (len(order) - hidden))
    return seen.take(np.sort(np.delete(order, slice(first, first + hidden))))


def thin(seen: PartialCloud, count: int, rng: np.random.Generator) -> PartialCloud:
    """At most `count` of the points."""
    return seen.take(np.sort(rng.permutation(len(seen.xyz))[:count]))


def add_ghosts(seen: PartialCloud, share: float, rng: np.random.Generator) -> PartialCloud:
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
    return PartialCloud(
        np.concatenate([seen.xyz, images]),
        seen.sensor,
        np.concatenate([plain, rng.uniform(201, 255, len(rows)) / 255]),
        np.concatenate([seen.age, seen.age[rows]]),
    )


def add_strays(seen: PartialCloud, share: float, rng: np.random.Generator) -> PartialCloud:
    """With a `share` of the returns far off along their rays, as at edges and in dust."""
    size, xyz = np.linalg.norm(np.ptp(seen.xyz, axis=0)), seen.xyz.copy()
    rows = np.flatnonzero(rng.random(len(xyz)) < share)
    xyz[rows] += normalise(xyz[rows] - seen.sensor) * rng.normal(0.1, 0.3, (len(rows), 1)) * size
    return seen._replace(xyz=xyz)


def add_random_faults(seen: PartialCloud, rng: np.random.Generator) -> PartialCloud:
    """Now and then an occluder, a patch that returns nothing, dropouts or strays."""
    if rng.random() < 0.27:
        start = float(np.clip(rng.uniform(-0.1, 1.1), 0, 1))
        seen = occlude(seen, rng.uniform(0.1, 0.4), start, rng.uniform(0, np.pi))
    if rng.random() < 0.07:
        order = np.square(seen.xyz - rng.choice(seen.xyz)).sum(axis=1).argsort()
        seen = seen.take(order[int(rng.uniform(0.05, 0.35) * len(order)) :])
    if rng.random() < 0.08:  # Taking the ground away takes the object's foot with it.
        heights = seen.xyz[:, 2]
        seen = seen.take(heights >= np.quantile(heights, rng.uniform(0, 0.1)))
    if rng.random() < 0.6:
        seen = thin(seen, int(rng.uniform(0.5, 1) * len(seen.xyz)) + 1, rng)
    if rng.random() < 0.08:
        seen = add_strays(seen, rng.uniform(0, 0.02), rng)
    return seen

"""Simulated faults of real scans, for data augmentation and for stress tests."""

import numpy as np

from pointwright.complete.partial import PartialCloud, view_axes
from pointwright.geometry.transforms import normalise


def add_random_faults(partial: PartialCloud, rng: np.random.Generator) -> PartialCloud:
    """Return the cloud with a random choice of an occluder, a hole, dropouts and strays."""
    if rng.random() < 0.27:
        start = float(np.clip(rng.uniform(-0.1, 1.1), 0, 1))
        partial = occlude(partial, rng.uniform(0.1, 0.4), start, rng.uniform(0, np.pi))
    if rng.random() < 0.07:  # A dark or shiny patch returns nothing.
        order = np.square(partial.xyz - rng.choice(partial.xyz)).sum(axis=1).argsort()
        partial = partial.take(order[int(rng.uniform(0.05, 0.35) * len(order)) :])
    if rng.random() < 0.08:  # Removing the ground also removes the bottom of the object.
        heights = partial.xyz[:, 2]
        partial = partial.take(heights >= np.quantile(heights, rng.uniform(0, 0.1)))
    if rng.random() < 0.6:
        partial = thin(partial, int(rng.uniform(0.5, 1) * len(partial.xyz)) + 1, rng)
    if rng.random() < 0.08:
        partial = add_strays(partial, rng.uniform(0, 0.02), rng)
    return partial


def occlude(partial: PartialCloud, share: float, start: float, angle: float) -> PartialCloud:
    """Return the cloud without the `share` of its points that a bar across the view hides.

    Args:
        start: the bar's position, from 0 at one edge of the object to 1 at the other.
        angle: the direction in which `start` moves the bar, in radians from the viewer's left.
    """
    _, left, up = view_axes(partial.xyz.mean(axis=0) - partial.sensor)
    across = np.cos(angle) * left + np.sin(angle) * up
    order = np.argsort(normalise(partial.xyz - partial.sensor) @ across)
    hidden = int(share * len(order))
    first = round(start * (len(order) - hidden))
    return partial.take(np.sort(np.delete(order, slice(first, first + hidden))))


def thin(partial: PartialCloud, count: int, rng: np.random.Generator) -> PartialCloud:
    """Return at most `count` random points, in their original order."""
    return partial.take(np.sort(rng.permutation(len(partial.xyz))[:count]))


def add_ghosts(partial: PartialCloud, share: float, rng: np.random.Generator) -> PartialCloud:
    """Return the cloud with a `share` of its points repeated in a mirror beside or under it.

    The mirror images have an intensity above 200 of 255. A cloud without intensity gets a low one.
    """
    xyz, intensity = partial.xyz, partial.intensity
    angle = rng.uniform(0, 2 * np.pi)
    normal = np.array([0, 0, -1.0] if rng.random() < 1 / 3 else [np.cos(angle), np.sin(angle), 0])
    depths = xyz @ normal
    mirror = depths.max() + rng.uniform(0, 0.3) * np.linalg.norm(np.ptp(xyz, axis=0))
    rows = rng.permutation(len(xyz))[: int(share * len(xyz))]
    images = xyz[rows] + 2 * (mirror - depths[rows, None]) * normal
    if not intensity.any():
        intensity = rng.uniform(20, 160, len(xyz)) / 255
    return PartialCloud(
        np.concatenate([xyz, images]),
        partial.sensor,
        np.concatenate([intensity, rng.uniform(201, 255, len(rows)) / 255]),
        np.concatenate([partial.age, partial.age[rows]]),
        partial.surroundings,
    )


def add_strays(partial: PartialCloud, share: float, rng: np.random.Generator) -> PartialCloud:
    """Return the cloud with a `share` of its points moved along their rays, as dust moves them."""
    size, xyz = np.linalg.norm(np.ptp(partial.xyz, axis=0)), partial.xyz.copy()
    rows = np.flatnonzero(rng.random(len(xyz)) < share)
    xyz[rows] += normalise(xyz[rows] - partial.sensor) * rng.normal(0.1, 0.3, (len(rows), 1)) * size
    return partial._replace(xyz=xyz)

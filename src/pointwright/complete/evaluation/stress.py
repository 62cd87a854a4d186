"""The same view, made harder or put elsewhere."""

from collections.abc import Iterator

import numpy as np

from pointwright.complete.faults import occluded, thinned, with_ghosts
from pointwright.complete.sighting import Sighting
from pointwright.geometry.footprint import turn_about_z
from pointwright.geometry.registration import rigid, transformed

_GHOSTS = 0.2
_HIDDEN = 0.3


def stressed(
    seen: Sighting, rng: np.random.Generator
) -> Iterator[tuple[str, Sighting, np.ndarray]]:
    """Each trial's name and sighting, and the (4, 4) transform that takes its result back."""
    same = np.eye(4)
    start, angle = rng.random(), rng.uniform(0, 2 * np.pi)
    hidden = occluded(seen, _HIDDEN, start, angle)
    # The bar moves by a tenth of the object a frame, and is still on it in all four.
    step = 0.1 / (1 - _HIDDEN) * (1 if start < 0.5 else -1)
    earlier = [occluded(seen, _HIDDEN, start + age * step, angle) for age in (1, 2, 3)]
    yield "ghosts", with_ghosts(seen, _GHOSTS, rng), same
    yield "30% hidden", hidden, same
    yield "30% hidden, at one edge", occluded(seen, _HIDDEN, 0, angle), same
    yield "30% hidden, with 3 earlier frames", hidden.after(earlier), same
    yield "200 points", thinned(seen, 200, rng), same
    yield "top 5%", seen.take(seen.xyz[:, 2] >= np.quantile(seen.xyz[:, 2], 0.95)), same
    for name, turn, shift in (("turned", angle, np.zeros(3)), ("moved", 0, rng.normal(0, 1e6, 3))):
        (change,) = rigid(turn_about_z(turn)[None], np.zeros(3), shift)
        sensor, xyz = transformed(seen.sensor[None], change)[0], transformed(seen.xyz, change)
        yield name, seen._replace(xyz=xyz, sensor=sensor), np.linalg.inv(change)

"""Joining patches into objects, surest pairs first, by a classifier that simulated clutter taught.

`python -m shipped.splitting` trains the two small networks in `classifiers.safetensors`.
"""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from pointwright.complete.splitting.patches import find_patches
from pointwright.complete.splitting.range_image import RangeImage
from pointwright.complete.splitting.regions import Regions

CLASSIFIERS = Path(__file__).with_name("classifiers.safetensors")

# The least probability for a join in each round: of neighbours, and then also across gaps.
_BORDER_ROUNDS = (0.985, 0.97, 0.95, 0.92, 0.87)
_GAP_ROUNDS = (0.88, 0.78, 0.65, 0.65, 0.65, 0.65)
_CRUMB_CELLS = 25  # A smaller region is no object, so it joins a neighbour more readily.
_CRUMB_BONUS = 0.4

PairScorer = Callable[[Regions, np.ndarray, np.ndarray], np.ndarray]
"""Gives the probability that each pair is one object, from the regions, pairs and features."""


class SplitDoubts(NamedTuple):
    """The probabilities that something is wrong with one object of a range image."""

    merged: float
    """It is really several objects, or none."""
    partial: float
    """Much of what shows of it went to other objects."""
    hidden: float
    """Much of it is behind something else, or out of view."""


def split_image(image: RangeImage) -> tuple[np.ndarray, list[SplitDoubts]]:
    """Return the (C,) object of each cell, counted from 0, and the doubts about each object."""
    weights, patches = _load_classifiers(), find_patches(image)
    regions = Regions(image, patches)
    features = join_regions(regions, lambda _, __, pairs: classify(weights, "pair", pairs)[:, 0])
    doubts = [SplitDoubts(*row) for row in classify(weights, "object", features).tolist()]
    return regions.of_patch[patches.of_cell], doubts


def join_regions(regions: Regions, score: PairScorer) -> np.ndarray:
    """Join regions in rounds, in place, and return features of each that is left.

    In a round, each region joins the best of its larger neighbours, so a small region never links
    two large ones. The features end with how doubtful its joins and its refusals were.
    """
    schedule = [(least, False) for least in _BORDER_ROUNDS] + [(p, True) for p in _GAP_ROUNDS]
    joins = np.empty((0, 3))  # The region, the size of what joined it, and the doubt.
    scored: bool | None = None
    for least, across_gaps in [*schedule, (np.inf, True)]:
        if scored != across_gaps:
            pairs, scored = regions.list_pairs(across_gaps), across_gaps
            features, alone = regions.describe(pairs)
            chances = score(regions, pairs, features)
        sizes = regions.sizes
        bonus = _CRUMB_BONUS * (sizes[pairs[:, 1]] < _CRUMB_CELLS) * across_gaps
        passed = np.flatnonzero(chances + bonus > least)
        if not len(passed):
            continue
        passed = passed[np.argsort(-chances[passed], kind="stable")]
        joiners, firsts = np.unique(pairs[passed, 1], return_index=True)
        best, roots = passed[firsts], np.arange(len(sizes))
        roots[joiners] = pairs[best, 0]
        while (roots[roots] != roots).any():
            roots = roots[roots]
        groups = np.unique(roots, return_inverse=True)[1]
        joins = np.vstack([joins, np.column_stack([joiners, sizes[joiners], 1 - chances[best]])])
        joins[:, 0] = groups[joins[:, 0].astype(int)]
        regions.join(groups)
        scored = None

    sizes, doubts = regions.sizes, np.full((5, len(regions.sizes)), 1e-4)
    joined = joins[:, 0].astype(int)
    shares = joins[:, 1] / sizes[joined]
    np.add.at(doubts[0], joined, shares * joins[:, 2])
    np.maximum.at(doubts[1], joined, np.minimum(10 * shares, 1) ** 2 * joins[:, 2])
    np.maximum.at(doubts[2], joined, np.minimum(30 * shares, 1) ** 2 * joins[:, 2])
    for own, other in (pairs.T, pairs.T[::-1]):
        shares = sizes[other] / (sizes[own] + sizes[other])
        np.add.at(doubts[3], own, shares * chances)
        np.maximum.at(doubts[4], own, np.minimum(4 * shares, 1) ** 2 * chances)
    return np.column_stack([alone, np.log(doubts).T]).astype(np.float32)


def classify(weights: Mapping[str, np.ndarray], name: str, features: np.ndarray) -> np.ndarray:
    """Return the (N, K) probabilities that the perceptron of this name gives (N, F) features."""
    values, layer = features, 0
    while f"{name}.{layer}.weight" in weights:
        values = np.maximum(values, 0) if layer else values
        values = values @ weights[f"{name}.{layer}.weight"] + weights[f"{name}.{layer}.bias"]
        layer += 1
    return np.asarray(1 / (1 + np.exp(-values.clip(-30, 30))))


@cache
def _load_classifiers() -> dict[str, np.ndarray]:
    return load_file(CLASSIFIERS)

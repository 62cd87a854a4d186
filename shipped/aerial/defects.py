"""Faults of real surveys: false points below and above the surface, gaps and ragged outlines."""

import numpy as np
from numpy.random import Generator

from shipped.aerial.grid import Frame, draw_log_uniform, draw_option
from shipped.aerial.site import BUILDING, HIGH_NOISE, LOW_NOISE, Site


def add_noise(site: Site, rng: Generator, table: np.ndarray) -> np.ndarray:
    """Return the table with low and high noise added, as single points and in groups."""
    spacing, found = site.side / len(table) ** 0.5, [table]
    if rng.random() < 0.8:
        seeds = table[rng.integers(len(table), size=int(draw_log_uniform(rng, 3, 250)))]
        roofs = table[table[:, 6] == BUILDING]
        if len(roofs) and rng.random() < 0.5:
            # Beams that are mirrored by a wall seem to end under the ground beside it.
            seeds = np.concatenate([seeds, roofs[rng.integers(len(roofs), size=len(seeds))]])
        deepest = draw_log_uniform(rng, 4, 60)
        places = seeds[:, :2] + rng.normal(0, 2, (len(seeds), 2))
        depths = deepest ** rng.random(len(seeds))
        found.append(_place_noise(site, rng, places, depths, LOW_NOISE))
        for _ in range(rng.integers(7)):
            count, depth = int(draw_log_uniform(rng, 3, 120)), draw_log_uniform(rng, 1.5, 60)
            places = _draw_group(site, rng, count, spacing * count**0.5 * rng.uniform(0.3, 1.5))
            depths = depth * (1 + rng.normal(0, draw_log_uniform(rng, 0.005, 0.25), count))
            found.append(_place_noise(site, rng, places, depths.clip(1), LOW_NOISE))
    if rng.random() < 0.65:
        count = int(draw_log_uniform(rng, 2, 120))
        heights = 10 * draw_log_uniform(rng, 3, 25) ** rng.random(count)
        places = rng.uniform(0, site.side, (count, 2))
        found.append(_place_noise(site, rng, places, heights, HIGH_NOISE))
        for _ in range(draw_option(rng, {0: 3, 1: 2, 3: 1})):
            count, height = int(draw_log_uniform(rng, 8, 2500)), draw_log_uniform(rng, 35, 250)
            places = _draw_group(site, rng, count, spacing * count**0.5 * rng.uniform(0.5, 4))
            cloud = _place_noise(site, rng, places, np.full(count, height), HIGH_NOISE)
            thickness = draw_log_uniform(rng, 0.4, height / 6)
            cloud[:, 2] = cloud[:, 2].max(initial=-1e3) + rng.normal(0, thickness, len(cloud))
            found.append(cloud)
    noisy = np.concatenate(found)
    added = noisy[len(table) :]
    # The fields of the false points must not differ from what this sensor gives.
    added[:, 4:6] = table[rng.integers(len(table), size=len(added)), 5:6]
    added[added[:, 6] == HIGH_NOISE, 4] = 1
    if not table[:, 3].any():
        added[:, 3] = 0
    return noisy


def _draw_group(site: Site, rng: Generator, count: int, radius: float) -> np.ndarray:
    """Return (N, 2) places in a round cluster or a streak."""
    stretch = 1.0 if rng.random() < 0.6 else rng.uniform(2, 6)
    along, across = rng.normal(0, radius / 2, (2, count))
    return site.draw_frame(rng).locate(along * stretch, across / stretch).T


def _place_noise(
    site: Site, rng: Generator, places: np.ndarray, gaps: np.ndarray, label: int
) -> np.ndarray:
    """Return rows that lie `gaps` metres under the ground, or over everything."""
    inside = (np.abs(places - site.side / 2) < site.side / 2).all(axis=1)
    places, gaps = places[inside], gaps[inside]
    cells = site.find_cells(places.T)
    if label == LOW_NOISE:
        z = site.ground[cells] - gaps
    else:
        z = np.max([site.ground[cells], site.top[cells], site.leaf_top[cells]], axis=0) + gaps
    shade = draw_log_uniform(rng, 0.05, 0.8) * rng.lognormal(0, 0.5, len(z))
    return np.column_stack([places, z, shade, np.tile((1, 1, label), (len(z), 1))])


def cut_gaps(site: Site, rng: Generator, table: np.ndarray) -> np.ndarray:
    """Return the table without a corner, a band between strips or a few patches."""
    cells, frame = site.find_cells(table[:, :2].T), site.draw_frame(rng, 0.7)
    shape = draw_option(rng, {"corner": 3, "band": 2, "patches": 2, "corridor": 1})
    if shape in ("corner", "corridor"):
        frame = Frame(site.side / 2, site.side / 2, frame.heading)
    across = site.measure_offsets(frame)[1][cells] / site.side
    if shape == "corner":
        return table[across < rng.uniform(0.1, 0.45)]
    if shape == "corridor":
        return table[np.abs(across) < rng.uniform(0.2, 0.4)]
    if shape == "band":
        return table[np.abs(across) > rng.uniform(0.01, 0.06)]
    return table[site.draw_noise(rng, site.side * rng.uniform(0.1, 0.3))[cells] < rng.uniform(1, 2)]

"""Rivers, canals, lakes and shores, carved into the terrain."""

import numpy as np
from numpy.random import Generator

from shipped.aerial.grid import Course, Frame, draw_log_uniform, draw_option, smooth_step
from shipped.aerial.site import FLOODED, OTHER, Site, draw_albedo


def add_water(site: Site, rng: Generator, frame: Frame, must_flow: bool = False) -> None:
    """Add one body of water at the frame. A river or canal runs along its heading."""
    still = {} if must_flow else {"lake": 3, "sea": 2}
    if still and np.ptp(site.ground) < 5:
        still["ditches"] = 2.5
    shape = draw_option(rng, {"river": 3, "canal": 2.5} | still)
    along, across = site.measure_offsets(frame)
    width = draw_log_uniform(rng, max(5, site.side / 28), min(site.side * 0.4, 120))
    has_quay = rng.random() < {"canal": 0.75, "sea": 0.3, "ditches": 0}.get(shape, 0.12)
    if shape in ("river", "canal"):
        course = Course.draw(site, rng, frame, 0.12 if shape == "river" else 0.02)
        inland = np.abs(across - course.measure_swing(along)) - width / 2
    elif shape == "lake":
        width = site.side * draw_log_uniform(rng, 0.12, 0.7)
        inland = np.hypot(along / rng.uniform(1, 2), across) - width / 2
    elif shape == "ditches":
        period, width = rng.uniform(25, 90), rng.uniform(2, 7)
        inland = np.abs((across + period / 2) % period - period / 2) - width / 2
    else:
        width, inland = rng.uniform(30, 120), across
    if shape not in ("canal", "ditches") and not has_quay:
        inland += site.draw_outline_noise(rng, width * rng.uniform(0.8, 2))
    if not (inland < 0).any():
        return
    bank = rng.uniform(0.5, 4) if has_quay else draw_log_uniform(rng, 0.25, 3.5)
    if shape == "ditches":
        bank = rng.uniform(0.25, 1)
    run = 0.01 if has_quay else bank * draw_log_uniform(rng, 0.8, 25 if shape == "sea" else 7)
    level = _carve_basin(site, rng, inland, bank, run)
    if shape != "ditches" and rng.random() < 0.25:
        rise = rng.uniform(1, 5)
        crest = run + rise * 3 + rng.uniform(2, 25)
        site.ground += (rise + 1 - np.abs(inland - crest) / 2.5).clip(0, rise)
    if shape != "canal" and not has_quay and rng.random() < 0.4:
        _add_reeds(site, rng, inland)
    if width > 9 and rng.random() < (0.75 if has_quay else 0.2):
        _add_boats(site, rng, inland, level, frame.heading)


def _carve_basin(site: Site, rng: Generator, inland: np.ndarray, bank: float, run: float) -> float:
    """Flood the cells where `inland` is negative, slope the land to them, and return the level."""
    shore = site.ground[np.abs(inland) < max(1.0, np.abs(inland).min() + 1)]
    low, high = np.percentile(shore, (10, 90)).tolist()
    reach = max((high - low) * rng.uniform(1.2, 4), 4)
    if rng.random() < 0.2:
        # The land keeps its height up to the shore, as in a gorge or on a rocky coast.
        reach /= 6
    above = site.ground - low
    above = np.maximum(above, -0.15 * above) * smooth_step(inland / reach)
    site.ground[:] = low + above - bank * (1 - inland / run).clip(0, 1) ** rng.uniform(1, 1.6)
    site.use[inland < 0] = FLOODED
    return low - bank


def _add_reeds(site: Site, rng: Generator, inland: np.ndarray) -> None:
    belt = np.abs(inland - 1) < rng.uniform(1, 4) * (0.6 + site.draw_noise(rng, 20))
    site.shrub_height[belt] = rng.uniform(0.8, 2.6) * rng.uniform(0.8, 1.1, belt.sum())
    site.shrub_density[belt] = rng.uniform(0.4, 2)


def _add_boats(site: Site, rng: Generator, inland: np.ndarray, level: float, turn: float) -> None:
    moorings = np.flatnonzero((inland < -2) & (inland > -6))
    for cell in rng.choice(moorings, rng.integers(1, 25) if len(moorings) else 0).tolist():
        x, y = site.centres[list(divmod(cell, site.size))].tolist()
        length = draw_log_uniform(rng, 4, 35)
        width = min(1.2 + length * 0.15, 6)
        plot = site.cover(Frame(x, y, turn), length, width)
        plot = plot.where(np.abs(plot.across) < width / 2 * (1 - (2 * plot.along / length) ** 4))
        if site.is_free(plot, FLOODED) and (inland[plot.cells] < 0).all():
            deck = level + rng.uniform(0.4, 1.2)
            site.build(plot, deck, OTHER, draw_albedo(rng))
            cabin = plot.where(plot.measure_inset(length * rng.uniform(0.2, 0.7), width * 0.7) > 0)
            site.build(cabin, deck + rng.uniform(0, min(length / 6, 2.5)), OTHER, draw_albedo(rng))

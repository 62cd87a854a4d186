"""Sites as plain as a drawing: a level or tilted field with blocks, steps, dikes and pits.

Salt flats, airfields, polders and clouds sampled from a model are this smooth. Without such sites
a network takes all that is level for water, and every sharp step for the wall of a building.
"""

import numpy as np
from numpy.random import Generator

from shipped.aerial.grid import draw_log_uniform
from shipped.aerial.tiles import BUILDING, GROUND, LABEL, LOW_NOISE


def draw_plain(rng: Generator, *, is_sparse: bool = False) -> np.ndarray:
    """Return the (N, 7) table of a plain site, sampled at random or on a grid."""
    density = draw_log_uniform(
        rng, *((1.5, 25) if rng.random() < 0.7 and not is_sparse else (0.1, 2))
    )
    points = draw_log_uniform(rng, *((2e3, 40e3) if is_sparse else (15e3, 110e3)))
    side = float(np.clip((points / density) ** 0.5, 40, 500))
    count = int(side * density**0.5)
    if rng.random() < 0.75:
        xy = rng.uniform(0, side, (count**2, 2))
    else:
        xy = np.mgrid[:count, :count].reshape(2, -1).T + rng.normal(0, 0.1, (count**2, 2))
        xy *= side / count
    table = np.column_stack([xy, np.zeros(len(xy)), np.ones((len(xy), 3)), np.zeros(len(xy))])
    table[:, LABEL] = GROUND
    if rng.random() < 0.4:
        table[:, 2] = xy @ rng.normal(0, draw_log_uniform(rng, 0.002, 0.1), 2)
    for _ in range(rng.choice(4, p=(0.4, 0.42, 0.12, 0.06))):
        table[:, 2] += _draw_step(xy, side, rng)
    for _ in range(rng.choice(4, p=(0.55, 0.3, 0.1, 0.05))):
        _add_block(table, side, rng)
    table[:, 2] += rng.normal(0, draw_log_uniform(rng, 0.004, 0.07), len(xy)) * (rng.random() < 0.9)
    if rng.random() < 0.35:
        low = rng.integers(len(xy), size=rng.integers(1, 40))
        low = low[table[low, LABEL] == GROUND]
        table[low, 2] -= draw_log_uniform(rng, 3, 40) * rng.uniform(0.7, 1.3, len(low))
        table[low, LABEL] = LOW_NOISE
    if rng.random() < 0.5:
        table[:, 3] = rng.uniform(0.3, 1.7, len(xy)) ** rng.uniform(0.1, 1)
    return table


def _draw_heading(rng: Generator) -> np.ndarray:
    """Return the (2, 2) rotation into a random frame, which is often that of the site's edges."""
    turn = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.integers(4) * np.pi / 2
    return np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])


def _draw_step(xy: np.ndarray, side: float, rng: Generator) -> np.ndarray:
    """Return the heights of a bench, a dike or a ditch that crosses the whole site."""
    across, along = ((xy - side * rng.uniform(0.25, 0.75, 2)) @ _draw_heading(rng)).T
    height = draw_log_uniform(rng, 1.5, 18)
    if rng.random() < 0.3:
        across = across + rng.uniform(0, 0.08) * side * np.sin(along / side * rng.uniform(3, 12))
    if rng.random() < 0.75:
        run = height * rng.uniform(0.1, 2) if rng.random() < 0.4 else 1e-3
        return height * (across / run).clip(0, 1)
    height, run = height / 2, height * rng.uniform(0.4, 1.5)
    shape = ((rng.uniform(1, 10) + run - np.abs(across)) / run).clip(0, 1)
    return height * shape * rng.choice([1, 1, -1])


def _add_block(table: np.ndarray, side: float, rng: Generator) -> None:
    """Raise a building with a flat or a gabled roof, and with no points on its walls."""
    length = min(side * rng.uniform(0.1, 0.8), 260)
    half = np.array([length, length * rng.uniform(0.5, 1)]) / 2
    centre = side / 2 + rng.uniform(-0.45, 0.45, 2) * (side - length)
    offsets = np.abs((table[:, :2] - centre) @ _draw_heading(rng))
    roof = (offsets < half).all(axis=1)
    if roof.any():
        ridge = rng.uniform(0, min(half[1], 7)) * (rng.random() < 0.25)
        eaves = table[roof, 2].max() + draw_log_uniform(rng, 3, 25)
        table[roof, 2] = eaves + ridge * (1 - offsets[roof, 1] / half[1])
        table[roof, LABEL] = BUILDING

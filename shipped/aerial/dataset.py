"""The scans that the aerial model trains on: real, varied, simulated, and mixtures of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import yaml
from numpy.random import Generator

from pointwright.progress import track_progress
from shipped.aerial.plains import draw_plain
from shipped.aerial.simulation import draw_landform, simulate_site
from shipped.aerial.tiles import (
    BUILDING,
    GROUND,
    LABEL,
    TABLE_CLASSES,
    WATER,
    read_real_tables,
    write_table,
)
from shipped.aerial.variants import (
    RealLand,
    Surface,
    add_strays,
    graft_land,
    make_surface,
    vary_land,
)

# The seeds of each part. The benchmarks test on those from a million up.
_SITES = {"train": range(360), "val": range(900_000, 900_024)}
_PLAINS = {"train": range(150), "val": range(900_000, 900_008)}
_SPARSE_PLAINS = {"train": range(1000, 1200), "val": range(0)}
# Further sites of the kinds that are hardest to learn.
_HARD_SITES = {"train": range(1000, 1080), "val": range(0)}
_HARD_KINDS = ("hall", "bridge", "hall", "step", "bridge", "shore", "campus", "quarry")

# Crops are drawn by point, so a scan of bare fields is cut down, and one with houses is repeated.
_MAX_BARE_POINTS = 200_000
_BUILT_UP_REPEATS = 3
_LANDFORM_CELLS = 500
_RELIEF_KINDS = (
    *["hillside town"] * 4,
    "forest",
    "mountain",
    "cliff",
    "quarry",
    "terraces",
    "dike",
)
# A dense site is small by default, so every so many are made wide enough for a large roof.
_WIDE_EVERY = 18
_WIDE_KINDS = ("hall", "hall", "hall", "campus", "quarry", "step", "shore", "bridge")
# Cars, fences and balconies show only in dense scans of towns, of which few are real.
_DENSE_TOWN_EVERY = 7
_TOWN_KINDS = ("village", "village", "old town", "campus", "hillside town")


def write_dataset(data: Path, folder: Path) -> None:
    """Fill the folders `train` and `val`. No real point is in both, not even as a variant."""
    for (part, seeds), tables in zip(_SITES.items(), read_real_tables(data), strict=True):
        scans = folder / part / "scans"
        scans.mkdir(parents=True, exist_ok=True)
        (scans / "classes.yaml").write_text(yaml.safe_dump(TABLE_CLASSES, sort_keys=False), "utf-8")
        for name, table in tables.items():
            for number, copy in enumerate(_balance(table) if part == "train" else [table]):
                write_table(copy, scans / f"real-{name}-{number}.ply")
        lands = [RealLand(table) for table in tables.values()]
        for number, land in enumerate(lands):
            write_table(make_noisy_site(number, land), scans / f"noisy-{number}.ply")
        for seed in track_progress("Simulating", seeds):
            for name, table in make_sites(seed, lands):
                write_table(table, scans / f"{name}-{seed}.ply")
        for seed in track_progress("Simulating", _HARD_SITES[part]):
            site = simulate_site(seed, kind=_HARD_KINDS[seed % len(_HARD_KINDS)])
            write_table(site, scans / f"simulated-{seed}.ply")
        for seed in (*_PLAINS[part], *_SPARSE_PLAINS[part]):
            rng, is_sparse = np.random.default_rng([2, seed]), seed in _SPARSE_PLAINS[part]
            write_table(draw_plain(rng, is_sparse=is_sparse), scans / f"plain-{seed}.ply")


def make_sites(seed: int, lands: Sequence[RealLand]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a simulated site, perhaps with real land in it, and for every other seed a variant."""
    rng = np.random.default_rng([1, seed])
    site = _simulate_site(seed, rng)
    density = len(site) / np.ptp(site[:, :2], axis=0).prod()
    dense_enough = [land for land in lands if land.density > 0.6 * density]
    has_returns = site[:, 3].any() and (site[:, LABEL] == GROUND).mean() > 0.1
    if dense_enough and has_returns and rng.random() < 0.4:
        yield "mixed", graft_land(site, _choose_land(dense_enough, rng), rng)
    else:
        yield "simulated", site

    def draw_relief(side: float) -> Surface:
        cell = side / _LANDFORM_CELLS
        return make_surface(draw_landform(side, cell, rng, rng.choice(_RELIEF_KINDS)), cell)

    if seed % 2:
        yield "varied", vary_land(_choose_land(lands, rng), draw_relief, rng)


def make_noisy_site(seed: int, land: RealLand) -> np.ndarray:
    """Return a square of real land at its own density, with many stray points."""
    rng = np.random.default_rng([3, seed])
    side = (_MAX_BARE_POINTS / land.density) ** 0.5
    return add_strays(land.spread(min(side, *land.size), land.density, False, rng), rng)


def _simulate_site(seed: int, rng: Generator) -> np.ndarray:
    if seed % _WIDE_EVERY == 0:
        kind, side = rng.choice(_WIDE_KINDS), rng.uniform(170, 290)
        return simulate_site(seed, kind=kind, side=side, density=rng.uniform(25e4, 35e4) / side**2)
    if seed % _DENSE_TOWN_EVERY == 0:
        return simulate_site(seed, kind=rng.choice(_TOWN_KINDS), density=rng.uniform(6, 30))
    return simulate_site(seed)


def _balance(table: np.ndarray) -> list[np.ndarray]:
    labels = table[:, LABEL]
    if (labels == GROUND).mean() > 0.85:
        return [table[np.argsort(table[:, 1])[-_MAX_BARE_POINTS:]]]
    return [table] * (_BUILT_UP_REPEATS if (labels == BUILDING).mean() > 0.02 else 1)


def _choose_land(lands: Sequence[RealLand], rng: Generator) -> RealLand:
    """Return a random land. One with many buildings, much water or a wide area is likelier."""

    def weigh(land: RealLand) -> float:
        labels = land.table[:, LABEL]
        variety = 0.3 * (labels != GROUND).mean() + 3 * (labels == BUILDING).mean() ** 0.7
        return float((0.05 + variety + (labels == WATER).mean() ** 0.5) * land.size.prod() ** 0.25)

    weights = np.array([weigh(land) for land in lands])
    return lands[rng.choice(len(lands), p=weights / weights.sum())]

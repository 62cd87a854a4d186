"""Training tiles: real ones, and simulated towns with patches of real land set into them."""

from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.spatial import KDTree

import pointwright as pw
from shipped.aerial.flight import COLUMNS, scan_site
from shipped.aerial.site import GROUND, SIDE, draw_smooth_noise, locate_cells
from shipped.aerial.town import draw_site

# The share of each real tile, at its northern edge, that is kept for validation.
_HELD_OUT = 0.15


def read_table(path: Path) -> np.ndarray:
    """Return a tile as (N, 7) `COLUMNS`, from its lowest corner, with ground intensity near 1."""
    cloud = pw.read(path)
    labels, intensity = cloud.labels, cloud.intensity
    shade = intensity / np.median(intensity[labels == GROUND])
    return np.column_stack([cloud.xyz - cloud.xyz.min(axis=0), shade, *cloud.returns, labels])


def write_table(table: np.ndarray, path: Path) -> None:
    fields = dict(zip(COLUMNS[3:], table[:, 3:].T.astype(np.float32), strict=True))
    pw.write(pw.PointCloud(table[:, :3], fields), path)


def split_tile(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the part to train on and the part to validate on."""
    held = table[:, 1] > (1 - _HELD_OUT) * table[:, 1].max()
    return table[~held], table[held]


def flatten_terrain(table: np.ndarray) -> np.ndarray:
    """Return the tile with heights above its smoothed ground, where that is known."""
    ground = table[table[:, 6] == GROUND][::8]
    if len(ground) < 12:
        return table[:0]
    gaps, near = KDTree(ground[:, :2]).query(table[:, :2], 12)
    table = table.copy()
    table[:, 2] -= ground[near, 2].mean(axis=1)
    return table[gaps[:, 0] < 6]


def simulate_town_tile(land: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a simulated town, whose open ground is partly a window of the real, flat `land`.

    With real ground and trees beside simulated buildings, a network cannot tell the classes
    apart by telling simulation from reality.
    """
    site = draw_site(rng)
    window = land.copy()
    window[:, :2] -= rng.uniform(0, (land[:, :2].max(axis=0) - SIDE).clip(0))
    window = window[((window[:, :2] >= 0) & (window[:, :2] < SIDE)).all(axis=1)]
    covered = np.zeros((int(SIDE), int(SIDE)), bool)
    covered[*window[:, :2].astype(int).T] = True
    real_density = (window[:, 4] == 1).sum() / max(covered.sum(), 1)
    density = rng.uniform(8, 32)
    window = window[rng.random(len(window)) * real_density < density]

    real = draw_smooth_noise(rng, 22) > rng.uniform(-0.8, 1.5)
    real &= ~maximum_filter(site.label > 0, 5) & np.isinf(site.leaf_top)
    real &= np.kron(maximum_filter(covered, 2), np.ones((10, 10), bool))
    window = window[real[locate_cells(window[:, :2])]]
    window[:, 2] += site.ground[locate_cells(window[:, :2])]
    simulated = scan_site(site, density, rng)
    return np.concatenate([simulated[~real[locate_cells(simulated[:, :2])]], window])

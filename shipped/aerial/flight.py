"""An airborne scanner flown over a site: slanted beams, several returns each."""

import numba
import numpy as np

from shipped.aerial.site import CELL, CELLS, GROUND, SIDE, VEGETATION, Site

_STEP = 0.05
_MAX_RETURNS = 5
_MIN_RETURN_GAP = 0.8
COLUMNS = ("x", "y", "z", "intensity", "return_number", "number_of_returns", "label")


def scan_site(site: Site, pulses_per_square_metre: float, rng: np.random.Generator) -> np.ndarray:
    """Return (N, 7) LiDAR returns in the order of `COLUMNS`, from one to three strips."""
    strips, found = rng.integers(1, 4), []
    solid = np.stack([site.top, site.bottom, site.opacity, site.albedo, site.label], axis=-1)
    leaves = np.stack([site.leaf_top, site.leaf_bottom, site.leaf_density], axis=-1)
    ground = np.stack([site.ground, site.ground_albedo], axis=-1)
    leaf_albedo, speckle = rng.uniform(0.5, 1.2), rng.uniform(0.05, 0.2)
    ceiling = max(site.top.max(), site.leaf_top.max(), site.ground.max()) + _STEP
    for _ in range(strips):
        targets = _draw_scan_lines(pulses_per_square_metre / strips, rng)
        bearing, slant = rng.uniform(0, 2 * np.pi), np.tan(np.radians(rng.uniform(3, 27)))
        lean = slant * np.array([np.cos(bearing), np.sin(bearing)])
        returns = _trace_beams(targets, lean, ceiling, solid, leaves, ground, leaf_albedo, rng)
        returns[:, :3] += rng.normal(0, rng.uniform(0.005, 0.03), (len(returns), 3))
        returns[:, :3] += rng.normal(0, (0.04, 0.04, 0.015))
        returns[:, 3] *= np.exp(rng.normal(0, speckle, len(returns)) + rng.normal(0, 0.1))
        # Beams that come in from outside hit the site's cut sides.
        inside = (np.abs(returns[:, :2] - SIDE / 2) < SIDE / 2 - 0.25).all(axis=1)
        found.append(returns[inside & (returns[:, 3] > 0.03)])
    return np.concatenate(found)


def _draw_scan_lines(density: float, rng: np.random.Generator) -> np.ndarray:
    ratio, turn = rng.uniform(1, 1.8), rng.uniform(0, np.pi)
    steps = np.array([ratio, 1 / ratio]) / density**0.5
    across, along = np.meshgrid(*(np.arange(-SIDE, SIDE, step) for step in steps))
    along = along + rng.uniform(0, steps[1], along.shape[1])
    lines = np.column_stack([across.ravel(), along.ravel()])
    lines += rng.normal(0, rng.uniform(0.02, 0.2), lines.shape) * steps
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    lines = lines @ rotation
    return lines[(np.abs(lines) < SIDE * 0.7).all(axis=1)] + SIDE / 2


@numba.njit
def _trace_beams(
    targets: np.ndarray,
    lean: np.ndarray,
    ceiling: float,
    solid: np.ndarray,
    leaves: np.ndarray,
    ground: np.ndarray,
    leaf_albedo: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Step each beam down from the ceiling to the (x, y) at which it would cross z = 0."""
    out, count = np.empty((len(targets) * _MAX_RETURNS, 7)), 0
    floor = ground[:, :, 0].min() - _STEP
    for target in targets:
        first, energy, z = count, 1.0, ceiling + rng.random() * _STEP
        while energy > 0.12 and count - first < _MAX_RETURNS and z > floor:
            z -= _STEP
            x, y = target[0] + z * lean[0], target[1] + z * lean[1]
            if not (0 <= x < SIDE and 0 <= y < SIDE):
                continue
            i, j = min(int(x / CELL), CELLS - 1), min(int(y / CELL), CELLS - 1)
            if z < ground[i, j, 0]:
                surface, share, albedo, label = ground[i, j, 0], 1.0, ground[i, j, 1], GROUND
            elif solid[i, j, 1] < z < solid[i, j, 0]:
                if rng.random() > solid[i, j, 2]:
                    z -= _MIN_RETURN_GAP
                    continue
                surface, albedo, label = solid[i, j, 0], solid[i, j, 3], int(solid[i, j, 4])
                # A beam on an edge, or one that grazes a wall, goes on in part.
                beside = solid[min(i + 1, CELLS - 1), min(j + 1, CELLS - 1), 0]
                beside = min(beside, solid[max(i - 1, 0), max(j - 1, 0), 0])
                split = beside < z - _MIN_RETURN_GAP and rng.random() < 0.6
                share = rng.uniform(0.2, 0.8) if split else 1.0
            elif leaves[i, j, 1] < z < leaves[i, j, 0] and rng.random() < leaves[i, j, 2] * _STEP:
                surface, albedo, label = np.inf, leaf_albedo * rng.uniform(0.6, 1.2), VEGETATION
                share = min(rng.uniform(0.1, 0.8) + 0.15 * leaves[i, j, 2], 1.0)
            else:
                continue
            through_top = surface - z < 2 * _STEP
            if not through_top and label != VEGETATION:
                albedo *= 0.5
            if count == first or out[count - 1, 2] - z > _MIN_RETURN_GAP:
                height = surface if through_top else z
                out[count] = (
                    x,
                    y,
                    height,
                    albedo * energy * share,
                    count - first + 1.0,
                    0.0,
                    float(label),
                )
                count += 1
            energy *= 1 - share
            z -= _MIN_RETURN_GAP / 2
        out[first:count, 5] = count - first
    return out[:count]

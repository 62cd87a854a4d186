"""Clouds from dense image matching: the top surface alone, with rounded edges."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter, map_coordinates, maximum_filter

from shipped.aerial.grid import draw_log_uniform
from shipped.aerial.site import ABSENT, FLOODED, GROUND, VEGETATION, WATER, Site


def match_images(site: Site, density: float, rng: Generator) -> np.ndarray:
    """Return (N, 7) single returns without intensity, `density` for each square metre."""
    surface = site.ground.copy()
    labels = np.where(site.use == FLOODED, WATER, GROUND).astype(np.uint8)
    shrubs = np.where(site.shrub_height > 0, site.ground + site.shrub_height, ABSENT)
    solids = np.where(site.opacity > 0.5, site.top, ABSENT)
    for layer, label in ((shrubs, VEGETATION), (solids, site.label), (site.leaf_top, VEGETATION)):
        labels = np.where(layer > surface, label, labels)
        surface = np.maximum(surface, layer)
    spacing = density**-0.5
    blur = max(spacing * rng.uniform(0.4, 1.3), 0.12) / site.cell
    lift = gaussian_filter(site.to_square(surface - site.ground), blur).ravel()
    # Points on the skirt that smoothing gives an object belong to that object.
    objects = site.to_square(np.where(np.isin(labels, (GROUND, WATER)), 0, labels))
    nearby = maximum_filter(objects, 2 * int(3 * blur) + 3).ravel()
    labels = np.where((objects.ravel() == 0) & (lift > 0.3) & (nearby > 0), nearby, labels)
    surface = gaussian_filter(site.to_square(site.ground), blur / 2).ravel() + lift
    errors = site.draw_noise(rng, spacing * rng.uniform(3, 10))
    surface += errors * draw_log_uniform(rng, 0.015, 0.1)
    surface += np.where(labels == WATER, errors * draw_log_uniform(rng, 0.05, 0.7), 0)

    places = np.mgrid[0 : site.side : spacing, 0 : site.side : spacing].reshape(2, -1)
    places += rng.normal(0, spacing * draw_log_uniform(rng, 0.01, 0.5), places.shape)
    cells = site.find_cells(places)
    z = map_coordinates(site.to_square(surface), places / site.cell - 0.5, order=1, mode="nearest")
    ones = np.ones(len(z))
    table = np.column_stack([*places, z, 0 * ones, ones, ones, labels[cells]])
    holes = site.draw_noise(rng, rng.uniform(4, 20))[cells]
    return table[holes < np.where(labels[cells] == WATER, rng.uniform(-1, 1.5), rng.uniform(2, 4))]

"""Ray marching of laser beams through a site's rasters, with several returns for each."""

import numba
import numpy as np
from numpy.random import Generator
from scipy.ndimage import maximum_filter

from shipped.aerial.site import FLOODED, GROUND, VEGETATION, WATER, Site

_MAX_RETURNS = 6
# Empty air is skipped in blocks of this many cells on a side.
_BLOCK = 8
# A beam with less than this share of its energy left gives no more returns.
_LEAST_ENERGY = 0.08


def trace_beams(
    site: Site, beams: np.ndarray, return_gap: float, wall_share: float, rng: Generator
) -> np.ndarray:
    """Return the (N, 7) returns of (M, 6) beams, in order.

    A beam is a point on it, its shift in x and y for each metre of height, and a label. If the
    label is not 0, the point is a first return from a strand. Returns are at least `return_gap`
    metres apart, and walls return only `wall_share` of the beams that hit them.
    """
    highest = np.maximum(np.maximum(site.top, site.leaf_top), site.ground + site.shrub_height)
    ceilings, starts = site.to_square(highest), np.arange(0, site.size, _BLOCK)
    for axis in (1, 0):
        ceilings = np.maximum.reduceat(ceilings, starts, axis)
    ceilings = maximum_filter(ceilings, 3) + 0.05
    rasters = (
        (site.ground, site.ground_albedo, site.shrub_height, site.shrub_density),
        (site.top, site.bottom, site.albedo, site.opacity),
        (site.leaf_top, site.leaf_bottom, site.leaf_density),
        (site.label, site.use),
    )
    sensor = return_gap, wall_share, rng.uniform(0.45, 1.2)
    return _march(beams, ceilings, rasters, site.cell, site.size, sensor, rng)


@numba.njit(cache=True, fastmath=True)
def _interpolate(raster: np.ndarray, u: float, v: float, size: int, tolerance: float) -> float:
    """Interpolate bilinearly, or take the nearest cell where the four differ by `tolerance`."""
    u, v = min(max(u - 0.5, 0.0), size - 1.001), min(max(v - 0.5, 0.0), size - 1.001)
    i, j = int(u), int(v)
    u, v, at = u - i, v - j, i * size + j
    a, b, c, d = raster[at], raster[at + 1], raster[at + size], raster[at + size + 1]
    if max(a, b, c, d) - min(a, b, c, d) > tolerance:
        return raster[at + int(u + 0.5) * size + int(v + 0.5)]
    return (a * (1 - v) + b * v) * (1 - u) + (c * (1 - v) + d * v) * u


@numba.njit(cache=True, fastmath=True)
def _march(
    beams: np.ndarray,
    ceilings: np.ndarray,
    rasters: tuple,
    cell: float,
    size: int,
    sensor: tuple[float, float, float],
    rng: Generator,
) -> np.ndarray:
    """Step each beam down, one cell sideways at most, and leap where the air is empty."""
    ground, ground_albedo, shrub_height, shrub_density = rasters[0]
    top, bottom, albedo, opacity = rasters[1]
    leaf_top, leaf_bottom, leaf_density = rasters[2]
    labels, use = rasters[3]
    return_gap, wall_share, leaf_albedo = sensor
    out, count = np.empty((len(beams) * _MAX_RETURNS, 7), np.float32), 0
    sky = ceilings.max()
    for beam in range(len(beams)):
        x0, y0, z0, lean_x, lean_y, strand = beams[beam]
        lean = max(abs(lean_x), abs(lean_y), 0.01)
        step, leap = min(cell / lean, 0.8), (_BLOCK - 1) * cell / lean
        first, energy, z, is_through = count, 1.0, float(sky), False
        if strand:
            share = rng.uniform(0.05, 0.35)
            out[count, 0], out[count, 1], out[count, 2] = x0, y0, z0
            out[count, 3], out[count, 4], out[count, 6] = share * 0.7, 1, strand
            count, energy, z = count + 1, 1 - share, z0
        # The optical depth of foliage that the beam passes before its next return.
        free_path = rng.standard_exponential()
        while energy > _LEAST_ENERGY and count - first < _MAX_RETURNS:
            middle = z - step / 2 - z0
            u, v = (x0 + middle * lean_x) / cell, (y0 + middle * lean_y) / cell
            i, j = min(max(int(u), 0), size - 1), min(max(int(v), 0), size - 1)
            air = z - ceilings[i // _BLOCK, j // _BLOCK]
            if air > step:
                z -= min(air, leap)
                continue
            at, low = i * size + j, z - step
            floor = _interpolate(ground, u, v, size, 1e9)
            hit, label, share, shade = low, 0, 1.0, 1.0
            if floor >= low:
                # On a vertical face the beam stops where it is, not at the top of the face.
                hit = floor if floor < z + 2.2 * cell else z - 0.5 * step * rng.random()
                shade = ground_albedo[at]
                # Interpolation lifts a shore cell's surface up the quay wall, which is ground.
                label = WATER if use[at] == FLOODED and hit < ground[at] + 0.05 else GROUND
            if labels[at] and not is_through and bottom[at] < z:
                roof = _interpolate(top, u, v, size, 2.2 * cell)
                if roof >= hit:
                    is_through = rng.random() > opacity[at]
                    if not is_through:
                        is_wall = roof > z + 2 * cell
                        if is_wall and rng.random() > wall_share:
                            break
                        hit = z - step * rng.random() * 0.5 if is_wall else roof
                        hit, label = max(hit, floor + 0.1), int(labels[at])
                        shade = albedo[at] * (0.5 if is_wall else 1.0)
                        # A beam on an edge goes on in part.
                        beside = min(
                            top[max(at - size - 1, 0)], top[min(at + size + 1, size**2 - 1)]
                        )
                        if not is_wall and beside < hit - 1.5 and rng.random() < 0.06 / cell:
                            share, is_through = rng.uniform(0.2, 0.8), True
            elif is_through and not labels[at]:
                is_through = False
            upper, lower, density = (
                min(z, leaf_top[at]),
                max(hit, leaf_bottom[at]),
                leaf_density[at],
            )
            if upper <= lower and shrub_height[at] > 0 and not labels[at]:
                upper, lower = min(z, floor + shrub_height[at]), max(hit, floor + 0.15)
                density = shrub_density[at]
            if upper > lower:
                if free_path < (upper - lower) * density:
                    hit, label = upper - free_path / density, VEGETATION
                    share = min(rng.uniform(0.1, 0.8) + 0.2 * density, 1.0)
                    shade = leaf_albedo * rng.uniform(0.6, 1.2)
                    free_path = rng.standard_exponential()
                else:
                    free_path -= (upper - lower) * density
            if label == 0:
                z = low
                continue
            if is_through and label == GROUND and bottom[at] < hit < top[at] - 3:
                break
            if count == first or out[count - 1, 2] - hit > return_gap:
                # Keeping the place at which the surface was sampled leaves slopes smooth.
                shift = hit - z0 if label == VEGETATION else middle
                out[count, 0], out[count, 1] = x0 + shift * lean_x, y0 + shift * lean_y
                out[count, 2], out[count, 3] = hit, shade * energy * share
                out[count, 4], out[count, 6] = count - first + 1, label
                count += 1
            energy *= 1 - share
            z = hit - 0.3
        out[first:count, 5] = count - first
    return out[:count]

"""Floor, roof, goaf, coal wall and loose rubble."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import maximum_filter1d, zoom

from pointwright.geometry.registration import transformed
from pointwright.simulate.solids import Mesh, ball, join, sheet
from pointwright.supports.scene.line import Standing
from pointwright.supports.scene.roadway import Roadway
from pointwright.supports.scene.support import Factory
from pointwright.supports.scene.surfaces import COAL, ROCK

_CELL = 0.16


def rock(factory: Factory, line: list[Standing], road: Roadway, rng: np.random.Generator) -> Mesh:
    u = rng.uniform
    outlines = np.array([_outline(factory, standing) for standing in line])
    rear, top = outlines[:, 0, 0].min() - u(0.2, 1.5), outlines[:, :, 1].max() + 1
    front = road.coal + road.origins[:, 0].max() + 0.6
    x, y, z = (np.arange(a, b + _CELL, _CELL) for a, b in ((rear, front), road.ends, (-0.4, top)))

    floor = road.at(0, y[:, None], np.zeros(len(x)))
    floor[..., 0] = x
    floor[..., 2] += _rough(floor, u(0, 0.035), rng)
    floor[..., 2] += np.maximum(_rough(floor, u(0, 0.2) * (rng.random() < 0.6), rng, fine=0.15), 0)

    wall = road.at(road.coal, y[:, None], z)
    if rng.random() < 0.5:  # The shearer has cut all of it.
        wall[..., 0] = wall[..., 0].max()
    wall[..., 0] += _rough(wall, u(0, 0.1), rng) + u(-0.02, 0.06) * z
    parts = [join([sheet(floor), sheet(wall), *_lumps(road, rear, rng)], COAL)]

    nearest = np.searchsorted((road.places[1:] + road.places[:-1]) / 2, y)
    profiles = np.array([np.interp(x, *outline.T) for outline in outlines])
    cover = floor.copy()
    cover[..., 2] = maximum_filter1d(profiles[nearest], 5, axis=0)
    in_goaf = x < outlines[nearest, 2, :1]
    if rng.random() < 0.2:  # The roof has not yet caved.
        cover[..., 2] = np.maximum(cover[..., 2], in_goaf * outlines[nearest, 3, 1:])
    cover[..., 2] += u(0, 0.06) + np.abs(_rough(cover, u(0, 0.07), rng))
    cover[..., 2] += in_goaf * (u(0, 0.3) + np.abs(_rough(cover, u(0, 0.25), rng, fine=1)))
    cover[:, 0, 2] = -0.2
    first = 0 if rng.random() < 0.85 else np.searchsorted(x, outlines[:, 2, 0].max())
    if rng.random() < 0.95:
        parts.append(sheet(cover[:, first:]))

    for end in road.ends if rng.random() < 0.6 else ():
        rib = np.stack(np.broadcast_arrays(x[:, None], end, z), axis=-1)
        rib[..., 1] += _rough(rib, u(0, 0.08), rng)
        parts.append(sheet(rib))
    return join(parts, ROCK)


def _outline(factory: Factory, standing: Standing) -> np.ndarray:
    """(5, 2) x and z of what the rock rests on, from the goaf's floor to the canopy's tip."""
    design, shield = factory.design, factory.shield
    back = [(along, 0, shield.outside) for along in (shield.heel, design.linkage.shield)]
    top = [(design.tail + 0.35, 0, design.thickness), (design.tip, 0, design.thickness + 0.05)]
    heel, hinge = transformed(back, standing.seam_from_base @ standing.stance.shield)
    tail, tip = transformed(top, standing.seam_from_canopy)
    tail[0] = max(tail[0], hinge[0] + 0.01)
    return np.array([(heel[0] - 0.7, 0, 0), heel, hinge, tail, tip])[:, ::2]


def _rough(
    grid: np.ndarray, metres: float, rng: np.random.Generator, fine: float | None = None
) -> np.ndarray:
    """Relief for an (M, K, 3) grid: swells, and a share `fine` of jags from cell to cell."""
    rows, columns = grid.shape[:2]
    cells = int(rng.integers(3, 9))
    swells = zoom(rng.normal(size=(rows // cells + 2, columns // cells + 2)), cells, order=1)
    jags = rng.normal(0, rng.uniform(0.1, 0.7) if fine is None else fine, (rows, columns))
    return metres * (swells[:rows, :columns] + jags)


def _lumps(road: Roadway, rear: float, rng: np.random.Generator) -> Iterator[Mesh]:
    u, largest = rng.uniform, rng.uniform(0.1, 0.35)
    for _ in range(int(max(u(-1, 3), 0) * (road.ends[1] - road.ends[0]))):
        radii = u(0.3, 1) * largest * u(0.6, 1.3, 3)
        lump = ball(road.at(u(rear, road.coal), u(*road.ends), u(0, 0.3)), radii, 6)
        yield lump._replace(
            vertices=lump.vertices + rng.normal(0, 0.15, lump.vertices.shape) * radii
        )

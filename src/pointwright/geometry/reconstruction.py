"""A closed triangle mesh through points that cover a whole object.

Poisson reconstruction finds the inside, but loses walls that are thinner than a voxel. So the solid
is joined with a thin shell around all points, and the vertices are then drawn back to the points.
"""

import numpy as np
from scipy import fft, ndimage, sparse
from skimage.measure import marching_cubes

from pointwright.geometry.mesh import Mesh
from pointwright.geometry.neighbours import k_nearest, neighbourhood_normals
from pointwright.geometry.transforms import normalise

_NEIGHBOURS = 12
_CELL_SPACINGS = 1.5  # A voxel's side, in mean distances between points.
_MAX_CELLS = 200  # Along the longest side.
_MAX_AREA_MEDIANS = 4  # A stray point stands for no more surface than this many usual ones.
_MIN_PART_SHARE = 0.01  # Of the voxels. Smaller loose parts are specks.
_MIN_MOUTH_SHARE = 0.6  # Of a hollow's radius. A narrower hole is a gap between points.
_VIEWS = 24

# Lengths in voxels.
_PADDING = 6
_BLUR = 0.7
_MIN_MOUTH = 6
_SHELL_DENSITY = 0.2  # Of surface in a voxel. A sheet exceeds it for a voxel to each side.
_MAX_PULL = 2.0  # A vertex farther from all points spans a hole, and stays.
_SKIN = 0.08  # Vertices stop this short of the points, so that a sheet keeps two sides.


def reconstruct_surface(xyz: np.ndarray, normals: np.ndarray | None = None) -> Mesh:
    """Return a watertight mesh, wound outward, through (N, 3) points of which some differ.

    Without (N, 3) outward `normals`, each point's outside is the side from which it is visible.
    """
    origin = xyz.min(axis=0)
    local = xyz - origin
    distances, neighbours = k_nearest(local, local, _NEIGHBOURS + 1)
    areas = np.pi * distances[:, -1] ** 2 / _NEIGHBOURS
    areas = areas.clip(max=_MAX_AREA_MEDIANS * np.median(areas) or None)
    cell = max(_CELL_SPACINGS * np.sqrt(areas.mean()), local.max() / _MAX_CELLS)
    local = local / cell + _PADDING
    if normals is None:
        normals = _orient_by_visibility(local, neighbours)
    # A point counts for some surface even if it has many copies.
    areas = np.maximum(areas / cell**2, 1e-3)
    solid = _keep_outer_surfaces(_measure_solid(local, normals, areas))
    vertices, faces, _, _ = marching_cubes(solid, 0, gradient_direction="ascent")
    vertices = _pull_to_points(vertices.astype(float), faces, local)
    return Mesh.from_triangles((vertices - _PADDING) * cell + origin, faces)


def _orient_by_visibility(xyz: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Return (N, 3) normals that face the viewers who see each point. Lengths are in voxels."""
    seen_from = np.zeros_like(xyz)
    centred = xyz - xyz.mean(axis=0)
    half = int(np.linalg.norm(centred, axis=1).max() / 1.5) + 2
    for axes in np.linalg.qr(np.random.default_rng(0).normal(size=(_VIEWS // 2, 3, 3))).Q:
        x, y, z = (centred @ axes).T
        pixels = (x / 1.5 + half).astype(int) * 2 * half + (y / 1.5 + half).astype(int)
        for sign in (1, -1):
            front = np.full(4 * half**2, -np.inf)
            np.maximum.at(front, pixels, sign * z)
            seen_from[sign * z > front[pixels] - 1.5] += sign * axes[:, 2]
    normals = neighbourhood_normals(xyz, neighbours)
    return normals * np.sign((normals * seen_from[neighbours].sum(axis=1)).sum(axis=1))[:, None]


def _measure_solid(xyz: np.ndarray, normals: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Return a grid that is positive inside the object and near its points, given in voxels."""
    shape = [fft.next_fast_len(int(side) + _PADDING + 2, real=True) for side in xyz.max(axis=0)]
    corners = np.indices((2, 2, 2)).reshape(3, 8).T
    cells = xyz.astype(int)[:, None] + corners
    weights = (1 - np.abs(xyz[:, None] - cells)).prod(axis=2) * areas[:, None]
    flat = np.ravel_multi_index(tuple(cells.reshape(-1, 3).T), shape)

    def spread(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(flat, (weights * values[:, None]).ravel(), np.prod(shape))
        return sums.astype(np.float32).reshape(shape)

    # The indicator's gradient is the inward normal, so its Laplacian is minus their divergence.
    waves = np.ix_(fft.fftfreq(shape[0]), fft.fftfreq(shape[1]), fft.rfftfreq(shape[2]))
    x, y, z = (np.float32(2 * np.pi) * wave.astype(np.float32) for wave in waves)
    squared = x * x + y * y + z * z
    spectrum = sum(k * fft.rfftn(spread(n)) for k, n in zip((x, y, z), normals.T, strict=True))
    spectrum *= 1j * np.exp(-squared * _BLUR**2 / 2) / np.maximum(squared, 1e-12)
    inside = fft.irfftn(spectrum, shape)
    inside -= np.median(inside[0])
    density = ndimage.gaussian_filter(spread(np.ones(len(xyz))), _BLUR)
    # The logarithm's root grows evenly with the distance from a sheet.
    level = min(_SHELL_DENSITY, density.max() / 2)
    shell = np.sqrt(np.log(1 / level)) - np.sqrt(-np.log(density.clip(1e-6, 1)))
    is_open = _find_open_hollows(inside > 0.5, shell > 0)
    return np.where(is_open, shell, np.maximum(2 * (inside - 0.5), shell))


def _find_open_hollows(is_inside: np.ndarray, is_shell: np.ndarray) -> np.ndarray:
    """Return the voxels of each inside that has a mouth nearly as wide as itself.

    Poisson reconstruction closes every hole. That mends a gap between points, but it would also
    put a lid on a cup whose wall has points on one side only.
    """
    hollows, count = ndimage.label(is_inside & ~is_shell)
    depths = ndimage.distance_transform_edt(~is_shell)
    is_lid = (hollows > 0) & ndimage.binary_dilation(~is_inside & ~is_shell, iterations=2)
    lids, lid_count = ndimage.label(is_lid)
    radii, lid_radii = np.zeros(count + 1), np.zeros(lid_count + 1)
    np.maximum.at(radii, hollows[is_inside], depths[is_inside])
    np.maximum.at(lid_radii, lids[is_lid], depths[is_lid])
    is_mouth = lid_radii[lids] > np.maximum(_MIN_MOUTH_SHARE * radii, _MIN_MOUTH)[hollows]
    # The lids on the narrow gaps of an open hollow stay.
    return np.isin(hollows, hollows[is_mouth], kind="table") & (is_mouth | ~is_lid)


def _keep_outer_surfaces(solid: np.ndarray) -> np.ndarray:
    """Return the grid with its sealed hollows filled, without specks, and with an empty border."""
    solid = np.pad(solid[1:-1, 1:-1, 1:-1], 1, constant_values=-1)
    spaces = ndimage.label(solid <= 0)[0]
    parts = ndimage.label(spaces != spaces[0, 0, 0])[0]
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    is_inside = (sizes >= min(_MIN_PART_SHARE * sizes.sum(), sizes.max()))[parts]
    # Values that are clear of 0 keep the vertices of marching cubes apart.
    return np.asarray(np.where(is_inside, 1, -1) * np.abs(solid).clip(0.03), np.float32)


def _pull_to_points(vertices: np.ndarray, faces: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Return the vertices evened out and moved onto the nearest points. Lengths are in voxels."""
    edges = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    links = sparse.csr_array((np.ones(faces.size), edges), shape=(len(vertices),) * 2)
    degrees = np.bincount(edges[0])[:, None]

    def blend(values: np.ndarray, share: float) -> np.ndarray:
        return np.asarray(values + share * (links @ values / degrees - values))

    for _ in range(2):  # Taubin's smoothing does not shrink.
        vertices = blend(blend(vertices, 0.6), -0.62)
    a, b, c = vertices[faces.T]
    normals = np.cross(b - a, c - a).repeat(3, axis=0)
    normals = np.column_stack([np.bincount(edges[0], axis) for axis in normals.T])
    normals = normalise(blend(normals, 0.7) + 1e-12)
    distances, nearest = k_nearest(xyz, vertices, _NEIGHBOURS)
    weights = np.exp(distances[:, :1] ** 2 - distances**2)
    heights = np.einsum("vkd,vd->vk", vertices[:, None] - xyz[nearest], normals)
    pulls = (weights * heights).sum(axis=1) / weights.sum(axis=1) - _SKIN
    pulls *= np.clip(_MAX_PULL + 1 - distances[:, 0], 0, 1)
    return np.asarray(vertices - blend(pulls[:, None], 0.5) * normals)

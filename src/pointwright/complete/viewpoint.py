"""Where a cloud was seen from, and whether its points agree with that."""

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.free_space import FreeSpace
from pointwright.geometry.sampling import subsample_indices
from pointwright.valid import has_position

MAX_LAYERED_SHARE = 0.15
"""Seen from the true place, fewer of the points than this lie before or behind another surface."""

_PIXELS = 400
_MAX_PIXEL_ERROR = 1.5
_SAME_PLACE = 0.1  # As a share of the range. A lens's distortion moves the fitted centre.
_MOST_RAYS = 40_000
_MOST_PROBES = 1500
_LAYER_GAPS = 8  # A surface seen at 83 degrees steps by this many gaps from ray to ray.
_LAYER_SHARE = 0.03  # Of the size of what is tested.
# A guess is a bearing, an elevation and the logarithm of a distance.
_FIRST_GUESSES = np.array([(np.pi * k / 5, up, 0) for k in range(10) for up in (0.45, 0.8, 1.2)])
_STEPS = np.diag([1.0, 0.7, 2.0])
_FIRST_STEP, _LAST_STEP = 0.25, 0.02


def locate_sensor(cloud: PointCloud) -> np.ndarray:
    """Return the sensor's (3,) position by a PCD's `VIEWPOINT`, and else the origin.

    Programs disagree on `VIEWPOINT`: some move the points and leave it, and some set it and leave
    the points in the sensor's frame. So the points decide, and its rotation is never used.
    """
    header, origin = cloud.pcd_header, np.zeros(3)
    if header is None:
        return origin
    stated = np.nan_to_num(np.array(header.viewpoint[:3], float), posinf=0, neginf=0)
    if header.height > 1 and header.width * header.height == len(cloud):
        rows = subsample_indices(len(cloud), _PIXELS)
        rows = rows[has_position(cloud.xyz[rows])]
        centre = _fit_pinhole(cloud.xyz[rows], np.column_stack(np.divmod(rows, header.width)))
        if centre is not None:
            nearer = min(stated, origin, key=lambda place: float(np.linalg.norm(place - centre)))
            distance = np.linalg.norm(cloud.xyz[rows].mean(axis=0) - centre)
            return nearer if np.linalg.norm(nearer - centre) < _SAME_PLACE * distance else centre
    if stated.any() and len(xyz := cloud.xyz[has_position(cloud.xyz)]):
        from_stated, from_origin = (measure_layering(place, xyz, xyz) for place in (stated, origin))
        if from_stated > 2 * from_origin + MAX_LAYERED_SHARE / 4:
            return origin
    return stated


def measure_layering(sensor: np.ndarray, returns: np.ndarray, xyz: np.ndarray) -> float:
    """Return the share of (K, 3) points that lie well before or behind other (N, 3) returns.

    A ray returns once, so from the true place only the points at edges do.
    """
    probes = xyz[subsample_indices(len(xyz), _MOST_PROBES)]
    # An odd step does not fall in with the columns of an image.
    return _probe_layers(
        FreeSpace(sensor, returns[:: len(returns) // _MOST_RAYS | 1], probes), probes
    )


def _probe_layers(space: FreeSpace, probes: np.ndarray) -> float:
    # Each probe looks along the ray beside its own.
    depths = space.depth_in_front(probes + space.ray_gap * space.axes[1], space.ray_gap)
    step = max(_LAYER_GAPS * space.ray_gap, _LAYER_SHARE * space.size)
    return float(np.mean(np.abs(depths) > step))


def guess_viewpoint(returns: np.ndarray, xyz: np.ndarray) -> np.ndarray | None:
    """Return a place above a level scene from which its objects' (K, 3) points are one view.

    From there the objects hide no returns and cover their own shadows. It is found by a pattern
    search, and is too rough to give free space.
    """
    returns = returns[subsample_indices(len(returns), _MOST_RAYS)]
    xyz = xyz[subsample_indices(len(xyz), _MOST_PROBES)]
    middle = xyz.mean(axis=0)
    size = 2.5 * np.linalg.norm(returns.std(axis=0))
    offsets = np.random.default_rng(0).normal(0, 0.04 * size, (len(xyz), 2))

    def locate(guess: np.ndarray) -> np.ndarray:
        bearing, elevation, distance = guess
        level = np.cos(elevation) * np.array([np.cos(bearing), np.sin(bearing)])
        return np.asarray(middle + size * np.exp(distance) * np.append(level, np.sin(elevation)))

    def measure_misfit(guess: np.ndarray) -> float:
        space = FreeSpace(locate(guess), returns, xyz)
        beside = space.depth_in_front(xyz + offsets @ space.axes[1:], 1.5 * space.ray_gap)
        return _probe_layers(space, xyz) + float(np.isnan(beside).mean())

    def search(guesses: np.ndarray) -> tuple[float, np.ndarray]:
        shares = [measure_misfit(guess) for guess in guesses]
        return min(shares), guesses[np.argmin(shares)]

    least, best = search(_FIRST_GUESSES)
    step = _FIRST_STEP
    while step > _LAST_STEP:
        share, guess = search(best + step * np.vstack([_STEPS, -_STEPS]))
        least, best, step = (share, guess, step) if share < least else (least, best, step / 2)
    is_one_view = measure_layering(locate(best), returns, xyz) < MAX_LAYERED_SHARE / 2
    return locate(best) if is_one_view else None


def _fit_pinhole(xyz: np.ndarray, pixels: np.ndarray) -> np.ndarray | None:
    """Return the centre of the camera that sees (N, 3) points at (N, 2) pixels, or None.

    This is the direct linear transform. A flat scene, or a LiDAR's rings, give no centre.
    """
    if len(xyz) < _PIXELS // 10 or not (scale := xyz.std(axis=0).max()):
        return None
    points = np.column_stack([(xyz - xyz.mean(axis=0)) / scale, np.ones(len(xyz))])
    spread = pixels.std(axis=0).max()
    image = (pixels - pixels.mean(axis=0)) / spread
    design = np.zeros((2, len(xyz), 3, 4))
    design[0, :, 0] = design[1, :, 1] = points
    design[:, :, 2] = -image.T[:, :, None] * points
    _, values, vectors = np.linalg.svd(design.reshape(-1, 12), full_matrices=False)
    camera = vectors[-1].reshape(3, 4)
    if values[-2] < 5 * values[-1] + 1e-4 or np.linalg.cond(camera[:, :3]) > 1e3:
        return None
    projected = points @ camera.T
    if (
        not np.median(np.abs(projected[:, :2] / projected[:, 2:] - image))
        < _MAX_PIXEL_ERROR / spread
    ):
        return None
    return np.asarray(xyz.mean(axis=0) - scale * np.linalg.solve(camera[:, :3], camera[:, 3]))

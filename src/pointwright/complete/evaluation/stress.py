"""The stress tests: harder versions of a view, whose results are scored against the same truth."""

from collections.abc import Iterator

import numpy as np

from pointwright.complete.augment import add_ghosts, occlude, thin
from pointwright.complete.free_space import FreeSpace
from pointwright.complete.partial import PartialCloud, Surroundings
from pointwright.geometry.transforms import (
    normalise,
    rotation_about_z,
    transform_points,
    transforms_from_quaternions,
    transforms_from_rotations,
)

_GHOST_SHARE = 0.2
_HIDDEN_SHARE = 0.3
_SPARSE_POINTS = 200
_BOARD_DEPTH = 0.8  # As a share of the depth of the object's nearest point.
_RAYS_ACROSS = 160


def make_stress_tests(
    partial: PartialCloud, floor: float, rng: np.random.Generator
) -> Iterator[tuple[str, PartialCloud, np.ndarray]]:
    """Yield each test's name, its cloud, and the (4, 4) transform back to the original frame.

    `floor` is the height of the true shape's lowest point.
    """
    identity, heights = np.eye(4), partial.xyz[:, 2]
    start, angle = rng.random(), rng.uniform(0, 2 * np.pi)
    hidden = occlude(partial, _HIDDEN_SHARE, start, angle)
    # The bar moves by a tenth of the object in each frame, and is on the object in all four.
    step = 0.1 / (1 - _HIDDEN_SHARE) * (1 if start < 0.5 else -1)
    earlier = [occlude(partial, _HIDDEN_SHARE, start + age * step, angle) for age in (1, 2, 3)]
    yield "ghosts", add_ghosts(partial, _GHOST_SHARE, rng), identity
    yield "on a table", put_on_table(partial, floor), identity
    yield "30% hidden", hidden, identity
    yield "30% hidden, at one edge", occlude(partial, _HIDDEN_SHARE, 0, angle), identity
    behind_board = put_on_table(partial, floor, _HIDDEN_SHARE, angle)
    yield "30% hidden, by a board in view", behind_board, identity
    yield "30% hidden, with 3 earlier frames", hidden.add_earlier_frames(earlier), identity
    yield f"{_SPARSE_POINTS} points", thin(partial, _SPARSE_POINTS, rng), identity
    yield "top 5%", partial.take(heights >= np.quantile(heights, 0.95)), identity
    still = np.zeros(3)
    motions = {
        "turned": transforms_from_rotations(rotation_about_z(angle)[None], still, still),
        "moved": transforms_from_rotations(np.eye(3)[None], still, rng.normal(0, 1e6, 3)),
        "at any tilt": transforms_from_quaternions(still[None], rng.normal(size=(1, 4))),
    }
    for name, (motion,) in motions.items():
        xyz, sensor = (transform_points(one, motion) for one in (partial.xyz, partial.sensor))
        yield name, partial._replace(xyz=xyz, sensor=sensor), np.linalg.inv(motion)


def put_on_table(
    partial: PartialCloud, floor: float, hidden: float = 0.0, angle: float = 0.0
) -> PartialCloud:
    """Return a lone view with a table under it, and a board that hides a share of its points.

    The board comes in from the side at `angle` radians from the viewer's left. It has no far edge,
    so it does not tell how far the object goes on behind it.
    """
    sensor, own = partial.sensor, FreeSpace(partial.sensor, partial.xyz, partial.xyz)
    ahead, left, up = own.axes
    offsets = partial.xyz - sensor
    depths = offsets @ ahead
    slopes = np.linspace(-1, 1, _RAYS_ACROSS) * own.size / depths.mean()
    rays = (ahead + slopes[:, None, None] * left + slopes[:, None] * up).reshape(-1, 3)
    # Gaps between scan lines are no holes in the object, so the table does not show in them.
    rays = rays[np.isnan(own.depth_in_front(sensor + depths.mean() * rays, 1.5 * own.ray_gap))]
    to_table = (floor - sensor[2]) / np.where(rays[:, 2] < 0, rays[:, 2], np.nan)
    rays, reaches = np.vstack([offsets / depths[:, None], rays]), np.concatenate([depths, to_table])
    across = normalise(rays) @ (np.cos(angle) * left + np.sin(angle) * up)
    on_board = across < (np.quantile(across[: len(depths)], hidden) if hidden else -np.inf)
    reaches[on_board] = _BOARD_DEPTH * depths.min()
    returns = (sensor + rays * reaches[:, None])[reaches > 0]
    shown = partial.take(~on_board[: len(depths)])
    return shown._replace(surroundings=Surroundings(returns, floor))

"""A spinning sensor among boxes, worked out exactly, with no code of the product's."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

EPOCH = 1_700_000_000.0
ROOM = np.array([[-7.0, -5.0, -1.2], [9.0, 6.0, 2.3]])
FURNITURE = np.array(
    [
        [[3.0, -4.0, -1.2], [4.1, -2.5, 0.6]],
        [[-4.0, 2.0, -1.2], [-3.4, 2.7, 2.3]],
        [[5.0, 3.0, -1.2], [7.5, 3.8, 0.1]],
        [[-2.5, -3.5, -1.2], [-1.0, -3.0, 1.0]],
    ]
)
NOTHING = np.empty((0, 2, 3))


class Turn(NamedTuple):
    xyz: np.ndarray  # In the sensor's frame, each point at its own time.
    offsets: np.ndarray  # Seconds from the start.
    start: float
    truth: np.ndarray  # In the world.


def pose(times, speed=1.0, turning=0.6, tilt=0.0):
    """world_from_sensor along a circle, at seconds since the epoch."""
    times = np.atleast_1d(times).astype(float)
    yaw = turning * times
    poses = np.tile(np.eye(4), (len(times), 1, 1))
    angles = np.column_stack([yaw, np.full_like(yaw, tilt)])
    poses[:, :3, :3] = Rotation.from_euler("ZY", angles).as_matrix()
    poses[:, 0, 3] = speed * times * np.sinc(yaw / np.pi)
    poses[:, 1, 3] = speed * times * np.sin(yaw / 2) * np.sinc(yaw / 2 / np.pi)
    return poses


def turn(number, beams=8, columns=128, share=1.0, room=ROOM, boxes=NOTHING, **motion):
    """A sweep of 0.1 s, or the first `share` of one, with a row of points for each beam."""
    start, parts = 0.1 * number, np.arange(round(columns * share)) / columns
    azimuth, elevation = np.meshgrid(2 * np.pi * parts, np.linspace(-0.4, 0.4, beams))
    across = np.cos(elevation)
    rays = np.stack([across * np.cos(azimuth), across * np.sin(azimuth), np.sin(elevation)], -1)
    poses = pose(start + 0.1 * parts, **motion)
    origins, ways = poses[:, :3, 3], np.einsum("cij,bcj->bci", poses[:, :3, :3], rays) + 1e-30
    ranges = np.maximum((room[0] - origins) / ways, (room[1] - origins) / ways).min(axis=-1)
    for low, high in boxes:
        a, b = (low - origins) / ways, (high - origins) / ways
        near, far = np.minimum(a, b).max(axis=-1), np.maximum(a, b).min(axis=-1)
        ranges = np.where((near < far) & (near > 0), np.minimum(ranges, near), ranges)
    xyz, truth = rays * ranges[..., None], origins + ways * ranges[..., None]
    return Turn(xyz.reshape(-1, 3), np.tile(0.1 * parts, beams), start, truth.reshape(-1, 3))


def off_the_walls(xyz):
    """The worst distance from the room's surface."""
    return np.abs(np.maximum(ROOM[0] - xyz, xyz - ROOM[1]).max(axis=1)).max()

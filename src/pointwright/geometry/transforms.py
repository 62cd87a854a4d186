"""TODO: describe."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation


def normalise(vectors: np.ndarray) -> np.ndarray:
    """(..., 3) vectors scaled to length 1."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def axes_from_z(z: np.ndarray, x_hint: np.ndarray) -> np.ndarray:
    """(3, 3) right-handed unit rows x, y and z, with x as near the hint as it can be."""
    z = normalise(z)
    x = normalise(x_hint - (x_hint @ z) * z)
    return np.array([x, np.cross(z, x), z])


def rotation_about_z(angle: float) -> np.ndarray:
    """The (3, 3) rotation by `angle` radians. Its columns are the turned axes."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def transforms_from_rotations(
    rotations: np.ndarray, source: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """(S, 4, 4) transforms that turn by (S, 3, 3) and take the point `source` to `target`."""
    transforms = np.tile(np.eye(4), (len(rotations), 1, 1))
    transforms[:, :3, :3] = rotations
    transforms[:, :3, 3] = target - (rotations @ source[..., None])[..., 0]
    return transforms


def transform_points(xyz: ArrayLike, transforms: np.ndarray) -> np.ndarray:
    """(..., 3) points under one (4, 4) transform, or (N, 3) points under each of (S, 4, 4)."""
    shifts = transforms[:, None, :3, 3] if transforms.ndim == 3 else transforms[:3, 3]
    return np.asarray(xyz) @ transforms[..., :3, :3].mT + shifts


def transform_from_euler(
    origin: ArrayLike = (0, 0, 0), *, yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0
) -> np.ndarray:
    """Return the (4, 4) transform that rotates by these degrees and then moves to `origin`.

    Pitch raises +x, roll raises +y, and yaw turns +x towards +y.
    """
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("ZYX", [yaw, -pitch, roll], degrees=True).as_matrix()
    matrix[:3, 3] = origin
    return matrix

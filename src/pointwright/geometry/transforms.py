"""Rotations and rigid transforms.

Points are the rows of (N, 3) arrays. A (4, 4) transform named `a_from_b` multiplies column vectors,
and takes coordinates in frame b to frame a. So the columns of a (3, 3) rotation are the rotated
axes. An array that is called `axes` is the transpose: it has one axis in each row. Quaternions are
in the order x, y, z, w.
"""

import numpy as np
from numpy.typing import ArrayLike


def normalise(vectors: np.ndarray) -> np.ndarray:
    """Return (..., 3) vectors scaled to length 1."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the cross product. On a few rows this is several times quicker than `np.cross`."""
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def axes_from_z(z: np.ndarray, x_hint: np.ndarray) -> np.ndarray:
    """Return (3, 3) right-handed axes as rows, with this z and with x nearest to the hint."""
    z = normalise(z)
    x = normalise(x_hint - (x_hint @ z) * z)
    y = z[[1, 2, 0]] * x[[2, 0, 1]] - z[[2, 0, 1]] * x[[1, 2, 0]]  # `np.cross` is slow for one.
    return np.array([x, y, z])


def rotation_about_z(angle: float) -> np.ndarray:
    """Return the (3, 3) rotation by `angle` radians, from x towards y."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def transforms_from_rotations(
    rotations: np.ndarray, source: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Return (S, 4, 4) transforms with (S, 3, 3) rotations that take `source` to `target`.

    Each of these two is one (3,) point, or (S, 3) points.
    """
    transforms = np.tile(np.eye(4), (len(rotations), 1, 1))
    transforms[:, :3, :3] = rotations
    transforms[:, :3, 3] = target - (rotations @ source[..., None])[..., 0]
    return transforms


def transform_points(xyz: ArrayLike, transforms: np.ndarray) -> np.ndarray:
    """Apply one (4, 4) transform to (..., 3) points, or each of (S, 4, 4) to (N, 3) points."""
    shifts = transforms[:, None, :3, 3] if transforms.ndim == 3 else transforms[:3, 3]
    return np.asarray(xyz) @ transforms[..., :3, :3].mT + shifts


def transform_from_euler(
    origin: ArrayLike = (0, 0, 0), *, yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0
) -> np.ndarray:
    """Return the (4, 4) transform that rotates by these degrees and then moves to `origin`.

    Pitch raises +x, roll raises +y, and yaw turns +x towards +y.
    """
    from scipy.spatial.transform import Rotation  # Slow to load.

    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("ZYX", [yaw, -pitch, roll], degrees=True).as_matrix()
    matrix[:3, 3] = origin
    return matrix


def transforms_from_quaternions(positions: np.ndarray, quaternions: np.ndarray) -> np.ndarray:
    """Return (K, 4, 4) transforms from (K, 3) positions and (K, 4) quaternions of any length."""
    # SciPy can do this, but it takes longer to load than a short recording takes to read.
    x, y, z, w = normalise(quaternions).T
    half_rotation = [
        [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
        [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
        [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
    ]
    transforms = np.zeros((len(quaternions), 4, 4))
    transforms[:, :3, :3] = 2 * np.array(half_rotation).transpose(2, 0, 1)
    transforms[:, :3, 3], transforms[:, 3, 3] = positions, 1
    return transforms


def transforms_to_quaternions(transforms: np.ndarray) -> np.ndarray:
    """Return the (K, 7) rows x, y, z, qx, qy, qz, qw of (K, 4, 4) transforms."""
    from scipy.spatial.transform import Rotation  # Slow to load.

    quaternions = Rotation.from_matrix(transforms[:, :3, :3]).as_quat()
    return np.column_stack([transforms[:, :3, 3], quaternions])


def quaternion_from_rotation(rotation: np.ndarray) -> np.ndarray:
    """Return x, y, z and w of a (3, 3) rotation, without SciPy, which is slow to load."""
    # This matrix is four times the quaternion's outer product, so each row is a multiple of it.
    trace, skew = np.trace(rotation), (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    outer = np.empty((4, 4))
    outer[:3, :3] = rotation + rotation.T + (1 - trace) * np.eye(3)
    outer[3, :3] = outer[:3, 3] = skew
    outer[3, 3] = 1 + trace
    row = outer[outer.diagonal().argmax()]
    return np.asarray(row / np.copysign(np.linalg.norm(row), row[3]))


def levelling_transform(up: np.ndarray) -> np.ndarray:
    """Return the (4, 4) smallest rotation that turns `up` onto the z axis, by Rodrigues."""
    x, y, z = up / np.linalg.norm(up)
    if z < -1 + 1e-9:
        return np.diag([1.0, -1.0, -1.0, 1.0])
    cross = np.array([[0, 0, -x, 0], [0, 0, -y, 0], [x, y, 0, 0], [0, 0, 0, 0]])
    return np.eye(4) + cross + cross @ cross / (1 + z)


def tilt_degrees(up: np.ndarray) -> float:
    """Return the angle in degrees between `up` and the z axis."""
    return float(np.degrees(np.arctan2(np.hypot(up[0], up[1]), up[2])))

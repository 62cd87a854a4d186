"""Data augmentation: random changes to a crop that keep its labels true. None mirrors z."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointwright.geometry.transforms import rotation_about_z
from pointwright.runtime.jit import kernel
from pointwright.segment.classes import IGNORED
from pointwright.segment.inputs import COLUMNS, InputField, IntensityScaling
from pointwright.segment.training.crops import Crop, concatenate_crops


@dataclass(frozen=True)
class Augmentation:
    """The size of each random change. A value of 0 turns that change off."""

    yaw_degrees: float = 180.0
    mirror: bool = False
    scale: float = 0.0
    stretch: float = 0.0
    """A further scaling of each axis on its own."""
    slope: float = 0.0
    """The typical rise per metre by which the crop is sheared."""
    noise_metres: float = 0.0
    noise_voxels: float = 0.0
    sparsest: float = 1.0
    """Half of the crops lose random points. They keep at least this share; 1 turns it off."""
    densify: float = 0.0
    """The probability that jittered copies of points are added."""
    strays: float = 0.0
    """The probability that unlabelled outliers are added above and below."""
    intensity: float = 0.0
    """The standard deviation of the logarithms of the intensity's gain and gamma."""
    colour: float = 0.0
    """The largest offset of each colour channel."""
    drop_optional: float = 0.25
    """The probability that an optional field is hidden."""
    mix: float = 0.0
    """The probability that a second crop is laid over the first."""
    pastes: int = 0
    """The most pieces of single classes that are pasted in from other crops."""


def resample_crop(
    crop: Crop, augmentation: Augmentation, voxel: float, rng: np.random.Generator
) -> Crop:
    """Return the crop with points added or dropped, as in a denser or a sparser scan."""
    count = len(crop.xyz)
    if rng.random() < augmentation.densify:
        copies = crop.take(rng.integers(count, size=int(count * rng.uniform(1, 3))))
        spread = voxel * rng.uniform(0.05, 0.4) * np.array([1, 1, 0.15], np.float32)
        copies.xyz[:] += _draw_noise(copies.xyz.shape, rng) * spread
        return concatenate_crops([crop, copies])
    if augmentation.sparsest < 1 and rng.random() < 0.5:
        is_kept = rng.random(count, np.float32) < augmentation.sparsest ** rng.random()
        is_kept[0] = True
        return crop.take(np.flatnonzero(is_kept))
    return crop


def rotate_and_scale(crop: Crop, augmentation: Augmentation, rng: np.random.Generator) -> Crop:
    """Return the crop rotated about z, scaled and perhaps mirrored, all about its origin."""
    yaw = np.radians(augmentation.yaw_degrees) * rng.uniform(-1, 1)
    overall = 1 + augmentation.scale * rng.uniform(-1, 1)
    scale = overall * (1 + augmentation.stretch * rng.uniform(-1, 1, 3))
    if augmentation.mirror and rng.random() < 0.5:
        scale[0] *= -1
    return crop._replace(xyz=_apply_matrix(crop.xyz, rotation_about_z(yaw) * scale))


def add_slope_and_noise(
    crop: Crop, augmentation: Augmentation, voxel: float, rng: np.random.Generator
) -> Crop:
    """Return the crop sheared onto a slope, with noise on its positions and with outliers."""
    shear = np.eye(3)
    # The Laplace distribution suits ground, of which most is nearly level and some is steep.
    shear[2, :2] = augmentation.slope * rng.laplace(size=2) * rng.random()
    xyz = _apply_matrix(crop.xyz, shear)
    if noise := augmentation.noise_metres + augmentation.noise_voxels * voxel * rng.random():
        xyz += np.float32(noise) * _draw_noise(xyz.shape, rng)
    crop = crop._replace(xyz=xyz)
    if rng.random() < augmentation.strays:
        strays = crop.take(rng.integers(len(xyz), size=int(len(xyz) * 0.01 * rng.random() ** 2)))
        strays.xyz[:, 2] += rng.normal(0, voxel * rng.uniform(10, 150), len(strays.xyz))
        strays.labels[:] = IGNORED
        crop = concatenate_crops([crop, strays])
    return crop


def augment_fields(
    values: np.ndarray,
    inputs: Sequence[InputField],
    augmentation: Augmentation,
    rng: np.random.Generator,
) -> None:
    """Change the intensity and colour in (N, F) input columns, and hide optional ones, in place."""
    start = 0
    for item in inputs:
        columns = values[:, start : start + COLUMNS[item.name]]
        if isinstance(item.scaling, IntensityScaling) and augmentation.intensity:
            gain, gamma = np.exp(augmentation.intensity * rng.normal(size=2)).tolist()
            columns[:] = (gain * columns**gamma).clip(0, item.scaling.clip)
        elif item.name == "colour":
            columns += rng.uniform(-augmentation.colour, augmentation.colour, 3).astype(np.float32)
        if item.optional and rng.random() < augmentation.drop_optional:
            values[:, start : start + item.width] = 0
        start += item.width


@kernel
def _apply_matrix(xyz: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return `xyz @ matrix.T` without BLAS, whose threads would then spin on PyTorch's cores."""
    out = np.zeros(xyz.shape, np.float32)
    for i in range(len(xyz)):
        for row in range(3):
            for column in range(3):
                out[i, row] += matrix[row, column] * xyz[i, column]
    return out


def _draw_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return uniform noise with a standard deviation of 1. It is far quicker than normal noise."""
    return (rng.random(shape, np.float32) - np.float32(0.5)) * np.float32(12**0.5)

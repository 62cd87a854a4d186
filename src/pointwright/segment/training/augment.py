"""Random changes to a crop that leave its labels true. None mirrors z."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointwright.runtime.jit import kernel
from pointwright.segment.classes import IGNORED
from pointwright.segment.inputs import COLUMNS, InputField
from pointwright.segment.training.crops import Crop, concatenate_crops


@dataclass(frozen=True)
class Augmentation:
    """The size of each change; 0 turns it off."""

    yaw_degrees: float = 180.0
    mirror: bool = False
    scale: float = 0.0
    stretch: float = 0.0
    """A further scaling of each axis on its own."""
    slope: float = 0.0
    """About the deviation of the rise per metre by which the crop is sheared."""
    noise_metres: float = 0.0
    noise_voxels: float = 0.0
    sparsest: float = 1.0
    """Half of the crops are thinned, at most to this share of their points."""
    densify: float = 0.0
    """The chance that points are multiplied by jittered copies."""
    strays: float = 0.0
    """The chance that unlabelled points are scattered above and below."""
    intensity: float = 0.0
    """Spread of the logarithms of its gain and its gamma."""
    colour: float = 0.0
    drop_optional: float = 0.25
    """The chance that an optional field is withheld."""
    mix: float = 0.0
    """The chance that a second crop is laid over the first."""
    pastes: int = 0
    """How many pieces of single classes are brought in from other crops, at most."""


def resample_crop(crop: Crop, change: Augmentation, voxel: float, rng: np.random.Generator) -> Crop:
    """The crop as a sparser or denser scan would have it."""
    if rng.random() < change.densify:
        copies = crop.take(rng.integers(len(crop.xyz), size=int(len(crop.xyz) * rng.uniform(1, 3))))
        spread = voxel * rng.uniform(0.05, 0.4) * np.array([1, 1, 0.15], np.float32)
        copies.xyz[:] += _noise(copies.xyz.shape, rng) * spread
        return concatenate_crops([crop, copies])
    if change.sparsest < 1 and rng.random() < 0.5:
        kept = rng.random(len(crop.xyz), np.float32) < change.sparsest ** rng.random()
        kept[0] = True
        return crop.take(np.flatnonzero(kept))
    return crop


def rotate_and_scale(crop: Crop, change: Augmentation, rng: np.random.Generator) -> Crop:
    """The crop turned, mirrored and scaled about its origin."""
    yaw = np.radians(change.yaw_degrees) * rng.uniform(-1, 1)
    rotation = np.array([[np.cos(yaw), -np.sin(yaw), 0], [np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
    scale = (1 + change.scale * rng.uniform(-1, 1)) * (1 + change.stretch * rng.uniform(-1, 1, 3))
    if change.mirror and rng.random() < 0.5:
        scale[0] *= -1
    return crop._replace(xyz=_mapped(crop.xyz, rotation * scale))


def add_slope_and_noise(
    crop: Crop, change: Augmentation, voxel: float, rng: np.random.Generator
) -> Crop:
    """The crop on a slope, with noise and stray points."""
    shear = np.eye(3)
    # Most ground is nearly level, and some is steep.
    shear[2, :2] = change.slope * rng.laplace(size=2) * rng.random()
    xyz = _mapped(crop.xyz, shear)
    if noise := change.noise_metres + change.noise_voxels * voxel * rng.random():
        xyz += np.float32(noise) * _noise(xyz.shape, rng)
    crop = crop._replace(xyz=xyz)
    if rng.random() < change.strays:
        strays = crop.take(rng.integers(len(xyz), size=int(len(xyz) * 0.01 * rng.random() ** 2)))
        strays.xyz[:, 2] += rng.normal(0, voxel * rng.uniform(10, 150), len(strays.xyz))
        strays.labels[:] = IGNORED
        crop = concatenate_crops([crop, strays])
    return crop


def augment_fields(
    values: np.ndarray, inputs: Sequence[InputField], change: Augmentation, rng: np.random.Generator
) -> None:
    """Change or withhold input columns in place."""
    start = 0
    for item in inputs:
        columns = values[:, start : start + COLUMNS[item.name]]
        if item.name == "intensity" and change.intensity:
            gain, gamma = np.exp(change.intensity * rng.normal(size=2)).tolist()
            columns[:] = (gain * columns**gamma).clip(0, 2.5)
        elif item.name == "colour":
            columns += rng.uniform(-change.colour, change.colour, 3).astype(np.float32)
        stop = start + COLUMNS[item.name] + item.optional
        if item.optional and rng.random() < change.drop_optional:
            values[:, start:stop] = 0
        start = stop


@kernel
def _mapped(xyz: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`xyz @ matrix.T`, which would wake BLAS's threads to spin on the network's cores."""
    out = np.zeros(xyz.shape, np.float32)
    for i in range(len(xyz)):
        for row in range(3):
            for column in range(3):
                out[i, row] += matrix[row, column] * xyz[i, column]
    return out


def _noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Uniform with a standard deviation of 1, which is drawn far faster than a normal."""
    return (rng.random(shape, np.float32) - np.float32(0.5)) * np.float32(12**0.5)

"""Training batches: crops, mixed and augmented, as one graph with a target for each voxel."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.voxels import voxelise
from pointwright.segment import graph
from pointwright.segment.classes import IGNORED
from pointwright.segment.spec import Spec
from pointwright.segment.training.augment import alter_fields, disturbed, resampled, turned
from pointwright.segment.training.crops import Crop, CropSampler
from pointwright.segment.training.recipes import Recipe

# In voxels from a crop's origin. Only strays lie farther, and they would blow up its rasters.
_REACH = 2048


class Examples(NamedTuple):
    """A batch of V voxels."""

    graph: graph.Graph
    targets: np.ndarray
    """(V,) the class of one of each voxel's labelled points, or `IGNORED`."""
    counts: np.ndarray
    """(V,) points in each voxel."""


def draw_batch(
    sampler: CropSampler, spec: Spec, recipe: Recipe, rng: np.random.Generator
) -> Examples:
    """`recipe.batch` crops, which depend on `rng` alone."""
    graphs, targets, counts = [], [], []
    for _ in range(recipe.batch):
        crop = _draw_crop(sampler, spec, recipe, rng)
        voxels, voxel_of_point = voxelise(
            crop.xyz.astype(np.float64), crop.values, np.full(3, spec.voxel)
        )
        labelled = crop.labels != IGNORED
        target = np.full(len(voxels.keys), IGNORED)
        target[voxel_of_point[labelled]] = crop.labels[labelled]
        graphs.append(spec.graph(voxels, rng))
        targets.append(target)
        counts.append(voxels.counts)
    return Examples(graph.batch(graphs), np.concatenate(targets), np.concatenate(counts))


def _draw_crop(sampler: CropSampler, spec: Spec, recipe: Recipe, rng: np.random.Generator) -> Crop:
    change = recipe.augmentation

    def piece(voxels: float, label: int | None = None) -> Crop:
        if spec.cube is None:
            crop = sampler.cylinder(rng, voxels, label)
        else:
            crop = sampler.cube(rng, spec.cube, recipe.fewest_in_cube)
        if np.abs(crop.xyz).max() > _REACH * spec.voxel:
            crop = crop.take(np.flatnonzero(np.abs(crop.xyz).max(axis=1) <= _REACH * spec.voxel))
        alter_fields(crop.values, spec.inputs, change, rng)
        return turned(crop, change, rng)

    if rng.random() < change.mix:
        crop = _on_floor(piece(spec.patch * 0.6)).joined(_on_floor(piece(spec.patch * 0.6)))
    else:
        crop = _on_floor(piece(spec.patch))
    for _ in range(rng.integers(change.pastes + 1)):
        label = rng.choice(np.flatnonzero(sampler.class_points))
        donor = _on_floor(piece(spec.patch / 8, label))
        donor = donor.take(np.flatnonzero(donor.labels == label))
        spot = crop.xyz[rng.integers(len(crop.xyz))]
        near = crop.xyz[::5]
        near = near[np.hypot(near[:, 0] - spot[0], near[:, 1] - spot[1]) < 16 * spec.voxel]
        if len(near):
            floor = np.quantile(near[:, 2], 0.05)
            if len(donor.xyz) and np.quantile(donor.xyz[::3, 2], 0.9) > 4 * spec.voxel:
                donor.xyz[:] += np.array([spot[0], spot[1], floor], np.float32)
                crop = crop.joined(donor)
    return disturbed(resampled(crop, change, spec.voxel, rng), change, spec.voxel, rng)


def _on_floor(crop: Crop) -> Crop:
    crop.xyz[:, 2] -= np.quantile(crop.xyz[::7, 2], 0.05)
    return crop

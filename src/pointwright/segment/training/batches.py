"""Training batches: crops, mixed and augmented, as one graph with a target for each voxel."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.ground import floor_height
from pointwright.geometry.voxels import voxelise
from pointwright.segment import graph
from pointwright.segment.classes import IGNORED
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.augment import (
    add_slope_and_noise,
    augment_fields,
    resample_crop,
    rotate_and_scale,
)
from pointwright.segment.training.crops import Crop, CropSampler, concatenate_crops
from pointwright.segment.training.recipes import SegmentRecipe

# In voxels from a crop's origin. Only strays lie farther, and they would blow up its rasters.
_REACH = 2048
# In voxels: how high a thing must reach to be pasted, and how far around its floor is sought.
_STANDS_OUT = 4
_FOOTING = 16


class VoxelBatch(NamedTuple):
    """A batch of V voxels."""

    graph: graph.Graph
    targets: np.ndarray
    """(V,) the class of one of each voxel's labelled points, or `IGNORED`."""
    counts: np.ndarray
    """(V,) points in each voxel."""


def draw_batch(
    sampler: CropSampler, spec: SegmentSpec, recipe: SegmentRecipe, rng: np.random.Generator
) -> VoxelBatch:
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
    return VoxelBatch(graph.batch_graphs(graphs), np.concatenate(targets), np.concatenate(counts))


def _draw_crop(
    sampler: CropSampler, spec: SegmentSpec, recipe: SegmentRecipe, rng: np.random.Generator
) -> Crop:
    change = recipe.augmentation

    def piece(share: float, label: int | None = None) -> Crop:
        """A turned crop with this share of a patch's voxels, standing on z = 0."""
        if spec.cube is None:
            crop = sampler.cylinder(rng, share * spec.patch, label)
        else:
            crop = sampler.cube(rng, spec.cube, recipe.fewest_in_cube)
        if np.abs(crop.xyz).max() > _REACH * spec.voxel:
            crop = crop.take(np.flatnonzero(np.abs(crop.xyz).max(axis=1) <= _REACH * spec.voxel))
        crop.xyz[:, 2] -= floor_height(crop.xyz[::7, 2])
        if label is not None:
            crop = crop.take(np.flatnonzero(crop.labels == label))
        augment_fields(crop.values, spec.inputs, change, rng)
        return rotate_and_scale(crop, change, rng)

    # Laying scenes over each other, and moving things between them, takes away the contexts
    # that a network would otherwise learn by heart from a few scans.
    parts = [piece(0.6), piece(0.6)] if rng.random() < change.mix else [piece(1)]
    scene = parts[0].xyz[::5]
    for _ in range(rng.integers(change.pastes + 1)):
        thing = piece(1 / 8, rng.choice(np.flatnonzero(sampler.class_points)))
        if (thing.xyz[:, 2] > _STANDS_OUT * spec.voxel).sum() > 0.1 * len(thing.xyz):
            x, y, _ = scene[rng.integers(len(scene))]
            near = (scene[:, 0] - x) ** 2 + (scene[:, 1] - y) ** 2 < (_FOOTING * spec.voxel) ** 2
            place = np.array([x, y, floor_height(scene[near, 2])], np.float32)
            parts.append(thing._replace(xyz=thing.xyz + place))
    crop = resample_crop(concatenate_crops(parts), change, spec.voxel, rng)
    return add_slope_and_noise(crop, change, spec.voxel, rng)

"""Training batches: crops, mixed and augmented, as one graph with a target for each voxel."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.ground import floor_height
from pointwright.geometry.voxels import voxelise
from pointwright.segment.classes import IGNORED
from pointwright.segment.graph import Graph, batch_graphs
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.augment import (
    add_slope_and_noise,
    augment_fields,
    resample_crop,
    rotate_and_scale,
)
from pointwright.segment.training.crops import Crop, CropSampler, concatenate_crops
from pointwright.segment.training.recipes import SegmentRecipe

# Only outliers lie farther from a crop's origin, and they would make its ground rasters huge.
_MAX_REACH_VOXELS = 2048
# The sizes of each of two mixed crops, and of a pasted piece, as shares of a usual crop.
_MIXED_SHARE = 0.6
_PASTED_SHARE = 1 / 8
# A piece is pasted only if this share of it is higher than this, so ground is never pasted.
_MIN_RAISED_SHARE = 0.1
_MIN_RAISED_VOXELS = 4
# A pasted piece stands on the floor that is found within this radius.
_FLOOR_RADIUS_VOXELS = 16


class VoxelBatch(NamedTuple):
    """A batch of V voxels."""

    graph: Graph
    targets: np.ndarray
    """(V,) the class of one of each voxel's labelled points, or `IGNORED`."""
    counts: np.ndarray
    """(V,) the number of points in each voxel."""


def draw_batch(
    sampler: CropSampler, spec: SegmentSpec, recipe: SegmentRecipe, rng: np.random.Generator
) -> VoxelBatch:
    """Return a batch of `recipe.batch` augmented crops. All randomness comes from `rng`."""
    graphs, targets, counts = [], [], []
    for _ in range(recipe.batch):
        crop = _draw_scene(sampler, spec, recipe, rng)
        voxels, voxel_of_point = voxelise(
            crop.xyz.astype(np.float64), crop.values, np.full(3, spec.voxel)
        )
        is_labelled = crop.labels != IGNORED
        target = np.full(len(voxels.keys), IGNORED)
        target[voxel_of_point[is_labelled]] = crop.labels[is_labelled]
        graphs.append(spec.graph(voxels, rng))
        targets.append(target)
        counts.append(voxels.counts)
    return VoxelBatch(batch_graphs(graphs), np.concatenate(targets), np.concatenate(counts))


def _draw_scene(
    sampler: CropSampler, spec: SegmentSpec, recipe: SegmentRecipe, rng: np.random.Generator
) -> Crop:
    """Return one augmented crop, perhaps mixed with a second one and with objects pasted in.

    Mixing (as in Mix3D) and pasting change the context of each object, which a network would
    otherwise memorise from a few scans.
    """
    augmentation = recipe.augmentation

    def draw_crop(share: float, label: int | None = None) -> Crop:
        """Return a rotated crop with this share of the usual voxels, and its floor at z = 0."""
        if spec.cube is None:
            crop = sampler.draw_cylinder(rng, share * spec.patch, label)
        else:
            crop = sampler.draw_cube(rng, spec.cube, recipe.min_cube_points)
        reach = _MAX_REACH_VOXELS * spec.voxel
        if np.abs(crop.xyz).max() > reach:
            crop = crop.take(np.flatnonzero(np.abs(crop.xyz).max(axis=1) <= reach))
        crop.xyz[:, 2] -= floor_height(crop.xyz[::7, 2])
        if label is not None:
            crop = crop.take(np.flatnonzero(crop.labels == label))
        augment_fields(crop.values, spec.inputs, augmentation, rng)
        return rotate_and_scale(crop, augmentation, rng)

    shares = [_MIXED_SHARE, _MIXED_SHARE] if rng.random() < augmentation.mix else [1]
    crops = [draw_crop(share) for share in shares]
    sites = crops[0].xyz[::5]
    for _ in range(rng.integers(augmentation.pastes + 1)):
        piece = draw_crop(_PASTED_SHARE, rng.choice(np.flatnonzero(sampler.class_points)))
        is_raised = piece.xyz[:, 2] > _MIN_RAISED_VOXELS * spec.voxel
        if is_raised.sum() > _MIN_RAISED_SHARE * len(piece.xyz):
            x, y, _ = sites[rng.integers(len(sites))]
            radius = _FLOOR_RADIUS_VOXELS * spec.voxel
            is_near = (sites[:, 0] - x) ** 2 + (sites[:, 1] - y) ** 2 < radius**2
            offset = np.array([x, y, floor_height(sites[is_near, 2])], np.float32)
            crops.append(piece._replace(xyz=piece.xyz + offset))
    scene = resample_crop(concatenate_crops(crops), augmentation, spec.voxel, rng)
    return add_slope_and_noise(scene, augmentation, spec.voxel, rng)

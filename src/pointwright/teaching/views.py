"""Random crops of a session's scans, to train a model on.

Each crop is turned, scaled and thinned a little, as the same place would be in another scan.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.geometry.sampling import random_subsample
from pointwright.geometry.voxels import voxelise
from pointwright.io.units import Coordinates
from pointwright.segment.graph import Graph
from pointwright.segment.inputs import add_terrain, read_inputs
from pointwright.segment.marks import RowMarks
from pointwright.segment.training.augment import (
    Augmentation,
    augment_fields,
    resample_crop,
    rotate_and_scale,
)
from pointwright.segment.training.crops import Crop
from pointwright.segment.vegetation import to_metres
from pointwright.teaching.backbone import Backbone
from pointwright.teaching.features import ScanFeatures
from pointwright.teaching.grid import find_column

VIEWS = 20
_VIEW_VOXELS = 35_000
# The next scan often has the same heading, as from a fixed sensor or a vehicle, but not always.
_SAME_HEADING = Augmentation(yaw_degrees=8, scale=0.05, sparsest=0.4, drop_optional=0)
_ANY_HEADING = Augmentation(scale=0.05, sparsest=0.4, intensity=0.1, drop_optional=0.25)
_CENTRE_CANDIDATES = 20_000
_MAX_REACH_VOXELS = 2000


class ScanView(NamedTuple):
    """The network's input for the V voxels of one crop, and where they come from."""

    graph: Graph
    scan: int
    cells: np.ndarray
    """(V,) the session's cell of one point of each voxel."""
    counts: np.ndarray
    """(V,) points in each voxel."""


def draw_views(
    scans: Sequence[PointCloud],
    features: Sequence[ScanFeatures],
    marks: Sequence[RowMarks],
    backbone: Backbone,
    coordinates: Coordinates,
) -> Iterator[ScanView]:
    """Yield `VIEWS` crops, the same on every call.

    Half of them lie around marks, and the rest anywhere.
    """
    rng = np.random.default_rng(0)
    augmentations = cycle([_SAME_HEADING, _ANY_HEADING, _SAME_HEADING])
    centres = _choose_centres(features, marks, VIEWS, rng)
    for number, (cloud, scan) in enumerate(zip(scans, features, strict=True)):
        if not len(own := centres[centres[:, 0] == number, 1]):
            continue
        spec, metres_per_unit = backbone.spec, coordinates.metres_per_unit(cloud)
        rows, xyz = backbone.select_points(cloud, coordinates)
        inputs = read_inputs(cloud, spec.inputs, rows, len(xyz))
        add_terrain(inputs, spec.inputs, xyz, metres_per_unit)
        metres, cell_of_point = to_metres(xyz, metres_per_unit), scan.cell_of_row[rows]
        points = _VIEW_VOXELS * len(xyz) / len(scan.positions)
        for centre in to_metres(coordinates.to_z_up(cloud.xyz[own]), metres_per_unit):
            near = find_column(metres, centre, points, _MAX_REACH_VOXELS * spec.voxel)
            offsets = (metres.take(near, axis=0) - centre).astype(np.float32)
            # The crop carries each point's cell in the place of a label.
            crop = Crop(offsets, inputs.take(near, axis=0), cell_of_point.take(near))
            augmentation = next(augmentations)
            augment_fields(crop.values, spec.inputs, augmentation, rng)
            crop = resample_crop(crop, augmentation, spec.voxel, rng)
            crop = rotate_and_scale(crop, augmentation, rng)
            size = np.full(3, spec.voxel)
            grid, voxel_of_point = voxelise(crop.xyz.astype(np.float64), crop.values, size)
            # One point stands for each voxel, so that a mixed voxel gets each class in turn.
            order, cells = rng.permutation(len(crop.xyz)), np.empty(len(grid.keys), np.int32)
            cells[voxel_of_point[order]] = crop.labels[order]
            yield ScanView(spec.graph(grid, rng), number, cells, grid.counts)


def _choose_centres(
    features: Sequence[ScanFeatures],
    marks: Sequence[RowMarks],
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return (count, 2) numbers of a scan and of a usable row in it."""
    places, classes = [], []
    for number, (scan, own) in enumerate(zip(features, marks, strict=True)):
        anywhere = random_subsample(np.flatnonzero(scan.is_usable), _CENTRE_CANDIDATES)
        is_usable = scan.is_usable[own.rows]
        rows = np.concatenate([anywhere, own.rows[is_usable]])
        places.append(np.column_stack([np.full(len(rows), number), rows]))
        classes += [np.zeros(len(anywhere), int), own.indices[is_usable] + 1]
    groups = np.concatenate(classes)
    sizes = np.bincount(groups)
    # The unmarked rows are one group, which weighs as much as all classes of marks together.
    shares = np.where(np.arange(len(sizes)) == 0, max(int(np.count_nonzero(sizes)) - 1, 1), 1)
    weights = shares[groups] / sizes[groups]
    return rng.choice(np.concatenate(places), count, p=weights / weights.sum())

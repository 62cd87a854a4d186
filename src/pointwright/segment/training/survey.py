"""Settings that come from the training data: classes, input fields and voxel size."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from pointwright.errors import DataError
from pointwright.fields import LAS_OVERLAP_ID
from pointwright.geometry.voxels import voxelise
from pointwright.segment.classes import Classes
from pointwright.segment.inputs import FIELD_NAMES, SCALING, FieldName, Input
from pointwright.segment.training.store import PreparedScan

_POINTS_PER_VOXEL = 2.4
_SIZES = np.outer(10.0 ** np.arange(-3, 1), [1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8]).ravel().round(5)
_SAMPLED_SCANS = 9
_SAMPLED_CHUNKS = 256
_SCENE_IGNORED_ID = -1


def found_classes(scans: Sequence[PreparedScan]) -> Classes:
    """Return a class for each id that occurs, except LAS's overlap and scene folders' "none"."""
    found: set[int] = set()
    for scan in scans:
        ids = set(scan.ids.tolist())
        if scan.source.is_dir():
            ids.discard(_SCENE_IGNORED_ID)
        if scan.facts.overlap:
            ids.discard(LAS_OVERLAP_ID)
        found |= ids
    if not found:
        raise DataError(
            f"no point has a label other than {_SCENE_IGNORED_ID} (none) or {LAS_OVERLAP_ID} "
            "(overlap in LAS); if that is a class, list it in --classes"
        )
    return Classes.of_ids(found)


def choose_inputs(
    scans: Sequence[PreparedScan], wanted: Sequence[FieldName] | None, optional: bool
) -> tuple[Input, ...]:
    """The wanted fields, or else those that most scans have, as optional if some lack them."""
    inputs = []
    for name in FIELD_NAMES:
        share = fmean(name in scan.fields for scan in scans)
        if share > 0.5 if wanted is None else name in wanted:
            # A scan of bare ground has single returns only, which looks like no such field.
            spared = optional or name == "returns" or (wanted is None and share < 1)
            inputs.append(Input(name=name, optional=spared and share > 0, scaling=SCALING[name]))
    return tuple(inputs)


def choose_voxel(scans: Sequence[PreparedScan]) -> float:
    """The least round size in metres at which a typical scan has 2.4 points to a voxel.

    On very dense scans that would leave the network too short a view, so the size is at least
    a hundredth of the scan's height, up to 5 cm.
    """
    sizes = []
    for scan in scans[:: -(-len(scans) // _SAMPLED_SCANS)]:
        xyz = _sample(scan)
        low, high = 0, len(_SIZES) - 1
        while low < high:
            middle = (low + high) // 2
            enough = _occupancy(xyz, _SIZES[middle]) >= _POINTS_PER_VOXEL
            low, high = (low, middle) if enough else (middle + 1, high)
        least = min(np.ptp(np.quantile(xyz[:, 2], (0.01, 0.99))) / 100, 0.05)
        sizes.append(_SIZES[max(low, np.searchsorted(_SIZES, least))])
    return float(np.quantile(sizes, 0.5, method="higher"))


def points_per_voxel(scan: PreparedScan, voxel: float) -> float:
    """The mean number of points in an occupied voxel."""
    return _occupancy(_sample(scan), voxel)


def _sample(scan: PreparedScan) -> np.ndarray:
    """Runs of 16 chunks from all over the scan, each compact enough to have its true density."""
    chunks = np.arange(len(scan.starts) - 1)
    stride = -(-len(chunks) // _SAMPLED_CHUNKS)
    return scan.read(chunks[chunks // 16 % stride == 0])["xyz"].astype(np.float64)


def _occupancy(xyz: np.ndarray, size: float) -> float:
    voxels, _ = voxelise(xyz, np.empty((len(xyz), 0), np.float32), np.full(3, size))
    return len(xyz) / len(voxels.keys)

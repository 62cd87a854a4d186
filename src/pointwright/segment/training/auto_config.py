"""From options and prepared scans to the model that is to be trained.

TODO merged: Settings that come from the training data: classes, input fields and voxel size.
"""

import logging
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from pointwright.errors import DataError, UsageError
from pointwright.fields import LAS_OVERLAP_ID
from pointwright.geometry.voxels import voxelise
from pointwright.segment.classes import Classes
from pointwright.segment.inputs import (
    FIELD_NAMES,
    SCALING,
    FieldName,
    InputField,
    missing_field_error,
)
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.crops import LabelledScan
from pointwright.segment.training.options import SegmentTrainingOptions
from pointwright.segment.training.recipes import RECIPES
from pointwright.segment.training.store import PreparedScan

log = logging.getLogger("pointwright")


def choose_spec(
    scans: Sequence[PreparedScan],
    classes: Classes | None,
    options: SegmentTrainingOptions,
    base: SegmentSpec | None,
) -> SegmentSpec:
    """A new model for these scans, or `base` with their classes."""
    classes = classes or _unnamed_classes(scans, base)
    found = {int(index) for scan in scans for index in classes.indices(scan.ids)}
    absent = [name for index, name in enumerate(classes.names) if index not in found]
    if len(absent) == len(classes):
        ids = sorted({label for scan in scans for label in scan.ids.tolist()})
        raise DataError(f"no point has an id of the classes file; the scans hold {ids[:20]}")
    if absent:
        log.warning("No training point is of these classes: %s.", ", ".join(absent))
    if base is not None:
        if options.network is not None and options.network_settings() != base.network:
            raise UsageError("--init fixes the network; leave out --network")
        if options.fields is not None and set(options.fields) != {i.name for i in base.inputs}:
            raise UsageError("--init fixes the input fields; leave out --fields")
        if RECIPES[options.recipe].cube not in (None, base.cube):
            log.warning("--init fixes the shape of the crops, so the recipe's cubes are not used.")
        return base.model_copy(update={"classes": classes, "voxel": options.voxel or base.voxel})
    recipe = RECIPES[options.recipe]
    return SegmentSpec(
        network=options.network_settings(),
        classes=classes,
        inputs=choose_inputs(scans, options.fields, recipe.optional_fields),
        voxel=options.voxel or choose_voxel(scans),
        patch=options.patch,
        cube=recipe.cube,
    )


def _unnamed_classes(scans: Sequence[PreparedScan], base: SegmentSpec | None) -> Classes:
    """A class for each id. A base model with just these ids lends its names."""
    found = find_classes(scans)
    covered = base is not None and set(found.known_ids) == set(base.classes.written_ids)
    return base.classes if base is not None and covered else found


def attach_classes(scans: Sequence[PreparedScan], spec: SegmentSpec) -> list[LabelledScan]:
    """The scans with all their labels. Refuses one that lacks a field that the model needs."""
    for scan in scans:
        for item in spec.inputs:
            if not item.optional and item.name not in scan.fields:
                raise missing_field_error(str(scan.source), item.name)
    return [
        LabelledScan(
            scan,
            spec.classes,
            spec.inputs,
            np.ones(len(scan.counts), bool),
            measure_points_per_voxel(scan, spec.voxel),
        )
        for scan in scans
    ]


_POINTS_PER_VOXEL = 2.4
_SIZES = np.outer(10.0 ** np.arange(-3, 1), [1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8]).ravel().round(5)
_SAMPLED_SCANS = 9
_SAMPLED_CHUNKS = 256
_SCENE_IGNORED_ID = -1


def find_classes(scans: Sequence[PreparedScan]) -> Classes:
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
) -> tuple[InputField, ...]:
    """The wanted fields, or else those that most scans have, as optional if some lack them."""
    inputs = []
    for name in FIELD_NAMES:
        share = fmean(name in scan.fields for scan in scans)
        if share > 0.5 if wanted is None else name in wanted:
            # A scan of bare ground has single returns only, which looks like no such field.
            spared = optional or name == "returns" or (wanted is None and share < 1)
            inputs.append(
                InputField(name=name, optional=spared and share > 0, scaling=SCALING[name])
            )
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


def measure_points_per_voxel(scan: PreparedScan, voxel: float) -> float:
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

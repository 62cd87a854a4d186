"""Choosing a new model's classes, input fields and voxel size from the training scans."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import numpy as np

from pointwright.errors import DataError, UsageError
from pointwright.fields import LAS_OVERLAP_ID
from pointwright.geometry.voxels import voxelise
from pointwright.segment.classes import IGNORED, Classes, LabelMap
from pointwright.segment.classes_files import merge_id_lists
from pointwright.segment.inputs import (
    DEFAULT_SCALING,
    FIELD_NAMES,
    FieldName,
    InputField,
    missing_field_error,
)
from pointwright.segment.networks.table import AnySegmentNetwork
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.crops import LabelledScan
from pointwright.segment.training.options import SegmentTrainingOptions
from pointwright.segment.training.store import PreparedScan

log = logging.getLogger("pointwright")

_POINTS_PER_VOXEL = 2.4
# The voxel sizes to choose from, from 1 mm to 8 m.
_VOXEL_SIZES_M = (
    np.outer(10.0 ** np.arange(-3, 1), [1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8]).ravel().round(5)
)
_MAX_VOXELS_IN_HEIGHT = 100
_MAX_HEIGHT_BOUND_M = 0.05
_SAMPLED_SCANS = 9
_SAMPLED_CHUNKS = 256
_CHUNKS_PER_RUN = 16
_SCENE_IGNORED_ID = -1
# Editors leave these ids on points that nobody has labelled. Outside LAS, that is less certain.
_NEVER_CLASSIFIED_ID, _UNCLASSIFIED_ID = 0, 1
_MIN_BLANK_SHARE_IN_LAS, _MIN_BLANK_SHARE = 0.5, 0.9
_OTHER = "other"


def choose_spec(
    scans: Sequence[PreparedScan],
    classes: Classes,
    options: SegmentTrainingOptions,
    base: SegmentSpec | None,
) -> SegmentSpec:
    """Return the spec of a new model for these scans, or that of `base` with their classes."""
    recipe, preset = options.choose_recipe(), options.choose_network()
    if base is None:
        return SegmentSpec(
            network=cast(AnySegmentNetwork, preset.settings),
            classes=classes,
            inputs=choose_inputs(scans, options.fields, recipe.optional_fields),
            voxel=options.voxel or choose_voxel(scans),
            patch=preset.patch or recipe.patch,
            cube=recipe.cube,
        )
    if options.network is not None and preset.settings != base.network:
        raise UsageError("`init=` fixes the network; leave out `network=`")
    if options.fields is not None and set(options.fields) != {item.name for item in base.inputs}:
        raise UsageError("`init=` fixes the input fields; leave out `fields=`")
    if recipe.cube not in (None, base.cube):
        log.warning("`init=` fixes the shape of the crops, so the recipe's cubes are not used.")
    return base.model_copy(update={"classes": classes, "voxel": options.voxel or base.voxel})


def attach_classes(
    scans: Sequence[PreparedScan], spec: SegmentSpec, maps: Mapping[Path, LabelMap] | None = None
) -> list[LabelledScan]:
    """Return the scans with the model's classes and inputs, and with all their labels in use.

    `maps` says what the ids of each source file mean, if they are not the model's own.

    Raises:
        DataError: if a scan lacks a field that the model needs.
    """
    for scan in scans:
        for item in spec.inputs:
            if not item.optional and item.name not in scan.fields:
                raise missing_field_error(str(scan.source), item.name)
    return [
        LabelledScan(
            prepared=scan,
            classes=maps[scan.source] if maps else spec.classes,
            inputs=spec.inputs,
            labelled=np.ones(len(scan.counts), bool),
            points_per_voxel=_measure_points_per_voxel(_sample_points(scan), spec.voxel),
        )
        for scan in scans
    ]


def change_voxel(scans: Sequence[LabelledScan], voxel: float) -> list[LabelledScan]:
    """Return the scans as they are for a model with another voxel size."""
    densities = (_measure_points_per_voxel(_sample_points(scan.prepared), voxel) for scan in scans)
    return [replace(one, points_per_voxel=n) for one, n in zip(scans, densities, strict=True)]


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
            "(overlap in LAS); if that is a class, list it in `classes=`"
        )
    return Classes.from_ids(found)


def keep_resumed_network(spec: SegmentSpec, interrupted: Mapping[str, Any]) -> SegmentSpec:
    """Return the spec, unless a run is resumed that is not `rescaled`: that keeps its own."""
    stored = interrupted.get("network", {})
    if stored.get("rescaled") or not getattr(spec.network, "rescaled", False) or not stored:
        return spec
    network = spec.network.model_copy(update={"rescaled": False, "unit": spec.cube or 1.0})
    return spec.model_copy(update={"network": network, "patch": interrupted["patch"]})


def choose_inputs(
    scans: Sequence[PreparedScan], wanted: Sequence[FieldName] | None, all_optional: bool
) -> tuple[InputField, ...]:
    """Return the wanted fields, or else those that most scans have, optional if some lack them."""
    inputs = []
    for name in FIELD_NAMES:
        share = fmean(name in scan.fields for scan in scans)
        is_used = share > 0.5 if wanted is None else name in wanted
        if is_used:
            # A scan of bare ground has only single returns, which looks like having no such field.
            may_be_absent = all_optional or name == "returns" or (wanted is None and share < 1)
            optional = may_be_absent and share > 0 and name != "terrain"
            inputs.append(InputField(name=name, optional=optional, scaling=DEFAULT_SCALING[name]))
    return tuple(inputs)


def choose_voxel(scans: Sequence[PreparedScan]) -> float:
    """Return the median of the voxel sizes that suit the scans, in metres."""
    sampled = scans[:: -(-len(scans) // _SAMPLED_SCANS)]
    sizes = [choose_voxel_size(_sample_points(scan)) for scan in sampled]
    return float(np.quantile(sizes, 0.5, method="higher"))


def choose_voxel_size(xyz: np.ndarray) -> float:
    """Return the smallest round size that gives 2.4 points per voxel, for (N, 3) metres with z up.

    On very dense scans the network would then see too little context. The size is therefore at
    least a hundredth of the scan's height, or 5 cm if that is less.
    """
    low, high = 0, len(_VOXEL_SIZES_M) - 1
    while low < high:  # A binary search.
        middle = (low + high) // 2
        is_large = _measure_points_per_voxel(xyz, _VOXEL_SIZES_M[middle]) >= _POINTS_PER_VOXEL
        low, high = (low, middle) if is_large else (middle + 1, high)
    height = np.ptp(np.quantile(xyz[:, 2], (0.01, 0.99)))
    smallest = min(height / _MAX_VOXELS_IN_HEIGHT, _MAX_HEIGHT_BOUND_M)
    return float(_VOXEL_SIZES_M[max(low, np.searchsorted(_VOXEL_SIZES_M, smallest))])


def add_found_classes(scans: Sequence[PreparedScan], base: Classes) -> Classes:
    """Return the classes of a model to fine-tune, and one for each other id that is a label."""
    listed = base.id_lists
    for label in find_classes(scans).known_ids:
        if label in base.known_ids:
            continue
        if label == _NEVER_CLASSIFIED_ID and _is_blank_id(scans, label):
            log.warning("Most points have the id 0, which is no label unless `classes=` lists it.")
        else:
            listed[str(label)] = (*listed.get(str(label), ()), label)
    return merge_id_lists([listed], base)


def ignore_unclassified(
    scans: Sequence[PreparedScan], maps: Mapping[Path, LabelMap], base: Classes
) -> dict[Path, LabelMap]:
    """Return the maps without LAS's id for "unclassified", where it stands for no label.

    That is so if most points have it, it means the model's class "other", and some of the model's
    classes have no labels. Those would otherwise be learnt as "other".
    """
    names = maps[scans[0].source].names
    found = _find_labelled_indices(scans, maps)
    has_absent = any(name in base.names and i not in found for i, name in enumerate(names))
    result = dict(maps)
    if not has_absent or _OTHER not in names or not _is_blank_id(scans, _UNCLASSIFIED_ID):
        return result
    for scan in scans:
        table = dict(maps[scan.source].index_of_id)
        if table.get(_UNCLASSIFIED_ID) == names.index(_OTHER):
            del table[_UNCLASSIFIED_ID]
            result[scan.source] = replace(maps[scan.source], index_of_id=table)
    if result != maps:
        log.warning("Most points have the id 1, unclassified, which is taken as no label.")
    return result


def require_known_ids(scans: Sequence[PreparedScan], maps: Mapping[Path, LabelMap]) -> None:
    """Raise `DataError` if no point has the id of a class."""
    if not _find_labelled_indices(scans, maps):
        ids = sorted({label for scan in scans for label in scan.ids.tolist()})
        raise DataError(f"no point has an id of the classes file; the scans hold {ids[:20]}")


def _find_labelled_indices(
    scans: Sequence[PreparedScan], maps: Mapping[Path, LabelMap]
) -> set[int]:
    found = {int(index) for scan in scans for index in maps[scan.source].indices(scan.ids)}
    return found - {IGNORED}


def _is_blank_id(scans: Sequence[PreparedScan], label: int) -> bool:
    """Return whether so many points have an id that it can only mean that they have no label."""
    is_las = all(scan.source.suffix.lower() in (".las", ".laz") for scan in scans)
    points = sum(int(scan.counts[:, scan.ids == label].sum()) for scan in scans)
    least = _MIN_BLANK_SHARE_IN_LAS if is_las else _MIN_BLANK_SHARE
    return points > least * sum(map(len, scans))


def _sample_points(scan: PreparedScan) -> np.ndarray:
    """Return the points of runs of chunks from all over the scan. A run keeps its true density."""
    chunks = np.arange(len(scan.starts) - 1)
    stride = -(-len(chunks) // _SAMPLED_CHUNKS)
    return scan.read(chunks[chunks // _CHUNKS_PER_RUN % stride == 0])["xyz"].astype(np.float64)


def _measure_points_per_voxel(xyz: np.ndarray, size: float) -> float:
    """Return the mean number of points in an occupied voxel."""
    voxels, _ = voxelise(xyz, np.empty((len(xyz), 0), np.float32), np.full(3, size))
    return len(xyz) / len(voxels.keys)

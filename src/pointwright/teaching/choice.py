"""Choosing the network whose features a session learns from, its voxel size and its fields."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.geometry.sampling import subsample_indices, uniform_indices
from pointwright.io.units import Coordinates
from pointwright.learn.task import ModelSource
from pointwright.segment.inputs import DEFAULT_SCALING, FieldName, InputField, scale_field
from pointwright.segment.networks.swift_settings import SwiftSettings
from pointwright.segment.scan_check import (
    ScanCheck,
    check_scan,
    choose_check_rows,
    get_profile,
    log_notice,
)
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.auto_config import choose_voxel_size
from pointwright.segment.training.shipped_start import GENERAL_MODEL, convert_inputs
from pointwright.segment.vegetation import to_metres
from pointwright.teaching.backbone import Backbone, select_usable_points
from pointwright.teaching.grid import build_grid, find_column

_SPECIALISTS = ("supports", "street", "aerial")
_COMPARED_MEASURES = ("spacing", "breadth", "thickness", "unevenness", "openness")
# A scan suits a model if each measure lies within this factor of the model's training scans.
_MAX_MISFIT = 1.6
# Voxels even out a scan that is denser than the training scans.
_DENSER_FACTOR = 2.5
_MIN_TERRAIN_BREADTH_M = 15.0
_MIN_CLASS_SHARE = 0.005
_SAMPLED_SCANS, _SAMPLED_POINTS = 5, 300_000
# One grid of the finest voxels holds this much.
_MAX_SAMPLE_REACH_M = 1000.0
_EXTRA_FIELDS: tuple[FieldName, ...] = ("intensity", "returns", "colour")


def use_starting_model(
    source: ModelSource[SegmentSpec],
    scans: Sequence[PointCloud],
    coordinates: Coordinates,
    device: str,
) -> Backbone:
    """Return the user's model as the backbone, after the checks that `segment` makes."""
    if not isinstance(source.spec.network, SwiftSettings):
        raise UsageError(
            f"only a `swift` network can be taught, and {source.name} is "
            f"`{source.spec.network.network}`; leave out `model=`, or train one that is `swift`"
        )
    checks = [_check_cloud(cloud, coordinates, source.spec) for cloud in scans]
    for check in checks:
        log_notice(check)
    return Backbone(_add_fields(source, scans), True, device, checks)


def choose_backbone(
    read_shipped: Callable[[str], ModelSource[SegmentSpec]],
    scans: Sequence[PointCloud],
    coordinates: Coordinates,
    device: str,
) -> Backbone:
    """Return the shipped network for a start from nothing.

    That is one which was trained on scans of this size, spacing and shape, or else `general` with
    a voxel size that suits the scans.
    """
    checks = [_check_cloud(cloud, coordinates, None) for cloud in scans]
    samples = [
        _sample_cloud(scans[n], coordinates) for n in uniform_indices(len(scans), _SAMPLED_SCANS)
    ]
    sources = {name: read_shipped(name) for name in _SPECIALISTS}
    misfits = {
        name: np.quantile(
            [_measure_misfit(one.spec, check) for check in checks], 0.5, method="higher"
        )
        for name, one in sources.items()
    }
    for name in sorted(sources, key=misfits.__getitem__):
        if misfits[name] <= _MAX_MISFIT:
            backbone = Backbone(_add_fields(sources[name], scans), False, device, checks)
            # A room or a tunnel has the shape of a longwall face, so the parts must be found too.
            if name != "supports" or _finds_every_class(backbone, samples[0], coordinates):
                return backbone
    sizes = [
        choose_voxel_size(to_metres(coordinates.to_z_up(one.xyz), coordinates.metres_per_unit(one)))
        for one in samples
    ]
    source = read_shipped(GENERAL_MODEL)
    spec = source.spec.model_copy(update={"voxel": float(np.quantile(sizes, 0.5, method="higher"))})
    return Backbone(_add_fields(replace(source, spec=spec), scans), False, device, checks)


def _check_cloud(
    cloud: PointCloud, coordinates: Coordinates, start: SegmentSpec | None
) -> ScanCheck:
    _, xyz = select_usable_points(cloud, coordinates, start)
    if not len(xyz):
        raise DataError(f"{cloud.name} has no point with a position, so there is none to mark")
    sample = coordinates.from_z_up(xyz[choose_check_rows(len(xyz))])
    return check_scan(cloud, sample, len(xyz), coordinates, start)


def _sample_cloud(cloud: PointCloud, coordinates: Coordinates) -> PointCloud:
    """Return the usable points around the middle of a scan, at their true density."""
    rows, xyz = select_usable_points(cloud, coordinates, None)
    some = xyz[choose_check_rows(len(xyz))]
    middle = some[
        np.abs(some - np.quantile(some, 0.5, axis=0, method="lower")).max(axis=1).argmin()
    ]
    reach = _MAX_SAMPLE_REACH_M / coordinates.metres_per_unit(cloud).max()
    return cloud.take(np.arange(len(cloud))[rows][find_column(xyz, middle, _SAMPLED_POINTS, reach)])


def _measure_misfit(spec: SegmentSpec, check: ScanCheck) -> float:
    """Return the largest factor by which a measure of a scan lies outside a model's range."""
    trained, own = get_profile(spec), check.profile
    if not (trained and own) or (trained.is_terrain and own["breadth"] < _MIN_TERRAIN_BREADTH_M):
        return math.inf
    factors = [1.0]
    for name in _COMPARED_MEASURES:
        low, _, high = getattr(trained, name)
        low /= _DENSER_FACTOR if name == "spacing" else 1
        if trained.is_terrain and name in ("breadth", "openness"):  # Open ground may go on.
            high = math.inf
        factors += [low / own[name], own[name] / high] if own[name] else [math.inf]
    return max(factors)


def _finds_every_class(backbone: Backbone, cloud: PointCloud, coordinates: Coordinates) -> bool:
    tile = max(build_grid(cloud, backbone, coordinates).tiles, key=lambda one: len(one.own))
    indices = tile.run(backbone)[1].argmax(axis=1)
    counts = np.bincount(indices, minlength=len(backbone.spec.classes))
    return bool(counts.min() > _MIN_CLASS_SHARE * len(indices))


def _add_fields(
    source: ModelSource[SegmentSpec], scans: Sequence[PointCloud]
) -> ModelSource[SegmentSpec]:
    """Return the model with the scans' further fields as optional inputs, and the same results.

    The network ignores them, but the learner and a readout can use them.
    """
    spec = source.spec
    assert isinstance(spec.network, SwiftSettings)
    known = {item.name for item in spec.inputs}
    added = [
        InputField(name=name, optional=True, scaling=DEFAULT_SCALING[name])
        for name in _EXTRA_FIELDS
        if name not in known and all(_has_field(cloud, name) for cloud in scans)
    ]
    if spec.network.readout or not added:
        return source
    inputs = (*spec.inputs, *added)
    weights = convert_inputs(source.weights, spec.inputs, inputs)
    return replace(source, spec=spec.model_copy(update={"inputs": inputs}), weights=weights)


def _has_field(cloud: PointCloud, name: FieldName) -> bool:
    rows = subsample_indices(len(cloud), _SAMPLED_POINTS // 10)
    return scale_field(cloud, name, DEFAULT_SCALING[name], rows) is not None

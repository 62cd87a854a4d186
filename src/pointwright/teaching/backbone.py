"""Choosing the network whose features a session learns from, and its voxel size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.io.units import Coordinates
from pointwright.learn.model_file import list_shipped_models
from pointwright.learn.task import ModelSource
from pointwright.segment.classes import Classes
from pointwright.segment.inputs import PointSelection
from pointwright.segment.networks.swift_settings import SwiftSettings
from pointwright.segment.prediction import list_replaceable_ids
from pointwright.segment.scan_check import ScanCheck, check_scan, choose_check_rows, log_notice
from pointwright.segment.spec import SegmentSpec

if TYPE_CHECKING:
    from pointwright.teaching.networks import FeatureReader

GENERAL_MODEL = "general"
SPECIALIST_MODELS = ("aerial", "street", "supports")


@dataclass(frozen=True)
class Backbone:
    """A trained network, as a session uses it.

    Attributes:
        source: its spec, with the session's voxel size, and its weights.
        is_start: whether it is the user's starting model, whose classes are kept.
        device: where it runs.
        checks: the check of each scan.
    """

    source: ModelSource[SegmentSpec]
    is_start: bool
    device: str
    checks: list[ScanCheck]

    @property
    def spec(self) -> SegmentSpec:
        return self.source.spec

    @property
    def origin(self) -> str:
        """The shipped model's name, or else the absolute path of the model's file."""
        path = self.source.path
        if path is None:
            return self.source.name
        return path.stem if path in list_shipped_models().values() else str(path.resolve())

    @property
    def name(self) -> str:
        """The shipped model's name, or else the name of the model's file."""
        return self.origin if self.origin in list_shipped_models() else self.source.name

    @property
    def kept_classes(self) -> int:
        """The number of classes that the session starts with."""
        return len(self.spec.classes) if self.is_start else 0

    @property
    def usual_classes(self) -> Classes | None:
        """The network's classes, if they are meant for results."""
        return None if self.name == GENERAL_MODEL else self.spec.classes

    @property
    def known_ids(self) -> list[int]:
        """The ids that are not to be taken for LAS's noise."""
        return list_replaceable_ids(self.spec.classes) if self.is_start else []

    @cached_property
    def read_features(self) -> "FeatureReader":
        """The function that runs the network on a graph. This loads PyTorch."""
        network = self.source.build_network()
        from pointwright.teaching.networks import FeatureReader

        return FeatureReader(network, self.device)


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
    selection = PointSelection(coordinates, list_replaceable_ids(source.spec.classes))
    checks = [_check_cloud(cloud, selection, source.spec) for cloud in scans]
    for check in checks:
        log_notice(check)
    return Backbone(source, True, device, checks)


def choose_backbone(
    shipped: dict[str, ModelSource[SegmentSpec]],
    scans: Sequence[PointCloud],
    coordinates: Coordinates,
    device: str,
) -> Backbone:
    """Return the shipped network that suits these scans, for a start from nothing."""
    selection = PointSelection(coordinates, ())
    checks = [_check_cloud(cloud, selection, None) for cloud in scans]
    profile = checks[0].profile
    name = "supports" if profile and profile["spacing"] < 0.1 else "aerial"
    return Backbone(shipped[name], False, device, checks)


def _check_cloud(
    cloud: PointCloud, selection: PointSelection, spec: SegmentSpec | None
) -> ScanCheck:
    rows = np.arange(len(cloud))[selection.select(cloud)[0]]
    if not len(rows):
        raise DataError(f"{cloud.name} has no point with a position, so there is none to mark")
    sample = cloud.xyz[rows[choose_check_rows(len(rows))]]
    return check_scan(cloud, sample, len(rows), selection.coordinates, spec)

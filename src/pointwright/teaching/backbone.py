"""The trained network whose features a session learns from."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.units import Coordinates
from pointwright.learn.model_file import list_shipped_models
from pointwright.learn.task import ModelSource
from pointwright.segment.classes import Classes
from pointwright.segment.inputs import PointSelection
from pointwright.segment.keeping import select_points
from pointwright.segment.scan_check import ScanCheck
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.shipped_start import GENERAL_MODEL

if TYPE_CHECKING:
    from pointwright.teaching.networks import FeatureReader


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
    def start(self) -> SegmentSpec | None:
        """The spec, if this is the user's starting model."""
        return self.spec if self.is_start else None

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

    def select_points(
        self, cloud: PointCloud, coordinates: Coordinates
    ) -> tuple[np.ndarray | slice, np.ndarray]:
        """Return the rows that the network is given, and their (N, 3) positions with z up."""
        return select_usable_points(cloud, coordinates, self.start)

    @cached_property
    def read_features(self) -> "FeatureReader":
        """The function that runs the network on a graph. This loads PyTorch."""
        network = self.source.build_network()
        from pointwright.teaching.networks import FeatureReader

        return FeatureReader(network, self.device)


def select_usable_points(
    cloud: PointCloud, coordinates: Coordinates, start: SegmentSpec | None
) -> tuple[np.ndarray | slice, np.ndarray]:
    """Return the rows that a network is given and their positions, with this starting model."""
    if start is None:
        return PointSelection(coordinates, ()).select(cloud)
    seen, selection = select_points(ChunkedCloud(cloud), start, coordinates)
    return selection.select(seen.summary)

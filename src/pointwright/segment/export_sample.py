"""Scans to calibrate and score an exported model that labels."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.batch.executor import map_files
from pointwright.cloud import PointCloud, concatenate_clouds
from pointwright.errors import DataError
from pointwright.io import find_scans
from pointwright.io.formats import Columns, read_parts
from pointwright.io.units import Coordinates
from pointwright.learn.comparison import ExportSample, PairedScores, spread
from pointwright.progress import track_progress
from pointwright.segment.classes import Classes
from pointwright.segment.metrics import Scores
from pointwright.segment.model import SegmentModel
from pointwright.segment.spec import SegmentSpec
from pointwright.valid import find_usable_rows

MOST_SCANS = 16
MOST_POINTS = 500_000
FEWEST_VOXELS = 1000


class ScanSample(ExportSample[PointCloud]):
    """Of a lone scan, the two sides are the two parts. `own` has the ids of their labels."""

    def __init__(
        self,
        data: Path,
        spec: SegmentSpec,
        own: Classes,
        calibrating: bool,
        label_field: str | None,
        columns: Columns,
        coordinates: Coordinates,
    ) -> None:
        self.spec, self.own, self.coordinates = spec, own, coordinates
        scans = spread(find_scans(data, columns), MOST_SCANS)
        read = map_files(
            "Reading",
            scans,
            lambda path: _piece(path, label_field, columns, coordinates, own.known_ids),
        )
        clouds = list(read.done.values())
        if calibrating and len(clouds) == 1:
            clouds = _sides(clouds[0], coordinates)
        super().__init__(data, [[cloud] for cloud in clouds], calibrating, read.failed)
        if calibrating and (voxels := sum(map(self._voxels, self.calibration))) < FEWEST_VOXELS:
            raise DataError(
                f"{data} is too little to calibrate on: half of it fills {voxels:,} of the "
                f"model's voxels of {spec.voxel:g} m, and {FEWEST_VOXELS:,} are needed"
            )

    def describe(self, items: Sequence[PointCloud]) -> str:
        return f"{sum(map(len, items)):,} points"

    def predict(self, model: SegmentModel, item: PointCloud) -> np.ndarray:
        """Each point's class index."""
        labels = model.segment(item, relabel_all=True, **asdict(self.coordinates)).labels
        assert labels is not None
        return self.spec.classes.indices(labels)

    def score(self, models: Sequence[Any]) -> PairedScores:
        classes, alike, scored = self.spec.classes, [], []
        for cloud in track_progress("Scoring", self.trial):
            both = [self.predict(model, cloud) for model in models]
            alike.append(Scores.of(classes.names, *both))
            if cloud.is_labelled and (labels := cloud.labels) is not None:
                truth = self.own.indices(labels)
                scored.append([Scores.of(classes.names, truth, found) for found in both])
        pooled = [Scores.pooled(parts) for parts in zip(*scored, strict=True)]
        scores = [one.miou for one in pooled if one.points]
        return PairedScores(scores or [None, None], labels_alike=Scores.pooled(alike).oa)

    def _voxels(self, cloud: PointCloud) -> int:
        """At least this many; a few points tell whether there are enough."""
        xyz = cloud.xyz[:: len(cloud) // (20 * FEWEST_VOXELS) + 1]
        metres = self.coordinates.to_z_up(xyz) * self.coordinates.metres_per_unit(cloud)
        return len(np.unique(metres // self.spec.voxel, axis=0))


def _piece(
    path: Path,
    label_field: str | None,
    columns: Columns,
    coordinates: Coordinates,
    known_ids: Collection[int],
) -> PointCloud:
    """Return the scan's usable points. Of a large scan, those of one square, none thinned."""
    kept, centre = None, None
    for part in read_parts(path, label_field, columns):
        part = part.take(find_usable_rows(part, known_ids))
        kept = part if kept is None else concatenate_clouds([kept, part])
        if len(kept) > MOST_POINTS:
            plan = coordinates.to_z_up(kept.xyz)[:, :2]
            centre = np.median(plan, axis=0) if centre is None else centre
            reach = np.maximum(*np.abs(plan - centre).T)
            kept = kept.take(np.sort(np.argpartition(reach, MOST_POINTS)[:MOST_POINTS]))
    if kept is None or not len(kept):
        raise DataError(f"{path} has no points with a position that are not withheld or noise")
    return kept


def _sides(cloud: PointCloud, coordinates: Coordinates) -> list[PointCloud]:
    plan = coordinates.to_z_up(cloud.xyz)[:, :2]
    along = plan[:, np.ptp(plan, axis=0).argmax()]
    low = along < np.median(along)
    return [cloud.take(low), cloud.take(~low)]

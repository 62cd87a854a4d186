"""The scans on which an exported labelling model is calibrated and scored."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from pointwright.batch.executor import map_files
from pointwright.cloud import PointCloud, concatenate_clouds
from pointwright.errors import DataError
from pointwright.geometry.sampling import uniform_indices
from pointwright.io.options import ReadOptions
from pointwright.learn.comparison import ExportSample, PairedScores
from pointwright.learn.task import DataRequest
from pointwright.progress import track_progress
from pointwright.segment.classes import LabelMap
from pointwright.segment.classes_files import read_label_maps
from pointwright.segment.metrics import Scores
from pointwright.segment.model import SegmentModel
from pointwright.segment.spec import SegmentSpec
from pointwright.valid import find_usable_rows

MOST_SCANS = 16
MOST_POINTS = 500_000
FEWEST_VOXELS = 1000
# About this many points are enough to tell whether a cloud fills the fewest voxels.
_POINTS_TO_COUNT = 20 * FEWEST_VOXELS


class ScanSample(ExportSample[SegmentModel, PointCloud]):
    """Scans from all over a folder. A lone scan is cut in half to calibrate and to score."""

    def __init__(self, request: DataRequest, spec: SegmentSpec, calibrating: bool) -> None:
        self.spec, self.reading = spec, request.reading
        data = Path(request.data)
        found = self.reading.find_scans(data)
        files = [found[index] for index in uniform_indices(len(found), MOST_SCANS)]
        maps = read_label_maps(files, data, spec.classes, request.classes)
        self._map_of_name: dict[str, LabelMap] = {}

        def read(file: Path) -> PointCloud:
            cloud = read_square(file, self.reading, maps[file].known_ids)
            self._map_of_name[cloud.name] = maps[file]
            return cloud

        results = map_files("Reading", files, read)
        clouds = list(results.done.values())
        if calibrating and len(clouds) == 1:
            clouds = self._cut_in_half(clouds[0])
        super().__init__(data, [[cloud] for cloud in clouds], calibrating, results.failed)
        voxels = sum(map(self._count_voxels, self.for_calibration))
        if calibrating and voxels < FEWEST_VOXELS:
            raise DataError(
                f"{data} is too little to calibrate on: half of it fills {voxels:,} of the "
                f"model's voxels of {spec.voxel:g} m, and {FEWEST_VOXELS:,} are needed"
            )

    def describe(self, items: Sequence[PointCloud]) -> str:
        return f"{sum(map(len, items)):,} points"

    def predict(self, model: SegmentModel, item: PointCloud) -> np.ndarray:
        """Return each point's class index."""
        labels = model.segment(item, relabel_all=True, **asdict(self.reading.coordinates)).labels
        assert labels is not None
        return self.spec.classes.indices(labels)

    def score(self, models: Sequence[SegmentModel]) -> PairedScores:
        names, agreement, by_cloud = self.spec.classes.names, [], []
        for cloud in track_progress("Scoring", self.for_scoring):
            both = [self.predict(model, cloud) for model in models]
            agreement.append(Scores.from_indices(names, both[0], both[1]))
            if cloud.is_labelled and (labels := cloud.labels) is not None:
                own = self._map_of_name[cloud.name]
                truth = own.indices(labels)
                by_cloud.append([Scores.from_indices(names, truth, one, own.sets) for one in both])
        by_model = [Scores.pool(parts) for parts in zip(*by_cloud, strict=True)]
        mious = [scores.miou for scores in by_model if scores.points]
        return PairedScores(mious or [None, None], labels_alike=Scores.pool(agreement).oa)

    def _cut_in_half(self, cloud: PointCloud) -> list[PointCloud]:
        """Split a cloud at the median of its longer horizontal axis."""
        xy = self.reading.coordinates.to_z_up(cloud.xyz)[:, :2]
        along = xy[:, np.ptp(xy, axis=0).argmax()]
        is_low = along < np.median(along)
        return [cloud.take(is_low), cloud.take(~is_low)]

    def _count_voxels(self, cloud: PointCloud) -> int:
        """Return a lower bound on the number of the model's voxels that a cloud fills."""
        coordinates = self.reading.coordinates
        xyz = cloud.xyz[:: len(cloud) // _POINTS_TO_COUNT + 1]
        metres = coordinates.to_z_up(xyz) * coordinates.metres_per_unit(cloud)
        return len(np.unique(metres // self.spec.voxel, axis=0))


def read_square(path: Path, reading: ReadOptions, known_ids: Collection[int]) -> PointCloud:
    """Return a scan's usable points. Of a large scan, only one square is kept, unthinned."""
    kept, centre = None, None
    for chunk in reading.iter_chunks(path):
        usable = chunk.take(find_usable_rows(chunk, known_ids))
        kept = usable if kept is None else concatenate_clouds([kept, usable])
        if len(kept) > MOST_POINTS:
            xy = reading.coordinates.to_z_up(kept.xyz)[:, :2]
            centre = np.median(xy, axis=0) if centre is None else centre
            distances = np.maximum(*np.abs(xy - centre).T)
            kept = kept.take(np.sort(np.argpartition(distances, MOST_POINTS)[:MOST_POINTS]))
    if kept is None or not len(kept):
        raise DataError(f"{path} has no points with a position that are not withheld or noise")
    return kept

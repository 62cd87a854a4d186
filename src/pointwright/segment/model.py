"""A trained model, which labels clouds."""

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import UnlabelledError
from pointwright.io.units import metres_per_unit
from pointwright.segment.classes import IGNORED, Classes
from pointwright.segment.inference import TILE_VOXELS, Predictor, classify
from pointwright.segment.inputs import located_rows, read_inputs, true_labels
from pointwright.segment.metrics import Scores
from pointwright.segment.spec import Spec


class SegmentModel:
    """A network and all that it needs to label a scan. `pointwright.load_model` gives one."""

    def __init__(self, spec: Spec, predictor: Predictor) -> None:
        self.spec = spec
        self.predictor = predictor

    @property
    def classes(self) -> Classes:
        """The classes' names and ids."""
        return self.spec.classes

    def segment(
        self,
        cloud: PointCloud,
        *,
        units: str | None = None,
        relabel_all: bool = False,
        tile_voxels: int = TILE_VOXELS,
    ) -> PointCloud:
        """The cloud with a label and a confidence for each row.

        Args:
            cloud: the scan, which is left as it is.
            units: of a scan without a CRS: m (the default), cm, mm, ft or us-ft.
            relabel_all: also label LAS points that are withheld or of a class unknown to the model.
            tile_voxels: a scan with more voxels is cut into overlapping tiles.
        """
        indices, confidence = self._classify(cloud, units, tile_voxels)
        # The unlabelled id comes last, where the index IGNORED finds it.
        ids = np.array([*self.classes.written_ids, self.classes.unlabelled_id], np.int32)
        known = [*self.classes.known_ids, self.classes.unlabelled_id]
        return cloud.with_prediction(ids.take(indices), confidence, known, relabel_all)

    def score(
        self, cloud: PointCloud, *, units: str | None = None, classes: Classes | None = None
    ) -> Scores:
        """Compare the model's labels with the cloud's own, at every point of a known class.

        `classes` gives the ids that the cloud uses for the model's classes, if they differ.
        """
        truth = (classes or self.classes).indices(true_labels(cloud))
        if not (truth != IGNORED).any():
            raise UnlabelledError(f"{cloud.name} has no point with an id of the model's classes")
        return Scores.of(self.classes.names, truth, self._classify(cloud, units, TILE_VOXELS)[0])

    def _classify(
        self, cloud: PointCloud, units: str | None, tile_voxels: int
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = located_rows(cloud.xyz)
        xyz = cloud.xyz[rows]
        values = read_inputs(cloud, self.spec.inputs, rows, len(xyz))
        scale = metres_per_unit(cloud, units)
        indices = np.full(len(cloud), IGNORED, np.int16)
        confidence = np.zeros(len(cloud), np.float32)
        found = classify(xyz, values, scale, self.spec, self.predictor, tile_voxels)
        indices[rows], confidence[rows] = found
        return indices, confidence

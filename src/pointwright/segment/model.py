"""A trained model, which labels clouds."""

import hashlib
from collections.abc import Generator
from contextlib import closing

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import UnlabelledError
from pointwright.fields import label_ids
from pointwright.geometry.located import located_rows
from pointwright.geometry.voxels import voxelise
from pointwright.io import reading
from pointwright.io.scan import Scan
from pointwright.io.units import metres_per_unit
from pointwright.segment.classes import IGNORED, Classes
from pointwright.segment.inference import TILE_VOXELS, Labeller, Map, Predictor
from pointwright.segment.inputs import read_inputs, true_labels, width
from pointwright.segment.metrics import Scores
from pointwright.segment.spec import Spec
from pointwright.segment.streaming import classify_parts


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
        return self.segment_scan(Scan(cloud), units, relabel_all, tile_voxels).outline

    def score(
        self, cloud: PointCloud, *, units: str | None = None, classes: Classes | None = None
    ) -> Scores:
        """Compare the model's labels with the cloud's own, at every point of a known class.

        `classes` gives the ids that the cloud uses for the model's classes, if they differ.
        """
        return self.score_scan(Scan(cloud), units, classes)

    def segment_scan(
        self, scan: Scan, units: str | None, relabel_all: bool, tile_voxels: int, run: Map = map
    ) -> Scan:
        """`segment` for a scan that may be on disk, with its tiles given to `run`."""
        # The unlabelled id comes last, where the index IGNORED finds it.
        ids = np.array([*self.classes.written_ids, self.classes.unlabelled_id], np.int32)
        known = [*self.classes.known_ids, self.classes.unlabelled_id]

        def labelled(part: PointCloud) -> PointCloud:
            indices, confidence = next(found)
            if borrowed := len(part) - len(indices):
                indices, confidence = (np.pad(a, (0, borrowed)) for a in (indices, confidence))
            return part.with_prediction(ids.take(indices), confidence, known, relabel_all)

        with closing(self._classify(scan, units, tile_voxels, run)) as found:
            return scan.changed(labelled)

    def score_scan(
        self, scan: Scan, units: str | None, classes: Classes | None, run: Map = map
    ) -> Scores:
        """`score` for a scan that may be on disk, with its tiles given to `run`."""
        true_labels(scan.outline)
        own, name = classes or self.classes, str(scan.outline.label_name)
        if not any((own.indices(label_ids(ids)) != IGNORED).any() for ids in scan.field(name)):
            raise UnlabelledError(
                f"{scan.outline.name} has no point with an id of the model's classes"
            )
        pairs = zip(scan.field(name), self._classify(scan, units, TILE_VOXELS, run), strict=True)
        names = self.classes.names
        return Scores.pooled(
            [Scores.of(names, own.indices(label_ids(ids)), found) for ids, (found, _) in pairs]
        )

    def fingerprint(self) -> str:
        """Tells this model from any other, whatever runs it, by what it makes of a fixed cloud."""
        rng = np.random.default_rng(0)
        xyz = rng.uniform(0, 12 * self.spec.voxel, (512, 3))
        values = rng.random((len(xyz), width(self.spec.inputs)), np.float32)
        voxels, _ = voxelise(xyz, values, np.full(3, self.spec.voxel))
        answer = self.predictor(self.spec.graph(voxels, rng))
        return hashlib.sha256(self.spec.model_dump_json().encode() + answer.tobytes()).hexdigest()

    def _classify(
        self, scan: Scan, units: str | None, tile_voxels: int, run: Map
    ) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
        """Each part's class indices and confidences."""
        cloud, labeller = scan.outline, Labeller(self.spec, self.predictor, tile_voxels, run)
        # By size alone, so that a cloud in memory gets the very labels that its file would.
        if len(scan) > reading.WHOLE_POINTS:
            yield from classify_parts(scan, metres_per_unit(cloud, units), labeller)
            return
        rows = located_rows(cloud.xyz)
        xyz = cloud.xyz[rows]
        values = read_inputs(cloud, self.spec.inputs, rows, len(xyz))
        indices = np.full(len(cloud), IGNORED, np.int16)
        confidence = np.zeros(len(cloud), np.float32)
        found = labeller.classify(xyz, values, metres_per_unit(cloud, units))
        indices[rows], confidence[rows] = found
        yield indices, confidence

"""A trained model, which labels clouds."""

import hashlib
import logging
from collections.abc import Collection, Generator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import UnlabelledError
from pointwright.fields import to_label_ids
from pointwright.geometry.voxels import voxelise
from pointwright.io import reading
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.units import Coordinates
from pointwright.runtime.guards import guard_kernels
from pointwright.segment.classes import IGNORED, Classes
from pointwright.segment.inference import TILE_VOXELS, Labeller, Map, Predictor
from pointwright.segment.inputs import (
    PointSelection,
    count_columns,
    iter_flag_chunks,
    read_inputs,
    require_labels,
)
from pointwright.segment.metrics import Scores
from pointwright.segment.prediction import (
    PointCounts,
    meaningful_ids,
    refuse_if_all_kept,
    store_predictions,
)
from pointwright.segment.scan_check import ScanCheck, check_scan, choose_check_rows, log_notice
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.streaming import classify_chunks, collect_stats
from pointwright.valid import is_withheld_or_noise

log = logging.getLogger("pointwright")

_Classified = Generator[tuple[np.ndarray, np.ndarray], None, None]
"""Gives each part's int16 class indices, with `IGNORED` for rows left out, and confidences."""


class Segmentation(NamedTuple):
    """A labelled scan, what became of its rows, and what was assumed about it."""

    scan: ChunkedCloud
    counts: PointCounts
    check: ScanCheck


class SegmentModel:
    """A network and all that it needs to label a scan. `pointwright.load_model` gives one."""

    def __init__(self, spec: SegmentSpec, predictor: Predictor) -> None:
        self.spec = spec
        self.predictor = predictor

    @property
    def classes(self) -> Classes:
        """The classes' names and ids."""
        return self.spec.classes

    @guard_kernels
    def segment(
        self,
        cloud: PointCloud,
        *,
        units: str | None = None,
        up: str | None = None,
        crs: str | None = None,
        relabel_all: bool = False,
        tile_voxels: int = TILE_VOXELS,
    ) -> PointCloud:
        """Return a copy of the cloud with a label and a confidence for each row.

        Args:
            cloud: the scan, which is left as it is.
            units: of a scan without a CRS: m (the default), cm, mm, ft or us-ft.
            up: the axis that points up: z (the default), y, x, -z, -y or -x.
            crs: the scan's true CRS if its own is wrong, or "none" to use no CRS.
            relabel_all: also label LAS points that are withheld or of a class unknown to the model.
            tile_voxels: a scan with more voxels is cut into overlapping tiles.
        """
        done = self.segment_scan(
            ChunkedCloud(cloud), Coordinates(units, up, crs), relabel_all, tile_voxels
        )
        log_notice(done.check)
        return done.scan.outline.copy()

    @guard_kernels
    def score(
        self,
        cloud: PointCloud,
        *,
        units: str | None = None,
        up: str | None = None,
        crs: str | None = None,
        classes: Classes | None = None,
    ) -> Scores:
        """Compare the model's labels with the cloud's own, at every point of a known class.

        Withheld points and known noise are not scored. `classes` gives the ids that the cloud
        uses for the model's classes, if they differ. The other arguments are as for `segment`.
        """
        scores, check = self.score_scan(ChunkedCloud(cloud), Coordinates(units, up, crs), classes)
        log_notice(check)
        return scores

    def segment_scan(
        self,
        scan: ChunkedCloud,
        coordinates: Coordinates,
        relabel_all: bool,
        tile_voxels: int,
        run: Map = map,
    ) -> Segmentation:
        """Label a scan that may be on disk, with its tiles given to `run`.

        The result shares its unchanged arrays with the scan.
        """
        if not relabel_all:
            refuse_if_all_kept(scan, self.classes)
        known = meaningful_ids(self.classes)
        selection = PointSelection(coordinates, known)
        labeller = Labeller(self.spec, self.predictor, tile_voxels, run)
        check, found = self._classify(scan, selection, labeller)
        if any(_labels_flagged(part, known, relabel_all) for part in iter_flag_chunks(scan)):
            # These points need labels but must steer no others, so they get a pass of their own.
            _, with_flagged = self._classify(scan, replace(selection, with_flagged=True), labeller)
            found = _fill_gaps(found, with_flagged)
        with closing(found):
            return Segmentation(*store_predictions(scan, found, self.classes, relabel_all), check)

    def score_scan(
        self, scan: ChunkedCloud, coordinates: Coordinates, classes: Classes | None, run: Map = map
    ) -> tuple[Scores, ScanCheck]:
        """Score a scan that may be on disk, with its tiles given to `run`."""
        require_labels(scan.outline)
        own, name = classes or self.classes, str(scan.outline.label_name)
        if not any((own.indices(to_label_ids(ids)) != IGNORED).any() for ids in scan.field(name)):
            raise UnlabelledError(
                f"{scan.outline.name} has no point with an id of the model's classes"
            )
        labeller = Labeller(self.spec, self.predictor, TILE_VOXELS, run)
        check, found = self._classify(scan, PointSelection(coordinates, own.known_ids), labeller)
        parts, unused = [], 0
        for ids, (indices, _) in zip(scan.field(name), found, strict=True):
            parts.append(Scores.of(self.classes.names, own.indices(to_label_ids(ids)), indices))
            unused += int(np.count_nonzero(indices == IGNORED))
        scores, flagged = Scores.pooled(parts), _count_flagged(scan, own.known_ids)
        if not scores.points:
            raise UnlabelledError(
                f"{scan.outline.name} has no point to score: those of the model's classes are "
                "withheld or have no position"
            )
        not_scored = {
            "withheld_or_noise": flagged,
            "no_position": unused - flagged,
            "other_ids": len(scan) - unused - scores.points,
        }
        return replace(scores, not_scored=not_scored), check

    def fingerprint(self) -> str:
        """Tells this model from any other, whatever runs it, by what it makes of a fixed cloud."""
        rng = np.random.default_rng(0)
        xyz = rng.uniform(0, 12 * self.spec.voxel, (512, 3))
        values = rng.random((len(xyz), count_columns(self.spec.inputs)), np.float32)
        voxels, _ = voxelise(xyz, values, np.full(3, self.spec.voxel))
        answer = self.predictor(self.spec.graph(voxels, rng))
        return hashlib.sha256(self.spec.model_dump_json().encode() + answer.tobytes()).hexdigest()

    def _classify(
        self, scan: ChunkedCloud, selection: PointSelection, labeller: Labeller
    ) -> tuple[ScanCheck, _Classified]:
        """Check the chosen points, and return a generator that classifies them."""
        cloud, coordinates = scan.outline, selection.coordinates
        metres = coordinates.metres_per_unit(cloud)
        # By size alone, so that a cloud in memory gets the very labels that its file would.
        if len(scan) > reading.WHOLE_POINTS:
            expected = len(scan) - _count_flagged(scan, selection.known_ids)
            survey = collect_stats(scan, selection, expected, labeller)
            sample, count = survey.check_sample, survey.points
            found = classify_chunks(scan, survey, metres, labeller)
        else:
            rows, xyz = selection.points(cloud, len(cloud))
            sample, count = xyz[choose_check_rows(len(xyz))], len(xyz)
            found = _classify_whole(cloud, rows, xyz, metres, labeller)
        if selection.with_flagged:  # Noise must not get a scan refused.
            sample, count = sample[:0], 0
        check = check_scan(cloud, coordinates.from_z_up(sample), count, coordinates, self.spec)
        return check, found


def _classify_whole(
    cloud: PointCloud,
    rows: np.ndarray | slice,
    xyz: np.ndarray,
    metres_per_unit: np.ndarray,
    labeller: Labeller,
) -> _Classified:
    values = read_inputs(cloud, labeller.spec.inputs, rows, len(xyz))
    indices = np.full(len(cloud), IGNORED, np.int16)
    confidence = np.zeros(len(cloud), np.float32)
    indices[rows], confidence[rows] = labeller.classify(xyz, values, metres_per_unit)
    yield indices, confidence


def _fill_gaps(first: _Classified, second: _Classified) -> _Classified:
    """Yield the results of `first`, with those of `second` in the rows that it left out."""
    with closing(first), closing(second):
        for (indices, confidence), (other_indices, other_confidence) in zip(
            first, second, strict=True
        ):
            gaps = indices == IGNORED
            indices[gaps], confidence[gaps] = other_indices[gaps], other_confidence[gaps]
            yield indices, confidence


def _labels_flagged(part: PointCloud, known_ids: Collection[int], relabel_all: bool) -> bool:
    """Return whether a withheld point or noise in this part is to get a label."""
    flagged = is_withheld_or_noise(part, known_ids)
    return bool(flagged.any() and (relabel_all or not part.keeps_class(known_ids)[flagged].all()))


def _count_flagged(scan: ChunkedCloud, known_ids: Collection[int]) -> int:
    return sum(int(is_withheld_or_noise(part, known_ids).sum()) for part in iter_flag_chunks(scan))

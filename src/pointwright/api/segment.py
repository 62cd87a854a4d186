"""Labelling files, folders and recordings.

TODO merged: Scoring a model on labelled scans.
"""

import logging
import os
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pointwright
from pointwright.batch.executor import map_files_parallel, open_executor
from pointwright.batch.outputs import plan_output_paths, refuse_recording
from pointwright.batch.resume import ResumeLog
from pointwright.cloud import with_label_field
from pointwright.errors import DataError, UnlabelledError, UsageError
from pointwright.fields import ORIGINAL_LABEL
from pointwright.io import check_writable, find_scans, refuse_overwrite, write
from pointwright.io.atomic import refuse_existing, remove_leftovers
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.columns import parse_column_names
from pointwright.io.formats import Columns, StrPath, find_existing_parent, find_format, open_scan
from pointwright.io.options import refuse_recording_options
from pointwright.io.paths import filter_by_name, list_scan_files
from pointwright.io.units import Coordinates, record_units
from pointwright.runtime.guards import guard_kernels
from pointwright.segment.classes import Classes, read_class_ids
from pointwright.segment.inference import TILE_VOXELS, Map
from pointwright.segment.metrics import Scores
from pointwright.segment.model import Segmentation, SegmentModel
from pointwright.segment.prediction import all_kept_error, has_original_labels, labels_are_predicted
from pointwright.segment.scan_check import ScanCheck, log_notice
from pointwright.tasks import segment_model

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class LabelledFile:
    input: Path
    output: Path
    points: int
    seconds: float
    classes: dict[str, int]  # The number of points that the model gave each.
    kept_class: int  # LAS points that are withheld, or of a class that the model does not know.
    no_position: int
    metres_assumed: bool
    notice: str | None  # Why the scan may not suit the model.


@dataclass(frozen=True)
class LabelledFiles:
    files: list[LabelledFile]
    failed: dict[Path, str]  # The reason for each.
    left_out: dict[Path, str] = field(default_factory=dict)  # Files that are not scans, and why.
    # What was passed over or assumed in each recording.
    notices: dict[Path, list[str]] = field(default_factory=dict)


@guard_kernels
def segment_files(
    scans: StrPath | Sequence[StrPath],
    model: StrPath | SegmentModel,
    out: StrPath,
    *,
    label_field: str | None = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    relabel_all: bool = False,
    overwrite: bool = False,
    tile_voxels: int = TILE_VOXELS,
    columns: Columns = None,
    jobs: int = 1,
    scheduler: str | None = None,
    scratch: StrPath | None = None,
    topic: str | None = None,
    poses: StrPath | None = None,
    frame: str | None = None,
    device: str = "auto",
) -> LabelledFiles:
    """Label one scan into the file `out`, or files, folders and recordings into the folder `out`.

    Of several scans, those that fail are logged and listed, and the rest are still done. The same
    call after an interruption or a failure does the scans that are left.

    Args:
        label_field, columns: as for `read`.
        units, up, crs, relabel_all, tile_voxels: as for `SegmentModel.segment`.
        overwrite: replace results that exist. Without it they are refused before any work.
        jobs: local processes that share the scans, or the tiles of a lone one.
        scheduler: the address of a Dask cluster that does so instead.
        scratch: the folder for a large scan's working data; by default that of its result.
        topic, poses, frame: for recordings, as for `prepare`.
        device: as for `load_model`.
    """
    settings = _Settings(
        label_field=label_field,
        columns=parse_column_names(columns),
        coordinates=Coordinates(units, up, crs),
        relabel_all=relabel_all,
        tile_voxels=tile_voxels,
        topic=topic,
        poses=poses,
        frame=frame,
    )
    left_out: dict[Path, str] = {}
    files, recordings = plan_output_paths(scans, Path(out), columns, left_out)
    _refuse_unused_options(settings, files, recordings, shared=jobs > 1 or scheduler is not None)
    refuse_overwrite(files.values(), files)
    home = Path.cwd() if scheduler else Path()
    has_several = len(files) + len(recordings) > 1 or not all(map(find_format, recordings.values()))
    ledger = ResumeLog.of_folder(home / out) if has_several else None
    existing = [] if overwrite else _existing_results(files, recordings)
    if not (ledger and ledger.folder.exists()):
        _refuse_results([result for _, result in existing])
    try:
        with open_executor(jobs, scheduler) as run:
            loaded = segment_model(model, device)
            if ledger:
                ledger.settings = repr([pointwright.__version__, loaded.fingerprint(), settings])
                _refuse_results([pair[1] for pair in existing if not ledger.may_replace(*pair)])
            job = _Job(loaded, settings, files, recordings, scratch, home, ledger, overwrite)
            done, _, failed = map_files_parallel("Labelling", [*files, *recordings], job.label, run)
    finally:
        remove_leftovers(files.values())
    if ledger:
        ledger.close(home / out, is_complete=not failed)
    labelled = [file for own in done.values() for file in own.files]
    notices = {path: own.notices for path, own in done.items() if own.notices}
    return LabelledFiles(labelled, failed, left_out, notices)


class _Done(NamedTuple):
    """The results of one scan or recording."""

    files: list[LabelledFile]
    notices: list[str]


class _Settings(NamedTuple):
    """The options that the labels depend on."""

    label_field: str | None
    columns: Columns
    coordinates: Coordinates
    relabel_all: bool
    tile_voxels: int
    topic: str | None
    poses: StrPath | None
    frame: str | None


def _refuse_unused_options(
    settings: _Settings, files: dict[Path, Path], recordings: dict[Path, Path], shared: bool
) -> None:
    """Raise `UsageError` for an option that applies to none of the inputs."""
    if not recordings:
        refuse_recording_options(settings.topic, settings.poses, settings.frame)
    if not files and settings.columns is not None:
        raise UsageError("--columns is for tables of points, and every input is a recording")
    if shared and not files and len(recordings) == 1:
        log.warning(
            "One process labels a lone recording. To share its sweeps among workers, write them "
            "with `pointwright prepare` first."
        )


def _existing_results(
    files: dict[Path, Path], recordings: dict[Path, Path]
) -> list[tuple[Path, Path]]:
    """Return each input and its result, where that result's place is already taken."""
    results = list(files.items())
    for recording, out in recordings.items():
        results += [(recording, file) for file in _files_of_recording(out)]
    return [pair for pair in results if any(map(os.path.lexists, list_scan_files(pair[1])[:2]))]


def _refuse_results(results: list[Path]) -> None:
    """Raise `FileError` if one of these results exists, or the label file that goes with it."""
    refuse_existing(
        [file for result in results for file in list_scan_files(result)[:2]], overwrite=False
    )


def _files_of_recording(out: Path) -> list[Path]:
    """Return the file of a recording's map, or the files of sweeps that its folder holds."""
    return sorted(out.glob("[0-9]" * 6 + ".ply")) if out.is_dir() else [out]


@dataclass(frozen=True)
class _Job:
    """All that a worker needs to label any of the scans."""

    model: SegmentModel
    settings: _Settings
    files: dict[Path, Path]
    recordings: dict[Path, Path]
    scratch: StrPath | None
    home: Path  # Where relative paths start; a cluster's workers have a folder of their own.
    ledger: ResumeLog | None
    overwrite: bool

    def label(self, path: Path, run: Map = map) -> _Done:
        if path in self.files:
            return _Done([self._label_file(path, run)], [])
        return self._label_recording(path)

    def _label_file(self, path: Path, run: Map) -> LabelledFile:
        started, output = time.perf_counter(), self.files[path]
        source, target = self.home / path, self.home / output
        if self.ledger and (facts := self.ledger.recall(source, target)):
            log.info("Going on with an unfinished run, whose finished results are kept.")
            return LabelledFile(path, output, **facts)
        check_writable(target)
        scratch = self.scratch or find_existing_parent(target)
        with open_scan(source, self.settings.label_field, self.settings.columns, scratch) as scan:
            result = self._segment(scan, run)
            if not any(result.counts.classes.values()):
                if result.counts.kept_class:
                    raise all_kept_error(str(path))
                raise DataError(f"{path} has no point with a position, so there is none to label")
            log_notice(result.check)
            return self._write(result, path, output, started)

    def _label_recording(self, path: Path) -> _Done:
        from pointwright.sensor.outputs import (
            iter_upright_clouds,  # Only recordings need its libraries.
        )

        source, out, given = self.home / path, self.home / self.recordings[path], self.settings
        done = _Done([], [])
        has_noticed = False
        # What the folder holds was checked before the run, against the ledger.
        for cloud, file, _ in iter_upright_clouds(
            source, out, given.topic, given.poses, given.frame, overwrite=True, notices=done.notices
        ):
            started = time.perf_counter()
            result = self._segment(ChunkedCloud(with_label_field(cloud, given.label_field)))
            if result.check.notice and not has_noticed:
                log_notice(result.check)
                has_noticed = True
            done.files.append(self._write(result, path, file, started))
        return done

    def _segment(self, scan: ChunkedCloud, run: Map = map) -> Segmentation:
        given = self.settings
        return self.model.segment_scan(
            scan, given.coordinates, given.relabel_all, given.tile_voxels, run
        )

    def _write(
        self, result: Segmentation, path: Path, output: Path, started: float
    ) -> LabelledFile:
        source, target = self.home / path, self.home / output
        facts: dict[str, Any] = {
            "points": len(result.scan),
            "seconds": time.perf_counter() - started,
            **asdict(result.counts),
            "metres_assumed": result.check.metres_assumed,
            "notice": result.check.notice,
        }
        # Another program may have put a file there since the run began.
        if not (self.overwrite or (self.ledger and self.ledger.may_replace(source, target))):
            _refuse_results([target])
        if self.ledger:
            self.ledger.note_start(source, target, facts, result.scan)
        record_units(result.scan.outline, self.settings.coordinates)
        write(result.scan, target)
        facts["seconds"] = time.perf_counter() - started
        if self.ledger:
            self.ledger.note_end(source, target, facts)
        return LabelledFile(path, output, **facts)


@dataclass(frozen=True)
class SegmentEvaluation:
    scores: Scores  # Of all the points together.
    files: dict[Path, Scores]
    unlabelled: list[Path]
    failed: dict[Path, str]  # The reason for each.
    left_out: dict[Path, str] = field(default_factory=dict)  # Files that are not scans, and why.
    metres_assumed: list[Path] = field(default_factory=list)
    predicted: list[Path] = field(default_factory=list)  # Scans whose labels a model wrote.
    notices: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        """Plain values, with the pooled scores at the top."""
        files = [{"file": path, **scores.as_dict()} for path, scores in self.files.items()]
        return {
            **self.scores.as_dict(),
            "files": files,
            "unlabelled": self.unlabelled,
            "failed": self.failed,
            "left_out": self.left_out,
            "metres_assumed": self.metres_assumed,
            "predicted": self.predicted,
            "notices": self.notices,
        }


@guard_kernels
def evaluate_segment(
    data: StrPath,
    model: StrPath | SegmentModel,
    *,
    classes: StrPath | None = None,
    label_field: str | None = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    only: str | None = None,
    columns: Columns = None,
    jobs: int = 1,
    scheduler: str | None = None,
    scratch: StrPath | None = None,
    device: str = "auto",
) -> SegmentEvaluation:
    """Score a model on a labelled scan or a folder of them.

    `classes` is a classes file with the model's class names, for data that uses other ids.
    `only` keeps the scans that have this in their name or a folder's, such as "Area_5".
    Of several scans, those without labels and those that fail are logged and listed.
    The other options are those of `segment_files`.
    """
    refuse_recording(data)
    coordinates = Coordinates(units, up, crs)
    left_out: dict[Path, str] = {}
    scans = find_scans(data, columns, left_out, companions=[Path(classes)] if classes else [])
    if only is not None:
        scans = filter_by_name(scans, only, Path(data))
    home = Path.cwd() if scheduler else Path()
    with open_executor(jobs, scheduler) as run:
        loaded = segment_model(model, device)
        own = read_class_ids(classes, loaded.classes)
        scoring = Scoring(loaded, own, label_field, columns, coordinates, scratch, home)
        return replace(scoring.evaluate(scans, data, run), left_out=left_out)


class _Scored(NamedTuple):
    scores: Scores
    check: ScanCheck
    is_prediction: bool


@dataclass(frozen=True)
class Scoring:
    """All that a worker needs to score any scan."""

    model: SegmentModel
    classes: Classes | None
    label_field: str | None
    columns: Columns
    coordinates: Coordinates
    scratch: StrPath | None = None
    home: Path = Path()  # Where relative paths start.

    def evaluate(self, scans: Sequence[Path], place: StrPath, run: Map = map) -> SegmentEvaluation:
        """`run` gets the scans, or the tiles of a lone one."""
        done, unlabelled, failed = map_files_parallel("Scoring", scans, self._score, run)
        if not done:
            raise DataError(f"no scan in {place} could be scored")
        files = {path: one.scores for path, one in done.items()}
        return SegmentEvaluation(
            Scores.pooled(list(files.values())),
            files,
            unlabelled,
            failed,
            metres_assumed=[path for path, one in done.items() if one.check.metres_assumed],
            predicted=[path for path, one in done.items() if one.is_prediction],
            notices=[one.check.notice for one in done.values() if one.check.notice],
        )

    def _score(self, path: Path, run: Map = map) -> _Scored:
        with open_scan(self.home / path, self.label_field, self.columns, self.scratch) as scan:
            is_prediction = labels_are_predicted(scan)
            scores, check = self.model.score_scan(scan, self.coordinates, self.classes, run)
        is_uncorrected = is_prediction and scores.confusion.trace() == scores.points
        if is_uncorrected and has_original_labels(scan.outline):
            log.warning(
                "Some scans hold this model's own labels, with none corrected. They are scored "
                "against their earlier labels, as with --label-field %s.",
                ORIGINAL_LABEL,
            )
            return replace(self, label_field=ORIGINAL_LABEL)._score(path, run)
        log_notice(check)
        if is_prediction and has_original_labels(scan.outline):
            log.warning(
                "Some scans hold a model's labels. Unless you have corrected those, score "
                "against the earlier ones with --label-field %s.",
                ORIGINAL_LABEL,
            )
        elif is_uncorrected:
            raise UnlabelledError(
                f"{path} has no true labels: it holds this model's own, with none corrected"
            )
        elif is_prediction:
            log.warning(
                "Some scans hold only a model's labels. Unless you have corrected those, the "
                "score shows how far two models agree, and not how accurate this one is."
            )
        return _Scored(scores, check, is_prediction)

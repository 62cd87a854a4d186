"""Labelling files, folders and recordings into files, so that an interrupted run can go on."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pointwright
from pointwright.batch.executor import Executor, open_executor
from pointwright.batch.outputs import plan_output_paths
from pointwright.batch.resume import ResumeLog
from pointwright.cloud import with_label_field
from pointwright.errors import DataError, UsageError
from pointwright.io import check_writable, refuse_overwrite, write
from pointwright.io.atomic import remove_leftovers
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.formats import StrPath, find_existing_parent, find_format
from pointwright.io.options import ReadOptions
from pointwright.io.outputs import refuse_existing_scans
from pointwright.io.paths import list_scan_files
from pointwright.io.units import record_units
from pointwright.segment.inference import Labeller
from pointwright.segment.joining import JoinedScan, JoiningSettings, map_joined_scans
from pointwright.segment.label_options import LabelOptions
from pointwright.segment.labelling import Segmentation, label_scan
from pointwright.segment.model import SegmentModel, fingerprint_model
from pointwright.segment.prediction import all_kept_error
from pointwright.segment.scan_check import log_notice
from pointwright.segment.vegetation import plan_vegetation_split

log = logging.getLogger("pointwright")

_SWEEP_FILE_PATTERN = "[0-9]" * 6 + ".ply"


@dataclass(frozen=True)
class LabelledFile:
    """One file that `segment_files` wrote.

    Attributes:
        input: the scan or the recording.
        output: the labelled file.
        points: the number of rows.
        seconds: the time that reading, labelling and writing took.
        classes: the number of points that the model gave each class, by name.
        kept_class: the points that kept their class, by `keep=` or by the rules for LAS.
        no_position: the rows without a position.
        metres_assumed: whether neither a CRS nor `units` gave the scan's unit.
        notice: why the scan may not suit the model, if there is a reason.
        joined: whether it is a tile that was labelled together with its neighbours.
    """

    input: Path
    output: Path
    points: int
    seconds: float
    classes: dict[str, int]
    kept_class: int
    no_position: int
    metres_assumed: bool
    notice: str | None
    joined: bool = False


@dataclass(frozen=True, repr=False)
class SegmentResult:
    """The result of `segment_files`.

    Attributes:
        files: each file that was written. A recording gives one for each sweep, or one map.
        failed: the reason for each scan that could not be labelled.
        left_out: the files of a folder that are not scans, each with the reason.
        notices: for each recording, what was passed over or assumed.
        joined_tiles: how many of the files were labelled together with their neighbours.
    """

    files: list[LabelledFile]
    failed: dict[Path, str]
    left_out: dict[Path, str] = field(default_factory=dict)
    notices: dict[Path, list[str]] = field(default_factory=dict)
    joined_tiles: int = 0

    def __repr__(self) -> str:
        points = sum(file.points for file in self.files)
        return (
            f"SegmentResult(files={len(self.files)}, points={points}, "
            f"failed={len(self.failed)}, left_out={len(self.left_out)})"
        )


def label_files(
    scans: StrPath | Sequence[StrPath],
    load_model: Callable[[], SegmentModel],
    out: Path,
    reading: ReadOptions,
    options: LabelOptions,
    *,
    tile_voxels: int,
    overwrite: bool,
    jobs: int | None,
    scheduler: str | None,
    scratch: StrPath | None,
) -> SegmentResult:
    """Do the work of `pointwright.segment_files`, which describes the options.

    `load_model` is called after the paths have been checked, while the workers are starting.
    """
    left_out: dict[Path, str] = {}
    files, recordings = plan_output_paths(scans, out, reading.columns, left_out)
    _refuse_unused_options(reading, files, recordings)
    if ((jobs or 1) > 1 or scheduler is not None) and not files and len(recordings) == 1:
        log.warning(
            "One process labels a lone recording. To share its sweeps among workers, write them "
            "with `pointwright prepare` first."
        )
    refuse_overwrite(files.values(), files)
    home = Path.cwd() if scheduler else Path()
    is_folder = len(files) + len(recordings) > 1 or not all(map(find_format, recordings.values()))
    resume_log = ResumeLog.for_folder(home / out) if is_folder else None
    existing = [] if overwrite else _find_existing_results(files, recordings)
    if not (resume_log and resume_log.folder.exists()):
        refuse_existing_scans((result for _, result in existing), overwrite=False)
    try:
        with open_executor(jobs, scheduler) as executor:
            job = _LabellingJob(
                model=load_model(),
                reading=reading,
                options=options,
                tile_voxels=tile_voxels,
                files=files,
                recordings=recordings,
                scratch=scratch,
                home=home,
                resume_log=resume_log,
                overwrite=overwrite,
            )
            plan_vegetation_split(job.model.classes, options.vegetation_heights)  # It may refuse.
            if resume_log:
                resume_log.settings = job.describe_settings()
                foreign = (pair[1] for pair in existing if not resume_log.may_replace(*pair))
                refuse_existing_scans(foreign, overwrite=False)
            inputs = [*files, *recordings]
            # Margins that a killed run leaves in the log's folder are removed with it.
            margins = resume_log.folder if resume_log else home / out
            settings = JoiningSettings(
                labeller=Labeller(job.model.spec, job.model.predictor, tile_voxels),
                reading=reading,
                options=options,
                home=home,
                scratch=Path(scratch or find_existing_parent(margins)),
                margins=Path(scratch or margins),
            )
            done, _, failed = map_joined_scans("Labelling", inputs, job.label, settings, executor)
    finally:
        remove_leftovers(files.values())
    if resume_log:
        resume_log.close(home / out, is_complete=not failed)
    labelled = [file for result in done.values() for file in result.files]
    notices = {path: result.notices for path, result in done.items() if result.notices}
    return SegmentResult(labelled, failed, left_out, notices, sum(file.joined for file in labelled))


def _refuse_unused_options(
    reading: ReadOptions, files: dict[Path, Path], recordings: dict[Path, Path]
) -> None:
    """Raise `UsageError` for an option that applies to none of the inputs."""
    if not recordings:
        reading.refuse_recording_options()
    if not files and reading.columns is not None:
        raise UsageError("`columns=` is for tables of points, and every input is a recording")


def _find_existing_results(
    files: dict[Path, Path], recordings: dict[Path, Path]
) -> list[tuple[Path, Path]]:
    """Return the pairs of an input and a result for which a file exists already."""
    pairs = list(files.items())
    for recording, out in recordings.items():
        results = sorted(out.glob(_SWEEP_FILE_PATTERN)) if out.is_dir() else [out]
        pairs += [(recording, result) for result in results]
    return [pair for pair in pairs if any(map(os.path.lexists, list_scan_files(pair[1])[:2]))]


class _InputResult(NamedTuple):
    """The results of one scan or recording."""

    files: list[LabelledFile]
    notices: list[str]


@dataclass(frozen=True, kw_only=True)
class _LabellingJob:
    """Everything that a worker needs to label any of the inputs."""

    model: SegmentModel
    reading: ReadOptions
    options: LabelOptions
    tile_voxels: int
    files: dict[Path, Path]
    """The result of each scan."""
    recordings: dict[Path, Path]
    """The map, or the folder of sweeps, of each recording."""
    scratch: StrPath | None
    home: Path
    """The folder that relative paths start from. A cluster's workers run in another one."""
    resume_log: ResumeLog | None
    overwrite: bool

    def describe_settings(self) -> str:
        """Return a text that changes with anything that the labels depend on, but the inputs."""
        model, reading = fingerprint_model(self.model), self.reading.fingerprint()
        return repr([pointwright.__version__, model, reading, self.options, self.tile_voxels])

    def label(self, path: Path, executor: Executor, joined: JoinedScan | None) -> _InputResult:
        """Label one scan or recording. A scan's tiles are run by `executor`."""
        if path in self.files:
            return _InputResult([self._label_file(path, executor, joined)], [])
        return self._label_recording(path)

    def _label_file(
        self, path: Path, executor: Executor, joined: JoinedScan | None
    ) -> LabelledFile:
        started, output = time.perf_counter(), self.files[path]
        source, target = self.home / path, self.home / output
        context = joined.context if joined else ""
        if self.resume_log and (facts := self.resume_log.get_facts(source, target, context)):
            log.info("Going on with an unfinished run, whose finished results are kept.")
            return LabelledFile(path, output, **facts)
        check_writable(target)
        scratch = self.scratch or find_existing_parent(target)
        with joined.open() if joined else self.reading.open(source, scratch) as scan:
            result = self._label_scan(scan, executor, joined)
            # A tile of bare ground is a proper result of `keep=[2]`.
            is_kept_on_request = self.options.keep and result.counts.kept_class
            if not any(result.counts.classes.values()) and not is_kept_on_request:
                if result.counts.kept_class:
                    raise all_kept_error(str(path))
                raise DataError(f"{path} has no point with a position, so there is none to label")
            log_notice(result.check)
            return self._write_result(result, path, output, started, context)

    def _label_recording(self, path: Path) -> _InputResult:
        # Only recordings need its libraries.
        from pointwright.sensor.outputs import iter_upright_clouds

        source, out = self.home / path, self.home / self.recordings[path]
        done = _InputResult([], [])
        is_notice_logged = False
        # Existing files were checked against the resume log before the run.
        for cloud, file, _ in iter_upright_clouds(
            source, out, self.reading, overwrite=True, notices=done.notices
        ):
            started = time.perf_counter()
            scan = ChunkedCloud(with_label_field(cloud, self.reading.label_field))
            result = self._label_scan(scan)
            if result.check.notice and not is_notice_logged:
                log_notice(result.check)
                is_notice_logged = True
            done.files.append(self._write_result(result, path, file, started))
        return done

    def _label_scan(
        self, scan: ChunkedCloud, executor: Executor = map, joined: JoinedScan | None = None
    ) -> Segmentation:
        labeller = Labeller(self.model.spec, self.model.predictor, self.tile_voxels, executor)
        prediction = joined.predict if joined else None
        return label_scan(scan, labeller, self.reading.coordinates, self.options, prediction)

    def _write_result(
        self, result: Segmentation, path: Path, output: Path, started: float, context: str = ""
    ) -> LabelledFile:
        """Write a result and log it. `context` is that of a `JoinedScan`, or else empty."""
        source, target, resume_log = self.home / path, self.home / output, self.resume_log
        facts: dict[str, Any] = {
            "points": len(result.scan),
            "seconds": time.perf_counter() - started,
            **asdict(result.counts),
            "metres_assumed": result.check.metres_assumed,
            "notice": result.check.notice,
            "joined": bool(context),
        }
        # Another program may have put a file there since the run began.
        if not (self.overwrite or (resume_log and resume_log.may_replace(source, target))):
            refuse_existing_scans([target], overwrite=False)
        if resume_log:
            resume_log.mark_started(source, target, facts, result.scan, context)
        record_units(result.scan.summary, self.reading.coordinates)
        write(result.scan, target)
        facts["seconds"] = time.perf_counter() - started
        if resume_log:
            resume_log.mark_done(source, target, facts, context)
        return LabelledFile(path, output, **facts)

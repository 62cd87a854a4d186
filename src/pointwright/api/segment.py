"""Labelling files and folders."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import pointwright
from pointwright.api.each import each_scan
from pointwright.api.ledger import FOLDER_NAME, Ledger
from pointwright.api.models import segment_model
from pointwright.api.outputs import output_paths
from pointwright.api.workers import workers
from pointwright.io import check_writable, refuse_overwrite, write
from pointwright.io.atomic import remove_leftovers
from pointwright.io.columns import column_names
from pointwright.io.formats import Columns, StrPath, nearest_folder, open_scan
from pointwright.io.scan import Scan
from pointwright.segment.inference import TILE_VOXELS, Map
from pointwright.segment.model import SegmentModel

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class LabelledFile:
    input: Path
    output: Path
    points: int
    seconds: float
    classes: dict[str, int]  # The number of points in each.


@dataclass(frozen=True)
class Labelling:
    files: list[LabelledFile]
    failed: dict[Path, str]  # The reason for each.


def segment_files(
    scans: StrPath | Sequence[StrPath],
    model: StrPath | SegmentModel,
    out: StrPath,
    *,
    label_field: str | None = None,
    units: str | None = None,
    relabel_all: bool = False,
    tile_voxels: int = TILE_VOXELS,
    columns: Columns = None,
    jobs: int = 1,
    scheduler: str | None = None,
    scratch: StrPath | None = None,
    topic: str | None = None,
    poses: StrPath | None = None,
    frame: str | None = None,
    device: str = "auto",
) -> Labelling:
    """Label one scan into the file `out`, or files, folders and recordings into the folder `out`.

    Of several scans, those that fail are logged and listed, and the rest are still done. The same
    call after an interruption goes on where that stopped.

    Args:
        label_field, columns: as for `read`.
        units, relabel_all, tile_voxels: as for `SegmentModel.segment`.
        jobs: local processes that share the scans, or the tiles of a lone one.
        scheduler: the address of a Dask cluster that does so instead.
        scratch: the folder for a large scan's working data; by default that of its result.
        topic, poses, frame: for recordings, as for `prepare`.
        device: as for `load_model`.
    """
    outputs, recordings = output_paths(scans, Path(out))
    refuse_overwrite(outputs.values(), outputs)
    settings = label_field, column_names(columns), units, relabel_all, tile_voxels
    home = Path.cwd() if scheduler else Path()
    with workers(jobs, scheduler) as run:
        job = _Job(segment_model(model, device), outputs, *settings, scratch, home)
        if len(outputs) > 1:
            identity = repr([pointwright.__version__, job.model.fingerprint(), settings])
            job = replace(job, ledger=Ledger(home / out / FOLDER_NAME, identity))
            done, _, failed = each_scan("Labelling", list(outputs), job.label_file, run)
        else:
            done, _, failed = each_scan(
                "Labelling", list(outputs), lambda s: job.label_file(s, run)
            )
    remove_leftovers(outputs.values())
    # A full disk interrupts a run too.
    if job.ledger and not any(reason.startswith("cannot write") for reason in failed.values()):
        job.ledger.discard()

    def label_recording(path: Path) -> list[LabelledFile]:
        from pointwright.api.recordings import clouds_to_write

        clouds = clouds_to_write(path, recordings[path], topic=topic, poses=poses, frame=frame)
        return [job.label(Scan(cloud), path, to, time.perf_counter()) for cloud, to in clouds]

    sweeps, _, unread = each_scan("Labelling", list(recordings), label_recording)
    files = [*done.values(), *(file for own in sweeps.values() for file in own)]
    return Labelling(files, failed | unread)


@dataclass(frozen=True)
class _Job:
    """All that a worker needs to label any of the scans."""

    model: SegmentModel
    outputs: dict[Path, Path]
    label_field: str | None
    columns: Columns
    units: str | None
    relabel_all: bool
    tile_voxels: int
    scratch: StrPath | None
    home: Path  # Where relative paths start; a cluster's workers have a folder of their own.
    ledger: Ledger | None = None

    def label_file(self, path: Path, run: Map = map) -> LabelledFile:
        started = time.perf_counter()
        source, target = self.home / path, self.home / self.outputs[path]
        if self.ledger and (facts := self.ledger.recall(source, target)):
            log.info("Going on with an interrupted run, whose finished results are kept.")
            return LabelledFile(path, self.outputs[path], **facts)
        check_writable(target)
        scratch = self.scratch or nearest_folder(target)
        with open_scan(source, self.label_field, self.columns, scratch) as scan:
            done = self.label(scan, path, self.outputs[path], started, run)
        if self.ledger:
            facts = {"points": done.points, "seconds": done.seconds, "classes": done.classes}
            self.ledger.note(source, target, facts)
        return done

    def label(
        self, scan: Scan, source: Path, output: Path, started: float, run: Map = map
    ) -> LabelledFile:
        result = self.model.segment_scan(scan, self.units, self.relabel_all, self.tile_voxels, run)
        write(result, self.home / output)
        classes = self.model.classes
        counts = dict.fromkeys(classes.names, 0)
        for labels in result.field(str(result.outline.label_name)):
            for name, label in zip(classes.names, classes.written_ids, strict=True):
                counts[name] += int(np.count_nonzero(labels == label))
        return LabelledFile(source, output, len(result), time.perf_counter() - started, counts)

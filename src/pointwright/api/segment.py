"""Labelling files, folders and recordings."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pointwright
from pointwright.api.each import share_scans
from pointwright.api.ledger import FOLDER_NAME, Ledger
from pointwright.api.models import segment_model
from pointwright.api.outputs import output_paths
from pointwright.api.workers import workers
from pointwright.io import check_writable, refuse_overwrite, write
from pointwright.io.atomic import remove_leftovers
from pointwright.io.columns import column_names
from pointwright.io.formats import Columns, StrPath, nearest_folder, open_scan
from pointwright.io.scan import Scan
from pointwright.segment.classes import Classes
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
    files, recordings = output_paths(scans, Path(out))
    refuse_overwrite(files.values(), files)
    settings = _Settings(
        label_field, column_names(columns), units, relabel_all, tile_voxels, topic, poses, frame
    )
    home = Path.cwd() if scheduler else Path()
    with workers(jobs, scheduler) as run:
        loaded = segment_model(model, device)
        ledger = _ledger(home / out, loaded, settings) if len(files) > 1 else None
        job = _Job(loaded, settings, files, recordings, scratch, home, ledger)
        done, _, failed = share_scans("Labelling", [*files, *recordings], job.label, run)
    remove_leftovers(files.values())
    # A full disk interrupts a run too.
    if ledger and not any(reason.startswith("cannot write") for reason in failed.values()):
        ledger.discard()
    return Labelling([file for own in done.values() for file in own], failed)


class _Settings(NamedTuple):
    """The options that the labels depend on."""

    label_field: str | None
    columns: Columns
    units: str | None
    relabel_all: bool
    tile_voxels: int
    topic: str | None
    poses: StrPath | None
    frame: str | None


def _ledger(out: Path, model: SegmentModel, settings: _Settings) -> Ledger:
    return Ledger(out / FOLDER_NAME, repr([pointwright.__version__, model.fingerprint(), settings]))


@dataclass(frozen=True)
class _Job:
    """All that a worker needs to label any of the scans."""

    model: SegmentModel
    settings: _Settings
    files: dict[Path, Path]
    recordings: dict[Path, Path]
    scratch: StrPath | None
    home: Path  # Where relative paths start; a cluster's workers have a folder of their own.
    ledger: Ledger | None

    def label(self, path: Path, run: Map = map) -> list[LabelledFile]:
        return [self._label_file(path, run)] if path in self.files else self._label_recording(path)

    def _label_file(self, path: Path, run: Map) -> LabelledFile:
        started, output = time.perf_counter(), self.files[path]
        source, target = self.home / path, self.home / output
        if self.ledger and (facts := self.ledger.recall(source, target)):
            log.info("Going on with an interrupted run, whose finished results are kept.")
            return LabelledFile(path, output, **facts)
        check_writable(target)
        scratch = self.scratch or nearest_folder(target)
        with open_scan(source, self.settings.label_field, self.settings.columns, scratch) as scan:
            done = self._label_scan(scan, path, output, started, run)
        if self.ledger:
            facts = {"points": done.points, "seconds": done.seconds, "classes": done.classes}
            self.ledger.note(source, target, facts)
        return done

    def _label_recording(self, path: Path) -> list[LabelledFile]:
        from pointwright.api.sweeps import clouds_to_write  # Only recordings need its libraries.

        source, out, given = self.home / path, self.home / self.recordings[path], self.settings
        return [
            self._label_scan(Scan(cloud), path, file, time.perf_counter())
            for cloud, file, _ in clouds_to_write(
                source, out, given.topic, given.poses, given.frame
            )
        ]

    def _label_scan(
        self, scan: Scan, source: Path, output: Path, started: float, run: Map = map
    ) -> LabelledFile:
        given = self.settings
        result = self.model.segment_scan(
            scan, given.units, given.relabel_all, given.tile_voxels, run
        )
        write(result, self.home / output)
        counts = _class_counts(result, self.model.classes)
        return LabelledFile(source, output, len(result), time.perf_counter() - started, counts)


def _class_counts(labelled: Scan, classes: Classes) -> dict[str, int]:
    counts = dict.fromkeys(classes.names, 0)
    for labels in labelled.field(str(labelled.outline.label_name)):
        for name, label in zip(classes.names, classes.written_ids, strict=True):
            counts[name] += int(np.count_nonzero(labels == label))
    return counts

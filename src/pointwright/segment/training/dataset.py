"""The labelled scans of a run: finding them, preparing them, and holding some out."""

import hashlib
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pointwright.batch.executor import map_files
from pointwright.errors import DataError, UsageError
from pointwright.fields import ORIGINAL_LABEL, normalise_name
from pointwright.io import find_scans, s3dis
from pointwright.io.columns import parse_column_names
from pointwright.io.formats import Columns, StrPath
from pointwright.io.paths import exclude_paths, filter_by_name
from pointwright.io.units import Coordinates
from pointwright.learn.run import CACHE_NAME
from pointwright.runtime.threads import get_rank, get_world_size
from pointwright.segment.classes import Classes
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.auto_config import attach_classes
from pointwright.segment.training.crops import LabelledScan, split_validation
from pointwright.segment.training.store import PreparedScan, prepare_scan
from pointwright.sensor.paths import is_recording

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class ScanReading:
    """How scans are read, and where they are kept once prepared.

    Attributes:
        classes: the classes that give the scans' ids a meaning, if they are known already.
        base: the model that the scans must suit, if there is one.
    """

    out: StrPath
    cache: StrPath | None
    label_field: str | None
    units: str | None
    columns: Columns
    topic: str | None
    up: str | None = None
    crs: str | None = None
    classes: Classes | None = None
    base: SegmentSpec | None = None

    @property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.units, self.up, self.crs)

    def identity(self, interrupted: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that a resumed run must repeat, under the names that messages use.

        `interrupted` is the checkpoint's identity, if any. What it does not record is not compared.
        """
        options = {
            "labels (--label-field)": normalise_name(self.label_field or ""),
            "units (--units)": self.units or "m",
            "columns (--columns)": list(parse_column_names(self.columns) or ()),
            "up axis (--up)": self.up or "z",
            "CRS (--crs)": self.crs,
        }
        return {k: v for k, v in options.items() if not interrupted or k in interrupted}

    @property
    def folder(self) -> Path:
        return Path(self.cache or Path(self.out).parent / CACHE_NAME)

    def find(
        self, path: StrPath, left_out: dict[Path, str], companions: Sequence[Path]
    ) -> list[Path]:
        """The scans of a folder, or a recording's sweeps as files."""
        if not is_recording(path):
            return find_scans(path, self.columns, left_out, companions=companions)
        from pointwright.learn.distributed import ProcessGroup
        from pointwright.sensor.outputs import cache_sweeps

        # The other processes find them written.
        ProcessGroup().first(lambda: len(cache_sweeps(path, self.folder, self.topic)))
        return cache_sweeps(path, self.folder, self.topic)


@dataclass(frozen=True)
class PreparedScans:
    training: list[PreparedScan]
    held: list[PreparedScan]  # Those of `val`.
    failed: dict[Path, str]
    unlabelled: list[Path]

    @property
    def unused_points(self) -> dict[str, int]:
        """The number of rows that take no part, for each reason."""
        facts = [scan.facts for scan in self.training + self.held]
        return {
            "withheld_or_noise": sum(one.withheld + one.noise for one in facts),
            "overlap": sum(one.overlap for one in facts),
            "no_position": sum(one.no_position for one in facts),
            "far_away": sum(one.far_away for one in facts),
        }

    @property
    def stamp(self) -> str:
        """What a resumed run's data must share with that of the one that was interrupted."""
        stamps = "".join(scan.stamp for scan in self.training + self.held)
        return hashlib.sha256(stamps.encode()).hexdigest()

    def split(self, spec: SegmentSpec) -> tuple[list[LabelledScan], list[LabelledScan]]:
        """The scans as training and as validation see them."""
        training = attach_classes(self.training, spec)
        return (
            (training, attach_classes(self.held, spec)) if self.held else split_validation(training)
        )


class TrainingScans:
    """The files to train, to validate and to test on. None is in two of them."""

    def __init__(
        self,
        data: StrPath,
        val: StrPath | None,
        test: StrPath | None,
        reading: ScanReading,
        classes_file: StrPath | None = None,
    ) -> None:
        self.data, self.val, self.reading = data, val, reading
        places = [place for place in (data, val, test) if place is not None]
        if reading.topic is not None and not any(map(is_recording, places)):
            raise UsageError(f"--topic is for recordings, and {data} is not one")
        if reading.columns is not None and all(map(is_recording, places)):
            raise UsageError(f"--columns is for tables of points, and {data} is a recording")
        self.coordinates = reading.coordinates
        self.left_out: dict[Path, str] = {}
        companions = [Path(classes_file)] if classes_file else []
        find = partial(reading.find, left_out=self.left_out, companions=companions)
        found, self.tested = find(data), []
        if test is not None:
            is_place = Path(test).exists()
            self.tested = find(test) if is_place else filter_by_name(found, str(test), Path(data))
        self.held = [] if val is None else exclude_paths(find(val), self.tested)
        if val is not None and not self.held:
            raise UsageError("--test takes every scan of --val, and leaves none to validate on")
        self.training = exclude_paths(found, self.held + self.tested)
        if not self.training:
            option = "--val" if exclude_paths(found, self.tested) else "--test"
            raise UsageError(f"{option} takes every scan, and leaves none to train on")

    @property
    def files(self) -> list[StrPath]:
        return [self.data, *self.training, *self.held, *self.tested]

    def own_classes(self) -> Classes | None:
        """Those of S3DIS, if all the scans are its rooms."""
        if not all(map(s3dis.list_object_files, self.training)):
            return None
        return Classes(names=s3dis.CLASSES, ids=tuple((i,) for i in range(len(s3dis.CLASSES))))

    def prepare_one(self, scan: Path, also_known: Collection[int] = ()) -> PreparedScan:
        """Return the prepared scan. The ids `also_known` are neither noise nor overlap."""
        reading = self.reading
        classes = reading.classes or (reading.base and reading.base.classes)
        return prepare_scan(
            scan,
            reading.folder,
            reading.label_field,
            self.coordinates,
            reading.columns,
            known_ids=[*(classes.known_ids if classes else ()), *also_known],
            base=reading.base,
        )

    def prepare(self, also_known: Collection[int] = ()) -> PreparedScans:
        """Prepare the scans. Those that cannot be used are named and left out."""
        scans = self.training + self.held
        # Under torchrun each process starts elsewhere, and finds the others' scans in the cache.
        start = len(scans) * get_rank() // get_world_size()
        work = partial(self.prepare_one, also_known=also_known)
        done, unlabelled, failed = map_files("Preparing", scans[start:] + scans[:start], work)

        def usable(wanted: list[Path], place: StrPath | None) -> list[PreparedScan]:
            if wanted and done.keys().isdisjoint(wanted):
                state = "that can be used" if failed.keys() & set(wanted) else ""
                raise DataError(f"{place} holds no labelled scan {state}".rstrip())
            return [done[scan] for scan in wanted if scan in done]

        training, held = usable(self.training, self.data), usable(self.held, self.val)
        return PreparedScans(training, held, failed, unlabelled)

    def log_notices(self, prepared: PreparedScans) -> list[str]:
        """Log and return what the user should know of the scans, once training is certain."""
        scans = prepared.training + prepared.held
        notices = [scan.facts.notice for scan in scans if scan.facts.notice]
        if predicted := [scan.source for scan in scans if scan.facts.is_prediction]:
            notices.append(
                f"A model wrote the labels of {len(predicted)} of the scans, such as "
                f"{predicted[0]}. Unless you have corrected them, train on any earlier ones with "
                f"--label-field {ORIGINAL_LABEL}."
            )
        unlearned = sum(scan.facts.noise + scan.facts.overlap for scan in scans)
        if unlearned and self.reading.classes is None:
            notices.append(
                f"{unlearned:,} points have LAS's ids for noise (7 and 18) or overlap (12), so "
                "their labels are not learned. If those ids are your own, list them in --classes."
            )
        for notice in notices:
            log.warning("%s", notice)
        return notices

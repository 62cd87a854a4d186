"""The labelled scans of a run: finding them, preparing them, and holding some out."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pointwright.api.each import each_scan
from pointwright.api.runs import CACHE_NAME
from pointwright.errors import DataError, UsageError
from pointwright.io import find_scans, s3dis
from pointwright.io.formats import Columns, StrPath
from pointwright.io.paths import named, without
from pointwright.segment.classes import Classes
from pointwright.segment.spec import Spec
from pointwright.segment.training.crops import LabelledScan
from pointwright.segment.training.plan import labelled_scans
from pointwright.segment.training.split import cut_validation
from pointwright.segment.training.store import PreparedScan, prepare
from pointwright.sensor.sources.kinds import is_recording
from pointwright.threads import team_rank, team_size


@dataclass(frozen=True)
class ScanReading:
    """How scans are read, and where they are kept once prepared."""

    out: StrPath
    cache: StrPath | None
    label_field: str | None
    units: str | None
    columns: Columns
    topic: str | None

    @property
    def folder(self) -> Path:
        return Path(self.cache or Path(self.out).parent / CACHE_NAME)

    def find(self, path: StrPath) -> list[Path]:
        """The scans of a folder, or a recording's sweeps as files."""
        if not is_recording(path):
            return find_scans(path)
        from pointwright.api.sweeps import sweep_files
        from pointwright.learn.team import Team

        # The other processes find them written.
        Team().first(lambda: len(sweep_files(path, self.folder, self.topic)))
        return sweep_files(path, self.folder, self.topic)


@dataclass(frozen=True)
class PreparedScans:
    training: list[PreparedScan]
    held: list[PreparedScan]  # Those of `val`.
    failed: dict[Path, str]

    @property
    def stamp(self) -> str:
        """What a resumed run's data must share with that of the one that was interrupted."""
        stamps = "".join(scan.stamp for scan in self.training + self.held)
        return hashlib.sha256(stamps.encode()).hexdigest()

    def split(self, spec: Spec) -> tuple[list[LabelledScan], list[LabelledScan]]:
        """The scans as training and as validation see them."""
        training = labelled_scans(self.training, spec)
        return (
            (training, labelled_scans(self.held, spec)) if self.held else cut_validation(training)
        )


class TrainingScans:
    """The files to train, to validate and to test on. None is in two of them."""

    def __init__(
        self, data: StrPath, val: StrPath | None, test: StrPath | None, reading: ScanReading
    ) -> None:
        self.data, self.val, self.reading = data, val, reading
        found, self.tested = reading.find(data), []
        if test is not None:
            is_place = Path(test).exists()
            self.tested = reading.find(test) if is_place else named(found, str(test), Path(data))
        self.held = [] if val is None else without(reading.find(val), self.tested)
        if val is not None and not self.held:
            raise UsageError("--test takes every scan of --val, and leaves none to validate on")
        self.training = without(found, self.held + self.tested)
        if not self.training:
            option = "--val" if without(found, self.tested) else "--test"
            raise UsageError(f"{option} takes every scan, and leaves none to train on")

    @property
    def files(self) -> list[StrPath]:
        return [self.data, *self.training, *self.held, *self.tested]

    def own_classes(self) -> Classes | None:
        """Those of S3DIS, if all the scans are its rooms, which alone are folders."""
        if not all(scan.is_dir() for scan in self.training):
            return None
        return Classes(names=s3dis.CLASSES, ids=tuple((i,) for i in range(len(s3dis.CLASSES))))

    def prepare_one(self, scan: Path) -> PreparedScan:
        reading = self.reading
        return prepare(scan, reading.folder, reading.label_field, reading.units, reading.columns)

    def prepare(self) -> PreparedScans:
        """Those that cannot be used are named and left out."""
        scans = self.training + self.held
        # Under torchrun each process starts elsewhere, and finds the others' scans in the cache.
        start = len(scans) * team_rank() // team_size()
        done, _, failed = each_scan("Preparing", scans[start:] + scans[:start], self.prepare_one)

        def usable(wanted: list[Path], place: StrPath | None) -> list[PreparedScan]:
            if wanted and done.keys().isdisjoint(wanted):
                raise DataError(f"{place} holds no labelled scan")
            return [done[scan] for scan in wanted if scan in done]

        return PreparedScans(usable(self.training, self.data), usable(self.held, self.val), failed)

"""The labelled scans of a run: finding them, preparing them, and planning what is trained."""

import hashlib
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointwright.batch.executor import map_files
from pointwright.errors import DataError, UsageError
from pointwright.fields import ORIGINAL_LABEL
from pointwright.io import s3dis
from pointwright.io.formats import StrPath
from pointwright.io.paths import digest_values, exclude_paths, filter_by_name
from pointwright.learn.pruning.options import require_enough, require_usable_file
from pointwright.learn.task import DataReport, DataRequest, ModelSource, TrainingPlan
from pointwright.runtime.threads import get_rank, get_world_size
from pointwright.segment.classes import Classes, LabelMap, invert_id_lists
from pointwright.segment.classes_files import ClassesFiles
from pointwright.segment.marks import is_marks_file
from pointwright.segment.scan_check import PROFILE_KEY, summarise_profiles
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.auto_config import (
    add_found_classes,
    attach_classes,
    choose_spec,
    find_classes,
    ignore_unclassified,
    keep_resumed_network,
    require_known_ids,
)
from pointwright.segment.training.crops import LabelledScan, count_labels, split_validation
from pointwright.segment.training.marked_scans import MarkedScans
from pointwright.segment.training.options import SegmentTrainingOptions
from pointwright.segment.training.shipped_start import has_own_classes
from pointwright.segment.training.store import PreparedScan, prepare_scan
from pointwright.segment.training.timely_scans import COUNT_ENTRY, PreparationLimit
from pointwright.segment.training.validation import choose_validation
from pointwright.sensor.paths import is_recording

if TYPE_CHECKING:
    from torch import nn

    from pointwright.segment.training.distillation import SegmentDistillation
    from pointwright.segment.training.task import SegmentTrainingTask

log = logging.getLogger("pointwright")

CACHE_NAME = ".pointwright-cache"
_FEWEST_POINTS_TO_PRUNE = 10_000
_MARKS_DIGEST_LENGTH = 16
# The parts of a model's spec that a resumed run must share with the interrupted one.
_RESUMED_SETTINGS = {"task", "network", "classes", "inputs", "voxel", "patch", "cube"}
_ID_MEANINGS = "classes files"
_CREDIT_KEYS = ("credit", "init_credit")


@dataclass(frozen=True)
class PreparedScans:
    """The scans that are ready in the cache, and those that could not be used."""

    training: list[PreparedScan]
    validation: list[PreparedScan]
    """The scans of `val`. Without any, patches of the training scans are held out."""
    failed: dict[Path, str]
    unlabelled: list[Path]

    @property
    def scans(self) -> list[PreparedScan]:
        return self.training + self.validation

    @property
    def unused_points(self) -> dict[str, int]:
        """The number of rows that take no part, for each reason."""
        facts = [scan.facts for scan in self.scans]
        return {
            "withheld_or_noise": sum(one.withheld + one.noise for one in facts),
            "overlap": sum(one.overlap for one in facts),
            "no_position": sum(one.no_position for one in facts),
            "far_away": sum(one.far_away for one in facts),
        }

    def compute_stamp(self) -> str:
        """Return a hash by which a resumed run knows that it has the same data."""
        return hashlib.sha256("".join(scan.stamp for scan in self.scans).encode()).hexdigest()

    def attach(
        self, spec: SegmentSpec, maps: Mapping[Path, LabelMap]
    ) -> tuple[list[LabelledScan], list[LabelledScan]]:
        """Return the training scans and those of `val`, with the model's classes and inputs."""
        training = attach_classes(self.training, spec, maps)
        return training, attach_classes(self.validation, spec, maps)


def _report_labels(scans: Sequence[LabelledScan], kept: Sequence[str]) -> dict[str, int]:
    """Log and return the number of labelled points of each class, and of each set of classes."""
    names, sets = scans[0].classes.names, scans[0].classes.sets
    titles = [*names, *(" or ".join(names[index] for index in members) for members in sets)]
    labels = dict(zip(titles, count_labels(scans).tolist(), strict=True))
    log.info("Labelled points: %s.", "; ".join(f"{name} {n:,}" for name, n in labels.items()))
    if kept:
        log.info("These classes have no labels, and are kept as they were: %s.", ", ".join(kept))
    if absent := [name for name in names if not labels[name] and name not in kept]:
        log.warning("No training point is of these classes: %s.", ", ".join(absent))
    return labels


class ScanDataset:
    """The files to train, to validate and to test on. None is in two of these.

    Args:
        classes: the model's classes, if they are known already. Otherwise they come from the
            classes files, or from the scans' ids.
        base: the model that the scans must suit, if there is one.
    """

    def __init__(
        self, request: DataRequest, classes: Classes | None = None, base: SegmentSpec | None = None
    ) -> None:
        self.request, self.classes, self.base = request, classes, base
        self.cache = Path(request.cache or request.model_folder / CACHE_NAME)
        self.left_out: dict[Path, str] = {}
        self._with_terrain, self._limit = False, PreparationLimit()
        data, val, test = request.data, request.val, request.test
        places = [place for place in (data, val, test) if place is not None]
        if request.reading.topic is not None and not any(map(is_recording, places)):
            raise UsageError(f"`topic=` is for recordings, and {data} is not one")
        if request.reading.columns is not None and all(map(is_recording, places)):
            raise UsageError(f"`columns=` is for tables of points, and {data} is a recording")

        self.marked = MarkedScans(request) if is_marks_file(data) else None
        found = list(self.marked.scans) if self.marked else self._find_scans(data)
        self.test_files: list[Path] = []
        if test is not None and Path(test).exists():
            self.test_files = self._find_scans(test)
        elif test is not None:
            self.test_files = filter_by_name(found, str(test), Path(data))
        held_out = [] if val is None else self._find_scans(val)
        self.validation_files = exclude_paths(held_out, self.test_files)
        if val is not None and not self.validation_files:
            raise UsageError("`test=` takes every scan of `val=`, and leaves none to validate on")
        self.training_files = exclude_paths(found, self.validation_files + self.test_files)
        if not self.training_files:
            option = "val" if exclude_paths(found, self.test_files) else "test"
            raise UsageError(f"`{option}=` takes every scan, and leaves none to train on")
        scans = self.training_files + self.validation_files + self.test_files
        self.classes_files = ClassesFiles.find(scans, places, request.classes)
        self.label_maps: dict[Path, LabelMap] = {}
        """What the ids of each scan mean to the model. It is filled when a plan is made."""

    @property
    def files(self) -> list[StrPath]:
        scans = self.training_files + self.validation_files + self.test_files
        return [self.request.data, *scans, *self._companions]

    def plan_training(
        self,
        options: SegmentTrainingOptions,
        base: ModelSource[SegmentSpec] | None,
        interrupted: Mapping[str, Any],
    ) -> "TrainingPlan[SegmentSpec, SegmentTrainingTask]":
        """Prepare the scans, and choose from them the classes, inputs, voxel size and start."""
        from pointwright.segment.training.start import START_ENTRY, start_training

        if self.marked and base:
            renamed = self.marked.rename_classes(base.spec.classes)
            base = replace(base, spec=base.spec.model_copy(update={"classes": renamed}))
        elif self.marked:
            options = options.model_copy(update={"voxel": options.voxel or self.marked.marks.voxel})
        self._with_terrain = options.wants_terrain(interrupted)
        self._limit = PreparationLimit.for_run(options, interrupted)
        old_classes = base.spec.classes if base and has_own_classes(base) else None
        prepared, classes = self._prepare_classes(old_classes, interrupted)
        maps = self.label_maps
        if old_classes and not self.marked and (not interrupted or START_ENTRY in interrupted):
            maps = ignore_unclassified(prepared.training, maps, old_classes)
        require_known_ids(prepared.training, maps)
        spec = choose_spec(prepared.training, classes, options, base.spec if base else None)
        spec = keep_resumed_network(spec, interrupted)
        scans, given = prepared.attach(spec, maps)
        split = choose_validation(scans, given, spec.voxel)
        start = start_training(split, spec, options, base, interrupted)
        spec, training_task = start.task.spec, start.task
        report = self.report(prepared)
        if unused := self.classes_files.unused:
            log.info("Each id is a class. To use %s, give it as `classes=`.", unused)
        labels = _report_labels(scans, start.kept)
        if split.objection:
            report.notices.append(
                f"There is no validation score, as {split.objection}. The last weights are kept: "
                "check them on another scan."
            )
            log.warning("%s", report.notices[-1])
        report = replace(report, labelled_points=labels, kept_classes=list(start.kept))
        fields = ", ".join(["position", *(item.name for item in spec.inputs)])
        log.info(
            f"Training {spec.network.network} on {training_task.points:,} points: "
            f"{len(spec.classes)} classes, voxels of {spec.voxel:g} m, from {fields}."
        )
        identity = {
            "data": prepared.compute_stamp(),
            "recipe": options.recipe,
            "batch": options.batch,
            **spec.model_dump(mode="json", include=_RESUMED_SETTINGS),
            **self.request.reading.as_identity(),
            "scans to validate on": len(prepared.validation),
            _ID_MEANINGS: self._digest_label_maps(prepared),
            START_ENTRY: start.shipped,
            COUNT_ENTRY: self._limit.count,
        }
        profile = summarise_profiles([scan.facts.profile for scan in prepared.training])
        source = start.source
        origins = [source.spec.training.get(key) for key in _CREDIT_KEYS] if source else []
        # `info` lists the record in this order. The caller fills in the user's credit.
        record = {
            "recipe": options.recipe,
            "init": source.name if source else None,
            "credit": None,
            "init_credit": "; ".join(map(str, filter(None, origins))) or None,
            PROFILE_KEY: profile,
        }
        return TrainingPlan(
            spec=spec,
            training_task=training_task,
            identity=identity,
            record=record,
            report=report,
            network=start.network,
        )

    def plan_distillation(
        self, spec: SegmentSpec, teacher: "nn.Module"
    ) -> "TrainingPlan[SegmentSpec, SegmentDistillation]":
        """Prepare the scans, and check that they have enough points of the model's classes."""
        from pointwright.segment.training.distillation import SegmentDistillation

        if self.marked:
            raise UsageError(f"{self.request.data} holds marks; give the scans that were saved")
        need = "labels points, and needs labelled scans"
        maps = self._map_ids(spec.classes)
        require_usable_file(self.training_files, self._prepare_scan, need)
        prepared = self.prepare()
        scans, given = prepared.attach(spec, maps)
        counts = count_labels(scans)
        unit = "points of the model's classes"
        require_enough(counts.sum(), _FEWEST_POINTS_TO_PRUNE, unit, self.request.data)
        if absent := [name for i, name in enumerate(spec.classes.names) if not counts[i]]:
            log.warning("No point is of these classes, so they may be lost: %s.", ", ".join(absent))
        report = self.report(prepared)
        own_ids = self.classes_files.given or spec.classes.id_lists
        stamp = prepared.compute_stamp() + repr(tuple(map(own_ids.get, spec.classes.names)))
        training, validation = (scans, given) if given else split_validation(scans)
        identity = {"data": stamp, _ID_MEANINGS: self._digest_label_maps(prepared)}
        return TrainingPlan(
            spec=spec,
            training_task=SegmentDistillation(training, validation, spec, teacher),
            identity={**self.request.reading.as_identity(), **identity},
            record={key: spec.training.get(key) for key in ("recipe", *_CREDIT_KEYS, PROFILE_KEY)},
            report=report,
        )

    def prepare(self, more_known_ids: Collection[int] = ()) -> PreparedScans:
        """Prepare the scans in the cache. Those that cannot be used are logged and left out.

        Like the ids of the classes, `more_known_ids` do not count as LAS's noise or overlap.
        """
        work = partial(self._prepare_scan, more_known_ids=more_known_ids)
        late = self._limit.find_late_scans([self.training_files, self.validation_files], work)
        self.left_out |= dict.fromkeys(late, "there was no time to prepare it")
        files = exclude_paths(self.training_files + self.validation_files, late)
        # Under torchrun each process starts elsewhere, and finds the others' scans in the cache.
        start = len(files) * get_rank() // get_world_size()
        done, unlabelled, failed = map_files("Preparing", files[start:] + files[:start], work)

        def collect_scans(wanted: list[Path], place: StrPath | None) -> list[PreparedScan]:
            if wanted and done.keys().isdisjoint(wanted):
                ending = " that can be used" if failed.keys() & set(wanted) else ""
                raise DataError(f"{place} holds no labelled scan{ending}")
            return [done[file] for file in wanted if file in done]

        training = collect_scans(self.training_files, self.request.data)
        validation = collect_scans(self.validation_files, self.request.val)
        return PreparedScans(training, validation, failed, unlabelled)

    def report(self, prepared: PreparedScans) -> DataReport:
        """Log the notices about the scans, and return them with what became of each file."""
        scans = prepared.scans
        notices = [scan.facts.notice for scan in scans if scan.facts.notice]
        if predicted := [scan.source for scan in scans if scan.facts.is_prediction]:
            notices.append(
                f"A model wrote the labels of {len(predicted)} of the scans, such as "
                f"{predicted[0]}. Unless you have corrected them, train on any earlier ones with "
                f'`label_field="{ORIGINAL_LABEL}"`.'
            )
        if self._limit.count is not None:
            notices.append(
                f"There was time to prepare only {self._limit.count:,} of the scans, chosen at "
                "random. To use all, give more `minutes=`, or `epochs=` instead."
            )
        unlearned = sum(scan.facts.noise + scan.facts.overlap for scan in scans)
        if unlearned and self.classes is None:
            notices.append(
                f"{unlearned:,} points have LAS's ids for noise (7 and 18) or overlap (12), so "
                "their labels are not learned. If those ids are your own, list them in `classes=`."
            )
        for notice in notices:
            log.warning("%s", notice)
        return DataReport(
            failed=prepared.failed,
            left_out=self.left_out,
            unlabelled=prepared.unlabelled,
            unused_points=prepared.unused_points,
            metres_assumed=[scan.source for scan in scans if scan.facts.metres_assumed],
            predicted=predicted,
            notices=notices,
        )

    @property
    def _companions(self) -> list[Path]:
        """The inputs that may lie among the scans, and are not scans."""
        return [Path(self.request.classes)] if self.request.classes else []

    def _prepare_classes(
        self, base: Classes | None, interrupted: Mapping[str, Any]
    ) -> tuple[PreparedScans, Classes]:
        """Prepare the scans, choose the model's classes, and fill `label_maps`.

        Classes that are named come first, since their ids are not LAS's noise in the scans.
        """
        request = self.request
        is_older_run = bool(interrupted) and _ID_MEANINGS not in interrupted
        if is_older_run:  # It read no folder's file, and kept no class of the base.
            self.classes_files, base = ClassesFiles.find([], [], request.classes), None
        if self.marked:
            self.classes = self.marked.marks.classes
        else:
            files = self.classes_files.select_for_training(self.training_files, request.data)
            self.classes_files = files
            self.classes = self.classes or files.list_classes(self.training_files, base)
        if self.classes:
            self._map_ids(self.classes)
            return self.prepare(), self.classes
        # An id that is a class of the interrupted run keeps that meaning.
        resumed = Classes(**interrupted["classes"]) if "classes" in interrupted else None
        prepared = self.prepare(resumed.known_ids if resumed else ())
        classes = self._find_s3dis_classes() or (resumed if is_older_run else None)
        if classes is None:
            scans = prepared.training
            classes = add_found_classes(scans, base) if base else find_classes(scans)
        self._map_ids(classes)
        return prepared, classes

    def _map_ids(self, classes: Classes) -> dict[Path, LabelMap]:
        """Work out what the ids of each scan mean to a model with these classes."""
        scans = self.training_files + self.validation_files + self.test_files
        self.label_maps = self.classes_files.map_ids(scans, classes)
        if self.marked:
            self.label_maps |= dict.fromkeys(self.training_files, self.marked.label_map)
        return self.label_maps

    def _digest_label_maps(self, prepared: PreparedScans) -> str:
        """Return a hash of what the folders' files say, by which a resumed run sees a change."""
        if self.marked:
            return self.marked.digest
        files = self.classes_files
        lists = [files.get_id_lists(scan.source) or {} for scan in prepared.scans]
        return digest_values(*{repr(sorted(invert_id_lists(one).items())): 0 for one in lists})

    def _find_scans(self, path: StrPath) -> list[Path]:
        """Return the scans of a folder, or a recording's sweeps as files in the cache."""
        reading = self.request.reading
        if not is_recording(path):
            return reading.find_scans(path, self.left_out, companions=self._companions)
        from pointwright.learn.distributed import ProcessGroup
        from pointwright.sensor.outputs import cache_sweeps

        # One process writes the files, and the others then find them.
        ProcessGroup().run_on_rank0(lambda: len(cache_sweeps(path, self.cache, reading)))
        return cache_sweeps(path, self.cache, reading)

    def _find_s3dis_classes(self) -> Classes | None:
        """Return the classes of S3DIS if all the scans are its rooms, and else None."""
        if not all(map(s3dis.list_object_files, self.training_files)):
            return None
        return Classes(names=s3dis.CLASSES, ids=tuple((i,) for i in range(len(s3dis.CLASSES))))

    def _prepare_scan(self, file: Path, more_known_ids: Collection[int] = ()) -> PreparedScan:
        if self.marked and file in self.training_files:
            # The cache tells scans apart only by their files, so other marks get another folder.
            cache = self.cache / f"marks-{self.marked.digest[:_MARKS_DIGEST_LENGTH]}"
            reading, ids = self.marked.make_reading(file), self.marked.known_ids
            return prepare_scan(file, cache, reading, ids, self.base, self._with_terrain)
        classes = self.label_maps.get(file) or self.classes or (self.base and self.base.classes)
        known_ids = [*(classes.known_ids if classes else ()), *more_known_ids]
        return prepare_scan(
            file, self.cache, self.request.reading, known_ids, self.base, self._with_terrain
        )

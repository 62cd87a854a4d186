"""Completing files, folders and recordings."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pointwright.api.each import each_scan
from pointwright.api.label_choice import rows_of_class
from pointwright.api.models import complete_model
from pointwright.api.outputs import output_paths
from pointwright.cloud import PointCloud
from pointwright.complete.defaults import MAX_ERROR, MAX_OBJECTS, ORIGIN
from pointwright.complete.model import CompleteModel
from pointwright.complete.request import Request
from pointwright.complete.result import CompletedObject, Completion
from pointwright.complete.templates import Templates
from pointwright.errors import DataError, UsageError
from pointwright.io import check_writable, read, refuse_overwrite, write
from pointwright.io.formats import Columns, StrPath
from pointwright.segment.model import SegmentModel


@dataclass(frozen=True)
class CompletedFile:
    input: Path
    output: Path
    seconds: float
    objects: list[CompletedObject]


@dataclass(frozen=True)
class CompletedFiles:
    files: list[CompletedFile]
    failed: dict[Path, str]  # The reason for each.


def complete_files(
    scans: StrPath | Sequence[StrPath],
    model: StrPath | CompleteModel,
    out: StrPath,
    *,
    sensor: Sequence[float] = ORIGIN,
    previous: Sequence[StrPath] = (),
    crop: Sequence[float] | None = None,
    scene: bool = False,
    label: str | None = None,
    classes: StrPath | None = None,
    segment_with: StrPath | SegmentModel | None = None,
    gap: float | None = None,
    max_objects: int = MAX_OBJECTS,
    templates: StrPath | None = None,
    max_error: float = MAX_ERROR,
    label_field: str | None = None,
    columns: Columns = None,
    units: str | None = None,
    topic: str | None = None,
    poses: StrPath | None = None,
    frame: str | None = None,
    device: str = "auto",
) -> CompletedFiles:
    """Complete one scan into the file `out`, or files, folders and recordings into a folder.

    Args:
        scene: complete each object that stands on the ground. A recording is taken as a scene
            unless it is cropped, and gives its sensor's place unless `sensor` does.
        label: complete each object of this class, given by its name or id.
        classes: the classes file or the model that the scans' labels follow.
        segment_with: a model to label the scans with first.
        templates: a folder of meshes to fit where the network's result is unreliable.
        label_field, columns: as for `read`.
        topic, poses, frame: as for `prepare`, for a recording.
        device: as for `load_model`.

    The rest is as for `CompleteModel.complete` and `complete_scene`. Of several scans, those
    that fail are logged and listed, and the rest are still done.
    """
    asked = Request.checked(
        sensor=sensor, previous=len(previous), crop=crop, max_error=max_error, gap=gap,
        max_objects=max_objects,
    )  # fmt: skip
    files, recordings = output_paths(scans, Path(out))
    if previous and (recordings or len(files) > 1):
        raise UsageError("--previous belongs to one scan, so give only that one")
    if gap is not None and not (scene or label or recordings):
        raise UsageError("--gap needs --scene or --label")
    known = None if templates is None else Templates(templates)
    refuse_overwrite(files.values(), [*files, *previous, *(known.files if known else [])])

    wanted = rows_of_class(label, classes, segment_with, units, device)
    earlier = [read(path, None, columns) for path in previous]
    job = _Job(complete_model(model, device), asked, scene, wanted, earlier, known, units)

    def work(source: Path) -> list[CompletedFile]:
        if source in files:
            return [job.complete_file(source, files[source], label_field, columns)]
        return job.complete_recording(source, recordings[source], topic, poses, frame)

    done, _, failed = each_scan("Completing", [*files, *recordings], work)
    return CompletedFiles([file for own in done.values() for file in own], failed)


@dataclass(frozen=True)
class _Job:
    """All that is the same for each of the scans."""

    model: CompleteModel
    asked: Request
    scene: bool
    wanted: Callable[[PointCloud], np.ndarray] | None
    earlier: list[PointCloud]
    templates: Templates | None
    units: str | None

    def complete_file(
        self, source: Path, target: Path, label_field: str | None, columns: Columns
    ) -> CompletedFile:
        started = time.perf_counter()
        check_writable(target)
        result = self._completed(read(source, label_field, columns), self.asked.sensor, self.scene)
        if not result.objects:
            raise DataError(f"no object was found in {source}")
        write(result, target)
        return CompletedFile(source, target, time.perf_counter() - started, result.objects)

    def complete_recording(
        self, source: Path, out: Path, topic: str | None, poses: StrPath | None, frame: str | None
    ) -> list[CompletedFile]:
        from pointwright.api.sweeps import clouds_to_write  # Only recordings need its libraries.

        done = []
        for cloud, target, place in clouds_to_write(source, out, topic, poses, frame):
            started = time.perf_counter()
            sensor = place.tolist() if self.asked.sensor == ORIGIN else self.asked.sensor
            result = self._completed(cloud, sensor, self.scene or self.asked.crop is None)
            write(result, target)
            done.append(
                CompletedFile(source, target, time.perf_counter() - started, result.objects)
            )
        return done

    def _completed(self, cloud: PointCloud, sensor: Sequence[float], scene: bool) -> Completion:
        asked, complete = self.asked, self.model.complete
        if scene or self.wanted:
            complete = partial(
                self.model.complete_scene, gap=asked.gap, max_objects=asked.max_objects,
                mask=self.wanted(cloud) if self.wanted else None,
            )  # fmt: skip
        return complete(
            cloud, sensor=sensor, previous=self.earlier, crop=asked.crop, templates=self.templates,
            max_error=asked.max_error, units=self.units,
        )  # fmt: skip

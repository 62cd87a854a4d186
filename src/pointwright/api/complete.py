"""Completing files, folders and recordings."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from pointwright.api.each import each_scan
from pointwright.api.label_choice import LabelChoice, choose_label
from pointwright.api.models import complete_model
from pointwright.api.outputs import output_paths
from pointwright.api.unused_options import refuse_recording_options, refuse_unused
from pointwright.cloud import PointCloud, labelled_by
from pointwright.complete.defaults import MAX_ERROR, MAX_OBJECTS, ORIGIN
from pointwright.complete.model import CompleteModel
from pointwright.complete.request import Request
from pointwright.complete.result import CompletedObject, Completion
from pointwright.complete.templates import Templates
from pointwright.errors import DataError, UsageError
from pointwright.io import check_writable, read, refuse_overwrite, write
from pointwright.io.atomic import refuse_existing
from pointwright.io.formats import Columns, StrPath
from pointwright.io.paths import files_of
from pointwright.io.units import Coordinates
from pointwright.options import validate_options
from pointwright.runtime.guards import guard_kernels
from pointwright.segment.model import SegmentModel


@dataclass(frozen=True)
class CompletedFile:
    input: Path
    output: Path
    seconds: float
    objects: list[CompletedObject]
    objects_left_out: int  # Found, but beyond `max_objects`.
    unused_points: dict[str, int]  # How many of the scan's, for each reason.
    metres_assumed: bool


@dataclass(frozen=True)
class CompletedFiles:
    files: list[CompletedFile]
    failed: dict[Path, str]  # The reason for each.
    left_out: dict[Path, str]  # The files of a folder that are no scans, with the reason.
    notices: list[str]  # What was passed over or assumed in recordings.


@guard_kernels
def complete_files(
    scans: StrPath | Sequence[StrPath],
    model: StrPath | CompleteModel,
    out: StrPath,
    *,
    sensor: Sequence[float] | None = None,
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
    up: str | None = None,
    crs: str | None = None,
    topic: str | None = None,
    poses: StrPath | None = None,
    frame: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
) -> CompletedFiles:
    """Complete one scan into the file `out`, or files, folders and recordings into a folder.

    Args:
        sensor: where the scans were taken from. By default that is the origin for a file, and
            the place that its poses give for a recording.
        scene: complete each object that stands on the ground. A recording is taken as a scene
            unless it is cropped.
        label: complete each object of this class, given by its name or id.
        classes: the classes file or the model that the scans' labels follow.
        segment_with: a model to label the scans with first.
        templates: a folder of meshes to fit where the network's result is unreliable.
        label_field, columns: as for `read`.
        topic, poses, frame: as for `prepare`, for a recording.
        overwrite: replace results that exist. Without it they are refused before any work.
        device: as for `load_model`.

    The rest is as for `CompleteModel.complete` and `complete_scene`. Of several scans, those
    that fail are logged and listed, and the rest are still done.
    """
    asked = validate_options(
        Request,
        sensor=ORIGIN if sensor is None else sensor,
        previous=len(previous),
        crop=crop,
        max_error=max_error,
        gap=gap,
        max_objects=max_objects,
    )
    coordinates = Coordinates(units, up, crs)
    left_out: dict[Path, str] = {}
    files, recordings = output_paths(scans, Path(out), columns, left_out)
    if previous and (recordings or len(files) > 1):
        raise UsageError("--previous belongs to one scan, so give only that one")
    if not (scene or label or (recordings and crop is None)):
        limit = None if max_objects == MAX_OBJECTS else max_objects
        refuse_unused("needs --scene or --label", gap=gap, max_objects=limit)
    if label is None or segment_with:
        refuse_unused("needs --label, without --segment-with", label_field=label_field)
    if not recordings:
        refuse_recording_options(topic, poses, frame)
    if not files:
        refuse_unused("is for tables of points, and every input is a recording", columns=columns)
    known = None if templates is None else Templates(templates)
    refuse_overwrite(files.values(), [*files, *previous, *(known.files if known else [])])
    refuse_existing([file for path in files.values() for file in files_of(path)[:2]], overwrite)
    for recording, target in recordings.items():
        from pointwright.api.prepare import refuse_earlier_results  # It is slow to load.

        refuse_earlier_results(recording, target, overwrite)

    job = _Job(
        wanted=choose_label(label, classes, segment_with, device),
        earlier=[read(path, None, columns) for path in previous],
        model=complete_model(model, device),
        asked=asked,
        has_sensor=sensor is not None,
        scene=scene,
        templates=known,
        coordinates=coordinates,
        label_field=label_field,
        overwrite=overwrite,
    )

    def work(source: Path) -> list[CompletedFile]:
        if source in files:
            return [job.complete_file(source, files[source], columns)]
        return job.complete_recording(source, recordings[source], topic, poses, frame)

    done, _, failed = each_scan("Completing", [*files, *recordings], work)
    return CompletedFiles(
        [file for own in done.values() for file in own], failed, left_out, job.notices
    )


@dataclass(frozen=True)
class _Job:
    """All that is the same for each of the scans."""

    model: CompleteModel
    asked: Request
    has_sensor: bool
    scene: bool
    wanted: LabelChoice | None
    earlier: list[PointCloud]
    templates: Templates | None
    coordinates: Coordinates
    label_field: str | None
    overwrite: bool
    notices: list[str] = field(default_factory=list)

    def complete_file(self, source: Path, target: Path, columns: Columns) -> CompletedFile:
        started = time.perf_counter()
        check_writable(target)
        cloud = read(source, self.label_field, columns)
        result = self._complete(cloud, self.asked.sensor, self.scene)
        if not result.objects:
            raise DataError(f"no object was found in {source}")
        return _write_result(result, source, target, started)

    def complete_recording(
        self, source: Path, out: Path, topic: str | None, poses: StrPath | None, frame: str | None
    ) -> list[CompletedFile]:
        from pointwright.api.sweeps import clouds_to_write  # Only recordings need its libraries.

        done, scene = [], self.scene or self.asked.crop is None
        sweeps = clouds_to_write(
            source, out, topic, poses, frame, overwrite=self.overwrite, notices=self.notices
        )
        for cloud, target, place in sweeps:
            started = time.perf_counter()
            sensor = self.asked.sensor if self.has_sensor else place.tolist()
            result = self._complete(labelled_by(cloud, self.label_field), sensor, scene)
            result.metres_assumed = False  # A sensor's driver gives metres.
            done.append(_write_result(result, source, target, started))
        return done

    def _complete(self, cloud: PointCloud, sensor: Sequence[float], scene: bool) -> Completion:
        asked, wanted, complete = self.asked, self.wanted, self.model.complete
        if scene or wanted:
            complete = partial(
                self.model.complete_scene,
                gap=asked.gap,
                max_objects=asked.max_objects,
                mask=wanted.mask(cloud, self.coordinates) if wanted else None,
                known_ids=wanted.known_ids if wanted else (),
            )
        return complete(
            cloud,
            sensor=sensor,
            previous=self.earlier,
            crop=asked.crop,
            templates=self.templates,
            max_error=asked.max_error,
            **asdict(self.coordinates),
        )


def _write_result(result: Completion, source: Path, target: Path, started: float) -> CompletedFile:
    write(result, target)
    return CompletedFile(
        input=source,
        output=target,
        seconds=time.perf_counter() - started,
        objects=result.objects,
        objects_left_out=result.objects_left_out,
        unused_points=result.unused_points,
        metres_assumed=result.metres_assumed,
    )

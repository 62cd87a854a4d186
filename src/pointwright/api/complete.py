"""Completing files and folders."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pointwright.api.each import each_scan
from pointwright.api.label_choice import rows_of_class
from pointwright.api.models import Model, complete_model, segment_model
from pointwright.api.outputs import output_paths
from pointwright.cloud import PointCloud
from pointwright.complete.defaults import MAX_ERROR, MAX_OBJECTS, ORIGIN
from pointwright.complete.request import Request
from pointwright.complete.result import CompletedObject, Completion
from pointwright.complete.templates import Templates
from pointwright.errors import DataError, UsageError
from pointwright.io import check_writable, read, refuse_overwrite, write
from pointwright.io.formats import Columns, StrPath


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
    model: StrPath | Model,
    out: StrPath,
    *,
    sensor: Sequence[float] = ORIGIN,
    previous: Sequence[StrPath] = (),
    crop: Sequence[float] | None = None,
    scene: bool = False,
    label: str | None = None,
    classes: StrPath | None = None,
    segment_with: StrPath | Model | None = None,
    gap: float | None = None,
    max_objects: int = MAX_OBJECTS,
    templates: StrPath | None = None,
    max_error: float = MAX_ERROR,
    label_field: str | None = None,
    columns: Columns = None,
    units: str | None = None,
    topic: str | None = None,
    poses: str | None = None,
    device: str = "auto",
) -> CompletedFiles:
    """Complete one scan into the file `out`, or files, folders and recordings into a folder.

    Args:
        scene: complete each object that stands on the ground.
        label: complete each object of this class, given by its name or id.
        classes: the classes file or the model that the scans' labels follow.
        segment_with: a model to label the scans with first.
        templates: a folder of meshes to fit where the network's result is unreliable.
        label_field, columns: as for `read`.
        topic, poses: as for `prepare`, for a recording.
        device: as for `load_model`.

    The rest is as for `CompleteModel.complete` and `complete_scene`. Of several scans, those
    that fail are logged and listed, and the rest are still done.
    """
    Request.checked(
        sensor=sensor, previous=len(previous), crop=crop, max_error=max_error, gap=gap,
        max_objects=max_objects,
    )  # fmt: skip
    if label is None and (classes or segment_with):
        raise UsageError("--classes and --segment-with need --label")
    if classes and segment_with:
        raise UsageError("--segment-with brings its own classes, so leave --classes out")
    if gap is not None and not scene and label is None:
        raise UsageError("--gap needs --scene or --label")
    outputs, recordings = output_paths(scans, Path(out))
    if previous and (recordings or len(outputs) > 1):
        raise UsageError("--previous belongs to one scan, so give only that one")
    known = None if templates is None else Templates(Path(templates))
    refuse_overwrite(outputs.values(), [*outputs, *previous, *(known.files if known else [])])

    loaded = complete_model(model, device)
    earlier = [read(path, None, columns) for path in previous]
    labeller = None if segment_with is None else segment_model(segment_with, device)
    wanted = None if label is None else rows_of_class(label, classes, labeller, units)
    whole: Callable[..., Completion] = loaded.complete
    if scene or wanted:
        whole = partial(loaded.complete_scene, gap=gap, max_objects=max_objects)

    def complete(source: Path, cloud: PointCloud, target: Path, started: float) -> CompletedFile:
        mask: dict[str, np.ndarray] = {"mask": wanted(cloud)} if wanted else {}
        result = whole(
            cloud, sensor=sensor, previous=earlier, crop=crop, templates=known,
            max_error=max_error, units=units, **mask,
        )  # fmt: skip
        if not result.objects and source in outputs:
            raise DataError(f"no object was found in {source}")
        write(result, target)
        return CompletedFile(source, target, time.perf_counter() - started, result.objects)

    def work(source: Path) -> list[CompletedFile]:
        started = time.perf_counter()
        if source in outputs:
            check_writable(outputs[source])
            cloud = read(source, label_field, columns)
            return [complete(source, cloud, outputs[source], started)]
        from pointwright.api.recordings import clouds_to_write

        sweeps = clouds_to_write(source, recordings[source], topic=topic, poses=poses)
        return [complete(source, cloud, target, time.perf_counter()) for cloud, target in sweeps]

    done, _, failed = each_scan("Completing", [*outputs, *recordings], work)
    return CompletedFiles([file for files in done.values() for file in files], failed)

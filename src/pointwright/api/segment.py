"""The public functions that label files and that score a segmentation model on them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pointwright.batch.executor import open_executor
from pointwright.io.formats import Columns, StrPath
from pointwright.io.options import ReadOptions
from pointwright.io.paths import filter_by_name
from pointwright.learn.task import Model
from pointwright.runtime.guards import guard_kernels
from pointwright.segment.classes_files import read_label_maps
from pointwright.segment.evaluation import SegmentEvaluation, score_files
from pointwright.segment.files import SegmentResult, label_files
from pointwright.segment.label_options import parse_label_options
from pointwright.segment.tiling import TILE_VOXELS
from pointwright.sensor.paths import refuse_recording
from pointwright.tasks import open_model


@guard_kernels
def segment_files(
    scans: StrPath | Sequence[StrPath],
    model: StrPath | Model,
    out: StrPath,
    *,
    label_field: str | None = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    relabel_all: bool = False,
    keep: int | Iterable[int] | None = None,
    vegetation_heights: Sequence[float] | None = None,
    extra_fields: bool = True,
    overwrite: bool = False,
    tile_voxels: int = TILE_VOXELS,
    columns: Columns = None,
    jobs: int | None = 1,
    scheduler: str | None = None,
    scratch: StrPath | None = None,
    topic: str | None = None,
    poses: StrPath | None = None,
    frame: str | None = None,
    device: str = "auto",
) -> SegmentResult:
    """Label one scan into the file `out`, or files, folders and recordings into the folder `out`.

    Tiles that share a CRS and abut are labelled as if they were one scan.
    If one of several scans fails, it is logged and listed in the result, and the others are still
    labelled. After an interruption or a failure, the same call labels the scans that are left.

    Args:
        model: a model file, a shipped model's name or a loaded model.
        label_field, columns: as for `read`.
        units, up, crs, relabel_all, keep, vegetation_heights, extra_fields, tile_voxels: as for
            `SegmentModel.segment`.
        overwrite: replace results that exist. Without it they are refused before any work.
        jobs: the most local processes that share the scans. They start only if that saves time.
            With None, as in the command, many small scans get one for each core, in 2 GB in all.
        scheduler: the address of a Dask cluster that shares them, or one scan's tiles, instead.
        scratch: the folder for a large scan's working data; by default the folder of its result.
        topic, poses, frame: for recordings, as for `prepare`.
        device: as for `load_model`.
    """
    reading = ReadOptions(
        label_field=label_field,
        columns=columns,
        units=units,
        up=up,
        crs=crs,
        topic=topic,
        poses=poses,
        frame=frame,
    )
    options = parse_label_options(
        relabel_all=relabel_all,
        keep=keep,
        vegetation_heights=vegetation_heights,
        extra_fields=extra_fields,
    )
    return label_files(
        scans,
        lambda: open_model(model, device, "segment"),
        Path(out),
        reading,
        options,
        tile_voxels=tile_voxels,
        overwrite=overwrite,
        jobs=jobs,
        scheduler=scheduler,
        scratch=scratch,
    )


@guard_kernels
def evaluate_segment(
    data: StrPath,
    model: StrPath | Model,
    *,
    classes: StrPath | None = None,
    label_field: str | None = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    only: str | None = None,
    columns: Columns = None,
    jobs: int | None = 1,
    scheduler: str | None = None,
    scratch: StrPath | None = None,
    device: str = "auto",
) -> SegmentEvaluation:
    """Return a model's scores on a labelled scan, or on a folder of them.

    If one of several scans has no labels or fails, it is logged and listed in the result. The
    options that are not described here are those of `segment_files`.

    Args:
        classes: a classes file with the model's class names, for data that uses other ids. A
            folder may have its own `classes.yaml`.
        only: score only the scans that have this in their path, such as "Area_5".
    """
    refuse_recording(data)
    reading = ReadOptions(label_field=label_field, columns=columns, units=units, up=up, crs=crs)
    left_out: dict[Path, str] = {}
    scans = reading.find_scans(data, left_out, companions=[Path(classes)] if classes else [])
    if only is not None:
        scans = filter_by_name(scans, only, Path(data))
    with open_executor(jobs, scheduler) as executor:
        loaded = open_model(model, device, "segment")
        evaluation = score_files(
            loaded,
            scans,
            data,
            reading,
            classes=read_label_maps(scans, data, loaded.classes, classes),
            scratch=scratch,
            home=Path.cwd() if scheduler else Path(),
            executor=executor,
        )
    return replace(evaluation, left_out=left_out)

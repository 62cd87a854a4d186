"""Training a model of either task, and pruning one."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pointwright.complete.training.options import BATCH, CompleteTrainingOptions
from pointwright.io.formats import Columns, StrPath
from pointwright.io.options import ReadOptions
from pointwright.learn.comparison import Comparison
from pointwright.learn.pruning.options import PruneOptions
from pointwright.learn.run import TrainingRun, train_model
from pointwright.learn.task import DataRequest, Model
from pointwright.options import validate_options
from pointwright.report.plots import draw_curves
from pointwright.runtime.guards import guard_kernels
from pointwright.runtime.threads import get_rank
from pointwright.tasks import get_task, open_model, read_model_source

log = logging.getLogger("pointwright")

_NO_START = "none"


@dataclass(frozen=True)
class SegmentTrainingResult:
    """What `train_segment` wrote, and how the run went.

    Attributes:
        model, curves: the model's file, and the picture of the loss and the validation score.
        validation_miou: the mIoU of the weights that were kept, in percent. It is NaN if the
            labels are too few for a score to mean anything.
        epochs, steps, seconds: the length of the run.
        points_per_second: scan points trained on, with the making of batches included.
        voxels_per_second: the voxels that those points made, which the network sees.
        failed: the scans that could not be read, with the reason for each.
        test: the scores on the scans of `test`, as `Scores.as_dict` gives them, or None.
        unlabelled: the scans that were left out because they have no labels.
        left_out: the files that are not scans, with the reason for each.
        unused_points: the number of points that were not trained on, for each reason.
        metres_assumed: the scans that state no unit, and were taken to be in metres.
        predicted: the scans whose labels a model wrote.
        notices: the warnings about the scans.
        labelled_points: the number of labels of each class, and of each set such as "a or b".
        kept_classes: the classes of the starting model that had no labels, and were kept.
        init: the file name of the model that the run started from, or None.
    """

    model: Path
    curves: Path
    validation_miou: float
    epochs: float
    steps: int
    seconds: float
    points_per_second: float = field(repr=False)
    voxels_per_second: float = field(repr=False)
    failed: dict[Path, str] = field(repr=False)
    test: dict[str, Any] | None = field(repr=False)
    unlabelled: list[Path] = field(repr=False)
    left_out: dict[Path, str] = field(repr=False)
    unused_points: dict[str, int] = field(repr=False)
    metres_assumed: list[Path] = field(repr=False)
    predicted: list[Path] = field(repr=False)
    notices: list[str] = field(repr=False)
    labelled_points: dict[str, int] = field(repr=False)
    kept_classes: list[str] = field(repr=False)
    init: str | None = field(repr=False)


@guard_kernels
def train_segment(
    data: StrPath,
    out: StrPath,
    *,
    classes: StrPath | None = None,
    network: str | None = None,
    recipe: str = "default",
    minutes: float | None = None,
    epochs: int | None = None,
    val: StrPath | None = None,
    init: StrPath | Model | None = None,
    resume: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    voxel: float | None = None,
    fields: str | Sequence[str] | None = None,
    batch: int | None = None,
    sampling: str | None = None,
    pooling: str | None = None,
    upsampling: str | None = None,
    label_field: str | None = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    cache: StrPath | None = None,
    credit: str | None = None,
    test: StrPath | None = None,
    columns: Columns = None,
    topic: str | None = None,
    device: str = "auto",
) -> SegmentTrainingResult:
    """Train a model that labels points, and write its best weights to `out`.

    Args:
        data: a labelled scan, a folder of them, a recording, or the marks file of `teach`.
        classes: a YAML file of `name: [ids]`. Without it, each id found is a class, except
            LAS's 7 and 18 (noise) and 12 (overlap). Each folder of `data` may give its own ids
            in a `classes.yaml`, and an id under several names stands for one of them.
        network: swift (the default), randla, randla-compact or nfe.
        recipe: default, aerial, street, longwall, indoor or supports.
        minutes: the time that this call may take, preparation included.
        epochs: passes over the data. With `minutes` too, the run ends with the first of the two.
        val: scans to validate on. Without them, patches of `data` are held out.
        init: a model to fine-tune, whose classes without labels are kept, or "none" to start from
            nothing. By default, a shipped model that suits the data may be chosen.
        resume: go on from the checkpoint that an interrupted run left beside `out`.
        overwrite: replace the model and its curves if they exist.
        seed: with `epochs`, the same seed gives the same weights on the same machine.
        voxel: the voxel size in metres. By default it comes from the data.
        fields: any of intensity, returns and colour. By default, those that most scans have.
        batch: the number of crops in a step.
        sampling, pooling, upsampling: RandLA-Net's options.
        label_field, columns, units, up, crs: as for `read` and `SegmentModel.segment`.
        cache: the folder for prepared scans; by default `.pointwright-cache` beside `out`.
        credit: a line on the data's source, which the model file keeps.
        test: a folder, or a name such as "Area_5" that some scans of `data` have in their path.
            They take no part in training or validation, and the finished model is scored on them.
        topic: a recording's cloud topic, if it has several.
        device: as for `load_model`.
    """
    from pointwright.segment.evaluation import score_files
    from pointwright.segment.marks import is_marks_file, read_marks
    from pointwright.segment.training.dataset import ScanDataset
    from pointwright.segment.training.options import SegmentTrainingOptions

    options = validate_options(
        SegmentTrainingOptions,
        network=network,
        recipe=recipe,
        minutes=minutes,
        epochs=epochs,
        seed=seed,
        voxel=voxel,
        fields=fields,
        batch=batch,
        sampling=sampling,
        pooling=pooling,
        upsampling=upsampling,
        init=_NO_START if init == _NO_START else None,
        resume=resume,
        overwrite=overwrite,
        device=device,
    )
    reading = ReadOptions(
        label_field=label_field, columns=columns, units=units, up=up, crs=crs, topic=topic
    )
    request = DataRequest(
        data=data,
        reading=reading,
        val=val,
        test=test,
        classes=classes,
        cache=cache,
        model_folder=Path(out).parent,
    )
    if init is None and is_marks_file(data):
        init = read_marks(data).model
    base = None if init is None or init == _NO_START else read_model_source(init, "segment")
    base_spec = base.spec if base else None
    if base_spec and options.voxel:
        base_spec = base_spec.model_copy(update={"voxel": options.voxel})
    dataset = ScanDataset(request, base=base_spec)
    inputs = [*dataset.files, base.path if base else None]
    run = TrainingRun.start(get_task("segment"), options, out, inputs, draw_curves)
    plan, history = train_model(run, dataset, base, {"credit": credit})

    seconds, report, scores = run.seconds, plan.report, None
    if test is not None and get_rank() == 0:
        model = open_model(run.model, device, "segment")
        tested = score_files(model, dataset.test_files, test, reading, classes=dataset.label_maps)
        scores = tested.scores.as_dict()
        report = replace(report, failed=report.failed | tested.failed)
    if missed := plan.training_task.missed_classes(history.best.score):
        log.warning("In validation it never finds these classes: %s.", ", ".join(missed))
    return SegmentTrainingResult(
        model=run.model,
        curves=run.curves,
        validation_miou=history.best.score,
        epochs=history.epochs,
        steps=history.steps,
        seconds=seconds,
        points_per_second=history.compute_rate(history.points),
        voxels_per_second=history.compute_rate(history.samples),
        test=scores,
        init=plan.record["init"],
        **vars(report),
    )


@dataclass(frozen=True)
class CompleteTrainingResult:
    """What `train_complete` wrote, and how the run went.

    Attributes:
        model, curves: the model's file, and the picture of the loss and the validation score.
        validation_f_score: the F-score of the weights that were kept, from 0 to 1.
        epochs, steps, seconds: the length of the run.
        views_per_second: views trained on, with their scanning and preparation included.
        failed: the files that could not be used, with the reason for each.
    """

    model: Path
    curves: Path
    validation_f_score: float
    epochs: float
    steps: int
    seconds: float
    views_per_second: float = field(repr=False)
    failed: dict[Path, str] = field(repr=False)


@guard_kernels
def train_complete(
    data: StrPath,
    out: StrPath,
    *,
    network: str | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    val: StrPath | None = None,
    init: StrPath | Model | None = None,
    resume: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    batch: int = BATCH,
    pooling: str | None = None,
    without: Sequence[str] = (),
    credit: str | None = None,
    device: str = "auto",
) -> CompleteTrainingResult:
    """Train on meshes or on pairs, and write the best model to `out`.

    Args:
        data: a folder of meshes, one with `partial` and `complete`, or the PCN benchmark.
        network: anchor (the default) or pcn.
        val: meshes or pairs to validate on. Without them, a tenth of the shapes is held out.
        init: a model to fine-tune.
        batch: the number of views in a step.
        pooling: attention (the default) or max.
        without: parts of anchor to leave out: box, refinement, free_space, intensity or frames.

    The other arguments are those of `train_segment`.
    """
    from pointwright.complete.training.dataset import ShapeDataset

    options = validate_options(
        CompleteTrainingOptions,
        network=network,
        minutes=minutes,
        epochs=epochs,
        seed=seed,
        batch=batch,
        pooling=pooling,
        without=without,
        resume=resume,
        overwrite=overwrite,
        device=device,
    )
    base = None if init is None else read_model_source(init, "complete")
    dataset = ShapeDataset(data, val)
    inputs = [*dataset.files, base.path if base else None]
    run = TrainingRun.start(get_task("complete"), options, out, inputs, draw_curves)
    base_name = Path(init).name if isinstance(init, str) else base and base.name
    plan, history = train_model(run, dataset, base, {"init": base_name, "credit": credit})
    return CompleteTrainingResult(
        model=run.model,
        curves=run.curves,
        validation_f_score=history.best.score / 100,
        epochs=history.epochs,
        steps=history.steps,
        seconds=run.seconds,
        views_per_second=history.compute_rate(history.samples),
        failed=plan.report.failed,
    )


@dataclass(frozen=True)
class PruneResult(Comparison):
    """What `prune` wrote, and the `Comparison` of the pruned model with the original.

    The scores are on the validation data, which the original may have been trained on.

    Attributes:
        channels: the width of each layer that is now narrower, or 0 if it is gone.

    The other attributes are those of `SegmentTrainingResult`.
    """

    model: Path
    curves: Path
    channels: dict[str, int] = field(repr=False)
    epochs: float
    steps: int
    seconds: float
    failed: dict[Path, str] = field(repr=False)
    left_out: dict[Path, str] = field(repr=False)
    unlabelled: list[Path] = field(repr=False)
    unused_points: dict[str, int] = field(repr=False)
    metres_assumed: list[Path] = field(repr=False)


@guard_kernels
def prune(
    model: StrPath | Model,
    data: StrPath,
    out: StrPath,
    *,
    keep: float = 0.5,
    speedup: float | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    val: StrPath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    classes: StrPath | None = None,
    label_field: str | None = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    columns: Columns = None,
    topic: str | None = None,
    cache: StrPath | None = None,
    device: str = "auto",
) -> PruneResult:
    """Remove the channels that matter least, fine-tune on `data`, and write the model to `out`.

    Args:
        model: a model file, a shipped model's name or a loaded model, for either task.
        data: what `train_segment` or `train_complete` takes, whichever suits the model.
        keep: the largest share of the file's size that stays.
        speedup: also cut until the network is about this many times as fast on a CPU. The
            default is 1, or `min(2 - keep, 1.5)` when a model that completes is first pruned.
        minutes, epochs: the length of the run. By default it is a fixed number of steps.
        classes: a classes file with the model's class names, for scans that use other ids.

    The other arguments are those of `train_segment`.
    """
    options = validate_options(
        PruneOptions,
        keep=keep,
        speedup=speedup,
        minutes=minutes,
        epochs=epochs,
        seed=seed,
        resume=resume,
        overwrite=overwrite,
        device=device,
    )
    reading = ReadOptions(
        label_field=label_field, columns=columns, units=units, up=up, crs=crs, topic=topic
    )
    request = DataRequest(
        data=data,
        reading=reading,
        val=val,
        classes=classes,
        cache=cache,
        model_folder=Path(out).parent,
    )
    source = read_model_source(model)
    dataset = source.task.find_dataset(request, source.spec)
    run = TrainingRun.start(source.task, options, out, [source.path, *dataset.files], draw_curves)

    from pointwright.learn.pruning.run import prune_model

    plan, history, comparison = prune_model(run, dataset, source, options)
    return PruneResult(
        **vars(comparison),
        model=run.model,
        curves=run.curves,
        channels=plan.spec.network.channels,
        epochs=history.epochs,
        steps=history.steps,
        seconds=run.seconds,
        failed=plan.report.failed,
        left_out=plan.report.left_out,
        unlabelled=plan.report.unlabelled,
        unused_points=plan.report.unused_points,
        metres_assumed=plan.report.metres_assumed,
    )

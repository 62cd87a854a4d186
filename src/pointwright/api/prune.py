"""Making a model smaller and faster."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pointwright.complete.spec import CompleteSpec
from pointwright.complete.training.dataset import FEWEST_TO_HOLD_OUT, TrainingShapes
from pointwright.errors import DataError, FileError
from pointwright.extras import require_extra
from pointwright.io.formats import Columns, StrPath
from pointwright.io.options import refuse_unused
from pointwright.learn.comparison import SCORE_NAMES, Comparison, ModelStats, time_interleaved
from pointwright.learn.pruning.options import PruneOptions
from pointwright.learn.run import TrainingRun
from pointwright.options import validate_options
from pointwright.runtime.guards import guard_kernels
from pointwright.segment.classes import read_class_ids
from pointwright.segment.scan_check import PROFILE_KEY
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.auto_config import attach_classes
from pointwright.segment.training.dataset import ScanReading, TrainingScans
from pointwright.tasks import FOR_LABELLED_SCANS, Model, ModelSource

if TYPE_CHECKING:
    from torch import nn

    from pointwright.learn.pruning.shrink import Distillation

log = logging.getLogger("pointwright")

_FEWEST_POINTS = 10_000
_TIMING_SECONDS = 2.0


@dataclass(frozen=True)
class PruneResult(Comparison):
    """The scores are on the validation data, which the original may have been trained on."""

    model: Path
    curves: Path
    channels: dict[str, int]  # The width of each layer that is now narrower; 0 if it is gone.
    epochs: float
    steps: int
    seconds: float
    failed: dict[Path, str]  # Files that could not be used, with the reason for each.
    left_out: dict[Path, str]  # Files of the data that are not scans, with the reason for each.
    unlabelled: list[Path]
    unused_points: dict[str, int]  # The number for each reason.
    metres_assumed: list[Path]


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
        keep: the most that stays of the file's size, as a share.
        speedup: also cut until the network is about this many times as fast on a CPU. The
            default is 1, or up to 1.5 when a model that completes shapes is first pruned.
        minutes, epochs: the length of the run. By default it is a fixed number of steps.
        classes: a classes file with the model's class names, for scans that use other ids.

    The other arguments are those of `train_segment`.
    """
    options = validate_options(PruneOptions,
        keep=keep, speedup=speedup, minutes=minutes, epochs=epochs, seed=seed, resume=resume,
        overwrite=overwrite, device=device,
    )  # fmt: skip
    source = ModelSource.open(model)
    spec, identity = source.spec, dict[str, Any]()
    if isinstance(spec, SegmentSpec):
        own = read_class_ids(classes, spec.classes)
        reading = ScanReading(
            out, cache, label_field, units, columns, topic, up=up, crs=crs, classes=own, base=spec
        )
        scans = TrainingScans(data, val, None, reading, classes)
        run = TrainingRun.checked(out, [source.path, *scans.files, classes], options)
        identity |= reading.identity(run.interrupted())
        relabelled = spec.model_copy(update={"classes": own})
        prepared = _from_scans(scans, relabelled, _network(source, device))
    else:
        refuse_unused(
            FOR_LABELLED_SCANS,
            classes=classes,
            label_field=label_field,
            units=units,
            up=up,
            crs=crs,
            columns=columns,
            topic=topic,
            cache=cache,
        )
        shapes = TrainingShapes(data, val)
        run = TrainingRun.checked(out, [source.path, *shapes.files], options)
        prepared = _from_shapes(shapes, spec, _network(source, device))

    from pointwright.learn.devices import keep_random_state
    from pointwright.learn.pruning.shrink import shrink_network

    lesson = prepared.lesson
    speedup, original_bytes = speedup or _usual_speedup(spec, keep), source.count_bytes()
    with keep_random_state(run.device):
        if (channels := run.interrupted().get("channels")) is None:
            channels, network = shrink_network(lesson, original_bytes, options, speedup)
        else:
            network = lesson.build_student(channels)
    identity |= {
        "model": source.compute_digest(),
        "data": prepared.stamp,
        "keep": keep,
        "speedup": speedup,
    }
    state = run.train(network, lesson, identity | {"channels": channels})

    pruned = spec.model_copy(update={"network": spec.network.with_channels(channels)})
    inherited = {key: spec.training.get(key) for key in ("recipe", "shapes", "credit", PROFILE_KEY)}
    run.finish(state, lesson, pruned, pruned_from=source.name, keep=keep, **inherited)
    sizes = original_bytes, run.model.stat().st_size
    before, after = _figures(lesson, [lesson.teacher, state.best], sizes)
    return PruneResult(
        SCORE_NAMES[spec.task], before, after, run.model, run.curves, pruned.network.channels,
        state.history.epochs, state.history.steps, run.seconds, prepared.failed,
        prepared.left_out, prepared.unlabelled, prepared.unused_points, prepared.metres_assumed,
    )  # fmt: skip


class _Prepared(NamedTuple):
    lesson: "Distillation"
    stamp: str
    failed: dict[Path, str]
    left_out: dict[Path, str]
    unlabelled: list[Path]
    unused_points: dict[str, int]
    metres_assumed: list[Path]


def _from_scans(found: TrainingScans, spec: SegmentSpec, teacher: "nn.Module") -> _Prepared:
    from pointwright.segment.training.distillation import SegmentDistillation

    _need_one(found.training, found.prepare_one, "labels points, and needs labelled scans")
    scans = found.prepare()
    labelled = attach_classes(scans.training, spec)
    counts = np.concatenate([scan.class_counts() for scan in labelled]).sum(axis=0)
    _need_enough(counts.sum(), _FEWEST_POINTS, "points of the model's classes", found.data)
    if absent := [name for name, n in zip(spec.classes.names, counts, strict=True) if not n]:
        log.warning("No point is of these classes, so they may be lost: %s.", ", ".join(absent))
    found.log_notices(scans)
    lesson = SegmentDistillation(*scans.split(spec), spec, teacher)
    return _Prepared(
        lesson,
        scans.stamp + repr(spec.classes.ids),
        scans.failed,
        found.left_out,
        scans.unlabelled,
        scans.unused_points,
        [scan.source for scan in scans.training + scans.held if scan.facts.metres_assumed],
    )


def _from_shapes(found: TrainingShapes, spec: CompleteSpec, teacher: "nn.Module") -> _Prepared:
    from pointwright.complete.training.distillation import CompleteDistillation

    require_extra("meshes")
    _need_one(found.training, found.prepare_one, "completes shapes, and needs meshes or pairs")
    # A model that was made for fewer shapes needs no more.
    fewest = min(FEWEST_TO_HOLD_OUT, spec.training.get("shapes", FEWEST_TO_HOLD_OUT))
    _need_enough(found.count_shapes(found.training), fewest, "different shapes", found.data)
    shapes = found.prepare()
    lesson = CompleteDistillation(shapes.training, shapes.validation, spec, teacher)
    return _Prepared(lesson, shapes.stamp, shapes.failed, {}, [], {}, [])


def _need_one(files: Sequence[Path], prepare: Callable[[Path], Any], purpose: str) -> None:
    """So that the other task's data gets one line, and not one for each file."""
    for file in files:
        try:
            prepare(file)
        except (DataError, FileError) as error:
            reason = error
        else:
            return
    raise DataError(f"this model {purpose}, but no file is one: {reason}")


def _need_enough(count: int, fewest: int, what: str, data: StrPath) -> None:
    if count < fewest:
        raise DataError(f"pruning needs at least {fewest:,} {what}, and {data} holds {count:,}")


def _network(source: ModelSource, device: str) -> "nn.Module":
    predictor: Any = source.load(device).predictor
    return predictor.network


def _usual_speedup(spec: SegmentSpec | CompleteSpec, keep: float) -> float:
    first_of_completion = isinstance(spec, CompleteSpec) and not spec.network.channels
    return min(2 - keep, 1.5) if first_of_completion else 1.0


def _figures(
    lesson: "Distillation", networks: Sequence["nn.Module"], sizes: Sequence[int]
) -> list[ModelStats]:
    predictors = [lesson.predictor(network) for network in networks]
    times = time_interleaved(predictors, lesson.samples, _TIMING_SECONDS)
    return [
        ModelStats(
            size,
            sum(part.numel() for part in network.parameters()),
            ms,
            lesson.score_network(network),
        )
        for network, size, ms in zip(networks, sizes, times, strict=True)
    ]

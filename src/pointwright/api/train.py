"""Training a model on labelled scans."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from pointwright.api.segment import Scoring
from pointwright.io.formats import Columns, StrPath
from pointwright.learn.run import TrainingRun
from pointwright.options import validate_options
from pointwright.runtime.guards import guard_kernels
from pointwright.runtime.threads import get_rank
from pointwright.segment.classes import read_classes
from pointwright.segment.scan_check import PROFILE_KEY, summarise_profiles
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.auto_config import choose_spec
from pointwright.segment.training.dataset import ScanReading, TrainingScans
from pointwright.segment.training.options import SegmentTrainingOptions
from pointwright.tasks import Model, ModelSource, segment_model

log = logging.getLogger("pointwright")

# The parts of a model's spec that a resumed run must share with the interrupted one.
_RESUMED_SETTINGS = {"task", "network", "classes", "inputs", "voxel", "patch", "cube"}


@dataclass(frozen=True)
class SegmentTrainingResult:
    model: Path
    curves: Path
    validation_miou: float  # Of the weights that were kept.
    epochs: float
    steps: int
    seconds: float
    points_per_second: float  # Scan points, with the making of batches included.
    voxels_per_second: float  # The voxels that they made, which the network sees.
    failed: dict[Path, str]  # Scans that could not be read, with the reason for each.
    test: dict[str, Any] | None = None  # The scores on the scans of `test`, as `Scores.as_dict`.
    unlabelled: list[Path] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)  # Files that are not scans, and why.
    unused_points: dict[str, int] = field(default_factory=dict)  # The number for each reason.
    metres_assumed: list[Path] = field(default_factory=list)
    predicted: list[Path] = field(default_factory=list)  # Scans whose labels a model wrote.
    notices: list[str] = field(default_factory=list)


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
    """Train on a labelled scan, a folder of them or a recording, and write the best model to `out`.

    Args:
        classes: a YAML file of `name: [ids]`. Without it, each id found is a class, except
            LAS's 7 and 18 (noise) and 12 (overlap).
        network: swift (the default), randla, randla-compact or nfe.
        recipe: default, aerial, longwall, indoor or supports.
        minutes: the time that this call may take, preparation included.
        epochs: passes over the data. With `minutes` too, whichever ends first.
        val: scans to validate on. Without them, patches of `data` are held out.
        init: a model to fine-tune, on the same classes or on others.
        resume: go on from the checkpoint that an interrupted run left beside `out`.
        overwrite: replace the model and its curves if they exist.
        voxel: the voxel size in metres. By default it comes from the data.
        fields: any of intensity, returns and colour. By default, those that most scans have.
        batch: crops in a step.
        sampling, pooling, upsampling: RandLA-Net's options.
        label_field, columns, units, up, crs: as for `read` and `SegmentModel.segment`.
        cache: the folder for prepared scans; by default `.pointwright-cache` beside `out`.
        credit: a line on the data's source, which the model file keeps.
        test: a folder, or a name such as "Area_5" that some scans of `data` have in their path.
            They take no part in training or validation, and the finished model is scored on them.
        topic: a recording's cloud topic, if it has several.
        device: as for `load_model`.
    """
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
        resume=resume,
        overwrite=overwrite,
        device=device,
    )
    listed = None if classes is None else read_classes(Path(classes))
    source = None if init is None else ModelSource.open(init, "segment")
    base = None if source is None else cast("SegmentSpec", source.spec)
    reading = ScanReading(
        out,
        cache,
        label_field,
        units,
        columns,
        topic,
        up=up,
        crs=crs,
        classes=listed,
        base=base and base.model_copy(update={"voxel": options.voxel or base.voxel}),
    )
    found = TrainingScans(data, val, test, reading, classes)
    run = TrainingRun.checked(
        out, [*found.files, classes, source.path if source else None], options
    )

    from pointwright.segment.training.start import starting_network
    from pointwright.segment.training.task import SegmentTrainingTask

    interrupted = run.interrupted()
    # An id that is a class of the interrupted run keeps that meaning.
    resumed_ids = [] if listed else interrupted.get("classes", {}).get("ids", [])
    scans = found.prepare([label for ids in resumed_ids for label in ids])
    spec = choose_spec(scans.training, listed or found.own_classes(), options, base)
    task = SegmentTrainingTask(*scans.split(spec), spec, options.chosen_recipe())
    notices = found.log_notices(scans)
    _announce(task.points, spec)

    identity = {"data": scans.stamp, "recipe": recipe, "batch": options.batch}
    identity |= spec.model_dump(mode="json", include=_RESUMED_SETTINGS)
    identity |= reading.identity(interrupted)
    if not interrupted or "scans to validate on" in interrupted:
        identity["scans to validate on"] = len(scans.held)
    start = None if source is None or base is None else (base, source.weights)
    state = run.train(starting_network(spec, seed, start), task, identity)
    profile = summarise_profiles([scan.facts.profile for scan in scans.training])
    record = {"recipe": recipe, "init": source and source.name, "credit": credit}
    run.finish(state, task, spec, **record, **{PROFILE_KEY: profile})

    history, seconds, scores, failed = state.history, run.seconds, None, scans.failed
    if test is not None and get_rank() == 0:
        model = segment_model(run.model, device)
        scoring = Scoring(model, None, label_field, columns, found.coordinates)
        tested = scoring.evaluate(found.tested, test)
        scores, failed = tested.scores.as_dict(), failed | tested.failed
    if missed := task.missed_classes(history.best.score):
        log.warning("In validation it never finds these classes: %s.", ", ".join(missed))
    facts = {scan.source: scan.facts for scan in scans.training + scans.held}
    return SegmentTrainingResult(
        model=run.model,
        curves=run.curves,
        validation_miou=history.best.score,
        epochs=history.epochs,
        steps=history.steps,
        seconds=seconds,
        points_per_second=history.rate(history.points),
        voxels_per_second=history.rate(history.voxels),
        failed=failed,
        test=scores,
        unlabelled=scans.unlabelled,
        left_out=found.left_out,
        unused_points=scans.unused_points,
        metres_assumed=[path for path, one in facts.items() if one.metres_assumed],
        predicted=[path for path, one in facts.items() if one.is_prediction],
        notices=notices,
    )


def _announce(points: int, spec: SegmentSpec) -> None:
    fields = ", ".join(["position", *(item.name for item in spec.inputs)])
    log.info(
        f"Training {spec.network.network} on {points:,} points: "
        f"{len(spec.classes)} classes, voxels of {spec.voxel:g} m, from {fields}."
    )

"""Training a model on labelled scans."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pointwright.api.evaluate import Scoring
from pointwright.api.models import segment_model
from pointwright.api.runs import Run
from pointwright.api.training_scans import ScanReading, TrainingScans
from pointwright.io.formats import Columns, StrPath
from pointwright.learn.model_file import locate
from pointwright.segment.classes import read_classes
from pointwright.segment.spec import Spec, read_spec
from pointwright.segment.training.options import Options
from pointwright.segment.training.plan import plan_model
from pointwright.threads import team_rank

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class Training:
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
    init: StrPath | None = None,
    resume: bool = False,
    seed: int = 0,
    voxel: float | None = None,
    fields: Sequence[str] | None = None,
    batch: int | None = None,
    sampling: str | None = None,
    pooling: str | None = None,
    upsampling: str | None = None,
    label_field: str | None = None,
    units: str | None = None,
    cache: StrPath | None = None,
    credit: str | None = None,
    test: StrPath | None = None,
    columns: Columns = None,
    topic: str | None = None,
    device: str = "auto",
) -> Training:
    """Train on a labelled scan, a folder of them or a recording, and write the best model to `out`.

    Args:
        classes: a YAML file of `name: [ids]`. Without it, each id found is a class.
        network: swift (the default), randla, randla-compact or nfe.
        recipe: default, aerial, longwall, indoor or supports.
        minutes: the time that this call may take, preparation included.
        epochs: passes over the data. With `minutes` too, whichever ends first.
        val: scans to validate on. Without them, patches of `data` are held out.
        init: a model to fine-tune, on the same classes or on others.
        resume: go on from the checkpoint that an interrupted run left beside `out`.
        voxel: the voxel size in metres. By default it comes from the data.
        fields: any of intensity, returns and colour. By default, those that most scans have.
        batch: crops in a step.
        sampling, pooling, upsampling: RandLA-Net's options.
        label_field, columns, units: as for `read` and `SegmentModel.segment`.
        cache: the folder for prepared scans; by default `.pointwright-cache` beside `out`.
        credit: a line on the data's source, which the model file keeps.
        test: a folder, or a name such as "Area_5" that some scans of `data` have in their path.
            They take no part in training or validation, and the finished model is scored on them.
        topic: a recording's cloud topic, if it has several.
        device: as for `load_model`.
    """
    options = Options.checked(
        network=network, recipe=recipe, minutes=minutes, epochs=epochs, seed=seed, voxel=voxel,
        fields=fields, batch=batch, sampling=sampling, pooling=pooling, upsampling=upsampling,
        resume=resume, device=device,
    )  # fmt: skip
    listed = None if classes is None else read_classes(Path(classes))
    base = None if init is None else read_spec(locate(init))
    reading = ScanReading(out, cache, label_field, units, columns, topic)
    found = TrainingScans(data, val, test, reading)
    run = Run.checked(out, [*found.files, classes, init and locate(init)], options)

    from pointwright.segment.training.start import starting_network
    from pointwright.segment.training.task import SegmentTask

    scans = found.prepare()
    spec = plan_model(scans.training, listed or found.own_classes(), options, base and base[0])
    task = SegmentTask(*scans.split(spec), spec, options.chosen_recipe())
    _announce(task.points, spec)

    identity = {"data": scans.stamp, "recipe": recipe, "batch": options.batch}
    identity |= spec.model_dump(mode="json", exclude={"training"})
    state = run.train(starting_network(spec, seed, base), task, identity)
    run.finish(state, task, spec, recipe=recipe, init=init and Path(init).name, credit=credit)

    history, seconds, scores, failed = state.history, run.seconds, None, scans.failed
    if test is not None and team_rank() == 0:
        scoring = Scoring(segment_model(run.model, device), None, label_field, columns, units)
        tested = scoring.evaluate(found.tested, test)
        scores, failed = tested.scores.as_dict(), failed | tested.failed
    if missed := task.missed_classes(history.best.score):
        log.warning("In validation it never finds these classes: %s.", ", ".join(missed))
    return Training(
        run.model, run.curves, history.best.score, history.epochs, history.steps, seconds,
        history.rate(history.points), history.rate(history.voxels), failed, scores,
    )  # fmt: skip


def _announce(points: int, spec: Spec) -> None:
    fields = ", ".join(["position", *(item.name for item in spec.inputs)])
    log.info(
        f"Training {spec.network.network} on {points:,} points: "
        f"{len(spec.classes)} classes, voxels of {spec.voxel:g} m, from {fields}."
    )

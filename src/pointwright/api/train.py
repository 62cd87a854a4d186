"""Training a model on labelled scans."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pointwright.api.each import each_scan
from pointwright.api.runs import CACHE_NAME, Run
from pointwright.errors import DataError, UsageError
from pointwright.extras import require
from pointwright.io import find_scans
from pointwright.io.formats import StrPath
from pointwright.learn.history import Budget
from pointwright.learn.model_file import locate
from pointwright.segment.classes import read_classes
from pointwright.segment.spec import Spec, read_spec
from pointwright.segment.training.options import Options
from pointwright.segment.training.plan import labelled_scans, plan_model
from pointwright.segment.training.recipes import DEFAULT_MINUTES, RECIPES
from pointwright.segment.training.split import cut_validation
from pointwright.segment.training.store import PreparedScan, prepare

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
) -> Training:
    """Train on a labelled scan or a folder of them, and write the best model to `out`.

    Args:
        classes: a YAML file of `name: [ids]`. Without it, each id found is a class.
        network: swift (the default), randla or randla-compact.
        recipe: default, aerial, indoor or supports.
        minutes: the time that this call may take, preparation included.
        epochs: passes over the data. With `minutes` too, whichever ends first.
        val: scans to validate on. Without them, patches of `data` are held out.
        init: a model to fine-tune, on the same classes or on others.
        resume: go on from the checkpoint that an interrupted run left beside `out`.
        voxel: the voxel size in metres. By default it comes from the data.
        fields: any of intensity, returns and colour. By default, those that most scans have.
        batch: crops in a step.
        sampling, pooling, upsampling: RandLA-Net's options.
        label_field, units: as for `read` and `SegmentModel.segment`.
        cache: the folder for prepared scans; by default `.pointwright-cache` beside `out`.
        credit: a line on the data's source, which the model file keeps.
    """
    started = time.monotonic()
    options = Options.checked(
        network=network, recipe=recipe, minutes=minutes, epochs=epochs, seed=seed, voxel=voxel,
        fields=fields, batch=batch, sampling=sampling, pooling=pooling, upsampling=upsampling,
    )  # fmt: skip
    require("torch")
    named = None if classes is None else read_classes(Path(classes))
    base = None if init is None else read_spec(locate(init))
    sources, held = _sources(data, val)
    inputs = [*sources, *held, *filter(None, [classes, init and locate(init)])]
    run = Run.checked(Path(out), inputs, resume)

    folder = Path(cache or run.model.parent / CACHE_NAME)
    prepared, _, failed = each_scan(
        "Preparing", sources + held, lambda scan: prepare(scan, folder, label_field, units)
    )
    scans = _usable(prepared, sources, data)
    spec = plan_model(scans, named, options, base and base[0])
    training = labelled_scans(scans, spec)
    if val is None:
        training, validation = cut_validation(training)
    else:
        validation = labelled_scans(_usable(prepared, held, val), spec)
    _announce(scans, spec)

    from pointwright.learn.checkpoint import RunState
    from pointwright.segment.training.start import starting_network
    from pointwright.segment.training.task import SegmentTask

    chosen = replace(RECIPES[recipe], batch=batch or RECIPES[recipe].batch)
    task = SegmentTask(training, validation, spec, chosen)
    identity = _identity(list(prepared.values()), spec, options)
    state = RunState(starting_network(spec, seed, base), chosen.optimisation, identity)
    if minutes is None and epochs is None:
        epochs, minutes = chosen.epochs, None if chosen.epochs else DEFAULT_MINUTES
    budget = Budget(epochs, minutes and 60 * minutes, started)
    run.train(state, task, chosen.optimisation, budget, seed)

    history = state.history
    record = {
        **options.model_dump(include={"recipe", "seed", "minutes"}),
        "scans": len(scans),
        "points": sum(map(len, scans)),
        "validation_miou": round(history.best.score, 2),
        "init": init and Path(init).name,
        "credit": credit,
    }
    run.finish(state, task, spec.model_dump(), record)
    rates = (count / (history.step_seconds or 1) for count in (history.points, history.voxels))
    return Training(
        run.model, run.curves, history.best.score, history.rounds[-1].epoch, history.steps,
        time.monotonic() - started, next(rates), next(rates), failed,
    )  # fmt: skip


def _sources(data: StrPath, val: StrPath | None) -> tuple[list[Path], list[Path]]:
    """The scans to train and to validate on. Validation scans inside `data` are not trained on."""
    held = [] if val is None else find_scans(val)
    excluded = {scan.resolve() for scan in held}
    sources = [scan for scan in find_scans(data) if scan.resolve() not in excluded]
    if not sources:
        raise UsageError("--val takes every scan, and leaves none to train on")
    return sources, held


def _usable(
    prepared: dict[Path, PreparedScan], wanted: Sequence[Path], place: StrPath
) -> list[PreparedScan]:
    scans = [prepared[path] for path in wanted if path in prepared]
    if not scans:
        raise DataError(f"{place} holds no labelled scan")
    return scans


def _announce(scans: Sequence[PreparedScan], spec: Spec) -> None:
    fields = ", ".join(["position", *(item.name for item in spec.inputs)])
    log.info(
        f"Training {spec.network.network} on {sum(map(len, scans)):,} points: "
        f"{len(spec.classes)} classes, voxels of {spec.voxel:g} m, from {fields}."
    )


def _identity(scans: Sequence[PreparedScan], spec: Spec, options: Options) -> dict[str, Any]:
    """What a resumed run must share with the one that was interrupted. Its length may differ."""
    stamps = hashlib.sha256("".join(scan.stamp for scan in scans).encode()).hexdigest()
    chosen = options.model_dump(include={"recipe", "seed", "batch"})
    return {"data": stamps, **chosen, **spec.model_dump(mode="json", exclude={"training"})}

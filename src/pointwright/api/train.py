"""Training a model on labelled scans."""

import hashlib
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pointwright.api.each import each_scan
from pointwright.api.evaluate import Scoring
from pointwright.api.models import segment_model
from pointwright.api.runs import CACHE_NAME, Run
from pointwright.errors import DataError, UsageError
from pointwright.extras import require
from pointwright.io import find_scans, s3dis
from pointwright.io.formats import Columns, StrPath
from pointwright.io.paths import named
from pointwright.learn.history import Budget
from pointwright.learn.model_file import locate
from pointwright.segment.classes import Classes, read_classes
from pointwright.segment.spec import Spec, read_spec
from pointwright.segment.training.options import Options
from pointwright.segment.training.plan import labelled_scans, plan_model
from pointwright.segment.training.recipes import DEFAULT_MINUTES, RECIPES
from pointwright.segment.training.split import cut_validation
from pointwright.segment.training.store import PreparedScan, prepare
from pointwright.sensor.sources.kinds import is_recording
from pointwright.threads import team_rank, team_size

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
    started = time.monotonic()
    options = Options.checked(
        network=network, recipe=recipe, minutes=minutes, epochs=epochs, seed=seed, voxel=voxel,
        fields=fields, batch=batch, sampling=sampling, pooling=pooling, upsampling=upsampling,
    )  # fmt: skip
    require("torch")
    from pointwright.learn.devices import pick_device

    place = pick_device(device)
    listed = None if classes is None else read_classes(Path(classes))
    base = None if init is None else read_spec(locate(init))
    folder = Path(cache or Path(out).parent / CACHE_NAME)
    sources, held, tested = _sources(data, val, test, lambda path: _find(path, folder, topic))
    inputs = [data, *sources, *held, *tested, *filter(None, [classes, init and locate(init)])]
    run = Run.checked(Path(out), inputs, resume)

    prepared, failed = _prepared(
        sources + held, lambda scan: prepare(scan, folder, label_field, units, columns)
    )
    scans = _usable(prepared, sources, data)
    spec = plan_model(scans, listed or _s3dis_classes(sources), options, base and base[0])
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
    state = RunState(starting_network(spec, seed, base).to(place), chosen.optimisation, identity)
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
    seconds, scores = time.monotonic() - started, None
    if test is not None and team_rank() == 0:
        scoring = Scoring(segment_model(run.model, device), None, label_field, columns, units)
        found = scoring.evaluate(tested, test)
        scores, failed = found.scores.as_dict(), failed | found.failed
    rates = (count / (history.step_seconds or 1) for count in (history.points, history.voxels))
    return Training(
        run.model, run.curves, history.best.score, history.rounds[-1].epoch, history.steps,
        seconds, next(rates), next(rates), failed, scores,
    )  # fmt: skip


def _find(path: StrPath, cache: Path, topic: str | None) -> list[Path]:
    if not is_recording(path):
        return find_scans(path)
    from pointwright.api.recordings import sweep_files
    from pointwright.learn.team import Team

    Team().first(lambda: len(sweep_files(path, cache, topic)))  # The others find them written.
    return sweep_files(path, cache, topic)


def _sources(
    data: StrPath, val: StrPath | None, test: StrPath | None, find: Callable[[StrPath], list[Path]]
) -> tuple[list[Path], list[Path], list[Path]]:
    """The scans to train, to validate and to test on. None is in two of them."""

    def without(scans: list[Path], others: list[Path]) -> list[Path]:
        excluded = {scan.resolve() for scan in others}
        return [scan for scan in scans if scan.resolve() not in excluded]

    found, tested = find(data), []
    if test is not None:
        tested = find(test) if Path(test).exists() else named(found, str(test), Path(data))
    held = [] if val is None else without(find(val), tested)
    if val is not None and not held:
        raise UsageError("--test takes every scan of --val, and leaves none to validate on")
    if not (sources := without(found, held + tested)):
        option = "--val" if without(found, tested) else "--test"
        raise UsageError(f"{option} takes every scan, and leaves none to train on")
    return sources, held, tested


def _prepared(
    scans: list[Path], work: Callable[[Path], PreparedScan]
) -> tuple[dict[Path, PreparedScan], dict[Path, str]]:
    # Under torchrun each process starts elsewhere, and finds the others' scans in the cache.
    start = len(scans) * team_rank() // team_size()
    done, _, failed = each_scan("Preparing", scans[start:] + scans[:start], work)
    return {scan: done[scan] for scan in scans if scan in done}, failed


def _s3dis_classes(scans: Sequence[Path]) -> Classes | None:
    """The data set's own, if all the scans are its rooms, which alone are folders."""
    if not all(scan.is_dir() for scan in scans):
        return None
    return Classes(names=s3dis.CLASSES, ids=tuple((i,) for i in range(len(s3dis.CLASSES))))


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

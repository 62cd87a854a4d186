"""The commands `train segment`, `train complete` and `prune`."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pointwright as pw
from pointwright.cli.export import print_comparison
from pointwright.cli.options import (
    Columns,
    Credit,
    Crs,
    Device,
    Epochs,
    Init,
    Json,
    LabelField,
    Minutes,
    ModelOut,
    Overwrite,
    OwnIds,
    Resume,
    Seed,
    Topic,
    Units,
    Up,
    Val,
    argument,
    option,
)
from pointwright.cli.output import print_json, print_remarks
from pointwright.runtime.threads import get_rank

if TYPE_CHECKING:
    from pointwright.api.train import CompleteTrainingResult, PruneResult, SegmentTrainingResult

Cache = Annotated[
    Path | None,
    option("DIR", "For prepared scans. Default: .pointwright-cache beside the model.", "--cache"),
]


def segment(
    data: Annotated[
        Path, argument("DATA", "A labelled scan, a folder of them, a bag, or the marks of `teach`.")
    ],
    out: ModelOut,
    classes: Annotated[
        Path | None, option("FILE", "YAML lines of `name: [ids]`. Default: a class for each id.")
    ] = None,
    network: Annotated[
        str | None, option("NAME", "swift (default), randla, randla-compact or nfe.")
    ] = None,
    recipe: Annotated[
        str, option("NAME", "default, aerial, street, longwall, indoor or supports.")
    ] = "default",
    minutes: Minutes = None,
    epochs: Epochs = None,
    val: Val = None,
    test: Annotated[
        str | None,
        option(
            "NAME", "Scans to hold out and score at the end: a folder, or a name such as Area_5."
        ),
    ] = None,
    init: Annotated[
        str | None,
        option("MODEL", "A model to fine-tune, or none. Default: a shipped one that suits DATA."),
    ] = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    voxel: Annotated[float | None, option("METRES", "Voxel size. Default: from the data.")] = None,
    fields: Annotated[
        str | None,
        option("LIST", "Any of intensity,returns,colour; or none. Default: what most scans have."),
    ] = None,
    batch: Annotated[int | None, option("N", "Crops in a step. Default: the recipe's.")] = None,
    sampling: Annotated[str | None, option("HOW", "randla: random, sparse or normals.")] = None,
    pooling: Annotated[str | None, option("HOW", "randla: attentive or max.")] = None,
    upsampling: Annotated[str | None, option("HOW", "randla: nearest or three.")] = None,
    cache: Cache = None,
    credit: Credit = None,
    label_field: LabelField = None,
    units: Units = None,
    up: Up = None,
    crs: Crs = None,
    columns: Columns = None,
    topic: Topic = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright train segment scans/ --classes classes.yaml --out mine.safetensors

    Trains a model that labels points, and keeps the weights that score best on validation data.
    """
    done = pw.train_segment(
        data,
        out,
        classes=classes,
        network=network,
        recipe=recipe,
        minutes=minutes,
        epochs=epochs,
        val=val,
        init=init,
        resume=resume,
        seed=seed,
        voxel=voxel,
        fields=fields,
        batch=batch,
        overwrite=overwrite,
        up=up,
        crs=crs,
        sampling=sampling,
        pooling=pooling,
        upsampling=upsampling,
        label_field=label_field,
        units=units,
        cache=cache,
        credit=credit,
        test=test,
        columns=columns,
        topic=topic,
        device=device,
    )

    def print_details() -> None:
        print_remarks("Not trained on", done.unused_points, done.metres_assumed)
        if done.test:
            scores = (f"{name} {done.test[name.lower()]:.1f}" for name in ("mIoU", "OA", "mAcc"))
            print(f"On {test}: {', '.join(scores)}")

    miou = done.validation_miou
    outcome = "no validation score" if math.isnan(miou) else f"validation mIoU {miou:.1f}"
    _report_run(done, as_json, outcome, print_details)


def complete(
    data: Annotated[
        Path,
        argument(
            "DATA", "A folder of meshes, one with partial and complete, or the PCN benchmark."
        ),
    ],
    out: ModelOut,
    network: Annotated[str | None, option("NAME", "anchor (default) or pcn.")] = None,
    minutes: Minutes = None,
    epochs: Epochs = None,
    val: Val = None,
    init: Init = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    batch: Annotated[int, option("N", "Views in a step.")] = 8,
    pooling: Annotated[str | None, option("HOW", "anchor: attention (default) or max.")] = None,
    without: Annotated[
        str, option("LIST", "anchor: leave out any of box,refinement,free_space,intensity,frames.")
    ] = "",
    credit: Credit = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright train complete meshes/ --init objects --out mine.safetensors

    Trains a model that completes shapes. Meshes are scanned anew for each step, with noise,
    dropouts, ghosts and occluders.
    """
    done = pw.train_complete(
        data,
        out,
        network=network,
        minutes=minutes,
        epochs=epochs,
        val=val,
        init=init,
        resume=resume,
        overwrite=overwrite,
        seed=seed,
        batch=batch,
        pooling=pooling,
        without=without.replace(",", " ").split(),
        credit=credit,
        device=device,
    )
    _report_run(done, as_json, f"validation F-score {done.validation_f_score:.3f}")


def prune(
    model: Annotated[str, argument("MODEL", "A model file, or a shipped model's name.")],
    data: Annotated[
        Path, option("DATA", "What `train` takes for this task: labelled scans, meshes or pairs.")
    ],
    out: ModelOut,
    keep: Annotated[float, option("SHARE", "The most that stays of the file's size.")] = 0.5,
    speedup: Annotated[
        float | None,
        option(
            "TIMES",
            "Also cut until it is about this much faster. Default: 1.5 for shapes, else 1.",
        ),
    ] = None,
    minutes: Annotated[
        float | None, option("MINUTES", "Time for the run. Default: a fixed number of steps.")
    ] = None,
    epochs: Epochs = None,
    val: Val = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    classes: OwnIds = None,
    label_field: LabelField = None,
    units: Units = None,
    up: Up = None,
    crs: Crs = None,
    columns: Columns = None,
    topic: Topic = None,
    cache: Cache = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright prune aerial --data scans/ --out small.safetensors

    Removes the channels that matter least, and fine-tunes what is left with the original as its
    teacher. Prints size, speed and score, before and after.
    """
    done = pw.prune(
        model,
        data,
        out,
        keep=keep,
        speedup=speedup,
        minutes=minutes,
        epochs=epochs,
        val=val,
        resume=resume,
        seed=seed,
        classes=classes,
        label_field=label_field,
        units=units,
        up=up,
        crs=crs,
        columns=columns,
        topic=topic,
        cache=cache,
        device=device,
        overwrite=overwrite,
    )

    def print_details() -> None:
        print_comparison(done)
        print_remarks("Not trained on", done.unused_points, done.metres_assumed)
        place = val or f"a held-out part of {data}"
        print(
            f"Scored on {place}, which also chose the weights. If the original was trained on it, "
            "compare both on new data with `evaluate`.",
            file=sys.stderr,
        )

    share = done.after.file_bytes / done.before.file_bytes
    _report_run(done, as_json, f"{share:.0%} of the size", print_details)


def _report_run(
    done: "SegmentTrainingResult | CompleteTrainingResult | PruneResult",
    as_json: bool,
    outcome: str,
    print_details: Callable[[], None] = lambda: None,
) -> None:
    """Print the result, and exit with status 1 if a file could not be used."""
    if get_rank() > 0:
        return
    if as_json:
        print_json(done)
    else:
        length = f"{done.epochs:.1f} epochs in {done.seconds:.0f} s"
        print(f"Wrote {done.model} and {done.curves}: {outcome} after {length}")
        print_details()
    raise typer.Exit(1 if done.failed else 0)

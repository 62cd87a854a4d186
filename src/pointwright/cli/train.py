from pathlib import Path
from typing import Annotated, Any

import typer

import pointwright as pw
from pointwright.cli.file_options import Columns
from pointwright.cli.options import Device, Json, LabelField, LabelledData, Units
from pointwright.cli.output import print_json
from pointwright.cli.recording_options import Topic
from pointwright.threads import team_rank


def _option(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text)


def segment(
    data: LabelledData,
    out: Annotated[Path, _option("M", "The model file to write, such as mine.safetensors.")],
    classes: Annotated[
        Path | None, _option("FILE", "YAML lines of `name: [ids]`. Default: a class for each id.")
    ] = None,
    network: Annotated[
        str | None, _option("N", "swift (default), randla, randla-compact or nfe.")
    ] = None,
    recipe: Annotated[
        str, _option("R", "default, aerial, longwall, indoor or supports.")
    ] = "default",
    minutes: Annotated[
        float | None, _option("T", "Time for everything. Default: 5, or the recipe's epochs.")
    ] = None,
    epochs: Annotated[
        int | None, _option("E", "Passes over the data; repeats from its seed.")
    ] = None,
    val: Annotated[
        Path | None, _option("DIR", "Scans to validate on. Default: patches cut from DATA.")
    ] = None,
    test: Annotated[
        str | None,
        _option(
            "NAME", "Scans to hold out and score at the end: a folder, or a name such as Area_5."
        ),
    ] = None,
    init: Annotated[str | None, _option("M", "A model to fine-tune, on any classes.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with an interrupted run.")
    ] = False,
    seed: Annotated[int, _option("S", "Seeds the weights, crops and augmentation.")] = 0,
    voxel: Annotated[float | None, _option("METRES", "Voxel size. Default: from the data.")] = None,
    fields: Annotated[
        str | None,
        _option("LIST", "Any of intensity,returns,colour; or none. Default: what most scans have."),
    ] = None,
    batch: Annotated[int | None, _option("N", "Crops in a step. Default: the recipe's.")] = None,
    sampling: Annotated[str | None, _option("HOW", "randla: random, sparse or normals.")] = None,
    pooling: Annotated[str | None, _option("HOW", "randla: attentive or max.")] = None,
    upsampling: Annotated[str | None, _option("HOW", "randla: nearest or three.")] = None,
    cache: Annotated[
        Path | None, _option("DIR", "For prepared scans. Default: .pointwright-cache beside M.")
    ] = None,
    credit: Annotated[str | None, _option("TEXT", "The data's source, kept in the model.")] = None,
    label_field: LabelField = None,
    units: Units = None,
    columns: Columns = None,
    topic: Topic = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright train segment scans/ --classes classes.yaml --out mine.safetensors

    Trains a model that labels points, and keeps the weights that score best on validation data.
    """
    names = None if fields is None else fields.lower().replace("color", "colour").split(",")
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
        fields=names and [name.strip() for name in names if name != "none"],
        batch=batch,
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
    if team_rank() > 0:
        return
    if as_json:
        print_json(done)
    else:
        print(
            f"Wrote {done.model} and {done.curves}: validation mIoU {done.validation_miou:.1f} "
            f"after {done.epochs:.1f} epochs in {done.seconds:.0f} s"
        )
        if done.test:
            figures = (f"{name} {done.test[name.lower()]:.1f}" for name in ("mIoU", "OA", "mAcc"))
            print(f"On {test}: {', '.join(figures)}")
    raise typer.Exit(1 if done.failed else 0)

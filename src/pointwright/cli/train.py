from pathlib import Path
from typing import Annotated

import pointwright as pw
from pointwright.cli.file_options import Columns
from pointwright.cli.options import (
    Credit,
    Crs,
    Device,
    Epochs,
    Init,
    Json,
    LabelField,
    LabelledData,
    Minutes,
    ModelOut,
    Overwrite,
    Resume,
    Seed,
    Units,
    Up,
    Val,
    option,
)
from pointwright.cli.recording_options import Topic
from pointwright.cli.remarks import print_remarks
from pointwright.cli.runs import Cache, end_run


def segment(
    data: LabelledData,
    out: ModelOut,
    classes: Annotated[
        Path | None, option("FILE", "YAML lines of `name: [ids]`. Default: a class for each id.")
    ] = None,
    network: Annotated[
        str | None, option("NAME", "swift (default), randla, randla-compact or nfe.")
    ] = None,
    recipe: Annotated[
        str, option("NAME", "default, aerial, longwall, indoor or supports.")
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
    init: Init = None,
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
            figures = (f"{name} {done.test[name.lower()]:.1f}" for name in ("mIoU", "OA", "mAcc"))
            print(f"On {test}: {', '.join(figures)}")

    end_run(done, as_json, f"validation mIoU {done.validation_miou:.1f}", print_details)

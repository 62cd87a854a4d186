import sys
from pathlib import Path
from typing import Annotated

import pointwright as pw
from pointwright.cli.comparison import print_comparison
from pointwright.cli.file_options import Columns
from pointwright.cli.options import (
    Crs,
    Device,
    Epochs,
    Json,
    LabelField,
    ModelOut,
    Overwrite,
    OwnIds,
    Resume,
    Seed,
    Units,
    Up,
    Val,
    argument,
    option,
)
from pointwright.cli.recording_options import Topic
from pointwright.cli.remarks import print_remarks
from pointwright.cli.runs import Cache, end_run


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
        model, data, out, keep=keep, speedup=speedup, minutes=minutes, epochs=epochs, val=val,
        resume=resume, seed=seed, classes=classes, label_field=label_field, units=units,
        up=up, crs=crs, columns=columns, topic=topic, cache=cache, device=device,
        overwrite=overwrite,
    )  # fmt: skip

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
    end_run(done, as_json, f"{share:.0%} of the size", print_details)

from pathlib import Path
from typing import Annotated

import pointwright as pw
from pointwright.cli.options import (
    Credit,
    Device,
    Epochs,
    Init,
    Json,
    Minutes,
    ModelOut,
    Overwrite,
    Resume,
    Seed,
    Val,
    argument,
    option,
)
from pointwright.cli.runs import end_run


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
        str, option("LIST", "anchor: leave out any of box,refinement,intensity,frames.")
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
        data, out, network=network, minutes=minutes, epochs=epochs, val=val, init=init,
        resume=resume, overwrite=overwrite, seed=seed, batch=batch, pooling=pooling,
        without=without.replace(",", " ").split(), credit=credit, device=device,
    )  # fmt: skip
    end_run(done, as_json, f"validation F-score {done.validation_f_score:.3f}")

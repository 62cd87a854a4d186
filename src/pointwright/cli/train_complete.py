from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import pointwright as pw
from pointwright.cli.options import Device, Json
from pointwright.cli.output import print_json
from pointwright.threads import team_rank


def complete(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA",
            help="A folder of meshes, one with partial and complete, or the PCN benchmark.",
        ),
    ],
    out: Annotated[Path, Option(metavar="M", help="The model file, such as mine.safetensors.")],
    network: Annotated[str | None, Option(metavar="N", help="anchor (default) or pcn.")] = None,
    minutes: Annotated[
        float | None, Option(metavar="T", help="Time for everything. Default: 5.")
    ] = None,
    epochs: Annotated[
        int | None, Option(metavar="E", help="Passes over the data; repeats from its seed.")
    ] = None,
    val: Annotated[
        Path | None, Option(metavar="DIR", help="Shapes to validate on. Default: a tenth of DATA.")
    ] = None,
    init: Annotated[
        str | None, Option(metavar="M", help="A model to fine-tune, such as objects.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
    seed: Annotated[int, Option(metavar="S", help="Seeds the weights and the views.")] = 0,
    batch: Annotated[int, Option(metavar="N", help="Views in a step.")] = 8,
    pooling: Annotated[
        str | None, Option(metavar="HOW", help="anchor: attention (default) or max.")
    ] = None,
    without: Annotated[
        str,
        Option(metavar="LIST", help="anchor: leave out any of box,refinement,intensity,frames."),
    ] = "",
    credit: Annotated[
        str | None, Option(metavar="TEXT", help="The data's source, kept in the model.")
    ] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright train complete meshes/ --init objects --out mine.safetensors

    Trains a model that completes shapes. Meshes are scanned anew for each step, with noise,
    dropouts, ghosts and occluders.
    """
    done = pw.train_complete(
        data, out, network=network, minutes=minutes, epochs=epochs, val=val, init=init,
        resume=resume, seed=seed, batch=batch, pooling=pooling,
        without=without.replace(",", " ").split(), credit=credit, device=device,
    )  # fmt: skip
    if team_rank() > 0:
        return
    if as_json:
        print_json(done)
    else:
        print(
            f"Wrote {done.model} and {done.curves}: validation F-score "
            f"{done.validation_f_score:.3f} after {done.epochs:.1f} epochs in {done.seconds:.0f} s"
        )
    raise typer.Exit(1 if done.failed else 0)

from pathlib import Path
from typing import Annotated

import typer

import pointwright as pw
from pointwright.cli.options import Json
from pointwright.cli.output import print_json


def face(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    seed: Annotated[int, typer.Option(metavar="S", help="The same seed gives the same face.")] = 0,
    faces: Annotated[int, typer.Option(metavar="N", help="Several go in a folder each.")] = 1,
    bag: Annotated[
        bool, typer.Option("--bag", help="Also write the sensor's run as a ROS 2 bag, run.mcap.")
    ] = False,
    speed: Annotated[float, typer.Option(metavar="M/S", help="Of that run.")] = 0.5,
    supports: Annotated[
        int | None, typer.Option(metavar="N", help="Supports in a face, up to 2,000.")
    ] = None,
    legs: Annotated[int | None, typer.Option(metavar="N", help="2 or 4.")] = None,
    size: Annotated[
        str | None, typer.Option(metavar="LOW/HIGH", help="Heights in decimetres, such as 20/40.")
    ] = None,
    faults: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Some of straightness,spacing,pitch,lean; or none."),
    ] = None,
    stepped: Annotated[
        bool | None, typer.Option(help="Whether part of the line has advanced.")
    ] = None,
    dip: Annotated[
        float | None, typer.Option(metavar="DEG", help="The seam's rise along the face.")
    ] = None,
    cross_dip: Annotated[
        float | None, typer.Option(metavar="DEG", help="Its rise towards the coal.")
    ] = None,
    detail: Annotated[
        float | None, typer.Option(metavar="0..1", help="From bare plates to every fitting.")
    ] = None,
    mount: Annotated[
        str | None, typer.Option(metavar="HOW", help="upright, tilted or sideways.")
    ] = None,
    beams: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE", help="A layout such as os1-32, or an Ouster's metadata JSON."
        ),
    ] = None,
    dust: Annotated[
        float | None, typer.Option(metavar="0..1", help="From clear air to thick plumes.")
    ] = None,
    noise: Annotated[
        float | None, typer.Option(metavar="METRES", help="Standard deviation of a range.")
    ] = None,
    points: Annotated[
        int | None, typer.Option(metavar="N", help="Points for each support in face.laz.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Example: pointwright simulate face --out face --supports 20 --faults pitch,lean

    Writes a labelled scan (face.laz), one sweep (frame.ply), the maker's sheet (support.yaml),
    the true postures (truth.csv) and classes.yaml. Whatever you leave out is drawn from the seed.
    """
    done = pw.simulate_face(
        out,
        seed=seed,
        faces=faces,
        bag=bag,
        speed=speed,
        supports=supports,
        legs=legs,
        size=size,
        faults=faults,
        stepped=stepped,
        dip=dip,
        cross_dip=cross_dip,
        detail=detail,
        mount=mount,
        beams=beams,
        dust=dust,
        noise=noise,
        points=points,
    )
    if as_json:
        print_json(done)
        return
    for made in done:
        planted = ", ".join(f"{fault} at {number}" for number, fault in sorted(made.faults.items()))
        print(
            f"Wrote {made.folder}: {made.supports} supports {made.support}, "
            f"{made.points:,} points, faults: {planted or 'none'}"
        )

from pathlib import Path
from typing import Annotated, Any

import typer

import pointwright as pw
from pointwright.cli.options import Json
from pointwright.cli.output import print_json


def _drawn(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Drawn at random unless given")


def face(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    seed: Annotated[int, typer.Option(metavar="S", help="The same seed gives the same face.")] = 0,
    faces: Annotated[int, typer.Option(metavar="N", help="Several go in a folder each.")] = 1,
    bag: Annotated[
        bool, typer.Option("--bag", help="Also write the sensor's run as a ROS 2 bag, run.mcap.")
    ] = False,
    speed: Annotated[float, typer.Option(metavar="M/S", help="Of that run.")] = 0.5,
    supports: Annotated[int | None, _drawn("N", "Supports in a face, up to 2,000.")] = None,
    legs: Annotated[int | None, _drawn("N", "2 or 4.")] = None,
    size: Annotated[str | None, _drawn("LOW/HIGH", "Heights in decimetres, such as 20/40.")] = None,
    faults: Annotated[
        str | None,
        _drawn("LIST", "Any of straightness,spacing,pitch,lean, each once a fault; or none."),
    ] = None,
    stepped: Annotated[bool | None, _drawn("", "Whether part of the line has advanced.")] = None,
    dip: Annotated[float | None, _drawn("DEG", "The seam's rise along the face.")] = None,
    cross_dip: Annotated[float | None, _drawn("DEG", "Its rise towards the coal.")] = None,
    detail: Annotated[float | None, _drawn("0..1", "From bare plates to every fitting.")] = None,
    mount: Annotated[str | None, _drawn("HOW", "upright, tilted or sideways.")] = None,
    beams: Annotated[
        str | None, _drawn("NAME|FILE", "A layout such as os1-32, or an Ouster's metadata JSON.")
    ] = None,
    dust: Annotated[float | None, _drawn("0..1", "From clear air to thick plumes.")] = None,
    noise: Annotated[float | None, _drawn("METRES", "Standard deviation of a range.")] = None,
    points: Annotated[int | None, _drawn("N", "Points for each support in face.laz.")] = None,
    as_json: Json = False,
) -> None:
    """Example: pointwright simulate face --out face --supports 20 --faults pitch,lean

    Writes a labelled scan (face.laz), one sweep (frame.ply), the maker's sheet (support.yaml),
    the true postures (truth.csv) and classes.yaml.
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

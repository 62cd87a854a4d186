"""The `simulate face` command."""

from typing import Annotated

import typer

import pointwright as pw
from pointwright.cli.options import FolderOut, Json, Overwrite, Seed, flag, option
from pointwright.cli.output import print_json


def face(
    out: FolderOut,
    seed: Seed = 0,
    faces: Annotated[int, option("N", "Several go in a folder each.")] = 1,
    bag: Annotated[
        bool, flag("--bag", "Also write the sensor's run as a ROS 2 bag, run.mcap.")
    ] = False,
    speed: Annotated[float | None, option("M/S", "Of that run. Default: 0.5.")] = None,
    motion: Annotated[
        str | None,
        option("KIND", "Of that run: steady, or with stops and sway: rail, shearer or walker."),
    ] = None,
    no_poses: Annotated[
        bool, flag("--no-poses", "Write only the LiDAR and its IMU into the bag.")
    ] = False,
    supports: Annotated[int | None, option("N", "Supports in a face, up to 2,000.")] = None,
    legs: Annotated[int | None, option("N", "2 or 4.")] = None,
    size: Annotated[str | None, option("LOW/HIGH", "Heights in decimetres, such as 20/40.")] = None,
    faults: Annotated[
        str | None, option("LIST", "Some of straightness,spacing,pitch,lean; or none.")
    ] = None,
    situations: Annotated[
        str | None,
        option(
            "LIST",
            "Some of runs, advancing, lagging, ahead, lowered, skewed, missing, gate-ends, bow, "
            "pitched, flat-roof, doubled, drift, thin, no-floor, fixed; or mixed. Default: none.",
        ),
    ] = None,
    stepped: Annotated[
        bool | None, typer.Option(help="Whether part of the line has advanced.")
    ] = None,
    dip: Annotated[float | None, option("DEG", "The seam's rise along the face.")] = None,
    cross_dip: Annotated[float | None, option("DEG", "Its rise towards the coal.")] = None,
    detail: Annotated[float | None, option("0..1", "From bare plates to every fitting.")] = None,
    mount: Annotated[str | None, option("HOW", "upright, tilted or sideways.")] = None,
    beams: Annotated[
        str | None, option("NAME|FILE", "A layout such as os1-32, or an Ouster's metadata JSON.")
    ] = None,
    dust: Annotated[float | None, option("0..1", "From clear air to thick plumes.")] = None,
    noise: Annotated[float | None, option("METRES", "Standard deviation of a range.")] = None,
    points: Annotated[int | None, option("N", "Points for each support in face.laz.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Example: pointwright simulate face --out face --supports 20 --faults pitch,lean

    Writes a labelled scan (face.laz), one sweep (frame.ply), the maker's sheet (support.yaml),
    the true postures (truth.csv, truth.json) and classes.yaml. Whatever you leave out is drawn
    from the seed.
    """
    done = pw.simulate_face(
        out,
        seed=seed,
        faces=faces,
        bag=bag,
        speed=speed,
        motion=motion,
        poses=not no_poses,
        overwrite=overwrite,
        supports=supports,
        legs=legs,
        size=size,
        faults=faults,
        situations=situations,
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
        held = f"; situations: {', '.join(made.situations)}" if made.situations else ""
        print(
            f"Wrote {made.folder}: {made.supports} supports {made.support}, "
            f"{made.points:,} points, faults: {planted or 'none'}{held}"
        )

"""Simulated longwall faces, as files or sweep by sweep."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pointwright.errors import UsageError
from pointwright.extras import require_extra
from pointwright.io.formats import StrPath
from pointwright.runtime.guards import guard_pools
from pointwright.supports.simulation.files import SimulatedFace, write_faces
from pointwright.supports.simulation.options import (
    DEFAULT_SPEED,
    FaceOptions,
    TravelOptions,
    check_seed,
)
from pointwright.supports.simulation.run import SimulatedRun
from pointwright.supports.simulation.scanner import SimulatedSweep, make_scanner


@guard_pools
def simulate_face(
    out: StrPath,
    *,
    seed: int = 0,
    faces: int = 1,
    bag: bool = False,
    speed: float | None = None,
    motion: str | None = None,
    poses: bool = True,
    overwrite: bool = False,
    supports: int | None = None,
    legs: int | None = None,
    size: str | None = None,
    faults: str | Sequence[str] | None = None,
    situations: str | Sequence[str] | None = None,
    stepped: bool | None = None,
    dip: float | None = None,
    cross_dip: float | None = None,
    detail: float | None = None,
    mount: str | None = None,
    beams: StrPath | None = None,
    dust: float | None = None,
    noise: float | None = None,
    points: int | None = None,
) -> list[SimulatedFace]:
    """Write labelled scans of a longwall face, its support's sheet and the true postures.

    Each property of the face, from `supports` on, is drawn from the seed if it is left out.

    Args:
        faces: how many faces to write. Several get a folder each, and the seeds from `seed` on.
        bag: also write the sweeps of `simulate_sweeps` as a ROS 2 bag, with an IMU's samples.
        speed: the sensor's speed in that bag. The default is 0.5 metres a second.
        motion: "steady" (the default), or with uneven speed, stops and sway: "rail", "shearer",
            or "walker", who also turns back once.
        poses: False leaves the true poses out of the bag.
        overwrite: replace the files of an earlier simulation.
        supports: the number of supports in a face.
        legs: the number of legs of a support, 2 or 4.
        size: a support's least and greatest height in decimetres, such as "20/40".
        faults: the faults to plant: straightness, spacing, pitch or lean; or "none".
        situations: what a face in production shows; by default none. Of the supports: runs,
            advancing, lagging, ahead, lowered, skewed, missing, gate-ends, bow, pitched and
            flat-roof. Of face.laz: doubled, drift, thin, no-floor and fixed. "mixed" adds a
            random mix of them.
        stepped: whether some of the supports have advanced by a step.
        dip: the degrees by which the seam rises along the face, to the left.
        cross_dip: the degrees by which it rises towards the coal.
        detail: from 0, for bare plates and cylinders, to 1, for every rib, hose and fitting.
        mount: how the sensor is mounted: upright, tilted or sideways.
        beams: the name of a beam layout, such as "os1-32", or an Ouster metadata file.
        dust: from 0, for clear air, to 1.
        noise: the standard deviation of a range, in metres.
        points: the number of points for each support in face.laz.

    Returns:
        A description of each face that was written.
    """
    given = {"`speed=`": speed is not None, "`motion=`": motion, "`poses=False`": not poses}
    for name, is_given in given.items():
        if is_given and not bag:
            raise UsageError(f"{name} is for the run in a bag, so it needs `bag=True`")
    check_seed(seed)
    run = TravelOptions(DEFAULT_SPEED if speed is None else speed, motion or "steady", poses)
    options = FaceOptions(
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
    require_extra("meshes")
    return write_faces(
        Path(out), seed, faces, options, bag=run if bag else None, overwrite=overwrite
    )


def simulate_sweeps(
    *,
    seed: int = 0,
    speed: float = DEFAULT_SPEED,
    motion: str = "steady",
    supports: int | None = None,
    legs: int | None = None,
    size: str | None = None,
    faults: str | Sequence[str] | None = None,
    situations: str | Sequence[str] | None = None,
    stepped: bool | None = None,
    dip: float | None = None,
    cross_dip: float | None = None,
    detail: float | None = None,
    mount: str | None = None,
    beams: StrPath | None = None,
    dust: float | None = None,
    noise: float | None = None,
    points: int | None = None,
) -> Iterator[SimulatedSweep]:
    """Return the sweeps of a run along the face that `simulate_face` writes for these arguments.

    The sensor turns ten times a second, and moves at `speed` metres a second.
    """
    check_seed(seed)
    run = TravelOptions(speed, motion)
    options = FaceOptions(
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
    require_extra("meshes")
    scanner, rng = make_scanner(seed, options)
    return SimulatedRun(scanner, run.speed, run.motion, rng.spawn(1)[0]).iter_sweeps()

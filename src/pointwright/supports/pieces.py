"""Reading a face from one scan or recording, or from several pieces in one frame."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud, with_label_field
from pointwright.errors import DataError, UsageError
from pointwright.io.formats import StrPath
from pointwright.io.joining import drop_repeated_points, join_clouds
from pointwright.io.options import ReadOptions, refuse_unused
from pointwright.progress import track_progress
from pointwright.sensor.paths import is_recording
from pointwright.supports.piece_checks import check_places, count_covered_pieces
from pointwright.supports.sheet import Sheet
from pointwright.supports.table import TABLE_NAME

Piece = Path | PointCloud

SURVEY_FILES = {
    "table": TABLE_NAME,
    "labelled": "labelled.laz",
    "fitted": "fitted.ply",
    "report": "report.html",
}

_SAME_POINT_M = 0.001


class PieceSize(NamedTuple):
    """How many rows of a joined cloud come from one piece."""

    name: str
    rows: int


def list_pieces(
    scans: StrPath | PointCloud | Iterable[StrPath | PointCloud], reading: ReadOptions
) -> list[Piece]:
    """Return the files and clouds of a face, each once, with each folder's scans in its place.

    The files of surveys that lie in such a folder are no pieces.
    """
    given = [scans] if isinstance(scans, str | PathLike | PointCloud) else list(scans)
    found: dict[object, Piece] = {}
    for scan in given:
        if isinstance(scan, PointCloud):
            found.setdefault(id(scan), scan)
            continue
        paths = [Path(scan)]
        if paths[0].is_dir() and not is_recording(scan):
            paths = reading.find_scans(scan, companions=_list_survey_files(paths[0]))
        for path in paths:
            found.setdefault(path.resolve(), path)
    pieces = list(found.values())
    if not pieces:
        raise UsageError("there is no scan to measure")
    recordings = [piece for piece in pieces if isinstance(piece, Path) and is_recording(piece)]
    if recordings and len(pieces) > 1:
        raise UsageError(
            f"{recordings[0]} is a recording, and may have a frame of its own, so give it alone "
            "(a split bag as its folder); or make a map of it with `pointwright prepare` first"
        )
    if recordings or all(isinstance(piece, PointCloud) for piece in pieces):
        refuse_unused("is for a file with a table of points", columns=reading.columns)
    if not recordings:
        reading.refuse_recording_options()
    return pieces


def read_face(
    pieces: Sequence[Piece],
    reading: ReadOptions,
    sheet: Sheet,
    notices: list[str],
    *,
    use_labels: bool,
) -> tuple[PointCloud, list[PieceSize]]:
    """Return the pieces as one cloud, with their sizes if there are several, and add to `notices`.

    Raises:
        DataError: if their CRS, units or places differ, or one lacks labels that are to be used.
    """
    if len(pieces) == 1:
        return _read_piece(pieces[0], reading, notices), []
    clouds = [_read_piece(one, reading, notices) for one in track_progress("Reading", pieces)]
    for cloud in clouds if use_labels else ():
        if len(cloud) and not cloud.is_labelled:
            raise DataError(f"{cloud.name} has no labels, so leave out `use_labels=True`")
    stating = _find_shared_crs(clouds, reading, notices)
    metres = reading.coordinates.metres_per_unit(stating)
    check_places(clouds, metres, reading.coordinates, sheet)
    # Files round to a power of ten of their own unit.
    kept = drop_repeated_points(
        clouds, 10 ** np.round(np.log10(_SAME_POINT_M / metres.max()) - 0.1)
    )
    if not kept:
        return clouds[0], []
    joined, partial = join_clouds(kept) if len(kept) > 1 else (kept[0], [])
    joined = joined.with_arrays(joined.xyz, joined.fields)
    joined.crs = stating.crs
    if len(kept) > 1:
        joined.name = f"{kept[0].name} and {len(kept) - 1} more"
        notices.append(f"The face was joined from {len(kept)} pieces.")
        if covered := count_covered_pieces(kept):
            notices.append(
                f"Pieces that lie within another: {covered}. If they show different stretches of "
                "the face, each has its own origin: bring them into the same coordinates."
            )
    if repeated := sum(map(len, clouds)) - len(joined):
        notices.append(f"Points that were in more than one piece, and count once: {repeated:,}.")
    if partial:
        notices.append(
            f"Fields that not all pieces have: {len(partial)}. They are blank in the others."
        )
    return joined, [PieceSize(one.name, len(one)) for one in kept]


def _list_survey_files(folder: Path) -> list[Path]:
    """Return the files that `measure` has written in a folder or below it."""
    names = SURVEY_FILES.values()
    return [table.with_name(name) for table in folder.rglob(TABLE_NAME) for name in names]


def _read_piece(piece: Piece, reading: ReadOptions, notices: list[str]) -> PointCloud:
    """Return the cloud of a file, or a recording's joined sweeps."""
    if isinstance(piece, PointCloud):
        cloud = piece
    elif is_recording(piece):
        from pointwright.sensor.outputs import read_map  # Only recordings need its libraries.

        cloud = read_map(piece, reading, notices=notices)
    else:
        cloud = reading.read(piece)
    return with_label_field(cloud, reading.label_field)


def _find_shared_crs(
    clouds: list[PointCloud], reading: ReadOptions, notices: list[str]
) -> PointCloud:
    """Return a cloud that states the CRS of them all, if any does. Refuse two that differ."""
    stating = [cloud for cloud in clouds if cloud.crs]
    if reading.crs is not None or not stating:
        return next(iter(stating), clouds[0])
    from pointwright.io.crs import parse_crs  # pyproj is slow to load.

    first = parse_crs(str(stating[0].crs))
    for cloud in (cloud for cloud in stating if cloud.crs != stating[0].crs):
        crs = parse_crs(str(cloud.crs))
        if first is None or crs is None or not crs.equals(first, ignore_axis_order=True):
            names = " and ".join(
                "an unreadable one" if one is None else one.name for one in (first, crs)
            )
            raise DataError(
                f"{stating[0].name} and {cloud.name} differ in their CRS or units ({names}); "
                "reproject one, or give the true CRS of both as `crs=`"
            )
    if lacking := len(clouds) - len(stating):
        notices.append(f"Pieces without a CRS, which were taken to have the others': {lacking}.")
    return stating[0]

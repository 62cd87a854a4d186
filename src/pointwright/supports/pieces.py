"""Reading a face from one scan or recording, or from several pieces in one frame."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud, with_label_field
from pointwright.errors import DataError, UsageError
from pointwright.geometry.clusters import cluster_ids
from pointwright.geometry.sampling import random_subsample
from pointwright.io.formats import StrPath
from pointwright.io.joining import drop_repeated_points, join_clouds
from pointwright.io.options import ReadOptions, refuse_unused
from pointwright.progress import track_progress
from pointwright.sensor.paths import is_recording
from pointwright.supports.sheet import Sheet
from pointwright.supports.sheet_checks import check_scan_size
from pointwright.supports.table import TABLE_NAME
from pointwright.valid import find_usable_rows

Piece = Path | PointCloud

SURVEY_FILES = {
    "table": TABLE_NAME,
    "labelled": "labelled.laz",
    "fitted": "fitted.ply",
    "report": "report.html",
}

_SAME_POINT_M = 0.001
_SAMPLE_POINTS = 3000  # Of each piece, to tell its place.
_MIN_SAMPLE_POINTS = 100  # Fewer show no shape.
_EXTENT_PERCENTILES = (2, 98)
_LINK_M = 10  # Pieces that are nearer always belong together. Those 35 m apart never do.
# A piece shows the face's direction if it is this long, and this much longer than it is wide.
_MIN_LENGTH_M, _MIN_LENGTH_WIDTHS = 12, 2
_MAX_TURN_DEG = 15
_MAX_ASIDE_M = 6  # From the longest piece's line, beside what that turn explains.
_ONE_FRAME = "all pieces must be of one face, in the same coordinates and units"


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
) -> PointCloud:
    """Return the pieces as one cloud, and add to `notices`.

    Raises:
        DataError: if their CRS, units or places differ, or one lacks labels that are to be used.
    """
    if len(pieces) == 1:
        return _read_piece(pieces[0], reading, notices)
    clouds = [_read_piece(one, reading, notices) for one in track_progress("Reading", pieces)]
    for cloud in clouds if use_labels else ():
        if len(cloud) and not cloud.is_labelled:
            raise DataError(f"{cloud.name} has no labels, so leave out `use_labels=True`")
    stating = _find_shared_crs(clouds, reading, notices)
    metres = reading.coordinates.metres_per_unit(stating)
    _check_places(clouds, metres, reading, sheet)
    # Files round to a power of ten of their own unit.
    kept = drop_repeated_points(
        clouds, 10 ** np.round(np.log10(_SAME_POINT_M / metres.max()) - 0.1)
    )
    if not kept:
        return clouds[0]
    joined, partial = join_clouds(kept) if len(kept) > 1 else (kept[0], [])
    joined = joined.with_arrays(joined.xyz, joined.fields)
    joined.crs = stating.crs
    if len(kept) > 1:
        joined.name = f"{kept[0].name} and {len(kept) - 1} more"
        notices.append(f"The face was joined from {len(kept)} pieces.")
    if repeated := sum(map(len, clouds)) - len(joined):
        notices.append(f"Points that were in more than one piece, and count once: {repeated:,}.")
    if partial:
        notices.append(
            f"Fields that not all pieces have: {len(partial)}. They are blank in the others."
        )
    return joined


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


def _check_places(
    clouds: list[PointCloud], metres: np.ndarray, reading: ReadOptions, sheet: Sheet
) -> None:
    """Refuse pieces that are too large for a face, lie apart, or do not lie along one line."""
    names, samples = [], []
    for cloud in clouds:
        sample = random_subsample(cloud.xyz[find_usable_rows(cloud)], _SAMPLE_POINTS)
        if len(sample):
            names.append(cloud.name)
            samples.append(reading.coordinates.to_z_up(sample) * metres)
    if len(samples) < 2:
        return
    centres = np.array([np.median(sample, axis=0) for sample in samples])
    axes, extents = map(np.array, zip(*map(_measure_shape, samples), strict=True))
    is_large = extents[:, 0] > sheet.height_range_m[1]
    for index in np.flatnonzero(is_large) if not is_large.all() else ():
        try:
            check_scan_size(samples[index], np.ones(3), sheet)
        except DataError:
            raise DataError(
                f"{names[index]} is about {extents[index, 0]:,.0f} m high in the units of "
                f"{names[is_large.argmin()]}; {_ONE_FRAME}"
            ) from None
    if is_large.all():  # The check of the whole scan names the unit.
        return

    groups = cluster_ids(np.concatenate([centres, *samples]), _LINK_M)[: len(centres)]
    longest = extents[:, 2].argmax()
    offsets = centres - centres[longest]
    distances = np.linalg.norm(offsets, axis=1)
    if len(apart := np.flatnonzero(groups != groups[longest])):
        raise DataError(
            f"{names[apart[0]]} lies {distances[apart[0]]:,.0f} m from {names[longest]}, and no "
            f"piece joins them; {_ONE_FRAME}"
        )
    is_long = extents[:, 2] > np.maximum(_MIN_LENGTH_M, _MIN_LENGTH_WIDTHS * extents[:, 1])
    turn = np.radians(_MAX_TURN_DEG)
    is_turned = is_long & (abs(axes @ axes[longest]) < np.cos(turn))
    aside = np.linalg.norm(np.cross(offsets, axes[longest]), axis=1)
    is_off = is_turned | (aside > _MAX_ASIDE_M + np.sin(turn) * distances)
    if is_long[longest] and is_off.any():
        raise DataError(
            f"{names[is_off.argmax()]} does not lie in line with {names[longest]}; {_ONE_FRAME}"
        )


def _measure_shape(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the longest principal axis of (N, 3) points, and their three extents, rising."""
    if len(xyz) < _MIN_SAMPLE_POINTS:
        return np.zeros(3), np.zeros(3)
    offsets = xyz - np.median(xyz, axis=0)
    distances = np.linalg.norm(offsets, axis=1)
    offsets = offsets[distances <= np.percentile(distances, _EXTENT_PERCENTILES[1])]
    axes = np.linalg.eigh(np.cov(offsets.T)).eigenvectors
    return axes[:, 2], np.ptp(np.percentile(offsets @ axes, _EXTENT_PERCENTILES, axis=0), axis=0)

"""Checks that the pieces of a face are in the same coordinates and units."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.geometry.clusters import cluster_ids
from pointwright.geometry.sampling import random_subsample
from pointwright.geometry.transforms import normalise
from pointwright.io.units import Coordinates
from pointwright.supports.points import LEG, SHIELD
from pointwright.supports.sheet import Sheet
from pointwright.supports.sheet_checks import align_to_principal_axes, check_scan_size
from pointwright.valid import find_usable_rows

_SAMPLE_POINTS = 3000  # Of each piece, to tell its place.
_MIN_SAMPLE_POINTS = 100  # Fewer show no shape.
_EXTENT_PERCENTILES = (2, 98)
_LINK_M = 10  # Pieces that are nearer always belong together. Those 35 m apart never do.
# A piece shows the face's direction if it is this long, and this much longer than it is wide.
_MIN_LENGTH_M, _MIN_LENGTH_WIDTHS = 12, 2
_MAX_TURN_DEG = 15
_MAX_ASIDE_M = 6  # From the longest piece's line, beside what that turn explains.
_COVERED_SHARE = 0.8
_MAX_FACING_TURN_DEG = 35
_MIN_FACING_SPREAD_M = 1.0  # Of the legs' points. A sliver of one support may seem to face any way.
_MIN_FACING_AGREEMENT = 0.5  # The length of the mean of the unit vectors from shields to legs.
_ONE_FRAME = "all pieces must be of one face, in the same coordinates and units"


def check_places(
    clouds: list[PointCloud], metres: np.ndarray, coordinates: Coordinates, sheet: Sheet
) -> None:
    """Refuse pieces that are too large for a face, lie apart, or do not lie along one line."""
    names, samples = [], []
    for cloud in clouds:
        sample = _sample_points(cloud)
        if len(sample):
            names.append(cloud.name)
            samples.append(coordinates.to_z_up(sample) * metres)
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


def count_covered_pieces(clouds: list[PointCloud]) -> int:
    """Return how many pieces add next to nothing to the length of a longer one."""
    samples = [one for one in map(_sample_points, clouds) if len(one) >= _MIN_SAMPLE_POINTS]
    if len(samples) < 2:
        return 0
    axis = _measure_shape(np.concatenate(samples))[0]
    spans = sorted((np.percentile(one @ axis, _EXTENT_PERCENTILES) for one in samples), key=np.ptp)
    return sum(
        any(
            min(end, high) - max(start, low) > _COVERED_SHARE * (end - start)
            for low, high in spans[index + 1 :]
        )
        for index, (start, end) in enumerate(spans)
    )


def check_facing(
    xyz: np.ndarray, parts: np.ndarray, owners: np.ndarray, names: Sequence[str]
) -> None:
    """Refuse pieces whose supports face different ways, as they do if each has its own axes.

    `xyz` is (N, 3) with z up, and `owners` has each point's index in `names`.
    """
    facings = {}
    for index in range(len(names)):
        legs, shields = (
            random_subsample(xyz[(owners == index) & (parts == part)], _SAMPLE_POINTS)[:, :2]
            for part in (LEG, SHIELD)
        )
        if min(len(legs), len(shields)) >= _MIN_SAMPLE_POINTS:
            ahead = legs - shields[KDTree(shields).query(legs)[1]]
            facing = normalise(ahead[ahead.any(axis=1)]).sum(axis=0) / len(legs)
            is_long = np.linalg.norm(legs.std(axis=0)) > _MIN_FACING_SPREAD_M
            if is_long and np.linalg.norm(facing) > _MIN_FACING_AGREEMENT:
                facings[index] = normalise(facing)
    for first, second in combinations(facings, 2):
        turn = np.degrees(np.arccos(np.clip(facings[first] @ facings[second], -1, 1)))
        if turn > _MAX_FACING_TURN_DEG:
            raise DataError(
                f"the supports in {names[second]} are turned by about {round(turn, -1):.0f}° from "
                f"those in {names[first]}; {_ONE_FRAME}"
            )


def _sample_points(cloud: PointCloud) -> np.ndarray:
    return random_subsample(cloud.xyz[find_usable_rows(cloud)], _SAMPLE_POINTS)


def _measure_shape(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the longest principal axis of (N, 3) points, and their three extents, rising."""
    if len(xyz) < _MIN_SAMPLE_POINTS:
        return np.zeros(3), np.zeros(3)
    local, axes = align_to_principal_axes(xyz)
    return axes[:, 2], np.ptp(np.percentile(local, _EXTENT_PERCENTILES, axis=0), axis=0)

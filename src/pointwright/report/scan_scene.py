"""The scene of one scan, or of two side by side.

TODO merged: Which points `--hide` leaves out of a page or a picture.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError, UsageError
from pointwright.geometry.sampling import is_inside_box, sample_for_quantiles
from pointwright.io import units
from pointwright.report import framing
from pointwright.report.colourings import (
    COLOURINGS,
    choose_colouring,
    colour_by_legends,
    colour_by_values,
    get_seen_mask,
)
from pointwright.report.labels import ClassNames
from pointwright.report.sample import ScanSubsample, are_same_points
from pointwright.report.scene import Camera, Colouring, LegendEntry, Panel, Scene, SceneTransform
from pointwright.report.values import colour_by_height

_AZIMUTH_DEG, _ELEVATION_DEG = -60.0, 32.0
_MAX_COORDINATE_M = (
    1e30  # Metres. A damaged row may hold any number, and its square must be one too.
)


class ViewOptions(NamedTuple):
    colour: str | None
    hide: Sequence[str]
    look_from: Sequence[float] | None
    coordinates: units.Coordinates


@np.errstate(over="ignore")
def build_scan_scene(
    samples: Sequence[ScanSubsample],
    truths: Sequence[np.ndarray | None],
    naming: ClassNames,
    choices: ViewOptions,
) -> Scene:
    """`truths` has the true ids of each sample that has any."""
    legends = colour_by_legends([sample.cloud for sample in samples], truths, naming)
    notes = [_describe_counts(sample) for sample in samples]
    if choices.hide:  # First, so that not even the frame or a colour bar tells of hidden points.
        visible = find_visible(samples, legends, choices.hide)
        legends = [legend.take(np.concatenate(visible)) for legend in legends]
        samples = [sample.take(rows) for sample, rows in zip(samples, visible, strict=True)]
        notes = [
            f"{note} Hidden, and left out: {np.count_nonzero(~rows):,}."
            for note, rows in zip(notes, visible, strict=True)
        ]
    clouds, coordinates = [sample.cloud for sample in samples], choices.coordinates
    metres, remark = framing.estimate_metres_per_unit(
        max(clouds, key=lambda c: bool(c.crs)), coordinates
    )
    upright = [coordinates.to_z_up(cloud.xyz) for cloud in clouds]
    origin = framing.median_point(upright[0])
    local = [
        ((points - origin) * metres).clip(-_MAX_COORDINATE_M, _MAX_COORDINATE_M)
        for points in upright
    ]
    xyz, box = np.concatenate(local), _find_shared_box(local, samples)
    in_view = is_inside_box(xyz, box)

    heights = np.concatenate([points[:, 2] for points in upright])
    height = colour_by_height(heights, in_view, framing.name_unit(metres[2]))
    found = [*legends, *colour_by_values(clouds), height]
    found.sort(key=lambda one: list(COLOURINGS).index(one.key))

    title = " and ".join(map(_get_file_name, samples))
    if len(samples) > 1:
        notes = [f"First: {notes[0]}", f"Second: {notes[1]}"]
    notes += [remark] if remark else []
    if strays := int(np.count_nonzero(~in_view)):
        notes.append(f"Out of view, far from the rest: {strays:,}.")
    seen = found[0].codes == 0 if found[0].key == "seen" else None
    azimuth, elevation = choices.look_from or (_choose_azimuth(xyz, in_view, seen), _ELEVATION_DEG)
    return Scene(
        xyz,
        box,
        found,
        choose_colouring(found, choices.colour, title),
        _make_panels(samples),
        Camera(azimuth, elevation),
        title,
        notes,
        SceneTransform(origin, metres, coordinates.rotation),
    )


def _get_file_name(sample: ScanSubsample) -> str:
    return Path(sample.cloud.name).name


def _describe_counts(sample: ScanSubsample) -> str:
    shown, absent = len(sample.cloud), sample.total - sample.located
    text = f"{shown:,} point{'s' * (shown != 1)}."
    if shown < sample.located:
        text = f"Thinned at random to {shown:,} of {sample.located:,} points; shares are of those."
    return text + f" Left out, without a position: {absent:,}." * bool(absent)


def _find_shared_box(local: Sequence[np.ndarray], samples: Sequence[ScanSubsample]) -> np.ndarray:
    boxes = np.array([framing.box_without_strays(xyz) for xyz in local])
    gap = (boxes[:, 0].max(axis=0) - boxes[:, 1].min(axis=0)).max()
    if gap > 10 * np.ptp(boxes, axis=1).max():
        raise DataError(
            f"{' and '.join(sample.cloud.name for sample in samples)} lie {gap:,.0f} m apart; "
            "to share a camera they need the same coordinates"
        )
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def _make_panels(samples: Sequence[ScanSubsample]) -> list[Panel]:
    """A panel for each scan; or for a completed one, what was seen beside the whole."""
    owners = np.arange(len(samples)).repeat([len(sample.cloud) for sample in samples])
    if len(samples) > 1:
        names = [_get_file_name(sample) for sample in samples]
        if names[0] == names[1]:  # Their folders would tell them apart, but a page is sent on.
            names = [f"First: {names[0]}", f"Second: {names[1]}"]
        return [Panel(name, owners == index) for index, name in enumerate(names)]
    if (seen := get_seen_mask(samples[0].cloud)) is not None:
        return [Panel("Seen", seen), Panel("Completed", owners == 0)]
    return [Panel("", owners == 0)]


def _choose_azimuth(xyz: np.ndarray, in_view: np.ndarray, seen: np.ndarray | None) -> float:
    """From a side that shows what was filled in; else across a scan that is long and narrow."""
    if seen is not None and (~seen & in_view).any() and (seen & in_view).any():
        x, y, _ = xyz[~seen & in_view].mean(axis=0) - xyz[seen & in_view].mean(axis=0)
        return float(np.degrees(np.arctan2(y, x))) + 70
    plan = sample_for_quantiles(xyz[in_view])[:, :2]
    spreads, axes = np.linalg.eigh(np.cov(plan.T, bias=True))
    if spreads[1] <= 4 * spreads[0]:
        return _AZIMUTH_DEG
    return float(np.degrees(np.arctan2(axes[1, 0], axes[0, 0])) % 180 - 180 + 25)


_MAX_NAMES_LISTED = 30


def find_visible(
    samples: Sequence[ScanSubsample], legends: Sequence[Colouring], hide: Sequence[str]
) -> list[np.ndarray]:
    """Return, for each sample, whether each point stays.

    A point is left out if any legend has it under a hidden name, so a hidden class is gone
    whether it was predicted or true. `legends` cover the samples' points one after another.
    """
    names = _find_names(legends, hide)
    hidden = np.zeros(sum(len(sample.cloud) for sample in samples), bool)
    hides_class = False
    for legend in legends:
        matches = np.array([entry.name.casefold() in names for entry in legend.entries])
        hidden |= matches[legend.codes]
        hides_class |= legend.key in ("label", "truth") and bool(matches.any())
    visible = np.split(~hidden, np.cumsum([len(sample.cloud) for sample in samples])[:-1])
    if hides_class and len(samples) == 2:
        for own, other in ((0, 1), (1, 0)):
            if not samples[own].cloud.is_labelled and samples[other].cloud.is_labelled:
                visible[own] &= _follow_labelled(samples[own], samples[other], visible[other])
    for sample, rows in zip(samples, visible, strict=True):
        if not rows.any():
            raise DataError(f"--hide leaves no point of {sample.cloud.name} to draw")
    return visible


def _find_names(legends: Sequence[Colouring], hide: Sequence[str]) -> set[str]:
    """Return the names, in lower case, of the entries that `hide` gives by name or by id."""
    entries = [entry for legend in legends for entry in legend.entries]
    names = set()
    for word in hide:
        found = {
            entry.name.casefold() for entry in entries if word.casefold() in _list_aliases(entry)
        }
        if not found:
            listed = list(dict.fromkeys(entry.name for entry in entries))[:_MAX_NAMES_LISTED]
            raise UsageError(
                f"--hide {word} is in no legend; they list {', '.join(listed) or 'nothing'}"
            )
        names |= found
    return names


def _list_aliases(entry: LegendEntry) -> set[str]:
    return {entry.name.casefold(), *map(str, entry.ids)}


def _follow_labelled(
    unlabelled: ScanSubsample, labelled: ScanSubsample, visible: np.ndarray
) -> np.ndarray:
    """Return which points of an unlabelled copy of a scan are visible in the labelled one."""
    _, own, other = np.intersect1d(unlabelled.rows, labelled.rows, return_indices=True)
    if not (
        unlabelled.total == labelled.total
        and len(own)
        and are_same_points(unlabelled.cloud.xyz[own], labelled.cloud.xyz[other])
    ):
        raise DataError(
            f"{unlabelled.cloud.name} has no labels, so it would still show what --hide names; "
            "label it first, or leave out --beside"
        )
    stays = np.zeros(len(unlabelled.rows), bool)
    stays[own] = visible[other]
    return stays

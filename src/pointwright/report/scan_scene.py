"""The scene of one scan, or of two side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError
from pointwright.io import units
from pointwright.report import framing
from pointwright.report.colourings import (
    NEEDS,
    Naming,
    chosen,
    colour_by_legends,
    colour_by_values,
    seen_rows,
)
from pointwright.report.hiding import find_visible
from pointwright.report.sample import Sample
from pointwright.report.scene import Camera, Coordinates, Panel, Scene
from pointwright.report.values import by_height

_AZIMUTH, _ELEVATION = -60.0, 32.0
_FARTHEST = 1e30  # Metres. A damaged row may hold any number, and its square must be one too.


class Choices(NamedTuple):
    colour: str | None
    hide: Sequence[str]
    look_from: Sequence[float] | None
    coordinates: units.Coordinates


@np.errstate(over="ignore")
def scan_scene(
    samples: Sequence[Sample], truths: Sequence[np.ndarray | None], naming: Naming, choices: Choices
) -> Scene:
    """`truths` has the true ids of each sample that has any."""
    legends = colour_by_legends([sample.cloud for sample in samples], truths, naming)
    notes = [_counts(sample) for sample in samples]
    if choices.hide:  # First, so that not even the frame or a colour bar tells of hidden points.
        visible = find_visible(samples, legends, choices.hide)
        legends = [legend.take(np.concatenate(visible)) for legend in legends]
        samples = [sample.take(rows) for sample, rows in zip(samples, visible, strict=True)]
        notes = [
            f"{note} Hidden, and left out: {np.count_nonzero(~rows):,}."
            for note, rows in zip(notes, visible, strict=True)
        ]
    clouds, coordinates = [sample.cloud for sample in samples], choices.coordinates
    metres, remark = framing.rough_metres(max(clouds, key=lambda c: bool(c.crs)), coordinates)
    upright = [coordinates.to_z_up(cloud.xyz) for cloud in clouds]
    origin = framing.middle(upright[0])
    local = [((points - origin) * metres).clip(-_FARTHEST, _FARTHEST) for points in upright]
    xyz, box = np.concatenate(local), _shared_box(local, samples)
    in_view = framing.inside(xyz, box)

    heights = np.concatenate([points[:, 2] for points in upright])
    height = by_height(heights, in_view, framing.unit_name(metres[2]))
    found = [*legends, *colour_by_values(clouds), height]
    found.sort(key=lambda one: list(NEEDS).index(one.key))

    title = " and ".join(map(_name, samples))
    if len(samples) > 1:
        notes = [f"First: {notes[0]}", f"Second: {notes[1]}"]
    notes += [remark] if remark else []
    if strays := int(np.count_nonzero(~in_view)):
        notes.append(f"Out of view, far from the rest: {strays:,}.")
    seen = found[0].codes == 0 if found[0].key == "seen" else None
    azimuth, elevation = choices.look_from or (_azimuth(xyz, in_view, seen), _ELEVATION)
    return Scene(
        xyz,
        box,
        found,
        chosen(found, choices.colour, title),
        _panels(samples),
        Camera(azimuth, elevation),
        title,
        notes,
        Coordinates(origin, metres, coordinates.rotation),
    )


def _name(sample: Sample) -> str:
    return Path(sample.cloud.name).name


def _counts(sample: Sample) -> str:
    shown, absent = len(sample.cloud), sample.total - sample.located
    text = f"{shown:,} point{'s' * (shown != 1)}."
    if shown < sample.located:
        text = f"Thinned at random to {shown:,} of {sample.located:,} points; shares are of those."
    return text + f" Left out, without a position: {absent:,}." * bool(absent)


def _shared_box(local: Sequence[np.ndarray], samples: Sequence[Sample]) -> np.ndarray:
    boxes = np.array([framing.box_without_strays(xyz) for xyz in local])
    gap = (boxes[:, 0].max(axis=0) - boxes[:, 1].min(axis=0)).max()
    if gap > 10 * np.ptp(boxes, axis=1).max():
        raise DataError(
            f"{' and '.join(sample.cloud.name for sample in samples)} lie {gap:,.0f} m apart; "
            "to share a camera they need the same coordinates"
        )
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def _panels(samples: Sequence[Sample]) -> list[Panel]:
    """A panel for each scan; or for a completed one, what was seen beside the whole."""
    owners = np.arange(len(samples)).repeat([len(sample.cloud) for sample in samples])
    if len(samples) > 1:
        names = [_name(sample) for sample in samples]
        if names[0] == names[1]:  # Their folders would tell them apart, but a page is sent on.
            names = [f"First: {names[0]}", f"Second: {names[1]}"]
        return [Panel(name, owners == index) for index, name in enumerate(names)]
    if (seen := seen_rows(samples[0].cloud)) is not None:
        return [Panel("Seen", seen), Panel("Completed", owners == 0)]
    return [Panel("", owners == 0)]


def _azimuth(xyz: np.ndarray, in_view: np.ndarray, seen: np.ndarray | None) -> float:
    """From a side that shows what was filled in; else across a scan that is long and narrow."""
    if seen is not None and (~seen & in_view).any() and (seen & in_view).any():
        x, y, _ = xyz[~seen & in_view].mean(axis=0) - xyz[seen & in_view].mean(axis=0)
        return float(np.degrees(np.arctan2(y, x))) + 70
    plan = framing.few(xyz[in_view])[:, :2]
    spreads, axes = np.linalg.eigh(np.cov(plan.T, bias=True))
    if spreads[1] <= 4 * spreads[0]:
        return _AZIMUTH
    return float(np.degrees(np.arctan2(axes[1, 0], axes[0, 0])) % 180 - 180 + 25)

"""The scene of one scan, or of two side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError
from pointwright.report import framing
from pointwright.report.colourings import (
    NEEDS,
    Naming,
    chosen,
    colourings_of,
    seen_rows,
    with_hidden,
)
from pointwright.report.sample import Sample
from pointwright.report.scene import Camera, Coordinates, Panel, Scene
from pointwright.report.values import by_height

_AZIMUTH, _ELEVATION = -60.0, 32.0
_FARTHEST = 1e30  # Metres. A damaged row may hold any number, and its square must be one too.


class Choices(NamedTuple):
    colour: str | None
    hide: Sequence[str]
    look_from: Sequence[float] | None
    units: str | None


@np.errstate(over="ignore")
def scan_scene(
    samples: Sequence[Sample], truths: Sequence[np.ndarray | None], naming: Naming, choices: Choices
) -> Scene:
    """`truths` has the true ids of each sample that has any."""
    clouds = [sample.cloud for sample in samples]
    metres, remark = framing.rough_metres(max(clouds, key=lambda c: bool(c.crs)), choices.units)
    origin = framing.middle(clouds[0].xyz)
    local = [((cloud.xyz - origin) * metres).clip(-_FARTHEST, _FARTHEST) for cloud in clouds]
    xyz, box = np.concatenate(local), _shared_box(local, samples)
    in_view = framing.inside(xyz, box)

    heights = np.concatenate([cloud.xyz[:, 2] for cloud in clouds])
    found = colourings_of(clouds, truths, naming)
    found.append(by_height(heights, in_view, framing.unit_name(metres[2])))
    found = with_hidden(sorted(found, key=lambda one: list(NEEDS).index(one.key)), choices.hide)

    title = " and ".join(map(_name, samples))
    notes = [_counts(sample) for sample in samples]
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
        Coordinates(origin, metres),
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
        if names[0] == names[1]:
            names = [Path(*Path(sample.cloud.name).parts[-2:]).as_posix() for sample in samples]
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

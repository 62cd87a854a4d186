"""Building the scene of `view` from one scan, or from two side by side."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud, with_label_field
from pointwright.complete.grasping.stored import StoredGrasps, load_grasps
from pointwright.errors import DataError, UsageError
from pointwright.geometry.boxes import bounds
from pointwright.geometry.sampling import is_inside_box, sample_for_quantiles
from pointwright.geometry.transforms import levelling_transform
from pointwright.io.formats import StrPath, report_label_choice
from pointwright.io.options import ReadOptions
from pointwright.io.units import Coordinates
from pointwright.report import framing
from pointwright.report.colourings import (
    choose_colouring,
    colour_by_height,
    colour_by_legends,
    colour_by_values,
    get_seen_mask,
)
from pointwright.report.grasp_lines import draw_grasps
from pointwright.report.labels import ClassNames
from pointwright.report.options import COLOURINGS, ViewOptions
from pointwright.report.sample import (
    ScanSubsample,
    are_same_points,
    get_own_truth,
    read_truth,
    sample_scan,
)
from pointwright.report.scene import Camera, Colouring, LegendEntry, Panel, Scene, SceneTransform

log = logging.getLogger("pointwright")

_AZIMUTH_DEG, _ELEVATION_DEG = -60.0, 32.0
_AZIMUTH_FROM_FILLED_DEG = 70  # So that both the seen and the filled-in side show.
_AZIMUTH_FROM_ACROSS_DEG = 25  # So that a long scan shows in perspective.
_MIN_LONG_VARIANCE_RATIO = 4  # A scan is long if it is twice as long as it is wide.
_MAX_GAP_SIZES = 10  # Two scans that lie farther apart are in different coordinates.
_SURROUNDINGS_SHARE = 0.4  # Of the completed objects' extent, shown to each side of them.
_MAX_COORDINATE_M = 1e30  # A damaged row may hold any number, and its square must stay finite.
_MAX_NAMES_LISTED = 30


def read_scan_scene(
    scans: Sequence[StrPath | PointCloud],
    truth: StrPath | PointCloud | None,
    class_names: ClassNames,
    options: ViewOptions,
    reading: ReadOptions,
) -> Scene:
    """Sample one or two scans and their true labels, and return their scene."""
    return SceneReader(scans, truth, class_names, options, reading).read_scene()[0]


@dataclass(frozen=True)
class SceneReader:
    """Reads one or two scans for a scene. `reading.label_field` applies only to the first."""

    scans: Sequence[StrPath | PointCloud]
    truth: StrPath | PointCloud | None
    class_names: ClassNames
    options: ViewOptions
    reading: ReadOptions

    @property
    def more_fields(self) -> list[str]:
        """The fields that a sample must keep besides the usual ones."""
        return [self.options.truth_field or ""]

    def iter_chunks(self, index: int) -> Iterable[PointCloud]:
        """Return the chunks of the first or the second scan."""
        label_field = self.reading.label_field if index == 0 else None
        return _iter_chunks(self.scans[index], label_field, self.reading)

    def read_scene(self) -> tuple[Scene, list[ScanSubsample]]:
        """Return the scene, and the sample of each scan that it shows."""
        most = self.options.points // len(self.scans)
        samples = [
            sample_scan(self.iter_chunks(index), most, self.more_fields)
            for index in range(len(self.scans))
        ]
        for sample in samples:
            report_label_choice(sample.cloud)
        scene = self.build_scene(samples)
        if self.class_names.labels and not {"label", "truth"} & {c.key for c in scene.colourings}:
            log.warning(
                "%s has no labels, so the classes' names are not used; `segment` labels it.",
                samples[0].cloud.name,
            )
        return scene, samples

    def build_scene(self, samples: Sequence[ScanSubsample]) -> Scene:
        """Return the scene with a panel for each sample. It is centred on the first."""
        field = self.options.truth_field
        truths = [
            get_own_truth(sample.cloud, field)
            if self.truth is None
            else read_truth(_iter_chunks(self.truth, field, self.reading), sample)
            for sample in samples
        ]
        coordinates = self.reading.coordinates
        return _build_scene(samples, truths, self.class_names, self.options, coordinates)


def _iter_chunks(
    scan: StrPath | PointCloud, label_field: str | None, reading: ReadOptions
) -> Iterable[PointCloud]:
    if isinstance(scan, PointCloud):
        return [with_label_field(scan, label_field)]
    return replace(reading, label_field=label_field).iter_chunks(scan)


@np.errstate(over="ignore")
def _build_scene(
    samples: Sequence[ScanSubsample],
    truths: Sequence[np.ndarray | None],
    class_names: ClassNames,
    options: ViewOptions,
    coordinates: Coordinates,
) -> Scene:
    """Return the scene of the samples. `truths` has the true ids of each sample, or None."""
    legends = colour_by_legends([sample.cloud for sample in samples], truths, class_names)
    notes = [_describe_counts(sample) for sample in samples]
    if options.hide:  # First, so that the box and the colour bars reveal no hidden points.
        visible = _find_visible(samples, legends, options.hide)
        legends = [legend.take(np.concatenate(visible)) for legend in legends]
        samples = [sample.take(rows) for sample, rows in zip(samples, visible, strict=True)]
        notes = [
            f"{note} Hidden, and left out: {np.count_nonzero(~rows):,}."
            for note, rows in zip(notes, visible, strict=True)
        ]
    clouds = [sample.cloud for sample in samples]
    metres, remark = framing.estimate_metres_per_unit(
        max(clouds, key=lambda c: bool(c.crs)), coordinates
    )
    stored, rotation = next(filter(None, map(load_grasps, clouds)), None), coordinates.rotation
    if stored and coordinates.up is None and not (options.hillshade or options.has_section):
        rotation = levelling_transform(stored.up)[:3, :3]
        upright = [cloud.xyz @ rotation.T for cloud in clouds]
    else:
        upright = [coordinates.to_z_up(cloud.xyz) for cloud in clouds]
    origin = framing.median_point(upright[0])
    local = [
        ((points - origin) * metres).clip(-_MAX_COORDINATE_M, _MAX_COORDINATE_M)
        for points in upright
    ]
    xyz, box = np.concatenate(local), _find_shared_box(local, samples)
    if stored and len(local) > 1:  # A camera's file also holds the room behind the table.
        own = [
            points for points, cloud in zip(local, clouds, strict=True) if "seen" in cloud.fields
        ]
        box = _narrow_box(box, np.concatenate(own or local))
    in_view = is_inside_box(xyz, box)

    heights = np.concatenate([points[:, 2] for points in upright])
    height = colour_by_height(heights, in_view, framing.name_unit(metres[2]))
    found = [*legends, *colour_by_values(clouds), height]
    found.sort(key=lambda one: list(COLOURINGS).index(one.key))

    title = " and ".join(map(_get_file_name, samples))
    if len(samples) > 1:
        notes = [f"First: {notes[0]}", f"Second: {notes[1]}"]
    notes += [remark] if remark else []
    if outliers := int(np.count_nonzero(~in_view)):
        notes.append(f"Out of view, far from the rest: {outliers:,}.")
    seen = found[0].codes == 0 if found[0].key == "seen" else None
    azimuth, elevation = options.look_from or (_choose_azimuth(xyz, in_view, seen), _ELEVATION_DEG)
    scene = Scene(
        xyz=xyz,
        box=box,
        colourings=found,
        chosen=choose_colouring(found, options.colour, title),
        panels=_make_panels(samples),
        camera=Camera(azimuth, elevation),
        title=title,
        notes=notes,
        coordinates=SceneTransform(origin, metres, rotation),
    )
    return _add_grasps(scene, stored, len(samples)) if stored and stored.grasps else scene


def _add_grasps(scene: Scene, stored: StoredGrasps, scans: int) -> Scene:
    """Return the scene with its grasps, in a box that holds them. One scan gets one panel."""
    assert scene.coordinates is not None
    lines, marks = draw_grasps(stored, scene.coordinates)
    ends = np.concatenate([scene.box, *(one.ends for one in lines)])
    return replace(
        scene,
        box=np.array([ends.min(axis=0), ends.max(axis=0)]),
        panels=scene.panels if scans > 1 else [scene.panels[-1]._replace(title="")],
        notes=[*scene.notes, "Labels give an object's id and the score of its best grasp."],
        lines=lines,
        marks=marks,
    )


def _get_file_name(sample: ScanSubsample) -> str:
    return Path(sample.cloud.name).name


def _describe_counts(sample: ScanSubsample) -> str:
    """Return a note of how many points are shown, and how many were left out."""
    shown, absent = len(sample.cloud), sample.total - sample.valid
    text = "1 point." if shown == 1 else f"{shown:,} points."
    if shown < sample.valid:
        text = f"Thinned at random to {shown:,} of {sample.valid:,} points; shares are of those."
    return f"{text} Left out, without a position: {absent:,}." if absent else text


def _find_shared_box(local: Sequence[np.ndarray], samples: Sequence[ScanSubsample]) -> np.ndarray:
    """Return the (2, 3) corners around the samples' `local` points, or refuse distant scans."""
    boxes = np.array([framing.box_without_strays(xyz) for xyz in local])
    gap = (boxes[:, 0].max(axis=0) - boxes[:, 1].min(axis=0)).max()
    if gap > _MAX_GAP_SIZES * np.ptp(boxes, axis=1).max():
        raise DataError(
            f"{' and '.join(sample.cloud.name for sample in samples)} lie {gap:,.0f} m apart; "
            "to share a camera they need the same coordinates"
        )
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def _narrow_box(box: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Return the part of a (2, 3) box that is near the (N, 3) points."""
    low, high = bounds(xyz)
    margin = _SURROUNDINGS_SHARE * (high - low).max()
    return np.array([low - margin, high + margin]).clip(*box)


def _make_panels(samples: Sequence[ScanSubsample]) -> list[Panel]:
    """Return a panel for each scan. One completed scan gets two: its seen points, and all."""
    owners = np.arange(len(samples)).repeat([len(sample.cloud) for sample in samples])
    if len(samples) > 1:
        names = [_get_file_name(sample) for sample in samples]
        # A page may be shared, so it does not name their folders.
        if len(names) == 2 and names[0] == names[1]:
            names = [f"First: {names[0]}", f"Second: {names[1]}"]
        return [Panel(name, owners == index) for index, name in enumerate(names)]
    if (seen := get_seen_mask(samples[0].cloud)) is not None:
        return [Panel("Seen", seen), Panel("Completed", owners == 0)]
    return [Panel("", owners == 0)]


def _choose_azimuth(xyz: np.ndarray, in_view: np.ndarray, seen: np.ndarray | None) -> float:
    """Return an azimuth that shows what was filled in, or else looks across a long scan."""
    if seen is not None and (~seen & in_view).any() and (seen & in_view).any():
        x, y, _ = xyz[~seen & in_view].mean(axis=0) - xyz[seen & in_view].mean(axis=0)
        return float(np.degrees(np.arctan2(y, x))) + _AZIMUTH_FROM_FILLED_DEG
    plan = sample_for_quantiles(xyz[in_view])[:, :2]
    spreads, axes = np.linalg.eigh(np.cov(plan.T, bias=True))
    if spreads[1] <= _MIN_LONG_VARIANCE_RATIO * spreads[0]:
        return _AZIMUTH_DEG
    across = np.degrees(np.arctan2(axes[1, 0], axes[0, 0])) % 180 - 180
    return float(across + _AZIMUTH_FROM_ACROSS_DEG)


def _find_visible(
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
            raise DataError(f"`hide=` leaves no point of {sample.cloud.name} to draw")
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
                f"`hide={word}` is in no legend; they list {', '.join(listed) or 'nothing'}"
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
            f"{unlabelled.cloud.name} has no labels, so it would still show what `hide=` names; "
            "label it first, or leave out `beside=`"
        )
    stays = np.zeros(len(unlabelled.rows), bool)
    stays[own] = visible[other]
    return stays

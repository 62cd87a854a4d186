"""What the hillshade and the cross-section of `view` show: the ground, and a slab of points.

The scene's own sample is too thin for either, so a second pass samples just these points.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud, with_label_field
from pointwright.errors import DataError
from pointwright.geometry.sampling import is_inside_box, sample_for_quantiles
from pointwright.geometry.surface import TerrainSurface, compute_square_keys, triangulate_terrain
from pointwright.report.options import ViewOptions
from pointwright.report.sample import ScanSampler, ScanSubsample
from pointwright.report.scan_scene import SceneReader
from pointwright.report.scene import Colouring, LegendEntry, Scene, SceneTransform
from pointwright.segment.ground_class import ASPRS_GROUND, ASPRS_WATER, find_ground_classes
from pointwright.segment.terrain_scores import SQUARE_M

_MAX_GROUND_POINTS, _MAX_SLAB_POINTS = 1_500_000, 200_000
_MIN_CELLS, _MAX_CELLS = 200, 1400  # Along the longer side of the hillshade.
_SEARCH_CELLS = 200
_WIDEST_ROOF_M, _DEFAULT_LENGTH_M = 200, 300
_LENGTH_IN_WIDTHS, _WIDTH_IN_SPACINGS = 150, 2


class Slab(NamedTuple):
    """An upright slice along a line. Its (2,) ends and its width are in the scene's metres."""

    start: np.ndarray
    end: np.ndarray
    width: float

    @property
    def length(self) -> float:
        return float(np.hypot(*(self.end - self.start)))

    def project(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N,) distances of points along the line, and to the left of it."""
        east, north = (self.end - self.start) / self.length
        x, y = xyz[:, 0] - self.start[0], xyz[:, 1] - self.start[1]
        return x * east + y * north, y * east - x * north

    def contains(self, xyz: np.ndarray) -> np.ndarray:
        along, left = self.project(xyz)
        return np.asarray((along >= 0) & (along <= self.length) & (np.abs(left) <= self.width / 2))


class CrossSection(NamedTuple):
    """The points in a slab, and their colouring."""

    slab: Slab
    xyz: np.ndarray
    colouring: Colouring
    total: int
    """How many points the slab holds, with those that are hidden or thinned out."""


class TerrainScene(NamedTuple):
    """A scene, with the surface of its ground and a cross-section where there are any."""

    scene: Scene
    transform: SceneTransform
    ground: Sequence[LegendEntry]
    surface: TerrainSurface | None
    cell: float
    """The side of a cell of the hillshade, in metres."""
    section: CrossSection | None


def read_terrain_scene(reader: SceneReader, sample: ScanSubsample, scene: Scene) -> TerrainScene:
    """Read the scan again for its ground and its cross-section. `scene` is that of `sample`."""
    options, name, transform = reader.options, sample.cloud.name, scene.coordinates
    assert transform is not None
    ground, is_ground = _find_ground(scene, sample.cloud, reader)
    ground_ids = [label for entry in ground for label in entry.ids]
    slab = _choose_slab(scene, transform, is_ground, options) if options.has_section else None

    in_ground, in_slab = (
        ScanSampler(most, reader.more_fields) for most in (_MAX_GROUND_POINTS, _MAX_SLAB_POINTS)
    )
    for part in reader.iter_chunks(0):
        if ground:
            labels = with_label_field(part, sample.cloud.label_name).labels
            in_ground.add_points(part, np.isin(np.asarray(labels), ground_ids, kind="sort"))
        if slab:
            with np.errstate(over="ignore", invalid="ignore"):
                in_slab.add_points(part, slab.contains(transform.to_scene(part.xyz)))
    if slab and not in_slab.valid:
        low, high = np.sort(transform.to_plan(scene.box[:, :2]), axis=0)
        raise DataError(
            f"no point of {name} is within {slab.width / 2:g} m of `line=`; the scan reaches from "
            f"{low[0]:.9g} {low[1]:.9g} to {high[0]:.9g} {high[1]:.9g}, and `width=` widens it"
        )

    # In one scene with the first sample, they get its colours and hide what it hides.
    parts = [sampler.finish() for sampler in (in_ground, in_slab) if sampler.valid]
    for own in parts if sample.cloud.is_labelled else ():
        # Points that all have LAS's class 1 would otherwise count as not labelled.
        own.cloud.label_field, own.cloud.las_header = sample.cloud.label_name, None
    joint = reader.build_scene([sample, *parts])
    size = float(np.ptp(scene.box, axis=0)[:2].max()) or 1.0
    cell = float(np.clip(SQUARE_M, size / _MAX_CELLS, size / _MIN_CELLS))
    surface = section = None
    if ground:
        xyz = joint.xyz[joint.panels[1].rows]
        surface = triangulate_terrain(xyz[is_inside_box(xyz, scene.box)], cell)
    if slab:
        rows, chosen = joint.panels[-1].rows, joint.chosen
        shown = chosen.take(rows) if chosen.entries else chosen._replace(codes=chosen.codes[rows])
        section = CrossSection(slab, joint.xyz[rows], shown, in_slab.valid)
    return TerrainScene(scene, transform, ground, surface, cell, section)


def _find_ground(
    scene: Scene, cloud: PointCloud, reader: SceneReader
) -> tuple[list[LegendEntry], np.ndarray]:
    """Return the legend's entries for ground and water, and the mask of their points.

    Raises:
        DataError: if a hillshade is wanted, and the scene shows no ground.
    """
    labels = next((one for one in scene.colourings if one.key == "label"), None)
    entries = labels.entries if labels else []
    ids: dict[str, list[int]] = {}
    for label, name in (reader.class_names.labels or {}).items():
        ids.setdefault(name, []).append(label)
    names: Sequence[str | None] = ["ground", "water"]  # Those of the LAS standard.
    if ids:
        names = find_ground_classes(ids, cloud.is_las) or [None]
        if ASPRS_GROUND in ids.get(str(names[0]), ()) and names[1] is None:
            names = [names[0], str(ASPRS_WATER)]  # The supplier's, which the model leaves alone.
    elif reader.options.hillshade and "ground" not in [entry.name for entry in entries]:
        names = [str(ASPRS_GROUND), str(ASPRS_WATER)]
    if labels and names[0] in [entry.name for entry in entries]:
        is_terrain = np.array([entry.name in names for entry in entries])
        return [entry for entry in entries if entry.name in names], is_terrain[labels.codes]
    if reader.options.hillshade:
        if reader.options.hide:
            remedy = "check that `hide=` leaves it in"
        elif labels:
            remedy = "name it `ground` in a file for `classes=`"
        else:
            remedy = "`segment` labels it"
        raise DataError(f"`hillshade=True` finds no ground class in {cloud.name}; {remedy}")
    return [], np.zeros(len(scene.xyz), bool)


def _choose_slab(
    scene: Scene, transform: SceneTransform, is_ground: np.ndarray, options: ViewOptions
) -> Slab:
    """Return the user's slab. By default it crosses the highest mound in the ground."""
    in_view = is_inside_box(scene.xyz, scene.box)
    xyz, corners = scene.xyz[in_view], scene.box[:, :2]
    sides = np.ptp(corners, axis=0)
    size = float(sides.max()) or 1.0
    if options.line is None:
        ground = xyz[is_ground[in_view]]
        if len(ground):
            near, target = ground, _find_highest_mound(ground, corners[0], size)
        else:
            near, target = xyz, np.median(sample_for_quantiles(xyz)[:, :2], axis=0)
        through = near[np.hypot(*(near[:, :2] - target).T).argmin(), :2]
        axis, length = sides.argmax(), min(size, _DEFAULT_LENGTH_M)
        first = max(
            min(through[axis], corners[1, axis] - length / 2) - length / 2, corners[0, axis]
        )
        start, end = through.copy(), through.copy()
        start[axis], end[axis] = min(first, through[axis]), max(first + length, through[axis])
    else:
        start, end = transform.from_plan(np.reshape(options.line, (2, 2)))
    if options.width is not None:
        return Slab(start, end, options.width)
    square = size / 20
    spacing = square * np.sqrt(len(np.unique(compute_square_keys(xyz, square))) / len(xyz))
    length = min(float(np.hypot(*(end - start))), size)
    width = max(length / _LENGTH_IN_WIDTHS, _WIDTH_IN_SPACINGS * spacing)
    return Slab(start, end, float(f"{width:.1g}"))


def _find_highest_mound(ground: np.ndarray, corner: np.ndarray, size: float) -> np.ndarray:
    """Return the (2,) place where the ground stands highest above its morphological opening."""
    from scipy import ndimage  # It is slow to load.

    cell = size / _SEARCH_CELLS
    places = corner + cell * (np.mgrid[:_SEARCH_CELLS, :_SEARCH_CELLS].reshape(2, -1).T + 0.5)
    surface = triangulate_terrain(ground, cell)
    heights = surface.extrapolate(places).reshape(_SEARCH_CELLS, -1)
    # Mounds of each width add up, so a steep roof outweighs a gentle hill.
    reach, mounds = min(_WIDEST_ROOF_M / 2 / cell, _SEARCH_CELLS / 3), np.zeros_like(heights)
    for radius in np.ceil(reach / np.array([1, 3, 9])).astype(int):
        above = ndimage.white_tophat(np.pad(heights, 2 * radius, "edge"), 2 * radius + 1)
        mounds += above[2 * radius : -2 * radius, 2 * radius : -2 * radius] / np.sqrt(radius)
    scores = ndimage.gaussian_filter(mounds, 2).ravel()
    return np.asarray(places[np.where(np.isnan(surface.interpolate(places)), -1, scores).argmax()])

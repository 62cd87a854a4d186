"""Reading, scoring and drawing the airborne sites, each of which is labelled in its own way.

`score_site` takes the ASPRS ids that any program gives to the points of `read_cleared(site)`.
"""

import csv
import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

import pointwright as pw
from pointwright.geometry.surface import triangulate_terrain
from pointwright.io.units import Coordinates
from pointwright.report.hillshade import shade_relief
from pointwright.segment.terrain_scores import SQUARE_M, TOLERANCE_M, TerrainScores

ASPRS_IDS = {
    "other": [1],
    "ground": [2],
    "vegetation": [3, 4, 5],
    "building": [6],
    "noise": [7, 18],
    "water": [9],
    "wire": [13, 14],
    "bridge": [17],
}
_TERRAIN_IDS = ASPRS_IDS["ground"] + ASPRS_IDS["water"]
_MIN_CLASS_POINTS = 500
_SHEET_COLUMNS = 3
_FULL_COLOUR_M = 3


class Site(NamedTuple):
    """A scan, and for each of its ids the classes of which it stands for one."""

    path: Path
    classes: Mapping[int, frozenset[str]]

    @property
    def name(self) -> str:
        return self.path.stem


class SiteScores(NamedTuple):
    name: str
    terrain: TerrainScores
    iou: dict[str, float]
    """In percent, for each class that has 500 points at the site."""
    found: np.ndarray
    """The terrain's heights in 1 m cells, with north at the top and NaN outside it."""
    supplied: np.ndarray


def read_sites(folder: Path, part: str) -> list[Site]:
    """Return the sites that `sites.tsv` lists in the folder's `part`: "train" or "test"."""
    try:
        lines = (folder / "sites.tsv").read_text("utf-8").splitlines()
    except OSError as error:
        raise pw.FileError(f"cannot read {folder / 'sites.tsv'}: {error.strerror}") from error
    return [
        Site(folder / row["file"], _parse_classes(row["ids"]))
        for row in csv.DictReader(lines, delimiter="\t")
        if row["file"].startswith(f"{part}/")
    ]


def _parse_classes(text: str) -> dict[int, frozenset[str]]:
    """Return the classes of each id in a text such as `1=vegetation|other 2=ground`."""
    pairs = (entry.split("=") for entry in text.split())
    return {int(label): frozenset(names.split("|")) for label, names in pairs}


def read_cleared(site: Site) -> pw.PointCloud:
    """Return the site's scan with its classes cleared."""
    return clear_classes(pw.read(site.path))


def clear_classes(scan: pw.PointCloud) -> pw.PointCloud:
    """Return the scan with every class 0, and with no point withheld."""
    names = scan.fields.keys() & {"classification", "withheld"}
    cleared = {name: np.zeros_like(scan.fields[name]) for name in names}
    return scan.with_arrays(scan.xyz, scan.fields | cleared)


def score_site(site: Site, predicted: np.ndarray) -> SiteScores:
    """Return the scores of (N,) ASPRS ids, one for each row of the site's file.

    Points whose id is not listed are not scored, but they are part of the terrain that was found.
    """
    xyz, labels = _read_truth(site.path)

    def has_class(name: str) -> np.ndarray:
        return np.isin(labels, [key for key, names in site.classes.items() if names == {name}])

    iou = {}
    for name, ids in ASPRS_IDS.items():
        is_true, is_found = has_class(name), np.isin(predicted, ids)
        is_false = np.isin(labels, [k for k, names in site.classes.items() if name not in names])
        if is_true.sum() >= _MIN_CLASS_POINTS:
            union = is_true.sum() + (is_found & is_false).sum()
            iou[name] = float(100 * (is_found & is_true).sum() / union)

    is_ground, is_water = has_class("ground"), has_class("water")
    scored = np.isin(labels, list(site.classes)) & ~is_water
    supplied, found = (
        _grid_terrain(xyz, rows)
        for rows in (is_ground | is_water, np.isin(predicted, _TERRAIN_IDS))
    )
    parts = [
        TerrainScores.from_points(
            is_ground[scored], np.isin(predicted[scored], ASPRS_IDS["ground"])
        ),
        TerrainScores.from_heights(supplied, found),
    ]
    return SiteScores(site.name, TerrainScores.pool(parts), iou, found, supplied)


@cache
def _read_truth(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return a scan's (N, 3) positions in metres and its (N,) ids."""
    scan = pw.read(path)
    return scan.xyz * Coordinates().metres_per_unit(scan), scan.fields["classification"].copy()


def _grid_terrain(xyz: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the heights of the terrain through these rows, in 1 m cells over all the points."""
    (west, south, _), (east, north, _) = np.floor(xyz.min(axis=0)), np.ceil(xyz.max(axis=0))
    x, y = np.meshgrid(np.arange(west + 0.5, east), np.arange(north - 0.5, south, -1))
    surface = triangulate_terrain(xyz[rows], SQUARE_M)
    return surface.interpolate(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)


def average_sites(scores: Sequence[SiteScores]) -> dict[str, float]:
    """Return the mean of each measure over the sites that have it, with `isprs` ones apart.

    The keys are such as "isprs: ground error", "others: terrain off" and "others: IoU of water".
    """
    values: dict[str, list[float]] = {}
    for site in sorted(scores, key=lambda site: not site.name.startswith("isprs")):
        group = "isprs" if site.name.startswith("isprs") else "others"
        measures = {
            "ground error": site.terrain.ground_error,
            "terrain off": site.terrain.terrain_off,
            **{f"IoU of {name}": value for name, value in site.iou.items()},
        }
        for measure, value in measures.items():
            values.setdefault(f"{group}: {measure}", []).append(value)
    return {key: fmean(found) for key, found in values.items()}


def draw_sites(scores: Sequence[SiteScores], path: Path) -> None:
    """Write a PNG with each site's found terrain as a hillshade, beside its signed difference."""
    from matplotlib.colors import BoundaryNorm, ListedColormap
    from matplotlib.figure import Figure

    across = min(len(scores), _SHEET_COLUMNS)
    down, inches = math.ceil(len(scores) / across), 7 if len(scores) == 1 else 3.2
    figure = Figure(
        figsize=(2 * inches * across, (inches + 0.3) * down + 0.8), layout="constrained"
    )
    grid = figure.subplots(down, 2 * across, squeeze=False)
    colours = ListedColormap(
        ["#053061", "#4393C3", "#B5D7E8", "#F2F2F2", "#F9C6AC", "#D6604D", "#67001F"]
    )
    above = np.array([TOLERANCE_M, 1, _FULL_COLOUR_M])
    steps = BoundaryNorm([*-above[::-1], *above], colours.N, extend="both")
    for axes in grid.flat:
        axes.set_axis_off()
    for (left, right), site in zip(grid.reshape(-1, 2), scores, strict=False):
        rows, columns = site.found.shape
        left.imshow(shade_relief(site.found, 1.0), cmap="gray", vmin=0, vmax=1)
        left.set_title(f"{site.name}, {columns} x {rows} m", size=10)
        image = right.imshow(site.found - site.supplied, cmap=colours, norm=steps)
        error, off = site.terrain.ground_error, site.terrain.terrain_off
        right.set_title(f"ground error {error:.1f}%, terrain off {off:.1f}%", size=10)
    bar = {"location": "bottom", "fraction": 0.05 / down, "pad": 0.01, "aspect": 40}
    figure.colorbar(image, ax=grid, label="Found terrain above the supplied one, m", **bar)
    figure.savefig(path, dpi=100)

"""Showing a scan as a page or a picture."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pointwright.batch.outputs import refuse_recording
from pointwright.cloud import PointCloud, with_label_field
from pointwright.errors import DataError, UsageError
from pointwright.io import refuse_overwrite
from pointwright.io.atomic import refuse_existing
from pointwright.io.formats import (
    Columns,
    StrPath,
    check_output_path,
    read_parts,
    report_label_choice,
)
from pointwright.io.units import Coordinates
from pointwright.learn.model_file import is_model_path
from pointwright.report.colourings import COLOURINGS
from pointwright.report.labels import ClassNames
from pointwright.report.sample import get_own_truth, read_truth, sample_scan
from pointwright.report.scan_scene import ViewOptions, build_scan_scene
from pointwright.report.scene import Scene
from pointwright.runtime.guards import guard_pools

if TYPE_CHECKING:
    from pointwright.segment.classes import Classes
    from pointwright.tasks import Model

log = logging.getLogger("pointwright")

POINTS, MOST_POINTS = 1_000_000, 10_000_000
_PAGES = (".html", ".htm")

Source = StrPath | PointCloud


@guard_pools
def view(
    scan: Source,
    out: StrPath,
    label_field: str | None = None,
    names: Mapping[int, str] | None = None,
    model: "StrPath | Model | None" = None,
    *,
    columns: Columns = None,
    colour: str | None = None,
    hide: str | int | Sequence[str | int] = (),
    classes: StrPath | None = None,
    truth: Source | None = None,
    truth_field: str | None = None,
    beside: Source | None = None,
    look_from: Sequence[float] | None = None,
    points: int = POINTS,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Show a scan in `out`: a page (.html) that needs nothing else, or a picture (.png).

    Args:
        label_field, columns: as for `read`.
        names, model, classes: the classes, as a name for each id, a model or a classes file.
            With a model as well, the file gives the ids that the truth uses.
        colour: label, truth, error, confidence, intensity, height, rgb or seen.
            A page starts with this colouring.
        hide: entries of the legends, by name or id, whose points are left out of the result.
        truth: the same points with their true labels; by default the field `original_label`.
        truth_field: the field of the true labels, in `truth` or else in the scan.
        beside: a second scan in the same coordinates, seen through the same camera.
        look_from: azimuth from x towards y, and elevation, in degrees.
        points: a larger scan is thinned to this many.
        units, up, crs: as for `SegmentModel.segment`.
        overwrite: replace `out` if it exists.
    """
    out, scans = Path(out), [scan] if beside is None else [scan, beside]
    if colour is None and (truth is not None or truth_field is not None):
        colour = "error"
    words = [str(word) for word in ([hide] if isinstance(hide, str | int) else hide)]
    angles = None if look_from is None else list(look_from)
    choices = ViewOptions(colour, words, angles, Coordinates(units, up, crs))
    _check(out, [*scans, truth], choices, points)
    refuse_existing([out], overwrite)
    naming = _naming(names, model, classes)

    samples = [
        sample_scan(_parts(one, field, columns), points // len(scans), [truth_field or ""])
        for one, field in zip(scans, (label_field, None), strict=False)
    ]
    for sample in samples:
        report_label_choice(sample.cloud)
    truths = [
        get_own_truth(sample.cloud, truth_field)
        if truth is None
        else read_truth(_parts(truth, truth_field, columns), sample)
        for sample in samples
    ]
    scene = build_scan_scene(samples, truths, naming, choices)
    if naming.labels and not {"label", "truth"} & {one.key for one in scene.colourings}:
        log.warning(
            "%s has no labels, so the classes' names are not used; `segment` labels it.",
            samples[0].cloud.name,
        )
    _write(scene, out)
    return out


def _check(out: Path, sources: list[Source | None], choices: ViewOptions, points: int) -> None:
    if out.suffix.lower() not in (*_PAGES, ".png"):
        raise UsageError(f"cannot write {out}: its name must end in .html or .png")
    if choices.colour not in (None, *COLOURINGS):
        raise UsageError(f"--colour must be one of {', '.join(COLOURINGS)}, not '{choices.colour}'")
    if not 2 <= points <= MOST_POINTS:
        raise UsageError(f"--points must be from 2 to {MOST_POINTS:,}, not {points:,}")
    angles = choices.look_from
    if angles is not None and not (
        len(angles) == 2 and math.isfinite(angles[0]) and abs(angles[1]) <= 90
    ):
        raise UsageError("--look-from takes an azimuth, and an elevation from -90 to 90 degrees")
    files = [one for one in sources if one is not None and not isinstance(one, PointCloud)]
    for file in files:
        refuse_recording(file)
    refuse_overwrite([out], files)
    check_output_path(out)


def _naming(
    names: Mapping[int, str] | None, model: "StrPath | Model | None", classes: StrPath | None
) -> ClassNames:
    if names is not None and model is not None:
        raise UsageError("give either `names` or `model`, since both name the labels' classes")
    listed = None
    if classes is not None:
        listed = _names_in_model(classes) if is_model_path(classes) else _names_in_file(classes)
    own = names if model is None else _names_in_model(model)
    if own and listed and set(own.values()) != set(listed.values()):
        wanted = ", ".join(dict.fromkeys(own.values()))
        raise DataError(f"the classes file must name the model's classes: {wanted}")
    return ClassNames(listed if own is None else own, listed or own)


def _names_in_model(model: "StrPath | Model") -> dict[int, str]:
    from pointwright.tasks import model_classes  # It loads Numba.

    return _name_ids(model_classes(model))


def _names_in_file(path: StrPath) -> dict[int, str]:
    from pointwright.segment.classes import read_classes  # It loads pydantic.

    return _name_ids(read_classes(Path(path)))


def _name_ids(found: "Classes") -> dict[int, str]:
    return {label: name for name, ids in zip(found.names, found.ids, strict=True) for label in ids}


def _parts(source: Source, label_field: str | None, columns: Columns) -> Iterable[PointCloud]:
    if isinstance(source, PointCloud):
        return [with_label_field(source, label_field)]
    return read_parts(source, label_field, columns)


def _write(scene: Scene, out: Path) -> None:
    # Neither waits for the other's library to load.
    if out.suffix.lower() in _PAGES:
        from pointwright.report.page import write_page

        write_page("scan.html", scene, out)
    else:
        from pointwright.report.picture import draw_scene

        draw_scene(scene, out)

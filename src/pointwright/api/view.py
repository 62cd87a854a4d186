"""Showing a scan as a page or a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pointwright.cloud import PointCloud
from pointwright.errors import UsageError
from pointwright.io.formats import Columns, StrPath
from pointwright.io.options import ReadOptions
from pointwright.io.outputs import check_outputs
from pointwright.learn.task import Model
from pointwright.report.labels import read_class_names
from pointwright.report.options import DEFAULT_POINTS, ViewOptions
from pointwright.report.scan_scene import SceneReader
from pointwright.runtime.guards import guard_pools
from pointwright.sensor.paths import refuse_recording


@guard_pools
def view(
    scan: StrPath | PointCloud,
    out: StrPath,
    label_field: str | None = None,
    names: Mapping[int, str] | None = None,
    model: StrPath | Model | None = None,
    *,
    columns: Columns = None,
    colour: str | None = None,
    hide: str | int | Sequence[str | int] = (),
    classes: StrPath | None = None,
    truth: StrPath | PointCloud | None = None,
    truth_field: str | None = None,
    beside: StrPath | PointCloud | None = None,
    look_from: Sequence[float] | None = None,
    hillshade: bool = False,
    section: bool = False,
    line: Sequence[float] | None = None,
    width: float | None = None,
    exaggeration: float | None = None,
    points: int = DEFAULT_POINTS,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a scan as a self-contained page (.html) or a picture (.png), and return its path.

    Args:
        label_field, columns: as for `read`.
        names, model, classes: the classes, as a name for each id, a model or a classes file.
            With a model as well, the file gives the ids that the truth uses.
        colour: label, truth, error, confidence, intensity, height, rgb or seen.
            A page starts with this colouring.
        hide: entries of the legends, by name or id, whose points are left out of the result.
        truth: the same points with their true labels. The default is the scan's own field
            `original_label`.
        truth_field: the field of the true labels, in `truth` or else in the scan.
        beside: a second scan in the same coordinates, seen through the same camera.
        look_from: the camera's azimuth from x towards y, and its elevation, in degrees.
        hillshade: show the terrain through the ground and the water, lit from the north-west.
        section: show a cross-section. The next three options imply it.
        line: the section's ends (x1, y1, x2, y2), in the scan's own coordinates. By default it
            crosses the highest mound in the ground, or else the middle of the scan.
        width: the section's width in metres; by default from the points' spacing.
        exaggeration: how many times the section's heights are stretched; by default to fit.
        points: a larger scan is reduced to this many random points.
        units, up, crs: as for `SegmentModel.segment`.
        overwrite: replace `out` if it exists.
    """
    out, scans = Path(out), [scan] if beside is None else [scan, beside]
    reading = ReadOptions(label_field=label_field, columns=columns, units=units, up=up, crs=crs)
    if out.suffix.lower() not in (".html", ".htm", ".png"):
        raise UsageError(f"cannot write {out}: its name must end in .html or .png")
    if colour is None and (truth is not None or truth_field is not None):
        colour = "error"
    options = ViewOptions(
        colour=colour,
        hide=[str(word) for word in ([hide] if isinstance(hide, str | int) else hide)],
        truth_field=truth_field,
        look_from=None if look_from is None else list(look_from),
        points=points,
        hillshade=hillshade,
        section=section,
        line=None if line is None else list(line),
        width=width,
        exaggeration=exaggeration,
    )
    has_terrain = options.hillshade or options.has_section
    if has_terrain and beside is not None:
        raise UsageError("a hillshade or a cross-section shows one scan; leave out `beside=`")
    for source in (*scans, truth):
        if source is not None and not isinstance(source, PointCloud):
            refuse_recording(source)
    check_outputs([out], [*scans, truth], overwrite=overwrite)

    class_names = read_class_names(names, model, classes)
    reader = SceneReader(scans, truth, class_names, options, reading)
    if has_terrain:
        _write_terrain(reader, out)
        return out
    scene, _ = reader.read_scene()
    # Matplotlib and Jinja are slow to load, and each kind of file needs only one of them.
    if out.suffix.lower() == ".png":
        from pointwright.report.plots import draw_scene

        draw_scene(scene, out)
    else:
        from pointwright.report.page import write_page

        write_page("scan.html", scene, out)
    return out


def _write_terrain(reader: SceneReader, out: Path) -> None:
    """Write the picture of the hillshade and the cross-section, or a page that holds it."""
    from pointwright.report.terrain_plots import draw_terrain, encode_terrain_picture
    from pointwright.report.terrain_scene import read_terrain_scene

    scene, (sample,) = reader.read_scene()
    terrain = read_terrain_scene(reader, sample, scene)
    if out.suffix.lower() == ".png":
        draw_terrain(terrain, reader.options, out)
    else:
        from pointwright.report.page import write_page

        picture = encode_terrain_picture(terrain, reader.options)
        write_page("terrain.html", scene, out, picture=picture)

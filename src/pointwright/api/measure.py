"""Measuring the roof supports of a longwall face."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pointwright.cloud import PointCloud
from pointwright.io.atomic import atomic_write_all
from pointwright.io.formats import Columns, StrPath
from pointwright.io.options import ReadOptions
from pointwright.io.outputs import check_output_folder, check_outputs
from pointwright.learn.task import Model
from pointwright.options import validate_options
from pointwright.report.face_mesh import write_mesh
from pointwright.report.face_page import write_face_page
from pointwright.runtime.guards import guard_pools
from pointwright.supports.dates import date_scan, parse_date
from pointwright.supports.history import find_tables, read_history
from pointwright.supports.pieces import SURVEY_FILES, list_pieces, read_face
from pointwright.supports.scan import label_face, survey_face, write_labelled_scan
from pointwright.supports.sheet import Limits, Sheet, read_settings
from pointwright.supports.survey import Numbering, Survey
from pointwright.supports.table import write_table


@guard_pools
def measure(
    scan: StrPath | PointCloud | Iterable[StrPath | PointCloud],
    support: StrPath | Sheet,
    out: StrPath | None = None,
    *,
    limits: StrPath | Limits | None = None,
    expect: int | None = None,
    first_number: int = 1,
    reverse: bool = False,
    skip: str | Iterable[int] | None = None,
    since: StrPath | None = None,
    date: str | datetime | None = None,
    use_labels: bool = False,
    label_field: str | None = None,
    model: StrPath | Model | None = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    columns: Columns = None,
    topic: str | None = None,
    poses: StrPath | None = None,
    frame: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
) -> Survey:
    """Measure each roof support in a scan, check it against the limits, and return the survey.

    Withheld points and LAS noise are not used.

    Args:
        scan: a file, a cloud, or a recording, whose sweeps are joined into one cloud. Or
            the pieces of one face in the same coordinates: a list of files or clouds, or a folder.
        support: the maker's data sheet of the supports, as a YAML file or a `Sheet`.
        out: the folder for the table, the labelled scan, the fitted mesh and the report.
            Without it, nothing is written.
        limits: a YAML file of limits, or a `Limits`, to use instead of the defaults.
        expect: how many supports the scan should show. Missing ones are listed as unknown.
        first_number: the number of the scan's first support, which is the rightmost one when
            you look at the coal.
        reverse: number from left to right instead.
        skip: the numbers of supports to leave out, as a list or as text such as "1-3,148".
        since: the folder of an earlier survey, to report what is new, cleared and moved. Given a
            folder of surveys, the latest is compared, and the report plots the trends.
        date: when the scan was made, such as "2026-03-14T22:30", if its files do not tell.
        use_labels: use the scan's own labels. They must have the ids of `model`, or without
            one leg 0, canopy 1 and shield 2.
        label_field: the field of those labels, if its name is unusual.
        model: a model with the classes leg, canopy and shield, to use instead of `supports`.
        units: the unit of a scan without a CRS: m (the default), cm, mm, ft or us-ft.
        up: the axis that points up: z (the default), y, x, -z, -y or -x.
        crs: the scan's true CRS if its own is wrong, or "none" to use no CRS.
        columns: the columns of a text scan without a header, as for `read`.
        topic, poses, frame: how to read a recording, as for `prepare`.
        overwrite: replace the files of a survey that is already in `out`.
        device: as for `load_model`.
    """
    numbering = validate_options(
        Numbering, first_number=first_number, reverse=reverse, expect=expect, skip=skip
    )
    reading = ReadOptions(
        label_field=label_field,
        columns=columns,
        units=units,
        up=up,
        crs=crs,
        topic=topic,
        poses=poses,
        frame=frame,
    )
    pieces = list_pieces(scan, reading)
    files, tables, given_date = {}, find_tables(since, out), parse_date(date)
    if out is not None:
        check_output_folder(Path(out))
        files = {kind: Path(out) / name for kind, name in SURVEY_FILES.items()}
        check_outputs(files.values(), [*pieces, support, limits, *tables], overwrite=overwrite)
    sheet, limits = read_settings(support, Sheet), read_settings(limits or Limits(), Limits)

    notices: list[str] = []
    history = read_history(tables, notices)
    cloud, sizes = read_face(pieces, reading, sheet, notices, use_labels=use_labels)
    face = label_face(
        cloud,
        sheet,
        reading.coordinates,
        notices,
        model=model,
        device=device,
        use_labels=use_labels,
        pieces=sizes,
    )
    scanned = given_date or date_scan(face.cloud, pieces, out)
    checked, earlier = survey_face(face, sheet, limits, numbering, history, scanned, notices)
    checked = checked._replace(survey=replace(checked.survey, files=files))

    if files:
        with atomic_write_all(files.values()) as temporaries:
            paths = dict(zip(files, temporaries, strict=True))
            write_labelled_scan(face.cloud, paths["labelled"])
            write_mesh(checked, sheet, face.transform, paths["fitted"])
            write_table(checked.survey.supports, paths["table"], scanned)
            write_face_page(checked, sheet, earlier, face.xyz, face.parts, paths["report"])
    return checked.survey

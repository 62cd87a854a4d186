"""The commands `segment` and `evaluate segment`."""

import math
import re
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

import pointwright as pw
from pointwright.cli.options import (
    Columns,
    Crs,
    Device,
    Frame,
    Jobs,
    Json,
    LabelField,
    LabelledData,
    Model,
    Overwrite,
    OwnIds,
    Poses,
    Scans,
    ScansOut,
    Scheduler,
    Scratch,
    Topic,
    Units,
    Up,
    flag,
    option,
)
from pointwright.cli.output import MAX_LISTED, format_count, print_json, print_remarks, print_table

if TYPE_CHECKING:
    from pointwright.segment.files import LabelledFile
    from pointwright.segment.metrics import Scores

_ID_LIST = re.compile(r",?-?\d{1,20}(, ?-?\d{1,20})*,?")


class SegmentCommand(TyperCommand):
    """A command whose `--keep` takes all the ids that follow it, which Typer cannot declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        follows_keep = False
        for word in args:
            is_further_id = follows_keep and _ID_LIST.fullmatch(word) is not None
            follows_keep = is_further_id or words[-1:] == ["--keep"] or word.startswith("--keep=")
            words.append(f"--keep={word}" if is_further_id else word)
        return super().parse_args(ctx, words)


def segment(
    scans: Scans,
    model: Model,
    out: ScansOut,
    relabel_all: Annotated[
        bool,
        flag(
            "--relabel-all",
            "Also label LAS points that are withheld, noise, or of a class that the model does "
            "not replace.",
        ),
    ] = False,
    keep: Annotated[
        list[str] | None, option("ID...", "Leave these classes of the input as they are: 2 6.")
    ] = None,
    vegetation_heights: Annotated[
        tuple[float, float] | None,
        option("LOW HIGH", "Split vegetation into 3, 4 and 5 at these metres above the ground."),
    ] = None,
    no_extra_fields: Annotated[
        bool,
        flag("--no-extra-fields", "Leave out confidence, original_label and previous_label."),
    ] = False,
    overwrite: Overwrite = False,
    label_field: LabelField = None,
    units: Units = None,
    up: Up = None,
    crs: Crs = None,
    columns: Columns = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    scratch: Scratch = None,
    topic: Topic = None,
    poses: Poses = None,
    frame: Frame = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright segment tile.laz --model aerial --out labelled.laz

    Gives every point a label and a confidence. All else in the scan stays as it is.
    Tiles that share a CRS and abut are labelled without seams.
    After an interruption, the same command goes on with the scans that are left.
    """
    result = pw.segment_files(
        scans,
        model,
        out,
        label_field=label_field,
        units=units,
        up=up,
        crs=crs,
        overwrite=overwrite,
        relabel_all=relabel_all,
        keep=_parse_ids(keep or []),
        vegetation_heights=vegetation_heights,
        extra_fields=not no_extra_fields,
        columns=columns,
        jobs=jobs,
        scheduler=scheduler,
        scratch=scratch,
        topic=topic,
        poses=poses,
        frame=frame,
        device=device,
    )
    if as_json:
        print_json(result)
    elif len(result.files) > MAX_LISTED:
        count = format_count(len(result.files), "scan")
        print(f"Wrote {out}: {count}, {_summarise_files(result.files, bool(keep))}")
    else:
        for file in result.files:
            print(f"Wrote {file.output}: {_summarise_files([file], bool(keep))}")
    if result.joined_tiles and not as_json:
        print(f"Joined {format_count(result.joined_tiles, 'tile')} with their neighbours.")
    raise typer.Exit(1 if result.failed else 0)


def _parse_ids(words: list[str]) -> list[int]:
    """Return the ids in the values of --keep, each of which is an id or a list with commas."""
    for word in words:
        if not _ID_LIST.fullmatch(word):
            raise pw.UsageError(f"--keep takes class ids, as in --keep 2 6, not {word!r}")
    return [int(part) for word in words for part in word.split(",") if part]


def _summarise_files(files: "list[LabelledFile]", has_keep: bool) -> str:
    """Return one line with the files' points, the share of each class, and any remarks."""
    points = sum(file.points for file in files)
    classes = {name: sum(file.classes[name] for file in files) for name in files[0].classes}
    shares = [f"{name} {count / points:.1%}" for name, count in classes.items() if count]
    remarks = []
    if (kept := sum(file.kept_class for file in files)) or has_keep:
        hint = "" if has_keep else " (--relabel-all labels them)"
        remarks.append(f"{kept:,} kept their class{hint}")
    if no_position := sum(file.no_position for file in files):
        remarks.append(f"{no_position:,} had no position")
    if assumed := sum(file.metres_assumed for file in files):
        where = f" for {format_count(assumed, 'scan')}" if len(files) > 1 else ""
        remarks.append(f"metres assumed{where}")
    return "; ".join([", ".join([format_count(points, "point"), *shares]), *remarks])


def evaluate_segment(
    data: LabelledData,
    model: Model,
    classes: OwnIds = None,
    label_field: LabelField = None,
    units: Units = None,
    up: Up = None,
    crs: Crs = None,
    only: Annotated[
        str | None, option("NAME", "Only scans with this in their path, such as Area_5.")
    ] = None,
    columns: Columns = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    scratch: Scratch = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright evaluate segment tiles/test --model aerial

    Scores a model against the scans' own labels, pooled over all points and for each file.
    """
    result = pw.evaluate_segment(
        data,
        model,
        classes=classes,
        label_field=label_field,
        units=units,
        up=up,
        crs=crs,
        only=only,
        columns=columns,
        jobs=jobs,
        scheduler=scheduler,
        scratch=scratch,
        device=device,
    )
    if as_json:
        print_json(result.as_dict())
    else:
        _print_classes(result.scores)
        names = (
            str(path.relative_to(data) if path != data else path.name) for path in result.files
        )
        rows = [*zip(names, result.files.values(), strict=True), ("All", result.scores)]
        header: tuple[str, ...] = ("File", "Points", "mIoU", "OA", "mAcc", "F1")
        table = [header, *(_format_score_row(*row) for row in rows)]
        if result.scores.terrain:
            terrain = [("Ground error", "Terrain off"), *(_format_terrain(one) for _, one in rows)]
            table = [(*row, *more) for row, more in zip(table, terrain, strict=True)]
        print_table(table)
        if shared := result.scores.shared_points:
            print(f"Also scored: {format_count(shared, 'point')} whose id has several classes")
        print_remarks("Not scored", result.scores.not_scored, result.metres_assumed)
    raise typer.Exit(1 if result.failed else 0)


def _print_classes(scores: "Scores") -> None:
    """Print the table of each class's scores, and the confusion matrix."""
    rows = [("Class", "Points", "IoU", "Accuracy", "F1")]
    columns = scores.names, scores.confusion.sum(axis=1), scores.iou, scores.accuracy, scores.f1
    for name, points, iou, accuracy, f1 in zip(*columns, strict=True):
        iou_text = "absent" if math.isnan(iou) else _format_percent(iou)
        rows.append((name, f"{points:,}", iou_text, _format_percent(accuracy), _format_percent(f1)))
    print_table(rows)
    print()
    counts = zip(scores.names, scores.confusion, strict=True)
    body = [(name, *(f"{count:,}" for count in row)) for name, row in counts]
    print_table([("True \\ predicted", *scores.names), *body])
    print()


def _format_score_row(name: str, scores: "Scores") -> tuple[str, ...]:
    figures = scores.miou, scores.oa, scores.macc, scores.mean_f1
    return name, f"{scores.points:,}", *map(_format_percent, figures)


def _format_terrain(scores: "Scores") -> tuple[str, str]:
    if scores.terrain is None:
        return "-", "-"
    return _format_percent(scores.terrain.ground_error), _format_percent(scores.terrain.terrain_off)


def _format_percent(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.1f}"

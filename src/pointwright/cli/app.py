"""Registers the commands, and turns errors into one line and an exit status."""

from collections.abc import Callable, Sequence
from typing import Annotated

import typer

import pointwright as pw
from pointwright.cli import (
    complete,
    convert,
    doctor,
    evaluate,
    evaluate_complete,
    info,
    live,
    measure,
    prepare,
    segment,
    simulate,
    train,
    train_complete,
    view,
)
from pointwright.cli.output import print_error, showing_notices

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
# A command's help opens with an example, so its line in the list of commands is given here.
app.command(short_help="Label every point of a scan.")(segment.segment)
app.command(short_help="Fill in what the sensor did not see.")(complete.complete)
app.command(short_help="Measure the roof supports of a longwall face.")(measure.measure)
app.command(short_help="Turn a recording into clean clouds.")(prepare.prepare)
app.command(short_help="Label or complete a ROS 2 topic.")(live.live)
app.command(short_help="Describe a scan, a model or a recording.")(info.info)
app.command(short_help="Change a scan's format.")(convert.convert)
app.command(short_help="Draw a picture of a scan.")(view.view)
app.command(short_help="Show devices, threads and optional parts.")(doctor.doctor)


def _group(name: str, purpose: str, commands: dict[str, Callable[..., None]]) -> None:
    example = next(iter(commands.values())).__doc__
    group = typer.Typer(no_args_is_help=True, help=example, short_help=purpose)
    for summary, command in commands.items():
        group.command(short_help=summary)(command)
    app.add_typer(group, name=name)


_LABELS, _COMPLETES = "A model that labels points.", "A model that completes shapes."
_group("train", "Train a model.", {_LABELS: train.segment, _COMPLETES: train_complete.complete})
_group(
    "evaluate",
    "Score a model.",
    {_LABELS: evaluate.segment, _COMPLETES: evaluate_complete.complete},
)
_group("simulate", "Make labelled scans.", {"A longwall face, with true postures.": simulate.face})


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pointwright {pw.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Example: pointwright segment tile.laz --model aerial --out labelled.laz

    Labels LiDAR scans, completes what the sensor did not see, and measures roof supports.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    try:
        with showing_notices():
            app(arguments, prog_name="pointwright")
    except SystemExit as stop:  # How typer ends, after Ctrl-C too.
        return int(stop.code or 0)
    except pw.PointwrightError as error:
        print_error(error)
        return 2 if isinstance(error, pw.UsageError) else 1
    except OSError as error:
        print_error(error)
        return 1
    except MemoryError:
        print_error("there is not enough memory for this")
        return 1
    return 0

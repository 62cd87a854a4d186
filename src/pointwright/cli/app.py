"""Registers the commands, and turns errors into one line and an exit status."""

import inspect
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

import pointwright as pw
from pointwright.cli import (
    complete,
    doctor,
    export,
    files,
    live,
    measure,
    recordings,
    segment,
    simulate,
    train,
    view,
)
from pointwright.cli import complete as evaluate_complete
from pointwright.cli import files as info
from pointwright.cli import segment as evaluate
from pointwright.cli import train as prune
from pointwright.cli import train as train_complete
from pointwright.cli.output import make_streams_tolerant, print_error, show_notices
from pointwright.cli.stopping import SIGNAL_STATUS
from pointwright.runtime.signals import is_interrupt

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
Command = Callable[..., None]


def _help(command: Command) -> str:
    """Its docstring, marked so that the example at its head stays on one line, to be copied."""
    return f"\b\n{inspect.getdoc(command)}"


def _add(parent: typer.Typer, commands: dict[Command, str]) -> None:
    """A command's help opens with an example, so its line in the list of commands is given here."""
    for command, summary in commands.items():
        parent.command(help=_help(command), short_help=summary)(command)


def _group(name: str, purpose: str, commands: dict[Command, str]) -> None:
    group = typer.Typer(no_args_is_help=True, help=_help(next(iter(commands))), short_help=purpose)
    _add(group, commands)
    app.add_typer(group, name=name)


_add(
    app,
    {
        segment.segment: "Label every point of a scan.",
        complete.complete: "Fill in what the sensor did not see.",
        measure.measure: "Measure the roof supports of a longwall face.",
        view.view: "Show a scan as a page or a picture.",
        recordings.prepare: "Turn a recording into clean clouds.",
        live.live: "Label or complete a ROS 2 topic.",
        info.info: "Describe a scan, a model or a recording.",
        files.convert: "Change a scan's format.",
        prune.prune: "Make a model smaller and faster.",
        export.export: "Write a model as ONNX, to run without PyTorch.",
        doctor.doctor: "Show devices, threads and optional parts.",
    },
)
_LABELS, _COMPLETES = "A model that labels points.", "A model that completes shapes."
_group("train", "Train a model.", {train.segment: _LABELS, train_complete.complete: _COMPLETES})
_group(
    "evaluate",
    "Score a model.",
    {evaluate.evaluate_segment: _LABELS, evaluate_complete.evaluate_complete: _COMPLETES},
)
_group("simulate", "Make labelled scans.", {simulate.face: "A longwall face, with true postures."})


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
    with make_streams_tolerant(), show_notices():
        return _status_of(arguments)


def _status_of(arguments: Sequence[str] | None) -> int:
    try:
        return app(arguments, prog_name="pointwright", standalone_mode=False) or 0
    except typer.TyperException as error:
        _print_wrong_usage(error)
        return error.exit_code
    except pw.PointwrightError as error:
        print_error(error)
        return 2 if isinstance(error, pw.UsageError) else 1
    except OSError as error:
        print_error(error)
        return 1
    except MemoryError:
        print_error("there is not enough memory for this")
        return 1
    except SystemError as error:  # How Numba passes on a Ctrl-C that came inside a kernel.
        if not is_interrupt(error):
            raise
        return SIGNAL_STATUS + signal.SIGINT


def _print_wrong_usage(error: typer.TyperException) -> None:
    message, context = error.format_message(), getattr(error, "ctx", None)
    if message.startswith("Usage:"):  # No command was named, and this is the list of them.
        print(message, file=sys.stderr)
    else:
        stop = "" if message.endswith((".", "?")) else "."
        print_error(message + stop + (f" See `{context.command_path} --help`." if context else ""))

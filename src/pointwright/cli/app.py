"""The table of commands, and the turning of each error into one line and an exit status."""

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
    teach,
    train,
    view,
)
from pointwright.cli.output import make_streams_tolerant, print_error, show_notices
from pointwright.cli.stopping import SIGNAL_STATUS
from pointwright.runtime.signals import is_interrupt

Command = Callable[..., None]
Commands = dict[str, tuple[Command, str]]
"""By name: each command's function, and its line in the list of commands."""

_LABELS, _COMPLETES = "A model that labels points.", "A model that completes shapes."
_COMMANDS: Commands = {
    "segment": (segment.segment, "Label every point of a scan."),
    "complete": (complete.complete, "Fill in what the sensor did not see."),
    "measure": (measure.measure, "Measure the roof supports of a longwall face."),
    "teach": (teach.teach, "Label a scan with a few clicks, and make a model."),
    "view": (view.view, "Show a scan as a page or a picture."),
    "prepare": (recordings.prepare, "Turn a recording into clean clouds."),
    "live": (live.live, "Label or complete a ROS 2 topic."),
    "info": (files.info, "Describe a scan, a model or a recording."),
    "convert": (files.convert, "Change a scan's format."),
    "prune": (train.prune, "Make a model smaller and faster."),
    "export": (export.export, "Write a model as ONNX, to run without PyTorch."),
    "doctor": (doctor.doctor, "Show devices, threads and optional parts."),
}
_TRAIN: Commands = {"segment": (train.segment, _LABELS), "complete": (train.complete, _COMPLETES)}
_EVALUATE: Commands = {
    "segment": (segment.evaluate_segment, _LABELS),
    "complete": (complete.evaluate_complete, _COMPLETES),
}
_SIMULATE: Commands = {"face": (simulate.face, "A longwall face, with true postures.")}
_GROUPS = {
    "train": ("Train a model.", _TRAIN),
    "evaluate": ("Score a model.", _EVALUATE),
    "simulate": ("Make labelled scans.", _SIMULATE),
}


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"pointwright {pw.__version__}")
        raise typer.Exit


def _handle_root_options(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Example: pointwright segment tile.laz --model aerial --out labelled.laz

    Labels LiDAR scans, completes what the sensor did not see, and measures roof supports.
    """


def _format_help(command: Command) -> str:
    """Return the docstring, marked so that the example at its head is not wrapped."""
    return f"\b\n{inspect.getdoc(command)}"


def _add_commands(parent: typer.Typer, commands: Commands) -> None:
    for name, (command, summary) in commands.items():
        kind = segment.SegmentCommand if command is segment.segment else None
        parent.command(name, cls=kind, help=_format_help(command), short_help=summary)(command)


def _build_app() -> typer.Typer:
    root = typer.Typer(
        callback=_handle_root_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    _add_commands(root, _COMMANDS)
    for name, (summary, commands) in _GROUPS.items():
        first, _ = next(iter(commands.values()))
        group = typer.Typer(no_args_is_help=True, help=_format_help(first), short_help=summary)
        _add_commands(group, commands)
        root.add_typer(group, name=name)
    return root


app = _build_app()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    with make_streams_tolerant(), show_notices():
        return _run_command(arguments)


def _run_command(arguments: Sequence[str] | None) -> int:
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

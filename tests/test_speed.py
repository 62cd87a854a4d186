import inspect
import re
import subprocess
import sys

import typer

import pointwright as pw
from benchmarks.work import FLOORS, WORKS
from pointwright.cli.app import app
from pointwright.complete.model import CompleteModel
from pointwright.segment.model import SegmentModel


def iter_command_names(group, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from iter_command_names(command, (*words, name))
        else:
            yield " ".join([*words, name])


COMMANDS = list(iter_command_names(typer.main.get_command(app)))


def test_every_command_is_timed():
    assert "train segment" in COMMANDS
    timed = [f"{work.command} " for work in WORKS.values()]
    assert [name for name in COMMANDS if not any(t.startswith(f"{name} ") for t in timed)] == []


def test_every_public_function_and_method_of_a_model_is_timed():
    members = {name: getattr(pw, name) for name in pw.__all__}
    members |= vars(SegmentModel) | vars(CompleteModel)
    public = {name for name, value in members.items() if inspect.isfunction(value)}
    public.add("SupportWatch")
    timed = set()
    for work in WORKS.values():
        timed.update(re.findall(r"\b(?:pw|model)\.(\w+)\(", work.call))
    assert {name for name in public if not name.startswith("_")} == timed | {"tune_process"}


def test_every_row_has_a_floor_that_does_without_pointwright():
    assert {work.floor for work in WORKS.values()} == set(FLOORS)
    assert not any("pw" in floor.names for floor in FLOORS.values())


def test_no_commands_help_loads_a_heavy_library():
    script = (
        "import sys; from pointwright.cli.app import main\n"
        "for command in sys.argv[1:]: assert main([*command.split(), '--help']) == 0\n"
        "print(*sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, "", *COMMANDS]).decode()
    assert printed.count("Usage:") == 1 + len(COMMANDS)
    loaded = set(printed.splitlines()[-1].split())
    assert not loaded & {"torch", "numba", "numpy", "scipy", "onnxruntime", "matplotlib", "laspy"}


def test_the_process_ends_with_the_commands_status_and_all_its_output():
    command = [sys.executable, "-m", "pointwright"]
    assert subprocess.check_output([*command, "--version"]).split()[1].decode() == pw.__version__
    wrong = subprocess.run([*command, "no-such-command"], capture_output=True)
    assert (wrong.returncode, b"no-such-command" in wrong.stderr) == (2, True)

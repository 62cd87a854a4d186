"""What holds for every command."""

import io
import json
import os
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import typer

import pointwright as pw
from pointwright.api.complete import CompletedFile, CompleteResult
from pointwright.cli.app import app, main
from pointwright.segment.files import LabelledFile, SegmentResult

ROOT = typer.main.get_command(app)


def iter_commands(command, *words):
    yield " ".join(words), command
    for name, inner in getattr(command, "commands", {}).items():
        yield from iter_commands(inner, *words, name)


COMMANDS = dict(iter_commands(ROOT))


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_ascii_and_opens_with_an_example_that_parses(run, name):
    text = run(*name.split(), "--help").stdout
    assert text.isascii()
    example = text.split("\n\n")[1].strip()
    assert example.startswith(f"Example: pointwright {name}")
    assert "\n" not in example
    command, words = ROOT, shlex.split(example)[2:]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context(name, words)


def test_an_option_has_one_metavar_in_all_commands_and_always_a_help():
    metavars = defaultdict(set)
    for command in COMMANDS.values():
        for parameter in command.params:
            assert parameter.help
            metavars[parameter.opts[0]].add(parameter.metavar)
    assert metavars["--model"] == {"MODEL"}
    # --out names what is written, and --dust removes it in `prepare` and makes it in `simulate`.
    # --keep takes classes in `segment`, and a share of the size in `prune`.
    several = {name for name, found in metavars.items() if len(found) > 1 and name[0] == "-"}
    assert several <= {"--out", "--dust", "--keep"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("segmnt", "Did you mean 'segment'?"),
        ("info", "SCAN"),
        ("view a.laz", "--out"),
        ("view a.laz --out a.png --points many", "--points"),
        ("train segment a --modl b", "`pointwright train segment --help`"),
    ],
)
def test_wrong_usage_is_one_line(run, arguments, words):
    code, stdout, stderr = run(*arguments.split())
    assert (code, stdout, stderr.count("\n"), words in stderr) == (2, "", 1, True)


def test_without_a_command_they_are_listed(run):
    code, _, stderr = run()
    assert (code, "\n  segment " in stderr) == (2, True)


def test_many_results_get_a_summary(run, monkeypatch):
    labelled = LabelledFile(
        Path("a.bag"), Path("out/1.ply"), 100, 0.0, {"a": 25, "b": 75}, 0, 0, False, None
    )
    whole = CompletedFile(Path("a.bag"), Path("out/1.ply"), 0.0, [], 0, {}, False)
    monkeypatch.setattr(pw, "segment_files", lambda *_, **__: SegmentResult([labelled] * 12, {}))
    monkeypatch.setattr(
        pw, "complete_files", lambda *_, **__: CompleteResult([whole] * 12, {}, {}, [])
    )
    rest = "a.bag", "--model", "m", "--out", "out"
    assert run("segment", *rest).stdout == "Wrote out: 12 scans, 1,200 points, a 25.0%, b 75.0%\n"
    assert run("complete", *rest).stdout == "Wrote out: 12 scans, 0 objects\n"
    assert len(json.loads(run("segment", *rest, "--json").stdout)["files"]) == 12


@pytest.mark.parametrize(
    ("encoding", "name"), [("ascii", rb"\xe9\u7164"), ("cp1252", b"\xe9\\u7164")]
)
def test_what_a_console_cannot_show_is_escaped(tmp_path, monkeypatch, encoding, name):
    pw.write(pw.PointCloud(np.eye(3)), tmp_path / "é煤.ply")
    console = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", console)
    monkeypatch.setattr(sys, "stderr", console)
    assert [main(["info", str(tmp_path / f"é煤.{kind}")]) for kind in ("ply", "pcd")] == [0, 1]
    assert console.buffer.getvalue().count(name) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
@pytest.mark.parametrize("options", [(), ("--json",)])
def test_a_name_that_is_not_utf8_is_printed_with_escapes(run, tmp_path, options):
    scan = tmp_path / os.fsdecode(b"caf\xe9.ply")
    pw.write(pw.PointCloud(np.eye(3)), scan)
    done = run("view", scan, "--out", scan.with_suffix(".html"), *options)
    assert (done.code, r"caf\udce9.html" in done.stdout) == (0, True)


def test_a_closed_pipe_neither_stops_the_work_nor_changes_the_status(tmp_path):
    pw.write(pw.PointCloud(np.eye(3), {"ring": [1, 2, 3]}), tmp_path / "a.npz")
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "pointwright", "convert", "a.npz", "a.bin"]
    code = subprocess.call(command, cwd=tmp_path, stdout=writing, stderr=writing)
    os.close(writing)
    assert (code, len(pw.read(tmp_path / "a.bin"))) == (0, 3)

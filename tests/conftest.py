import os
from pathlib import Path
from typing import NamedTuple

import pytest

import pointwright as pw
from pointwright.cli.app import main

pw.tune_process()  # Before any test imports NumPy.


class Outcome(NamedTuple):
    code: int
    stdout: str
    stderr: str


@pytest.fixture(scope="session")
def data():
    """The folder of real scans."""
    folder = os.environ.get("POINTWRIGHT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("POINTWRIGHT_DATA does not name a folder of real scans")
    return Path(folder).resolve()


@pytest.fixture
def run(capsys):
    """Runs a command in this process: `run("info", path, "--json")`."""

    def run_command(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return run_command

"""The time and peak memory of a whole process."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pointwright as pw
from benchmarks import STARTING_ENVIRONMENT

_GO_BETWEEN = [sys.executable, "-I", str(Path(__file__).with_name("go_between.py"))]


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float


def command_cost(*arguments: object) -> Cost:
    """Run `pointwright` with these arguments."""
    return python_cost("-m", "pointwright", *arguments)


def python_cost(*arguments: object) -> Cost:
    """Run Python with these arguments, from the environment that the benchmark was given."""
    command = [*_GO_BETWEEN, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=STARTING_ENVIRONMENT, capture_output=True, errors="replace")
    if done.returncode:
        raise pw.PointwrightError(f"a timed process failed: {done.stderr.strip()}")
    return Cost(*map(float, done.stdout.split()))


def segment_command(scan: Path, model: str, out: Path) -> Cost:
    """Run `pointwright segment`, and remove its result."""
    cost = command_cost("segment", scan, "--model", model, "--out", out, "--overwrite")
    out.unlink()
    return cost

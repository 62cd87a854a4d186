"""The time and peak memory of a whole process."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pointwright as pw
from benchmarks import STARTING_ENVIRONMENT

_MEASURE_PROCESS = [sys.executable, "-I", str(Path(__file__).with_name("measure_process.py"))]


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float


def measure_command(*arguments: object) -> Cost:
    """Run `pointwright` with these arguments, and return its time and peak memory."""
    return measure_python("-m", "pointwright", *arguments)


def measure_python(*arguments: object) -> Cost:
    """Run Python with these arguments, and return its time and peak memory."""
    return measure_program(sys.executable, *arguments)


def measure_program(*arguments: object) -> Cost:
    """Run a program, from the environment that the benchmark was given."""
    command = [*_MEASURE_PROCESS, *map(str, arguments)]
    done = subprocess.run(command, env=STARTING_ENVIRONMENT, capture_output=True, errors="replace")
    if done.returncode:
        raise pw.PointwrightError(f"a timed process failed: {done.stderr.strip()}")
    return Cost(*map(float, done.stdout.split()))


def measure_segment_command(scan: Path, model: str, out: Path) -> Cost:
    """Run `pointwright segment`, and remove its result."""
    cost = measure_command("segment", scan, "--model", model, "--out", out, "--overwrite")
    out.unlink()
    return cost

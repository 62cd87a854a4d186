"""The results, for people and for programs."""

import json
import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.table import Column, Table


class Row(NamedTuple):
    what: str
    unit: str
    ours: float
    peer: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float | None:
        """How many times as fast we are, whether the unit is a rate or a time."""
        if self.peer is None:
            return None
        return self.ours / self.peer if self.unit.endswith("/s") else self.peer / self.ours


def hardware() -> str:
    described = Path("/proc/cpuinfo")
    lines = described.read_text().splitlines() if described.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"{next(names, platform.processor())}, {cores} cores, {platform.system()} "
        f"{platform.machine()}, Python {platform.python_version()}, torch {version('torch')}"
    )


def print_json(results: dict[str, list[Row]]) -> None:
    sections = {
        name: [{**row._asdict(), "ratio": row.ratio} for row in rows]
        for name, rows in results.items()
    }
    print(json.dumps({"hardware": hardware(), "sections": sections}, indent=2))


def print_table(results: dict[str, list[Row]]) -> None:
    figures = (Column(name, justify="right") for name in ("pointwright", "Peer", "Ratio"))
    table = Table("Section", "Work", "Unit", *figures, "Note", caption=hardware())
    for name, rows in results.items():
        for row in rows:
            ratio = "" if row.ratio is None else f"{row.ratio:.1f}x"
            cells = (row.what, row.unit, _figure(row.ours), _figure(row.peer), ratio, row.note)
            table.add_row(name, *cells)
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

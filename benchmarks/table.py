"""Printing the results as a table or as JSON."""

import json
import platform
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from rich.box import MARKDOWN
from rich.console import Console
from rich.table import Column, Table

from pointwright.runtime.threads import count_usable_cores


class Row(NamedTuple):
    what: str
    unit: str
    ours: float
    peer: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float | None:
        """How many times as good we are, whether the unit is a rate, a time or an error."""
        if self.peer is None or not self.ours:
            return None
        return self.ours / self.peer if self.unit.endswith("/s") else self.peer / self.ours

    HEADINGS = ("Work", "Unit", "pointwright", "Peer", "Ratio", "Note")

    def format_cells(self) -> list[str]:
        ratio = "" if self.ratio is None else f"{self.ratio:.1f}x"
        return [
            self.what,
            self.unit,
            _format_number(self.ours),
            _format_number(self.peer),
            ratio,
            self.note,
        ]

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "ratio": self.ratio}


class Costs(NamedTuple):
    cold_s: float
    warm_ms: float | None
    peak_mib: float


class CostRow(NamedTuple):
    """One piece of work at one size, beside its floor."""

    what: str
    size: str
    ours: Costs
    floor: Costs
    floor_name: str
    growth: float | None = None
    """The warm time over that of a tenth of the input."""

    HEADINGS = (
        "Work",
        "Size",
        "Cold, s",
        "Floor",
        "Ratio",
        "Warm, ms",
        "Floor",
        "Peak, MiB",
        "Floor",
        "Growth",
        "The floor",
    )

    def format_cells(self) -> list[str]:
        pairs = zip(self.ours, self.floor, strict=True)
        figures = [_format_number(value) for pair in pairs for value in pair]
        figures.insert(2, f"{self.ours.cold_s / self.floor.cold_s:.1f}x")
        growth = "" if self.growth is None else f"{self.growth:.1f}x"
        return [self.what, self.size, *figures, growth, self.floor_name]

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"ours": self.ours._asdict(), "floor": self.floor._asdict()}


Results = dict[str, list[Row | CostRow]]


def describe_hardware() -> str:
    described = Path("/proc/cpuinfo")
    lines = described.read_text("utf-8").splitlines() if described.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"{next(names, platform.processor())}, {count_usable_cores()} cores, {platform.system()} "
        f"{platform.machine()}, Python {platform.python_version()}, torch {version('torch')}"
    )


def print_json(results: Results) -> None:
    sections = {name: [row.to_json() for row in rows] for name, rows in results.items()}
    print(json.dumps({"hardware": describe_hardware(), "sections": sections}, indent=2))


def print_table(results: Results) -> None:
    console = Console(width=None if sys.stdout.isatty() else 200, markup=False, highlight=False)
    for name, rows in results.items():
        first, *figures, last = rows[0].HEADINGS
        columns = (Column(heading, justify="right") for heading in figures)
        table = Table(first, *columns, last, title=name, caption=describe_hardware(), box=MARKDOWN)
        for row in rows:
            table.add_row(*row.format_cells())
        console.print(table)


def _format_number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

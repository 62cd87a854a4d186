"""Comparing the verdicts of a survey with the truth of a simulated face."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pointwright as pw
from pointwright.supports.simulation.options import SCAN_SITUATIONS
from pointwright.supports.survey import POSTURE_COLUMNS


class TrueSupport(NamedTuple):
    posture: np.ndarray
    """(8,) in the order of `POSTURE_COLUMNS`."""
    faults: set[str]
    either: set[str]
    """The checks that may pass or fail, because the truth is near the limit or does not say."""
    is_gate: bool


class TrueFace(NamedTuple):
    supports: list[TrueSupport]
    situations: set[str]

    @property
    def is_clean(self) -> bool:
        """Whether the scan is whole and sound, whatever the supports do."""
        return not self.situations & set(SCAN_SITUATIONS)


def read_truth(folder: Path) -> TrueFace:
    """Read truth.csv, and truth.json if there is one. Without it, the folder names the trouble."""
    with (folder / "truth.csv").open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    details, situations = [{"either": ["step", "height"], "type": ""}] * len(rows), [folder.name]
    if (folder / "truth.json").exists():
        full = json.loads((folder / "truth.json").read_text("utf-8"))
        details, situations = full["supports"], full["situations"]
    faults = [set(row["faults"].split()) for row in rows]
    supports = [
        TrueSupport(
            np.array([float(row[name] or "nan") for name in POSTURE_COLUMNS]),
            own,
            {*detail["either"], *(after & {"spacing"})},  # A gap is a fault of both its sides.
            detail["type"] == "gate",
        )
        for row, detail, own, after in zip(rows, details, faults, [*faults[1:], set()], strict=True)
    ]
    return TrueFace(supports, set(situations))


def match_supports(survey: pw.Survey, truth: TrueFace) -> list[TrueSupport | None]:
    """Return the true support of each row: by number if the counts agree, or else by position."""
    if len(survey.supports) == len(truth.supports):
        return list(truth.supports)
    places = np.array([[one.figures[axis].value for axis in "xyz"] for one in survey.supports])
    placed = np.flatnonzero(np.isfinite(places[:, 0]))
    if not len(placed):
        return [None] * len(places)
    true_places = np.array([one.posture[:3] for one in truth.supports])
    nearest = np.nanargmin(np.linalg.norm(places[placed, None] - true_places, axis=2), axis=1)
    rows = np.arange(len(places))
    indices = rows + np.interp(rows, placed, nearest - placed).round().astype(int)
    return [truth.supports[index] if 0 <= index < len(true_places) else None for index in indices]


def find_wrong_verdicts(support: pw.Support, true: TrueSupport | None) -> Iterator[str]:
    """Yield each false alarm, and each fault whose check or whose support passed."""
    if true is None:
        if support.status != "unknown":
            yield f"no such support, but {support.status}"
        return
    for name in sorted(set(support.faults) - true.faults - true.either):
        yield f"false {name}"
    unsettled = support.unknown + (support.not_checked if support.status != "pass" else [])
    for name in sorted(true.faults - true.either - {*support.faults, *unsettled}):
        if name != "missing" or support.state != "hidden":
            yield f"missed {name}"

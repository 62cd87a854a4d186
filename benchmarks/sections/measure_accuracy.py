"""The errors of `measure` from the shipped model's labels, against simulated true postures."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from pointwright.supports.survey import POSTURE_COLUMNS

FIRST_SEED = 2_000_000
"""Far from the seeds that the model was trained on and the fits were developed on."""
FACES = 30
ERRORS = {
    "position": ("mm", 1000, slice(0, 3)),
    "height": ("mm", 1000, slice(3, 4)),
    "canopy pitch": ("°", 1, slice(4, 5)),
    "canopy roll": ("°", 1, slice(5, 6)),
    "leg angle": ("°", 1, slice(6, 7)),
    "shield angle": ("°", 1, slice(7, 8)),
}


def run(bench: Bench) -> Iterator[Row]:
    other = sorted(truth.parent for truth in (bench.data / "faces").glob("*/truth.csv"))
    yield from score_faces("another simulator", other)
    seed = FIRST_SEED + FACES * bench.seed
    own = pw.simulate_face(
        bench.scratch / "faces", seed=seed, faces=FACES, supports=10, overwrite=True
    )
    yield from score_faces("own simulator", [face.folder for face in own])


def score_faces(title: str, folders: Sequence[Path]) -> Iterator[Row]:
    model, tally, errors, deviations = pw.load_model("supports"), Counter[str](), [], []
    for folder in folders:
        with (folder / "truth.csv").open() as stream:
            truth = list(csv.DictReader(stream))
        try:
            found = pw.measure(folder / "face.laz", folder / "support.yaml", model=model).supports
        except pw.DataError:
            found = []
        tally["supports"] += len(truth)
        if len(found) != len(truth):
            tally["faces miscounted or refused"] += 1
            continue
        for support, true in zip(found, truth, strict=True):
            figures = [support.figures[name] for name in POSTURE_COLUMNS]
            values = [float(true[name]) for name in POSTURE_COLUMNS]
            errors.append(np.array([figure.value for figure in figures]) - values)
            deviations.append([figure.sd for figure in figures])
            faults = set(true["faults"].split())
            raised = set(support.faults) - {"step", "height"}  # The truth does not list these.
            tally["faults"] += len(faults)
            tally["faults left unknown"] += len(faults & set(support.unknown))
            tally["faults missed"] += len(faults - raised - set(support.unknown))
            tally["false alarms"] += len(raised - faults)
    if errors:
        yield from _summarise_errors(title, np.array(errors), np.array(deviations))
    note = f"{len(folders)} faces, {tally['supports']} supports, {tally['faults']} faults"
    for count in (
        "faces miscounted or refused",
        "faults missed",
        "faults left unknown",
        "false alarms",
    ):
        yield Row(f"{title}: {count}", "count", tally[count], note=note)


def _summarise_errors(title: str, errors: np.ndarray, deviations: np.ndarray) -> Iterator[Row]:
    for name, (unit, factor, columns) in ERRORS.items():
        given = np.isfinite(errors[:, columns]).all(axis=1)
        own, sd = errors[given, columns], deviations[given, columns]
        note = f"{given.mean():.0%} given, {np.mean(np.abs(own) <= 2 * sd):.0%} within 2 sd"
        yield Row(
            f"{title}: {name}, RMS", unit, factor * np.sqrt((own**2).sum(axis=1).mean()), note=note
        )

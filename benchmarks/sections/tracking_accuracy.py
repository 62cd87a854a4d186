"""`measure` on recordings of long simulated faces that have only a LiDAR and its IMU.

`python -m benchmarks.sections.tracking_accuracy 0 2` runs only those rows of `RUNS`.
"""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from benchmarks.verdicts import find_wrong_verdicts, read_truth

FIRST_SEED = 3_000_000
"""Far from the seeds that the tracker was developed on."""
SUPPORTS = 100
RUNS = [
    {"motion": "rail", "speed": 1.0, "mount": "upright", "beams": "os1-32"},
    {"motion": "walker", "speed": 1.2, "mount": "tilted", "beams": "os0-32"},
    {"motion": "rail", "speed": 1.0, "mount": "sideways", "beams": "vlp-16"},
    {"motion": "shearer", "speed": 0.5, "mount": "tilted", "beams": "os1-32"},
]


def run(bench: Bench) -> Iterator[Row]:
    for number, options in enumerate(RUNS):
        seed = FIRST_SEED + len(RUNS) * bench.seed + number
        yield from score_run(bench.scratch / "tracked", seed, options)


def score_run(folder: Path, seed: int, options: dict) -> Iterator[Row]:
    title = "{motion} at {speed} m/s, {mount} {beams}".format(**options)
    pw.simulate_face(
        folder,
        seed=seed,
        supports=SUPPORTS,
        points=100,
        bag=True,
        poses=False,
        overwrite=True,
        **options,
    )
    try:
        yield from score_survey(title, folder)
    finally:
        (folder / "run.mcap").unlink()  # It takes over a gigabyte.


def score_survey(title: str, folder: Path) -> Iterator[Row]:
    truth = json.loads((folder / "truth.json").read_text())["supports"]
    started = time.process_time()
    try:
        survey = pw.measure(folder / "run.mcap", folder / "support.yaml")
    except pw.DataError as error:
        yield Row(f"{title}: refused", "count", 1, note=str(error))
        return
    seconds = time.process_time() - started
    topics = pw.info(folder / "run.mcap").topics
    sweeps = next(topic.messages for topic in topics if topic.name == "/points")
    yield Row(
        f"{title}: all of measure", "ms a sweep", 1000 * seconds / sweeps, note=f"{sweeps} sweeps"
    )
    yield Row(f"{title}: supports found", "count", len(survey.supports), note=f"of {len(truth)}")
    if len(survey.supports) != len(truth):
        return
    pairs = list(zip(survey.supports, truth, strict=True))
    for name in ("spacing", "straightness"):
        errors = np.array(
            [
                found.figures[f"{name}_mm"].value - true[f"{name}_mm"]
                for found, true in pairs
                if true.get(f"{name}_mm") is not None
            ]
        )
        rms, given = np.sqrt(np.nanmean(errors**2)), np.isfinite(errors).sum()
        yield Row(f"{title}: {name}, RMS", "mm", rms, note=f"{given} given")
    wrong = [
        f"{found.number} {verdict}"
        for found, true in zip(survey.supports, read_truth(folder).supports, strict=True)
        for verdict in find_wrong_verdicts(found, true)
    ]
    faults = sum(len(true["faults"]) for true in truth)
    yield Row(
        f"{title}: wrong verdicts",
        "count",
        len(wrong),
        note=", ".join([f"{faults} faults", *wrong]),
    )
    yield Row(f"{title}: supports unknown", "count", sum(s.status == "unknown" for s, _ in pairs))
    bows = [abs(finding.size_mm) for finding in survey.findings if finding.kind == "bow"]
    yield Row(f"{title}: false bow", "mm", max(bows, default=0))
    others = [finding.kind for finding in survey.findings if finding.kind != "bow"]
    yield Row(f"{title}: other findings", "count", len(others), note=", ".join(others))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in map(int, sys.argv[1:]):
            for row in score_run(Path(scratch), FIRST_SEED + chosen, RUNS[chosen]):
                print(row, flush=True)

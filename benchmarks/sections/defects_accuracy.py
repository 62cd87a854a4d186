"""How often `measure` names a simulated scan's defects, and what verdicts follow from them."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from benchmarks.verdicts import find_wrong_verdicts, match_supports, read_truth

FIRST_SEED = 4_000_000
"""Far from the seeds that the model was trained on and the judging was developed on."""
FACES = {"none": 30, "doubled": 30, "drift": 30, "thin": 10}
SUPPORTS, POINTS = 12, 10_000
COUNTS = (
    "named where it lies",
    "as its own kind",
    "named where none is",
    "wrong verdicts",
    "miscounted",
    "miscounted without a note",
    "refused",
)


def run(bench: Bench) -> Iterator[Row]:
    model, seed = pw.load_model("supports"), FIRST_SEED + sum(FACES.values()) * bench.seed
    for kind, count in FACES.items():
        faces = pw.simulate_face(
            bench.scratch / kind,
            seed=seed,
            faces=count,
            supports=SUPPORTS,
            points=POINTS,
            situations=kind,
            overwrite=True,
        )
        seed += count
        tally = Counter[str]()
        for folder in (face.folder for face in faces):
            try:
                survey = pw.measure(folder / "face.laz", folder / "support.yaml", model=model)
                tally += _score(survey, folder)
            except pw.DataError:
                tally["refused"] += 1
        for name in COUNTS:
            yield Row(f"{kind}: {name}", "count", tally[name], note=f"{count} faces")


def _score(survey: pw.Survey, folder: Path) -> Counter[str]:
    planted = json.loads((folder / "truth.json").read_text("utf-8"))["defects"]
    truth = read_truth(folder)
    overlapping = [
        (found, true)
        for found in survey.scan_defects
        for true in planted
        if found.first <= true["last"] and true["first"] <= found.last
    ]
    rows = zip(survey.supports, match_supports(survey, truth), strict=True)
    is_miscounted = len(survey.supports) != len(truth.supports)
    counts = (
        bool(overlapping),
        any(found.kind == true["kind"] for found, true in overlapping),
        len(survey.scan_defects) - len(overlapping),
        sum(len(list(find_wrong_verdicts(*row))) for row in rows),
        is_miscounted,
        is_miscounted and not any(note.startswith("More supports") for note in survey.notes),
        False,
    )
    return Counter(dict(zip(COUNTS, counts, strict=True)))

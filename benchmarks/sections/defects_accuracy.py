"""How often `measure` names a simulated scan's defects, and what verdicts follow from them."""

from collections import Counter
from collections.abc import Iterator

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from pointwright.supports.sheet import Sheet
from pointwright.supports.simulation.files import simulate_scan
from pointwright.supports.simulation.options import FaceOptions

FIRST_SEED = 3_000_000
"""Far from the seeds that the model was trained on and the judging was developed on."""
FACES = {"none": 30, "doubled": 20, "drift": 20, "thin": 10}
SUPPORTS, POINTS = 12, 10_000


def run(bench: Bench) -> Iterator[Row]:
    model, seed = pw.load_model("supports"), FIRST_SEED + sum(FACES.values()) * bench.seed
    for kind, faces in FACES.items():
        tally = Counter[str]()
        for number in range(seed, seed + faces):
            options = FaceOptions(supports=SUPPORTS, points=POINTS, situations=kind)
            scanner, scan, truth = simulate_scan(number, options)
            sheet = Sheet.model_validate(scanner.face.design.to_sheet())
            try:
                tally += _score(pw.measure(scan, sheet, model=model), truth)
            except pw.DataError:
                tally["refused"] += 1
        seed += faces
        counts = "found", "named rightly", "named where none is", "wrong verdicts", "miscounted"
        for count in (*counts, "refused"):
            yield Row(f"{kind}: {count}", "count", tally[count], note=f"{faces} faces")


def _score(survey: pw.Survey, truth: dict) -> Counter[str]:
    tally = Counter[str]()
    overlapping = [
        (found, true)
        for found in survey.scan_defects
        for true in truth["defects"]
        if found.first <= true["last"] and true["first"] <= found.last
    ]
    tally["found"] = bool(overlapping)
    tally["named rightly"] = any(found.kind == true["kind"] for found, true in overlapping)
    tally["named where none is"] = len(survey.scan_defects) - len(overlapping)
    if len(survey.supports) != len(truth["supports"]):
        tally["miscounted"] = 1
        return tally
    for support, true in zip(survey.supports, truth["supports"], strict=True):
        faults, raised = set(true["faults"]), set(support.faults)
        missed = faults - raised - set(support.unknown)
        tally["wrong verdicts"] += len((missed | (raised - faults)) - set(true["either"]))
    return tally

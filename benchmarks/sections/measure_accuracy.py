"""The verdicts and the errors of `measure` from the shipped model's labels, on simulated faces."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from benchmarks.verdicts import TrueFace, find_wrong_verdicts, match_supports, read_truth
from pointwright.supports.survey import POSTURE_COLUMNS

FIRST_SEED = 5_000_000
"""Far from the seeds that the model was trained on and the rules were developed on."""
FACES = 100
TIDY_SEED, TIDY_FACES = 2_000_000, 30
ERRORS = {
    "position": ("mm", 1000, slice(0, 3)),
    "height": ("mm", 1000, slice(3, 4)),
    "canopy pitch": ("°", 1, slice(4, 5)),
    "canopy roll": ("°", 1, slice(5, 6)),
    "leg angle": ("°", 1, slice(6, 7)),
    "shield angle": ("°", 1, slice(7, 8)),
}


def run(bench: Bench) -> Iterator[Row]:
    other = sorted(truth.parent for truth in bench.data.glob("*faces/*/truth.csv"))
    yield from score_surveys("another simulator", measure_faces(other))
    seed = FIRST_SEED + FACES * bench.seed
    own = pw.simulate_face(
        bench.scratch / "faces", seed=seed, faces=FACES, situations="mixed", overwrite=True
    )
    yield from score_surveys("own simulator", measure_faces(face.folder for face in own))
    yield from score_tidy_faces(bench.scratch / "tidy", TIDY_SEED + TIDY_FACES * bench.seed)


def score_tidy_faces(folder: Path, seed: int) -> Iterator[Row]:
    tidy = pw.simulate_face(folder, seed=seed, faces=TIDY_FACES, supports=10, overwrite=True)
    yield from score_surveys("tidy faces", measure_faces(face.folder for face in tidy))


def measure_faces(folders: Iterable[Path]) -> Iterator[tuple[pw.Survey | None, TrueFace]]:
    """Yield each face's survey, or None if it is refused. The sheets describe no gate ends."""
    model = pw.load_model("supports")
    for folder in folders:
        try:
            survey = pw.measure(folder / "face.laz", folder / "support.yaml", model=model)
        except pw.DataError:
            survey = None
        yield survey, read_truth(folder)


def score_surveys(title: str, faces: Iterable[tuple[pw.Survey | None, TrueFace]]) -> Iterator[Row]:
    tally, wrong, errors, deviations = Counter[str](), [], [], []
    for index, (survey, truth) in enumerate(faces):
        scans = "clean" if truth.is_clean else "faulty"
        tally[scans] += 1
        if survey is None:
            tally["refused"] += 1
            continue
        if "fixed" not in truth.situations:  # A fixed sensor sees only a part of the face.
            tally["miscounted"] += len(survey.supports) != len(truth.supports)
        for support, true in zip(survey.supports, match_supports(survey, truth), strict=True):
            tally["supports"] += 1
            place = f"face {index}, support {support.number}"
            wrong += [f"{place}: {what}" for what in find_wrong_verdicts(support, true)]
            if true is None or (support.state == "other type" and true.is_gate):
                continue
            tally[f"{scans} faults"] += len(true.faults)
            tally[f"{scans} found"] += len(true.faults & set(support.faults))
            if truth.is_clean:
                tally["sound"] += not true.faults
                tally["unknown"] += not true.faults and support.status == "unknown"
            if truth.is_clean and "missing" not in true.faults:
                figures = [support.figures[name] for name in POSTURE_COLUMNS]
                errors.append([figure.value for figure in figures] - true.posture)
                deviations.append([figure.sd for figure in figures])

    size = f"{tally['clean']} clean and {tally['faulty']} faulty scans, {tally['supports']} rows"
    yield Row(f"{title}: wrong verdicts", "count", len(wrong), note="; ".join([size, *wrong]))
    for count in ("refused", "miscounted"):
        yield Row(f"{title}: faces {count}", "count", tally[count])
    shares = {
        "sound supports unknown, clean scans": ("unknown", "sound"),
        "faults found, clean scans": ("clean found", "clean faults"),
        "faults found, faulty scans": ("faulty found", "faulty faults"),
    }
    for what, (part, whole) in shares.items():
        share = 100 * tally[part] / max(tally[whole], 1)
        yield Row(f"{title}: {what}", "%", share, note=f"{tally[part]} of {tally[whole]}")
    if errors:
        yield from _summarise_errors(title, np.array(errors), np.array(deviations))


def _summarise_errors(title: str, errors: np.ndarray, deviations: np.ndarray) -> Iterator[Row]:
    for name, (unit, factor, columns) in ERRORS.items():
        given = np.isfinite(errors[:, columns]).all(axis=1)
        own, sd = errors[given, columns], deviations[given, columns]
        note = f"{given.mean():.0%} given, {np.mean(np.abs(own) <= 2 * sd):.0%} within 2 sd"
        yield Row(
            f"{title}: {name}, RMS", unit, factor * np.sqrt((own**2).sum(axis=1).mean()), note=note
        )

"""What a comparison lists on made-up faces whose true motion is known, in random coordinates."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from tests.supports.surveys import AHEAD, UP, compare, scan, set_supports

PAIRS = 100
SITUATIONS = ("standing", "advanced", "two runs", "snake", "sag", "drift")
WEB_M, PLANTED_M, SAG_M, DRIFT_M = 0.8, 0.15, 0.2, 0.3
WRONG_M = 0.1


def run(bench: Bench) -> Iterator[Row]:
    yield from score(bench.seed + 1000)


def score(seed: int, pairs: int = PAIRS) -> Iterator[Row]:
    rng = np.random.default_rng(seed)
    for situation in SITUATIONS:
        tally = Counter[str]()
        for _ in range(pairs):
            try:
                tally.update(_compare_pair(situation, rng))
            except pw.DataError:
                tally["refused"] += 1
        for count in ("planted move listed", "a move is wrong", "refused"):
            yield Row(f"{situation}: {count}", "count", tally[count], note=f"{pairs} pairs")


def _compare_pair(situation: str, rng: np.random.Generator) -> dict[str, int]:
    """Score two surveys of 20 to 150 supports, of which one has also moved on its own."""
    count = int(rng.integers(20, 151))
    rows, middle = np.arange(count), rng.uniform(0.25, 0.75) * count
    width = rng.uniform(0.1, 0.25) * count
    before, moves = set_supports(count, rng), np.zeros((count, 3))
    moves[:, AHEAD] = WEB_M * {
        "advanced": 1,
        "two runs": rows > middle,
        "snake": np.clip((rows - middle) / width + 0.5, 0, 1),
    }.get(situation, 0)
    if situation == "sag":
        moves[:, UP] = -SAG_M * np.exp(-(((rows - middle) / (width / 2)) ** 2))
    after = np.where(moves[:, [AHEAD]] > 0, set_supports(count, rng), before)
    planted = int(rng.choice(np.flatnonzero(np.isin(moves[:, AHEAD], (0, WEB_M)))))
    after[:, :3] += moves
    after[planted, AHEAD] -= PLANTED_M
    true = after[:, :3] - before[:, :3]
    if situation == "drift":  # The heading wanders, and so does the level.
        walk = rng.normal(size=(count, 3)).cumsum(axis=0).cumsum(axis=0)
        walk -= np.linspace(walk[0], walk[-1], count)
        after[:, :3] += walk * rng.uniform(0.2, 1) * DRIFT_M / np.abs(walk).max()
    frame = {"turn": rng.uniform(0, 360), "shift": rng.normal(0, 300, 3)} if rng.integers(2) else {}
    survey = compare(scan(before, rng), scan(after, rng, **frame))

    columns = "moved_forward_mm", "moved_left_mm", "moved_up_mm"
    found = np.array([[one.figures[name].value for name in columns] for one in survey.supports])
    errors = found / 1000 - true
    # Any group may stand for the face, so only the differences between supports must be right.
    is_right = np.abs(errors - np.median(errors, axis=0)).max() < WRONG_M
    return {
        "planted move listed": int(planted + 1 in survey.comparison.moved.get(columns[0], ())),
        "a move is wrong": int(not is_right),
    }

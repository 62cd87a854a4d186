"""The shipped aerial model's score on test tiles that are changed as other surveys differ."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from pointwright.segment.classes import IGNORED
from pointwright.segment.metrics import Scores

JITTER_M = 0.05
STRAY_RANGE_M = (10, 200)

Fields = dict[str, np.ndarray]
Changed = tuple[np.ndarray, Fields, np.ndarray]
"""Positions, fields and each point's true class index."""
Change = Callable[[np.ndarray, Fields, np.ndarray, np.random.Generator], Changed]


def run(bench: Bench) -> Iterator[Row]:
    model = pw.load_model("aerial")
    tiles = [pw.read(path) for path in bench.list_scans("aerial/test")]
    for name, change in CHANGES.items():
        rng = np.random.default_rng(bench.seed)
        scores = Scores.pool([score(model, tile, change, rng) for tile in tiles])
        yield Row(name, "mIoU", scores.miou)


def score(model: Any, tile: pw.PointCloud, change: Change, rng: np.random.Generator) -> Scores:
    fields = _drop_field(tile.fields, tile.label_name)
    xyz, fields, truth = change(tile.xyz, fields, model.classes.indices(tile.labels), rng)
    predicted = model.classes.indices(model.segment(pw.PointCloud(xyz, fields)).labels)
    return Scores.from_indices(model.classes.names, truth, predicted)


def _drop_field(fields: Fields, unwanted: str | None) -> Fields:
    return {name: values for name, values in fields.items() if name != unwanted}


def _take_rows(fields: Fields, rows: np.ndarray) -> Fields:
    return {name: values[rows] for name, values in fields.items()}


def _change_fields(change: Callable[[Fields], Fields]) -> Change:
    return lambda xyz, fields, truth, _: (xyz, change(fields), truth)


def _change_positions(change: Callable[[np.ndarray], np.ndarray]) -> Change:
    return lambda xyz, fields, truth, _: (change(xyz), fields, truth)


def _scale_intensity(factor: float) -> Change:
    return _change_fields(
        lambda fields: {**fields, "intensity": fields["intensity"] * float(factor)}
    )


def _drop_points(
    xyz: np.ndarray, fields: Fields, truth: np.ndarray, rng: np.random.Generator
) -> Changed:
    rows = np.flatnonzero(rng.random(len(xyz)) < 0.25)
    return xyz[rows], _take_rows(fields, rows), truth[rows]


def _repeat_points(
    xyz: np.ndarray, fields: Fields, truth: np.ndarray, rng: np.random.Generator
) -> Changed:
    rows = np.tile(np.arange(len(xyz)), 4)
    copies = xyz[rows[len(xyz) :]] + rng.normal(0, JITTER_M, (3 * len(xyz), 3))
    return np.concatenate([xyz, copies]), _take_rows(fields, rows), truth[rows]


def _add_outliers(
    xyz: np.ndarray, fields: Fields, truth: np.ndarray, rng: np.random.Generator
) -> Changed:
    rows = rng.integers(len(xyz), size=len(xyz) // 200)
    strays = xyz[rows]
    strays[:, 2] += rng.choice([-1, 1], len(rows)) * rng.uniform(*STRAY_RANGE_M, len(rows))
    return (
        np.concatenate([xyz, strays]),
        _take_rows(fields, np.concatenate([np.arange(len(xyz)), rows])),
        np.concatenate([truth, np.full(len(rows), IGNORED)]),
    )


CHANGES: dict[str, Change] = {
    "as is": _change_fields(dict),
    "intensity x 1/256": _scale_intensity(1 / 256),
    "intensity x 16": _scale_intensity(16),
    "no intensity": _change_fields(lambda fields: _drop_field(fields, "intensity")),
    "xyz only": _change_fields(lambda _: {}),
    "a quarter of the points": _drop_points,
    "four times the points": _repeat_points,
    # A shear, so that walls and trees stay upright.
    "30% slope": _change_positions(
        lambda xyz: xyz + np.outer(xyz[:, 0] - xyz[:, 0].min(), (0, 0, 0.3))
    ),
    "0.5% stray points": _add_outliers,
    "moved by 10^6 m": _change_positions(lambda xyz: xyz + 1e6),
}

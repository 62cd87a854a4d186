"""`teach`: scores after simulated clicks beside a random forest, and the time of a click.

A trial clicks once on each class. It then clicks five at a time, each on a random point that is
missed or falsely claimed for one of the five worst classes. All the scan's points are scored.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from pointwright.geometry.features import SHAPE_FEATURE_COUNT, compute_shape_features
from pointwright.geometry.ground import ground_height
from pointwright.geometry.neighbours import neighbourhoods
from pointwright.geometry.voxels import voxelise
from pointwright.segment.classes import IGNORED, Classes, read_classes
from pointwright.segment.metrics import Scores
from shipped.aerial.flight import COLUMNS
from shipped.aerial.simulation import simulate_site

CLICKS, WIRE_CLICKS, CLICKS_AT_A_TIME = 100, 30, 5
FOREST_SCALES, FOREST_NEIGHBOURS = (1, 2, 4, 8), 16
TIMED_POINTS = 1_000_000
WIRE_ID, MIN_WIRE_POINTS = 14, 300

Learn = Callable[[Sequence[int]], np.ndarray]
"""Learns the true classes of some more rows, and returns the class index of every row."""


class Trial(NamedTuple):
    """A scan without its labels, and the true class index of each row."""

    cloud: pw.PointCloud
    classes: Classes
    truth: np.ndarray

    @classmethod
    def from_cloud(cls, cloud: pw.PointCloud, classes: Classes) -> "Trial":
        truth = classes.indices(cloud.labels)
        fields = {name: field for name, field in cloud.fields.items() if name != cloud.label_name}
        return cls(pw.PointCloud(cloud.xyz, fields, crs=cloud.crs, name=cloud.name), classes, truth)

    def score(self, predicted: np.ndarray) -> Scores:
        return Scores.from_indices(self.classes.names, self.truth, predicted)

    def to_indices(self, labelled: pw.PointCloud, ids: dict[str, int]) -> np.ndarray:
        """Return the class index of each row of a result, whose classes have these ids."""
        indices = np.full(len(labelled), IGNORED)
        for name, label in ids.items():
            indices[labelled.labels == label] = self.classes.names.index(name)
        return indices


def run(bench: Bench) -> Iterator[Row]:
    means = []
    for name, trials in read_trials(bench).items():
        first, *others = run_trial(bench, name, *trials)
        means.append(first.ours)
        yield from (first, *others)
    yield Row(f"{CLICKS} clicks, mean", "mIoU", float(np.mean(means)))
    yield from run_wire_trials(bench)
    yield from time_clicks(bench)


def read_trials(bench: Bench) -> dict[str, list[Trial]]:
    """Return for each kind of scan the one that is clicked, and any for the saved model."""
    street = read_classes(bench.data / "street/classes.yaml")
    face = pw.read(min((bench.data / "faces").glob("*/face.laz")))
    town = pw.read(bench.data / "sites/test/ch_zurich.laz")
    return {
        "street": [Trial.from_cloud(pw.read(p), street) for p in bench.list_scans("street/test")],
        "face": [Trial.from_cloud(face, Classes.from_ids(range(4)))],
        "ch_zurich": [Trial.from_cloud(town, Classes.from_ids([2, 3, 4, 5, 6, 17]))],
    }


def run_trial(bench: Bench, name: str, trial: Trial, *others: Trial) -> Iterator[Row]:
    """Yield the mean scores over the seeds. The slow forest is run for the first seed only."""
    session, ours, saved = pw.teach(trial.cloud), [], []
    for seed in range(bench.seed, bench.seed + bench.seeds):
        while session.undo():
            pass
        ours.append(click(trial, teach_session(session, trial), seed).miou)
        if others:
            model = save_model(session, bench.scratch)
            saved.append(Scores.pool([score_model(model, one) for one in others]).miou)
    features = compute_forest_features(trial.cloud, session.voxel)
    forest = click(trial, teach_forest(features, trial), bench.seed).miou
    note = f"{min(ours):.1f} to {max(ours):.1f}, by {session.backbone}; random forest {forest:.1f}"
    yield Row(f"{CLICKS} clicks, {name}", "mIoU", float(np.mean(ours)), note=note)
    if others:
        yield Row(f"the saved model, on {len(others)} more frames", "mIoU", float(np.mean(saved)))


def click(trial: Trial, learn: Learn, seed: int, clicks: int = CLICKS) -> Scores:
    """Return the scores after a trial."""
    rng, truth = np.random.default_rng(seed), trial.truth
    is_scored = truth != IGNORED
    present = np.unique(truth[is_scored])
    rows, count = [rng.choice(np.flatnonzero(truth == index)) for index in present], 0
    while rows:
        predicted, count = learn(rows), count + len(rows)
        scores, wrong = trial.score(predicted), np.flatnonzero(is_scored & (predicted != truth))
        errors = [
            wrong[(truth[wrong] == index) | (predicted[wrong] == index)]
            for index in present[np.argsort(scores.iou[present])]
        ]
        worst = [found for found in errors if len(found)][:CLICKS_AT_A_TIME] * CLICKS_AT_A_TIME
        rows = [rng.choice(found) for found in worst[: min(CLICKS_AT_A_TIME, clicks - count)]]
    return scores


def teach_session(session: pw.TeachSession, trial: Trial) -> Learn:
    def learn(rows: Sequence[int]) -> np.ndarray:
        for row in rows:
            session.mark(row, trial.classes.names[trial.truth[row]])
        return trial.to_indices(session.predict(), session.class_ids)

    return learn


def compute_forest_features(cloud: pw.PointCloud, voxel: float) -> np.ndarray:
    """Return each point's intensity, and its shape and height above the ground at four scales."""
    columns = [] if cloud.intensity is None else [cloud.intensity[:, None]]
    no_values = np.empty((len(cloud), 0), np.float32)
    for scale in FOREST_SCALES:
        voxels, voxel_of_point = voxelise(cloud.xyz, no_values, np.full(3, voxel * scale))
        xyz = voxels.xyz.astype(np.float32)
        features = np.empty((len(xyz), SHAPE_FEATURE_COUNT + 1), np.float32)
        compute_shape_features(xyz, neighbourhoods(xyz, FOREST_NEIGHBOURS)[1], 1.0, features)
        features[:, -1] = xyz[:, 2] - ground_height(xyz, np.zeros(2, np.float32), 4, 2)
        columns.append(features[voxel_of_point])
    return np.concatenate(columns, axis=1, dtype=np.float32)


def teach_forest(features: np.ndarray, trial: Trial) -> Learn:
    from sklearn.ensemble import RandomForestClassifier

    marked: list[int] = []

    def learn(rows: Sequence[int]) -> np.ndarray:
        marked.extend(rows)
        forest = RandomForestClassifier(50, n_jobs=-1, random_state=0)
        return np.asarray(forest.fit(features[marked], trial.truth[marked]).predict(features))

    return learn


def save_model(session: pw.TeachSession, folder: Path) -> pw.SegmentModel:
    return pw.load_model(session.save(folder / "taught.safetensors", overwrite=True).model)


def score_model(model: pw.SegmentModel, trial: Trial) -> Scores:
    ids = dict(zip(model.classes.names, model.classes.written_ids, strict=True))
    return trial.score(trial.to_indices(model.segment(trial.cloud), ids))


def simulate_wires(seed: int, classes: Classes) -> Trial:
    """Return the first simulated village with wires, from this seed on."""
    while True:
        table = simulate_site(seed, kind="village", side=140, density=10)
        fields = dict(zip(COLUMNS[3:], table[:, 3:].astype(np.int32).T, strict=True))
        if np.count_nonzero(fields["label"] == WIRE_ID) >= MIN_WIRE_POINTS:
            return Trial.from_cloud(pw.PointCloud(table[:, :3], fields), classes)
        seed += 1


def run_wire_trials(bench: Bench, model: str = "aerial") -> Iterator[Row]:
    """Yield the scores of a class for wires. If the model has one, that is removed first."""
    old = {name: ids for name, ids in pw.info(model).classes.items() if name != "wire"}
    classes, ious, losses = Classes.from_id_lists({**old, "cable": (WIRE_ID,)}), [], []
    for seed in range(bench.seed, bench.seed + bench.seeds):
        trial, other = (simulate_wires(10**6 + 200 * seed + step, classes) for step in (0, 100))
        rng, session = np.random.default_rng(seed), pw.teach(trial.cloud, model)
        if "wire" in session.class_ids:
            session.remove_class("wire")
        untaught = save_model(session, bench.scratch)
        before = [score_model(untaught, one).iou for one in (trial, other)]
        learn, is_wire = teach_session(session, trial), trial.truth == len(old)
        predicted = learn([])
        for _ in range(WIRE_CLICKS // CLICKS_AT_A_TIME):
            wrong = np.flatnonzero((is_wire != (predicted == len(old))) & (trial.truth != IGNORED))
            predicted = learn(rng.permutation(wrong)[:CLICKS_AT_A_TIME].tolist())
        taught = save_model(session, bench.scratch)
        saved = [score_model(taught, one).iou for one in (trial, other)]
        after = np.array([trial.score(predicted).iou, *saved])
        ious.append(after[:, -1])
        losses.append(np.nanmax((np.array([before[0], *before]) - after)[:, :-1], axis=1))
    rows = (
        f"{WIRE_CLICKS} clicks add wires to a simulated site",
        "the saved model, on that site",
        "the saved model, on another",
    )
    for what, iou, loss in zip(rows, np.mean(ious, axis=0), np.max(losses, axis=0), strict=True):
        yield Row(what, "IoU", iou, note=f"an old class loses {max(loss, 0):.1f} at most")


def time_clicks(bench: Bench, clock: Callable[[], float] = time.perf_counter) -> Iterator[Row]:
    """Yield the times on a real airborne scan, which is repeated to a million points."""
    tile = pw.read(bench.data / "sites/train/nl_delft_centre_1.laz")
    rows = np.arange(TIMED_POINTS)
    cloud = tile.take(rows % len(tile))
    cloud.xyz[:, 0] += rows // len(tile) * np.ptp(tile.xyz[:, 0])
    pw.write(cloud, path := bench.scratch / "million.laz")
    started = clock()
    session = pw.teach(path, marks=bench.scratch / "million.marks")
    session.classify()
    yield Row("open a million points and run the network", "s", clock() - started)
    seconds, rng = [], np.random.default_rng(bench.seed)
    for row in rng.choice(TIMED_POINTS, CLICKS):
        started = clock()
        session.mark(row, str(cloud.labels[row]))
        session.classify()
        seconds.append(clock() - started)
    yield Row(f"a click, to the classes of all, at {CLICKS} clicks", "s", np.median(seconds[-9:]))
    started = clock()
    session.save(bench.scratch / "million.safetensors")
    yield Row("save the model", "s", clock() - started)

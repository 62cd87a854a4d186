"""Learning classes from marks, by Gaussian process regression on the cells' features.

With many marks, a subset of them serve as the regressors.

With a starting model, "as the model says" is one more class. Its examples are the marks that agree
with the model, and a few unmarked anchor points, which count for little.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from pointwright.geometry.sampling import random_subsample
from pointwright.segment.classes import IGNORED
from pointwright.segment.marks import RowMarks
from pointwright.teaching.features import ScanFeatures
from pointwright.teaching.kernel import SELF_KERNEL, build_vectors, compute_kernels, sum_kernels

_SHARPNESS = 8.0
"""The factor between a score and a logit."""

_CLICK_NOISE, _ANCHOR_NOISE, _JITTER = 0.002, 0.2, 1e-4
# A stroke of more cells than this is a brush or a lasso. It catches points by mistake, so the
# noise of its cells grows with this power of their number.
_CLICK_CELLS, _STROKE_EXPONENT = 8, 1.5
_MAX_REGRESSORS, _MAX_EXAMPLES = 320, 3000
_ANCHORS, _ANCHOR_CANDIDATES = 128, 8000
# An anchor that the marks pull this far from the model is dropped.
_MAX_ANCHOR_CHANGE = 0.2

_CELLS_PER_CALL = 1 << 15


class _Examples(NamedTuple):
    """Cells with the scores that they should get."""

    vectors: np.ndarray
    """(M, `VECTOR_WIDTH`) float32 results of `build_vectors`."""
    targets: np.ndarray
    """(M,) class indices, with `IGNORED` for "as the model says"."""
    sizes: np.ndarray
    """(M,) the number of cells in the cell's stroke, up to `_MAX_EXAMPLES`."""
    ranks: np.ndarray
    """(M,) the cell's place in a random order of its stroke. Low ones become regressors first."""

    def take(self, rows: np.ndarray) -> "_Examples":
        return _Examples(*(part[rows] for part in self))

    def compute_noise(self) -> np.ndarray:
        """Return the (M,) variances of the targets. A sample weighs as much as its whole stroke."""
        sampled_share = ((self.ranks.max() + 1) / self.sizes).clip(max=1)
        growth = (self.sizes / _CLICK_CELLS).clip(1) ** _STROKE_EXPONENT
        return np.asarray(_CLICK_NOISE * growth * sampled_share)


@dataclass(frozen=True)
class Learner:
    """A fitted classifier.

    Attributes:
        classes: the (C,) indices of the session's classes that can be predicted.
        columns: the (C,) column of each in the starting model's logits, or -1 if it is new.
        scored: the positions in `classes` of those that the marks give a score.
        regressors: (R, `VECTOR_WIDTH`) vectors.
        weights: (R, len(scored)) weights of their kernels.
        marked_rows: for each scan, the rows that had a mark.
    """

    classes: np.ndarray
    columns: np.ndarray
    scored: np.ndarray
    regressors: np.ndarray
    weights: np.ndarray
    marked_rows: list[np.ndarray]

    def predict(
        self, features: ScanFeatures, scan: int, cells: np.ndarray, logits: np.ndarray
    ) -> np.ndarray:
        """Return the (C, N) float32 probabilities of these cells of the scan with this number.

        `logits` are the starting model's (N, K) outputs for them, which the marks correct.
        """
        scores = np.empty((0, len(cells)), np.float32)
        if len(self.scored):
            vectors = build_vectors(features, scan, cells)
            scores = sum_kernels(vectors, self.regressors, self.weights)
        if not (self.columns >= 0).any():
            return np.asarray(softmax(scores * _SHARPNESS, axis=0))
        unchanged = 1 - scores.clip(0).sum(axis=0, keepdims=True)
        shares = softmax(np.concatenate([scores, unchanged]) * _SHARPNESS, axis=0)
        probabilities = _predict_by_model(logits, self.columns) * shares[-1]
        probabilities[self.scored] += shares[:-1]
        return np.asarray(probabilities)

    def classify(
        self, features: ScanFeatures, scan: int, cells: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the class index and the confidence of each of these cells."""
        indices, confidence = np.empty(len(cells), np.int16), np.empty(len(cells), np.float32)
        for start in range(0, len(cells), _CELLS_PER_CALL):
            part = slice(start, start + _CELLS_PER_CALL)
            probabilities = self.predict(
                features, scan, cells[part], features.logits.take(cells[part], axis=0)
            )
            indices[part] = self.classes.take(probabilities.argmax(axis=0))
            confidence[part] = probabilities.max(axis=0).clip(max=1)
        return indices, confidence


def fit_learner(
    scans: Sequence[ScanFeatures], marks: Sequence[RowMarks], columns: np.ndarray
) -> Learner:
    """Return the learner for the marks of these scans.

    `columns` gives each class's column in the starting model's logits, or -1 if it is new.
    """
    pairs = enumerate(zip(scans, marks, strict=True))
    examples = _join_examples([_collect_marks(one, n, own, columns) for n, (one, own) in pairs])
    changed = np.unique(examples.targets[examples.targets != IGNORED])
    classes = np.union1d(changed, np.flatnonzero(columns >= 0))
    # Every stroke gives its first cell before any gives its second, the latest stroke first.
    examples = examples.take(np.argsort(examples.ranks, kind="stable")[:_MAX_EXAMPLES])
    if not len(changed):
        regressors, weights = examples.vectors[:0], np.empty((0, 0), np.float32)
    elif (columns >= 0).any():
        regressors, weights = _regress_with_anchors(examples, changed, scans, columns)
    else:
        wanted = (examples.targets[:, None] == changed) - 1 / len(changed)
        regressors = examples.vectors[:_MAX_REGRESSORS]
        weights = _regress(examples.vectors, regressors, wanted, examples.compute_noise())
    scored = np.searchsorted(classes, changed)
    rows = [own.rows for own in marks]
    return Learner(classes, columns[classes], scored, regressors, weights, rows)


def _collect_marks(
    features: ScanFeatures, scan: int, marks: RowMarks, columns: np.ndarray
) -> _Examples:
    """Return an example for each marked cell, or for a sample of them. Its latest mark counts."""
    latest_first = np.argsort(-marks.strokes, kind="stable")
    kept = latest_first[features.is_usable[marks.rows[latest_first]]]
    kept = kept[np.sort(np.unique(features.cell_of_row[marks.rows[kept]], return_index=True)[1])]
    _, starts, sizes = np.unique(-marks.strokes[kept], return_index=True, return_counts=True)
    shuffled = np.random.default_rng(0).random(len(kept)) - marks.strokes[kept]
    kept, ranks = kept[np.argsort(shuffled)], np.arange(len(kept)) - np.repeat(starts, sizes)
    sizes = np.repeat(sizes.clip(max=_MAX_EXAMPLES), sizes)
    chosen = np.argsort(ranks, kind="stable")[:_MAX_EXAMPLES]
    cells, targets = features.cell_of_row[marks.rows[kept[chosen]]], marks.indices[kept[chosen]]
    if (columns >= 0).any():
        by_model = _predict_by_model(features.logits[cells], columns).argmax(axis=0)
        targets[targets == by_model] = IGNORED
    return _Examples(build_vectors(features, scan, cells), targets, sizes[chosen], ranks[chosen])


def _join_examples(parts: Sequence[_Examples]) -> _Examples:
    return _Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _choose_anchors(scans: Sequence[ScanFeatures], columns: np.ndarray) -> np.ndarray:
    """Return the vectors of random points, in which the model's rare classes are favoured."""
    vectors, predicted = [], []
    for number, features in enumerate(scans):
        cells = random_subsample(features.cell_of_row, -(-_ANCHOR_CANDIDATES // len(scans)))
        cells = cells[cells != IGNORED]
        vectors.append(build_vectors(features, number, cells))
        predicted.append(_predict_by_model(features.logits[cells], columns).argmax(axis=0))
    indices = np.concatenate(predicted)
    # The smallest of these keys are a weighted sample without replacement.
    keys = np.random.default_rng(0).exponential(np.sqrt(np.bincount(indices))[indices])
    return np.concatenate(vectors)[np.argsort(keys)[:_ANCHORS]]


def _regress_with_anchors(
    examples: _Examples, changed: np.ndarray, scans: Sequence[ScanFeatures], columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the regressors and weights for the marks, with anchors that hold the model's labels.

    Some anchors lie on what the user is changing. A first fit finds them, and a second omits them.
    """

    def fit(anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        vectors = np.concatenate([anchors, examples.vectors])
        targets = np.concatenate([np.full(len(anchors), IGNORED), examples.targets])
        noise = np.concatenate([np.full(len(anchors), _ANCHOR_NOISE), examples.compute_noise()])
        regressors = vectors[:_MAX_REGRESSORS]
        return regressors, _regress(vectors, regressors, targets[:, None] == changed, noise)

    anchors = _choose_anchors(scans, columns)
    change = sum_kernels(anchors, *fit(anchors)).sum(axis=0)
    return fit(anchors[change < _MAX_ANCHOR_CHANGE])


def _regress(
    vectors: np.ndarray, regressors: np.ndarray, wanted: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Return the (R, C) weights of a subset-of-regressors fit to (M, C) scores.

    The regressors are the first of the vectors. The fit is exact if they are all of them.
    """
    count = len(regressors)
    kernels = compute_kernels(vectors, regressors)
    factor = np.linalg.cholesky(kernels[:, :count] + _JITTER * np.eye(count))
    basis = solve_triangular(factor, kernels, lower=True, check_finite=False)
    # What the regressors cannot explain of a cell counts as noise (FITC).
    precision = 1 / (noise + (SELF_KERNEL - np.square(basis).sum(axis=0)).clip(0))
    weighted = basis * precision
    solution = np.linalg.solve(weighted @ basis.T + np.eye(count), weighted @ wanted)
    return np.ascontiguousarray(solve_triangular(factor.T, solution), np.float32)


def _predict_by_model(logits: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the starting model's (C, N) probabilities. A class with no column gets 0."""
    probabilities = np.zeros((len(columns), len(logits)), np.float32)
    known = logits.T[columns[columns >= 0]].astype(np.float32, order="C")
    probabilities[columns >= 0] = softmax(known, axis=0)
    return probabilities

"""Learning classes from marks, by Gaussian process regression on the cells' features.

The kernel has two terms. The global one compares features alone, so a mark teaches the whole scan.
The local one also compares positions, so a mark mends the object that it is on. With many marks,
a subset of them serve as the regressors.

With a starting model, "as the model says" is one more class. Its examples are the marks that agree
with the model, and a few unmarked anchor points, which count for little.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import prange
from scipy.linalg import solve_triangular
from scipy.special import softmax

from pointwright.geometry.sampling import random_subsample
from pointwright.runtime.jit import kernel, parallel_kernel
from pointwright.runtime.simd import WIDTH, broadcast, load, store
from pointwright.segment.classes import IGNORED
from pointwright.segment.marks import RowMarks
from pointwright.teaching.embedding import EMBEDDING_STEP, EMBEDDING_WIDTH, LOCAL_COLUMNS
from pointwright.teaching.features import ScanFeatures

_HEIGHT_WEIGHT = 0.32
_LOCAL_SHARE, _LOCAL_REACH_VOXELS = 0.25, 175.0
# Scans lie this far apart for the local term, so that it never joins two of them.
_SCAN_GAP = 100.0
_SHARPNESS = 8.0
"""The factor between a score and a logit."""

_CLICK_NOISE, _ANCHOR_NOISE, _JITTER = 0.002, 0.2, 1e-4
# A stroke of more cells than this is a brush or a lasso, and each of its cells counts for less.
_CLICK_CELLS, _STROKE_EXPONENT = 8, 0.75
_MAX_REGRESSORS, _MAX_EXAMPLES = 320, 3000
_ANCHORS, _ANCHOR_CANDIDATES = 128, 8000
# An anchor that the marks pull this far from the model is dropped.
_MAX_ANCHOR_CHANGE = 0.2

_GLOBAL_WIDTH = EMBEDDING_WIDTH - (LOCAL_COLUMNS.stop - LOCAL_COLUMNS.start) + 1
_VECTOR_WIDTH = EMBEDDING_WIDTH + 4
_LOCAL_START, _LOCAL_STOP = LOCAL_COLUMNS.start, LOCAL_COLUMNS.stop
# This many vectors are compared with each regressor at a time. They fit the fastest cache.
_PACK = 8 * WIDTH
_CELLS_PER_CALL = 1 << 15


class _Examples(NamedTuple):
    """Cells with the scores that they should get."""

    vectors: np.ndarray
    """(M, `_VECTOR_WIDTH`) float32 results of `_build_vectors`."""
    targets: np.ndarray
    """(M,) class indices, with `IGNORED` for "as the model says"."""
    noise: np.ndarray
    """(M,) variances of the targets."""
    ranks: np.ndarray
    """(M,) the cell's place in a random order of its stroke. Low ones become regressors first."""

    def take(self, rows: np.ndarray) -> "_Examples":
        return _Examples(*(part[rows] for part in self))


@dataclass(frozen=True)
class Learner:
    """A fitted classifier.

    Attributes:
        classes: the (C,) indices of the session's classes that can be predicted.
        columns: the (C,) column of each in the starting model's logits, or -1 if it is new.
        scored: the positions in `classes` of those that the marks give a score.
        regressors: (R, `_VECTOR_WIDTH`) vectors.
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
            vectors = _build_vectors(features, scan, cells)
            scores = _sum_kernels(vectors, self.regressors, self.weights)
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
                features, scan, cells[part], features.get_logits(cells[part])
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
        weights = _regress(examples.vectors, regressors, wanted, examples.noise)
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
    noise = _CLICK_NOISE * np.repeat(sizes / _CLICK_CELLS, sizes).clip(1) ** _STROKE_EXPONENT
    chosen = np.argsort(ranks, kind="stable")[:_MAX_EXAMPLES]
    cells, targets = features.cell_of_row[marks.rows[kept[chosen]]], marks.indices[kept[chosen]]
    if (columns >= 0).any():
        by_model = _predict_by_model(features.get_logits(cells), columns).argmax(axis=0)
        targets[targets == by_model] = IGNORED
    return _Examples(_build_vectors(features, scan, cells), targets, noise[chosen], ranks[chosen])


def _join_examples(parts: Sequence[_Examples]) -> _Examples:
    return _Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _choose_anchors(scans: Sequence[ScanFeatures], columns: np.ndarray) -> np.ndarray:
    """Return the vectors of random points, in which the model's rare classes are favoured."""
    vectors, predicted = [], []
    for number, features in enumerate(scans):
        cells = random_subsample(features.cell_of_row, -(-_ANCHOR_CANDIDATES // len(scans)))
        cells = cells[cells != IGNORED]
        vectors.append(_build_vectors(features, number, cells))
        predicted.append(_predict_by_model(features.get_logits(cells), columns).argmax(axis=0))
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
        noise = np.concatenate([np.full(len(anchors), _ANCHOR_NOISE), examples.noise])
        regressors = vectors[:_MAX_REGRESSORS]
        return regressors, _regress(vectors, regressors, targets[:, None] == changed, noise)

    anchors = _choose_anchors(scans, columns)
    change = _sum_kernels(anchors, *fit(anchors)).sum(axis=0)
    return fit(anchors[change < _MAX_ANCHOR_CHANGE])


def _regress(
    vectors: np.ndarray, regressors: np.ndarray, wanted: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Return the (R, C) weights of a subset-of-regressors fit to (M, C) scores.

    The regressors are the first of the vectors. The fit is exact if they are all of them.
    """
    count = len(regressors)
    kernels = _compute_kernels(vectors, regressors)
    factor = np.linalg.cholesky(kernels[:, :count] + _JITTER * np.eye(count))
    basis = solve_triangular(factor, kernels, lower=True, check_finite=False)
    # What the regressors cannot explain of a cell counts as noise (FITC).
    precision = 1 / (noise + (1 + _LOCAL_SHARE - np.square(basis).sum(axis=0)).clip(0))
    weighted = basis * precision
    solution = np.linalg.solve(weighted @ basis.T + np.eye(count), weighted @ wanted)
    return np.ascontiguousarray(solve_triangular(factor.T, solution), np.float32)


def _predict_by_model(logits: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the starting model's (C, N) probabilities. A class with no column gets 0."""
    probabilities = np.zeros((len(columns), len(logits)), np.float32)
    known = logits.T[columns[columns >= 0]].astype(np.float32, order="C")
    probabilities[columns >= 0] = softmax(known, axis=0)
    return probabilities


def _build_vectors(features: ScanFeatures, scan: int, cells: np.ndarray) -> np.ndarray:
    """Return the (N, `_VECTOR_WIDTH`) vectors that the kernel compares: global, and then local."""
    voxels, heights = features.voxel_of_cell.take(cells), features.heights.take(cells)
    return _write_vectors(features.embedding, features.positions, voxels, heights, scan)


@parallel_kernel
def _write_vectors(
    embedding: np.ndarray, positions: np.ndarray, voxels: np.ndarray, heights: np.ndarray, scan: int
) -> np.ndarray:
    vectors, step = np.empty((len(voxels), _VECTOR_WIDTH), np.float32), np.float32(EMBEDDING_STEP)
    for i in prange(len(voxels)):
        row, out = embedding[voxels[i]], vectors[i]
        for column in range(_LOCAL_START):
            out[column] = row[column] * step
        for column in range(EMBEDDING_WIDTH - _LOCAL_STOP):
            out[_LOCAL_START + column] = row[_LOCAL_STOP + column] * step
        out[_GLOBAL_WIDTH - 1] = heights[i] * _HEIGHT_WEIGHT
        for column in range(_LOCAL_STOP - _LOCAL_START):
            out[_GLOBAL_WIDTH + column] = row[_LOCAL_START + column] * step
        out[_VECTOR_WIDTH - 3] = positions[voxels[i], 0] / _LOCAL_REACH_VOXELS
        out[_VECTOR_WIDTH - 2] = positions[voxels[i], 1] / _LOCAL_REACH_VOXELS
        out[_VECTOR_WIDTH - 1] = scan * _SCAN_GAP
    return vectors


@kernel
def _pack_vectors(vectors: np.ndarray, start: int) -> np.ndarray:
    """Return `_PACK` vectors from this row on, as columns. The last row fills what is left."""
    pack = np.empty((_VECTOR_WIDTH, _PACK), np.float32)
    for i in range(_PACK):
        row = min(start + i, len(vectors) - 1)
        for column in range(_VECTOR_WIDTH):
            pack[column, i] = vectors[row, column]
    return pack


@kernel
def _write_squared_distances(
    regressors: np.ndarray, row: int, pack: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    """Write the squared distance from a regressor to each vector of a pack, over some columns."""
    for start in range(0, _PACK, 4 * WIDTH):
        a = b = c = d = broadcast(np.float32(0))
        for column in range(first, last):
            value = broadcast(regressors[np.uint32(row), np.uint32(column)])
            at = column * _PACK + start
            p, q = load(pack, at) - value, load(pack, at + WIDTH) - value
            r, s = load(pack, at + 2 * WIDTH) - value, load(pack, at + 3 * WIDTH) - value
            a, b, c, d = a + p * p, b + q * q, c + r * r, d + s * s
        store(out, start, a)
        store(out, start + WIDTH, b)
        store(out, start + 2 * WIDTH, c)
        store(out, start + 3 * WIDTH, d)


@kernel
def _compute_pack_kernels(pack: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """Return the (R, `_PACK`) kernels of the regressors with the vectors of a pack.

    Each term is (1 + distance / 4) ** -4, which is close to exp(-distance) and far quicker.
    """
    kernels = np.empty((len(regressors), _PACK), np.float32)
    far, near = np.empty(_PACK, np.float32), np.empty(_PACK, np.float32)
    four, share = np.float32(4), np.float32(_LOCAL_SHARE)
    for row in range(len(regressors)):
        _write_squared_distances(regressors, row, pack, 0, _GLOBAL_WIDTH, far)
        _write_squared_distances(regressors, row, pack, _GLOBAL_WIDTH, _VECTOR_WIDTH, near)
        for i in range(_PACK):
            first, second = four / (four + np.sqrt(far[i])), four / (four + np.sqrt(near[i]))
            first, second = first * first, second * second
            kernels[row, i] = first * first + share * second * second
    return kernels


def _compute_kernels(vectors: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """Return the (R, N) float64 kernels of R regressors with N vectors."""
    packs = (_pack_vectors(vectors, start) for start in range(0, len(vectors), _PACK))
    kernels = np.hstack([_compute_pack_kernels(pack, regressors) for pack in packs])
    return kernels[:, : len(vectors)].astype(np.float64)


@parallel_kernel
def _sum_kernels(vectors: np.ndarray, regressors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (C, N) scores of N vectors, for (R, C) weights."""
    scores = np.empty((weights.shape[1], len(vectors)), np.float32)
    for number in prange((len(vectors) + _PACK - 1) // _PACK):
        first, total = np.int64(number) * _PACK, np.empty(_PACK, np.float32)
        kernels = _compute_pack_kernels(_pack_vectors(vectors, first), regressors)
        for index in range(weights.shape[1]):
            _write_weighted_sum(kernels, weights, index, total)
            for i in range(min(_PACK, len(vectors) - first)):
                scores[index, first + i] = total[i]
    return scores


@kernel
def _write_weighted_sum(
    kernels: np.ndarray, weights: np.ndarray, index: int, out: np.ndarray
) -> None:
    for start in range(0, _PACK, 4 * WIDTH):
        a = b = c = d = broadcast(np.float32(0))
        for row in range(len(kernels)):
            weight, at = broadcast(weights[row, index]), row * _PACK + start
            a, b = a + load(kernels, at) * weight, b + load(kernels, at + WIDTH) * weight
            c = c + load(kernels, at + 2 * WIDTH) * weight
            d = d + load(kernels, at + 3 * WIDTH) * weight
        store(out, start, a)
        store(out, start + WIDTH, b)
        store(out, start + 2 * WIDTH, c)
        store(out, start + 3 * WIDTH, d)

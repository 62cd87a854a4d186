"""Learning classes from marks, by kernel ridge regression on the voxels' features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointwright.geometry.sampling import subsample_indices
from pointwright.geometry.spatial_sampling import farthest_point_sample
from pointwright.segment.marks import RowMarks
from pointwright.teaching.features import ScanFeatures, SessionFeatures


def _kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = a.astype(np.float32), b.astype(np.float32)
    squared = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T
    return np.exp(-np.sqrt(squared.clip(0)))


@dataclass(frozen=True)
class Learner:
    """A fitted classifier."""

    classes: np.ndarray
    columns: np.ndarray
    centres: np.ndarray
    weights: np.ndarray
    marked_rows: list[np.ndarray]

    def score(self, features: ScanFeatures, voxels: np.ndarray) -> np.ndarray:
        """Return the (N, classes) scores of these voxels."""
        prior = _compute_prior(features.logits[voxels], self.columns)
        return prior + _kernel(features.embedding[voxels], self.centres) @ self.weights

    def predict(self, features: ScanFeatures, voxels: np.ndarray) -> np.ndarray:
        """Return the (N, classes) probabilities of these voxels."""
        parts = np.array_split(voxels, len(voxels) // 4096 + 1)
        weights = np.exp(6 * np.concatenate([self.score(features, part) for part in parts]))
        return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    def classify(self, features: ScanFeatures, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the class index and the confidence of each of these voxels."""
        probabilities = self.predict(features, voxels)
        return self.classes[probabilities.argmax(axis=1)], probabilities.max(axis=1)


def _compute_prior(logits: np.ndarray, columns: np.ndarray) -> np.ndarray:
    prior = np.zeros((len(logits), len(columns)), np.float32)
    if (columns >= 0).any():
        kept = logits[:, columns[columns >= 0]].astype(np.float32)
        kept = np.exp(kept - kept.max(axis=1, keepdims=True))
        prior[:, columns >= 0] = kept / kept.sum(axis=1, keepdims=True)
    return prior


def fit_learner(
    features: SessionFeatures, marks: Sequence[RowMarks], columns: np.ndarray
) -> Learner:
    """Return the learner for these marks. `columns` has each class's logit, or -1 if it is new."""
    centres, logits, indices = [], [], []
    for scan, marked in zip(features.scans, marks, strict=True):
        for stroke in np.unique(marked.strokes):
            at = np.flatnonzero((marked.strokes == stroke) & scan.is_usable[marked.rows])
            at = at[subsample_indices(len(at), 16)]
            voxels = scan.voxel_of_row[marked.rows[at]]
            centres.append(scan.embedding[voxels])
            logits.append(scan.logits[voxels])
            indices.append(marked.indices[at])
    first = features.scans[0]
    centre = np.concatenate([first.embedding[:0], *centres])
    index = np.concatenate([np.empty(0, np.int16), *indices])
    classes = np.union1d(index, np.flatnonzero(columns >= 0))
    prior = _compute_prior(np.concatenate([first.logits[:0], *logits]), columns[classes])
    gram = _kernel(centre, centre) + 0.02 * np.eye(len(centre))
    weights = np.linalg.solve(gram, (index[:, None] == classes) - prior).astype(np.float32)
    return Learner(classes, columns[classes], centre, weights, [one.rows for one in marks])


def find_unsure_voxels(
    learner: Learner, features: ScanFeatures, voxels: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions in `voxels` of up to `count` unsure ones, and their confidences."""
    if not len(voxels) or count < 1:
        return voxels[:0], np.empty(0)
    confidence = learner.classify(features, voxels)[1]
    unsure = np.argsort(confidence)[: max(count, len(voxels) // 50)]
    found = unsure[farthest_point_sample(features.positions[voxels[unsure]], count)[0]]
    return found, confidence[found]

"""Reducing a network's features to a short vector for each voxel, in which distance is likeness.

Groups of features are standardised, weighted and reduced by principal component analysis. Most are
then smoothed over the neighbours by edge-preserving diffusion, so that the voxels of one surface
become alike and a mark on it reaches all of it.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numba import prange

from pointwright.geometry.features import SHAPE_FEATURE_COUNT
from pointwright.runtime.jit import parallel_kernel
from pointwright.runtime.simd import WIDTH, broadcast, load, store
from pointwright.segment.networks.swift_settings import GEOMETRY_COLUMNS, OCCUPANCY_COLUMNS
from pointwright.segment.spec import SegmentSpec
from pointwright.teaching.grid import compute_probabilities

if TYPE_CHECKING:
    from pointwright.teaching.networks import TileFeatures


class EmbeddingPart(NamedTuple):
    """Some columns of the embedding, and the variance that each group of features gives them."""

    width: int
    variances: Mapping[str, float]


# The variances were fitted by gradient descent, to the scores of simulated clicking. The learner
# compares voxels anywhere by the global parts, and voxels near each other by the local ones.
_GLOBAL_SMOOTH = EmbeddingPart(
    28,
    {
        "classes": 0.03,
        "decoder": 0.035,
        "encoder": 0.035,
        "parent": 0.015,
        "shape": 0.01,
        "fields": 0.004,
    },
)
_LOCAL_SMOOTH = EmbeddingPart(12, {"classes": 0.03, "fields": 0.05, "heights": 0.06})
_LOCAL_SHARP = EmbeddingPart(4, {"fields": 0.01, "heights": 0.015})
_GLOBAL_SHARP = EmbeddingPart(12, {"classes": 0.034, "decoder": 0.005, "heights": 0.008})
_PARTS = (_GLOBAL_SMOOTH, _LOCAL_SMOOTH, _LOCAL_SHARP, _GLOBAL_SHARP)

EMBEDDING_WIDTH = sum(part.width for part in _PARTS)
LOCAL_COLUMNS = slice(_GLOBAL_SMOOTH.width, EMBEDDING_WIDTH - _GLOBAL_SHARP.width)
"""The columns of the local parts. The others are global."""
EMBEDDING_STEP = 1 / 4096
"""The embedding is stored in 16-bit integers, as multiples of this."""

_SMOOTH_WIDTH = _GLOBAL_SMOOTH.width + _LOCAL_SMOOTH.width
_TEMPERATURE = 2.5
# This share of a group's mean deviation is added to each, so that a dead feature stays small.
_DEVIATION_FLOOR = 0.3
_TINY_VARIANCE = 1e-6
_DIFFUSION_STEPS = 9
# A neighbour's weight falls with its squared distance in the first columns, on this scale.
_EDGE_COLUMNS, _EDGE_SCALE = 16, 0.018


class Projection(NamedTuple):
    """The affine map from the result of `collect_features` to the embedding before smoothing."""

    matrix: np.ndarray
    offset: np.ndarray


def collect_features(tile: "TileFeatures", rows: np.ndarray) -> np.ndarray:
    """Return the features of these voxels at the two finest levels, and their soft classes."""
    return np.concatenate([tile.gather(rows, 2), _soften_classes(tile.logits[rows])], axis=1)


def fit_projection(sample: np.ndarray, spec: SegmentSpec, tile: "TileFeatures") -> Projection:
    """Return the projection for a sample from `collect_features`. Any tile gives the layout."""
    groups, mean = _locate_groups(spec, tile), sample.mean(axis=0, dtype=np.float64)
    centred = sample - mean
    covariance = centred.T @ centred / len(sample)
    deviations, blocks = np.sqrt(covariance.diagonal()), []
    for part in _PARTS:
        scale = np.zeros(len(mean))
        for name, variance in part.variances.items():
            own = deviations[groups[name]]
            if np.square(own).sum() > _TINY_VARIANCE:
                factors = 1 / (own + _DEVIATION_FLOOR * own.mean())
                if name == "classes":  # Probabilities share one scale already.
                    factors[:] = 1
                scale[groups[name]] = factors * np.sqrt(variance / np.square(own * factors).sum())
        used = np.flatnonzero(scale)
        scaled = covariance[np.ix_(used, used)] * np.outer(scale[used], scale[used])
        axes = np.linalg.eigh(scaled)[1][:, ::-1][:, : part.width]
        blocks.append(np.zeros((len(mean), part.width)))
        blocks[-1][used, : axes.shape[1]] = scale[used, None] * axes
    matrix = np.concatenate(blocks, axis=1)
    return Projection(matrix.astype(np.float32), (mean @ matrix).astype(np.float32))


def embed_tile(tile: "TileFeatures", projection: Projection) -> np.ndarray:
    """Return the (V, `EMBEDDING_WIDTH`) int16 embedding of a tile's voxels."""
    values = tile.project(projection.matrix, 2, _soften_classes(tile.logits))
    values -= projection.offset
    neighbours = tile.graph[0].neighbours
    weights = _weigh_neighbours(values, neighbours, _EDGE_SCALE)
    smooth = values[:, :_SMOOTH_WIDTH].copy()
    spare = np.empty_like(smooth)
    for _ in range(_DIFFUSION_STEPS):
        _average_neighbours(smooth, neighbours, weights, spare)
        smooth, spare = spare, smooth
    values[:, :_SMOOTH_WIDTH] = smooth
    values *= 1 / EMBEDDING_STEP
    limit = np.iinfo(np.int16).max
    return values.clip(-limit, limit, out=values).astype(np.int16)


def _soften_classes(logits: np.ndarray) -> np.ndarray:
    return compute_probabilities(logits / _TEMPERATURE)


def _locate_groups(spec: SegmentSpec, tile: "TileFeatures") -> dict[str, np.ndarray]:
    """Return the columns of each group of features in the result of `collect_features`."""
    at, fields = GEOMETRY_COLUMNS + OCCUPANCY_COLUMNS, list[int]()
    for item in spec.inputs:
        fields += range(at, at + item.width) if item.name != "terrain" else ()
        at += item.width
    widths = [part.shape[1] for level in tile.levels[:2] for part in level]
    parts = np.split(np.arange(sum(widths) + tile.logits.shape[1]), np.cumsum(widths))
    return {
        "shape": parts[0][:SHAPE_FEATURE_COUNT],
        "heights": parts[0][SHAPE_FEATURE_COUNT:GEOMETRY_COLUMNS],
        "fields": np.array(fields, int),
        "encoder": parts[1],
        "decoder": parts[2],
        "parent": parts[len(tile.levels[0]) + 1],
        "classes": parts[-1],
    }


@parallel_kernel
def _weigh_neighbours(values: np.ndarray, neighbours: np.ndarray, scale: float) -> np.ndarray:
    """Return Gaussian weights of each row's neighbours by their likeness, which sum to 1."""
    weights, factor = np.empty(neighbours.shape, np.float32), np.float32(-1 / scale)
    for i in prange(len(values)):
        total = np.float32(0)
        for k in range(neighbours.shape[1]):
            j, squared = np.uint32(neighbours[i, k]), np.float32(0)
            for column in range(_EDGE_COLUMNS):
                squared += (values[j, column] - values[i, column]) ** 2
            weights[i, k] = np.exp(max(squared * factor, np.float32(-20)))
            total += weights[i, k]
        for k in range(neighbours.shape[1]):
            weights[i, k] /= total
    return weights


@parallel_kernel
def _average_neighbours(
    values: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Write the weighted means of the neighbours' rows, whose width is a multiple of `WIDTH`."""
    width = values.shape[1]
    for i in prange(len(values)):
        for column in range(0, width, WIDTH):
            total = broadcast(np.float32(0))
            for k in range(neighbours.shape[1]):
                row = load(values, neighbours[i, k] * width + column)
                total = total + row * broadcast(weights[i, k])
            store(out, i * width + column, total)

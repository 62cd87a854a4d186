"""Searching for the grasps of one object: lines of approach are sampled, scored and refined."""

from typing import NamedTuple

import numpy as np

from pointwright.complete.free_space import FreeSpace
from pointwright.complete.grasping import jaws
from pointwright.complete.grasping.bodies import Chunks, VoxelShape, split_into_chunks
from pointwright.complete.grasping.clearance import measure_clearances
from pointwright.complete.grasping.quality import (
    LEVER_M,
    GraspCandidates,
    score_clearance,
    score_fits,
    score_sight,
)
from pointwright.geometry.boxes import footprint_heading
from pointwright.geometry.transforms import cross, normalise

_MIN_SCORE = 0.01
_HEADINGS = 12  # Closing directions that are tried from above, through the centre.
_TILTS_DEG = (0, 0, 0, 0, -20, 20, -45, 45, -70, 70, -88, 88)  # From straight down.
_TOP_RISE = 0.8  # A point whose normal has a greater z lies on a top or an underside.
_LEVEL_RISE = 0.35  # Below this, most closing axes are made level.
_REFINED = 10
_JITTER_M, _JITTER_RAD = 0.006, 0.07


class Obstacles(NamedTuple):
    """What is around an object, in metres from its centre."""

    points: Chunks
    floor: float
    space: FreeSpace | None = None
    """In the scene's own coordinates."""


class GraspSearch:
    """The search around one shape, with the origin at its centre."""

    def __init__(self, shape: VoxelShape, joint_centre: np.ndarray, sizes: jaws.JawSizes) -> None:
        """`joint_centre` is the (3,) centre of the shape and the neighbours that it touches."""
        self._centre, self._joint_centre = shape.centre, joint_centre - shape.centre
        self._xyz, self._normals, self._sizes = shape.xyz - shape.centre, shape.normals, sizes
        table = np.column_stack([self._xyz, shape.doubts, shape.normals, shape.outward])
        self._own = split_into_chunks(table)
        self._heading = footprint_heading(self._xyz[::4].astype(np.float32))
        self._rng = np.random.default_rng(0)

    def run(self, obstacles: Obstacles, lines: int, spread: float = LEVER_M) -> GraspCandidates:
        """Return the grasps that are clear of the obstacles, best first.

        This many lines are tried, and then half as many near the best. Their density halves at
        the distance `spread` from the centre.
        """
        found = self._try_lines(*self._sample_lines(lines, spread), obstacles)
        if not len(found.scores):
            return found
        best = found.take(np.argsort(-found.scores)[:_REFINED])
        return found.join(self._try_lines(*self._vary_lines(best, lines // 2), obstacles))

    def _sample_lines(self, count: int, spread: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the origins and frames of lines through random points, and through the centre."""
        rng, xyz = self._rng, self._xyz
        is_side = np.abs(self._normals[:, 2]) < _TOP_RISE
        weights = np.where(is_side, 1, 0.3) / (np.hypot(*xyz.T[:2]) + spread)
        rows = rng.choice(len(xyz), count, p=weights / weights.sum())
        origins, closing = xyz[rows], self._normals[rows].astype(float)
        # A top is pinched against the underside, or spanned along an axis of the footprint.
        uses_footprint = rng.random(count) < np.where(is_side[rows], 0.15, 0.5)
        turns, tilts = rng.integers(2, size=count) / 2, rng.choice(_TILTS_DEG, (count, 1))
        turns[:_HEADINGS], uses_footprint[:_HEADINGS] = np.arange(_HEADINGS) / _HEADINGS, True
        origins[:_HEADINGS] = tilts[:_HEADINGS] = 0
        angles = self._heading + np.pi * turns[uses_footprint]
        closing[uses_footprint] = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
        closing[(np.abs(closing[:, 2]) < _LEVEL_RISE) & (rng.random(count) < 0.8), 2] = 0
        closing = normalise(closing + rng.normal(0, 1e-4, (count, 3)))  # None is exactly upright.
        sideways, tilts = normalise(cross(closing, np.eye(3)[2])), np.radians(tilts)
        approach = np.cos(tilts) * cross(closing, sideways) + np.sin(tilts) * sideways
        return origins, _make_frames(closing, approach)

    def _vary_lines(self, best: GraspCandidates, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return lines near the best ones, turned to their surfaces and moved to the centre."""
        rng, near = self._rng, best.take(np.arange(count) % len(best.scores))
        across, closing, approach = near.frames.transpose(2, 0, 1)
        shares, noise = rng.random((4, count, 1)), rng.normal(size=(3, count, 1))
        closing = closing + shares[0] * (near.normals - closing)
        closing += (shares[1] < 0.5) * _JITTER_RAD * noise[0] * across
        approach = approach + (shares[2] < 0.5) * 3 * _JITTER_RAD * noise[1] * across
        approach[:, 2] = np.minimum(approach[:, 2], -0.03)
        offsets = (near.contacts * across).sum(axis=1, keepdims=True)
        origins = near.contacts + (_JITTER_M * noise[2] - shares[3] * offsets) * across
        return origins, _make_frames(normalise(closing), approach)

    def _try_lines(
        self, origins: np.ndarray, frames: np.ndarray, obstacles: Obstacles
    ) -> GraspCandidates:
        """Fit the gripper on each line, and return the best fits that are clear."""
        own, others, sizes = self._own[:2], obstacles.points[:2], self._sizes
        downward = frames[:, 2, 2] <= 0
        origins, frames = origins[downward], frames[downward]
        fits = jaws.fit_jaws(own, others, _join_poses(origins, frames), sizes, obstacles.floor)
        fits = fits[fits[:, jaws.HELD] >= 0]
        lines = fits[:, jaws.LINE].astype(int)
        found = score_fits(fits, origins[lines], frames[lines], self._joint_centre)
        best = np.argsort(-found.scores)[: len(downward)]
        found = found.take(best[found.scores[best] > _MIN_SCORE])
        grippers = _join_poses(found.tips, found.frames), found.widths, sizes
        metres, doubts = np.minimum(
            measure_clearances(own, *grippers, False), measure_clearances(others, *grippers, True)
        ).T
        scores = found.scores * score_clearance(doubts)
        is_kept = (metres >= jaws.MARGIN) & (scores > _MIN_SCORE)
        if obstacles.space is not None:
            scores *= score_sight(found, self._centre, sizes, obstacles.space)
        return found._replace(scores=scores).take(is_kept)


def _join_poses(origins: np.ndarray, frames: np.ndarray) -> np.ndarray:
    return np.concatenate([frames, origins[:, :, None]], axis=2, dtype=np.float32)


def _make_frames(closing: np.ndarray, approach: np.ndarray) -> np.ndarray:
    """Return (L, 3, 3) frames with these unit y axes, whose z axes are nearest to `approach`."""
    across = normalise(cross(closing, approach))
    return np.stack([across, closing, cross(across, closing)], axis=2)

"""Searching for the grasps of one object: lines of approach are sampled, scored and refined."""

from typing import NamedTuple

import numpy as np

from pointwright.complete.grasping import jaws
from pointwright.complete.grasping.bodies import Body, Chunks, split_into_chunks
from pointwright.complete.grasping.clearance import measure_clearances
from pointwright.geometry.boxes import footprint_heading
from pointwright.geometry.transforms import normalise

MIN_SCORE = 0.01

_HEADINGS = 12  # Closing directions that are tried from above, through the centre.
_TILTS_DEG = (
    0,
    0,
    0,
    0,
    -20,
    20,
    -45,
    45,
    -70,
    70,
    -88,
    88,
)  # Of the approach, from straight down.
_TOP_RISE = 0.8  # A point whose normal has a greater z lies on a top or an underside.
_LEVEL_RISE = 0.35  # Below this, most closing axes are made level.
_REFINED = 10
_JITTER_M, _JITTER_RAD = 0.006, 0.07

_FRICTION_ANGLE_RAD = np.arctan(0.5)
_MAX_CONTACT_ANGLE_RAD = np.radians(35)
# A grasp's score falls to about half at each of these.
_LEVER_M = 0.03  # From the contacts to the line along which the weight acts.
_HANG_M = 0.12  # From the contacts down to the centre of mass.
_PERCH_M = 0.06  # From the contacts up to it.
_SKEW_M = 0.05  # Between the two contacts, across the closing axis.
_GRIP_M = 0.008  # From the object's nearest point to the tips.
_PAD_M = 0.005  # From a contact to the finger's tip.
_RISE = 0.5  # The closing axis's sine. The upper finger would jam the object against the table.
_DOUBT_M = 0.025
_CLEAR_DOUBTS = 1.3
_SHEET_FACTOR = 0.2  # For a finger on the back of a surface, where the shape must be incomplete.
_SIDEWAYS_FACTOR = 0.6  # A level approach leads through more space that the sensor did not see.


class Candidates(NamedTuple):
    """G grasps, in metres from the object's centre."""

    tips: np.ndarray
    frames: np.ndarray
    widths: np.ndarray
    held: np.ndarray
    """(G,) the object's width between the fingers."""
    scores: np.ndarray
    contacts: np.ndarray
    """(G, 3) where one finger touches."""
    normals: np.ndarray
    """(G, 3) the closing axis that the two surfaces would suit best."""

    def take(self, rows: np.ndarray) -> "Candidates":
        """Return the grasps that an array of indices or a mask selects."""
        return Candidates(*(part[rows] for part in self))

    def join(self, other: "Candidates") -> "Candidates":
        """Return the grasps of both, best first."""
        both = Candidates(*map(np.concatenate, zip(self, other, strict=True)))
        return both.take(np.argsort(-both.scores, kind="stable"))


class GraspSearch:
    """The search around one body, whose centroid stands for its centre of mass.

    Attributes:
        centre: (3,) the origin of the candidates.
    """

    def __init__(self, body: Body, sizes: jaws.JawSizes) -> None:
        self.centre = body.xyz.mean(axis=0)
        self._xyz, self._normals, self._sizes = body.xyz - self.centre, body.normals, sizes
        table = np.column_stack([self._xyz, body.doubts, body.normals, body.outward])
        self._own = split_into_chunks(table)
        self._heading = footprint_heading(self._xyz[::4].astype(np.float32))
        self._rng = np.random.default_rng(0)

    def run(self, others: Chunks, floor: float, lines: int, spread: float = _LEVER_M) -> Candidates:
        """Return the grasps that are clear of `others` and of the floor's height, best first.

        Both are measured from `centre`. This many lines are tried, and half as many near the best.
        Their density halves at the distance `spread` from the centre.
        """
        found = self._try_lines(*self._sample_lines(lines, spread), others, floor)
        if not len(found.scores):
            return found
        best = found.take(np.argsort(-found.scores)[:_REFINED])
        return found.join(self._try_lines(*self._vary_lines(best, lines // 2), others, floor))

    def _sample_lines(self, count: int, spread: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the origins and frames of lines through random points, and through the centre."""
        rng, xyz = self._rng, self._xyz
        is_steep = np.abs(self._normals[:, 2]) < _TOP_RISE
        weights = np.where(is_steep, 1, 0.3) / (np.hypot(*xyz.T[:2]) + spread)
        rows = rng.choice(len(xyz), count, p=weights / weights.sum())
        origins, closing = xyz[rows], self._normals[rows].astype(float)
        # A top is pinched against the underside, or spanned along an axis of the footprint.
        turns = rng.integers(2, size=count) / 2
        uses_footprint = rng.random(count) < np.where(is_steep[rows], 0.15, 0.5)
        turns[:_HEADINGS], uses_footprint[:_HEADINGS] = np.arange(_HEADINGS) / _HEADINGS, True
        origins[:_HEADINGS] = 0
        headings = self._heading + np.pi * turns[uses_footprint]
        closing[uses_footprint] = np.column_stack(
            [np.cos(headings), np.sin(headings), 0 * headings]
        )
        closing[(np.abs(closing[:, 2]) < _LEVEL_RISE) & (rng.random(count) < 0.8), 2] = 0
        closing = normalise(closing)
        tilts = np.radians(rng.choice(_TILTS_DEG, (count, 1)))
        tilts[:_HEADINGS] = 0
        sideways = normalise(np.cross(closing + rng.normal(0, 1e-4, (count, 3)), (0, 0, 1)))
        approach = np.cos(tilts) * np.cross(closing, sideways) + np.sin(tilts) * sideways
        return origins, _make_frames(closing, approach)

    def _vary_lines(self, best: Candidates, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return lines near the best ones, turned to their surfaces and moved to the centre."""
        rng, near = self._rng, best.take(np.arange(count) % len(best.scores))
        across, closing, approach = near.frames.transpose(2, 0, 1)
        shares = rng.random((4, count, 1))
        closing = closing + shares[0] * (near.normals - closing)
        closing += (shares[1] < 0.5) * rng.normal(0, _JITTER_RAD, (count, 1)) * across
        approach = (
            approach + (shares[2] < 0.5) * rng.normal(0, 3 * _JITTER_RAD, (count, 1)) * across
        )
        approach[:, 2] = np.minimum(approach[:, 2], -0.03)
        shifts = rng.normal(0, _JITTER_M, (count, 1))
        shifts -= shares[3] * (near.contacts * across).sum(axis=1, keepdims=True)
        return near.contacts + shifts * across, _make_frames(normalise(closing), approach)

    def _try_lines(
        self, origins: np.ndarray, frames: np.ndarray, others: Chunks, floor: float
    ) -> Candidates:
        """Fit the gripper on each line, and return the fits that are clear and score enough."""
        own, sizes, downward = tuple(self._own), self._sizes, frames[:, 2, 2] <= 0
        origins, frames = origins[downward], frames[downward]
        fits = jaws.fit_jaws(own, tuple(others), _join_poses(origins, frames), sizes, floor)
        fits = fits[fits[:, jaws.HELD] >= 0]
        lines = fits[:, jaws.LINE].astype(int)
        found = _score_fits(fits, origins[lines], frames[lines])
        best = np.argsort(-found.scores)[: len(downward) // 2]
        found = found.take(best[found.scores[best] > MIN_SCORE])
        grippers = _join_poses(found.tips, found.frames), found.widths, sizes
        metres, doubts = np.minimum(
            measure_clearances(own, *grippers, False),
            measure_clearances(tuple(others), *grippers, True),
        ).T
        scores = found.scores * (1 - 0.5 ** np.square(doubts / _CLEAR_DOUBTS))
        return found._replace(scores=scores).take((metres >= jaws.MARGIN) & (scores > MIN_SCORE))


def _join_poses(origins: np.ndarray, frames: np.ndarray) -> np.ndarray:
    return np.concatenate([frames, origins[:, :, None]], axis=2, dtype=np.float32)


def _make_frames(closing: np.ndarray, approach: np.ndarray) -> np.ndarray:
    """Return (L, 3, 3) frames with these unit y axes, whose z axes are nearest to `approach`."""
    across = normalise(np.cross(closing, approach))
    return np.stack([across, closing, np.cross(across, closing)], axis=2)


def _score_fits(fits: np.ndarray, origins: np.ndarray, frames: np.ndarray) -> Candidates:
    """Return the fits as grasps, scored by their contacts alone."""
    sums = fits[:, jaws.CONTACTS :].reshape(len(fits), 2, jaws.CONTACT_COLUMNS)
    means = sums / sums[:, :, jaws.WEIGHT, None]
    across, closing, approach = frames.transpose(2, 0, 1)
    middles = origins + fits[:, jaws.MIDDLE, None] * closing
    x, z = means[:, :, jaws.CONTACT_X], means[:, :, jaws.CONTACT_Z]
    centres = middles + x.mean(axis=1)[:, None] * across + z.mean(axis=1)[:, None] * approach
    normals = normalise(means[:, :, jaws.NORMAL : jaws.NORMAL + 3] + 1e-9)
    angles = np.arccos((normals * closing[:, None]).sum(axis=2).clip(-1, 1)).max(axis=1)

    def fall(values: np.ndarray, half: float | np.ndarray, power: int = 2) -> np.ndarray:
        return np.asarray(1 / (1 + (values / half) ** power))

    scores = np.prod(
        [
            fall(angles, 0.7 * _FRICTION_ANGLE_RAD, 3) * (angles < _MAX_CONTACT_ANGLE_RAD),
            fall(np.hypot(centres[:, 0], centres[:, 1]), _LEVER_M),
            fall(centres[:, 2], np.where(centres[:, 2] > 0, _HANG_M, _PERCH_M)),
            fall(np.hypot(x[:, 0] - x[:, 1], z[:, 0] - z[:, 1]), _SKEW_M),
            1 - 0.5 ** (fits[:, jaws.GRIP] / _GRIP_M),
            1 - 0.5 ** (1 + (fits[:, jaws.TIP] - z.max(axis=1)) / _PAD_M),
            np.maximum(fall(closing[:, 2], _RISE), 0.4),
            fall(means[:, :, jaws.DOUBT].max(axis=1), _DOUBT_M, 1),
            np.where(means[:, :, jaws.FACING].min(axis=1) < -0.5, _SHEET_FACTOR, 1),
            _SIDEWAYS_FACTOR - (1 - _SIDEWAYS_FACTOR) * approach[:, 2],
        ],
        axis=0,
    )
    return Candidates(
        tips=middles + fits[:, jaws.TIP, None] * approach,
        frames=frames,
        widths=fits[:, jaws.WIDTH],
        held=fits[:, jaws.HELD],
        scores=scores,
        contacts=centres + fits[:, jaws.HELD, None] / 2 * closing,
        normals=normalise(normals.sum(axis=1)),
    )

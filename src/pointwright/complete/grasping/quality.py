"""Scoring grasps: each factor is from 0 to 1, and stands for one way in which a grasp fails."""

from typing import NamedTuple

import numpy as np

from pointwright.complete.free_space import FreeSpace
from pointwright.complete.grasping import jaws
from pointwright.geometry.transforms import normalise

_MAX_CONTACT_ANGLE_RAD = np.radians(35)
# A factor is about a half at each of these.
_CONTACT_ANGLE_RAD = np.radians(19)  # Between a surface's normal and the closing axis.
LEVER_M = 0.03
"""The weight's arm about the closing axis, where only the pads' friction resists."""
_BRACED_LEVER_M = 0.03  # Its arm about the other axes. The fingers' reach adds to it.
_HANG_M = 0.2  # From the contacts down to the centre of mass.
_PERCH_M = 0.06  # From the contacts up to it.
_SKEW_M = 0.05  # Between the two contacts, across the closing axis.
_GRIP_M = 0.008  # From the object's nearest point to the tips.
_PAD_M = 0.005  # From a contact to the finger's tip.
_RISE = 0.5  # The closing axis's sine. The upper finger may jam the object against the table.
_DOUBT_M = 0.04  # Of the less certain contact.
_CLEAR_DOUBTS = 1.2  # From the gripper to the nearest point, in that point's doubts.

_UPRIGHT_PINCH_FACTOR = 0.4
_SHEET_FACTOR = 0.2  # For a finger on the back of a surface, where the shape must be incomplete.
_SIDEWAYS_FACTOR = 0.6  # A level approach leads through more space that was not seen.
_UNSEEN_FACTOR = 0.5  # For both fingers in space that the sensor did not see to be empty.
_JOINED_CHANCE = 0.4  # That an object is in truth one piece with a neighbour that it touches.


class GraspCandidates(NamedTuple):
    """G grasps, in metres from the object's centre of mass."""

    tips: np.ndarray
    frames: np.ndarray
    """(G, 3, 3) with the gripper's axes in the columns."""
    widths: np.ndarray
    held: np.ndarray
    """(G,) the object's width between the fingers."""
    scores: np.ndarray
    contacts: np.ndarray
    """(G, 3) where one finger touches."""
    normals: np.ndarray
    """(G, 3) the closing axis that would suit the two surfaces best."""

    def take(self, rows: np.ndarray) -> "GraspCandidates":
        """Return the grasps that an array of indices or a mask selects."""
        return GraspCandidates(*(part[rows] for part in self))

    def join(self, other: "GraspCandidates") -> "GraspCandidates":
        """Return the grasps of both, best first."""
        both = GraspCandidates(*map(np.concatenate, zip(self, other, strict=True)))
        return both.take(np.argsort(-both.scores, kind="stable"))


def score_fits(
    fits: np.ndarray, origins: np.ndarray, frames: np.ndarray, joint_centre: np.ndarray
) -> GraspCandidates:
    """Return the results of `fit_jaws` as grasps, scored by their contacts alone.

    `joint_centre` is the (3,) centre of mass of the object and the neighbours that it touches.
    """
    sums = fits[:, jaws.CONTACTS :].reshape(len(fits), 2, jaws.CONTACT_COLUMNS)
    means = sums / sums[:, :, jaws.WEIGHT, None]
    across, closing, approach = frames.transpose(2, 0, 1)
    middles, grips = origins + fits[:, jaws.MIDDLE, None] * closing, fits[:, jaws.GRIP]
    x, z = means[:, :, jaws.CONTACT_X].T, means[:, :, jaws.CONTACT_Z].T
    centres = middles + ((x[0] + x[1])[:, None] * across + (z[0] + z[1])[:, None] * approach) / 2
    normals = normalise(means[:, :, jaws.NORMAL : jaws.NORMAL + 3] + 1e-9)
    angles = np.arccos(np.einsum("gsd,gd->sg", normals, closing).min(axis=0).clip(-1, 1))

    def score_balance(arms: np.ndarray) -> np.ndarray:
        twist = arms[:, 1] * closing[:, 0] - arms[:, 0] * closing[:, 1]
        tilt = np.sqrt(np.maximum(arms[:, 0] ** 2 + arms[:, 1] ** 2 - twist**2, 0))
        swing = _fall(arms[:, 2], np.where(arms[:, 2] > 0, _HANG_M, _PERCH_M))
        return np.asarray(_fall(twist, LEVER_M) * _fall(tilt, _BRACED_LEVER_M + grips) * swing)

    alone, joined = score_balance(centres), score_balance(centres - joint_centre)
    factors = [
        _fall(angles, _CONTACT_ANGLE_RAD, 3) * (angles < _MAX_CONTACT_ANGLE_RAD),
        alone - _JOINED_CHANCE * np.maximum(alone - joined, 0),
        _fall(np.hypot(x[0] - x[1], z[0] - z[1]), _SKEW_M),
        1 - 0.5 ** (grips / _GRIP_M),
        1 - 0.5 ** (1 + (fits[:, jaws.TIP] - z.max(axis=0)) / _PAD_M),
        np.maximum(_fall(closing[:, 2], _RISE), _UPRIGHT_PINCH_FACTOR),
        _fall(means[:, :, jaws.DOUBT].max(axis=1), _DOUBT_M, 1),
        np.where(means[:, :, jaws.FACING].min(axis=1) < -0.5, _SHEET_FACTOR, 1),
        _SIDEWAYS_FACTOR - (1 - _SIDEWAYS_FACTOR) * approach[:, 2],
    ]
    return GraspCandidates(
        tips=middles + fits[:, jaws.TIP, None] * approach,
        frames=frames,
        widths=fits[:, jaws.WIDTH],
        held=fits[:, jaws.HELD],
        scores=np.prod(factors, axis=0),
        contacts=centres + fits[:, jaws.HELD, None] / 2 * closing,
        normals=normalise(normals[:, 0] + normals[:, 1]),
    )


def score_clearance(doubts: np.ndarray) -> np.ndarray:
    """Return the (G,) factors for grippers whose nearest points are this many doubts away."""
    return np.asarray(1 - 0.5 ** np.square(doubts / _CLEAR_DOUBTS))


def score_sight(
    found: GraspCandidates, centre: np.ndarray, sizes: jaws.JawSizes, space: FreeSpace
) -> np.ndarray:
    """Return the (G,) factors for how much of the open fingers lies in space seen to be empty."""
    out = (found.widths[:, None] + sizes.thickness) / 2 * found.frames[:, :, 1]
    back = sizes.length * found.frames[:, :, 2]
    places = [side * out - share * back for side in (-1, 1) for share in (0.1, 0.5)]
    in_front = space.depth_in_front((centre + found.tips + places).reshape(-1, 3))
    seen = (in_front > 0).reshape(len(places), -1).mean(axis=0)
    return np.asarray(_UNSEEN_FACTOR + (1 - _UNSEEN_FACTOR) * seen)


def _fall(values: np.ndarray, half: float | np.ndarray, power: int = 2) -> np.ndarray:
    return np.asarray(1 / (1 + (values / half) ** power))

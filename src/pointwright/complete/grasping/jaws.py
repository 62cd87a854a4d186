"""Kernels that fit the open gripper around an object, and find where its fingers would touch.

Points come as the `Chunks` of `bodies.py`. The gripper's x axis runs across the fingers, they move
along y, and they approach along z. Lengths are in metres.
"""

from typing import Any, NamedTuple

import numpy as np

from pointwright.complete.grasping.bodies import CHUNK
from pointwright.complete.grasping.gripper import Gripper
from pointwright.runtime.jit import kernel

MARGIN = 0.003
"""The least distance from the gripper to a voxel's centroid."""
FLOOR_MARGIN = 0.003
MIN_GRIP = 0.004
"""How far the tips must reach past the object's nearest point."""

_BIN = 0.002
_MIN_CLEARANCE, _BEST_CLEARANCE = 0.004, 0.024  # Between an open finger and the object.
_OWN_SHARE_OF_GAP = 0.55  # Of the room beside a finger, this much is left on the object's side.
_PALM_GAP = 0.009
_PAD_SOFTNESS = 0.004  # Points this near a closed finger count as touching it.
_DEPTH_TRIES = 6
_FITS_PER_LINE = 4
_FAR = np.float32(1e3)

# The columns of a fit. Each finger's contact takes `CONTACT_COLUMNS`, from `CONTACTS` on.
LINE, MIDDLE, TIP, WIDTH, HELD, GRIP, CONTACTS = range(7)
WEIGHT, CONTACT_X, CONTACT_Z, DOUBT, NORMAL, FACING, CONTACT_COLUMNS = 0, 1, 2, 3, 4, 7, 8
FIT_COLUMNS = CONTACTS + 2 * CONTACT_COLUMNS


class JawSizes(NamedTuple):
    """A `Gripper` as kernels take it. Widths and the palm's length are halved."""

    opening: float
    length: float
    thickness: float
    finger_x: float
    palm_x: float
    palm_y: float
    palm_depth: float

    @classmethod
    def from_gripper(cls, gripper: Gripper) -> "JawSizes":
        """Return the sizes of a gripper."""
        (width, thickness, length), (x, y, depth) = gripper.finger_size, gripper.palm_size
        return cls(
            *map(float, (gripper.opening, length, thickness, width / 2, x / 2, y / 2, depth))
        )


@kernel
def fit_jaws(
    own: tuple[np.ndarray, np.ndarray],
    others: tuple[np.ndarray, np.ndarray],
    poses: np.ndarray,
    sizes: JawSizes,
    floor: float,
) -> np.ndarray:
    """Return (F, `FIT_COLUMNS`): the ways to hold the object from each of some lines of approach.

    A line is the z axis of one of (L, 3, 4) `poses`, whose origin is a point of the object.
    Three depth buffers along y hold what the fingers would meet of the object, what they would
    meet of others, and what the palm would meet. The gripper goes in as far as these and the floor
    allow, and then less far. It holds either the nearest wall, or all that lies across the line.
    """
    half = int((sizes.opening / 2 + max(sizes.palm_y, sizes.opening / 2 + sizes.thickness)) / _BIN)
    half += 8
    fronts = np.empty((3, 2 * half), np.float32)
    strip = np.empty((len(own[0]) * CHUNK + 1, 4), np.float32)
    fits, count = np.zeros((len(poses) * _FITS_PER_LINE, FIT_COLUMNS)), 0
    finger_bins = int((sizes.thickness + _MIN_CLEARANCE + MARGIN) / _BIN) + 1
    for line in range(len(poses)):
        pose = poses[line]
        fronts.fill(_FAR)
        stored = _render(own, pose, sizes, sizes.length - _PALM_GAP, fronts, 0, strip)
        entry = _find_least(fronts[0], half - 3, half + 3)
        if entry > sizes.length:
            continue
        start, has_others = min(entry, 0.0) + sizes.length - _PALM_GAP, False
        for mode in range(2):
            gap_bins = 2 * half if mode else finger_bins
            tip, found, is_all = start, 0, True
            for _ in range(_DEPTH_TRIES):
                if tip - entry < MIN_GRIP or 2 * found == _FITS_PER_LINE:
                    break
                low = _find_end(fronts[0], half, -1, tip + MARGIN, gap_bins)
                high = _find_end(fronts[0], half - 1, 1, tip + MARGIN, gap_bins) + 1
                middle, held = ((low + high) / 2 - half) * _BIN, (high - low) * _BIN
                beside = min(_find_least(fronts[0], 0, low), _find_least(fronts[0], high, 2 * half))
                is_all &= beside > tip + MARGIN
                if held <= 0 or held + 2 * _MIN_CLEARANCE > sizes.opening:
                    tip -= 0.45 * (tip - entry)
                    continue
                if not has_others:
                    _render(others, pose, sizes, start, fronts, 1, strip)
                    has_others = True
                room = min(
                    _measure_room(fronts, low - 1, -1, tip + MARGIN),
                    _measure_room(fronts, high, 1, tip + MARGIN),
                )
                clearance = min(_OWN_SHARE_OF_GAP * (room - sizes.thickness), _BEST_CLEARANCE)
                width = min(held + 2 * max(clearance, _MIN_CLEARANCE), sizes.opening)
                centre, span = (low + high) // 2, int((sizes.palm_y + MARGIN) / _BIN) + 1
                deepest = min(
                    _find_least(fronts[1], low - finger_bins, high + finger_bins) - 2 * MARGIN,
                    _find_least(fronts[2], centre - span, centre + span) + sizes.length - _PALM_GAP,
                    _reach_floor(pose[2, 3] + middle * pose[2, 1] - floor, pose, width, sizes),
                )
                if tip > deepest + 1e-6:
                    tip = deepest
                    continue
                fit = fits[count]
                fit[LINE], fit[MIDDLE], fit[TIP], fit[WIDTH] = line, middle, tip, width
                fit[GRIP] = tip - entry
                _find_contacts(own[0], strip[:stored], pose, held, fit)
                count, found = count + 1, found + 1
                tip -= 0.45 * (tip - entry)
            if is_all:
                break
    return fits[:count]


@kernel
def _render(
    chunks: tuple[np.ndarray, np.ndarray],
    pose: np.ndarray,
    sizes: JawSizes,
    depth: float,
    fronts: np.ndarray,
    layer: int,
    strip: np.ndarray,
) -> int:
    """Draw the points that tips at this depth may meet into a layer of `fronts`, and the palm's.

    `strip` gets x, y, z and the number of each point between the pads. Returns how many it got.
    """
    points, spheres = chunks
    bins, stored = fronts.shape[1], 0
    finger_x, palm_x = np.float32(sizes.finger_x + MARGIN), np.float32(sizes.palm_x + MARGIN)
    finger_z, palm_z = np.float32(depth + 2 * MARGIN), np.float32(depth - sizes.length + _PALM_GAP)
    reach_y, per_bin = np.float32(bins * _BIN / 2), np.float32(1 / _BIN)
    is_near = np.empty(len(points), np.bool_)
    for chunk in range(len(points)):
        x, y, z = to_gripper(spheres[0, chunk], spheres[1, chunk], spheres[2, chunk], pose)
        x, y, z = abs(x) - spheres[3, chunk], abs(y) - spheres[3, chunk], z - spheres[3, chunk]
        is_near[chunk] = (y < reach_y) & (
            (x < finger_x) & (z < finger_z) | (x < palm_x) & (z < palm_z)
        )
    for chunk in range(len(points)):
        if not is_near[chunk]:
            continue
        for i in range(CHUNK):  # Branches would be mispredicted, so a miss draws a far depth.
            x, y, z = to_gripper(
                points[chunk, 0, i], points[chunk, 1, i], points[chunk, 2, i], pose
            )
            at = np.uint32(min(max(int((y + reach_y) * per_bin), 0), bins - 1))
            fronts[2, at] = min(fronts[2, at], z + _FAR * np.float32(abs(x) > palm_x))
            fronts[layer, at] = min(fronts[layer, at], z + _FAR * np.float32(abs(x) > finger_x))
            if layer == 0:
                strip[stored, 0], strip[stored, 1], strip[stored, 2] = x, y, z
                strip[stored, 3] = chunk * CHUNK + i
                stored += int((abs(x) < sizes.finger_x) & (z < finger_z))
    return stored


@kernel
def to_gripper(x: float, y: float, z: float, pose: np.ndarray) -> tuple[float, float, float]:
    """Return a point in the gripper's frame. The pose is (3, 4): its axes, and then its origin."""
    x, y, z = x - pose[0, 3], y - pose[1, 3], z - pose[2, 3]
    return (
        x * pose[0, 0] + y * pose[1, 0] + z * pose[2, 0],
        x * pose[0, 1] + y * pose[1, 1] + z * pose[2, 1],
        x * pose[0, 2] + y * pose[1, 2] + z * pose[2, 2],
    )


@kernel
def _find_least(front: np.ndarray, start: int, stop: int) -> Any:
    least = _FAR
    for at in range(max(start, 0), min(stop, len(front))):
        least = min(least, front[at])
    return least


@kernel
def _find_end(front: np.ndarray, start: int, step: int, depth: float, gap: int) -> int:
    """Return the last bin from `start` that is filled at this depth, before `gap` empty ones."""
    at = end = start - 3 * step
    while 0 <= at < len(front) and abs(at - end) <= gap:
        if front[at] < depth:
            end = at
        at += step
    return end


@kernel
def _measure_room(fronts: np.ndarray, start: int, step: int, depth: float) -> float:
    """Return the length from `start` that is free for a finger down to this depth."""
    at = start
    while 0 <= at < fronts.shape[1] and min(fronts[0, at], fronts[1, at]) >= depth:
        at += step
    return abs(at - start) * _BIN


@kernel
def _reach_floor(height: float, pose: np.ndarray, width: float, sizes: JawSizes) -> float:
    """Return how far the tips may go along the approach from a point at this height."""
    x, y, down = abs(pose[2, 0]), abs(pose[2, 1]), max(-pose[2, 2], 1e-6)
    finger = x * sizes.finger_x + y * (width / 2 + sizes.thickness)
    palm = x * sizes.palm_x + y * sizes.palm_y - down * sizes.length
    return float((height - FLOOR_MARGIN - max(finger, palm)) / down)


@kernel
def _find_contacts(
    points: np.ndarray, strip: np.ndarray, pose: np.ndarray, held: float, fit: np.ndarray
) -> None:
    """Add to the fit the weighted sums over the points that each closed finger touches."""
    middle, low, high = fit[MIDDLE], _FAR, -_FAR
    for row in range(len(strip)):
        if strip[row, 2] < fit[TIP] and abs(strip[row, 1] - middle) <= held / 2:
            low, high = min(low, strip[row, 1]), max(high, strip[row, 1])
    fit[HELD] = high - low
    for row in range(len(strip)):
        if strip[row, 2] >= fit[TIP] or not low <= strip[row, 1] <= high:
            continue
        for side in range(2):
            weight = 1 - (high - strip[row, 1] if side else strip[row, 1] - low) / _PAD_SOFTNESS
            if weight <= 0:
                continue
            chunk, i = divmod(int(strip[row, 3]), CHUNK)
            at = CONTACTS + side * CONTACT_COLUMNS
            along = facing = 0.0
            for axis in range(3):
                along += points[chunk, 4 + axis, i] * pose[axis, 1]
                facing += points[chunk, 7 + axis, i] * pose[axis, 1]
            for axis in range(3):
                fit[at + NORMAL + axis] += np.copysign(weight, along) * points[chunk, 4 + axis, i]
            fit[at + WEIGHT] += weight
            fit[at + CONTACT_X] += weight * strip[row, 0]
            fit[at + CONTACT_Z] += weight * strip[row, 2]
            fit[at + DOUBT] += weight * points[chunk, 3, i]
            fit[at + FACING] += weight * facing * (2 * side - 1)

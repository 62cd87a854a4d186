"""How a simulated sensor travels along a face: its speed, stops, turns and sway."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from pointwright.geometry.mesh import Mesh, centred_box, ellipsoid, join_meshes, tube

_STOP_CHANCE = 0.15  # After each stretch at one speed.
_STRETCH_S, _STOP_S = (1.5, 5.0), (0.5, 4.0)
_SPEED_SHARES = 0.7, 1.3
_RETURN_M = 2.0, 5.0  # How far a walker goes back.
_TURN_S = 2.0
_WAVES = 3  # Of sway, on each axis.


class _Carrier(NamedTuple):
    """What carries the sensor. The sway is the greatest at the usual speed."""

    ramp_s: float
    sway_degrees: float
    sway_m: float
    sway_hz: tuple[float, float]


_CARRIERS = {
    "rail": _Carrier(0.5, 1.0, 0.005, (0.3, 2.0)),
    "shearer": _Carrier(1.0, 0.3, 0.002, (1.0, 9.0)),
    "walker": _Carrier(0.8, 5.0, 0.03, (0.3, 2.0)),
}


class Travel(NamedTuple):
    """A journey along the face, as functions of (K,) times in seconds."""

    seconds: float
    position: Callable[[np.ndarray], np.ndarray]
    """Gives the (K,) y of the sensor."""
    sway: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None
    """Gives (K, 3, 3) rotations and (K, 3) shifts of the sensor, in the seam's axes."""
    body: Mesh | None = None
    """What travels with the sensor, around it and in the seam's axes."""


def draw_travel(
    motion: str, start: float, end: float, speed: float, rng: np.random.Generator
) -> Travel:
    """Draw a journey from y `start` to `end`, at about `speed` metres a second between stops.

    `motion` is one of `MOTIONS`, or "fixed" for a sensor that stays midway.
    """
    if motion == "steady":
        return Travel((end - start) / speed, lambda times: start + speed * times)
    if motion == "fixed":
        return Travel((end - start) / speed, lambda times: np.full(len(times), (start + end) / 2))
    carrier = _CARRIERS[motion]
    times, speeds, yaws = _draw_pace(end - start, speed, carrier.ramp_s, motion == "walker", rng).T
    pace, heading = PchipInterpolator(times, speeds), PchipInterpolator(times, yaws)
    distance = pace.antiderivative()
    stretch = (end - start) / distance(times[-1])
    sizes = np.repeat([np.radians(carrier.sway_degrees), carrier.sway_m], 3) / _WAVES
    sizes = sizes * rng.uniform(0.3, 1, (_WAVES, 6))
    rates = 2 * np.pi * rng.uniform(*carrier.sway_hz, (_WAVES, 6))
    phases = rng.uniform(0, 2 * np.pi, (_WAVES, 6))

    def position(at: np.ndarray) -> np.ndarray:
        # It may be moving already at time 0, so earlier times continue that motion.
        return start + stretch * distance(np.minimum(at, times[-1]))

    def sway(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        held = at.clip(0, times[-1])
        waves = (sizes * np.sin(rates * at[:, None, None] + phases)).sum(axis=1)
        waves *= np.abs(pace(held))[:, None] / speed
        turn = Rotation.from_rotvec(np.outer(heading(held), [0, 0, 1]))
        return (turn * Rotation.from_rotvec(waves[:, :3])).as_matrix(), waves[:, 3:]

    return Travel(float(times[-1]), position, sway, _build_body(motion, rng))


def _draw_pace(
    length: float, speed: float, ramp: float, turns_back: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return (K, 3) knots of time, velocity and heading, for a journey of about `length`."""
    uniform = rng.uniform
    knots = [(0.0, speed * int(rng.integers(2)), 0.0)]
    covered = 0.0

    def reach(seconds: float, velocity: float, turn: float = 0.0) -> None:
        nonlocal covered
        time, earlier, heading = knots[-1]
        covered += seconds * (earlier + velocity) / 2
        knots.append((time + seconds, velocity, heading + turn))

    def go(velocity: float, seconds: float) -> None:
        reach(ramp, velocity)
        reach(seconds, velocity)

    go(knots[0][1], uniform(*_STOP_S) / 4)
    turn_at = length * uniform(0.3, 0.7) if turns_back else np.inf
    while (left := length - covered - speed * ramp) > 0 or not covered:
        velocity = speed * uniform(*_SPEED_SHARES)
        go(velocity, float(np.clip(left / velocity - ramp, 0.1, uniform(*_STRETCH_S))))
        if covered > turn_at:
            turn_at = np.inf
            for back in (min(uniform(*_RETURN_M), covered / 2), 0):
                reach(ramp, 0)
                reach(_TURN_S, 0, np.pi * rng.choice([-1, 1]))
                if back:
                    go(-speed, back / speed)
        elif rng.random() < _STOP_CHANCE:
            go(0, uniform(*_STOP_S))
    go(0, 0.2)
    return np.array(knots)


def _build_body(motion: str, rng: np.random.Generator) -> Mesh | None:
    """Return the part of the carrier that the sensor sees."""
    uniform = rng.uniform
    if motion == "walker":
        return ellipsoid((0, -uniform(0.4, 0.6), -0.4), (0.25, 0.16, 0.6), sides=12)
    if motion != "shearer":
        return None
    top, middle, half = -uniform(0.3, 0.6), uniform(-1.5, 1.5), uniform(2.5, 4)
    parts = [centred_box((0.5, middle, top - 0.4), (1.4, 2 * half, 0.8))]
    for side in (-1, 1):
        y = middle + side * (half + 1)
        parts.append(centred_box((0.6, side * uniform(1, 2), top), uniform(0.3, 0.7, 3)))
        parts.append(tube([(1.2, y, side * 0.5), (2, y, side * 0.5)], uniform(0.6, 0.9), 16))
    return join_meshes(parts)

"""Trying grasps on the true mesh, in a PyBullet simulation.

The object is free: it may be pushed, toppled or squeezed out. The gripper collides with its exact
triangles, so no hollow is filled in. The table collides with its convex hull. The neighbours are
exact and fixed, and only the gripper collides with them: Bullet cannot collide two concave meshes.
So an object that cannot stand by itself, as it lies on another, is weightless until it is pinched.
"""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import product
from typing import Any, Literal

import numpy as np

from pointwright.complete.grasping.grasp import Grasp, place_boxes
from pointwright.complete.grasping.gripper import Gripper
from pointwright.errors import DataError
from pointwright.extras import require_extra
from pointwright.geometry.boxes import bounds
from pointwright.geometry.mesh import Mesh, sample_surface

Outcome = Literal["held", "hit the object", "hit a neighbour", "hit the table", "dropped"]

# The units are kilograms, newtons, metres and seconds.
_MASS = 0.5
_FRICTION = 0.6
_FINGER_FORCE = 40.0
_MAX_SLIP = 0.02
_MAX_TRIANGLES = 130_000
# A rubber pad touches over some 7 mm around a point, so it resists a twist.
_PAD_TORSION = _FRICTION * 0.007
_CLOSING_SPEED = 0.12
_STEP = 1 / 250
_GRAVITY = 0, 0, -9.81
_STANDING_SECONDS, _MAX_DRIFT = 0.2, 0.002
_APPROACH = 0.15
_LIFT, _LIFT_SECONDS = 0.1, 0.3
_SHAKE_ACCELERATION, _SHAKE_SECONDS = 5.0, 0.16  # One swing along x, and then one along y.

_SLIDES, _PALM, _FINGERS = (0, 1, 2), 3, (4, 5)  # The gripper's links.
_HULL, _TRIANGLES = -1, 0  # The object's.


def simulate_grasps(
    mesh: Mesh,
    grasps: Sequence[Grasp],
    gripper: Gripper,
    table: float,
    neighbours: Sequence[Mesh] = (),
) -> list[Outcome]:
    """Return what becomes of each grasp: the gripper approaches, closes, lifts and shakes.

    The meshes are in metres with z up, on a table at the height `table`. Any touch during the
    approach fails, as does a finger that closes on a neighbour.
    """
    if max(len(one.faces) for one in (mesh, *neighbours)) > _MAX_TRIANGLES:
        raise DataError(f"grasps are tried on meshes of up to {_MAX_TRIANGLES:,} triangles")
    if not grasps:
        return []
    # Loading a mesh takes longer than a trial, so those that nothing can touch are left out.
    outlines = np.concatenate([one.outline(gripper) for one in grasps])
    starts = np.concatenate([one.outline(gripper) - _APPROACH * one.approach for one in grasps])
    low, high = bounds(np.concatenate([mesh.vertices, outlines, starts]))
    reach = np.array([low - _MAX_SLIP, high + _MAX_SLIP + (0, 0, _LIFT)])
    boxes = [bounds(np.asarray(one.vertices, float)) for one in neighbours]
    near = [
        one
        for one, box in zip(neighbours, boxes, strict=True)
        if (box[0] < reach[1]).all() and (box[1] > reach[0]).all()
    ]
    with closing(_World()) as bullet:
        trial = _Trial(bullet, mesh, table, near)
        return [trial.run(grasp, gripper) for grasp in grasps]


class _Trial:
    """One object among its neighbours, with the origin at its centre of mass."""

    def __init__(
        self, bullet: "_World", mesh: Mesh, table: float, neighbours: Sequence[Mesh]
    ) -> None:
        from scipy.spatial import ConvexHull  # Slow to load; `complete` does not need it.

        surface = sample_surface(mesh, 2048, np.random.default_rng(0))[0]
        self._bullet, self._centre = bullet, surface.mean(axis=0)
        hull = mesh.vertices[ConvexHull(mesh.vertices).vertices] - self._centre
        self._body = bullet.createMultiBody(
            _MASS,
            bullet.createCollisionShape(bullet.GEOM_MESH, vertices=hull.tolist()),
            **_describe_links([0], [self._load(mesh)], [(0, 0, 0)], [0], [None], bullet),
        )
        squares = np.square(surface - self._centre).mean(axis=0)
        inertia = (_MASS * (squares.sum() - squares)).tolist()
        bullet.changeDynamics(self._body, _HULL, localInertiaDiagonal=inertia)
        bullet.changeDynamics(self._body, _HULL, collisionMargin=1e-4)
        for link in (_HULL, _TRIANGLES):  # Bullet multiplies the frictions of two bodies.
            bullet.changeDynamics(self._body, link, lateralFriction=1.0)
        slab = bullet.createCollisionShape(bullet.GEOM_BOX, halfExtents=(1, 1, 0.1))
        self._table = bullet.createMultiBody(0, slab, -1, (0, 0, table - self._centre[2] - 0.1))
        self._neighbours = [bullet.createMultiBody(0, self._load(one)) for one in neighbours]
        bullet.changeDynamics(self._table, -1, lateralFriction=0.5)
        bullet.setCollisionFilterPair(self._body, self._table, _TRIANGLES, -1, False)
        for other, link in product(self._neighbours, (_HULL, _TRIANGLES)):
            bullet.changeDynamics(other, -1, collisionMargin=1e-4)
            bullet.setCollisionFilterPair(self._body, other, link, -1, False)
        bullet.setGravity(*_GRAVITY)
        for _ in range(round(_STANDING_SECONDS / _STEP)):
            bullet.stepSimulation()
        drift = np.linalg.norm(bullet.getBasePositionAndOrientation(self._body)[0])
        self._stands = drift < _MAX_DRIFT

    def _load(self, mesh: Mesh) -> int:
        vertices, indices = (mesh.vertices - self._centre).tolist(), mesh.faces.ravel().tolist()
        return int(
            self._bullet.createCollisionShape(
                self._bullet.GEOM_MESH, vertices=vertices, indices=indices
            )
        )

    def run(self, grasp: Grasp, gripper: Gripper) -> Outcome:
        """Put the object back, and try one grasp."""
        bullet = self._bullet
        bullet.resetBasePositionAndOrientation(self._body, (0, 0, 0), (0, 0, 0, 1))
        hand = self._create_hand(grasp, gripper)
        outcome = self._approach(hand, grasp, gripper) or self._close_and_lift(hand, grasp)
        bullet.removeBody(hand)
        return outcome

    def _create_hand(self, grasp: Grasp, gripper: Gripper) -> int:
        """Return a body that slides along the world's axes, with a palm and two fingers."""
        bullet = self._bullet
        (left, right, palm), sizes = place_boxes(gripper, grasp.width)
        boxes = [bullet.createCollisionShape(bullet.GEOM_BOX, halfExtents=s / 2) for s in sizes]
        at = grasp.pose[:3] @ (*palm, 1) - self._centre
        links = _describe_links(
            [1, 1, 1, 1, 0.1, 0.1],
            [-1, -1, -1, boxes[2], *boxes[:2]],
            [(0, 0, 0)] * 3 + [at, left - palm, right - palm],
            [0, 1, 2, 3, 4, 4],
            [*np.eye(3), None, (0, 1, 0), (0, -1, 0)],
            bullet,
        )
        links["linkOrientations"][_PALM] = grasp.quaternion
        hand: int = bullet.createMultiBody(0, **links)
        for link in (_PALM, *_FINGERS):
            bullet.changeDynamics(
                hand, link, lateralFriction=_FRICTION, spinningFriction=_PAD_TORSION
            )
            bullet.setCollisionFilterPair(hand, self._body, link, _HULL, False)
        return hand

    def _approach(self, hand: int, grasp: Grasp, gripper: Gripper) -> Outcome | None:
        """Move the open gripper to its pose, and return what it hits on the way, if anything."""
        bullet = self._bullet
        step = min(gripper.finger_length, gripper.palm_depth)  # So that the places overlap.
        for back in np.linspace(_APPROACH, 0, int(_APPROACH / step) + 2):
            for slide in _SLIDES:
                bullet.resetJointState(hand, slide, -back * grasp.approach[slide])
            if any(bullet.getClosestPoints(hand, other, 0) for other in self._neighbours):
                return "hit a neighbour"
            if bullet.getClosestPoints(hand, self._body, 0, linkIndexB=_TRIANGLES):
                return "hit the object"
            if bullet.getClosestPoints(hand, self._table, 0):
                return "hit the table"
        return None

    def _close_and_lift(self, hand: int, grasp: Grasp) -> Outcome:
        """Close the fingers, lift and shake, and return whether the object is still held."""
        bullet = self._bullet

        def move(velocities: np.ndarray) -> None:
            for velocity in velocities:
                # Each finger's speed keeps it in step with the other, as one drive would.
                left, right = (state[0] for state in bullet.getJointStates(hand, _FINGERS))
                lag = (right - left) * 0.2 / _STEP
                speed = min(_CLOSING_SPEED, (grasp.width - left - right) / 2 / _STEP)
                bullet.setJointMotorControlArray(
                    hand,
                    (*_SLIDES, *_FINGERS),
                    bullet.VELOCITY_CONTROL,
                    targetVelocities=[*velocity, speed + lag, speed - lag],
                    forces=[1000] * 3 + [_FINGER_FORCE] * 2,
                )
                bullet.stepSimulation()

        def find_pressing(body: int) -> set[int]:
            # A contact's item 3 is the gripper's link, and item 9 is the normal force.
            return {point[3] for point in bullet.getContactPoints(hand, body) if point[9] > 1}

        def locate_object() -> np.ndarray:
            slides = [state[0] for state in bullet.getJointStates(hand, _SLIDES)]
            return np.subtract(bullet.getBasePositionAndOrientation(self._body)[0], slides)

        bullet.setGravity(*(_GRAVITY if self._stands else (0, 0, 0)))
        for _ in range(round(grasp.width / 2 / _CLOSING_SPEED / _STEP / 5) + 1):
            move(np.zeros((5, 3)))
            if any(map(find_pressing, self._neighbours)):
                return "hit a neighbour"
            if find_pressing(self._body) >= set(_FINGERS):
                break
        else:
            return "dropped"
        bullet.setGravity(*_GRAVITY)
        move(np.zeros((15, 3)))
        closed = locate_object()
        move(_plan_lift_and_shake())
        slip = np.linalg.norm(locate_object() - closed)
        is_held = slip < _MAX_SLIP and find_pressing(self._body) >= set(_FINGERS)
        return "held" if is_held else "dropped"


def _plan_lift_and_shake() -> np.ndarray:
    """Return the gripper's (T, 3) velocity at each step."""
    lift, swing = (
        np.linspace(0, np.pi, round(seconds / _STEP)) for seconds in (_LIFT_SECONDS, _SHAKE_SECONDS)
    )
    up = np.sin(lift) * _LIFT * np.pi / 2 / _LIFT_SECONDS
    aside = np.sin(2 * swing) * _SHAKE_ACCELERATION * _SHAKE_SECONDS / 2 / np.pi
    x, y, z = np.eye(3)
    return np.concatenate([np.outer(up, z), np.outer(aside, x), np.outer(aside, y)])


def _describe_links(
    masses: list[float],
    shapes: list[int],
    positions: list[Any],
    parents: list[int],
    axes: list[Any],
    bullet: "_World",
) -> dict[str, list[Any]]:
    """Return the keywords of `createMultiBody` for links that slide along axes, or are fixed."""
    count = len(masses)
    return {
        "linkMasses": masses,
        "linkCollisionShapeIndices": shapes,
        "linkVisualShapeIndices": [-1] * count,
        "linkPositions": positions,
        "linkOrientations": [(0, 0, 0, 1)] * count,
        "linkInertialFramePositions": [(0, 0, 0)] * count,
        "linkInertialFrameOrientations": [(0, 0, 0, 1)] * count,
        "linkParentIndices": parents,
        "linkJointTypes": [
            bullet.JOINT_FIXED if axis is None else bullet.JOINT_PRISMATIC for axis in axes
        ],
        "linkJointAxis": [(1, 0, 0) if axis is None else axis for axis in axes],
    }


class _World:
    """A separate PyBullet client. PyBullet's own `BulletClient` would print to stdout."""

    def __init__(self) -> None:
        require_extra("grasp")
        import pybullet

        self._module, self._client = pybullet, pybullet.connect(pybullet.DIRECT)
        self.setPhysicsEngineParameter(fixedTimeStep=_STEP, numSolverIterations=50)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._module, name)
        return partial(found, physicsClientId=self._client) if callable(found) else found

    def close(self) -> None:
        self.disconnect()

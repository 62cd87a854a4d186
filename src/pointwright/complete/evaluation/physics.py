"""Grasps tried on the true mesh in PyBullet.

Bullet collides an exact concave mesh only if it is fixed. So the object stays, and the gripper
is free, with the object's mass, centre and inertia; it must hang on against reversed loads.
The relative motion is the same, and no hollow is filled in by a convex hull.
"""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pointwright.complete.evaluation import grasps as gripper
from pointwright.complete.evaluation.grasps import Grasp
from pointwright.complete.meshes import Mesh
from pointwright.errors import DataError
from pointwright.extras import require_extra

MASS = 0.5
FRICTION = 0.6
FORCE = 40.0
MOST_SLIP = 0.02
_MOST_TRIANGLES = 130_000
# A rubber pad touches over some 7 mm around a point, so it resists a twist.
_PAD_TORSION = FRICTION * 0.007
_CLOSING_SPEED = 0.12
_STEP = 1 / 250
# Accelerations of the object, and the seconds that each lasts: a lift, then a shake both ways.
_LOADS = (((0, 0, 9.81), 0.15), ((5, 0, 14.7), 0.06), ((0, 5, 14.7), 0.06))


def grasps_that_hold(mesh: Mesh, grasps: Sequence[Grasp]) -> list[bool]:
    """For each grasp, whether it is reached without a collision and survives a lift and shake."""
    if len(mesh.faces) > _MOST_TRIANGLES:
        raise DataError(f"grasps are tried on meshes of up to {_MOST_TRIANGLES:,} triangles")
    surface = mesh.sample(2048, np.random.default_rng(0)).xyz
    centre = surface.mean(axis=0)
    inertia = MASS * 2 / 3 * float(np.square(surface - centre).sum(axis=1).mean())
    with closing(_World()) as bullet:
        shape = bullet.createCollisionShape(
            bullet.GEOM_MESH,
            vertices=(mesh.vertices - centre).tolist(),
            indices=mesh.faces.ravel().tolist(),
        )
        thing = bullet.createMultiBody(0, shape)
        bullet.changeDynamics(thing, -1, lateralFriction=1.0, collisionMargin=1e-4)
        return [
            _holds(bullet, thing, one._replace(tip=one.tip - centre), inertia) for one in grasps
        ]


def _holds(bullet: "_World", thing: int, grasp: Grasp, inertia: float) -> bool:
    hand = _hand(bullet, grasp, inertia)
    held = _reachable(bullet, thing, hand, grasp) and _close_and_lift(bullet, thing, hand, grasp)
    bullet.removeBody(hand)
    return held


def _hand(bullet: "_World", grasp: Grasp, inertia: float) -> int:
    """A body at the object's centre, with two sliding fingers and a palm."""
    finger = np.array([gripper.FINGER_THICKNESS, gripper.FINGER_WIDTH, gripper.FINGER_LENGTH])
    palm = np.array([gripper.OPENING + 2 * finger[0], gripper.PALM_WIDTH, gripper.PALM_DEPTH])
    out = (grasp.opening + finger[0]) / 2
    places = np.array([(-out, 0, finger[2] / 2), (out, 0, finger[2] / 2), (0, 0, finger[2])])
    places[2, 2] += palm[2] / 2
    turn, still = Rotation.from_matrix(grasp.axes).as_quat().tolist(), [(0, 0, 0, 1)] * 3
    hand: int = bullet.createMultiBody(
        baseMass=MASS - 0.05,
        linkMasses=[0.025, 0.025, 0],
        linkCollisionShapeIndices=[
            bullet.createCollisionShape(bullet.GEOM_BOX, halfExtents=size / 2)
            for size in (finger, finger, palm)
        ],
        linkVisualShapeIndices=[-1] * 3,
        linkPositions=(grasp.tip + places * [1, 1, -1] @ grasp.axes.T).tolist(),
        linkOrientations=[turn] * 3,
        linkInertialFramePositions=[(0, 0, 0)] * 3,
        linkInertialFrameOrientations=still,
        linkParentIndices=[0] * 3,
        linkJointTypes=[bullet.JOINT_PRISMATIC] * 2 + [bullet.JOINT_FIXED],
        linkJointAxis=[(1, 0, 0), (-1, 0, 0), (1, 0, 0)],
    )
    bullet.changeDynamics(hand, -1, localInertiaDiagonal=[inertia] * 3)
    for link in range(3):
        bullet.changeDynamics(hand, link, lateralFriction=FRICTION, spinningFriction=_PAD_TORSION)
    return hand


def _reachable(bullet: "_World", thing: int, hand: int, grasp: Grasp) -> bool:
    for back in np.linspace(0.09, 0, 4):
        bullet.resetBasePositionAndOrientation(hand, -back * grasp.axes[:, 2], (0, 0, 0, 1))
        if bullet.getClosestPoints(hand, thing, 0):
            return False
    return True


def _close_and_lift(bullet: "_World", thing: int, hand: int, grasp: Grasp) -> bool:
    def run(seconds: float) -> None:
        for _ in range(round(seconds / _STEP)):
            # Each finger's speed keeps it in step with the other, as one drive would.
            left, right = (state[0] for state in bullet.getJointStates(hand, (0, 1)))
            speeds = _CLOSING_SPEED + np.array([right - left, left - right]) * 0.2 / _STEP
            bullet.setJointMotorControlArray(
                hand, (0, 1), bullet.VELOCITY_CONTROL, targetVelocities=speeds, forces=[FORCE] * 2
            )
            bullet.stepSimulation()

    def pinched() -> bool:
        touching = {point[3] for point in bullet.getContactPoints(hand, thing) if point[9] > 1}
        return touching >= {0, 1}

    bullet.setGravity(0, 0, 0)
    for _ in range(round(grasp.opening / 2 / _CLOSING_SPEED / 0.02) + 1):
        run(0.02)
        if pinched():
            break
    else:
        return False
    run(0.04)
    closed = np.array(bullet.getBasePositionAndOrientation(hand)[0])
    for load, seconds in _LOADS:
        bullet.setGravity(*load)
        run(seconds)
    slip = np.linalg.norm(bullet.getBasePositionAndOrientation(hand)[0] - closed)
    return bool(slip < MOST_SLIP) and pinched()


class _World:
    """A simulation of our own, beside any that the caller has. `BulletClient` prints to stdout."""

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

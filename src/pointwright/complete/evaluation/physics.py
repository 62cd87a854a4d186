"""Trying grasps on the true mesh, in a PyBullet simulation.

Bullet collides an exact concave mesh only if it is fixed. So the object is fixed, and the gripper
is free and has the object's mass, centre and inertia. It must hold on against the reversed loads.
The relative motion is the same as for a free object, and no convex hull fills in a hollow.
"""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from pointwright.complete.evaluation.grasps import (
    FINGER_LENGTH,
    FINGER_THICKNESS,
    FINGER_WIDTH,
    OPENING,
    PALM_DEPTH,
    PALM_WIDTH,
    Grasp,
)
from pointwright.errors import DataError
from pointwright.extras import require_extra
from pointwright.geometry.mesh import Mesh, sample_surface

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
# Accelerations of the object, and the seconds that each lasts: a lift, then a shake both ways.
_LOADS = (((0, 0, 9.81), 0.15), ((5, 0, 14.7), 0.06), ((0, 5, 14.7), 0.06))


def simulate_grasps(mesh: Mesh, grasps: Sequence[Grasp]) -> list[bool]:
    """Return whether each grasp is reached without a collision, and holds in a lift and a shake."""
    if len(mesh.faces) > _MAX_TRIANGLES:
        raise DataError(f"grasps are tried on meshes of up to {_MAX_TRIANGLES:,} triangles")
    surface = sample_surface(mesh, 2048, np.random.default_rng(0))[0]
    centre = surface.mean(axis=0)
    inertia = _MASS * 2 / 3 * float(np.square(surface - centre).sum(axis=1).mean())
    with closing(_World()) as bullet:
        shape = bullet.createCollisionShape(
            bullet.GEOM_MESH,
            vertices=(mesh.vertices - centre).tolist(),
            indices=mesh.faces.ravel().tolist(),
        )
        body = bullet.createMultiBody(0, shape)
        bullet.changeDynamics(body, -1, lateralFriction=1.0, collisionMargin=1e-4)
        return [
            _try_grasp(bullet, body, one._replace(tip=one.tip - centre), inertia) for one in grasps
        ]


def _try_grasp(bullet: "_World", body: int, grasp: Grasp, inertia: float) -> bool:
    gripper = _create_gripper(bullet, grasp, inertia)
    held = _is_reachable(bullet, body, gripper, grasp) and _close_and_lift(
        bullet, body, gripper, grasp
    )
    bullet.removeBody(gripper)
    return held


def _create_gripper(bullet: "_World", grasp: Grasp, inertia: float) -> int:
    """Return the id of a body at the object's centre that has two sliding fingers and a palm."""
    from scipy.spatial.transform import Rotation  # Slow to load; `complete` does not need it.

    finger = np.array([FINGER_THICKNESS, FINGER_WIDTH, FINGER_LENGTH])
    palm = np.array([OPENING + 2 * finger[0], PALM_WIDTH, PALM_DEPTH])
    out = (grasp.opening + finger[0]) / 2
    places = np.array([(-out, 0, finger[2] / 2), (out, 0, finger[2] / 2), (0, 0, finger[2])])
    places[2, 2] += palm[2] / 2
    orientation = Rotation.from_matrix(grasp.axes).as_quat().tolist()
    gripper: int = bullet.createMultiBody(
        baseMass=_MASS - 0.05,
        linkMasses=[0.025, 0.025, 0],
        linkCollisionShapeIndices=[
            bullet.createCollisionShape(bullet.GEOM_BOX, halfExtents=size / 2)
            for size in (finger, finger, palm)
        ],
        linkVisualShapeIndices=[-1] * 3,
        linkPositions=(grasp.tip + places * [1, 1, -1] @ grasp.axes.T).tolist(),
        linkOrientations=[orientation] * 3,
        linkInertialFramePositions=[(0, 0, 0)] * 3,
        linkInertialFrameOrientations=[(0, 0, 0, 1)] * 3,
        linkParentIndices=[0] * 3,
        linkJointTypes=[bullet.JOINT_PRISMATIC] * 2 + [bullet.JOINT_FIXED],
        linkJointAxis=[(1, 0, 0), (-1, 0, 0), (1, 0, 0)],
    )
    bullet.changeDynamics(gripper, -1, localInertiaDiagonal=[inertia] * 3)
    for link in range(3):
        bullet.changeDynamics(
            gripper, link, lateralFriction=_FRICTION, spinningFriction=_PAD_TORSION
        )
    return gripper


def _is_reachable(bullet: "_World", body: int, gripper: int, grasp: Grasp) -> bool:
    """Return whether the open gripper can approach from 9 cm away without a collision."""
    for back in np.linspace(0.09, 0, 4):
        bullet.resetBasePositionAndOrientation(gripper, -back * grasp.axes[:, 2], (0, 0, 0, 1))
        if bullet.getClosestPoints(gripper, body, 0):
            return False
    return True


def _close_and_lift(bullet: "_World", body: int, gripper: int, grasp: Grasp) -> bool:
    """Close the fingers, apply the loads, and return whether the object is still held."""

    def run(seconds: float) -> None:
        for _ in range(round(seconds / _STEP)):
            # Each finger's speed keeps it in step with the other, as one drive would.
            left, right = (state[0] for state in bullet.getJointStates(gripper, (0, 1)))
            speeds = _CLOSING_SPEED + np.array([right - left, left - right]) * 0.2 / _STEP
            bullet.setJointMotorControlArray(
                gripper,
                (0, 1),
                bullet.VELOCITY_CONTROL,
                targetVelocities=speeds,
                forces=[_FINGER_FORCE] * 2,
            )
            bullet.stepSimulation()

    def is_pinching() -> bool:
        # A contact's item 3 is the gripper's link, and item 9 is the normal force.
        touching = {point[3] for point in bullet.getContactPoints(gripper, body) if point[9] > 1}
        return touching >= {0, 1}

    bullet.setGravity(0, 0, 0)
    for _ in range(round(grasp.opening / 2 / _CLOSING_SPEED / 0.02) + 1):
        run(0.02)
        if is_pinching():
            break
    else:
        return False
    run(0.04)
    closed = np.array(bullet.getBasePositionAndOrientation(gripper)[0])
    for load, seconds in _LOADS:
        bullet.setGravity(*load)
        run(seconds)
    slip = np.linalg.norm(bullet.getBasePositionAndOrientation(gripper)[0] - closed)
    return bool(slip < _MAX_SLIP) and is_pinching()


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

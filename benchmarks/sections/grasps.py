"""Grasps in simulated clutter of unseen meshes, from the depth image to a trial in PyBullet."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from pointwright.complete.evaluation.clutter import ClutterScene, simulate_clutter
from pointwright.complete.evaluation.physics import simulate_grasps
from pointwright.complete.grasping.planner import plan_grasps
from pointwright.complete.meshes import find_meshes, read_mesh
from pointwright.complete.result import CompletedShape, UprightBox
from pointwright.complete.spec import POINTS
from pointwright.geometry.mesh import sample_surface
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.transforms import transform_points
from pointwright.simulate.piles import Body

SCENES = 40
GRASPS = 5
MIN_SHOWN = 0.25  # An object of which less shows need not get a grasp.
GRIPPER = pw.Gripper()


class Trial(NamedTuple):
    """The best grasp of one object that was found, or an object that was wrongly given none."""

    target: int
    outcome: str
    score: float = 0.0
    reliable: bool = False


def run(bench: Bench) -> Iterator[Row]:
    bodies = [Body(read_mesh(path)) for path in find_meshes(bench.data / "objects" / "test")]
    rng = np.random.default_rng(bench.seed)
    yield from score_scenes(simulate_clutter(bodies, rng) for _ in range(SCENES))


def score_scenes(scenes: Iterator[ClutterScene]) -> Iterator[Row]:
    model = pw.load_model("objects")
    tops, trials, planning, meshing = [], [], [], []
    for number, scene in enumerate(scenes):
        if not number:
            model.complete(scene.cloud, grasps=GRASPS).meshes()  # Loads the kernels.
        times = [time.perf_counter()]
        model.complete(scene.cloud)
        times.append(time.perf_counter())
        result = model.complete(scene.cloud, grasps=GRASPS)
        times.append(time.perf_counter())
        planning.append(np.diff(times, 2)[0])
        if number < 3:
            count = len(result.meshes())
            meshing.append((time.perf_counter() - times[-1]) / count)
        own = try_scene(scene, [one.grasps[0] for one in result.objects if one.grasps])
        tops.append(max(own, key=lambda one: one.score, default=Trial(0, "no grasp")))
        trials += own

    offered = [one for one in trials if one.score]
    yield _count_held("a scene's highest-scoring grasp", tops)
    yield _count_held("each reliable object's best grasp", [one for one in offered if one.reliable])
    yield _count_held("each object's best grasp", offered)
    yield _count_held("the same, with missing grasps as failures", trials)
    for low, high in ((0.4, 1), (0.15, 0.4), (0, 0.15)):
        band = [one for one in offered if low < one.score <= high]
        yield _count_held(f"best grasps that score {low} to {high}", band)
    yield Row(f"planning {GRASPS} grasps an object, a scene", "ms", 1000 * np.median(planning))
    yield Row("a closed mesh", "ms", 1000 * np.median(meshing))


def try_scene(scene: ClutterScene, grasps: Sequence[pw.Grasp]) -> list[Trial]:
    """Try grasps, given in the camera's frame, each on the true object nearest to its tips."""
    rng, pose = np.random.default_rng(0), scene.world_from_camera
    surfaces = [sample_surface(mesh, POINTS, rng) for mesh in scene.meshes]
    true_xyz = np.concatenate([xyz[::8] for xyz, _ in surfaces])
    trials = []
    for one in grasps:
        grasp = one.convert(transform_points(one.position, pose), pose[:3, :3], 1)
        between = grasp.position - np.outer(np.linspace(0.1, 0.9, 5), grasp.approach) * 0.03
        distances, rows = k_nearest(true_xyz, between, 1)
        target = int(rows.flat[distances.argmin()]) // (POINTS // 8)
        trials.append(Trial(target, _try_grasp(scene, target, grasp), one.score, one.reliable))

    wanted = {n for n, shown in enumerate(scene.shown) if shown >= MIN_SHOWN}
    if missing := wanted - {one.target for one in trials}:
        shapes = [
            CompletedShape(xyz, normals, POINTS, UprightBox.around(xyz, 0))
            for xyz, normals in surfaces
        ]
        ideal = plan_grasps(shapes, [True] * len(shapes), np.zeros((0, 3)), 0.0, GRIPPER, 1)
        for target in sorted(missing):
            if any(_try_grasp(scene, target, one) == "held" for one in ideal[target].grasps):
                trials.append(Trial(target, "no grasp"))
    return trials


def _try_grasp(scene: ClutterScene, target: int, grasp: pw.Grasp) -> str:
    if target + 1 in scene.rests_on:
        return "toppled another"
    others = scene.meshes[:target] + scene.meshes[target + 1 :]
    return simulate_grasps(scene.meshes[target], [grasp], GRIPPER, 0.0, others)[0]


def _count_held(what: str, trials: Sequence[Trial]) -> Row:
    outcomes = Counter(one.outcome for one in trials)
    note = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    return Row(what, "% held", 100 * outcomes["held"] / max(len(trials), 1), note=note)

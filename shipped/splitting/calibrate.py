"""Print the limits of `complete/reliability.py` that suit a model, and how the present ones do.

The scenes are simulated from meshes that neither the model nor the classifiers learnt from. Each
limit is set so that it passes a fixed share of the objects that are sound and unhidden.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import pointwright as pw
from pointwright.complete import reliability
from pointwright.complete.defaults import MAX_ERROR
from pointwright.complete.evaluation.clutter import MIN_SHOWN, match_objects
from pointwright.complete.inference import infer_shape
from pointwright.complete.metrics import ShapeScores
from pointwright.complete.model import CompleteModel, read_scene
from pointwright.complete.options import CompleteOptions
from pointwright.complete.spec import POINTS
from pointwright.geometry.mesh import sample_surface
from pointwright.io.atomic import atomic_write
from pointwright.io.units import Coordinates
from pointwright.progress import track_progress
from shipped.splitting.scenes import draw_scene, make_generated_bodies, read_scanned_bodies

UNHIDDEN = 0.95
PASSED = {
    "MAX_MERGED": 0.82,
    "MAX_PARTIAL": 0.97,
    "MAX_HIDDEN": 0.975,
    "MAX_FREE_SHARE": 0.985,
    "MAX_HIDDEN_SHARE": 0.985,
    "MAX_UNSEEN_SHARE": 1.0,
    "MAX_LIFT": 0.96,
    "MAX_ERROR": 0.92,
}
_STRIDE = 4  # The true error is measured on a part of the points, which raises it a little.


def simulate_scenes(meshes: list[Path], count: int, cache: Path) -> list[Path]:
    """Return a file for each scene. Those that are already in the cache are kept."""
    paths = [cache / f"{seed}.npz" for seed in range(count)]
    if not (missing := [seed for seed, path in enumerate(paths) if not path.exists()]):
        return paths
    scanned = read_scanned_bodies(meshes, held_out=True)
    made = make_generated_bodies(np.random.default_rng(1), 120)
    for seed in track_progress("Simulating", missing):
        rng = np.random.default_rng([1, seed])
        scene = draw_scene(scanned, made, rng)
        camera_from_world = np.linalg.inv(scene.world_from_camera)
        meshes_seen = (mesh.transform(camera_from_world) for mesh in scene.meshes)
        surfaces = [sample_surface(mesh, POINTS // _STRIDE, rng)[0] for mesh in meshes_seen]
        with atomic_write(paths[seed]) as temporary, temporary.open("wb") as stream:
            np.savez(
                stream,
                xyz=np.float32(scene.cloud.xyz),
                instances=np.uint8(scene.instances),
                shown=scene.shown,
                surfaces=np.float32(surfaces),
            )
    return paths


def measure_objects(model: CompleteModel, path: Path) -> Iterator[dict]:
    """Yield for each object that is found in a scene what each limit applies to, and the truth."""
    with np.load(path) as stored:
        truth = dict(stored)
    scene = read_scene([pw.PointCloud(truth["xyz"])], CompleteOptions(scene=True), Coordinates())
    matches = match_objects(scene.find_object_ids(), truth["instances"][scene.frames.rows])
    for found, match in zip(scene.objects, matches, strict=True):
        inferred = infer_shape(found.partial, model.spec, model.predictor)
        reason = reliability.find_unreliable_reason(
            inferred, found.partial.sensor, MAX_ERROR, found
        )
        xyz = scene.frames.to_scan_coordinates(inferred.shape.xyz[::_STRIDE])
        scores = ShapeScores.compare(xyz, truth["surfaces"][match.instance - 1].astype(float))
        measures = *(found.group.doubts or (0, 0, 0)), *inferred.evidence
        measures += reliability.measure_lift(inferred.shape, found), inferred.error or 0
        yield dict(zip(PASSED, measures, strict=True)) | {
            "merged": match.is_merged_or_false,
            "sound": match.is_found_alone,
            "shown": truth["shown"][match.instance - 1],
            "cd_l1": scores.cd_l1,
            "reason": reason or "",
        }


def print_calibration(objects: list[dict]) -> None:
    table = {key: np.array([one[key] for one in objects]) for key in objects[0]}
    good = table["sound"] & (table["shown"] >= UNHIDDEN)
    passes = np.ones(len(good), bool)
    for name, share in PASSED.items():
        limit = np.quantile(table[name][good], share)
        passes &= table[name] <= limit
        print(f"{name} = {limit:.3g}  (now {getattr(reliability, name, MAX_ERROR)})")
    kinds = {
        "sound and unhidden": good,
        "merged or false": table["merged"],
        "a part only": ~table["sound"] & ~table["merged"],
        "sound but hidden": table["sound"] & (table["shown"] < MIN_SHOWN),
    }
    for title, chosen in (("present", table["reason"] == ""), ("these", passes)):
        print(f"Reliable with {title} limits:")
        for kind, rows in kinds.items():
            print(f"  {kind}: {np.count_nonzero(chosen & rows)} of {np.count_nonzero(rows)}")
        errors = (np.median(table["cd_l1"][rows]) for rows in (chosen, ~chosen))
        print("  median CD-L1: {:.1f}, and of the others {:.1f}".format(*errors))


def main() -> None:
    parser = argparse.ArgumentParser("python -m shipped.splitting.calibrate", description=__doc__)
    parser.add_argument("meshes", type=Path, nargs="+")
    parser.add_argument("--model", default="objects")
    parser.add_argument("--scenes", type=int, default=120)
    parser.add_argument("--cache", type=Path, default=Path("build/clutter"), help="4 MB a scene")
    arguments = parser.parse_args()
    model = pw.load_model(arguments.model)
    paths = simulate_scenes(arguments.meshes, arguments.scenes, arguments.cache)
    print_calibration(
        [
            one
            for path in track_progress("Completing", paths)
            for one in measure_objects(model, path)
        ]
    )


if __name__ == "__main__":
    main()

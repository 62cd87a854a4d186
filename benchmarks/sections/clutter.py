"""Real and simulated table scenes: the objects found, what is called reliable, and the time."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from benchmarks.timing import time_median
from pointwright.complete.evaluation.clutter import ObjectMatch, match_objects, simulate_clutter
from pointwright.complete.meshes import find_meshes, read_mesh
from pointwright.simulate.piles import Body

SIMULATED_SCENES = 20
UNHIDDEN = 0.95
FREE_SPACE_M = 0.01
IMAGE = (480, 640)
# A real object is unhidden if less of its outline borders on nearer things or the image's edge.
MAX_HIDDEN_OUTLINE = 0.1


class TrueScene(NamedTuple):
    cloud: pw.PointCloud
    instances: np.ndarray
    unhidden: dict[int, bool]
    """For each object that has points."""


def run(bench: Bench) -> Iterator[Row]:
    model = pw.load_model("objects")
    yield from score_scenes("real", model, read_real_scenes(bench, "test*.pcd"))
    bodies = [Body(read_mesh(path)) for path in find_meshes(bench.data / "objects" / "test")]
    rng = np.random.default_rng(bench.seed)
    simulated = []
    for scene in (simulate_clutter(bodies, rng) for _ in range(SIMULATED_SCENES)):
        present = np.unique(scene.instances[scene.instances > 0])
        unhidden = {number: scene.shown[number - 1] >= UNHIDDEN for number in present}
        simulated.append(TrueScene(scene.cloud, scene.instances, unhidden))
    yield from score_scenes("simulated", model, simulated)
    for title, grasps in (("to shapes", 0), ("to 5 grasps an object", 5)):
        work = partial(model.complete, grasps=grasps)
        times = [time_median(work, one.cloud, runs=1, warm=1) for one in simulated[:5]]
        yield Row(f"640 x 480, eight objects, {title}", "ms", 1000 * float(np.median(times)))


def read_real_scenes(bench: Bench, pattern: str) -> list[TrueScene]:
    """Return scenes of the Object Segmentation Database, with their labels taken out."""
    scenes = []
    for path in sorted((bench.data / "tables").glob(pattern)):
        cloud = pw.read(path)
        tens = cloud.fields.pop("label").astype(int) // 10
        instances = np.where(np.isfinite(cloud.xyz[:, 2]) & (tens >= 2), tens, 0)
        image, depths = instances.reshape(IMAGE), cloud.xyz[:, 2].reshape(IMAGE)
        unhidden = {
            number: measure_hidden_outline(image, depths, number) < MAX_HIDDEN_OUTLINE
            for number in np.unique(instances[instances > 0])
        }
        scenes.append(TrueScene(cloud, instances, unhidden))
    return scenes


def measure_hidden_outline(instances: np.ndarray, depths: np.ndarray, number: int) -> float:
    """Return the share of the pixels around an object that show a nearer one or are out of view."""
    from scipy.ndimage import distance_transform_edt

    padded, padded_depths = np.pad(instances, 8, constant_values=-1), np.pad(depths, 8)
    distances, nearest = distance_transform_edt(padded != number, return_indices=True)
    # A pixel without a return lies in a shadow, which the nearest thing beyond it casts.
    unknown = np.isnan(padded_depths) | (distances < 4)
    beyond = distance_transform_edt(unknown, return_distances=False, return_indices=True)
    around = (distances > 4) & (distances < 7)
    other, own = tuple(beyond[:, around]), tuple(nearest[:, around])
    return float(np.mean((padded[other] != 0) & (padded_depths[other] < padded_depths[own])))


def score_scenes(kind: str, model: Any, scenes: list[TrueScene]) -> Iterator[Row]:
    results: list[tuple[ObjectMatch, bool, bool]] = []
    in_free_space = []
    for cloud, instances, unhidden in scenes:
        whole = model.complete(cloud)
        matches = match_objects(whole.object_ids, instances)
        for one, match in zip(whole.objects, matches, strict=True):
            results.append((match, one.reliable, unhidden.get(match.instance, False)))
        in_free_space.append(find_in_free_space(cloud, whole.xyz[whole.fields["seen"] == 0]))
    total = sum(len(scene.unhidden) for scene in scenes)
    found = sum(match.is_found_alone for match, _, _ in results)
    yield Row(f"{kind}: objects found alone", "%", 100 * found / total, note=f"{found} of {total}")
    wrong = [reliable for match, reliable, _ in results if match.is_merged_or_false]
    yield Row(f"{kind}: merged or false, reliable", "objects", sum(wrong), note=f"of {len(wrong)}")
    sound = [reliable for match, reliable, shown in results if match.is_found_alone and shown]
    note = f"{sum(sound)} of {len(sound)}"
    yield Row(f"{kind}: sound and unhidden, reliable", "%", 100 * np.mean(sound), note=note)
    share = 100 * np.concatenate(in_free_space).mean()
    yield Row(f"{kind}: inferred points in free space", "%", share)


def find_in_free_space(cloud: pw.PointCloud, xyz: np.ndarray) -> np.ndarray:
    """Return which points lie over 1 cm in front of the depth that their pixel measured."""
    rows = np.flatnonzero(np.isfinite(cloud.xyz[:, 2]))
    pixels = []
    for axis, places in zip((1, 0), np.divmod(rows, IMAGE[1]), strict=True):
        lens = np.polyfit(cloud.xyz[rows, axis] / cloud.xyz[rows, 2], places, 1)
        pixels.append(np.rint(np.polyval(lens, xyz[:, axis] / xyz[:, 2])).astype(int))
    depths = np.pad(cloud.xyz[:, 2].reshape(IMAGE), 1)
    seen = depths[(pixels[0] + 1).clip(0, IMAGE[0] + 1), (pixels[1] + 1).clip(0, IMAGE[1] + 1)]
    return seen - xyz[:, 2] > FREE_SPACE_M

"""The meshes that the objects model learns from and is validated on."""

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path

import numpy as np
import trimesh

from pointwright.complete.meshes import find_meshes, read_mesh
from pointwright.complete.training.furniture import FURNITURE_PERCENTAGES
from pointwright.complete.training.generated import SHAPE_PERCENTAGES
from pointwright.complete.training.sources import ScannedMesh
from pointwright.geometry.mesh import Mesh, join_meshes
from shipped.street import traffic
from shipped.street.scene import Parts

HELD_OUT = {
    "003_cracker_box", "005_tomato_soup_can", "014_lemon", "022_windex_bottle", "065-d_cups",
    "072-a_toy_airplane", "hammer", "rhino_figure", "029_plate", "037_scissors", "073-c_lego_duplo",
    "black_boot_with_leopard_print", "c_clamp", "city_taxi_police_car", "dog_statue",
    "don_franciscos_gourmet_coffee_medium_dec", "krill_oil", "mattel_skip_bo_card_game",
    "my_mood_memo", "purple_tape", "razer_taipan_white_ambidextrous_gaming_m",
    "red_and_white_flashlight", "threshold_porcelain_teapot_white", "yumyum_d3_liquid",
}  # fmt: skip


def write_meshes(real: Sequence[Path], folder: Path, hundreds: int, large: bool = True) -> None:
    """Fill `train` with hundreds of generated shapes and the real ones, and `val` with others.

    With `large`, there are also about half as much furniture, and a fifth as many vehicles.
    """
    rng = np.random.default_rng(0)
    kinds = {"train": (SHAPE_PERCENTAGES, 1.0)}
    if large:
        kinds["train/furniture"] = FURNITURE_PERCENTAGES, 0.48
        kinds["train/vehicles"] = _VEHICLE_PERCENTAGES, 0.22
    for name, (percentages, share) in kinds.items():
        for make, percent in percentages.items():
            for number in range(round(percent * hundreds * share)):
                stem = make.__name__.strip("_").removeprefix("make_")
                _write_mesh(make(rng), folder / name / f"{stem}-{number}.ply")
    # Shapes are drawn by file, so copies keep real ones at about a third of the views.
    for path in (path for place in real for path in find_meshes(place)):
        mesh = ScannedMesh(read_mesh(path)).mesh
        if path.stem in HELD_OUT:
            _write_mesh(mesh, folder / "val" / path.name)
            continue
        for copy in range(max(hundreds // 2, 1)):
            changed = _deform(mesh, rng) if copy > 1 else mesh
            _write_mesh(changed, folder / "train" / f"{copy}-{path.name}")


def _write_mesh(mesh: Mesh, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(path)


def _deform(mesh: Mesh, rng: np.random.Generator) -> Mesh:
    """Return a centred mesh with other proportions along one axis, and sometimes tapered."""
    xyz, axis = mesh.vertices.copy(), rng.choice([0, 2])
    half = np.abs(xyz[:, axis]).max()
    along = xyz[:, axis] / half
    xyz[:, axis] = half * np.interp(
        along, [-1, -0.3, 0.3, 1], np.sort([-1, *rng.normal([-0.3, 0.3], 0.15), 1])
    )
    if rng.random() < 0.35:
        xyz[:, [1] if axis == 0 else [0, 1]] *= (1 + rng.uniform(-0.2, 0.2) * along)[:, None]
    return mesh._replace(vertices=xyz)


def _take_shape(make: Callable[[np.random.Generator], Parts]) -> Callable[..., Mesh]:
    """Return a maker of the street's simulator as one that gives a single mesh."""
    return wraps(make)(lambda rng: join_meshes(mesh for mesh, _ in make(rng)))


_VEHICLE_PERCENTAGES = {
    _take_shape(traffic.make_car): 78,
    _take_shape(traffic.make_truck): 10,
    _take_shape(traffic.make_bicycle): 6,
    _take_shape(traffic.make_person): 6,
}

"""The meshes that the objects model learns from and is validated on."""

from pathlib import Path

import numpy as np
import trimesh

from pointwright.complete.meshes import find_meshes
from pointwright.complete.training.generated import SHAPE_PERCENTAGES

HELD_OUT = {
    "003_cracker_box", "005_tomato_soup_can", "014_lemon", "022_windex_bottle", "065-d_cups",
    "072-a_toy_airplane", "hammer", "rhino_figure", "029_plate", "037_scissors", "073-c_lego_duplo",
    "black_boot_with_leopard_print", "c_clamp", "city_taxi_police_car", "dog_statue",
    "don_franciscos_gourmet_coffee_medium_dec", "krill_oil", "mattel_skip_bo_card_game",
    "my_mood_memo", "purple_tape", "razer_taipan_white_ambidextrous_gaming_m",
    "red_and_white_flashlight", "threshold_porcelain_teapot_white", "yumyum_d3_liquid",
}  # fmt: skip


def write_meshes(real: Path, folder: Path, hundreds: int) -> None:
    """Fill `train` with hundreds of generated shapes and the real ones, and `val` with others."""
    for name in ("train", "val"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for make, share in SHAPE_PERCENTAGES.items():
        for number in range(share * hundreds):
            vertices, faces, _ = make(rng)
            mesh = trimesh.Trimesh(vertices, faces, process=False)
            mesh.export(folder / "train" / f"{make.__name__.removeprefix('make_')}-{number}.ply")
    # Shapes are drawn by file, so links keep real ones at about a quarter of the views.
    copies = [f"train/{copy}-" for copy in range(max(hundreds * 4 // 7, 1))]
    for path in find_meshes(real):
        for prefix in ["val/"] if path.stem in HELD_OUT else copies:
            link = folder / f"{prefix}{path.name}"
            link.unlink(missing_ok=True)
            link.symlink_to(path.resolve())

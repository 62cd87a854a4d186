"""Rebuild the classifiers that split clutter, from folders of scanned meshes."""

import argparse
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from pointwright.progress import track_progress
from shipped.splitting.learning import prepare_view, teach_objects, teach_pairs
from shipped.splitting.scenes import draw_scene, make_generated_bodies, read_scanned_bodies


def main() -> None:
    parser = argparse.ArgumentParser("python -m shipped.splitting", description=__doc__)
    parser.add_argument("meshes", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, default=Path("build/classifiers.safetensors"))
    parser.add_argument("--scenes", type=int, default=1000)
    arguments = parser.parse_args()
    scanned = read_scanned_bodies(arguments.meshes, held_out=False)
    made = make_generated_bodies(np.random.default_rng(0))
    views = [
        prepare_view(draw_scene(scanned, made, np.random.default_rng([0, seed])))
        for seed in track_progress("Simulating", range(arguments.scenes))
    ]
    views, rng = [view for view in views if view], np.random.default_rng(0)
    weights = teach_pairs(views, rng)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    save_file(weights | teach_objects(views, weights, rng), arguments.out)
    print(f"Wrote {arguments.out}")


if __name__ == "__main__":
    main()

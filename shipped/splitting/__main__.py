"""Rebuild the classifiers that split clutter, from folders of scanned meshes."""

import argparse
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from pointwright.progress import track_progress
from shipped.splitting.learning import prepare_view, teach_classifiers
from shipped.splitting.scenes import draw_scene, make_generated_bodies, read_scanned_bodies


def main() -> None:
    parser = argparse.ArgumentParser("python -m shipped.splitting", description=__doc__)
    parser.add_argument("meshes", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, default=Path("build/classifiers.safetensors"))
    parser.add_argument("--scenes", type=int, default=1000)
    parser.add_argument("--init", type=Path, help="classifiers to go on from")
    parser.add_argument("--seed", type=int, default=0, help="1 is kept for calibration")
    arguments = parser.parse_args()
    scanned = read_scanned_bodies(arguments.meshes, held_out=False)
    rng = np.random.default_rng(arguments.seed)
    made = make_generated_bodies(rng)
    views = [
        prepare_view(draw_scene(scanned, made, rng), rng)
        for _ in track_progress("Simulating", range(arguments.scenes))
    ]
    start = load_file(arguments.init) if arguments.init else None
    weights = teach_classifiers([view for view in views if view], rng, start)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    save_file(weights, arguments.out)
    print(f"Wrote {arguments.out}")


if __name__ == "__main__":
    main()

"""Rebuild the shipped objects model from folders of scanned meshes."""

import argparse
import logging
from pathlib import Path

import pointwright as pw
from pointwright.complete.spec import AnchorSettings, CompleteSpec
from shipped.objects.meshes import write_meshes
from shipped.untrained import write_untrained

SPEC = CompleteSpec(
    network=AnchorSettings(
        free_space=True,
        seed=128,
        heads=4,
        seed_blocks=(256,) * 6,
        group=96,
        group_blocks=(128,) * 4,
        growth=(64, 64),
    ),
    inputs=("intensity", "frames"),
)
CREDIT = (
    "YCB Object and Model Set (Calli et al.) and Google Scanned Objects, CC BY 4.0; "
    "and generated shapes"
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m shipped.objects", description=__doc__)
    parser.add_argument("meshes", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, default=Path("build/objects.safetensors"))
    parser.add_argument("--epochs", type=int, default=80)
    parser.add_argument("--minutes", type=float, help="end by then, even with fewer epochs")
    parser.add_argument("--resume", action="store_true")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    folder = arguments.out.with_suffix(".meshes")
    if not arguments.resume:
        write_meshes(arguments.meshes, folder, hundreds=14)
        write_untrained(SPEC, folder / "untrained.safetensors")
    done = pw.train_complete(
        folder / "train",
        arguments.out,
        val=folder / "val",
        epochs=arguments.epochs,
        minutes=arguments.minutes,
        batch=24,
        init=folder / "untrained.safetensors",
        resume=arguments.resume,
        credit=CREDIT,
    )
    print(f"Wrote {done.model}: validation F-score {done.validation_f_score:.3f}")


if __name__ == "__main__":
    main()

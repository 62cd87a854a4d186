"""Rebuild the shipped objects model from a folder of scanned meshes."""

import argparse
import logging
from pathlib import Path

import pointwright as pw
from shipped.objects.meshes import write_meshes

CREDIT = (
    "YCB Object and Model Set (Calli et al.) and Google Scanned Objects, CC BY 4.0; "
    "and generated shapes"
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m shipped.objects", description=__doc__)
    parser.add_argument("meshes", type=Path)
    parser.add_argument("--out", type=Path, default=Path("build/objects.safetensors"))
    parser.add_argument("--epochs", type=int, default=54)
    parser.add_argument("--resume", action="store_true")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    folder = arguments.out.with_suffix(".meshes")
    if not arguments.resume:
        write_meshes(arguments.meshes, folder, hundreds=14)
    done = pw.train_complete(
        folder / "train",
        arguments.out,
        val=folder / "val",
        epochs=arguments.epochs,
        batch=12,
        resume=arguments.resume,
        credit=CREDIT,
    )
    print(f"Wrote {done.model}: validation F-score {done.validation_f_score:.3f}")


if __name__ == "__main__":
    main()

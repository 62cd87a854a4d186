"""Measure pointwright, and Open3D-ML's RandLA-Net just before it on the same machine."""

import argparse
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import pointwright as pw
from benchmarks import sections
from benchmarks.bench import Bench
from benchmarks.peer import Peer
from benchmarks.sections.accuracy import VARIANTS
from benchmarks.table import Row, print_json, print_table

SECTIONS = [module.name for module in iter_modules(sections.__path__)]
# Those that train for minutes run only when named.
USUAL_SECTIONS = [name for name in SECTIONS if not name.endswith(("accuracy", "ablation"))]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all that train little")
    add("--data", default=os.environ.get("POINTWRIGHT_DATA"), help="holds street/ and aerial/")
    add("--peer-python", type=Path, help="a Python with Open3D-ML; by default one is set up")
    add("--street-model", type=Path, help="by default one is trained for a minute")
    add("--scans", type=int, default=3, help="test scans to time from each set (3)")
    add("--minutes", type=float, default=10, help="training time for each accuracy variant (10)")
    add("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS), help="networks")
    add("--seed", type=int, default=0)
    add("--seeds", type=int, default=3, help="runs of each network in the ablation (3)")
    add("--epochs", type=int, help="for the ablation; by default the recipe's 60")
    add("--voxel", type=float, help="metres, for the ablation; by default from the data")
    add("--json", action="store_true")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]}; choose from {', '.join(SECTIONS)}")
    if not arguments.data or not Path(arguments.data).is_dir():
        parser.error("name the folder of scans with --data or POINTWRIGHT_DATA")
    if arguments.scans < 1:
        parser.error("--scans must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    results: dict[str, list[Row]] = {}
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(
            data=Path(arguments.data).resolve(),
            scratch=Path(folder),
            peer=Peer(arguments.peer_python, Path(folder)),
            street_model=arguments.street_model,
            scans=arguments.scans,
            minutes=arguments.minutes,
            variants=arguments.variants,
            seed=arguments.seed,
            seeds=arguments.seeds,
            epochs=arguments.epochs,
            voxel=arguments.voxel,
        )
        for name in arguments.sections or USUAL_SECTIONS:
            print(f"Running {name}", file=sys.stderr)
            try:
                for row in import_module(f"benchmarks.sections.{name}").run(bench):
                    results.setdefault(name, []).append(row)
            except pw.PointwrightError as error:
                print(f"{name}: {error}", file=sys.stderr)
                failed = True
    (print_json if arguments.json else print_table)(results)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

"""Measure pointwright, and its peers and floors beside it on the same machine."""

import argparse
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import pointwright as pw
from benchmarks import sections, tuning  # noqa: F401
from benchmarks.bench import Bench
from benchmarks.peer import Peer
from benchmarks.sections.accuracy import VARIANTS
from benchmarks.sections.published_accuracy import RUNS
from benchmarks.table import Results, print_json, print_table
from benchmarks.work import WORKS

SECTIONS = [module.name for module in iter_modules(sections.__path__)]
# Those that train for minutes run only when named.
USUAL_SECTIONS = [name for name in SECTIONS if not name.endswith(("accuracy", "ablation"))]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all that train little")
    add(
        "--rows", nargs="+", choices=WORKS, default=list(WORKS), help="of everything", metavar="ROW"
    )
    add("--scale", type=int, default=1, help="multiplies the inputs of everything (1)")
    add("--data", default=os.environ.get("POINTWRIGHT_DATA"), help="holds street/ and aerial/")
    add("--peer-python", type=Path, help="a Python with Open3D-ML; by default one is set up")
    add("--street-model", type=Path, help="by default one is trained for a minute")
    add("--scans", type=int, default=1, help="test scans to time from each set (1)")
    add("--minutes", type=float, default=10, help="training time for each accuracy variant (10)")
    add("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS), help="networks")
    add("--runs", nargs="+", choices=RUNS, default=[], help="of published_accuracy; by default all")
    add("--seed", type=int, default=0)
    add("--seeds", type=int, default=3, help="runs of each network in the ablation (3)")
    add("--epochs", type=int, help="for the ablation and published_accuracy")
    add("--voxel", type=float, help="metres, for the ablation; by default from the data")
    add("--sheet", type=Path, default=Bench.sheet, help="the picture of sites (%(default)s)")
    add("--json", action="store_true")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]}; choose from {', '.join(SECTIONS)}")
    if not arguments.data or not Path(arguments.data).is_dir():
        parser.error("name the folder of scans with --data or POINTWRIGHT_DATA")
    if min(arguments.scans, arguments.scale) < 1:
        parser.error("--scans and --scale must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    results: Results = {}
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
            rows=arguments.rows,
            runs=arguments.runs,
            scale=arguments.scale,
            sheet=arguments.sheet,
        )
        for name in arguments.sections or USUAL_SECTIONS:
            print(f"Running {name}", file=sys.stderr)
            try:
                for row in import_module(f"benchmarks.sections.{name}").run(bench):
                    results.setdefault(name, []).append(row)
            except pw.PointwrightError as error:
                print(f"{name}: {error}", file=sys.stderr)
                failed = True
            if name in results and not arguments.json:
                print_table({name: results[name]})
    if arguments.json:
        print_json(results)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

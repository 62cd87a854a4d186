"""Each row of work.toml, cold and warm, on an input and on ten times that, beside its floor."""

import logging
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.inputs import INPUTS, make_input
from benchmarks.process import Cost, measure_command, measure_python
from benchmarks.table import CostRow, Costs
from benchmarks.timing import time_call
from benchmarks.work import FLOORS, WORKS, Work

# Work is repeated until it has taken this long, or has run this often.
ENOUGH_SECONDS, ENOUGH_RUNS = 0.5, 7


def run(bench: Bench) -> Iterator[CostRow]:
    logging.getLogger("pointwright").setLevel(logging.ERROR)
    floor_costs = cache(lambda name, times: _measure_costs(bench, FLOORS[name], times))
    failed = []
    for name in bench.rows:
        print(f"  {name}", file=sys.stderr)
        try:
            yield from _measure_rows(bench, name, floor_costs)
        except pw.PointwrightError as error:
            failed.append(f"{name}: {error}")
    if failed:
        raise pw.PointwrightError("\n".join(failed))


def _measure_rows(
    bench: Bench, name: str, floor_costs: Callable[[str, int], Costs]
) -> Iterator[CostRow]:
    setup = f"import pointwright as pw\npw.tune_process()\n{WORKS[name].setup}"
    work = WORKS[name]._replace(setup=setup)
    sized = [given for key, given in INPUTS.items() if key in work.names and given.count]
    multiples = [bench.scale, 10 * bench.scale] if sized else [bench.scale]
    with ExitStack() as stack:
        if work.beside:
            command = [sys.executable, "-m", work.beside]
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
        ours = [_measure_costs(bench, work, times) for times in multiples]
    for times, costs in zip(multiples, ours, strict=True):
        size = f"{times * sized[0].count:,} {sized[0].unit}" if sized else ""
        growth = costs.warm_ms / ours[0].warm_ms if times > bench.scale else None
        yield CostRow(name, size, costs, floor_costs(work.floor, times), work.floor, growth)


def _measure_costs(bench: Bench, work: Work, times: int) -> Costs:
    out = bench.scratch / "out"
    values = {name: make_input(bench, name, times) for name in work.names & INPUTS.keys()}
    values["out"] = str(out)
    # Warm comes first, as it leaves the kernels and the bytecode cached.
    warm = _time_warm_call(work, values, out)
    if work.command:
        process = partial(
            measure_command, *(word.format(**values) for word in work.command.split())
        )
    else:
        given = (f"{name} = {value!r}" for name, value in values.items())
        process = partial(measure_python, "-c", "\n".join([*given, work.setup, work.call]))
    cold = _measure_median(process, out)
    return Costs(cold.seconds, warm, cold.peak_bytes / 2**20)


def _time_warm_call(work: Work, values: dict[str, str | int], out: Path) -> float | None:
    """Return the milliseconds that the call takes in this process, or None if there is none."""
    namespace = dict(values)
    exec(work.setup, namespace)
    if not work.call:
        return None
    call = partial(exec, compile(work.call, "work.toml", "exec"), namespace)
    _empty_folder(out)
    call()  # At each size, so that neither alone pays for fresh memory.
    return 1000 * _measure_median(lambda: Cost(time_call(call), 0), out).seconds


def _measure_median(measure: Callable[[], Cost], out: Path) -> Cost:
    costs: list[Cost] = []
    while len(costs) < ENOUGH_RUNS and sum(cost.seconds for cost in costs) < ENOUGH_SECONDS:
        _empty_folder(out)
        costs.append(measure())
    return statistics.median_low(costs)


def _empty_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()

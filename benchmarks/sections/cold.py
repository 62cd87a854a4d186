"""A whole process that labels one scan, with compiled kernels already cached on disk."""

import statistics
from collections.abc import Iterator
from functools import partial

import pointwright as pw
from benchmarks.bench import GRIDS, Bench
from benchmarks.process import measure_segment_command
from benchmarks.table import Row
from benchmarks.timing import time_call

RUNS = 3


def run(bench: Bench) -> Iterator[Row]:
    bench.peer.run("warm_imports")
    for name, grid in GRIDS.items():
        scan, model = bench.list_scans(f"{name}/test")[0], bench.get_model(name)
        cloud = pw.read(scan)
        peer_process = partial(
            bench.peer.run,
            "label_scan",
            file=bench.peer.save(name, cloud),
            classes=len(pw.load_model(model).classes.names),
            grid=grid,
            batch_size=bench.peer_batch_sizes.get(name, 1),
            out=bench.scratch / "labels.npy",
        )
        peer = time_call(peer_process)
        out = bench.scratch / ("labelled.laz" if cloud.is_las else "labelled.ply")
        times = [measure_segment_command(scan, model, out).seconds for _ in range(1 + RUNS)]
        note = f"{len(cloud):,} points; the peer reads and writes bare arrays"
        yield Row(name, "s", statistics.median(times[1:]), peer, note)

"""Training speed on the street scans, with the making of batches included."""

from collections.abc import Iterator

import pointwright as pw
from benchmarks.bench import GRIDS, Bench
from benchmarks.table import Row
from pointwright.segment.classes import read_classes


def run(bench: Bench) -> Iterator[Row]:
    classes = read_classes(bench.data / "street" / "classes.yaml")
    files = []
    for n, path in enumerate(bench.list_scans("street/train")):
        cloud = pw.read(path)
        if cloud.labels is not None:
            files.append(bench.peer.save(f"train-{n}", cloud, classes.indices(cloud.labels)))
    peer = bench.peer.run("time_training", files=files, classes=len(classes), grid=GRIDS["street"])
    # The first run leaves the kernels compiled.
    bench.train_street(bench.scratch / "warm.safetensors", epochs=1, init="none")
    ours = bench.train_street(bench.scratch / "timed.safetensors", minutes=1, init="none")
    note = f"like for like; peer's batch size {peer['batch_size']}"
    yield Row("points into the network", "points/s", ours.voxels_per_second, peer["voxels"], note)
    yield Row("scan points behind them", "points/s", ours.points_per_second, peer["points"])

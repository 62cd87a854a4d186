"""`view` on a scan that fills a page and on one far larger, and that page in Chromium."""

import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.inputs import write_survey
from benchmarks.process import measure_command
from benchmarks.table import Row
from benchmarks.timing import time_call
from tests.report.browser import new_tab

SIZES = (1_000_000, 30_000_000)
WINDOW = {"width": 1920, "height": 1080}
# Holds an arrow key down, and gives the milliseconds from each frame to the next.
TURN = """async () => {
  const times = [];
  while (times.length < 90) {
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft" }));
    times.push(await new Promise(requestAnimationFrame));
  }
  return times.slice(1).map((time, index) => time - times[index]);
}"""


def run(bench: Bench) -> Iterator[Row]:
    scan, page = bench.scratch / "survey.laz", bench.scratch / "survey.html"
    for size in SIZES:
        write_survey(bench.list_scans("aerial/train"), size, scan)
        note = f"`info`, which only reads it: {measure_command('info', scan).seconds:.1f} s"
        cost = measure_command("view", scan, "--out", page, "--overwrite")
        yield Row(f"Page of {size:,} points, whole process", "s", cost.seconds, note=note)
        yield Row(f"Page of {size:,} points, peak", "MiB", cost.peak_bytes / 2**20)
        yield Row(f"Page of {size:,} points, file", "MB", page.stat().st_size / 1e6)
        if size == SIZES[0]:
            cost = measure_command("view", scan, "--out", page.with_suffix(".png"), "--overwrite")
            yield Row(f"Picture of {size:,} points, whole process", "s", cost.seconds)
            yield from time_in_chromium(page)
        scan.unlink()


def time_in_chromium(page: Path) -> Iterator[Row]:
    with new_tab(viewport=WINDOW) as tab:
        yield Row("Opening it, without a GPU", "s", time_call(partial(tab.open, page)))
        frames = tab.page.evaluate(TURN)
        yield Row("Turning it", "frames/s", 1000 / statistics.mean(frames))

"""What `SupportWatch` reports on simulated streams with people and dust, by the shipped model.

For some parts only: python -m benchmarks.sections.watch_accuracy tips moving sweeps advance shift
"""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import count, islice, product
from pathlib import Path
from typing import Any

import numpy as np

import pointwright as pw
from benchmarks.table import Row, print_table
from pointwright import SupportWatch, WatchEvent
from tests.supports.streams import Stream

FIRST_SEED = 3_000_000
"""Far from the seeds that the model was trained on and the watch was developed on."""
MOUNTS, BEAMS = ("upright", "tilted", "sideways"), ("os0-32", "os1-32")
FIXED_FACES, SINGLE_SWEEPS, SHIFT_SECONDS = 18, 30, 600
TIP_DEG, DEADLINE_S = 10, 3
MIN_POINTS = 5000
"""Of a sweep. With fewer, the simulator has put the sensor inside a machine."""
MIN_LEG_POINTS = 200


def run(bench: Any, parts: list[str] | None = None) -> Iterator[Row]:
    model, seed = pw.load_model("supports"), FIRST_SEED + 1000 * (bench.seed if bench else 0)
    known = {
        "tips": _tip_by_fixed_sensor,
        "moving": _tip_by_moving_sensor,
        "sweeps": _give_single_sweeps,
        "advance": _advance_supports,
        "shift": _watch_for_long,
    }
    for index, (name, part) in enumerate(known.items()):
        if not parts or name in parts:
            yield from part(model, seed + 100 * index)


def _iter_streams(seed: int, choices: list[dict[str, Any]]) -> Iterator[Stream]:
    """Yield streams of new faces, with each choice of options in turn."""
    seeds = count(seed)
    while True:
        for options in choices:
            streams = (Stream(one, **options) for one in seeds)
            yield next(stream for stream in streams if len(next(stream).cloud) > MIN_POINTS)


def _list_sensors() -> list[dict[str, Any]]:
    return [{"mount": mount, "beams": beams} for mount, beams in product(MOUNTS, BEAMS)]


def _start_watch(stream: Stream, model: Any) -> SupportWatch:
    """Return a watch whose numbers are the true ones."""
    sensor_at = stream.find_nearest(stream.locate_sensor())
    return SupportWatch(stream.sheet, model=model, sensor_at=sensor_at)


def _count_faults(events: list[WatchEvent], *but: int) -> int:
    return sum(event.kind == "fault" and event.support not in but for event in events)


def _time_tip(
    stream: Stream, watch: SupportWatch, number: int, degrees: float, source: str
) -> tuple[float, list[WatchEvent]]:
    """Tip a canopy. Return the seconds until that is reported, or infinity, and the events.

    The watch waits for each fit here. As in the node, the delay includes the processor's time for
    the last fit, and what the others took beyond the half second of their window.
    """
    stream.repose(number, pitch=degrees)
    start, events, overrun = stream.time, [], 0.0
    while stream.time - start < DEADLINE_S:
        before = time.process_time()
        events += stream.feed(watch, 0.1, source)
        took = time.process_time() - before
        if any(one.support == number and one.check in ("pitch", "tipping") for one in events):
            return stream.time - start + overrun + took, events
        overrun += max(took - 0.5, 0)
    return np.inf, events


def _summarise_delays(title: str, delays: list[float], note: str = "") -> Iterator[Row]:
    met = [delay for delay in delays if delay <= DEADLINE_S]
    times = f"; median {np.median(met):.1f} s, longest {max(met):.1f} s" if met else ""
    yield Row(f"{title}: reported in 3 s", "tips", len(met), note=f"of {len(delays)}{times}{note}")


def _list_followed(watch: SupportWatch) -> list[int]:
    return [one.number for one in watch.survey.supports if "tipping" not in one.not_checked]


def _tip_by_fixed_sensor(model: Any, seed: int) -> Iterator[Row]:
    """Tip, one at a time, up to three canopies of each face that show in its true labels."""
    rng, tally = np.random.default_rng(seed), Counter[str]()
    delays: dict[bool, list[float]] = {True: [], False: []}
    counts: dict[str, list[int]] = {}
    for stream in islice(_iter_streams(seed, _list_sensors()), FIXED_FACES):
        watch = _start_watch(stream, model)
        tally["false"] += _count_faults(stream.feed(watch, 3))
        followed = _list_followed(watch)
        fan = np.ptp(stream.scanner.beams.elevations)
        counts.setdefault(f"{stream.scanner.mount}, {fan:.0f}° fan", []).append(len(followed))
        for number in rng.permutation(stream.list_shown_canopies())[:3].tolist():
            trial, fork = deepcopy(watch, {id(model): model}), stream.fork()
            fork.feed(trial, rng.integers(8) / 10)
            delay, events = _time_tip(fork, trial, number, rng.choice([-1, 1]) * TIP_DEG, "up")
            tally["false"] += _count_faults(events, number)
            if len(next(fork).cloud) < MIN_POINTS:
                tally["buried"] += 1
                continue
            delays[number in followed].append(delay)
            tally["passed"] += delay == np.inf and number in trial.survey.numbers("pass")
    buried = f"; {tally['buried']} more left out, which buried the sensor"
    yield from _summarise_delays("fixed, canopies said to be followed", delays[True], buried)
    yield from _summarise_delays("fixed, other canopies that show", delays[False])
    yield Row("fixed: tips missed that still pass", "tips", tally["passed"])
    yield Row("fixed: false alarms", "faults", tally["false"], note=f"on {FIXED_FACES} faces")
    for sensor, each in counts.items():
        yield Row(f"canopies followed: {sensor}", "canopies", np.mean(each), note=str(each))


def _tip_by_moving_sensor(model: Any, seed: int) -> Iterator[Row]:
    """Tip the nearest canopy ahead that shows, and compare the numbers with the truth."""
    rng, delays, false_alarms, misnumbered = np.random.default_rng(seed), [], 0, 0
    runs = [
        {"motion": motion, "speed": speed, "mount": mount, "supports": 10, "people": 1}
        for motion, speed in (("shearer", 0.25), ("rail", 0.5), ("walker", 0.8))
        for mount in MOUNTS[:2]
    ]
    sources = ["pose", "imu", "imu", "pose", "pose", "imu"]
    for stream, source in zip(_iter_streams(seed, runs), sources, strict=False):
        while stream.find_nearest(stream.locate_sensor()) < 3:  # Out of the gate end.
            stream.number += 5
        watch = _start_watch(stream, model)
        false_alarms += _count_faults(stream.feed(watch, 4.5, source))
        nearest = stream.find_nearest(stream.locate_sensor())
        if shown := stream.list_shown_canopies():
            number = min(shown, key=lambda one: abs(one - nearest - 0.6))
            delay, events = _time_tip(stream, watch, number, rng.choice([-1, 1]) * TIP_DEG, source)
            delays.append(delay)
            false_alarms += _count_faults(events, number)
        misnumbered += _count_misnumbered(stream, watch)
    yield from _summarise_delays("moving, by poses or an IMU", delays, f"; {len(runs)} runs")
    yield Row("moving: false alarms", "faults", false_alarms)
    yield Row("moving: supports misnumbered", "supports", misnumbered)


def _count_misnumbered(stream: Stream, watch: SupportWatch) -> int:
    """Return how many located supports lie nearer to another's true position than to their own."""
    map_from_reference = stream.locate_sensor() @ np.linalg.inv(watch.reference_from_sensor)
    truth = np.array([one[1:4] for one in stream.scanner.face.truth])
    wrong = 0
    for support in watch.survey.supports:
        if support.figures["x"] and support.status != "stale":
            place = map_from_reference @ [*(support.figures[axis].value for axis in "xyz"), 1]
            wrong += np.linalg.norm(truth - place[:3], axis=1).argmin() + 1 != support.number
    return wrong


def _give_single_sweeps(model: Any, seed: int) -> Iterator[Row]:
    tally = Counter[str]()
    for stream in islice(_iter_streams(seed, _list_sensors()), SINGLE_SWEEPS):
        cloud, _, poses = next(stream)
        if np.count_nonzero(cloud.labels == 0) >= MIN_LEG_POINTS:
            with SupportWatch(stream.sheet, model=model) as watch:
                watch.add_sweep(cloud, 0, up=poses[0, 2, :3])
            tally.update(shown=1, watch=bool(watch.survey.supports))
            with suppress(pw.DataError):
                upright = pw.PointCloud(cloud.xyz @ poses[0, :3, :3].T)
                tally["measure"] += bool(pw.measure(upright, stream.sheet, model=model).supports)
    for name in "watch", "measure":
        note = f"of {tally['shown']} that show a leg"
        yield Row(f"single sweeps that give rows: {name}", "sweeps", tally[name], note=note)


def _advance_supports(model: Any, seed: int) -> Iterator[Row]:
    """Lower, advance and set four supports in turn, from the right of a fixed sensor."""
    stream = next(_iter_streams(seed, [{"mount": "tilted", "beams": "os0-32"}]))
    watch, nearest = _start_watch(stream, model), stream.find_nearest(stream.locate_sensor())
    for number in range(1, nearest - 1):
        stream.repose(number, advance=0.8)
    events = stream.feed(watch, 2)
    cycle = [{"lower": 0.1}] * 2 + [{"advance": 0.08}] * 10 + [{"lower": -0.1}] * 2
    for number, change in product(range(nearest - 1, nearest + 3), cycle):
        stream.repose(number, **change)
        events += stream.feed(watch, 0.4)
    events += stream.feed(watch, 4)
    advances = [f"{one.support} {one.message}" for one in events if one.kind == "advanced"]
    yield Row("four advances: false alarms", "faults", _count_faults(events), note=str(advances))
    yield Row("four advances: supports misnumbered", "supports", _count_misnumbered(stream, watch))


def _watch_for_long(model: Any, seed: int) -> Iterator[Row]:
    stream = next(_iter_streams(seed, [{"mount": "tilted", "beams": "os0-32"}]))
    watch, events, memory, statuses = _start_watch(stream, model), [], [], Counter[str]()
    for _ in range(SHIFT_SECONDS):
        events += stream.feed(watch, 1)
        statuses.update(support.status for support in watch.survey.supports)
        memory.append(4096 * int(Path("/proc/self/statm").read_bytes().split()[1]))
    note = f"{watch.fits} fits; on average " + ", ".join(
        f"{seconds / SHIFT_SECONDS:.1f} {status}" for status, seconds in statuses.items()
    )
    yield Row("ten minutes: false alarms", "faults", _count_faults(events), note=note)
    kinds = Counter(event.kind for event in events)
    yield Row("ten minutes: events", "events", len(events), note=str(dict(kinds)))
    yield Row("ten minutes: supports misnumbered", "supports", _count_misnumbered(stream, watch))
    for name, part in zip(("second", "last"), np.array_split(memory, 10)[1::8], strict=True):
        yield Row(f"ten minutes: memory in the {name} minute", "MB", part.max() / 1e6)


if __name__ == "__main__":
    print_table({"watch_accuracy": list(run(None, sys.argv[1:]))})

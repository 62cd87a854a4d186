"""`pointwright live` on simulated sweeps of 32 x 1,024 at 10 Hz, from a publisher on loopback.

If Fast DDS and g++ are installed, it also counts what a subscriber on Fast DDS gets.
For a longer run, or a slower one: python -m benchmarks.sections.live SECONDS [HZ]
"""

import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import pointwright as pw
from benchmarks.table import Row, print_table
from pointwright.api.simulate import simulate_sweeps
from pointwright.geometry.transforms import transforms_to_quaternions
from pointwright.live import network
from pointwright.live.topics import Publication, Subscription
from pointwright.sensor.drivers import ros
from tests.live.fastdds import CLOUD, Peer, compile_peer
from tests.sensor.bags import Bag, ouster_layout

MODEL, DOMAIN, SECONDS = "supports", 96, 15
FACE: dict[str, Any] = {"seed": 1, "supports": 12, "beams": "os0-32", "mount": "tilted"}
BEAMS, COLUMNS, DISTINCT_SWEEPS = 32, 1024, 20
START_SECONDS, SETTLE_SECONDS = 300, 2
COUNTS = "published", "dropped", "lost", "unconfirmed", "overflowed"


def run(_bench: object, seconds: float = SECONDS, rate: float = 10) -> Iterator[Row]:
    sweeps, count = _simulate_messages(), round(rate * seconds)
    with _run_node() as (node, done), network.join_domain(DOMAIN) as participant:
        delays, usage = _publish(participant, node, sweeps, count, rate)
    memory, cpu_seconds = np.array(usage).T
    note = f"of {count}; the node dropped {done['dropped']} and deskewed {done['deskewed']}"
    yield Row("sweeps unanswered", "sweeps", count - len(delays), note=note)
    for name, share in (("median", 50), ("95% within", 95), ("longest", 100)):
        yield Row(f"round trip, {name}", "ms", 1000 * np.percentile(delays, share))
    yield Row("in the node, 95% within", "ms", done["latency_ms"]["p95"])
    yield Row("CPU time for each answer", "ms", 1000 * np.ptp(cpu_seconds) / len(delays))
    for name, part in zip(("second", "last"), np.array_split(memory, 5)[1::3], strict=True):
        yield Row(f"memory in the {name} fifth", "MB", part.max() / 1e6)
    yield from _watch_supports(sweeps, count, rate)
    yield from _count_on_fast_dds([message for message, _ in sweeps], rate)


def _watch_supports(
    sweeps: list[tuple[bytes, np.ndarray]], count: int, rate: float
) -> Iterator[Row]:
    """Send the same sweeps to `live --support`."""
    with tempfile.TemporaryDirectory() as folder:
        pw.simulate_face(folder, points=100, **FACE)
        watching = _run_node("--support", f"{folder}/support.yaml")
        with watching as (node, done), network.join_domain(DOMAIN) as participant:
            _publish(participant, node, sweeps, count, rate)
    note = f"of {count}; {done['summary']['fits']} fits"
    yield Row("--support: sweeps unanswered", "sweeps", count - done["published"], note=note)
    yield Row("--support: in the node, 95% within", "ms", done["latency_ms"]["p95"])


@contextmanager
def _run_node(*options: str) -> Iterator[tuple[subprocess.Popen, dict[str, Any]]]:
    """Yield the node's process, and a dict that holds its result afterwards."""
    command = f"-m pointwright live --model {MODEL} --topic /points --domain {DOMAIN} --json"
    done: dict[str, Any] = {}
    words = [sys.executable, *command.split(), *options]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as node:
        try:
            yield node, done
        finally:
            node.terminate()
        done.update(json.loads(node.communicate()[0]))


def _count_on_fast_dds(messages: list[bytes], rate: float) -> Iterator[Row]:
    """Send the sweeps from one peer, and count the answers that reach another."""
    with tempfile.TemporaryDirectory() as name:
        folder, answers = Path(name), "rt/points/labelled"
        if (program := compile_peer(folder)) is None:
            return
        for reliability in "reliable", "best_effort":
            with ExitStack() as stack:
                _, done = stack.enter_context(_run_node())
                driver, viewer = (
                    stack.enter_context(closing(Peer(program, folder / role / reliability, DOMAIN)))
                    for role in ("driver", "viewer")
                )
                driver.open("publish", "rt/points", CLOUD, reliability)
                viewer.open("subscribe", answers, CLOUD, reliability)
                viewer.wait(lambda viewer=viewer: viewer.matched, START_SECONDS)
                time.sleep(SETTLE_SECONDS)
                for number, message in enumerate(messages):
                    driver.send("rt/points", message[:4] + _pack_stamp(number) + message[12:])
                    time.sleep(1 / rate)
                time.sleep(SETTLE_SECONDS)
            counted = ", ".join(f"{done[name]} {name}" for name in COUNTS)
            note = f"of {len(messages)}; the node counted {counted}"
            got = len(viewer.files[answers])
            yield Row(f"answers on Fast DDS, {reliability}", "sweeps", got, note=note)


def _pack_stamp(number: int) -> bytes:
    return struct.pack("<iI", 1000 + number // 10, number % 10 * 10**8)


def _simulate_messages() -> list[tuple[bytes, np.ndarray]]:
    """Return sweeps as an Ouster's driver sends them, each with the poses during it."""
    messages = []
    for cloud, _, poses in islice(simulate_sweeps(speed=2, **FACE), 20, None):
        rows = cloud.fields["ring"].astype(int) * COLUMNS + cloud.fields["column"]
        xyz = np.zeros((BEAMS * COLUMNS, 3))
        xyz[rows] = cloud.xyz
        points = ouster_layout(xyz, np.tile(np.arange(COLUMNS) / COLUMNS / 10, BEAMS))
        points["intensity"][rows] = cloud.intensity
        message = Bag().cloud(0, points, height=BEAMS).messages[0][-1]
        messages.append(
            (message, transforms_to_quaternions(poses[np.linspace(0, COLUMNS - 1, 11).astype(int)]))
        )
        if len(messages) == DISTINCT_SWEEPS:
            break
    return messages


def _publish(
    participant: Any,
    node: subprocess.Popen,
    sweeps: list[tuple[bytes, np.ndarray]],
    count: int,
    rate: float,
) -> tuple[list[float], list[tuple[int, float]]]:
    """Return the seconds from sending each sweep to its answer, and the node's usage at each."""
    clouds = Publication(participant, "/points", ros.CLOUD, reliable=False)
    tf = Publication(participant, "/tf", ros.TF, depth=100)
    answers = Subscription(participant, "/points/labelled", ros.CLOUD)
    while not clouds.writer.get_matched_subscriptions():
        if node.poll() is not None:
            sys.exit("the node did not start")
        time.sleep(0.1)
    time.sleep(0.5)
    sent, delays, usage, start = {}, [], [], time.monotonic()
    for number in range(count):
        message, poses = sweeps[number % len(sweeps)]
        for step, pose in enumerate(poses):
            stamp = 1000 + number / 10 + 0.0999 * step / 10
            tf.publish(ros.serialise(ros.build_transform(stamp, "map", "lidar", pose)))
        stamp_bytes = _pack_stamp(number)
        sent[stamp_bytes] = time.monotonic()
        clouds.publish(message[:4] + stamp_bytes + message[12:])
        usage.append(_read_usage(node.pid))
        while time.monotonic() < start + (number + 1) / rate + (number + 1 == count):
            delays += [time.monotonic() - sent.pop(data[4:12]) for data, _ in answers.take()]
            time.sleep(0.002)
    return delays, usage


def _read_usage(pid: int) -> tuple[int, float]:
    """Return a process's resident bytes, and its CPU seconds so far."""
    values = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    ticks = int(values[11]) + int(values[12])
    return int(values[21]) * os.sysconf("SC_PAGE_SIZE"), ticks / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    print_table({"live": list(run(None, *map(float, sys.argv[1:])))})

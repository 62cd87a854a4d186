"""The node that watches supports, with the shipped model, as a peer on Fast DDS sees it."""

import json
import time

import pytest

from tests.live.fastdds import CLOUD
from tests.sensor.bags import EPOCH, Bag, store, table
from tests.supports.streams import SMALL_FACE, Stream

pytest.importorskip("embreex")

DIAGNOSTICS, MARKERS = "diagnostic_msgs/DiagnosticArray", "visualization_msgs/MarkerArray"
ERROR, STALE = 2, 3


def decode(data, kind):
    return store(2).deserialize_cdr(data, kind.replace("/", "/msg/"))


def test_a_tipped_canopy_reaches_diagnostics_markers_and_the_log(bench, tmp_path):
    stream, log = Stream(**SMALL_FACE), tmp_path / "shift.jsonl"
    nearest, seen = stream.find_nearest(stream.locate_sensor()), {"stamp": 0.0}
    name = f"pointwright: support {nearest}"

    def send(peer, step):
        """Send an upright sweep, and return the statuses and when the nearest was measured."""
        cloud, _, poses = next(stream)
        seen["stamp"] += step
        data = Bag().cloud(seen["stamp"], table(cloud.xyz @ poses[0, :3, :3].T)).messages[0][-1]
        answer = decode(bench.ask(peer, "/points", data, "/diagnostics"), DIAGNOSTICS)
        statuses = {one.name: one for one in answer.status}
        values = {one.key: one.value for one in statuses[name].values} if name in statuses else {}
        return statuses, values

    def send_one_fit(peer):
        """The stamps all but stand still while the worker fits, so a slow machine does no harm."""
        start = EPOCH + seen["stamp"]
        for _ in range(8):
            statuses, values = send(peer, 0.1)
        for _ in range(300):
            if float(values.get("measured_at", 0)) > start + 1e-3:
                return statuses, values
            time.sleep(0.1)
            statuses, values = send(peer, 1e-4)
        raise AssertionError(statuses)

    def script():
        peer = bench.start_peer()
        bench.connect(peer, "subscribe", "/diagnostics", DIAGNOSTICS)
        bench.connect(peer, "subscribe", "/points/supports/markers", MARKERS)
        bench.connect(peer, "publish", "/points", CLOUD)
        for _ in range(2):
            statuses, _ = send_one_fit(peer)
        assert all(one.level != ERROR for one in statuses.values())
        stream.repose(nearest, pitch=10)
        for _ in range(3):
            statuses, values = send_one_fit(peer)
        failed = [one.name for one in statuses.values() if one.level == ERROR]
        assert failed == ["pointwright: supports", name]
        assert "tipping" in values["faults"].split()
        assert float(values["tipping_deg"]) == pytest.approx(10, abs=1.5)

        def is_drawn():
            markers = decode(peer.read("rt/points/supports/markers")[-1], MARKERS).markers
            texts = [one.text for one in markers if one.ns == "numbers" and one.id == nearest]
            return "tipping" in "".join(texts) and {"legs", "canopies"} < {m.ns for m in markers}

        bench.wait(is_drawn)

    done = bench.run(script, None, support=stream.sheet, sensor_at=nearest, log=log)
    assert (done.failed, done.summary["verdict"]) == (0, "fail")
    records = [json.loads(line) for line in log.read_text("utf-8").splitlines()]
    assert {one["support"] for one in records if one["kind"] == "fault"} == {nearest}
    assert records[-1]["kind"] == "stop"


def test_a_run_of_one_sweep_gives_rows():
    from pointwright.live.step import LiveSweep
    from pointwright.live.supports import SupportStep

    stream = Stream(**SMALL_FACE)
    (cloud, _, poses), step = next(stream), SupportStep(None, stream.sheet)
    try:
        (status,) = step.process(LiveSweep.from_cloud(cloud, 0, "lidar", poses[0]))[
            "/diagnostics"
        ].status
        assert status.level == STALE
        assert len(step.summarise()["supports"]) >= 3
    finally:
        step.close()

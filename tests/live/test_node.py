import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from cyclonedds.idl import IdlStruct

import pointwright as pw
from pointwright.complete.model import CompleteModel
from pointwright.live import network
from pointwright.live.dds_types import define_type
from pointwright.live.inbox import StampGaps
from pointwright.live.messages import CLOUD, load_types
from pointwright.live.notices import limit_warnings
from tests.live.models import DOMAIN, Floors, columns, number_of
from tests.live.peer import TILT, points
from tests.sensor.bags import Bag, store
from tests.sensor.world import ROOM, pose, turn


class SlowCopier(CompleteModel):
    def __init__(self):
        super().__init__(SimpleNamespace(task="complete"), None)

    def complete_scene(self, cloud, **_):
        time.sleep(0.15)
        return SimpleNamespace(xyz=cloud.xyz, fields={}, objects=[], objects_left_out=0)


def exchange(tmp_path, started, model, answer_topic, sweeps, pause=0.1):
    """Run the node here and a peer on Cyclone DDS beside it; gives the result and the answers."""
    arguments = DOMAIN, sweeps, 8, 128, answer_topic, tmp_path / "answers.npz", pause
    command = [sys.executable, "-m", "tests.live.peer", *map(str, arguments)]
    stop = threading.Event()

    def is_known(node):
        found = node.publishers.find("/points"), node.publishers.find("/tf")
        return all(found) and node.subscribers.find(answer_topic)

    def direct():
        while peer.poll() is None and not any(map(is_known, started)):
            time.sleep(0.01)
        peer.stdin.close()
        peer.wait()
        stop.set()

    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdin=subprocess.PIPE) as peer:
        threading.Thread(target=direct, daemon=True).start()
        try:
            result = pw.run_live(model, "points", domain=DOMAIN, stop=stop)
        finally:
            peer.kill()
    saved = np.load(tmp_path / "answers.npz").values()
    return result, [
        store(2).deserialize_cdr(a.tobytes(), "sensor_msgs/msg/PointCloud2") for a in saved
    ]


def test_labels_come_back_on_the_input_s_rows_under_its_header(tmp_path, started):
    done, answers = exchange(tmp_path, started, Floors(), "/points/labelled", sweeps=5)
    assert done.published == done.deskewed == len(answers) == 5 - done.dropped - done.lost
    assert 0 < done.latency_ms["median"] <= done.latency_ms["max"]
    assert answers
    for answer in answers:
        number, got = number_of(answer), columns(answer)
        sent, truth = points(number, 8, 128), turn(number, tilt=TILT).truth
        assert answer.header == Bag().header(number / 10, "lidar")
        assert (answer.height, answer.width) == (8, 128)
        assert all(np.array_equal(got[name], sent[name]) for name in sent.dtype.names)
        assert np.array_equal(got["label"], (truth[:, 2] < ROOM[0, 2] + 1e-3) & (sent.x != 0))


def test_a_slow_model_gets_the_newest_sweep_and_the_rest_are_counted(tmp_path, started):
    done, answers = exchange(tmp_path, started, SlowCopier(), "/points/completed", 20, pause=0.01)
    assert done.dropped > 0
    assert done.published + done.dropped + done.lost == 20
    assert number_of(answers[-1]) == 19
    got, start = columns(answers[-1]), pose(1.9, tilt=TILT)[0]
    in_world = np.column_stack([got[axis] for axis in "xyz"]) @ start[:3, :3].T + start[:3, 3]
    assert np.abs(in_world - np.delete(turn(19, tilt=TILT).truth, np.s_[::7], 0)).max() < 1e-3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_command_cleanly(run, monkeypatch, tmp_path, caplog, number):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pointwright.api.live_steps.open_model", lambda *_: Floors())
    before = signal.getsignal(number)

    def interrupt():
        while "Listening" not in caplog.text:
            time.sleep(0.01)
        os.kill(os.getpid(), number)

    threading.Thread(target=interrupt, daemon=True).start()
    outcome = run("live", "--model", "m", "--topic", "/points", "--domain", DOMAIN, "--json")
    assert (outcome.code, json.loads(outcome.stdout)["received"]) == (0, 0)
    assert signal.getsignal(number) is before
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="sockets are listed and confined on Linux")
def test_by_default_every_socket_is_tied_to_loopback(monkeypatch):
    def sockets():
        found = {}
        for number in map(int, os.listdir("/proc/self/fd")):
            with (
                suppress(OSError),
                socket.fromfd(number, socket.AF_INET, socket.SOCK_DGRAM) as copy,
            ):
                device = copy.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)
                found[number] = copy.getsockname()[:1], device.rstrip(b"\0")
        return found

    monkeypatch.setenv("CYCLONEDDS_URI", "<Ignored/>")
    before, groups = sockets(), Path("/proc/net/igmp").read_bytes()
    with network.join_domain(DOMAIN):
        opened = [where for number, where in sockets().items() if number not in before]
        assert Path("/proc/net/igmp").read_bytes() == groups
    assert len(opened) >= 2
    assert all(address == ("127.0.0.1",) or device == b"lo" for address, device in opened)
    assert sockets() == before


def test_the_type_that_peers_are_told_of_has_ros_s_name_and_layout():
    data = Bag().cloud(0.5, points(0, 2, 8), height=2).messages[0][-1]
    cloud_type = define_type(load_types(), CLOUD)
    sample = IdlStruct.deserialize.__func__(cloud_type, data)
    assert cloud_type.__idl_typename__.replace(".", "::") == "sensor_msgs::msg::dds_::PointCloud2_"
    assert (sample.header.frame_id, sample.width, sample.fields[4].name) == ("lidar", 8, "t")
    assert bytes(sample.data) == points(0, 2, 8).tobytes()


@pytest.mark.parametrize(
    "options",
    [
        ["--topic", "two words"],
        ["--topic", "/a", "--out-topic", "a"],
        ["--topic", "/a", "--interface", "no-such-interface"],
        ["--topic", "/a", "--domain", 999],
        ["--topic", "/a", "--seconds", 0],
        ["--topic", "/a", "--max-objects", 6000],
        ["--topic", "/a", "--imu", "/a"],
        ["--topic", "/a", "--node-name", "1st"],
        ["--topic", "/a", "--tf-namespace", "a b"],
        ["--topic", "/" + "a" * 300],
        ["--topic", "/a", "--opening", 0.1],
        ["--topic", "/a", "--one-object", "--gap", 0.1],
        ["--topic", "/a", "--one-object", "--scene"],
        ["--topic", "/a", "--crop", 0, 0, 0, 1, 1, 1, "--max-objects", 2],
        ["--topic", "/a", "--instances", "mask", "--gap", 0.1],
        ["--topic", "/a", "--label-field", "kind"],
        ["--topic", "/a", "--log", "supports.jsonl"],
        ["--topic", "/a", "--support", "sheet.yaml", "--grasps", 1],
    ],
)
def test_wrong_usage_is_refused_before_anything_starts(run, options):
    assert run("live", "--model", "missing.safetensors", *options).code == 2


def test_an_interface_may_be_given_by_its_address():
    assert network.build_configuration("127.0.0.1", 0) == network.build_configuration(None, 0)
    assert '<NetworkInterface address="192.0.2.7"/>' in network.build_configuration("192.0.2.7", 0)


def test_the_highest_domain_can_be_joined():
    with network.join_domain(232) as participant:
        assert participant.domain_id == 232


@pytest.mark.skipif(sys.platform != "linux", reason="sockets are listed and confined on Linux")
def test_the_host_s_own_sockets_are_left_as_they_were():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as own:
        own.bind(("127.0.0.1", 7400 + 250 * DOMAIN + 249))
        earlier = socket.getdefaulttimeout()
        socket.setdefaulttimeout(5)
        try:
            with network.join_domain(DOMAIN):
                assert os.get_blocking(own.fileno())
                assert not own.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)
        finally:
            socket.setdefaulttimeout(earlier)


@pytest.mark.parametrize("options", [{"one_object": True}, {"max_objects": 4}, {"grasps": 1}])
def test_options_for_completing_are_refused_with_a_model_that_labels(options):
    with pytest.raises(pw.UsageError, match="needs a model that completes"):
        pw.run_live(Floors(), "/points", domain=DOMAIN, seconds=0.1, **options)


def test_a_warning_that_every_sweep_causes_is_logged_once(caplog):
    with limit_warnings(5) as notices:
        for metres in (9.5, 10.25):
            logging.getLogger("pointwright").warning("The scan is %s m across.", metres)
    assert notices == caplog.messages == ["The scan is 9.5 m across."]


def count_missing(stamps, arrivals=None):
    gaps = StampGaps()
    for stamp, arrival in zip(stamps, stamps if arrivals is None else arrivals, strict=True):
        gaps.add((1, "lidar"), stamp, arrival)
    return gaps.count_missing()


@pytest.mark.parametrize("share", [1.0, 0.9, 0.5, 0.25])
@pytest.mark.parametrize("rate", [1, 10, 30])
def test_sweeps_that_are_missing_from_a_steady_stream_are_counted(rate, share):
    rng = np.random.default_rng(0)
    kept = np.flatnonzero(rng.random(400) < share)
    stamps = (kept + rng.normal(0, 0.03, len(kept))) / rate
    assert count_missing(stamps) == np.ptp(kept) + 1 - len(kept)


def test_uneven_or_few_stamps_give_no_count_and_a_clock_s_jump_is_no_loss():
    assert count_missing(np.random.default_rng(0).uniform(0.5, 5, 100).cumsum()) is None
    assert count_missing(np.zeros(100)) is count_missing([0.0, 0.1]) is None
    steady = np.arange(50) / 10
    assert count_missing(steady + 3600 * (steady > 2) - 7200 * (steady > 4), steady) == 0

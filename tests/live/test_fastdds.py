"""The node among participants of Fast DDS, which ROS 2 uses by default."""

import ctypes
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore

from pointwright.live import messages
from pointwright.live.step import LiveStep
from tests.live.fastdds import CLOUD, IMU, PATIENCE, TF
from tests.live.models import Floors, columns, number_of
from tests.live.peer import TILT, points
from tests.sensor.bags import Bag, store
from tests.sensor.world import pose, turn

GRAPH, GRAPH_TYPE = "ros_discovery_info", "rmw_dds_common/ParticipantEntitiesInfo"
# As nodes of Jazzy state them.
HASHES = {
    GRAPH_TYPE: "91a0593bacdcc50ea9bdcf849a938b128412cc1ea821245c663bcd26f83c295e",
    CLOUD: "9198cabf7da3796ae6fe19c4cb3bdd3525492988c70522628af5daa124bae2b5",
    "diagnostic_msgs/DiagnosticArray": (
        "5a8a36efb05fb25070fa0fb3810290c0e6cd4862b54a8fb975a1ee8dc55a333e"
    ),
    "geometry_msgs/PoseArray": "af0cc36d190e104d546d168d6b39df04fa4b4ccecf59cb4c9ed328d3d5004aa0",
    "vision_msgs/Detection3DArray": (
        "793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018"
    ),
    "visualization_msgs/MarkerArray": (
        "86cb8800b6fb05b5eff1abd7a56f62a5641d3ae9a1c29e78e67e704f1d067dcf"
    ),
}
NEW_NETWORK = 0x40000000


def user_data(kind):
    return f"typehash=RIHS01_{HASHES[kind]};"


@pytest.fixture
def private_network(program):
    """Move this thread, and all that it starts, into a network that has only loopback."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open("rb") as earlier:
        if not shutil.which("ip") or libc.unshare(NEW_NETWORK):
            pytest.skip("a network namespace needs `ip`, and the right to make one")
        try:
            # The second address stands for that of a LAN, which peers then announce.
            commands = b"link set lo up multicast on\naddress add 192.0.2.1/24 dev lo\n"
            commands += b"route add 224.0.0.0/4 dev lo\n"
            subprocess.run(["ip", "-batch", "-"], input=commands, check=True)
            yield
        finally:
            assert not libc.setns(earlier.fileno(), NEW_NETWORK)


class Recorder(LiveStep):
    """Keeps each sweep, and answers it with diagnostics."""

    result = "recorded"

    def __init__(self):
        self.topics = {"/diagnostics": messages.DIAGNOSTICS}
        self.sweeps, self.silence, self.is_closed = [], None, False

    def process(self, sweep):
        self.sweeps.append(sweep)
        return self._report("ok")

    def report_silence(self, seconds):
        self.silence = seconds
        return self._report("stale") if self.sweeps and seconds >= 1 else {}

    def close(self):
        self.is_closed = True

    def _report(self, level):
        status = messages.build_status("sweeps", level, "", {"count": len(self.sweeps)})
        return {"/diagnostics": messages.build_diagnostics(self.sweeps[-1].header, [status])}


@pytest.fixture
def recorder(monkeypatch):
    step = Recorder()
    monkeypatch.setattr("pointwright.api.live.choose_step", lambda *_: step)
    return step


def sweep(number, beams=8, width=128):
    return Bag().cloud(number / 10, points(number, beams, width), height=beams).messages[0][-1]


def decode(data, kind=CLOUD):
    return store(2).deserialize_cdr(data, kind.replace("/", "/msg/"))


@pytest.mark.parametrize("interface", [None, "192.0.2.1"])
def test_a_later_peer_that_announces_itself_only_by_multicast_is_found(
    private_network, bench, interface
):
    def script():
        time.sleep(0.3)  # Past the node's first announcement.
        peer = bench.start_peer("multicast")
        peer.open("publish", "rt/points", CLOUD).open("subscribe", "rt/points/labelled", CLOUD)
        peer.wait_for_match("rt/points", "rt/points/labelled")
        bench.wait(lambda: bench.node.publishers.find("/points"))
        bench.wait(lambda: bench.node.subscribers.find("/points/labelled"))
        assert number_of(decode(bench.ask(peer, "/points", sweep(3), "/points/labelled"))) == 3

    assert bench.run(script, Floors(), interface=interface).published == 1


@pytest.mark.parametrize(
    ("reliability", "beams", "width"), [("reliable", 32, 2048), ("best_effort", 8, 128)]
)
def test_each_sweep_is_answered_once_and_those_never_sent_are_counted(
    bench, monkeypatch, reliability, beams, width
):
    monkeypatch.setattr("pointwright.live.node._FLUSH_SECONDS", PATIENCE)
    numbers = [0, 1, 2, 5, 6, 8]

    def script():
        peer = bench.start_peer()
        bench.connect(peer, "publish", "/points", CLOUD, reliability)
        bench.connect(peer, "subscribe", "/points/labelled", CLOUD, reliability)
        if reliability == "reliable":  # The node's reliable reader takes over from its first.
            assert peer.wait(lambda: len(peer.found["reader", "rt/points"]) == 2)
        for number in numbers:
            bench.ask(peer, "/points", sweep(number, beams, width), "/points/labelled")

    done = bench.run(script, Floors())
    answers = [decode(data) for data in bench.peers[0].read("rt/points/labelled")]
    assert [number_of(answer) for answer in answers] == numbers
    assert np.array_equal(columns(answers[-1])["x"], points(8, beams, width).x)
    assert (done.received, done.published, done.dropped, done.unconfirmed) == (6, 6, 0, 0)
    assert (done.lost, done.lost_is_known) == (3, True)


def test_frozen_subscribers_hold_up_nobody_and_what_they_miss_is_counted(bench):
    def script():
        peer, frozen, thawed = (bench.start_peer() for _ in range(3))
        bench.connect(peer, "publish", "/points", CLOUD)
        for one, reliability in (peer, "reliable"), (frozen, "reliable"), (thawed, "best_effort"):
            bench.connect(one, "subscribe", "/points/labelled", CLOUD, reliability)
        for one in frozen, thawed:
            one.process.send_signal(signal.SIGSTOP)
        for _ in range(15):  # They are more than DDS or a socket would hold.
            bench.ask(peer, "/points", sweep(0, 8, 512), "/points/labelled")

    done = bench.run(script, Floors())
    peer, _, thawed = bench.peers
    assert done.published == len(peer.files["rt/points/labelled"]) == done.unconfirmed == 15
    assert done.overflowed or int(Path("/proc/sys/net/core/rmem_default").read_bytes()) > 10**6
    thawed.process.send_signal(signal.SIGCONT)
    assert thawed.wait(lambda: len(thawed.files["rt/points/labelled"]) >= 15 - done.overflowed)
    assert any("too slow or has died" in notice for notice in done.notices)


def test_the_graph_gets_the_node_in_the_form_that_its_readers_can_take(bench):
    stores = {24: get_typestore(Stores.ROS2_HUMBLE), 16: get_typestore(Stores.ROS2_IRON)}

    def read_graph(peer, size):
        data = peer.read(GRAPH)[-1]
        return stores[size].deserialize_cdr(data, GRAPH_TYPE.replace("/", "/msg/"))

    def has_size(peer, size):
        return peer.files[GRAPH] and peer.read(GRAPH)[-1][4 + size : 8 + size] == b"\1\0\0\0"

    def script():
        jazzy = bench.start_peer()
        jazzy.open("subscribe", GRAPH, GRAPH_TYPE, "reliable", "latched", user_data(GRAPH_TYPE))
        assert jazzy.wait(lambda: has_size(jazzy, 16))
        check(jazzy, 16)
        jazzy.close()
        bench.wait(lambda: not bench.node.subscribers.find(GRAPH))

        humble = bench.start_peer().open("subscribe", GRAPH, GRAPH_TYPE, "reliable", "latched")
        assert humble.wait(lambda: humble.files[GRAPH])
        check(humble, 24)
        humble.open("subscribe", GRAPH, GRAPH_TYPE, "reliable", "latched", user_data(GRAPH_TYPE))
        assert humble.wait(lambda: len(humble.files[GRAPH]) == 2)
        assert len(set(humble.read(GRAPH))) == 1  # It never got the form that crashes it.

    def check(peer, size):
        readers = [f"rt/{name}" for name in ("points", "tf", "tf_static")]
        assert peer.wait(lambda: all(peer.found["reader", name] for name in readers))
        assert peer.wait(lambda: peer.found["writer", "rt/points/labelled"])
        graph, padding = read_graph(peer, size), bytes(size - 16)
        (node,) = graph.node_entities_info_seq
        assert (node.node_namespace, node.node_name) == ("/robot", "eyes")
        assert peer.found["participant", "-"][graph.gid.data.tobytes()[:16]] == "enclave=/;"
        assert {gid.data.tobytes() for gid in node.reader_gid_seq} == {
            guid + padding for name in readers for guid in peer.found["reader", name]
        }
        (writer,) = node.writer_gid_seq
        guid = writer.data.tobytes()[:16]
        assert peer.found["writer", "rt/points/labelled"] == {guid: user_data(CLOUD)}
        assert list(peer.found["writer", GRAPH].values()) == [user_data(GRAPH_TYPE)]

    bench.run(script, Floors(), node_name="robot/eyes")


@pytest.mark.parametrize("kind", [name for name in HASHES if name != GRAPH_TYPE])
def test_a_type_has_the_hash_that_ros_gives_it(kind):
    found = messages.load_types().hash_rihs01(kind.replace("/", "/msg/"))
    assert found == f"RIHS01_{HASHES[kind]}"


@pytest.mark.parametrize(
    ("topic", "other_cloud", "namespace", "is_heard"),
    [
        ("/robot/points", "/other/points", None, True),
        ("/ouster/points", "/map_cloud", None, True),
        ("/ouster/points", "/robot/points", None, False),
        ("/ouster/points", "/robot/points", "robot", True),
    ],
)
def test_tf_in_a_namespace_is_heard_unless_it_is_another_robot_s(
    bench, recorder, topic, other_cloud, namespace, is_heard
):
    def script():
        peer = bench.start_peer().open("publish", f"rt{other_cloud}", CLOUD)
        bench.connect(peer, "publish", topic, CLOUD)
        bench.connect(peer, "subscribe", "/diagnostics", "diagnostic_msgs/DiagnosticArray")
        bench.connect(peer, "publish", "/robot/tf", TF, "best_effort")
        for *_, data in Bag().moving(0, 0.1, parent="odom", tilt=TILT).messages:
            peer.send("rt/robot/tf", data)
        bench.ask(peer, topic, sweep(0), "/diagnostics")

    done = bench.run(script, None, topic, tf_namespace=namespace)
    (got,) = recorder.sweeps
    assert done.deskewed == got.is_levelled == is_heard
    assert any("another robot's" in notice for notice in done.notices) != is_heard
    if is_heard:
        assert got.world == "odom"
        assert np.allclose(got.world_from_sensor, pose(0, tilt=TILT)[0], atol=1e-6)
        truth = np.delete(turn(0, tilt=TILT).truth, np.s_[::7], 0)
        assert np.allclose(got.upright.xyz, truth, atol=1e-3)


def test_an_imu_levels_the_sweeps_and_a_step_hears_of_silence(bench, recorder):
    kind = "diagnostic_msgs/DiagnosticArray"
    lidar_from_imu = pose(1.0, turning=np.pi / 2)[0]
    up = pose(0, tilt=TILT)[0, 2, :3]

    def script():
        peer = bench.start_peer()
        bench.connect(peer, "publish", "/tf_static", TF, durability="latched")
        peer.send("rt/tf_static", Bag().tf(0, "lidar", "imu", lidar_from_imu).messages[0][-1])
        bench.connect(peer, "publish", "/points", CLOUD)
        bench.connect(peer, "publish", "/imu", IMU, "best_effort")
        bench.connect(peer, "subscribe", "/diagnostics", kind)
        for moment in np.linspace(0, 0.1, 6):
            force = 9.81 * up @ lidar_from_imu[:3, :3]
            peer.send("rt/imu", Bag().imu(moment, force, "imu").messages[0][-1])
        peer.send("rt/points", Bag().cloud(0, np.zeros(4, [("range", "f4")])).messages[0][-1])
        # The first message of a reliable topic, such as tf_static, may be overtaken.
        while not any(len(one.imu) for one in recorder.sweeps):
            count = len(recorder.sweeps)
            assert count < 1000
            peer.send("rt/points", sweep(0))
            bench.wait(lambda count=count: len(recorder.sweeps) > count)
        assert peer.wait(lambda: peer.files["rt/diagnostics"])
        assert peer.wait(lambda: decode(peer.read("rt/diagnostics")[-1], kind).status[0].level == 3)

    done = bench.run(script, None, imu="/imu")
    got = recorder.sweeps[-1]
    assert done.failed + done.dropped == done.received - len(recorder.sweeps) == 1
    assert (recorder.silence, recorder.is_closed) == (0, True)
    assert np.allclose(got.imu[:, 1:4], 9.81 * up)
    assert len(got.imu) == 6
    assert np.allclose(got.imu_position, lidar_from_imu[:3, 3])
    assert (got.is_levelled, got.world) == (True, None)
    assert np.allclose(got.upright_from_sensor @ up, [0, 0, 1])

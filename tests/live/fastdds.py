"""A peer on Fast DDS, ROS 2's default middleware, in a process of its own."""

import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pointwright as pw
from tests.live.models import DOMAIN

PATIENCE = 60
CLOUD, IMU, TF = "sensor_msgs/PointCloud2", "sensor_msgs/Imu", "tf2_msgs/TFMessage"


def compile_peer(folder):
    """Return the program, or None without Linux, g++ or Fast DDS 2."""
    if sys.platform != "linux" or not shutil.which("g++"):
        return None
    source, program = Path(__file__).with_name("fastdds_peer.cpp"), folder / "peer"
    command = ["g++", source, "-o", program, "-lfastrtps", "-lfastcdr", "-pthread"]
    done = subprocess.run(command, capture_output=True, check=False)
    if re.search(rb"fastdds/\S+: No such file", done.stderr):
        return None
    assert not done.returncode, done.stderr.decode()
    return program


class Peer:
    """Topics have their names on DDS, such as rt/points. Types are like std_msgs/Header."""

    def __init__(self, program, folder, domain, discovery="loopback"):
        # Multicast would leave this machine, unless there is no other interface.
        assert discovery == "loopback" or [name for _, name in socket.if_nameindex()] == ["lo"]
        folder.mkdir(parents=True)
        self.folder, self.sent = folder, 0
        self.matched, self.files, self.found = set(), defaultdict(list), defaultdict(dict)
        self._changed = threading.Condition()
        command, pipe = [program, str(domain), discovery, folder], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8")
        self._listening = threading.Thread(target=self._listen, daemon=True)
        self._listening.start()

    def close(self):
        self.process.send_signal(signal.SIGCONT)
        self.process.stdin.close()
        try:
            self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._listening.join()
        self.process.stdout.close()

    def _listen(self):
        for line in self.process.stdout:
            kind, topic, *rest = line.rstrip("\n").split(" ", 2)
            with self._changed:
                if kind == "matched":
                    self.matched.add(topic)
                elif kind == "message":
                    self.files[topic].append(Path(rest[0]))
                elif kind in ("participant", "reader", "writer"):
                    guid, _, user_data = rest[0].partition(" ")
                    self.found[kind, topic][bytes.fromhex(guid)] = user_data
                self._changed.notify_all()

    def _tell(self, *words):
        print(*words, file=self.process.stdin, flush=True)

    def open(self, verb, topic, kind, reliability="reliable", durability="volatile", user_data="-"):
        package, name = kind.split("/")
        self._tell(
            verb, topic, f"{package}::msg::dds_::{name}_", reliability, durability, user_data
        )
        return self

    def send(self, topic, data):
        self.sent += 1
        (path := self.folder / f"sent{self.sent}").write_bytes(data)
        self._tell("send", topic, path)

    def wait(self, is_done, seconds=PATIENCE):
        with self._changed:
            return self._changed.wait_for(is_done, seconds)

    def wait_for_match(self, *topics):
        assert self.wait(lambda: self.matched >= set(topics)), set(topics) - self.matched

    def read(self, topic):
        return [path.read_bytes() for path in list(self.files[topic])]


class Bench:
    """Runs the node in this thread, and a script that directs the peers in another."""

    def __init__(self, program, folder, started):
        self.program, self.folder, self.peers = program, folder, []
        self._started = started

    @property
    def node(self):
        return self._started[-1] if self._started else None

    def run(self, script, model, topic="/points", **options):
        stop = threading.Event()

        def direct():
            try:
                self.wait(lambda: self.node or stop.is_set(), 600)
                assert self.node
                script()
            finally:
                stop.set()

        with ThreadPoolExecutor(1) as pool:
            directing = pool.submit(direct)
            try:
                result = pw.run_live(model, topic, domain=DOMAIN, stop=stop, **options)
            finally:
                stop.set()
            directing.result()
        return result

    def start_peer(self, discovery="loopback"):
        self.peers.append(Peer(self.program, self.folder / str(len(self.peers)), DOMAIN, discovery))
        return self.peers[-1]

    def wait(self, is_done, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while not is_done():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def connect(self, peer, verb, topic, kind, reliability="reliable", durability="volatile"):
        """Open an endpoint, and wait until each side knows of the other."""
        table = self.node.publishers if verb == "publish" else self.node.subscribers
        known = len(table.find(topic))
        peer.open(verb, f"rt{topic}", kind, reliability, durability).wait_for_match(f"rt{topic}")
        self.wait(lambda: len(table.find(topic)) > known)

    def ask(self, peer, topic, data, answer_topic):
        """Send a message, and return the answer to it."""
        count = len(peer.files[f"rt{answer_topic}"])
        peer.send(f"rt{topic}", data)
        assert peer.wait(lambda: len(peer.files[f"rt{answer_topic}"]) > count)
        return peer.files[f"rt{answer_topic}"][count].read_bytes()

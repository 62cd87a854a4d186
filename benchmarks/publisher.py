"""Sends one sweep of 32 x 1,024 on loopback a hundred times a second, until its input closes."""

import itertools
import struct
import sys
import threading
import time

from pointwright.live import network
from pointwright.live.topics import Publication
from pointwright.sensor.drivers.ros import CLOUD
from tests.sensor.bags import Bag, ouster_layout
from tests.sensor.world import turn

DOMAIN = 95


def publish() -> None:
    made = turn(0, 32, 1024)
    points = ouster_layout(made.xyz, made.offsets)
    message = Bag().cloud(0, points, height=32).messages[0][-1]
    with network.join_domain(DOMAIN) as participant:
        clouds = Publication(participant, "/points", CLOUD, reliable=False)
        for second in itertools.count(1000):
            clouds.publish(message[:4] + struct.pack("<iI", second, 0) + message[12:])
            time.sleep(0.01)


if __name__ == "__main__":
    threading.Thread(target=publish, daemon=True).start()
    sys.stdin.read()

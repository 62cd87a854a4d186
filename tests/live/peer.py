"""A second process on loopback: it publishes sweeps and tf at 10 Hz, and keeps the answers.

Run as `python -m tests.live.peer DOMAIN SWEEPS BEAMS COLUMNS ANSWER_TOPIC OUT.npz [PAUSE]`.
"""

import sys
import time

import numpy as np

from pointwright.live import network
from pointwright.live.topics import Publication, Subscription
from pointwright.sensor.drivers.ros import CLOUD, TF
from tests.sensor.bags import Bag, table
from tests.sensor.world import pose, turn

TILT = 0.5


def points(number, beams, columns):
    made = turn(number, beams, columns, tilt=TILT)
    made.xyz[::7] = 0
    t = np.rint(made.offsets * 1e9).astype(np.uint32)
    return table(made.xyz, intensity=np.arange(len(t), dtype=np.float32), t=t)


def main(domain, sweeps, beams, columns, answer_topic, out, pause=0.1):
    with network.join_domain(int(domain)) as participant:
        clouds = Publication(participant, "/points", CLOUD, reliable=False)
        tf = Publication(participant, "/tf", TF, depth=100)
        answers = Subscription(participant, answer_topic, CLOUD)
        deadline = time.monotonic() + 120
        while not (
            clouds.writer.get_matched_subscriptions()
            and tf.writer.get_matched_subscriptions()
            and answers.readers[0].get_matched_publications()
        ):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        sys.stdin.read()  # It is closed once the node has heard of this process too.
        kept = []
        for number in range(int(sweeps)):
            bag = Bag()
            for moment in 0.1 * number + np.linspace(0, 0.1, 6):
                bag.tf(moment, "map", "lidar", pose(moment, tilt=TILT)[0])
            for *_, data in bag.messages:
                tf.publish(data)
            bag.cloud(0.1 * number, points(number, int(beams), int(columns)), height=int(beams))
            clouds.publish(bag.messages[-1][-1])
            time.sleep(float(pause))
            kept += [data for data, _ in answers.take()]
        last = bag.messages[-1][-1][:12]
        while not (kept and kept[-1][4:12] == last[4:]) and time.monotonic() < deadline:
            time.sleep(0.02)
            kept += [data for data, _ in answers.take()]
    np.savez(out, *[np.frombuffer(data, np.uint8) for data in kept])


if __name__ == "__main__":
    main(*sys.argv[1:])

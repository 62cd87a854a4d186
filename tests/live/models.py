"""A domain for the tests, a model with known answers, and reading what the node publishes."""

import atexit
import socket
from contextlib import suppress
from types import SimpleNamespace

import numpy as np

from pointwright.segment.model import SegmentModel
from pointwright.segment.prediction import apply_prediction
from tests.sensor.world import EPOCH, ROOM


def claim_domain():
    """Return a domain that no other run of the tests has, by holding one of its ports."""
    claim = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    atexit.register(claim.close)
    for domain in range(70, 95):
        with suppress(OSError):
            claim.bind(("127.0.0.1", 7400 + 250 * domain + 9))  # DDS does not use this port.
            return domain
    raise RuntimeError("too many runs of the tests at once")


DOMAIN = claim_domain()


class Floors(SegmentModel):
    """Labels the floor, which is only at its height in a sweep that is deskewed and upright."""

    def __init__(self):
        super().__init__(SimpleNamespace(task="segment"), None)

    def segment(self, cloud):
        floor = np.abs(cloud.xyz[:, 2] - ROOM[0, 2]) < 1e-3
        return apply_prediction(cloud, floor.astype(np.int32), np.ones(len(cloud)))


def columns(message):
    kinds = {2: "u1", 6: "u4", 7: "f4"}
    return np.frombuffer(message.data, [(f.name, kinds[f.datatype]) for f in message.fields])


def number_of(message):
    return round((message.header.stamp.sec - EPOCH + message.header.stamp.nanosec * 1e-9) * 10)

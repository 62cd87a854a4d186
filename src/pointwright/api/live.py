"""Running a model on a ROS 2 topic."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pointwright.api.models import load_model
from pointwright.cloud import PointCloud
from pointwright.errors import PointwrightError, UsageError
from pointwright.extras import require
from pointwright.io.formats import StrPath

if TYPE_CHECKING:
    from pointwright.live.node import Work

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class LiveRun:
    topic: str
    out_topic: str
    received: int
    published: int
    dropped: int  # Passed over for a newer one.
    lost: int  # Sent, but did not arrive whole.
    failed: int
    deskewed: int
    latency_ms: dict[str, float | None]  # From arrival to publication: median, p95 and max.


def run_live(
    model: StrPath | Any,
    topic: str,
    *,
    out_topic: str | None = None,
    interface: str | None = None,
    domain: int | None = None,
    max_objects: int = 4,
    one_object: bool = False,
    seconds: float | None = None,
    sweeps: int | None = None,
    stop: threading.Event | None = None,
    device: str = "auto",
) -> LiveRun:
    """Label or complete each new `PointCloud2` of a topic, until Ctrl-C, SIGTERM or a limit.

    Args:
        model: a file, a shipped model's name, or what `load_model` gave.
        out_topic: by default the input's, with `/labelled` or `/completed` added.
        interface: the network interface to use, such as eth0. By default, only loopback.
        domain: by default ROS_DOMAIN_ID, or 0.
        max_objects: how many objects of a sweep to complete, nearest first.
        one_object: each cloud is one object, already cut out of its scene.
        seconds, sweeps: stop after that long, or that many.
        stop: an event by which another thread can end the run.
        device: as for `load_model`.
    """
    require("recordings")
    require("live")
    from pointwright.live import network, topics
    from pointwright.live.node import Node, Work

    topic, number = topics.full_name(topic), network.domain_id(domain)
    network.configuration(interface)  # Refuses a wrong name before the model loads.
    if out_topic is not None and topics.full_name(out_topic) == topic:
        raise UsageError("--out-topic must differ from --topic, or the node would feed itself")
    if not all(limit is None or limit > 0 for limit in (max_objects, seconds, sweeps)):
        raise UsageError("--max-objects, --seconds and --sweeps must be above 0")
    loaded: Any = model if hasattr(model, "spec") else load_model(model, device)
    if labels := hasattr(loaded, "segment"):
        work = Work(loaded.segment, keeps_rows=True)
    elif one_object:
        work = Work(loaded.complete, keeps_rows=False)
    else:
        work = Work(partial(loaded.complete_scene, max_objects=max_objects), keeps_rows=False)
    out_topic = topics.full_name(out_topic or f"{topic}/{'labelled' if labels else 'completed'}")
    _warm_up(work)
    stop = stop or threading.Event()
    with _signals_set(stop), network.participant(number, interface) as participant:
        node = Node(participant, topic, out_topic, work)
        place = f"domain {number}, on {interface or 'loopback'}"
        log.info(f"Listening to {topic} and publishing {out_topic} in {place}.")
        node.spin(stop, seconds or np.inf, sweeps or np.inf)
        latency = {"median": node.latency(0.5), "p95": node.latency(0.95), "max": node.latency(1)}
        return LiveRun(
            topic, out_topic, node.inbox.received, node.published, node.inbox.dropped,
            node.inbox.lost, node.failed, node.deskewed, latency,
        )  # fmt: skip


def _warm_up(work: "Work") -> None:
    """Load the kernels now, so that the first sweeps do not wait for them."""
    from pointwright.sensor.deskew import deskewed
    from pointwright.sensor.sweep import Sweep

    values = np.random.default_rng(0).random((4096, 4))
    names = ("intensity", "red", "green", "blue", "return_number", "number_of_returns")
    cloud = PointCloud(values[:, :3] + 2, dict.fromkeys(names, values[:, 3].astype(np.float32)))
    deskewed(Sweep(cloud, "", 0.0, times=values[:, 3].copy()), np.tile(np.eye(4), (2, 1, 1)))
    with suppress(PointwrightError):
        work.run(cloud)


@contextmanager
def _signals_set(stop: threading.Event) -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(
                    signal.signal, number, signal.signal(number, lambda *_: stop.set())
                )
        yield

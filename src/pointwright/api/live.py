"""Running a model on a ROS 2 topic."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import inf

from pydantic import BaseModel, Field

from pointwright.complete.model import CompleteModel, ObjectCount
from pointwright.errors import UsageError
from pointwright.extras import require_extra
from pointwright.io.formats import StrPath
from pointwright.live.notices import limit_warnings
from pointwright.live.work import LiveStep
from pointwright.options import validate_options
from pointwright.runtime.guards import guard_kernels
from pointwright.segment.model import SegmentModel
from pointwright.tasks import open_model

log = logging.getLogger("pointwright")

_USUAL_OBJECTS = 4
_MOST_NOTICES = 20


class _LiveLimits(BaseModel, frozen=True):
    max_objects: ObjectCount | None
    seconds: float | None = Field(gt=0)
    sweeps: int | None = Field(gt=0)


@dataclass(frozen=True)
class LiveResult:
    topic: str
    out_topic: str
    received: int
    published: int
    dropped: int  # Passed over for a newer one.
    lost: int  # Sent, but did not arrive whole.
    failed: int
    deskewed: int
    latency_ms: dict[str, float | None]  # From arrival to publication: median, p95 and max.
    notices: list[str]  # The first warning of each kind.


@guard_kernels
def run_live(
    model: StrPath | SegmentModel | CompleteModel,
    topic: str,
    *,
    out_topic: str | None = None,
    interface: str | None = None,
    domain: int | None = None,
    max_objects: int | None = None,
    one_object: bool = False,
    seconds: float | None = None,
    sweeps: int | None = None,
    stop: threading.Event | None = None,
    device: str = "auto",
) -> LiveResult:
    """Label or complete each new `PointCloud2` of a topic, until Ctrl-C, SIGTERM or a limit.

    Args:
        model: a file, a shipped model's name, or what `load_model` gave.
        out_topic: by default the input's, with `/labelled` or `/completed` added.
        interface: the name or address of the network interface to use. By default, only loopback.
        domain: by default ROS_DOMAIN_ID, or 0.
        max_objects: how many objects of a sweep to complete, nearest first. By default 4.
        one_object: each cloud is one object, already cut out of its scene.
        seconds, sweeps: stop after that long, or that many.
        stop: an event by which another thread can end the run.
        device: as for `load_model`.
    """
    validate_options(_LiveLimits, max_objects=max_objects, seconds=seconds, sweeps=sweeps)
    if one_object and max_objects is not None:
        raise UsageError("--one-object leaves no objects for --max-objects to count; give only one")
    require_extra("recordings")
    require_extra("live")
    from pointwright.live import network, topics
    from pointwright.live.node import LiveNode

    topic, domain = topics.normalise_topic(topic), network.resolve_domain(domain)
    network.build_configuration(interface)  # Refuses a wrong name before the model loads.
    if out_topic is not None and topics.normalise_topic(out_topic) == topic:
        raise UsageError("--out-topic must differ from --topic, or the node would feed itself")
    loaded = open_model(model, device)
    if isinstance(loaded, SegmentModel) and (one_object or max_objects is not None):
        raise UsageError(
            "--one-object and --max-objects need a model that completes, not one that labels"
        )
    work = LiveStep.of(loaded, one_object, max_objects or _USUAL_OBJECTS)
    work.warm_up()
    out_topic = topics.normalise_topic(out_topic or f"{topic}/{work.result}")
    stop = stop or threading.Event()
    with _stop_on_signals(stop), network.join_domain(domain, interface) as participant:
        node = LiveNode(participant, topic, out_topic, work)
        place = f"domain {domain}, on {interface or 'loopback'}"
        log.info(f"Listening to {topic} and publishing {out_topic} in {place}.")
        with limit_warnings(_MOST_NOTICES) as notices:
            node.spin(stop, seconds or inf, sweeps or inf)
        latency = {"median": node.latency(0.5), "p95": node.latency(0.95), "max": node.latency(1)}
        return LiveResult(
            topic=topic,
            out_topic=out_topic,
            received=node.inbox.received,
            published=node.published,
            dropped=node.inbox.dropped,
            lost=node.inbox.lost,
            failed=node.failed,
            deskewed=node.deskewed,
            latency_ms=latency,
            notices=notices,
        )


@contextmanager
def _stop_on_signals(stop: threading.Event) -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) is None:
                    continue  # The host's handler is not Python's, and could not be put back.
                earlier = signal.signal(number, lambda *_: stop.set())
                restore.callback(signal.signal, number, earlier)
        yield

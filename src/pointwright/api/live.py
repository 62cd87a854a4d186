"""`run_live`: running a model on a ROS 2 topic."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import inf

from pydantic import BaseModel, Field

from pointwright.complete.model import ObjectCount
from pointwright.errors import UsageError
from pointwright.extras import require_extra
from pointwright.io.formats import StrPath
from pointwright.learn.task import Model
from pointwright.live.notices import limit_warnings
from pointwright.live.work import LiveStep
from pointwright.options import validate_options
from pointwright.runtime.guards import guard_kernels
from pointwright.tasks import open_model

log = logging.getLogger("pointwright")

_MOST_NOTICES = 20
_LATENCY_QUANTILES = {"median": 0.5, "p95": 0.95, "max": 1.0}


class _LiveLimits(BaseModel, frozen=True):
    max_objects: ObjectCount | None
    seconds: float | None = Field(gt=0)
    sweeps: int | None = Field(gt=0)


@dataclass(frozen=True)
class LiveResult:
    """What happened to the sweeps of one run of the node.

    Attributes:
        topic, out_topic: the topics that were read and published.
        received, published: the numbers of sweeps on each.
        dropped: the number that were skipped for a newer one.
        lost: the number that were sent, but did not arrive whole.
        failed: the number that could not be read, or that the model refused.
        deskewed: the number that the model saw deskewed.
        latency_ms: the "median", "p95" and "max" of the time from arrival to publication. They
            are None if nothing was published.
        notices: the first warning of each kind.
    """

    topic: str
    out_topic: str
    received: int
    published: int
    dropped: int
    lost: int
    failed: int
    deskewed: int
    latency_ms: dict[str, float | None]
    notices: list[str]


@guard_kernels
def run_live(
    model: StrPath | Model,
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
        model: a file, a shipped model's name, or what `load_model` returned.
        out_topic: where to publish. By default it is `topic` with `/labelled` or `/completed`.
        interface: the name or address of the network interface to use. By default, only loopback.
        domain: the ROS 2 domain. By default it is ROS_DOMAIN_ID, or 0.
        max_objects: how many objects of a sweep to complete, nearest first. By default 4.
        one_object: each cloud is one object, already cut out of its scene.
        seconds, sweeps: stop after that long, or after that many.
        stop: an event by which another thread can end the run.
        device: as for `load_model`.

    Raises:
        UsageError: an option is wrong, or does not suit the model.
        PointwrightError: the model cannot be loaded, or the domain cannot be joined.
    """
    validate_options(_LiveLimits, max_objects=max_objects, seconds=seconds, sweeps=sweeps)
    if one_object and max_objects is not None:
        raise UsageError(
            "`one_object=True` leaves no objects for `max_objects=` to count; give only one"
        )
    require_extra("recordings")
    require_extra("live")
    from pointwright.live import network
    from pointwright.live.node import LiveNode, warm_up_node
    from pointwright.live.topics import normalise_topic

    topic, domain = normalise_topic(topic), network.resolve_domain(domain)
    network.build_configuration(interface)  # Refuses a wrong name before the model loads.
    if out_topic is not None and normalise_topic(out_topic) == topic:
        raise UsageError("`out_topic=` must differ from `topic=`, or the node would feed itself")
    step = LiveStep.for_model(open_model(model, device), one_object, max_objects)
    warm_up_node(step)
    out_topic = normalise_topic(out_topic or f"{topic}/{step.result}")
    stop = stop or threading.Event()
    with _stop_on_signals(stop), network.join_domain(domain, interface) as participant:
        node = LiveNode(participant, topic, out_topic, step)
        place = f"domain {domain}, on {interface or 'loopback'}"
        log.info(f"Listening to {topic} and publishing {out_topic} in {place}.")
        with limit_warnings(_MOST_NOTICES) as notices:
            node.spin(stop, seconds or inf, sweeps or inf)
        return LiveResult(
            topic=topic,
            out_topic=out_topic,
            received=node.queue.received,
            published=node.published,
            dropped=node.queue.dropped,
            lost=node.queue.lost,
            failed=node.failed,
            deskewed=node.deskewed,
            latency_ms={name: node.compute_latency(q) for name, q in _LATENCY_QUANTILES.items()},
            notices=notices,
        )


@contextmanager
def _stop_on_signals(stop: threading.Event) -> Iterator[None]:
    """Make Ctrl-C and SIGTERM set `stop`, and then restore the program's own handlers."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) is None:
                    continue  # The host's handler is not Python's, and could not be put back.
                earlier = signal.signal(number, lambda *_: stop.set())
                restore.callback(signal.signal, number, earlier)
        yield

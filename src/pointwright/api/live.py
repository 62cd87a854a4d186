"""`run_live`: running a model on a ROS 2 topic."""

import logging
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from pointwright.api.live_steps import ObjectRequest, WatchRequest, choose_step
from pointwright.complete.defaults import MAX_ERROR
from pointwright.complete.grasping.gripper import Gripper
from pointwright.complete.templates import Templates
from pointwright.errors import PointwrightError, UsageError
from pointwright.extras import require_extra
from pointwright.io.formats import StrPath
from pointwright.learn.task import Model
from pointwright.live.notices import limit_warnings
from pointwright.options import validate_options
from pointwright.runtime.guards import guard_kernels
from pointwright.supports.sheet import Limits, Sheet

if TYPE_CHECKING:
    from pointwright.live.step import LiveStep

_log = logging.getLogger("pointwright")

_MOST_NOTICES = 20
_LATENCY_QUANTILES = {"median": 0.5, "p95": 0.95, "max": 1.0}


class _LiveLimits(BaseModel, frozen=True):
    seconds: float | None = Field(gt=0)
    sweeps: int | None = Field(gt=0)


@dataclass(frozen=True)
class LiveResult:
    """What happened to the sweeps of one run of the node.

    Attributes:
        topic, out_topic: the topic that was read, and the one at or below which results went.
        out_topics: every topic that was published, with its type.
        received, published: the numbers of sweeps that arrived, and that were answered.
        dropped: the number that were skipped for a newer one.
        lost: the number that are missing between those that arrived, by their stamps.
        lost_is_known: False if the stamps were too few or too uneven to tell. `lost` is then 0.
        failed: the number that could not be read, or that the model refused.
        deskewed: the number that the model saw deskewed.
        unconfirmed: the most messages, of all topics, that a reliable subscriber can have missed.
        overflowed: the most that a best-effort subscriber on this machine can have missed for want
            of room in its socket. Only Linux tells that.
        latency_ms: the "median", "p95" and "max" of the time from arrival to publication. They
            are None if nothing was published.
        summary: the totals of objects and grasps, or the last state of the supports.
        notices: the first warning of each kind.
    """

    topic: str
    out_topic: str
    out_topics: dict[str, str]
    received: int
    published: int
    dropped: int
    lost: int
    lost_is_known: bool
    failed: int
    deskewed: int
    unconfirmed: int
    overflowed: int
    latency_ms: dict[str, float | None]
    summary: dict[str, Any]
    notices: list[str]


@guard_kernels
def run_live(
    model: StrPath | Model | None,
    topic: str,
    *,
    out_topic: str | None = None,
    imu: str | None = None,
    tf_namespace: str | None = None,
    node_name: str = "pointwright",
    interface: str | None = None,
    domain: int | None = None,
    max_objects: int | None = None,
    one_object: bool = False,
    sensor: Sequence[float] | None = None,
    crop: Sequence[float] | None = None,
    scene: bool = False,
    instances: str | None = None,
    label: str | None = None,
    label_field: str | None = None,
    classes: StrPath | None = None,
    segment_with: StrPath | Model | None = None,
    gap: float | None = None,
    templates: StrPath | Templates | None = None,
    max_error: float = MAX_ERROR,
    grasps: int = 0,
    gripper: Gripper | None = None,
    up: str | None = None,
    support: StrPath | Sheet | None = None,
    limits: StrPath | Limits | None = None,
    first_number: int | None = None,
    sensor_at: int | None = None,
    reverse: bool = False,
    log: StrPath | None = None,
    seconds: float | None = None,
    sweeps: int | None = None,
    stop: threading.Event | None = None,
    device: str = "auto",
) -> LiveResult:
    """Work on each new `PointCloud2` of a topic, until Ctrl-C, SIGTERM or a limit.

    The node labels or completes the sweeps, as the model does, or watches roof supports.

    Args:
        model: a file, a shipped model's name, or what `load_model` returned. With `support`, None
            means the shipped model.
        out_topic: where to publish. By default it is `topic` with `/labelled`, `/completed` or
            `/supports`.
        imu: an `Imu` topic, which tells which way is up where tf does not.
        tf_namespace: the namespace whose tf is this sensor's, where several robots have one.
        node_name: the name in ROS 2's graph, which may have a namespace.
        interface: the name or address of the network interface to use. By default, only loopback.
        domain: the ROS 2 domain. By default it is ROS_DOMAIN_ID, or 0.
        max_objects: how many objects of a sweep to complete, nearest first. By default 4.
        one_object: each cloud is one object, already cut out of its scene.
        sensor, crop, scene, instances, label, label_field, classes, segment_with, gap, templates,
            max_error, grasps, gripper, up: as for `complete_files` on a recording, in metres in the
            cloud's own frame.
        support: the maker's sheet of the roof supports to watch.
        limits, first_number, reverse: as for `measure`.
        sensor_at: the number of the support at which the sensor starts, in place of `first_number`.
        log: a JSON Lines file, to which the supports' changes and states are appended.
        seconds, sweeps: stop after that long, or after that many.
        stop: an event by which another thread can end the run.
        device: as for `load_model`.

    Raises:
        UsageError: an option is wrong, or does not suit the model.
        PointwrightError: the model cannot be loaded, or the domain cannot be joined.
    """
    validate_options(_LiveLimits, seconds=seconds, sweeps=sweeps)
    require_extra("recordings")
    require_extra("live")
    from pointwright.live import network
    from pointwright.live.graph import RosNode
    from pointwright.live.node import LiveNode, list_out_topics
    from pointwright.live.sweeps import SweepReader
    from pointwright.live.topics import normalise_name

    topic, domain = normalise_name(topic), network.resolve_domain(domain)
    out_topic, imu = (None if name is None else normalise_name(name) for name in (out_topic, imu))
    node_name = normalise_name(node_name, "node, such as /robot/pointwright")
    if tf_namespace is not None:
        namespace = tf_namespace.strip("/")
        tf_namespace = namespace and normalise_name(namespace, "namespace, such as /robot")
    network.build_configuration(interface, domain)  # Refuses a wrong name before the model loads.
    _refuse_feedback(topic, imu, [out_topic])
    objects = ObjectRequest(
        max_objects=max_objects,
        one_object=one_object or None,
        sensor=sensor,
        crop=crop,
        scene=scene or None,
        instances=instances,
        label=label,
        label_field=label_field,
        classes=classes,
        segment_with=segment_with,
        gap=gap,
        templates=templates,
        max_error=None if max_error == MAX_ERROR else max_error,
        grasps=grasps or None,
        gripper=gripper,
        up=up,
    )
    watch = WatchRequest(limits, first_number, sensor_at, reverse or None, log)
    stop = stop or threading.Event()
    with ExitStack() as stack:
        step = stack.enter_context(closing(choose_step(model, support, objects, watch, device)))
        out_topic = out_topic or f"{topic}/{step.result}"
        out_topics = list_out_topics(step, out_topic)
        _refuse_feedback(topic, imu, list(out_topics.values()))
        _warm_up(step)
        stack.enter_context(_stop_on_signals(stop))
        graph = RosNode(stack.enter_context(network.join_domain(domain, interface)), node_name)
        node = LiveNode(graph, topic, SweepReader(graph, topic, tf_namespace, imu), step, out_topic)
        first, *others = out_topics.values()
        shortened = (name.replace(f"{out_topic}/", ".../") for name in others)
        _log.info(
            f"Listening to {topic} in domain {domain}, on {interface or 'loopback'}, and "
            f"publishing {', '.join([first, *shortened])}."
        )
        with limit_warnings(_MOST_NOTICES) as notices:
            node.spin(stop, seconds or inf, sweeps or inf)
        lost = node.inbox.count_lost()
        return LiveResult(
            topic=topic,
            out_topic=out_topic,
            out_topics={full_name: step.topics[name] for name, full_name in out_topics.items()},
            received=node.inbox.received,
            published=node.published,
            dropped=node.inbox.dropped,
            lost=lost or 0,
            lost_is_known=lost is not None,
            failed=node.failed,
            deskewed=node.deskewed,
            unconfirmed=node.unconfirmed,
            overflowed=node.overflowed,
            latency_ms={name: node.compute_latency(q) for name, q in _LATENCY_QUANTILES.items()},
            summary=step.summarise(),
            notices=notices,
        )


def _refuse_feedback(topic: str, imu: str | None, out_topics: list[str | None]) -> None:
    """Raise `UsageError` if the node would publish on a topic that it reads."""
    if imu == topic:
        raise UsageError("`imu=` must differ from `topic=`")
    if topic in out_topics or (imu and imu in out_topics):
        raise UsageError("`out_topic=` must differ from `topic=`, or the node would feed itself")


def _warm_up(step: "LiveStep") -> None:
    """Load the kernels of deskewing and of the step, so that the first sweeps need not wait."""
    from pointwright.live.sweeps import warm_up_deskewing

    warm_up_deskewing()
    with suppress(PointwrightError), limit_warnings(0):
        step.warm_up()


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

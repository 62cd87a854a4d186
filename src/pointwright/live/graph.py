"""A node in ROS 2's graph: it learns of the others' topics, and tells them its name and its own."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from cyclonedds import builtin
from cyclonedds.core import InstanceState, WaitSet
from cyclonedds.domain import DomainParticipant
from cyclonedds.qos import Policy
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pointwright.live.dds_types import TYPE_HASH_KEY, mangle_type_name
from pointwright.live.topics import Publication, Received, Subscription, take_all, watch_reader

_GRAPH_TOPIC = "ros_discovery_info"
_GID, _NODE, _PARTICIPANT = (
    f"rmw_dds_common/msg/{name}" for name in ("Gid", "NodeEntitiesInfo", "ParticipantEntitiesInfo")
)
_HUMBLE_GID_BYTES, _IRON_GID_BYTES = 24, 16
_POLL_NANOSECONDS = 10**8


class RemoteEndpoint(NamedTuple):
    """A publisher or a subscriber of another participant. `dds_type` is its type's name on DDS."""

    topic: str
    dds_type: str
    is_reliable: bool
    has_type_hash: bool


class EndpointTable:
    """The other participants' endpoints of one kind, as DDS's discovery reports them."""

    def __init__(self, participant: DomainParticipant, kind: Any, waitset: WaitSet) -> None:
        self._reader = builtin.BuiltinDataReader(participant, kind)
        self._own = participant.guid
        self._by_key: dict[UUID, RemoteEndpoint] = {}
        self.endpoints: list[RemoteEndpoint] = []
        watch_reader(waitset, self._reader)

    def update(self) -> bool:
        """Take what discovery has reported, and return whether there was anything."""
        samples = take_all(self._reader)
        for sample in samples:
            if sample.sample_info.instance_state != InstanceState.Alive:
                self._by_key.pop(sample.key, None)
            elif sample.sample_info.valid_data and sample.participant_key != self._own:
                user_data = sample.qos[Policy.Userdata]
                self._by_key[sample.key] = RemoteEndpoint(
                    sample.topic_name.removeprefix("rt"),
                    sample.type_name,
                    isinstance(sample.qos[Policy.Reliability], Policy.Reliability.Reliable),
                    user_data is not None and TYPE_HASH_KEY in user_data.data,
                )
        if samples:
            self.endpoints = list(self._by_key.values())  # A new list, as other threads read it.
        return bool(samples)

    def find(self, topic: str) -> list[RemoteEndpoint]:
        """Return the endpoints of a topic."""
        return [one for one in self.endpoints if one.topic == topic]

    def list_topics(self, type_name: str) -> set[str]:
        """Return the ROS topics of a type that have such an endpoint."""
        dds_type = mangle_type_name(type_name)
        return {o.topic for o in self.endpoints if o.dds_type == dds_type and o.topic[0] == "/"}


class RosNode:
    """A named set of publications and subscriptions, which `ros2 node info` can show.

    Inside a `with` block, a thread follows the graph and runs the callbacks.

    Attributes:
        domain: the number of its domain.
        publishers, subscribers: the endpoints of the other participants.
    """

    def __init__(self, participant: DomainParticipant, name: str) -> None:
        self._participant, self._name = participant, name
        self.domain: int = participant.domain_id
        self._waitset = WaitSet(participant)
        self.publishers, self.subscribers = (
            EndpointTable(participant, kind, self._waitset)
            for kind in (builtin.BuiltinTopicDcpsPublication, builtin.BuiltinTopicDcpsSubscription)
        )
        types = _load_graph_types(_IRON_GID_BYTES)
        self._graph = Publication(
            participant, _GRAPH_TOPIC, _PARTICIPANT, depth=1, latched=True, store=types
        )
        self._announced = b""
        self._publications: list[Publication] = []
        self._subscriptions: list[tuple[Subscription, Callable[[Received], None] | None]] = []
        self._closing = threading.Event()
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._spin, daemon=True)

    def __enter__(self) -> "RosNode":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()

    def check(self) -> None:
        """Raise the error that ended the node's thread, if there was one."""
        if self._failure:
            raise self._failure

    def advertise(self, topic: str, type_name: str) -> Publication:
        """Return a new publication of this node."""
        self._publications.append(Publication(self._participant, topic, type_name))
        return self._publications[-1]

    def subscribe(
        self,
        topic: str,
        type_name: str,
        depth: int,
        latched: bool = False,
        callback: Callable[[Received], None] | None = None,
    ) -> Subscription:
        """Return a new subscription of this node. Without a callback, take its messages from it."""
        waitset = self._waitset if callback else None
        subscription = Subscription(
            self._participant, topic, type_name, depth=depth, latched=latched, waitset=waitset
        )
        self._subscriptions.append((subscription, callback))
        return subscription

    def _spin(self) -> None:
        try:
            while not self._closing.is_set():
                self._follow_graph()
                self._waitset.wait(_POLL_NANOSECONDS)
                for subscription, callback in self._subscriptions:
                    if callback:
                        for message in subscription.take():
                            callback(message)
        except Exception as error:
            self._failure = error

    def _follow_graph(self) -> None:
        """Act on any change of the graph. Discovery reports this node's own endpoints too."""
        if not any([self.publishers.update(), self.subscribers.update()]):
            return
        for subscription, _ in self._subscriptions:
            subscription.follow([o.is_reliable for o in self.publishers.find(subscription.name)])
        if (message := self._describe()) != self._announced:
            self._graph.publish(message)
            self._announced = message

    def _describe(self) -> bytes:
        """Return the node's message for the graph, in the form that its readers can take.

        Iron made ids shorter, under the same type name. The short form crashes a node of Humble,
        while later releases read the long one as an empty list. So the short one is sent only while
        all the readers state a type hash, which also came with Iron.
        """
        readers = self.subscribers.find(_GRAPH_TOPIC)
        is_iron = bool(readers) and all(reader.has_type_hash for reader in readers)
        size = _IRON_GID_BYTES if is_iron else _HUMBLE_GID_BYTES
        store = _load_graph_types(size)

        def build_gid(entity: Any) -> Any:
            return store.types[_GID](np.frombuffer(entity.guid.bytes.ljust(size, b"\0"), np.uint8))

        namespace, _, name = self._name.rpartition("/")
        node = store.types[_NODE](
            namespace or "/",
            name,
            [build_gid(reader) for one, _ in self._subscriptions for reader in one.readers],
            [build_gid(one.writer) for one in self._publications],
        )
        message = store.types[_PARTICIPANT](build_gid(self._participant), [node])
        return bytes(store.serialize_cdr(message, _PARTICIPANT))


@cache
def _load_graph_types(gid_bytes: int) -> Any:
    """Return a store of the types of rmw_dds_common, with ids of that size."""
    store = get_typestore(Stores.EMPTY)
    definitions = {
        _GID: f"uint8[{gid_bytes}] data",
        _NODE: "string<=256 node_namespace\nstring<=256 node_name\n"
        "Gid[] reader_gid_seq\nGid[] writer_gid_seq",
        _PARTICIPANT: "Gid gid\nNodeEntitiesInfo[] node_entities_info_seq",
    }
    for name, text in definitions.items():
        store.register(get_types_from_msg(text, name))
    return store

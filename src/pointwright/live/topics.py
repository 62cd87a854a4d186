"""ROS 2's topics on DDS: their names and QoS, and their readers and writers of bytes."""

import re
import threading
from collections.abc import Collection
from typing import Any, NamedTuple

from cyclonedds.core import InstanceState, ReadCondition, SampleState, ViewState, WaitSet
from cyclonedds.domain import DomainParticipant
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from pointwright.errors import UsageError
from pointwright.live.dds_types import SerialisedSample, define_type, encode_type_hash
from pointwright.live.messages import load_types

_NAME = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)
_LONGEST_NAME = 220
"""Fast DDS takes 255 letters, and a step's topics add to the name."""
_RELIABLE = Policy.Reliability.Reliable(max_blocking_time=10**8)
_PLAIN_CDR = Policy.DataRepresentation(use_cdrv0_representation=True)
_ANY_SAMPLE = ViewState.Any | InstanceState.Any | SampleState.Any
_BATCH = 64


def normalise_name(name: str, kind: str = "topic, such as /ouster/points") -> str:
    """Return the name with a leading slash, or raise `UsageError` if ROS forbids it."""
    if len(name) > _LONGEST_NAME:
        raise UsageError(
            f"'{name[:20]}...' is too long for a name, which may have {_LONGEST_NAME} letters"
        )
    if not _NAME.fullmatch(name):
        raise UsageError(f"'{name}' is not the name of a ROS {kind}")
    return "/" + name.lstrip("/")


def mangle_topic(name: str) -> str:
    """Return a topic's name on DDS. One without a leading slash is ROS 2's own, and stays."""
    return f"rt{name}" if name.startswith("/") else name


def watch_reader(waitset: WaitSet, reader: DataReader) -> ReadCondition:
    """Make the waitset wake while the reader holds a sample."""
    condition = ReadCondition(reader, _ANY_SAMPLE)
    waitset.attach(condition)
    return condition


def take_all(reader: DataReader) -> list[Any]:
    """Return all the samples that a reader holds, oldest first."""
    taken = samples = reader.take(_BATCH)
    while len(samples) == _BATCH:
        taken = taken + (samples := reader.take(_BATCH))
    return list(taken)


def _build_qos(store: Any, type_name: str, depth: int, reliable: bool, latched: bool) -> Qos:
    return Qos(
        _RELIABLE if reliable else Policy.Reliability.BestEffort,
        Policy.Durability.TransientLocal if latched else Policy.Durability.Volatile,
        Policy.History.KeepLast(depth),
        Policy.Userdata(encode_type_hash(store, type_name)),
        _PLAIN_CDR,
    )


class Publication:
    """A writer of serialised messages to one topic.

    It is reliable, which suits subscribers of both kinds. It keeps only the last `depth` messages
    to send again, so a slow or dead subscriber never makes it wait.

    Attributes:
        unconfirmed: how many messages were given up before all reliable subscribers had confirmed
            them. Such a subscriber has missed at most that many.
    """

    def __init__(
        self,
        participant: DomainParticipant,
        name: str,
        type_name: str,
        *,
        depth: int = 10,
        reliable: bool = True,
        latched: bool = False,
        store: Any = None,
    ) -> None:
        """`latched` keeps the last message for later subscribers. `store` defines the type."""
        store = store or load_types()
        struct = define_type(store, type_name)
        qos = _build_qos(store, type_name, depth, reliable, latched)
        self.writer = DataWriter(participant, Topic(participant, mangle_topic(name), struct), qos)
        self.name, self.unconfirmed = name, 0
        self._sample = object.__new__(struct)
        self._depth, self._waiting = depth, 0

    def publish(self, data: bytes) -> None:
        if self._wait_for_confirmation(0):
            self._waiting = 0
        if self._waiting == self._depth:
            self.unconfirmed += 1
        else:
            self._waiting += 1
        self._sample.serialised = data
        self.writer.write(self._sample)

    def flush(self, seconds: float) -> None:
        """Wait that long at most for the last messages to be confirmed, and count the others."""
        if not self._wait_for_confirmation(seconds):
            self.unconfirmed += self._waiting
        self._waiting = 0

    def _wait_for_confirmation(self, seconds: float) -> bool:
        # The binding's public `wait_for_acks` fails with an AttributeError when the time is up.
        return bool(self.writer._wait_for_acks(self.writer._ref, round(seconds * 1e9)) == 0)


class Received(NamedTuple):
    """A serialised message, and the number by which DDS knows its publisher."""

    data: bytes
    publisher: int


class Subscription:
    """A reader of one topic's serialised messages, with the reliability that its publishers offer.

    A best-effort reader hears publishers of both kinds, but loses a whole cloud with any one of
    its packets. So it gives way to a reliable one while all the publishers are reliable.
    """

    def __init__(
        self,
        participant: DomainParticipant,
        name: str,
        type_name: str,
        *,
        depth: int = 5,
        latched: bool = False,
        waitset: WaitSet | None = None,
    ) -> None:
        """`latched` also gives messages from before its start. Each message wakes `waitset`."""
        self.name, self._type_name = name, type_name
        self._participant, self._waitset = participant, waitset
        self._depth, self._latched = depth, latched
        self._topic = Topic(participant, mangle_topic(name), define_type(load_types(), type_name))
        self._readers: dict[bool, tuple[DataReader, ReadCondition | None]] = {}
        self._collected: list[Received] = []
        self._sent_at: dict[int, int] = {}
        self._copies_until: dict[int, int] = {}
        self._lock = threading.Lock()
        self._open(reliable=latched)

    @property
    def readers(self) -> list[DataReader]:
        """Its readers: one, or two until a reliable one has had its first message."""
        with self._lock:
            return [reader for reader, _ in self._readers.values()]

    def follow(self, are_reliable: Collection[bool]) -> None:
        """Suit the topic's publishers, given whether each of them is reliable."""
        wanted = self._latched or (bool(are_reliable) and all(are_reliable))
        with self._lock:
            if wanted not in self._readers:
                self._open(wanted)
            if not wanted and True in self._readers:
                self._close(reliable=True)

    def take(self) -> list[Received]:
        """Return all the messages that are waiting, oldest first."""
        with self._lock:
            if len(self._readers) == 2 and self._readers[True][0].read(1):
                self._close(reliable=False)
            self._collect()
            taken, self._collected = self._collected, []
        return taken

    def _collect(self) -> None:
        """Empty the readers. Of two, each is given every message, and the copies are left out."""
        for reliable in sorted(self._readers):
            if len(self._readers) == 2:
                self._copies_until = dict(self._sent_at)
            for sample in take_all(self._readers[reliable][0]):
                publisher = sample.sample_info.publication_handle
                sent_at = sample.sample_info.source_timestamp
                is_copy = sent_at <= self._copies_until.get(publisher, sent_at - 1)
                if isinstance(sample, SerialisedSample) and not is_copy:
                    self._copies_until.pop(publisher, None)
                    self._sent_at[publisher] = sent_at
                    self._collected.append(Received(sample.data, publisher))

    def _open(self, reliable: bool) -> None:
        qos = _build_qos(load_types(), self._type_name, self._depth, reliable, self._latched)
        reader = DataReader(self._participant, self._topic, qos)
        self._readers[reliable] = reader, self._waitset and watch_reader(self._waitset, reader)

    def _close(self, reliable: bool) -> None:
        self._collect()
        self._copies_until = dict(self._sent_at)
        reader, condition = self._readers.pop(reliable)
        if self._waitset and condition:
            self._waitset.detach(condition)
        reader.__del__()  # The binding's only way to delete an entity.

"""Joining a DDS domain. The traffic stays on this machine unless an interface is named."""

import logging
import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from xml.sax.saxutils import quoteattr

from cyclonedds.core import DDSException
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.qos import Policy, Qos

from pointwright.errors import PointwrightError, UsageError

log = logging.getLogger("pointwright")

_LOOPBACK_ADDRESS = "127.0.0.1"
_ADDRESS = re.compile(r"\d{1,3}(\.\d{1,3}){3}")
_HIGHEST_DOMAIN = 232
_FIRST_PORT, _PORTS_PER_DOMAIN = 7400, 250
_HIGHEST_PORT, _FIRST_UNICAST_OFFSET = 65_535, 10
_FAST_DDS_VENDOR = "1.15"
"""Its types are matched by name, since its descriptions of them differ between releases."""
_ROOT_ENCLAVE = b"enclave=/;"
"""By this user data, ROS 2 knows a participant as one of its own."""
# A peer that announces itself only by multicast is not heard on loopback. So the node announces
# itself each second to every port that a peer may have, and never gives a silent port up.
_LOOPBACK_PEERS = f'<Peer address="{_LOOPBACK_ADDRESS}" PruneDelay="inf"/>'
# Fast DDS's socket holds about 200 kB, so much of a cloud is sent again when a reliable subscriber
# asks. With Cyclone's small fragments and its usual delays, that takes longer than a sweep.
_CONFIG = """<CycloneDDS><Domain Id="any">
  <General>
    <Interfaces><NetworkInterface {interface}/></Interfaces>
    <AllowMulticast>{multicast}</AllowMulticast>
    <MaxMessageSize>{packet}B</MaxMessageSize>
    <MaxRexmitMessageSize>{packet}B</MaxRexmitMessageSize>
    <FragmentSize>14000B</FragmentSize>
  </General>
  <Discovery>
    <ParticipantIndex>auto</ParticipantIndex>
    <MaxAutoParticipantIndex>{last_index}</MaxAutoParticipantIndex>
    <SPDPInterval>1s</SPDPInterval>
    <Peers>{peers}</Peers>
  </Discovery>
  <Internal>
    <SocketReceiveBufferSize max="32MB"/>
    <HeartbeatInterval min="5ms" minsched="10ms" max="1s">30ms</HeartbeatInterval>
    <NackDelay>10ms</NackDelay>
  </Internal>
  <Compatibility><IgnoreTypeInformation>{fast_dds}</IgnoreTypeInformation></Compatibility>
  <Tracing><Verbosity>severe</Verbosity><OutputFile>stderr</OutputFile></Tracing>
</Domain></CycloneDDS>"""


def build_configuration(interface: str | None, domain: int) -> str:
    """Return Cyclone's settings as XML, or raise `UsageError` if there is no such interface.

    They replace those of CYCLONEDDS_URI, which could open the node to a network.
    """
    # Each participant on a machine takes two of the domain's ports.
    ports = min(_PORTS_PER_DOMAIN, _HIGHEST_PORT + 1 - _FIRST_PORT - _PORTS_PER_DOMAIN * domain)
    last_index = (ports - _FIRST_UNICAST_OFFSET) // 2 - 1
    fill = partial(_CONFIG.format, last_index=last_index, fast_dds=_FAST_DDS_VENDOR)
    if _is_loopback(interface):
        where = f'address="{_LOOPBACK_ADDRESS}"'
        return fill(interface=where, multicast="false", packet=65_000, peers=_LOOPBACK_PEERS)
    # On Windows, Python and Cyclone have different names for an interface, but one address.
    names = [name for _, name in socket.if_nameindex()]
    if interface not in names and not _ADDRESS.fullmatch(str(interface)):
        raise UsageError(
            f"there is no interface '{interface}'; give its address, or one of: {', '.join(names)}"
        )
    where = f"{'name' if interface in names else 'address'}={quoteattr(str(interface))}"
    return fill(interface=where, multicast="default", packet=14_720, peers="")


def _is_loopback(interface: str | None) -> bool:
    return interface in (None, "lo", "lo0", "loopback_0", _LOOPBACK_ADDRESS)


def resolve_domain(domain: int | None) -> int:
    """Return the domain that is given, or else that of ROS_DOMAIN_ID, or else 0."""
    text = str((os.environ.get("ROS_DOMAIN_ID") or 0) if domain is None else domain).strip()
    if not text.isdecimal() or int(text) > _HIGHEST_DOMAIN:
        raise UsageError(f"a ROS domain is a number from 0 to {_HIGHEST_DOMAIN}, not '{text}'")
    return int(text)


@contextmanager
def join_domain(domain: int, interface: str | None = None) -> Iterator[DomainParticipant]:
    """Yield a participant in the domain, and leave it at the end so that peers see it go."""
    earlier = _list_sockets()
    try:
        owner = Domain(domain, build_configuration(interface, domain))
    except DDSException as error:
        raise PointwrightError(
            f"cannot join ROS domain {domain} on {interface or 'loopback'}: is that interface up "
            "on this machine, and has this program not joined the domain already?"
        ) from error
    try:
        if _is_loopback(interface):
            opened = [number for name, number in _list_sockets().items() if name not in earlier]
            _listen_on_loopback_only(opened, domain)
        yield DomainParticipant(domain, Qos(Policy.Userdata(_ROOT_ENCLAVE)))
    finally:
        owner.__del__()  # The binding's only way to delete an entity and all under it.


def count_dropped_packets(domain: int) -> int:
    """Return the packets that this machine's sockets in a domain had no room for, on Linux only."""
    first, dropped = _FIRST_PORT + _PORTS_PER_DOMAIN * domain, 0
    with suppress(OSError):
        for line in Path("/proc/thread-self/net/udp").read_bytes().splitlines()[1:]:
            _, address, *_, drops = line.split()
            if first <= int(address.partition(b":")[2], 16) < first + _PORTS_PER_DOMAIN:
                dropped += int(drops)
    return dropped


def _list_sockets() -> dict[str, int]:
    """Return the descriptor of each socket of this process by its inode, on Linux only."""
    found = {}
    for number in os.listdir("/proc/self/fd") if sys.platform == "linux" else []:
        with suppress(OSError):  # It has been closed since.
            if (name := os.readlink(f"/proc/self/fd/{number}")).startswith("socket:"):
                found[name] = int(number)
    return found


def _listen_on_loopback_only(descriptors: list[int], domain: int) -> None:
    """Bind to loopback those of the sockets that are on the domain's UDP ports.

    Cyclone sends from the address that it is given, but listens on all; it has no setting.
    """
    first, confined = _FIRST_PORT + _PORTS_PER_DOMAIN * domain, 0
    for number in descriptors:
        with suppress(OSError):
            # With this type, Python does not apply its default timeout to the descriptor.
            found = socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, fileno=number)
            try:
                kind = found.getsockopt(socket.SOL_SOCKET, socket.SO_TYPE)
                is_udp = (found.family, kind) == (socket.AF_INET, socket.SOCK_DGRAM)
                if is_udp and first <= found.getsockname()[1] < first + _PORTS_PER_DOMAIN:
                    found.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
                    confined += 1
            finally:
                found.detach()
    if not confined:
        log.warning(
            "Nothing is sent beyond loopback, but on this system other machines can send to UDP "
            f"ports {first} to {first + _PORTS_PER_DOMAIN - 1}, unless a firewall blocks them."
        )

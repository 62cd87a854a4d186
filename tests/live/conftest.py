import pytest

from pointwright.extras import is_installed
from tests.live.fastdds import Bench, compile_peer

collect_ignore_glob = [] if is_installed("live") and is_installed("recordings") else ["test_*.py"]


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    built = compile_peer(tmp_path_factory.mktemp("fastdds"))
    return built or pytest.skip("the peer needs Linux, g++ and Fast DDS (libfastrtps-dev)")


@pytest.fixture
def started(monkeypatch):
    """The nodes that have started. They do not wait for their subscribers at the end."""
    from pointwright.live.graph import RosNode

    nodes, enter = [], RosNode.__enter__
    monkeypatch.setattr(RosNode, "__enter__", lambda node: nodes.append(node) or enter(node))
    monkeypatch.setattr("pointwright.live.node._FLUSH_SECONDS", 0)
    return nodes


@pytest.fixture
def bench(program, tmp_path, started):
    made = Bench(program, tmp_path, started)
    yield made
    for peer in made.peers:
        peer.close()

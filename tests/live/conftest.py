import pytest

from pointwright.extras import is_installed
from tests.live.fastdds import Bench, compile_peer

collect_ignore_glob = [] if is_installed("live") and is_installed("recordings") else ["test_*.py"]


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    built = compile_peer(tmp_path_factory.mktemp("fastdds"))
    return built or pytest.skip("the peer needs Linux, g++ and Fast DDS (libfastrtps-dev)")


@pytest.fixture
def bench(program, tmp_path, monkeypatch):
    from pointwright.live.graph import RosNode

    made, enter = Bench(program, tmp_path), RosNode.__enter__

    def note_node(node):
        made.node = node
        return enter(node)

    monkeypatch.setattr(RosNode, "__enter__", note_node)
    yield made
    for peer in made.peers:
        peer.close()

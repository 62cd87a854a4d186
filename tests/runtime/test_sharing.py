import subprocess
import sys
import threading

import pytest

from pointwright.runtime import sharing


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setattr(sharing, "get_pool_size", lambda: 4)
    monkeypatch.setattr(sharing.numba.config, "NUMBA_NUM_THREADS", 4)


def list_ranges(count, least):
    ranges = []
    sharing.share_rows(lambda first, last: ranges.append((first, last)), count, least)
    return sorted(ranges)


@pytest.mark.parametrize(("count", "parts"), [(0, 1), (19, 1), (20, 2), (35, 3), (1001, 4)])
def test_each_row_goes_to_one_thread(count, parts):
    ranges = list_ranges(count, least=10)
    assert len(ranges) == parts
    assert [row for pair in ranges for row in range(*pair)] == list(range(count))


def test_two_lanes_work_at_once_with_half_of_the_threads_and_keep_the_order():
    meeting = threading.Barrier(2, timeout=30)

    def work(item):
        meeting.wait()
        return item, len(list_ranges(100, least=1))

    assert list(sharing.map_in_lanes(work, iter(range(6)))) == [(item, 2) for item in range(6)]


def test_an_error_in_a_lane_reaches_the_caller_and_ends_the_work():
    items = iter(range(100))
    with pytest.raises(ZeroDivisionError):
        list(sharing.map_in_lanes(lambda item: 1 / item, items))
    assert next(items) < 10


OUTLIVING_THREAD = """
import threading
from pointwright.runtime import sharing

def work():
    threading.main_thread().join()
    sharing._local.threads = 2
    sharing.share_rows(lambda first, last: print(last - first), 10, 1)
    print(*sharing.map_in_lanes(abs, [-1, -2, -3]))

threading.Thread(target=work).start()
"""


def test_a_thread_may_go_on_after_the_main_one_has_ended():
    done = subprocess.run([sys.executable, "-c", OUTLIVING_THREAD], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("5\n5\n1 2 3\n", "")

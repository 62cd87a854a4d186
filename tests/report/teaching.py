"""A scan to teach on, and a page's server to talk to."""

import http.client
import json
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.parse import urlencode, urlsplit

import numba
import numpy as np
import pytest

import pointwright as pw
from tests.report.scans import EAST

GROUND_POINTS = 4000
ROOF_HEIGHT = 5


def carport(seed=0):
    """Ground of 20 m by 20 m, and then a roof over its western half. Both have gaps."""
    rng = np.random.default_rng(seed)
    ground = rng.uniform((0, 0, 0), (20, 20, 0.02), (GROUND_POINTS, 3))
    roof = rng.uniform((0, 0, 0), (10, 20, 0.02), (GROUND_POINTS // 2, 3))
    roof[:, 2] += ROOF_HEIGHT
    return pw.PointCloud(np.vstack([ground, roof]) + EAST, name="carport")


class Client:
    """Makes the requests that the page makes."""

    def __init__(self, address):
        self.address, self.parts, self.result = address, urlsplit(address), None

    def send(self, path, body=None, headers=None):
        with closing(http.client.HTTPConnection(self.parts.netloc, timeout=300)) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read(), response.headers

    def request(self, action, body=None, headers=None, **query):
        return self.send(f"{self.parts.path}{action}?{urlencode(query)}", body, headers)[:2]

    def ask(self, action, body=None, **query):
        """The JSON of a successful answer, with the bytes after it as "bytes"."""
        status, content = self.request(action, body, **query)
        assert status == 200, content
        header, _, rest = content.partition(b"\0")
        return json.loads(header) | {"bytes": np.frombuffer(rest, np.uint8)}

    def edit(self, action, points=(), **query):
        return self.ask(action, np.array(points, "<u4").tobytes(), **query)

    def wait_until_prepared(self):
        while not self.ask("state")["isPrepared"]:
            time.sleep(0.05)


@contextmanager
def serve(scans, out, **options):
    """Yields a `Client`, which has the server's `result` after the block."""
    pytest.importorskip("uvicorn")
    # Numba's TBB pool hangs at Python's exit unless the main thread has started it.
    numba.get_num_threads()
    address, stop = Future(), threading.Event()
    options = {"browser": False, "stop": stop, "on_ready": address.set_result} | options
    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(pw.serve_teaching, scans, out, **options)
        server.add_done_callback(lambda _: address.done() or address.set_result(None))
        try:
            client = Client(address.result() or server.result())
            yield client
        finally:
            stop.set()
        client.result = server.result()
